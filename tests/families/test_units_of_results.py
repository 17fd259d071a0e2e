"""Under a link, results are still about the mean of what was observed."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from kernridge import KernelRidge, KernelRidgeCV


def test_a_row_with_a_gap_gets_the_mean_of_y_over_its_completions():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (32, 2))  # so few that each lends its value
    model = KernelRidgeCV(family="lognormal").fit(X, np.exp(X @ [1, 0.5] + rng.normal(0, 0.1, 32)))
    completed, rows = np.c_[X[:, 0], np.ones(32)], [[0.0, 0.0], [np.nan, 1.0]]
    assert model.predict(rows)[1] == pytest.approx(model.predict(completed).mean())
    expected = model.predict_gradient(completed).mean(axis=0)
    np.testing.assert_allclose(model.predict_gradient(rows)[1], expected)


@pytest.fixture(scope="module")
def calls():
    rng = np.random.default_rng(0)
    X, hours = rng.uniform(-2, 2, (200, 1)), rng.uniform(5, 50, 200)
    y = rng.poisson(hours * np.exp(X[:, 0]))
    model = KernelRidge(family="poisson", fit_intercept=True).fit(X, y, exposure=hours)
    return model, X, y, hours


def test_score_takes_the_exposure(calls):
    model, X, y, hours = calls
    expected = r2_score(y, model.predict(X) * hours)
    assert model.score(X, y, exposure=hours) == pytest.approx(expected)


def test_plot_calibration_takes_the_exposure(calls):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from kernridge.plot import plot_calibration

    model, X, y, hours = calls
    left, _ = plot_calibration(model, X, y, exposure=hours, axes=figure.subplots(1, 2))
    assert left.lines[0].get_ydata()[-1] > 0.95
