"""Threads, signals, forks and progress."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from kernridge import KernelRidge
from kernridge._runtime import progress
from kernridge._runtime.loader import core
from support import WAIT_SECONDS, problem, run_code

RBF = core.Kernel([("squared_distance", 0, -1, None, None)], [("exponential", 0, 1, 3, 1, 1)])

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
needs_openmp = pytest.mark.skipif(not core.build_info()["openmp"], reason="built without OpenMP")


@pytest.mark.parametrize("solver", ["cholesky", "mixed", "cg"])
def test_bits_depend_on_neither_the_run_nor_the_threads(solver):
    X, y, _ = problem(1700, 5, targets=2)
    results = []
    for threads in 1, 2, 2, 5:
        with threadpool_limits(threads, "openmp"):
            results.append(KernelRidge(0.01, kernel="rbf", solver=solver).fit(X, y).predict(X))
    for result in results[1:]:
        assert_array_equal(result, results[0])


@needs_openmp
def test_thread_limits_are_obeyed():
    with threadpool_limits(3, "openmp"):
        assert core.max_threads() == 3
    code = """
        import numpy as np, psutil, kernridge
        before = psutil.Process().num_threads()
        kernridge.KernelRidge(kernel="rbf").fit(np.eye(900), np.ones(900))
        print(psutil.Process().num_threads() - before)
    """
    assert [run_code(code, OMP_NUM_THREADS=n).stdout.strip() for n in "13"] == ["0", "2"]


def test_concurrent_predictions():
    X, y, _ = problem(1000, 20)
    model = KernelRidge(kernel="rbf").fit(X, y)
    batches = [X[i : i + 1 + 40 * i] for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for batch, result in zip(batches, pool.map(model.predict, batches), strict=True):
            assert_array_equal(result, model.predict(batch))


def test_the_gil_is_released():
    X, y, _ = problem(4000)
    kernel, inside, seen = RBF, [], []

    def work():
        inside.append(True)
        core.kernel_product(kernel, X, X, y.repeat(50).reshape(-1, 50))
        inside.clear()

    # With so long an interval, this thread runs again only if the other one lets go.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        seen.extend(inside)
        worker.join(WAIT_SECONDS)
    finally:
        sys.setswitchinterval(interval)
    assert seen == [True]


@posix_only
def test_a_forked_child_does_not_hang():
    run_code(
        """
        import os, signal, numpy as np, kernridge
        X = np.random.default_rng(0).normal(size=(1500, 3))
        fit = lambda: kernridge.KernelRidge(kernel="rbf").fit(X, X[:, 0]).dual_coef_
        expected = fit()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if (fit() == expected).all() else 1)
        assert os.wait()[1] == 0
    """,
        OMP_NUM_THREADS="2",
    )


# Each would run for far longer than the moment at which it is interrupted.
LONG_CALLS = [
    "KernelRidgeCV().fit(X[:3000], y[:3000])",
    "NystroemRidge(solver='direct', n_centers=2000, gamma=1).fit(X, y)",
    "RandomFeatureRidge(solver='cg', n_components=3000, gamma=1).fit(X, y)",
    "KernelPCA(8, kernel='rbf').fit(X)",
    "SVR(C=100, epsilon=0).fit(X[:50000], X[::4, 0])",
    "KernelRidge(kernel='rbf', solver='cholesky').fit(X[:14000], y[:14000])",
    "KernelRidge(1e-3, kernel='rbf', solver='cg', memory_limit=1e9).fit(X, y)",
    "KernelRidge(kernel='sigmoid', coef0=-1).fit(X[:9000], y[:9000])",
    "KernelRidge(kernel='rbf').fit(X[:2000], y[:2000]).predict(np.tile(X, (30, 1)))",
    "KernelRidge(0, kernel='poly', degree=5).fit(X[:30000], y[:30000])",
]


@posix_only
def test_ctrl_c_stops_long_calls():
    run_code(
        f"""
        import os, signal, threading, numpy as np
        from kernridge import *
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(200_000, 8))
        y = np.sin(X[:, 0])
        for call in {LONG_CALLS!r}:
            code = compile(call, "call", "eval")
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                eval(code)
            except KeyboardInterrupt:
                assert KernelRidge(kernel="rbf").fit(X[:900], y[:900]).residual_ < 1e-9
            else:
                raise AssertionError(call + " ran to its end")
    """,
        OMP_NUM_THREADS="2",
    )


def test_the_core_itself_can_be_cancelled():
    """A call that took no notice of its listener would need hours."""
    X, y, _ = problem(1_000_000, features=8)

    def cancel(*_):
        raise InterruptedError

    core.set_progress_hook(cancel)
    try:
        with pytest.raises(InterruptedError):
            core.kernel_product(RBF, X, X, y[:, None])
    finally:
        core.set_progress_hook(progress.report)


@pytest.mark.parametrize(
    ("verbose", "terminal", "long", "shown"),
    [
        (None, True, True, True),
        (None, True, False, False),
        (None, False, True, False),
        (True, False, False, True),
        (False, True, True, False),
    ],
)
def test_when_the_progress_bar_shows(capsys, monkeypatch, verbose, terminal, long, shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1 if long else 1e9)
    KernelRidge([1, 2], kernel="rbf", verbose=verbose).fit(*problem(targets=2)[:2])
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "%|" in printed.err if shown else printed.err == ""
