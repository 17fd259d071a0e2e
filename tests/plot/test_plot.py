"""The pictures show the model's numbers, under the user's names."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import dates, pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.inspection import PartialDependenceDisplay
from sklearn.metrics import PredictionErrorDisplay
from sklearn.model_selection import cross_val_predict

from kernridge import KernelRidge, KernelRidgeClassifier, KernelRidgeCV, RandomFeatureRidge
from kernridge.kernels import RBF, Categorical, Days, Filled, Linear, Missing
from kernridge.plot import plot_fit, plot_map, plot_validation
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


def test_partial_residuals_stand_off_the_curve_by_each_rows_error(ax):
    X, y, _ = problem(40, 3, targets=2)
    model = KernelRidge(0.1, kernel="rbf").fit(X, y)
    plot_fit(model, X, y, feature=2, target=1, ax=ax)
    on_the_slice = np.column_stack([np.tile(np.median(X[:, :2], axis=0), (40, 1)), X[:, 2]])
    expected = model.predict(on_the_slice) + y - model.predict(X)
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([X[:, 2], expected[:, 1]]))


def test_one_term_is_drawn_along_its_own_column(ax):
    X, y, _ = problem(40, 2)
    model = KernelRidge(0.1, kernel=RBF(columns=[0]) + Linear(columns=[1])).fit(X, y)
    plot_fit(model, X, y, term=1, ax=ax)
    slope, (along, curve) = X[:, 1] @ model.dual_coef_, ax.lines[0].get_data()
    assert_allclose(curve, slope * along)
    points, band = ax.collections
    about_the_mean = np.c_[0 * along, along - along.mean()]
    std = model.predict_terms(about_the_mean, return_std=True)[1][:, 1]
    assert_allclose(band.get_paths()[0].vertices[:, 1].max(), (curve + 1.959964 * std).max())
    assert_allclose(points.get_offsets()[:, 1], slope * X[:, 1] + y - model.predict(X))
    with pytest.raises(ValueError, match="term=2 is not a position"):
        plot_fit(model, X, term=2, ax=ax)


def test_a_term_of_random_features(ax):
    X, y, _ = problem(40, 2)
    kernel = RBF(columns=[0]) + Linear(columns=[1])
    model = RandomFeatureRidge(0.1, kernel=kernel, n_components=21, random_state=0).fit(X, y)
    along, curve = plot_fit(model, X, term=1, ax=ax).lines[0].get_data()
    terms, std = model.predict_terms(np.c_[along, along - along.mean()], return_std=True)
    assert_allclose(curve - curve.mean(), terms[:, 1], atol=1e-12)
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert_allclose(top, (curve + 1.959964 * std[:, 1]).max())


@pytest.mark.parametrize("term", [0, 1, 2])
def test_the_band_of_a_term_leaves_out_its_level(ax, term):
    X, y, _ = problem(40, 3)
    terms = [100 * RBF(5.0, columns=[0]), RBF(1.0, columns=[1])]
    model = KernelRidge(0.1, kernel=sum(terms), fit_intercept=True, fixed_effects=[2]).fit(X, y)
    plot_fit(model, X, term=term, ax=ax)
    along, curve = ax.lines[0].get_data()

    def prior(place, a, b):
        """The flat prior of a fixed effect is a wide one."""
        if place == 2:
            return 1e6 * np.outer(a, b)
        return [100, 1][place] * np.exp(-0.5 * ((a[:, None] - b) / [5, 1][place]) ** 2)

    system = sum(prior(j, X[:, j], X[:, j]) for j in range(3)) + 1e6 + 0.1 * np.eye(40)
    centre = np.eye(len(along)) - 1 / len(along)
    cross = centre @ prior(term, along, X[:, term])
    own = centre @ prior(term, along, along) @ centre - cross @ np.linalg.solve(system, cross.T)
    upper = ax.collections[0].get_paths()[0].vertices[len(along) + 2 : -1, 1][::-1]
    assert_allclose(upper - curve, 1.959964 * np.sqrt(model.amplitude_ * own.diagonal()), atol=1e-4)


@pytest.mark.parametrize("hold", [lambda frame: frame, pl.from_pandas, pa.table])
def test_a_raw_table(hold):
    X, y, _ = problem(30, 1)
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(30) < 3, np.nan, X[:, 0]),
            "soil": ["sand", AWKWARD, "sand", None, "clay"] * 6,
            "day": pd.date_range("2020-01-01", periods=30, tz="Asia/Tokyo"),
            "wait": pd.to_timedelta(np.arange(30) % 5, "D"),
        }
    )
    numbers = [Filled("size", 1.0), Missing("size"), Days("day"), Days("wait")]
    kernel = RBF([1, 1, 9, 9], columns=numbers) * Categorical(columns=["soil"])
    model = KernelRidge(0.1, kernel=kernel).fit(hold(frame), y)
    axes = dict(zip(frame, Figure().subplots(4), strict=True))
    for name, ax in axes.items():
        plot_fit(model, hold(frame), y, feature=name, ax=ax)
    render(ax)

    def typical(**changes):
        medians = frame.drop(columns="soil").median().to_dict()
        return model.predict(pd.DataFrame(medians | {"soil": "sand"} | changes)[list(frame)])

    labels = [label.get_text() for label in axes["soil"].get_xticklabels()]
    assert labels == ["clay", AWKWARD, "sand", "(missing)"]
    assert_allclose(axes["soil"].lines[0].get_ydata(), typical(soil=[*labels[:3], None]))
    assert_allclose(axes["size"].lines[1].get_ydata(), typical(size=[np.nan]))
    along, curve = axes["day"].lines[0].get_data()
    assert dates.num2date(along[0]) == frame.day[0]
    assert_allclose(curve[:1], typical(day=frame.day[:1]))
    assert axes["wait"].lines[0].get_xdata().max() == 4


def test_only_the_commonest_levels_are_drawn(ax):
    X = np.array([f"shop {i:02}" for i in [*range(40), *range(10, 40)]])[:, None]
    model = KernelRidge(kernel=Categorical()).fit(X, np.arange(70))
    plot_fit(model, X, np.arange(70), ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == list(X[40:, 0])
    assert "30 of 40" in ax.get_xlabel()


@pytest.mark.parametrize("gammas", [[1e-3, 0.1, 1], 1e-3])
def test_plot_validation_explains_what_it_could_not_score(ax, gammas):
    model = KernelRidgeCV([1e-16, 1e-3, 0.1, 1], kernel="rbf", gammas=gammas).fit(*problem(40)[:2])
    plot_validation(model, ax=ax)
    assert any("not scored" in text.get_text() for text in ax.get_legend().get_texts())
    render(ax)
    for colour_bar in ax.figure.axes[1:]:
        assert_allclose(colour_bar.get_yticks(), colour_bar.get_yticks().round(3))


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


def least_error(model):
    """Of the chosen kernel and alpha, on the rows that chose them."""
    X, y, _ = problem(40)
    left_out = cross_val_predict(model.best_estimator_, X, y, cv=len(y))
    return np.sqrt(np.mean((y - left_out) ** 2))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, lambda m: [1, m.alpha_]),
        ({"gammas": [0.1, 1, 10], "alphas": [0.01, 1]}, lambda m: [m.length_scale_, m.alpha_]),
        ({"kernel": "poly"}, lambda m: [m.gamma_, m.alpha_]),
        ({"kernel": "linear"}, lambda m: [m.alpha_, least_error(m)]),
        ({"alphas": 0.1}, lambda m: [1, least_error(m)]),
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
    with pytest.raises(TypeError, match="regressor_"):
        plot_fit(KernelRidgeClassifier().fit(X, y > 0.5), X, ax=ax)
    with pytest.raises(ValueError, match="precomputed"):
        plot_fit(KernelRidge(kernel="precomputed").fit(X @ X.T, y), X @ X.T, ax=ax)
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


def test_a_map_shows_the_prediction_and_its_error_bar():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"$a$": rng.random(40), "kind": ["p", "q", "q", "q"] * 10})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, 40), "D")
    y = X["$a$"] + (X.kind == "q") + np.sin(X.day.dt.day_of_year / 20)
    model = KernelRidgeCV(effort="quick").fit(X, y)
    axes = plot_map(model, X, y, features=["day", "$a$"])
    corner = pd.DataFrame({"$a$": [X["$a$"].max()], "kind": "q", "day": X.day.min()})
    for ax, expected in zip(axes, model.predict(corner, return_std=True), strict=True):
        assert ax.collections[0].get_array()[-1, 0] == pytest.approx(expected[0], abs=1e-8)
        assert (ax.get_ylabel(), ax.yaxis.label.get_parse_math()) == ("$a$", False)
    for features, message in (["day", "kind"], "'kind' has none"), ("day", "two different"):
        with pytest.raises(ValueError, match=message):
            plot_map(model, X, features=features)


def test_a_legend_covers_no_data():
    X = np.linspace(0, 1, 200)[:, None]
    y = np.random.default_rng(0).uniform(size=200)
    ax = plot_fit(KernelRidge(kernel="rbf").fit(X, y), X, y)
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y0 > ax.transData.transform(np.c_[X, y])[:, 1].max()
