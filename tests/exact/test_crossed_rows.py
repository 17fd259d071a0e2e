"""Rows that are combinations of several sets, against dense arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import reference
import reference_expressions
from kernridge import KernelRidge
from kernridge.kernels import RBF, Categorical, Laplacian, Matern, Periodic
from support import assert_close


def combinations(*sets, seed=0):
    """In no order. Each set is a number of levels and of columns."""
    rng = np.random.default_rng(seed)
    chosen = np.indices([levels for levels, _ in sets]).reshape(len(sets), -1)
    X = np.hstack([rng.uniform(0, 9, shape)[own] for shape, own in zip(sets, chosen, strict=True)])
    X = rng.permutation(X)
    y = np.sin(X[:, :1]) * np.cos(X[:, -1:]) + [3, 0] + 0.1 * rng.normal(size=(len(X), 2))
    return X, y, rng.uniform(0, 9, (20, X.shape[1]))


SITES_BY_DAYS = (14, 2), (19, 1)
DESIGNS = {
    "image": ([(15, 1), (17, 1)], RBF(2.0)),
    "factorial": ([(3, 1), (4, 1), (1, 1), (5, 1), (4, 1)], 2 * Laplacian([3.0, 4, 5, 6, 7])),
    "sites": (SITES_BY_DAYS, RBF([2.0, 3, 1])),
    "product": (
        SITES_BY_DAYS,
        Matern(3.0, columns=[0, 1]) * (Matern(2.0, columns=[2]) + Periodic(1, 4, columns=[2])),
    ),
    "levels": ([(5, 1), (40, 1)], Categorical(0.5, columns=[0]) * RBF(1.0, columns=[1])),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("flaw", ["none", "holes", "weights", "copies"])
def test_fit(design, flaw):
    sets, kernel = DESIGNS[design]
    (X, y, Z), rng = combinations(*sets), np.random.default_rng(1)
    rows = {"holes": np.s_[len(X) // 5 :], "copies": np.r_[: len(X), :40, :9]}.get(flaw, np.s_[:])
    X, y = X[rows], y[rows] + 0.1 * rng.normal(size=y[rows].shape)
    weights, intercept = (
        rng.uniform(0.2, 3, len(X)) if flaw == "weights" else None,
        flaw != "copies",
    )
    Z[:, 0] = X[: len(Z), 0]
    model = KernelRidge(0.01, kernel=kernel, solver="crossed", fit_intercept=intercept)
    c, b = reference.fit(reference_expressions.matrix(kernel, X, X), y, 0.01, weights, intercept)
    expected = reference_expressions.matrix(kernel, Z, X) @ c + b
    assert_close(model.fit(X, y, weights).predict(Z), expected, y)
    assert model.solver_ == "crossed"
    assert (model.n_iter_ <= 2) == (flaw == "none")


def test_a_tiny_alpha_keeps_the_promise():
    X, y, Z = combinations((15, 1), (17, 1))
    model = KernelRidge(1e-10, kernel=RBF(4.0), solver="crossed").fit(X, y)
    dense = KernelRidge(1e-10, kernel=RBF(4.0), solver="cholesky", tol=1e-13).fit(X, y)
    assert_close(model.predict(Z), dense.predict(Z), y, 1e-8)


@pytest.mark.parametrize(("steps", "solvers"), [(None, {"crossed"}), (40, {"sparse", "cg"})])
def test_auto_finds_them_and_hands_wide_holes_on(steps, solvers):
    X, y, _ = combinations((60, 2), (120, 1))
    kept = (X[:, 0] > 3) | (X[:, 2] > 3)
    X, y, kernel, found = X[kept], y[kept, 0], RBF([2.0, 2, 1]), []
    for threads in 1, 2:
        with threadpool_limits(threads, "openmp"):
            model = KernelRidge(1, kernel=kernel, max_iter=steps, memory_limit=60e6).fit(X, y)
            found.append(model.dual_coef_)
    assert model.solver_ in solvers
    assert_array_equal(*found)
    assert_close(
        reference_expressions.matrix(kernel, X[:30], X) @ found[0] + found[0][:30], y[:30], y
    )


def test_refusals():
    X, y, _ = combinations((15, 1), (17, 1))
    for kernel, rows in (Matern(1.0), X), (RBF(1.0), X + y), (RBF(1.0), X[:50]):
        with pytest.raises(ValueError, match="solver='crossed' needs"):
            KernelRidge(kernel=kernel, solver="crossed").fit(rows, y[: len(rows)])
