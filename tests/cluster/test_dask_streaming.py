"""Approximate fits and predictions on Dask collections equal local ones."""

import os
import pickle
import signal
from collections import Counter

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from dask.sizeof import sizeof
from distributed import get_worker, wait
from numpy.testing import assert_allclose
from sklearn.base import clone

from kernridge import SVR, KernelRidge, KernelRidgeCV, NystroemRidge, RandomFeatureRidge
from kernridge._dask.placement import deal
from kernridge._dask.source import DaskSource
from kernridge._runtime import loader
from kernridge._streaming.sums import Sums
from support import WAIT_SECONDS, assert_close, problem, some_weights

X, y, Z = problem(6000)
WEIGHTS = some_weights(6000)
CHUNKS = (1000, 0, 1, 2999, 2000)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=WEIGHTS)
both_models = pytest.mark.parametrize(
    "model",
    [
        NystroemRidge(n_centers=40, gamma="median", random_state=0),
        RandomFeatureRidge(n_components=51, gamma="median", random_state=0),
    ],
)


def assert_equals_local(model, *data, tolerance=1e-8):
    local = clone(model).fit(*data)
    rows = data[0][:25]
    assert model.alpha_ == local.alpha_
    assert_close(model.predict(rows), local.predict(rows), y, tolerance)


@both_models
@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_uneven_and_empty_chunks(model, solver):
    model = clone(model).set_params(solver=solver)
    model.fit(da.from_array(X, (CHUNKS, 2)), da.from_array(y, 700), WEIGHTS)
    assert model.solver_ == solver
    assert_equals_local(model, X, y, WEIGHTS, tolerance=1e-6 if solver == "cg" else 1e-8)


@both_models
@pytest.mark.parametrize("seed", [4, 5, 6, 9, 10])
def test_the_chosen_alpha_does_not_depend_on_the_sketch(model, seed):
    model = clone(model).set_params(solver="cg", random_state=seed)
    for chunks in CHUNKS, 3000:
        model.fit(da.from_array(X, (chunks, 3)), da.from_array(y, 700), WEIGHTS)
        assert_equals_local(model, X, y, WEIGHTS, tolerance=1e-6)


@both_models
def test_chunks_of_unknown_size(model):
    lazy_X, lazy_y = da.from_array(X, (CHUNKS, 3)), da.from_array(y, (CHUNKS,))
    keep = lazy_X[:, 0] > 1
    assert_equals_local(
        clone(model).fit(lazy_X[keep], lazy_y[keep]), X[X[:, 0] > 1], y[X[:, 0] > 1]
    )


@both_models
def test_frames_from_parquet(client, model, tmp_path):
    dd.from_pandas(FRAME, npartitions=5).to_parquet(tmp_path)
    lazy, frame = dd.read_parquet(tmp_path), FRAME[FRAME.a > 1]
    lazy = lazy[lazy.a > 1]
    model = clone(model).fit(lazy[list("abc")], lazy.y, lazy.w)
    assert list(model.feature_names_in_) == list("abc")
    assert_equals_local(model, frame[list("abc")], frame.y, frame.w)
    assert_allclose(model.predict(lazy[list("abc")]).compute(), model.predict(frame[list("abc")]))
    assert_allclose(model.predict(lazy[list("cwba")]).compute(), model.predict(frame[list("abc")]))
    with pytest.raises(ValueError, match="lacks the column 'a'"):
        model.predict(lazy[list("cb")])


def test_a_shuffled_frame_keeps_its_rows_together(client):
    lazy = dd.from_pandas(FRAME, npartitions=5).shuffle("w")
    model = NystroemRidge(0.1, centers=X[:30], gamma=0.5).fit(lazy[list("abc")], lazy.y)
    assert_equals_local(model, FRAME[list("abc")], y)


def test_batches_of_dask_arrays():
    model = NystroemRidge(0.1, centers=X[:30], gamma=0.5)
    for rows in slice(2000), slice(2000, None):
        model.partial_fit(da.from_array(X[rows], 900), da.from_array(y[rows], 900))
    assert_equals_local(model, X, y)


def test_iteration_on_a_cluster(client):
    model = NystroemRidge(0.1, n_centers=40, gamma="median", solver="cg", random_state=0)
    assert_equals_local(model.fit(da.from_array(X, 2000), y), X, y, tolerance=1e-6)


def test_bad_data_gets_the_usual_errors(client):
    spoiled = FRAME.copy()
    spoiled.loc[4321, "b"] = np.nan
    lazy = dd.from_pandas(spoiled, npartitions=5)
    model = NystroemRidge(n_centers=10, gamma="median", random_state=0)
    with pytest.raises(ValueError, match="column 'b' has missing values"):
        model.fit(lazy[list("abc")], lazy.y)
    with pytest.raises(ValueError, match="X has 6000 rows, but y has 5999"):
        model.fit(da.from_array(X), y[1:])
    with pytest.raises(np.linalg.LinAlgError, match="ill-conditioned"):
        RandomFeatureRidge(1e-30, n_components=300, gamma=1e-3).fit(da.from_array(X), y)
    with pytest.raises(ValueError, match="overflow"):
        NystroemRidge(kernel="poly", gamma=1e200).fit(da.from_array(X), y)
    assert not hasattr(model, "n_features_in_")


def test_a_worker_killed_in_mid_fit(client, tmp_path):
    def kill_once(block):
        """Dies on being read for the pass, after the sample has been taken."""
        with open(tmp_path / "reads", "a") as reads:
            reads.write(".")
        if (tmp_path / "reads").read_text() == "..":
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    blocks = [dask.delayed(block) for block in np.split(X, 4)]
    blocks[2] = dask.delayed(kill_once)(blocks[2])
    lazy = da.concatenate([da.from_delayed(block, (1500, 3), float) for block in blocks])
    model = NystroemRidge(n_centers=40, gamma="median", random_state=0).fit(
        lazy, da.from_array(y, 1500)
    )
    assert len((tmp_path / "reads").read_text()) > 2
    assert_equals_local(model, X, y)
    client.wait_for_workers(2, WAIT_SECONDS)


def test_the_scheduler_is_told_what_is_costly_to_move():
    sizes = []

    def record(key, result, *_):
        sizes.append((len(pickle.dumps(result)), sizeof(result)))

    with dask.config.set(scheduler="synchronous"), Callback(posttask=record):
        source = DaskSource(da.from_array(X, 3000) + 1, y, None)
        source.total(lambda *_: Sums([np.ones((100, 100))], 1, 0.0), "shared")
    large = [(real, told) for real, told in sizes if real > 50_000]
    assert len(large) >= 5
    assert all(told > real / 2 for real, told in large)


def test_tasks_use_one_thread(client):
    source = DaskSource(da.from_array(X, 1500), y, None)
    assert source.total(lambda *_: loader.core.max_threads(), "shared") == 4


def test_only_data_in_memory_is_read_many_times(client):
    lazy = da.from_array(X, 1500) + 1
    frame = dd.from_pandas(FRAME, npartitions=3) + 1
    assert DaskSource(frame, y, None).cheap_to_reread
    for collection in lazy, frame:
        assert not DaskSource(collection, y, None, memory_limit=1e4).cheap_to_reread
        kept = collection.persist()
        wait(kept, WAIT_SECONDS)
        assert DaskSource(kept * 2, y, None, memory_limit=1e4).cheap_to_reread


@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(kernel="rbf"),
        KernelRidgeCV(kernel="rbf"),
        NystroemRidge(gamma="median"),
        RandomFeatureRidge(gamma="median"),
    ],
)
@pytest.mark.parametrize("targets", [None, 2])
def test_prediction_is_lazy(model, targets):
    model = clone(model).fit(*problem(targets=targets)[:2])
    lazy = da.from_array(Z, ((10, 0, 15), 3))
    expected = model.predict(Z), *model.predict(Z, return_std=True), *model.predict_interval(Z, 0.8)
    results = (
        model.predict(lazy),
        *model.predict(lazy, return_std=True),
        *model.predict_interval(lazy, 0.8),
    )
    never_computed = model.predict(lazy.map_blocks(lambda block: 1 / 0, meta=Z[:0]))
    assert never_computed.shape == expected[0].shape
    model.fit(X[:30], y[:30])
    assert_allclose(dask.compute(*results), expected, atol=1e-9)


def test_support_vector_prediction_is_lazy(client):
    model = SVR().fit(X[:50], y[:50])
    assert_allclose(model.predict(da.from_array(Z, 10)).compute(), model.predict(Z))


def test_masks_survive_any_chunking():
    masked = da.ma.masked_greater(da.from_array(X, (2000, 2)), 1.9)
    with pytest.raises(ValueError, match="X has masked values"):
        NystroemRidge(gamma="median").fit(masked, y)
    with pytest.raises(ValueError, match="y has masked values"):
        NystroemRidge(gamma="median").fit(da.from_array(X, 3000), masked[:, 0])


def test_score_on_a_filtered_frame(client):
    lazy, frame = dd.from_pandas(FRAME, npartitions=3).query("a > 1"), FRAME.query("a > 1")
    model = NystroemRidge(n_centers=20, gamma="median").fit(frame[list("abc")], frame.y)
    assert model.score(lazy[list("abc")], lazy.y) == pytest.approx(
        model.score(frame[list("abc")], frame.y)
    )


def test_partitions_stay_with_their_holders_up_to_a_fair_share():
    threads = {"a": 1, "b": 1}
    assert deal([5] * 4, ["a", "b", "b", "a"], threads) == ["a", "b", "b", "a"]
    assert deal([5] * 4, ["a"] * 4, threads) == ["a", "a", "b", "b"]
    assert deal([9, 3, 3, 3], ["gone", "a", "a", "a"], threads) == ["b", "a", "a", "a"]
    assert deal([5] * 4, [()] * 4, {"a": 3, "b": 1}).count("a") == 3


def test_passes_run_where_their_partitions_were_dealt(client):
    lazy = (da.from_array(X, 1500) + 1).persist()
    wait(lazy, WAIT_SECONDS)
    source = DaskSource(lazy - lazy.mean(axis=0), y, None)

    def wanted_here(*_):
        state = get_worker().state.tasks[get_worker().get_current_task()]
        return Counter(state.annotations["workers"])

    assert source.total(wanted_here, "shared") == dict.fromkeys(client.nthreads(), 2)
