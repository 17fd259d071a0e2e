"""Closed-form scores against real refits, and their gradients against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.model_selection import TimeSeriesSplit

import reference
from kernridge import KernelRidgeCV
from kernridge._tuning.rows import TuningRows
from kernridge._tuning.scoring import Scorer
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
    scorer = Scorer(
        TuningRows(X, y, some_weights(110) + 0.5, groups, splits, np.arange(110)), fit_intercept
    )

    def at(logs):
        return RADIAL[name]().set_params(length_scale=np.ones(features)).with_theta(
            logs[1:]
        ), np.exp(logs[0])

    def objective(logs):
        kernel, alpha = at(logs)
        return scorer.sweep(kernel, [alpha])[0].objective(scheme == "likelihood")

    logs = np.append(-2, np.linspace(1, 2, features + (name == "rational_quadratic")))
    gradient = scorer.with_gradient(*at(logs), scheme == "likelihood").gradient
    assert_allclose(gradient, reference.finite_differences(objective, logs), atol=1e-8)
