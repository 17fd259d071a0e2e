"""Float32 products, float32 pivots and kept kernels change the time of a fit, never its answer."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import reference
from kernridge import KernelRidge
from support import assert_close, problem, some_weights


def check(X, y, Z, alpha, weights=None, fit_intercept=False, solver="cg", limit=None, **kernel):
    model = KernelRidge(
        alpha, fit_intercept=fit_intercept, solver=solver, memory_limit=limit, **kernel
    ).fit(X, y, weights)
    assert model.solver_ == solver
    expected = reference.predict(X, y, Z, alpha, weights, fit_intercept, **kernel)
    assert_close(model.predict(Z), expected, y, 1e-8)


@pytest.mark.parametrize(
    ("kernel", "targets", "weighted", "fit_intercept"),
    [
        ("rbf", None, True, True),
        ("laplacian", 2, False, False),
        ("matern12", None, False, True),
        ("matern32", 7, True, False),
        ("matern52", None, False, False),
    ],
)
def test_cheap_entries(kernel, targets, weighted, fit_intercept):
    X, y, Z = problem(1013, 8, targets)
    X[1], X[2] = X[0], 50
    weights = some_weights(len(X)) if weighted else None
    check(X + 1e4, y, Z + 1e4, 0.03, weights, fit_intercept, kernel=kernel, gamma=0.5)


@pytest.mark.parametrize("alpha", [1e-2, 1e-4, 1e-5, 1e-6])
def test_ridges_on_both_sides_of_what_float32_can_see(alpha):
    check(*problem(900, 6), alpha, kernel="rbf", gamma=1.0)


def test_clusters_so_far_apart_that_float32_blurs_them():
    X, y, Z = problem(900, 6)
    X[::2, 0] += 3e4
    check(X, y, Z, 0.1, kernel="rbf", gamma=1.0)


# The limits leave room for a copy in float32 alone, and for none.
@pytest.mark.parametrize(
    ("solver", "targets", "limit"),
    [
        ("cholesky", 2, None),
        ("mixed", 2, None),
        ("cg", None, None),
        ("cg", 10, None),
        ("cg", None, 2.5e6),
        ("cg", None, 1.5e6),
    ],
)
def test_dear_entries(solver, targets, limit):
    X, y, Z = problem(601, 300, targets)
    check(X, y, Z, 0.3, some_weights(len(X)), True, solver, limit, kernel="poly")


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_a_kernel_beyond_the_range_of_float32(scale):
    X, y, Z = problem(601, 300, 6)
    kernel = {"kernel": "poly", "degree": 2, "gamma": scale / 300, "coef0": scale}
    check(X, y, Z, 0.3 * scale**2, **kernel)


@pytest.mark.parametrize("features", [8, 200])
def test_threads_change_no_bit(features):
    X, y, _ = problem(1500, features, 4)
    model = KernelRidge(0.03, kernel="rbf", gamma=4 / features, solver="cg")
    answers = []
    for threads in 1, 3:
        with threadpool_limits(threads, "openmp"):
            answers.append(np.copy(model.fit(X, y).dual_coef_))
    assert_array_equal(*answers)
