"""What cannot fit is refused before it is allocated, and what fits stays within its bound."""

import numpy as np
import pytest

from kernridge import KernelRidge
from kernridge._runtime.loader import core
from support import linux_only, peak_growth, problem


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ({"kernel": "rbf", "solver": "cholesky"}, "4 TB"),
        ({"kernel": "rbf", "solver": "mixed"}, "2 TB"),
        ({"kernel": "sigmoid"}, "4 TB"),
        ({"kernel": np.dot}, "12 TB"),
    ],
)
def test_a_hopeless_problem_is_refused_with_its_size(arguments, size):
    X = np.arange(1e6)[:, None]
    with pytest.raises(MemoryError, match=f"needs {size} of memory"):
        KernelRidge(**arguments).fit(X, X[:, 0])


@pytest.mark.parametrize("solver", ["auto", "cholesky", "mixed", "cg"])
def test_memory_limit_is_obeyed(solver):
    with pytest.raises(MemoryError, match="memory_limit"):
        KernelRidge(kernel="rbf", solver=solver, memory_limit=1000).fit(*problem(500)[:2])


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/pod/app", "pod", ("memory.max", "memory.current", "inactive_file")),
        ("0::/pod/app", "pod", ("memory.high", "memory.current", "inactive_file")),
        (
            "4:memory:/hidden",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_container_limits_count(tmp_path, monkeypatch, membership, folder, files):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"1:cpu:/\n{membership}\n")
    group = tmp_path / "sys/fs/cgroup" / folder
    (group / "app").mkdir(parents=True)
    (group / "app/memory.max").write_text("max\n")
    (group / files[0]).write_text("100000000\n")
    (group / files[1]).write_text("90000000\n")
    assert core.control_group_headroom(str(tmp_path)) == 10_000_000
    (group / "memory.stat").write_text(f"anon 5\n{files[2]} 10000000\n")
    headroom = core.control_group_headroom(str(tmp_path))
    assert headroom == 20_000_000
    monkeypatch.setattr(core, "control_group_headroom", lambda: headroom)
    with pytest.raises(MemoryError, match="only 17 MB"):
        KernelRidge(kernel="rbf", solver="cholesky").fit(*problem(3000)[:2])


@linux_only
@pytest.mark.parametrize(("solver", "share"), [("cholesky", 0.6), ("mixed", 0.35)])
def test_a_fit_stores_one_triangle(solver, share):
    fit = f"KernelRidge(kernel='rbf', solver='{solver}').fit(X, X[:, 0])"
    assert peak_growth("X = rng.normal(size=(5000, 8))", fit) < share * 8 * 5000**2


@linux_only
def test_prediction_needs_little_beyond_its_output():
    setup = "X = rng.random((8, 3_000_000), np.float32).T; "
    setup += "m = KernelRidge(kernel='rbf').fit(X[:50], np.arange(50))"
    assert peak_growth(setup, "m.predict(X)") < 8 * 3_000_000 + 50e6
