"""What is chosen by looking at y pays for it, and what the rows cannot test stays uncertain."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import kernels as theirs
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

from kernridge import KernelRidgeCV
from kernridge._search import settings
from kernridge._search.descent import Descent
from kernridge._search.merit import Tuning
from kernridge.kernels import RBF, Between, Kernel
from support import assert_close, problem


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def covered(model, X, y):
    lower, upper = model.predict_interval(X)
    return np.mean((lower <= y) & (y <= upper))


def test_laplace_counts_the_numbers_that_the_rows_determine():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    information = rotation @ np.diag([1e6, 2, 0]) @ rotation.T
    found = Tuning.by_laplace(information, 2 * np.eye(3))
    assert found.count == pytest.approx(1.5, abs=1e-5)
    assert found.occam == pytest.approx(np.log((1 + 5e5) * 2))


@pytest.mark.parametrize(("rows", "columns"), [(60, 40), (150, 250), (100, 400)])
def test_noise_is_not_fitted(rows, columns):
    rng = np.random.default_rng(columns)
    X, y = rng.normal(size=(rows + 500, columns)), rng.normal(size=rows + 500)
    assert KernelRidgeCV().fit(X[:rows], y[:rows]).score(X[rows:], y[rows:]) > -0.06


def test_picking_a_few_columns_of_many_gives_noise_no_credit():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(650, 250)), rng.normal(size=650)
        model = KernelRidgeCV().fit(X[:150], y[:150])
        assert -model.best_score_ > 0.9 * y[:150].var()
        assert covered(model, X[150:], y[150:]) > 0.88


@pytest.mark.parametrize(("most", "is_paid"), [(8, True), (700, False)])
def test_numbers_that_a_sum_cannot_tune_again_are_still_paid_for(monkeypatch, most, is_paid):
    monkeypatch.setattr(settings, "MOST_PARAMETERS", most)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 8))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=80)
    charges, run = [], Descent.run

    def watched(descent, *arguments):
        trial = run(descent, *arguments)
        if trial.contest == "short":
            charges.append(trial.choices - descent._start.choices)
        return trial

    monkeypatch.setattr(Descent, "run", watched)
    KernelRidgeCV().fit(X, y)
    assert charges[0] > settings.PRICE if is_paid else charges == [0]


def test_many_small_effects_are_found_as_ridge_regression_finds_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 30))
    y = X @ rng.normal(size=30) + rng.normal(size=600)
    ours, ridge = (own.fit(X[:80], y[:80]) for own in (KernelRidgeCV(), RidgeCV()))
    assert rmse(ours, X[80:], y[80:]) < 1.05 * rmse(ridge, X[80:], y[80:])


@pytest.mark.parametrize("seed", range(3))
def test_alpha_is_the_likelihoods_own_maximum(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 40))
    K, y = X @ X.T, X @ rng.normal(size=40) + 4 * rng.normal(size=80)

    def deviance(log_alpha):
        A = K + np.exp(log_alpha) * np.eye(80)
        return -multivariate_normal(cov=A * (y @ np.linalg.solve(A, y)) / 80).logpdf(y)

    model = KernelRidgeCV(kernel="precomputed", criterion="likelihood", fit_intercept=False)
    expected = np.exp(minimize_scalar(deviance, (0, 5)).x)
    assert model.fit(K, y).alpha_ == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("levels", [2, 3])
def test_the_inside_of_a_factorial_design_is_covered(levels):
    X = np.array([*itertools.product(np.linspace(0, 1, levels), repeat=7 - levels)])
    Z = np.random.default_rng(0).random((300, X.shape[1]))
    y, truth = (np.sqrt(0.3 + rows).prod(axis=1) for rows in (X, Z))
    model = KernelRidgeCV().fit(X, y)
    assert covered(model, Z, truth) > 0.85
    tested, inside = (model.predict(rows, return_std=True)[1] for rows in (X, Z))
    assert np.median(inside) > 2 * tested.max()


def test_between_is_what_its_levels_leave_of_a_sech_kernel():
    levels, x = np.array([1.0, 2, 5]), np.linspace(0, 6, 13)
    between = Between(0, levels)

    def kernel(a, b):
        return 1 / np.cosh(np.subtract.outer(a, b) / 4)

    cross = kernel(levels, x)
    left = 1 - np.sum(cross * np.linalg.solve(kernel(levels, levels), cross), axis=0)
    assert_allclose(between.values(x) ** 2, left, atol=1e-12)
    slopes = (between.values(x + 1e-6) - between.values(x - 1e-6)) / 2e-6
    assert_allclose(between.slopes(x), slopes, atol=1e-8)


def test_error_bars_allow_for_tuning_where_rows_are_few():
    ratios = []
    for rows in 20, 400:
        X, y, Z = problem(rows)
        model = KernelRidgeCV(kernel="rbf").fit(X, y)
        stds = [own.predict(Z, return_std=True)[1] for own in (model, model.best_estimator_)]
        ratios.append(np.median(stds[0] / stds[1]))
    assert ratios[0] > 1.2 > 1.1 > ratios[1] > 1


def test_a_few_runs_of_a_simulator_tell_its_inputs_apart():
    X = np.random.default_rng(0).random((525, 8))
    y = (1 + X[:, 0]) ** 2 * (2 + X[:, 1]) / (3 + X[:, 2]) + 0.01 * X[:, 3]
    assert rmse(KernelRidgeCV().fit(X[:25], y[:25]), X[25:], y[25:]) < 0.01 * y.std()


@pytest.mark.parametrize("rows", [60, 800])
def test_the_order_and_units_of_columns_and_the_names_of_levels_do_not_matter(rows):
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.normal(size=(rows + 100, 2)), columns=["a", "b"])
    X["shop"] = rng.choice(["p", "q", "r"], len(X))
    y = np.round(3 * np.sin(X.a) + X.b * (X.shop == "q") + 0.3 * rng.normal(size=len(X)))
    other = X.assign(a=X.a * 1e150, shop=X.shop.map({"p": "z", "q": "x", "r": "y"})).iloc[:, ::-1]
    found = [KernelRidgeCV().fit(A[:rows], y[:rows]).predict(A[rows:]) for A in (X, other)]
    assert_close(*found, y, 1e-3)


def test_the_choice_does_not_depend_on_the_threads():
    X, y, Z = problem(700)
    found = []
    for threads in 1, 3:
        with threadpool_limits(threads, "openmp"):
            found.append(KernelRidgeCV(effort="quick").fit(X, y).predict(Z))
    assert_array_equal(*found)


def test_a_column_that_is_left_out_has_an_infinite_length():
    X, y, _ = problem(50)
    assert KernelRidgeCV(kernel="rbf").fit(np.c_[np.ones(50), X], y).length_scale_[0] == np.inf


def test_the_terms_of_a_sum_get_weights():
    X = np.random.default_rng(0).normal(size=(150, 2))
    y = 10 * np.sin(X[:, 0]) + 0.1 * np.sin(X[:, 1])
    y += 0.01 * np.random.default_rng(1).normal(size=150)
    kernel = RBF(2.0, columns=[0], length_scale_bounds="fixed")
    kernel += RBF(2.0, columns=[1], length_scale_bounds="fixed")
    assert 1e-5 < KernelRidgeCV(kernel=kernel).fit(X, y).kernel_.k2.k1.value < 1e-3


@dataclass
class Bell(Kernel):
    width: float = 1.0

    def evaluate(self, X, Z):
        return np.exp(-((X[:, None] - Z) ** 2).sum(axis=2) / (2 * self.width**2))


class Foreign(theirs.RBF):
    """A subclass has no translation."""


@pytest.mark.parametrize("kernel", [Bell(5.0), Foreign(5.0)], ids=["ours", "scikit-learn's"])
def test_a_kernel_in_python_is_tuned_as_its_built_in_twin_is(kernel):
    X, y, Z = problem(70)
    found = [
        KernelRidgeCV(kernel=own, criterion="likelihood").fit(X, y) for own in (kernel, RBF(5.0))
    ]
    assert_allclose(found[0].kernel_.theta, found[1].kernel_.theta, atol=0.02)
    assert_close(found[0].predict(Z), found[1].predict(Z), y, 2e-3)


@pytest.mark.parametrize("seed", range(2))
def test_columns_that_matter_only_together_are_found(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (700, 12))
    y = np.cos(np.pi * X[:, 3]) * np.sin(np.pi * X[:, 7])
    assert rmse(KernelRidgeCV().fit(X[:300], y[:300]), X[300:], y[300:]) < 0.05
