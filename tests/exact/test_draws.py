"""Draws have the posterior's covariance, whether they are exact or from nearest neighbours."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from kernridge import KernelRidge, NystroemRidge
from kernridge._exact import draws
from kernridge._runtime.loader import core
from kernridge.kernels import RBF, Linear, Matern


class Basis(np.random.Generator):
    """Its samples are the unit vectors and then zeros, so draws are the columns of their root."""

    def standard_normal(self, size):
        count, targets, rows = size
        assert count >= rows
        return np.eye(count, rows)[:, None].repeat(targets, axis=1)


def covariance_of_draws(model, Z, count, method):
    found = model.sample_y(Z, count, Basis(np.random.PCG64()), method=method)
    root = found - model.predict(Z)[..., None]
    return root @ root.T


def survey(rows, columns=2, seed=0):
    X = np.random.default_rng(seed).random((rows, columns))
    return X, np.sin(5 * X[:, 0]) + X[:, -1]


@pytest.mark.parametrize("length", [0.01, 0.1, 1.0, 100.0])
def test_the_root_of_a_matrix_of_any_rank(length):
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 15)] * 2), axis=-1).reshape(-1, 2)
    matrix = np.exp(-cdist(grid, grid, "sqeuclidean") / length**2)
    root = core.root_product(matrix, np.eye(225))
    assert_allclose(root @ root.T, matrix, atol=1e-12)
    # Another processor's rounding must not choose other pivots.
    noise = 1e-16 * np.random.default_rng(0).normal(size=matrix.shape)
    assert_allclose(core.root_product(matrix + noise + noise.T, np.eye(225)), root, atol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "arguments"),
    [
        (Matern(0.3, nu=0.5), {"fit_intercept": True}),
        (Matern(0.2, nu=2.5) + 100 * Linear(), {}),
        (RBF(0.3), {"fit_intercept": True}),
        (Matern(0.3, nu=1.5, columns=[0]), {"fit_intercept": True, "fixed_effects": [1]}),
        ("linear", {"fit_intercept": True}),
    ],
)
def test_nearest_draws_have_the_exact_covariance(kernel, arguments):
    (X, y), (Z, _) = survey(80), survey(300, seed=1)
    Z[:2], weights = X[:2], np.arange(80) % 3
    model = KernelRidge(0.01, kernel=kernel, **arguments).fit(X, y, sample_weight=weights)
    exact = model.predict(Z, return_cov=True)[1]
    spreads = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    assert_allclose(covariance_of_draws(model, Z, 300, "exact"), exact, atol=1e-10)
    assert np.abs((covariance_of_draws(model, Z, 1300, "nearest") - exact) / spreads).max() < 0.1


def test_a_long_series_is_drawn_exactly():
    (X, y), (Z, _) = survey(900, 1), survey(12, 1, seed=1)
    model = KernelRidge(0.01, kernel=Matern(0.1, nu=0.5), fit_intercept=True)
    exact = model.fit(X, y).predict(Z, return_cov=True)[1]
    assert model.exact_draw_rows_ == math.inf
    assert_allclose(covariance_of_draws(model, Z, 1830, "auto"), exact, atol=1e-9 * exact.max())
    assert model.sample_y(np.linspace(0, 1, 100_000)[:, None], method="exact").shape == (100_000, 1)


def test_auto_is_exact_up_to_its_attribute():
    X, y = survey(50, 1)
    model = KernelRidge(0.1, kernel=RBF(0.3)).fit(X, np.c_[y, -y])
    Z = survey(int(model.exact_draw_rows_) + 1, 1, seed=1)[0]
    assert_array_equal(model.sample_y(Z[:9]), model.sample_y(Z[:9], method="exact"))
    assert_array_equal(model.sample_y(Z), model.sample_y(Z, method="nearest"))
    assert_allclose(model.sample_y(Z, 3)[..., :1], model.sample_y(Z), atol=1e-7)
    assert model.set_params(error_bars="exact").fit(X, y).exact_draw_rows_ == math.inf
    assert model.set_params(error_bars="nearest").fit(X, y).exact_draw_rows_ == 0


def test_auto_does_not_take_neighbours_that_fail_the_check(monkeypatch):
    (X, y), (Z, _) = survey(100, 8), survey(300, 8, seed=1)
    model = KernelRidge(1e-3, kernel=RBF(1.0)).fit(X, y)
    monkeypatch.setattr(draws, "_CHEAP_ROWS", 299)
    assert_array_equal(model.sample_y(Z), model.sample_y(Z, method="exact"))
    monkeypatch.setattr(draws, "fits_in_memory", lambda *_: False)
    with pytest.raises(MemoryError, match="method='nearest'"):
        model.sample_y(Z)


def test_nearest_is_refused_where_it_has_no_meaning():
    X, y = survey(30)
    rows = sparse.random_array((30, 100), density=0.05, random_state=0)
    for model, Z in (NystroemRidge(kernel=RBF()).fit(X, y), X), (KernelRidge().fit(rows, y), rows):
        with pytest.raises(ValueError, match="method='auto'"):
            model.sample_y(Z, method="nearest")


def test_threads_change_no_bit():
    (X, y), (Z, _) = survey(700), survey(900, seed=1)
    bits = np.random.default_rng(0).random((700, 500)) < 0.1

    def results(threads):
        with threadpool_limits(threads, "openmp"):
            model = KernelRidge(0.01, kernel=RBF(0.1), fit_intercept=True).fit(X, y)
            return [
                model.predict(Z, return_std=True),
                model.sample_y(Z, 3),
                model.sample_y(Z, 3, method="nearest"),
                KernelRidge(kernel="cosine").fit(bits, y).predict(bits, return_std=True),
            ]

    for one, several in zip(results(1), results(2), strict=True):
        assert_array_equal(one, several)
