"""Long, smooth series keep the promise, without a factor and without a quadratic product."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import precise
from kernridge import KernelRidge
from kernridge._model import extended
from kernridge._model.extended import Extended
from kernridge.kernels import RBF, Categorical, Laplacian, Linear, Matern, Periodic


def series(rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (rows, 1))
    return X, np.sin(6 * X[:, 0]) + 0.2 * rng.normal(size=rows)


def matern_sums(x, c, length):
    """Σ cⱼ·k(xᵢ, xⱼ) for a Matérn 5/2 in decimals. From either side that is three running sums."""
    order, result = np.argsort(x), -c
    for rows, sign in (order, 1), (order[::-1], -1):
        s = precise.exact(x[rows]) * Decimal(sign * (1 / length) * math.sqrt(5))
        growth = np.exp(s)
        m0, m1, m2 = (np.cumsum(c[rows] * growth * power) for power in (1, s, s * s))
        result[rows] += ((1 + s + s * s / 3) * m0 - (1 + 2 * s / 3) * m1 + m2 / 3) / growth
    return result


def true_errors(model, X, y, Z):
    """How far the predictions are from exact ones. What the coefficients leave of y is found in
    decimals, and is so small that one digit of its own fit is enough."""
    fitted, rows = model._model.expansion, len(X)
    c, b = precise.exact(fitted.dual[:, 0]), Decimal(fitted.intercept[0])
    if fitted.low is not None:
        c, b = c + precise.exact(fitted.low.dual[:, 0]), b + Decimal(fitted.low.intercept[0])
    if model.fit_intercept:
        c[0] -= c.sum()
    with localcontext(prec=45):
        padded = np.append(c, precise.exact(np.zeros(len(Z))))
        values = matern_sums(np.append(X, Z), padded, model.length_scale) + b
        left = precise.exact(y) - values[:rows] - Decimal(model.alpha) * c
        in_sums = (precise.exact(model.predict(Z)) - values[rows:]).astype(float)
    rest = KernelRidge(**model.get_params() | {"tol": 1e-5}).fit(X, left.astype(float))
    return np.abs(in_sums - rest.predict(Z)) / y.std()


@pytest.mark.parametrize(
    ("alpha", "length", "fit_intercept"),
    [(1e-4, 3.0, True), (1e-4, 10.0, True), (1e-6, 10.0, False), (1e-7, 0.3, True)],
)
@pytest.mark.parametrize("solver", ["sparse", "state_space"])
def test_a_solve_that_rounding_stalls_is_refined(alpha, length, fit_intercept, solver):
    (X, y), Z = series(3000), np.linspace(-0.1, 1.1, 2000)[:, None]
    model = KernelRidge(alpha, kernel="matern52", length_scale=length, memory_limit=15e6)
    model.set_params(fit_intercept=fit_intercept, solver=solver).fit(X, y)
    assert true_errors(model, X, y, Z).max() <= model.numerical_error_ <= 1e-8


def test_a_long_series_is_refined_like_a_short_one():
    """A plain residual in extended precision would take minutes here."""
    X, y = series(110_000)
    model = KernelRidge(1e-4, kernel="matern52", length_scale=1.0).fit(X, y)
    assert model.numerical_error_ <= 1e-8


@pytest.mark.parametrize(
    ("kernel", "columns"),
    [
        (Matern(0.01, nu=0.5) + RBF(0.5) + 2 * Linear() + 3, 1),
        (Periodic(1.0, 0.13) * Matern(2.0, nu=1.5), 1),
        (Laplacian(3.0, columns=[0]) + RBF(0.4, columns=[1]), 2),
        (RBF([2.0, 1.0]), 2),
        (RBF(0.003, columns=[0]) * Categorical(columns=[1]), 2),
    ],
)
def test_the_fast_product_has_the_digits_that_cancel(kernel, columns):
    """On few rows the product is the plain one, which other tests hold to decimals."""
    rng = np.random.default_rng(0)
    X = rng.random((2000, columns))
    X[:, 1:], X[-200:] = X[:, 1:].round(2), X[0]
    model = KernelRidge(1e-7, kernel=kernel, tol=1e-3).fit(X, rng.normal(size=(len(X), 2)))
    settled, v = model._model.kernel, Extended.of(model.dual_coef_)
    points = settled.points("X", X)
    found = []
    for threads in 1, 3:
        with threadpool_limits(threads, "openmp"):
            found.append(extended.product(settled, points, points, v))
    assert_array_equal(found[0].parts, found[1].parts)
    expected = extended.product(settled, points[::25].copy(), points, v)
    misses = np.abs((found[0][::25] - expected).high)
    assert 0 < misses.max() <= 1e-14 * np.ptp(expected.high)
