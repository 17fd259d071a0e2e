"""The inverse that a search steers by, against numpy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from kernridge._runtime.loader import core


def system(n):
    rng = np.random.default_rng(n)
    X, y = rng.normal(size=(n, 6)), rng.normal(size=(n, 2))
    metric = ("squared_distance", 0, -1, np.full(6, 0.5), None)
    return core.Kernel([metric], [("matern32", 0, 1, 1, 1, 1)]), X, rng.uniform(0.1, 1, n), y


@pytest.mark.parametrize("n", [1, 23, 96, 131, 250])
@pytest.mark.parametrize(("single", "allowed"), [(False, 1e-12), (True, 1e-4)])
def test_matches_the_dense_inverse(n, single, allowed):
    kernel, X, ridge, y = system(n)
    A, given = core.kernel_matrix(kernel, X, X) + np.diag(ridge), y.copy()
    log_determinant, solved, inverse = core.steering_inverse(kernel, X, ridge, y, single)
    G = inverse.dense()
    assert_array_equal(y, given)
    assert log_determinant == pytest.approx(np.linalg.slogdet(A)[1], abs=allowed)
    assert_allclose(solved, np.linalg.solve(A, y), atol=allowed)
    assert_allclose(G, np.linalg.inv(A), atol=allowed)
    assert_array_equal(inverse.diagonal(), G.diagonal())
    assert_allclose(inverse.times(y), G @ y, atol=1e-12)
    assert_allclose(inverse.sandwich(y[:, 0].copy()).dense(), G * y[:, 0] @ G, atol=allowed)

    in_tiles, dense = (core.contract_derivatives(kernel, X, M, y, y, True) for M in (inverse, G))
    assert_array_equal(in_tiles[1][0], dense[1][0])
    assert_array_equal(in_tiles[3], dense[3])


@pytest.mark.parametrize(("alpha", "steers"), [(1e-2, True), (1e-4, False), (1e-9, False)])
def test_single_precision_declines_where_rounding_would_steer(alpha, steers):
    kernel, X, _, y = system(100)
    X[50:], ridge = X[:50], np.full(100, alpha)
    assert (core.steering_inverse(kernel, X, ridge, y, True) is not None) == steers
    assert core.steering_inverse(kernel, X, ridge, y, False) is not None
    assert core.steering_inverse(kernel, X, -ridge, y, False) is None


@pytest.mark.parametrize("with_inputs", [False, True])
def test_threads_change_no_bit(with_inputs):
    kernel, X, ridge, y = system(500)

    def everything(threads):
        with threadpool_limits(threads):
            volume, solved, inverse = core.steering_inverse(kernel, X, ridge, y, True)
            M = inverse.sandwich(ridge)
            by_node, (by_scale,), _, by_input = core.contract_derivatives(
                kernel, X, M, solved, y, with_inputs
            )
        return np.concatenate([[volume], *by_node, by_scale, *(by_input if with_inputs else [])])

    assert_array_equal(everything(1), everything(2))
