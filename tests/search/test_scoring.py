"""Closed-form scores against real refits, and their gradients against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from objectives_of import both_gradients, evaluated, table_of
from scipy.stats import multivariate_normal
from sklearn.model_selection import TimeSeriesSplit

import reference
from kernridge import KernelRidgeCV
from kernridge._search.objectives.exact import Exact
from kernridge._search.request import Request
from kernridge.kernels._arguments import RADIAL
from support import assert_close, problem, some_weights

GROUPS = np.random.default_rng(0).integers(0, 12, 40)


@pytest.mark.parametrize("name", ["rbf", "sigmoid"])  # by Cholesky, and by eigendecomposition
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("leave_out", ["rows", "copies", "groups"])
def test_left_out_predictions_equal_refits(name, fit_intercept, weighted, leave_out):
    X, y, _ = problem(40, targets=2)
    labels = {"rows": np.arange(40), "copies": np.arange(40) % 25, "groups": GROUPS}[leave_out]
    X = X[labels] if leave_out == "copies" else X
    weights = some_weights(40) + (leave_out != "rows") if weighted else None
    arguments = {"kernel": name, "fit_intercept": fit_intercept}
    model = KernelRidgeCV(0.5, gammas=0.4, **arguments)
    model.fit(X, y, weights, groups=labels.astype(str) if leave_out == "groups" else None)
    expected = reference.left_out_predictions(
        X, y, labels, weights, alpha=0.5, gamma=0.4, **arguments
    )
    assert_close(model.loo_predictions_, expected, y, 1e-8)
    if leave_out != "copies":
        assert -model.best_score_ == pytest.approx(
            np.average((y - expected) ** 2, 0, weights).mean()
        )


def test_a_tiny_alpha_keeps_its_digits():
    X, y, _ = problem(30)
    model = KernelRidgeCV(1e-16, kernel="matern12", gammas=1).fit(X, y)
    expected = reference.left_out_predictions(
        X, y, np.arange(30), alpha=1e-16, kernel="matern12", gamma=1, fit_intercept=True
    )
    assert_close(model.loo_predictions_, expected, y, 1e-8)


@pytest.mark.parametrize("alphas", [[0.1], np.geomspace(0.1, 10, 40)])
def test_the_likelihood_is_that_of_a_gaussian(alphas):
    X, y, _ = problem(40)
    weights = some_weights(40) + 1
    model = KernelRidgeCV(alphas, kernel="rbf", gammas=0.4, fit_intercept=False).fit(X, y, weights)
    A = reference.kernel(X, X, "rbf", 0.4) + np.diag(0.1 / weights)
    expected = multivariate_normal(cov=A * (y @ np.linalg.solve(A, y)) / 40).logpdf(y)
    assert 40 * model.cv_results_["log_likelihood"][0] == pytest.approx(expected)


def test_a_splitter_scores_as_refits_do():
    X, y, _ = problem(60)
    splitter, weights = TimeSeriesSplit(3, gap=2), some_weights(60)
    model = KernelRidgeCV(0.1, kernel="rbf", gammas=0.5, cv=splitter).fit(X, y, weights)
    misses, counted = [], []
    for train, test in splitter.split(X):
        predicted = reference.predict(
            X[train], y[train], X[test], 0.1, weights[train], True, kernel="rbf", gamma=0.5
        )
        misses.extend(predicted - y[test])
        counted.extend(weights[test])
    assert -model.best_score_ == pytest.approx(np.average(np.square(misses), weights=counted))
    assert model.loo_predictions_ is None


@pytest.mark.parametrize("name", reference.DISTANCE_KERNELS)
@pytest.mark.parametrize("scheme", ["likelihood", "rows", "groups", "splits"])
@pytest.mark.parametrize(("fit_intercept", "features"), [(False, 2), (True, 18)])
def test_gradients_match_finite_differences(name, scheme, fit_intercept, features):
    X, y, _ = problem(110, features, targets=2)
    groups = np.arange(110) % 30 if scheme == "groups" else None
    splits = list(TimeSeriesSplit(3).split(X)) if scheme == "splits" else None
    table = table_of(X, y, some_weights(110) + 0.5, groups, splits)
    objective = Exact(table, [np.arange(110)], Request(fit_intercept=fit_intercept))
    kernel = RADIAL[name]().set_params(length_scale=np.ones(features))
    kernel = kernel.with_theta(np.linspace(1, 2, len(kernel.theta)))
    assert_allclose(*both_gradients(objective, kernel, 0.135, scheme != "likelihood"), atol=1e-8)


def test_the_curvature_is_the_average_information():
    X, y, _ = problem(60)
    weights, lengths, alpha = some_weights(60) + 0.5, np.array([1.0, 2, 3]), 0.1

    def covariance(point):
        K = reference.kernel(X / np.exp(point[1:4]), X / np.exp(point[1:4]), "rbf", 0.5)
        return np.exp(point[4]) * (K + np.diag(np.exp(point[0]) / weights))

    point = np.log([alpha, *lengths, 1])
    G = np.linalg.inv(covariance(point))
    P = G - np.outer(G.sum(0), G.sum(0)) / G.sum()
    slopes = [(covariance(point + h) - covariance(point - h)) / 2e-6 for h in 1e-6 * np.eye(5)]
    V = np.column_stack([slope @ P @ y for slope in slopes])
    with_amplitude = V.T @ P @ V / (y @ P @ y / 59)
    objective = Exact(table_of(X, y[:, None], weights), [np.arange(60)], Request())
    found = evaluated(objective, RADIAL["rbf"](lengths), alpha).information(None)
    assert_allclose(found, np.linalg.inv(np.linalg.inv(with_amplitude)[:4, :4]), rtol=1e-5)
