"""The package as a guest: in servers, containers, forked workers and tight address spaces."""

import io
import sys
import threading
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kernridge import KernelRidge
from kernridge._runtime import progress, threads
from kernridge._runtime.loader import core
from support import WAIT_SECONDS, problem, run_code

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's accounts")
needs_openmp = pytest.mark.skipif(not core.build_info()["openmp"], reason="built without OpenMP")


def test_the_process_exits_while_daemon_threads_are_in_the_core():
    """One thread keeps leaving the core, one is polled inside it, and one sits in the hook."""
    code = """
        import threading, time, numpy as np, kernridge
        from kernridge._runtime.loader import core
        X = np.random.default_rng(0).normal(size=(400_000, 8))
        model = kernridge.KernelRidge(kernel="rbf").fit(X[:300], X[:300, 0])
        in_hook = threading.Event()
        def hook(*_):
            while threading.current_thread().name == "hooked":
                in_hook.set()
                time.sleep(0.001)
        core.set_progress_hook(hook)
        def serve():
            while True:
                model.predict(X[:300])
        def grind():
            model._model.kernel.product(X, X, X[:, :1].copy())
        for name, work in ("serving", serve), ("polled", grind), ("hooked", grind):
            threading.Thread(target=work, name=name, daemon=True).start()
        in_hook.wait()
        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        import sys; sys.slow = SlowToGo()
    """
    assert run_code(code, OMP_NUM_THREADS="2").stderr == ""


def _closed():
    stream = io.StringIO()
    stream.close()
    return stream


@pytest.mark.parametrize(
    ("stream", "verbose"),
    [("logger", None), ("logger", True), ("closed", None), ("none", None), ("none", True)],
)
def test_a_long_fit_survives_any_stderr(monkeypatch, stream, verbose):
    lines = []
    streams = {"logger": SimpleNamespace(write=lines.append), "closed": _closed(), "none": None}
    monkeypatch.setattr(sys, "stderr", streams[stream])
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    KernelRidge([1, 2], kernel="rbf", verbose=verbose).fit(*problem(targets=2)[:2])
    assert bool(lines) == (stream == "logger" and bool(verbose))


def _blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_overlapping_fits_give_blas_its_threads_back():
    entered, first_left = threading.Event(), threading.Event()

    def second_fit():
        with threads.serial_blas():
            entered.set()
            first_left.wait(WAIT_SECONDS)

    # Set from a thread that ends, because threadpoolctl lets one live thread steer OpenBLAS.
    limits = []
    setter = threading.Thread(target=lambda: limits.append(threadpool_limits(2, "blas")))
    setter.start()
    setter.join(WAIT_SECONDS)
    with limits[0]:
        before, other = _blas_threads(), threading.Thread(target=second_fit)
        with threads.serial_blas():
            other.start()
            entered.wait(WAIT_SECONDS)
            during = _blas_threads()
        first_left.set()
        other.join(WAIT_SECONDS)
        assert _blas_threads() == before != during


@pytest.mark.parametrize(("layer", "limited"), [("openmp", False), ("pthreads", True)])
def test_openblas_on_openmp_is_not_limited(layer, limited):
    library = SimpleNamespace(internal_api="openblas", threading_layer=layer, num_threads=8)
    assert threads._has_rival_threads(library) == limited


@needs_openmp
def test_a_call_keeps_the_thread_count_that_it_started_with():
    X, y, _ = problem(1_000_000, 8)
    kernel, seen = KernelRidge(kernel="rbf").fit(X[:5], y[:5])._model.kernel, []

    def raise_the_count(*_):
        with threadpool_limits(4, "openmp"):
            seen.append(core.max_threads())
        raise InterruptedError

    core.set_progress_hook(raise_the_count)
    try:
        # This solver polls between its parallel loops, where the count would be read again.
        with threadpool_limits(2, "openmp"), pytest.raises(InterruptedError):
            core.solve_smo(
                kernel.native, X[:9000], y[:9000], 1e3 + y[:9000], 0, 1e-6, -1, True, 1e7
            )
    finally:
        core.set_progress_hook(progress.report)
    assert seen in ([1], [2])  # one inside a task


@needs_openmp
def test_a_task_limits_only_its_own_thread():
    seen = []
    other = threading.Thread(target=lambda: seen.append(core.max_threads()))
    with threadpool_limits(3, "openmp"):
        with threads.limit_core_threads(1):
            assert core.max_threads() == 1
        assert core.max_threads() == 3
    with threads.limit_core_threads(1):
        other.start()
        other.join(WAIT_SECONDS)
    assert seen == [core.max_threads()]


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "150000 100000"}, [1.5]),
        ("3:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": "2", "cpu/cpu.cfs_period_us": "1"}, [2]),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"}, []),
    ],
)
def test_a_processor_quota_is_found(tmp_path, membership, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert core.control_group_processors(str(tmp_path)) == min(quotas, default=float("inf"))


@needs_openmp
def test_a_quota_replaces_the_default_and_no_choice(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    code = """
        from threadpoolctl import threadpool_limits
        from kernridge._runtime.loader import core
        core.set_processor_quota(1)
        print(core.max_threads())
        with threadpool_limits(1001, "openmp"):
            print(core.max_threads())
    """
    assert run_code(code).stdout.split() == ["1", "1001"]


@linux_only
@needs_openmp
def test_a_child_may_import_it_after_its_parent_used_openmp():
    code = """
        import ctypes, os, signal, time, numpy as np
        nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
        if os.fork() == 0:
            signal.alarm(60)
            import kernridge
            X = np.random.default_rng(0).normal(size=(1200, 3))
            model = kernridge.KernelRidge(kernel="rbf").fit(X, X[:, 0])
            threads = kernridge._runtime.loader.core.max_threads()
            os._exit(0 if model.residual_ < 1e-9 and threads == 2 else 1)
        assert os.wait()[1] == 0
    """
    run_code(code, OMP_NUM_THREADS="2")


@linux_only
def test_a_tight_address_space_gives_an_answer_or_a_memory_error():
    code = """
        import os, resource, numpy as np, psutil, kernridge
        X = np.random.default_rng(0).normal(size=(40_000, 60))
        model = kernridge.KernelRidge(solver="cholesky")
        fits = [("rbf", 700), ("rbf", 2600), ("linear", 40_000)]
        for spare in 20e6, 60e6, 300e6:
            limit = int(psutil.Process().memory_info().vms + spare)
            resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
            for kernel, rows in fits:
                try:
                    model.set_params(kernel=kernel).fit(X[:rows], X[:rows, 0])
                    print("fitted")
                except MemoryError:
                    print("refused")
    """
    outcomes = run_code(code, OMP_NUM_THREADS="16").stdout.split()
    assert outcomes[:2] == ["fitted", "refused"]
    assert outcomes[-3:] == ["fitted"] * 3
