"""Intervals start from the error bars of a sample of the rows, where that does no harm."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernridge import KernelRidgeCV, load, save
from kernridge.kernels import Matern

ROWS = 3200


def problem(noise, rows=ROWS + 4000):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(rows, 4))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + noise * rng.normal(size=rows)


def fitted(noise, weights=None, **options):
    X, y = problem(noise)
    kernel = Matern(6.0, nu=2.5, length_scale_bounds="fixed")
    model = KernelRidgeCV(noise**2 / 10, kernel=kernel, family="gaussian", **options)
    return model.fit(X[:ROWS], y[:ROWS], weights), X[ROWS:], y[ROWS:]


def score(model, X, y):
    lower, upper = model.predict_interval(X)
    return np.mean(upper - lower + 40 * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0)))


@pytest.mark.parametrize("options", [{}, {"fixed_effects": [3]}, {"fit_intercept": False}])
def test_noisy_rows_need_only_a_sample(options):
    (model, X, y), exact = fitted(0.7, **options), fitted(0.7, error_bars="exact", **options)[0]
    assert score(model, X, y) == pytest.approx(score(exact, X, y), rel=0.02)
    assert len(model._assessment.sample) <= ROWS / 4
    assert exact._assessment.sample is None
    far = np.full((1, 4), 30.0)
    assert_allclose(model.predict_interval(far), exact.predict_interval(far), rtol=0.3)
    assert_array_equal(model.predict(X[:9], True)[1], exact.predict(X[:9], True)[1])


def test_the_variance_is_that_of_the_sampled_rows_and_their_weights():
    weights = np.random.default_rng(0).choice([0, 0.5, 2], ROWS, p=[0.02, 0.49, 0.49])
    model, X, _ = fitted(0.7, weights, fit_intercept=False)
    model.predict_interval(X[:1])
    rows, assessment = model._assessment.sample, model._assessment
    assert weights[rows].all()
    assert not np.isin(rows, assessment.source.rows).any()

    def kernel(A, B):
        r = np.sqrt(5) * np.linalg.norm(A[:, None] - B, axis=-1) / 6
        return (1 + r + r**2 / 3) * np.exp(-r)

    Z = problem(0.7)[0][rows]
    cross, system = kernel(Z, X[:20]), kernel(Z, Z) + np.diag(model.alpha_ / weights[rows])
    found = assessment.as_calibrated(model._model).unit_covariance(X[:20], False)[:, 0]
    assert_allclose(found, 1 - (cross * np.linalg.solve(system, cross)).sum(axis=0), rtol=1e-8)


def test_precise_rows_are_all_needed():
    (model, X, _), exact = fitted(0.01), fitted(0.01, error_bars="exact")[0]
    assert_array_equal(model.predict_interval(X[:50]), exact.predict_interval(X[:50]))


def test_copies_give_the_same_intervals(tmp_path):
    model, X, _ = fitted(0.7)
    save(model, tmp_path / "before.npz")
    expected = model.predict_interval(X[:50])
    save(model, tmp_path / "after.npz")
    for copy in *map(load, sorted(tmp_path.iterdir())), pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.predict_interval(X[:50]), expected, rtol=1e-9)
