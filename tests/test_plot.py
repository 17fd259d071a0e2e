"""The pictures show the model's numbers, under the user's names."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.inspection import PartialDependenceDisplay
from sklearn.metrics import PredictionErrorDisplay

from kernridge import KernelRidge, KernelRidgeCV
from kernridge.plot import plot_fit, plot_validation
from support import problem

AWKWARD = r"cost $\notacommand{ in $"


@pytest.fixture
def ax():
    return Figure().subplots()


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png")


def test_plot_fit_draws_the_prediction_band_and_bumps(ax):
    X, y, _ = problem(30, 1)
    model = KernelRidge(0.1, kernel="rbf", fit_intercept=True).fit(X, y)
    assert plot_fit(model, X, y, bumps=True, ax=ax) is ax
    along, curve = ax.lines[0].get_data()
    assert_allclose(curve, model.predict(along[:, None]))
    points, band, bumps = ax.collections
    assert_allclose(points.get_offsets(), np.column_stack([X, y]))
    assert (
        band.get_paths()[0].vertices[:, 1].max() == model.predict_interval(along[:, None])[1].max()
    )
    heights = np.array(bumps.get_segments())[..., 1] - model.intercept_
    assert_allclose(heights.sum(axis=0) + model.intercept_, curve)


def test_column_names_stay_text(ax):
    X, y, _ = problem(30, 2, targets=2)
    X, y = pd.DataFrame(X, columns=["a", AWKWARD]), pd.DataFrame(y, columns=["b", AWKWARD + "!"])
    plot_fit(KernelRidgeCV().fit(X, y), X, y, feature=AWKWARD, target=1, ax=ax)
    assert ax.get_xlabel().startswith(AWKWARD)
    assert ax.get_ylabel() == AWKWARD + "!"
    render(ax)
    ax.clear()
    plot_validation(KernelRidgeCV(kernel="rbf").fit(X[[AWKWARD]], y), ax=ax)
    assert ax.get_xlabel() == f"length scale of {AWKWARD}"
    render(ax)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, lambda m: [1, m.alpha_]),
        ({"gammas": [0.1, 1, 10], "alphas": [0.01, 1]}, lambda m: [m.length_scale_, m.alpha_]),
        ({"kernel": "poly"}, lambda m: [m.gamma_, m.alpha_]),
        ({"kernel": "linear"}, lambda m: [m.alpha_, np.sqrt(-m.best_score_)]),
        ({"alphas": 0.1}, lambda m: [1, np.sqrt(-m.best_score_)]),
    ],
)
def test_plot_validation_marks_the_choice(ax, arguments, expected):
    model = KernelRidgeCV(**arguments).fit(*problem(40)[:2])
    assert plot_validation(model, ax=ax) is ax
    assert_allclose(ax.collections[-1].get_offsets(), [expected(model)])
    render(ax)


def test_bad_requests(ax):
    X, y, _ = problem()
    with pytest.raises(ValueError, match="feature='x9'"):
        plot_fit(KernelRidge().fit(X, y), X, feature="x9", ax=ax)
    with pytest.raises(TypeError, match="KernelRidgeCV"):
        plot_validation(KernelRidge().fit(X, y), ax=ax)


@pytest.mark.parametrize("model", [KernelRidge(kernel="rbf"), KernelRidgeCV()])
def test_scikit_learns_displays(model):
    pyplot.switch_backend("agg")
    X, y, _ = problem()
    model.fit(X, y)
    assert_allclose(PredictionErrorDisplay.from_estimator(model, X, y).y_pred, model.predict(X))
    (found,) = PartialDependenceDisplay.from_estimator(model, X, [0]).pd_results
    X[:, 0] = found.grid_values[0][0]
    assert found.average[0, 0] == pytest.approx(model.predict(X).mean())
    pyplot.close("all")
