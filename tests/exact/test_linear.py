"""The linear kernel, which is solved through its d × d system."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import reference
from kernridge import KernelRidge
from support import assert_close, problem, some_weights


@pytest.mark.parametrize("alpha", [0, 1e-10, 1.0])
@pytest.mark.parametrize(("rows", "features"), [(200, 4), (20, 50)])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_weights_are_the_ridge_solution(alpha, rows, features, fit_intercept):
    X, y, _ = problem(rows, features, targets=2)
    w = some_weights(rows)
    model = KernelRidge(alpha, fit_intercept=fit_intercept).fit(X, y, w)
    x0, y0 = (np.average(a, axis=0, weights=w) * fit_intercept for a in (X, y))
    stacked = np.vstack([np.sqrt(w)[:, None] * (X - x0), np.sqrt(alpha) * np.eye(features)])
    right = np.vstack([np.sqrt(w)[:, None] * (y - y0), np.zeros((features, 2))])
    theta = np.linalg.lstsq(stacked, right, rcond=1e-12)[0]
    assert_allclose(model.coef_, theta.T, atol=1e-9)
    assert_allclose(model.intercept_, y0 - x0 @ theta, atol=1e-9)
    # The sum itself rounds at eps·|c|, and c grows as 1/alpha.
    assert_allclose(
        X.T @ model.dual_coef_, theta, atol=1e-9 + 1e-13 * np.abs(model.dual_coef_).max()
    )


def test_a_million_rows_of_basis_functions():
    x = np.random.default_rng(0).uniform(-1, 1, (1_000_000, 1))
    pipeline = make_pipeline(PolynomialFeatures(3), KernelRidge(1e-8))
    pipeline.fit(x, 1 - 2 * x[:, 0] + 0.5 * x[:, 0] ** 3)
    assert_allclose(pipeline[-1].coef_, [1, -2, 0, 0.5], atol=1e-10)
    assert_allclose(
        pipeline[0].transform(x).T @ pipeline[-1].dual_coef_, [1, -2, 0, 0.5], atol=1e-8
    )


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_dependent_columns_get_the_least_norm(store):
    X, y, _ = problem(500, 100)
    X *= X > 1.8
    X = np.column_stack([X, 3 * X[:, 0] - X[:, 1], np.zeros(500)])
    model = KernelRidge(0).fit(store(X), y)
    assert model.solver_ == "qr"
    assert_allclose(model.coef_, np.linalg.lstsq(X, y, rcond=1e-12)[0], atol=1e-10)


@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_timestamps_with_an_intercept(alpha):
    X, y, Z = problem(300)
    shift = np.array([1.7e9, 0, 0])
    X, Z = X * [3600, 1, 1] + shift, Z * [3600, 1, 1] + shift
    expected = KernelRidge(alpha, fit_intercept=True).fit(X - shift, y).predict(Z - shift)
    assert_close(KernelRidge(alpha, fit_intercept=True).fit(X, y).predict(Z), expected, y)


def test_nearly_dependent_basis_functions_keep_their_digits():
    years = np.linspace(1990, 2020, 200)
    y = np.sin(years / 5)
    basis = np.vander(years, 3)
    expected = np.polynomial.Polynomial.fit(years, y, 2)(years)
    assert_close(KernelRidge(0).fit(basis, y).predict(basis), expected, y)


def test_an_iterative_solver_can_be_asked_for():
    X, y, Z = problem()
    model = KernelRidge(solver="cg").fit(X, y)
    assert model.solver_ == "cg"
    assert_close(Z @ model.coef_, reference.predict(X, y, Z), y)


def test_other_kernels_have_no_coef():
    assert not hasattr(KernelRidge(kernel="rbf").fit(*problem()[:2]), "coef_")


def test_contributions_sum_to_the_prediction_or_say_why_not():
    X, y, Z = problem(200)
    model = KernelRidge(fit_intercept=True).fit(X + 100, y)
    assert_close(
        model.contributions(Z + 100).sum(axis=1) + model.intercept_, model.predict(Z + 100), y, 1e-7
    )
    with pytest.raises(np.linalg.LinAlgError, match="would not sum"):
        model.fit(X + 1.7e9, y).contributions(Z + 1.7e9)
    weights = np.append(1e16, np.ones(199))
    expected = KernelRidge(fit_intercept=True, solver="cg").fit(X, y, weights).dual_coef_
    assert_allclose(model.fit(X, y, weights).dual_coef_, expected, atol=1e-7)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_wide_model_ignores_a_large_constant_column(store):
    X, y, Z = problem(30, 100)
    X, Z = X * (X > 1.8), Z * (Z > 1.8)
    model = KernelRidge(fit_intercept=True)
    expected = model.fit(X, y).predict(Z, return_std=True)
    X, Z = (store(np.insert(a, 5, 1.7e9, axis=1)) for a in (X, Z))
    assert_allclose(model.fit(X, y).predict(Z, return_std=True), expected, atol=1e-9)


def test_auto_iterates_when_the_small_system_does_not_fit():
    X, y = sparse.random_array((900, 800), density=0.01, random_state=0).tocsr(), problem(900)[1]
    assert_allclose(
        KernelRidge(memory_limit=3e6).fit(X, y).coef_, KernelRidge().fit(X, y).coef_, atol=1e-8
    )
