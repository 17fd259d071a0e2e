"""The core's double-double arithmetic, against decimals."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from test_core_expressions import random_expression

import precise
from kernridge._data.points import for_core
from kernridge._runtime.loader import core
from precise import exact


def leaf(metric, profile, gamma=0.7, degree=3, scales=None):
    return [(metric, 0, -1, scales, None)], [(profile, 0, gamma, degree, 1, 0.8)]


def assert_digits(parts, expected, share=1e-28):
    error = abs(exact(parts[0]) + exact(parts[1]) - expected).max()
    assert float(error) <= share * (1 + float(abs(expected).max()))


@pytest.mark.parametrize("seed", range(40))
def test_any_expression_has_28_digits(seed):
    rng = np.random.default_rng(seed)
    metrics, nodes = random_expression(rng, 3)
    X, v = rng.integers(1, 9, (5, 3)) / 7, rng.normal(size=(2, 3, 2)) * [[[1]], [[1e-17]]]
    low = 1e-18 * rng.normal(size=X.shape) if seed % 2 else None
    kernel, rows = core.Kernel(metrics, nodes), exact(X) + (0 if low is None else exact(low))
    K = precise.expression(metrics, nodes, rows, exact(X))
    assert_digits(core.extended_matrix(kernel, (X, low), (X, None)), K)
    assert_digits(core.extended_pairs(kernel, (X, None), (X, low)), K.diagonal()[:, None])
    product = core.extended_product(kernel, (X, low), (X[:3], None), tuple(v))
    assert_digits(product, K[:, :3] @ exact(v).sum(axis=0))


def test_a_fractional_degree():
    X, terms = (
        np.random.default_rng(0).uniform(0, 30, (4, 2)),
        leaf("dot", "polynomial", degree=2.5),
    )
    found = core.extended_matrix(core.Kernel(*terms), (X, None), (X, None))
    assert_digits(found, precise.expression(*terms, exact(X), exact(X)))


@pytest.mark.parametrize("profile", ["exponential", "matern52", "rational_quadratic"])
def test_a_distance_that_overflows_gives_zero(profile):
    kernel, X = core.Kernel(*leaf("squared_distance", profile)), np.array([[0.0], [1e300]])
    assert_digits(core.extended_matrix(kernel, (X, None), (X, None)), exact(np.eye(2)))


@pytest.mark.parametrize("metric", ["cosine", "tanimoto", "squared_distance", "manhattan", "chi2"])
def test_sparse_points_give_the_same(metric):
    rng = np.random.default_rng(0)
    X = rng.random((53, 200)) * (rng.random((53, 200)) < 0.02)
    scales = rng.random(200) if metric in ("squared_distance", "manhattan") else None
    kernel = core.Kernel(*leaf(metric, "identity", scales=scales))
    stored = for_core(sparse.csr_array(X)), None
    found = core.extended_matrix(kernel, stored, stored)
    assert_array_equal(found, core.extended_matrix(kernel, (X, None), (X, None)))
    assert np.allclose(found[0], core.kernel_matrix(kernel, X, X), atol=1e-14)


@pytest.mark.parametrize("rows", [1, 24, 61])
@pytest.mark.parametrize("terms", [leaf("squared_distance", "exponential"), leaf("dot", "sigmoid")])
def test_the_factor_solves_what_float64_cannot(rows, terms):
    rng = np.random.default_rng(0)
    X, b, ridge = rng.random((rows, 1)), rng.normal(size=(rows, 26)), np.full(rows, 1e-18)
    factor = core.extended_factor(core.Kernel(*terms), X, ridge)
    A = precise.expression(*terms, exact(X), exact(X)) + np.diag(exact(ridge))
    expected = precise.solve(A, exact(b))
    assert_digits(factor.solve((b, 0 * b)), expected, 1e-10)
    assert factor.is_definite == (terms[1][0][0] != "sigmoid" or rows == 1)
    if factor.is_definite:
        squares = (sum(factor.whiten((b, 0 * b))) ** 2).sum(axis=0)
        assert_digits((squares, 0 * squares), (exact(b) * expected).sum(axis=0), 1e-10)


def test_a_zero_pivot_gives_no_factor():
    kernel = core.Kernel(*leaf("dot", "identity"))
    assert core.extended_factor(kernel, np.ones((30, 1)), np.zeros(30)) is None
