"""The factored system, against refits and the bordered matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
from kernridge._exact.system import FactoredSystem, group_members, left_out_covariance
from kernridge._model.queries import Values
from kernridge._runtime.loader import core
from support import problem

ALPHA = 0.1


@pytest.fixture(params=[False, True], ids=["plain", "intercept"])
def case(request):
    X, y, Z = problem(40, targets=2)
    weights = np.random.default_rng(0).uniform(0.2, 3, 40)
    A = reference.kernel(X, X, "rbf") + np.diag(ALPHA / weights)
    return FactoredSystem(core.factor_dense(A, 0), 40, request.param), A, X, y, Z, weights


def test_solving_and_projecting(case):
    system, _, X, y, _, weights = case
    expected = reference.fit(reference.kernel(X, X, "rbf"), y, ALPHA, weights, system.fit_intercept)
    for _ in range(2):  # the second time, the ones are already solved
        dual, intercept = system.solve(y)
        assert_allclose(dual, expected[0], atol=1e-11)
        assert_allclose(intercept, expected[1], atol=1e-11)
    assert_allclose(system.projection() @ y, dual, atol=1e-11)


def test_the_determinant_is_that_of_the_bordered_matrix(case):
    system, A, *_ = case
    if system.fit_intercept:
        A = np.pad(A, (0, 1), constant_values=1)
        A[-1, -1] = 0
    assert system.log_determinant() == pytest.approx(np.linalg.slogdet(A)[1])


def test_the_covariance(case):
    system, _, X, y, Z, weights = case
    amplitude, expected = reference.posterior(
        X, y[:, 0], Z, ALPHA, weights, system.fit_intercept, kernel="rbf"
    )
    cross, prior = reference.kernel(X, Z, "rbf"), reference.kernel(Z, Z, "rbf")
    full = system.given_cross(Values(Z, True), cross, prior)
    assert_allclose(amplitude * full, expected, atol=1e-12)
    variance = system.given_cross(Values(Z, False), cross, np.ones(25))
    assert_allclose(amplitude * variance, expected.diagonal())


@pytest.mark.parametrize("labels", [np.arange(40), np.arange(40) ** 2 % 11])
def test_leaving_out_equals_refitting(case, labels):
    system, _, X, y, _, weights = case
    dual, residuals, variance = system.solve(y)[0], np.empty_like(y), np.empty(40)
    for sets in group_members(labels):
        covariance = left_out_covariance(system.projection()[sets[:, :, None], sets[:, None]])
        residuals[sets], variance[sets] = covariance @ dual[sets], covariance.diagonal(0, 1, 2)
    options = {"alpha": ALPHA, "fit_intercept": system.fit_intercept, "kernel": "rbf"}
    expected = reference.left_out_predictions(X, y, labels, weights, **options)
    assert_allclose(y - residuals, expected, atol=1e-10)
    out = labels == labels[3]
    amplitude, covariance = reference.posterior(
        X[~out], y[~out, 0], X[out], weights=weights[~out], **options
    )
    assert_allclose(variance[out], covariance.diagonal() / amplitude + ALPHA / weights[out])


def test_the_variance_of_single_rows_needs_no_projection(case):
    system = case[0]
    assert_allclose(system.left_out_variance(), 1 / system.projection().diagonal())
