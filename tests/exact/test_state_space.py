"""The state-space solver, against dense arithmetic in long double."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import reference
import reference_expressions
from kernridge import KernelRidge
from kernridge._model import extended
from kernridge._model.extended import Extended
from kernridge._runtime.loader import core
from kernridge.exceptions import MemoryLimitError
from kernridge.kernels import RBF, Constant, Laplacian, Linear, Matern, Periodic
from kernridge.kernels._settled import SettledKernel
from support import assert_close, some_weights

KERNELS = {
    "laplacian": Laplacian(3.0),
    "matern32": Matern(2.0, nu=1.5),
    "matern52": 2.5 * Matern([4.0], nu=2.5),
    "sum": Matern(20.0, nu=2.5) + 0.1 * Matern(0.5, nu=0.5) + Constant(2.0) + 0.01 * Linear(),
    "cycle": Periodic(2.0, 7.0),
    "drifting": Periodic(3.0, 7.0) * (Matern(40.0, nu=1.5) + 0.3 * Matern(9.0, nu=0.5)),
}
each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


def readings(rows, seed=0):
    """In no order, with a gap, repeated times and times a hair apart."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 50, rows)
    t[t > 30] += 8
    t[: rows // 4] = t[-(rows // 4) :] + rng.choice([0, 1e-13, 1e-7], rows // 4)
    y = np.sin(t)[:, None] + [1.0, -2.0] + 0.1 * rng.normal(size=(rows, 2))
    return t[:, None], y, np.append(rng.uniform(-5, 65, 30), t[:5])[:, None]


def precise(kernel, X, Z):
    return reference_expressions.matrix(kernel, np.longdouble(X), np.longdouble(Z))


@each_kernel
@pytest.mark.parametrize("intercept", [False, True])
def test_fit(kernel, intercept):
    (X, y, Z), weights = readings(150), some_weights(150)
    model = KernelRidge(0.01, kernel=kernel, solver="state_space", fit_intercept=intercept)
    c, b = reference.fit(precise(kernel, X, X), y, 0.01, weights, intercept)
    assert_close(model.fit(X, y, weights).predict(Z), precise(kernel, Z, X) @ c + b, y, 1e-10)
    assert model.solver_ == "state_space"


@pytest.mark.parametrize("rows", [1, 2, 15, 17, 33])
def test_fewer_rows_than_lanes(rows):
    X, y, kernel = np.arange(rows)[:, None] * 0.7, np.cos(np.arange(rows)), KERNELS["matern52"]
    model = KernelRidge(0.1, kernel=kernel, solver="state_space").fit(X, y)
    assert_allclose(model.dual_coef_, reference.fit(precise(kernel, X, X), y, 0.1)[0], 1e-12)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
@pytest.mark.parametrize(("length", "alpha"), [(1e-9, 1), (1e7, 1e-3), (30, 1e-7), (1e4, 1e-7)])
def test_extreme_lengths_and_times_keep_the_promise(nu, length, alpha):
    (X, y, Z), kernel = readings(120), Matern(length, nu=nu)
    X, Z = X + 1.7e9, Z + 1.7e9
    model = KernelRidge(alpha, kernel=kernel, solver="state_space").fit(X, y)
    dense = KernelRidge(alpha, kernel=kernel, solver="cholesky", tol=1e-13).fit(X, y)
    assert model.solver_ == "state_space"
    assert_close(model.predict(Z), dense.predict(Z), y, 1e-8)


@each_kernel
def test_likelihood_gradient_and_inverse(kernel):
    X, y, _ = readings(90)
    ridge = np.random.default_rng(1).uniform(0.01, 0.1, len(X))

    def dense(place):
        A = reference_expressions.matrix(kernel.with_theta(place[1:]), X, X)
        return A + np.diag(ridge * np.exp(place[0]))

    def height(place):
        return np.linalg.slogdet(dense(place))[1] + np.sum(y * np.linalg.solve(dense(place), y))

    place, settled = np.append(0, kernel.theta), SettledKernel(kernel, 1)
    series, inverse = core.Series(settled.native, X), np.linalg.inv(dense(place))
    volume, gram = series.likelihood(settled.native, ridge, y)
    assert_allclose(volume, -np.linalg.slogdet(inverse)[1], 1e-11)
    assert_allclose(gram, y.T @ inverse @ y, 1e-10)
    solved, diagonal = series.solve_and_invert(settled.native, ridge, y)
    assert_allclose(solved, inverse @ y, atol=1e-9)
    assert_allclose(diagonal, inverse.diagonal(), 1e-10)
    found, by_ridge = series.gradient(settled.for_derivatives()[0], ridge, y)
    slopes = np.append(by_ridge, settled.in_theta(X, found))
    assert_allclose(slopes, reference.finite_differences(height, place), 1e-5, 1e-4)


@pytest.mark.parametrize("name", ["laplacian", "matern52", "sum"])
def test_a_long_series_agrees_with_plain_products_on_any_threads(name):
    (X, y, Z), kernel, found = readings(30_000), KERNELS[name], []
    for threads in 1, 2:
        with threadpool_limits(threads, "openmp"):
            model = KernelRidge(0.5, kernel=kernel, fit_intercept=True).fit(X, y)
            found.append([model.dual_coef_, *model.predict(np.vstack([Z, X]), return_std=True)])
    assert (model.solver_, model.error_bars_) == ("state_space", "exact")
    for one, other in zip(*found, strict=True):
        assert_array_equal(one, other)
    c, mean, _ = found[0]
    assert_close(
        mean[: len(Z)], reference_expressions.matrix(kernel, Z, X) @ c + model.intercept_, y
    )
    assert_close(mean[len(Z) :] + 0.5 * c, y, y)


@pytest.mark.parametrize("name", ["matern32", "sum", "drifting"])
def test_error_bars_need_no_factor(name):
    (X, y, Z), kernel, weights = readings(1500), KERNELS[name], some_weights(1500)
    arguments = {"kernel": kernel, "fit_intercept": True, "error_bars": "exact"}
    model = KernelRidge(0.01, memory_limit=8e6, **arguments).fit(X, y[:, 0], weights)
    dense = KernelRidge(0.01, **arguments).fit(X, y[:, 0], weights).predict(Z, return_cov=True)[1]
    assert_allclose(model.predict(Z, return_std=True)[1] ** 2, dense.diagonal(), 1e-7)


@each_kernel
def test_prior_draws_have_the_kernel_as_covariance(kernel):
    X, native = readings(20)[0], SettledKernel(kernel, 1).native
    series = core.Series(native, X)
    root = series.prior_draws(native, np.eye(series.states(native) * len(X)))
    assert_allclose(root @ root.T, reference_expressions.matrix(kernel, X, X), 1e-12, 1e-13)


@pytest.mark.parametrize("name", ["laplacian", "matern32", "matern52", "sum"])
def test_the_extended_product_has_all_its_digits(name):
    (X, y, Z), kernel = readings(200), SettledKernel(KERNELS[name], 1)
    swept = extended.product(kernel, Z, X, Extended.of(y))
    for rows in np.s_[:20], np.s_[20:]:  # so few take the plain product
        plain = extended.product(kernel, Z[rows], X, Extended.of(y))
        assert np.abs((swept[rows] - plain).high).max() <= 1e-28 * np.abs(plain.high).max()


def test_refusals():
    X, y, _ = readings(5000)
    for kernel in RBF(1.0), Matern(1.0) * Matern(2.0), Periodic(0.01):
        with pytest.raises(ValueError, match="solver='state_space' needs"):
            KernelRidge(kernel=kernel, solver="state_space").fit(X, y)
    with pytest.raises(MemoryLimitError):
        KernelRidge(kernel="matern32", solver="state_space", memory_limit=1e5).fit(X, y)
