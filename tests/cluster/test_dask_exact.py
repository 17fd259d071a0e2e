"""Exact fits on a cluster: spread where that pays, and always the answer of a direct solve."""

import logging
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Scheduler, SpecCluster, Worker, get_task_stream
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn.base import clone

import kernridge
import reference
from kernridge import KernelRidge, KernelRidgeClassifier, KernelRidgeClassifierCV, KernelRidgeCV
from kernridge._dask import low_rank, remote_fit, spread_system
from kernridge.exceptions import MemoryLimitError
from kernridge.kernels import RBF, Categorical, Linear
from support import WAIT_SECONDS, assert_close, problem, some_weights

ROWS = 1200
X, y, Z = problem(ROWS, 6)
ARGUMENTS = {"alpha": 0.01, "kernel": "rbf", "gamma": 0.1}
EXPECTED = reference.predict(X, y, Z, **ARGUMENTS)


@pytest.fixture
def instant_network(monkeypatch):
    """Makes small problems worth spreading."""
    monkeypatch.setattr(spread_system, "EXCHANGE_FLOPS", 0.0)


def iterative_fit(**options):
    return KernelRidge(solver="cg", **ARGUMENTS | options).fit(da.from_array(X, 500), y)


def tasks_of(stream, label):
    """How many such tasks each worker ran."""
    return Counter(task["worker"] for task in stream.data if label in str(task["key"]))


def wait_for(condition):
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_idle(client):
    counts = client.run(lambda dask_worker: len(dask_worker.state.tasks))
    return not any(counts.values())


def test_the_points_are_sent_once_and_all_workers_share_each_step(client, instant_network):
    with get_task_stream() as stream:
        model = iterative_fit()
        wait_for(lambda: is_idle(client))
    assert model.solver_ == "cg on 2 workers"
    assert_close(model.predict(Z), EXPECTED, y, 1e-8)
    assert list(tasks_of(stream, "own-copy").values()) == [1, 1]
    for label in "product-share", "next-columns", "transposed-times":
        first, second = tasks_of(stream, label).values()
        assert first == second > 1
    local = KernelRidge(solver="cg", **ARGUMENTS).fit(X, y)
    assert model.n_iter_ <= local.n_iter_ + 3


def test_weights_an_intercept_and_several_targets(client, instant_network, tmp_path):
    targets, weights = problem(ROWS, 6, targets=3)[1], some_weights(ROWS)
    arguments = ARGUMENTS | {"alpha": [0.1, 0.02, 0.1], "fit_intercept": True}
    model = KernelRidge(solver="cg", **arguments)
    model.fit(da.from_array(X, ((700, 0, 500), 4)), da.from_array(targets, 250), weights)
    assert model.solver_ == "cg on 2 workers"
    assert model.alpha is arguments["alpha"]
    expected = reference.predict(X, targets, Z, weights=weights, **arguments)
    assert_close(model.predict(Z), expected, targets, 1e-8)
    kernridge.save(model, tmp_path / "model.npz")
    loaded = kernridge.load(tmp_path / "model.npz")
    assert loaded.solver_ == model.solver_
    assert np.array_equal(loaded.predict(Z), model.predict(Z))


def test_an_expression_on_a_shuffled_raw_table(client, instant_network):
    table = pd.DataFrame(X, columns=list("abcdef")).assign(y=y)
    table["soil"] = np.random.default_rng(0).choice(["clay", "sand", "loam"], ROWS)
    kernel = RBF(3.0, columns=list("abcde")) * Categorical(columns=["soil"]) + Linear(columns=["f"])
    frame, features = dd.from_pandas(table, 3).shuffle("soil"), [*"abcdef", "soil"]
    model = KernelRidge(0.05, kernel=kernel, solver="cg").fit(frame[features], frame.y)
    direct = KernelRidge(0.05, kernel=kernel, solver="cholesky").fit(table[features], y)
    assert model.solver_ == "cg on 2 workers"
    assert_close(model.predict(table[features]), direct.predict(table[features]), y, 1e-8)


def test_the_sparse_solver_shares_its_products(client, instant_network):
    arguments = {"alpha": 1.0, "kernel": "matern12", "length_scale": 1.0}
    model = KernelRidge(solver="sparse", **arguments).fit(da.from_array(X, 500), y)
    assert model.solver_ == "sparse on 2 workers"
    assert_close(model.predict(Z), reference.predict(X, y, Z, **arguments), y, 1e-8)


def test_sparse_rows(client, instant_network):
    rows = sparse.random_array((ROWS, 12), density=0.3, format="csr", random_state=0)
    lazy = da.from_array(sparse.csr_matrix(rows), (500, 12), asarray=False)
    model = KernelRidge(solver="cg", **ARGUMENTS).fit(lazy, y)
    direct = KernelRidge(solver="cholesky", **ARGUMENTS).fit(rows, y)
    assert model.solver_ == "cg on 2 workers"
    assert_close(model.predict(rows[:25]), direct.predict(rows[:25]), y, 1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "cg"},
        {"solver": "mixed"},
        {"kernel": "linear"},
        {"kernel": lambda a, b: a @ b},
    ],
)
def test_a_small_problem_stays_on_one_worker(client, options):
    local = KernelRidge(**ARGUMENTS | options).fit(X[:90], y[:90])
    model = KernelRidge(**ARGUMENTS | options).fit(da.from_array(X[:90], 40), y[:90])
    assert model.solver_ == f"{local.solver_} on one worker"
    assert_close(model.predict(Z), local.predict(Z), y)


def test_a_problem_with_a_fast_product_stays_on_one_worker(client):
    points, values, queries = problem(30_000, 1)
    arguments = {"alpha": 0.01, "kernel": "matern12", "length_scale": 0.05}
    model = KernelRidge(**arguments).fit(da.from_array(points, 10_000), values)
    assert model.solver_ == "state_space on one worker"
    local = KernelRidge(**arguments).fit(points, values)
    assert_close(model.predict(queries), local.predict(queries), values, 1e-8)


def test_without_a_cluster_the_fit_is_local(instant_network):
    model = iterative_fit()
    assert model.solver_ == "cg"
    assert_close(model.predict(Z), EXPECTED, y, 1e-8)


@pytest.mark.parametrize("model", [KernelRidgeClassifier(), KernelRidgeClassifierCV(kernel="rbf")])
def test_classifiers(client, model):
    labels = np.where(y[:60] > np.median(y), "high", "low")
    with get_task_stream() as stream:
        remote = clone(model).fit(da.from_array(X[:60], 40), labels)
    assert tasks_of(stream, "kernridge-fit").total() == 1
    assert np.array_equal(remote.predict(Z), clone(model).fit(X[:60], labels).predict(Z))


def test_rows_can_be_added_after_a_fit_on_the_cluster(client):
    model = KernelRidge(**ARGUMENTS).fit(da.from_array(X[:60], 40), y[:60])
    model.partial_fit(X[60:70], y[60:70])
    assert_close(model.predict(Z), reference.predict(X[:70], y[:70], Z, **ARGUMENTS), y)


def test_the_final_fit_of_a_search_is_on_the_cluster(client):
    options = {"kernel": "rbf", "gammas": [0.1, 1.0], "alphas": [0.01, 0.1]}
    groups = np.arange(90) // 3
    model = KernelRidgeCV(**options).fit(da.from_array(X[:90], 40), y[:90], groups=groups)
    local = KernelRidgeCV(**options).fit(X[:90], y[:90], groups=groups)
    assert model.best_estimator_.solver_ == "cholesky on one worker"
    assert_close(np.array(model.predict_interval(Z)), np.array(local.predict_interval(Z)), y)


def test_errors_and_warnings_reach_the_client(client):
    model = KernelRidge(**ARGUMENTS).fit(X[:30], y[:30])
    before = model.predict(Z)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(da.from_array(np.where(X > 1.99, np.nan, X), 500), y)
    with pytest.raises(MemoryLimitError, match="memory_limit"):
        model.set_params(memory_limit=1e4).fit(da.from_array(X, 500), y)
    assert np.array_equal(model.predict(Z), before)
    points, values, _ = problem(50, 1)
    with pytest.warns(LinAlgWarning, match="rounding may move"):
        KernelRidge(1e-25, kernel="rbf").fit(da.from_array(points, 20), values)


def test_the_memory_of_the_workers_adds_up(client, instant_network):
    limit = 3e6
    alone = KernelRidge(solver="cg", memory_limit=limit, **ARGUMENTS).fit(X, y)
    model = iterative_fit(memory_limit=limit)
    assert model.n_iter_ < alone.n_iter_
    assert_close(model.predict(Z), EXPECTED, y, 1e-8)


@pytest.mark.parametrize("rows", [1, 1000, 10**7])
@pytest.mark.parametrize("memory", [-1.0, 1e5, 1e11])
def test_the_largest_rank_fits_and_the_next_does_not(rows, memory):
    rank = low_rank.largest_rank(rows, memory)
    assert 8 * rank * (rows + 3 * rank) <= max(memory, 0) < 8 * (rank + 1) * (rows + 3 * rank + 3)


def test_six_uneven_workers_and_two_fits_at_once(instant_network):
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    workers = {
        name: {"cls": Worker, "options": local | {"nthreads": threads}}
        for name, threads in enumerate([1, 2, 1, 1, 1, 1])
    }
    scheduler = {"cls": Scheduler, "options": local}
    with (
        SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster),
        ThreadPoolExecutor() as pool,
    ):
        models = [pool.submit(iterative_fit) for _ in range(2)]
        for model in (future.result(WAIT_SECONDS) for future in models):
            assert model.solver_ == "cg on 6 workers"
            assert_close(model.predict(Z), EXPECTED, y, 1e-8)


def interfere(client, action):
    """Has each worker call action(arguments) before its third share of a product."""

    def install():
        from kernridge._runtime.loader import core

        # An earlier test's action may still be waiting here, and would remove this one.
        current, calls = core.symmetric_product_share, []
        original = getattr(current, "original", current)

        def share(*arguments):
            calls.append(None)
            if len(calls) == 3:
                core.symmetric_product_share = original
                action(*arguments)
            return original(*arguments)

        share.original, core.symmetric_product_share = original, share

    client.run(install)


@pytest.mark.parametrize("victim_runs_the_fit", [False, True])
def test_a_killed_worker_costs_only_time(client, instant_network, tmp_path, victim_runs_the_fit):
    def die(*_):
        from kernridge._dask.remote_fit import _one_fit_at_a_time

        if _one_fit_at_a_time.locked() == victim_runs_the_fit and not any(tmp_path.iterdir()):
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    interfere(client, die)
    model = iterative_fit()
    assert (tmp_path / "killed").exists()
    assert_close(model.predict(Z), EXPECTED, y, 1e-8)
    client.wait_for_workers(2, WAIT_SECONDS)
    wait_for(lambda: is_idle(client))


def test_ctrl_c_stops_the_workers(client, instant_network, tmp_path, monkeypatch):
    def work_for_hours(kernel, points, *_):
        from kernridge._runtime.loader import core

        if (tmp_path / "interrupted").exists():  # a worker that had no third share in this test
            return
        (tmp_path / "working").touch()
        many = np.resize(points, (1_000_000, points.shape[1]))
        core.symmetric_product_share(kernel, many, many[:, :1], 0, 1, 1)

    def interrupt(*_):
        if (tmp_path / "working").exists():
            (tmp_path / "interrupted").touch()
            raise KeyboardInterrupt

    interfere(client, work_for_hours)
    monkeypatch.setattr(remote_fit, "report", interrupt)
    model = KernelRidge(solver="cg", **ARGUMENTS)
    with pytest.raises(KeyboardInterrupt):
        model.fit(da.from_array(X, 500), y)
    assert not hasattr(model, "n_features_in_")
    wait_for(lambda: is_idle(client))
