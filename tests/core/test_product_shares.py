"""Shares of the symmetric product, as the workers of a cluster compute them."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import reference
from kernridge._data.points import for_core
from kernridge._runtime.loader import core
from kernridge._runtime.threads import limit_core_threads
from kernridge.kernels import RBF
from kernridge.kernels._settled import SettledKernel

KERNEL = SettledKernel(RBF(1.0), 4).native


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    rows=st.integers(1, 700),
    columns=st.sampled_from([1, 2, 40]),
    parts=st.lists(st.integers(1, 200), min_size=1, max_size=5),
    is_sparse=st.booleans(),
)
def test_shares_add_up_to_the_product(rows, columns, parts, is_sparse):
    rng = np.random.default_rng(rows)
    X, v = rng.normal(size=(rows, 4)).clip(0), rng.normal(size=(rows, columns))
    points = for_core(sparse.csr_array(X) if is_sparse else X)
    ends = itertools.pairwise(itertools.accumulate(parts, initial=0))
    shares = [core.symmetric_product_share(KERNEL, points, v, *own, sum(parts)) for own in ends]
    assert_allclose(sum(shares), reference.kernel(X, X, "rbf", 0.5) @ v, atol=1e-11)


def test_shares_are_equal_work_and_the_same_bits_on_any_threads():
    X, v = np.zeros((9000, 4)), np.random.default_rng(0).uniform(0.9, 1.1, (9000, 1))
    for first in range(3):
        with limit_core_threads(1):
            share = core.symmetric_product_share(KERNEL, X, v, first, first + 1, 3)
        with limit_core_threads(3):
            assert core.max_threads() == 3  # whatever OMP_NUM_THREADS says
            again = core.symmetric_product_share(KERNEL, X, v, first, first + 1, 3)
        assert np.array_equal(share, again)
        assert share.sum() / 9000**2 == pytest.approx(1 / 3, rel=0.1)
