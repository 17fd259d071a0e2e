"""Gradients and contributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import reference
from kernridge import KernelRidge
from support import problem


@pytest.mark.parametrize("name", reference.KERNELS)
@pytest.mark.parametrize(("features", "targets"), [(3, None), (20, 2)])
def test_gradients_match_finite_differences(name, features, targets):
    X, y, Z = problem(70, features, targets)
    widths = (
        {"length_scale": np.linspace(1, 4, features)} if name in reference.DISTANCE_KERNELS else {}
    )
    model = KernelRidge(0.1, kernel=name, fit_intercept=True, **widths).fit(X, y)
    expected = reference.finite_differences(model.predict, Z, 1e-6).swapaxes(0, 1)
    assert_allclose(model.predict_gradient(Z), expected, atol=1e-6)


@pytest.mark.parametrize("name", reference.DISTANCE_KERNELS)
def test_gradients_at_the_training_rows(name):
    X, y, _ = problem(100, 2)
    model = KernelRidge(0.1, kernel=name, gamma=0.7).fit(X, y)
    expected = reference.finite_differences(model.predict, X, 1e-7).T
    assert_allclose(model.predict_gradient(X), expected, atol=1e-5)


def test_gradients_on_timestamps_and_sparse_rows():
    X, y, Z = problem(50, 100)
    X, Z = (np.round(a * (a > 1.8), 2) * 100 for a in (X, Z))
    X, Z = np.round(X), np.round(Z)
    model = KernelRidge(kernel="rbf", length_scale=900)
    expected = model.fit(X, y).predict_gradient(Z)
    assert_allclose(model.fit(X + 1.7e9, y).predict_gradient(Z + 1.7e9), expected, atol=1e-15)
    assert_allclose(
        model.fit(sparse.csr_array(X), y).predict_gradient(sparse.csr_array(Z)),
        expected,
        atol=1e-15,
    )


def test_a_callable_has_no_gradient():
    X, y, Z = problem(10)
    with pytest.raises(ValueError, match="no known gradient"):
        KernelRidge(kernel=np.dot).fit(X, y).predict_gradient(Z)


@pytest.mark.parametrize("name", ["rbf", "linear"])
@pytest.mark.parametrize("targets", [None, 2])
def test_contributions_are_the_bumps(name, targets):
    X, y, Z = problem(targets=targets)
    model = KernelRidge(kernel=name, fit_intercept=True).fit(X, y)
    bumps = model.contributions(Z)
    assert_allclose(
        bumps, np.einsum("ij,j...->ij...", reference.kernel(Z, X, name), model.dual_coef_)
    )
    assert_allclose(bumps.sum(axis=1) + model.intercept_, model.predict(Z))
