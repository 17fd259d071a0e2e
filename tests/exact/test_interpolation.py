"""alpha = 0."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import LinAlgWarning

import reference
from kernridge import KernelRidge
from support import assert_close, problem, some_weights


@pytest.mark.parametrize("name", [*reference.DISTANCE_KERNELS, "additive_chi2"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_it_interpolates(name, fit_intercept):
    X, y, _ = problem(12, 8)
    model = KernelRidge(0, kernel=name, gamma=1, fit_intercept=fit_intercept).fit(X, y)
    assert_close(model.predict(X), y, y)


def test_a_singular_matrix_gives_the_least_norm():
    X, y, _ = problem(80, 2, targets=2)
    K = reference.kernel(X, X, "poly", degree=2)
    expected = np.linalg.pinv(K, 1e-12) @ y
    for model, data in (
        (KernelRidge(0, kernel="poly", degree=2), X),
        (KernelRidge(0, kernel="precomputed"), K),
    ):
        assert_allclose(model.fit(data, y).dual_coef_, expected, atol=1e-9)
    assert model.solver_ == "eigh"


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_singular_matrix_gives_weighted_least_squares(fit_intercept):
    X, y, Z = problem(80, 1)
    w = some_weights(80)
    model = KernelRidge(0, kernel="poly", fit_intercept=fit_intercept).fit(X, y, w)
    expected = np.polynomial.Polynomial.fit(X[:, 0], y, 3, w=np.sqrt(w))(Z[:, 0])
    assert_close(model.predict(Z), expected, y)


def test_a_fit_that_rounding_keeps_from_interpolating_says_so():
    X, y, _ = problem(700, 1)
    with pytest.warns(LinAlgWarning, match="least-squares"):
        model = KernelRidge(0, kernel="rbf").fit(X, y)
    assert np.std(model.predict(X) - y) == pytest.approx(0.1, rel=0.1)


def test_a_cubic_in_the_year_keeps_its_rank():
    years = np.linspace(1990, 2020, 60)
    y = np.sin(years / 5)
    found = KernelRidge(0, kernel="poly").fit(years[:, None], y).predict(years[:, None])
    assert_close(found, np.polynomial.Polynomial.fit(years, y, 3)(years), y)


def test_rank_lost_to_rounding_among_too_many_monomials_is_an_error():
    X, y, _ = problem(60, 40)
    with pytest.raises(np.linalg.LinAlgError, match=r"ill-conditioned.*Standardise"):
        KernelRidge(0, kernel="poly").fit(X + np.append(1e9, np.zeros(39)), y)


def test_rank_lost_in_a_precomputed_matrix_is_reported():
    years = np.linspace(1990, 2020, 100)
    with pytest.warns(LinAlgWarning, match="singular to working precision"):
        KernelRidge(0, kernel="precomputed").fit(
            (np.outer(years, years) + 1) ** 3, np.sin(years / 5)
        )


def test_an_extreme_weight_does_not_change_the_rank():
    X, y, Z = problem(40)
    weights, model = np.ones(40), KernelRidge(0, kernel="cosine")
    limit = model.fit(X, y, np.append(1e10, weights[1:])).predict(Z)
    assert_close(model.fit(X, y, np.append(1e16, weights[1:])).predict(Z), limit, y, 1e-7)
