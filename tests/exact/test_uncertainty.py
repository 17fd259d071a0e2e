"""Draws from the posterior, the error bars of slopes, and the slopes of error bars."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import precise
from kernridge import KernelRidge, KernelRidgeCV, NystroemRidge, RandomFeatureRidge
from kernridge.kernels import (
    RBF,
    Categorical,
    Days,
    Laplacian,
    Linear,
    Mapped,
    Periodic,
    Scaled,
)
from support import problem, some_weights


def by_differences(model, Z, step=1e-4):
    """The standard deviation of each slope and the slope of the error bar, from covariances."""
    spreads, slopes = [], []
    for move in step * np.eye(Z.shape[1]):
        covariance = model.predict(np.vstack([Z + move, Z - move]), return_cov=True)[1]
        ahead, behind = np.split(covariance.diagonal().T, 2)
        spreads.append(np.sqrt(ahead + behind - 2 * covariance.diagonal(len(Z)).T))
        slopes.append(np.sqrt(ahead) - np.sqrt(behind))
    return np.stack(spreads, axis=1) / (2 * step), np.stack(slopes, axis=1) / (2 * step)


def assert_like_differences(model, Z):
    spreads, slopes = by_differences(model, Z)
    gradient, std = model.predict_gradient(Z, return_std=True)
    assert_array_equal(gradient, model.predict_gradient(Z))
    assert_allclose(std, spreads, rtol=1e-3)
    assert_allclose(model.predict_std_gradient(Z), slopes, atol=1e-4 * np.abs(slopes).max())


@pytest.mark.parametrize(
    ("kernel", "alpha", "fit_intercept", "tolerance"),
    [
        ("rbf", 0.1, False, 1e-9),
        ("rbf", 1e-9, True, 1e-4),
        ("rbf", 1e-16, True, 1e-4),
        ("matern32", 1e-2, True, 1e-6),
        ("matern52", 0, False, 1e-7),
        ("linear", 0.1, True, 1e-9),
        ("poly", 1e-3, True, 1e-9),
        ("cosine", 0.1, False, 1e-9),
        ("chi2", 0.1, True, 1e-9),
    ],
)
def test_slopes_against_decimal_arithmetic(kernel, alpha, fit_intercept, tolerance):
    X, y, Z = problem(30, 2)
    weights = np.random.default_rng(0).uniform(0.5, 2, 30)
    model = KernelRidge(alpha, kernel=kernel, gamma=0.5, fit_intercept=fit_intercept)
    model.fit(X, y, weights)
    truth = precise.Fit(X, y, alpha, weights, fit_intercept, kernel=kernel, gamma=0.5)
    _, spreads, slopes = truth.slopes(Z[:3])
    assert_allclose(model.predict_gradient(Z[:3], return_std=True)[1], spreads, rtol=tolerance)
    assert_allclose(model.predict_std_gradient(Z[:3]), slopes, atol=tolerance * spreads.max())


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_slopes_follow_the_units_of_a_column(scale):
    X, y, Z = problem(30, 2)
    units, lengths = np.array([scale, 1]), np.array([0.05, 2])
    plain = KernelRidge(0.1, kernel=RBF(lengths)).fit(X, y)
    scaled = KernelRidge(0.1, kernel=RBF(lengths * units)).fit(X * units, y)
    for read in KernelRidge.predict_std_gradient, lambda m, Z: m.predict_gradient(Z, True)[1]:
        assert_allclose(read(scaled, Z * units) * units, read(plain, Z), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        KernelRidge([0.1, 1], kernel=Linear(columns=[0]) + Periodic(period=1.5) * RBF(2)),
        KernelRidge(0.1, kernel=Mapped(RBF(), np.arange(6.0).reshape(2, 3) / 3 - 1)),
        KernelRidge(0.1, kernel=RBF(columns=[Scaled(2, 1.0, 0.5), 1, 0]), fit_intercept=True),
        KernelRidge(0, fit_intercept=True),
        KernelRidgeCV(kernel="matern52", effort="quick"),
        NystroemRidge(0.1, kernel="rbf", gamma=1, n_centers=20, random_state=0),
        RandomFeatureRidge(0.1, kernel="rbf", gamma=1, n_components=30, random_state=0),
    ],
    ids=["sum", "mapped", "derived", "least squares", "tuned", "centres", "random features"],
)
def test_slopes_of_any_model(model):
    X, y, Z = problem(50, targets=2)
    assert_like_differences(model.fit(X, y, some_weights(50)), Z[:5])


def test_slopes_in_blocks_and_of_sparse_rows(monkeypatch):
    X, y, Z = problem(30, 70)
    X, Z = X * (X > 1.8), Z * (Z > 1.8)
    model = KernelRidge(0.1, kernel="rbf").fit(sparse.csr_array(X), y)
    monkeypatch.setattr("kernridge._runtime.memory.BLOCK_BYTES", 1)
    assert_like_differences(model, Z[:5])
    assert_array_equal(
        model.predict_std_gradient(sparse.csr_array(Z[:5])), model.predict_std_gradient(Z[:5])
    )


def test_slopes_on_a_raw_table():
    X, y, _ = problem(30, 2)
    days, soil = np.round(X[:, 0] * 100), np.arange(30) % 3
    table = pd.DataFrame(
        {
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "soil": np.array(["clay", "loam", "sand"])[soil],
            "depth": X[:, 1],
            "note": "unread",
        }
    )
    raw = RBF([50, 1], columns=[Days("date"), "depth"]) * Categorical(columns=["soil"])
    model = KernelRidge(0.1, kernel=raw).fit(table, y)
    numbers = np.c_[days, soil, X[:, 1]]
    plain = KernelRidge(0.1, kernel=RBF([50, 1], columns=[0, 2]) * Categorical(columns=[1]))
    expected = by_differences(plain.fit(numbers, y), numbers[:5], 1e-3)
    found = model.predict_gradient(table[:5], True)[1], model.predict_std_gradient(table[:5])
    for each, truth in zip(found, expected, strict=True):
        assert_allclose(each[:, [0, 2]], truth[:, [0, 2]], rtol=1e-4)
        assert_array_equal(each[:, [1, 3]], 0)


def test_a_rough_kernel_leaves_its_slopes_unbounded():
    X, y, Z = problem(30, 2)
    model = KernelRidge(0.1, kernel=Laplacian(columns=[0]) + RBF(columns=[1])).fit(X, y)
    spreads, slopes = by_differences(model, Z, 1e-5)
    std = model.predict_gradient(Z, return_std=True)[1]
    assert np.isposinf(std[:, 0]).all()
    assert_allclose(std[:, 1], spreads[:, 1], rtol=1e-3)
    assert_allclose(model.predict_std_gradient(Z), slopes, atol=1e-6)
    assert_array_equal(model.fit(X, 0 * y).predict_gradient(Z, return_std=True), 0)


def test_the_error_bar_has_a_finite_slope_at_an_interpolated_row():
    X, y, _ = problem(20, 2)
    model = KernelRidge(0, kernel="matern52").fit(X, y)
    # The value's covariance with a slope is at most the product of their deviations.
    assert (np.abs(model.predict_std_gradient(X)) <= model.predict_gradient(X, True)[1]).all()


def test_draws_have_the_posterior_mean_and_covariance():
    X, y, Z = problem(30, targets=2)
    model = KernelRidge([0.01, 1], kernel="rbf", fit_intercept=True).fit(X, y * [1, 100])
    mean, covariance = model.predict(Z[:4], return_cov=True)
    draws = model.sample_y(Z[:4], 40_000)
    assert draws.shape == (4, 2, 40_000)
    spreads = np.sqrt(covariance.diagonal().T)
    standard = ((draws - mean[..., None]) / spreads[..., None]).transpose(1, 0, 2).reshape(8, -1)
    expected = np.zeros((8, 8))
    for target, block in enumerate([np.s_[:4, :4], np.s_[4:, 4:]]):
        expected[block] = covariance[..., target] / np.outer(*[spreads[:, target]] * 2)
    assert_allclose(standard.mean(axis=1), 0, atol=0.02)
    assert_allclose(np.cov(standard), expected, atol=0.03)


def test_draws_from_a_singular_covariance_have_no_jitter():
    X, y, Z = problem(20, 2)
    model = KernelRidge(0, kernel="matern32").fit(X, y)
    draws = model.sample_y(np.vstack([X, Z, Z]), 5)
    assert_allclose(draws[:20], np.tile(y[:, None], 5), atol=1e-6)
    assert_allclose(draws[20:45], draws[45:], atol=1e-6)
    assert draws[20:45].std(axis=1).min() > 1e-3


def test_draws_follow_the_seed():
    X, y, Z = problem(30)
    table, rows = (pd.DataFrame(a).assign(kind=["a", "b"][len(a) % 2]) for a in (X, Z))
    table, rows = (each.rename(columns=str) for each in (table, rows))
    model = KernelRidgeCV(effort="quick").fit(table, y)
    assert model.sample_y(rows).shape == (25, 1)
    assert_allclose(model.sample_y(rows, 3)[:, :1], model.sample_y(rows), atol=1e-12)
    for state in 1, None, np.random.RandomState(0), np.random.default_rng(1):
        assert not np.allclose(model.sample_y(rows, random_state=state), model.sample_y(rows))


def test_what_cannot_be_answered_is_named():
    X, y, Z = problem(20)
    with pytest.raises(NotFittedError):
        KernelRidge().sample_y(Z)
    with pytest.raises(ValueError, match="n_samples"):
        KernelRidge().fit(X, y).sample_y(Z, 0)
    with pytest.raises(MemoryError, match="fewer rows"):
        KernelRidge().fit(X, y).sample_y(np.broadcast_to(Z[0], (10**6, 3)), method="exact")
    with pytest.raises(ValueError, match="no known gradient"):
        KernelRidge(kernel=np.dot).fit(X, y).predict_std_gradient(Z)
    with pytest.raises(ValueError, match="positive definite"):
        KernelRidge(kernel="sigmoid").fit(X, y).predict_gradient(Z, return_std=True)
