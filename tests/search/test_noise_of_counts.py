"""The search knows how much counts vary, and does not take many zeros for a lack of noise."""

import numpy as np
import pandas as pd
import pytest

from kernridge import KernelRidgeCV, NystroemRidge
from kernridge._search.objectives.exact import Exact
from kernridge._search.objectives.series import Series
from kernridge._search.request import Request
from kernridge._search.table import Table
from kernridge.kernels import Matern


def counts(seed, size, offset):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (400, 3))
    rate = np.exp(size * (np.sin(1.5 * X[:, 0]) + 0.4 * X[:, 1]) + offset)
    return X, rng.poisson(rate), rate


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("seed", [1, 3])
def test_counts_that_are_mostly_zero_are_fitted_well(family, seed):
    X, y, rate = counts(seed, 3, -3)
    model = KernelRidgeCV(family=family).fit(X[:80], y[:80])
    assert np.mean((model.predict(X[80:]) - rate[80:]) ** 2) < rate.var() / 2
    assert np.median(model.predict_interval(X[80:])[1]) <= 4


@pytest.mark.parametrize("weight", [None, 1 / 80])
def test_an_approximate_model_keeps_its_limits_near_the_counts(weight):
    X, y, _ = counts(1, 3, -3)
    model = NystroemRidge(family="poisson").fit(X[:80], y[:80], weight)
    assert model.predict_interval(X)[1].max() < 100 * y.max()


def test_a_single_event_raises_no_rate_to_one():
    X = counts(3, 0, 0)[0]
    model = KernelRidgeCV(family="poisson").fit(X[:80], np.arange(80) == 3)
    assert model.predict(X).max() < 1


def test_weights_that_sum_to_one_give_the_same_intervals():
    X, y, _ = counts(0, 1.5, 0)
    plain, shares = (KernelRidgeCV().fit(X[:80], y[:80], own) for own in (None, 1 / 80))
    assert plain.family_._counts
    np.testing.assert_allclose(shares.predict_interval(X), plain.predict_interval(X), atol=1)


@pytest.mark.parametrize("least", [1e-3, 5.0])
@pytest.mark.parametrize("is_series", [False, True])
def test_the_likelihood_keeps_the_noise_above_its_least(least, is_series):
    X, y, _ = counts(0, 1.5, 0)
    rows = KernelRidgeCV(family="gaussian").fit(X[:40, :1], y[:40])._tuning_rows
    table, kernel = Table(rows, None), Matern(1.0, nu=1.5)
    request = Request(fit_intercept=False, least_noise=least)
    objective = (
        Series(table, request, kernel, 1e9)
        if is_series
        else Exact(table, [np.arange(len(rows))], request)
    )

    def height(place):
        distances = np.sqrt(3) * np.abs(rows.X - rows.X.T) / np.exp(place[1])
        A = (1 + distances) * np.exp(-distances) + np.diag(np.exp(place[0]) / rows.weights)
        misfit = rows.y[:, 0] @ np.linalg.solve(A, rows.y[:, 0])
        amplitude = max(misfit / len(A), least / np.exp(place[0]))
        return misfit / amplitude + np.linalg.slogdet(amplitude * A)[1] - len(A)

    found, place = objective.evaluate(objective.reader(kernel)(None), 0.5), np.log([0.5, 1])
    slopes = [(height(place + step) - height(place - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    assert found.height(False) == pytest.approx(height(place))
    np.testing.assert_allclose(found.gradient(False), slopes, rtol=1e-6)


def test_a_level_has_the_error_bar_of_its_mean_count():
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 8, 100)
    y = rng.poisson(np.array([0, 0, 0.2, 1, 3, 9, 30, 90])[levels])
    X = pd.DataFrame({"level": levels}, dtype="category")
    std = KernelRidgeCV(family="poisson").fit(X, y).predict(X[levels == 7], return_std=True)[1]
    assert std[0] == pytest.approx(np.sqrt(90 / np.sum(levels == 7)), rel=0.2)
