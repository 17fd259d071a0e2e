"""The core's own counts of memory are what its solvers use."""

import pytest

from kernridge._runtime.loader import core
from support import linux_only, peak_growth

# What memory_limit leaves out: a few megabytes for each of the two threads.
THREAD_BUFFERS = 10e6


@linux_only
@pytest.mark.parametrize(
    ("work", "count"),
    [
        ("core.factor_dense(A, 0)", core.factor_bytes(1500)),
        ("core.eigendecompose_in_place(A[:1000, :1000].copy())", core.eigensolver_bytes(1000)),
    ],
)
def test_a_count_is_the_peak(work, count):
    setup = "from kernridge._runtime.loader import core; A = np.eye(1500) + 1"
    assert 0.8 * count < peak_growth(setup, work) < count + THREAD_BUFFERS / 2


@linux_only
def test_lu_does_not_keep_the_failed_cholesky_factor():
    # After a first fit the allocator holds on to blocks of the factor's size.
    fit = "KernelRidge(kernel='sigmoid').fit(X, X[:, 0])"
    setup = f"X = rng.normal(size=(2500, 5)); {fit}"
    assert peak_growth(setup, fit) < core.lu_bytes(2500) + THREAD_BUFFERS
