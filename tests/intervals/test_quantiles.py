"""predict_quantiles, the weights of new rows, and plot_calibration."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from kernridge import SVR, KernelRidge, KernelRidgeCV, NystroemRidge, RandomFeatureRidge
from kernridge.plot import plot_calibration
from support import problem

SHARES = [0.9, 0.1, 0.5]


def plain(targets=None):
    X, y, Z = problem(40, targets=targets)
    return KernelRidge(0.1, kernel="rbf").fit(X, y), Z


@pytest.mark.parametrize("weight", [None, 4.0, np.linspace(0.1, 9, 25)])
def test_plain_quantiles_are_gaussian(weight):
    model, Z = plain()
    mean, std = model.predict(Z, return_std=True)
    spread = np.sqrt(std**2 + 0.1 * model.amplitude_ / (1 if weight is None else weight))
    expected = stats.norm.ppf(SHARES, mean[:, None], spread[:, None])
    assert_allclose(model.predict_quantiles(Z, SHARES, weight), expected)
    assert_allclose(model.predict_interval(Z, 0.8, weight), expected.T[[1, 0]])


@pytest.mark.parametrize("targets", [None, 2])
@pytest.mark.parametrize(
    "model",
    [
        KernelRidgeCV(kernel="rbf", gammas=1.0),
        NystroemRidge(n_centers=10, gamma="median", random_state=0),
        RandomFeatureRidge(n_components=10, gamma="median", random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_quantiles_agree_with_intervals(model, targets):
    X, y, Z = problem(40, targets=targets)
    found = model.fit(X.astype("f"), y.astype("f")).predict_quantiles(Z.astype("f"), SHARES)
    assert (found.shape, found.dtype) == ((25, 3, *y.shape[1:]), np.float32)
    assert (np.diff(found[:, [1, 2, 0]], axis=1) > 0).all()
    assert_allclose(model.predict_interval(Z, 0.8), [found[:, 1], found[:, 0]], atol=1e-4)
    assert_array_equal(model.predict_quantiles(Z.astype("f"), 0.5), found[:, 2])


@pytest.mark.parametrize("targets", [None, 2])
def test_dask_collections(targets):
    model, Z = plain(targets)
    expected, lazy = model.predict_quantiles(Z, SHARES, 2), da.from_array(Z, 10)
    assert_allclose(model.predict_quantiles(lazy, SHARES, 2).compute(), expected)
    assert_allclose(model.predict_quantiles(lazy, 0.5, 2).compute(), expected[:, 2])
    frame = dd.from_pandas(pd.DataFrame(Z), 2)
    assert_allclose(model.predict_quantiles(frame, SHARES, 2).compute(), expected.reshape(25, -1))
    with pytest.raises(ValueError, match="one number"):
        model.predict_interval(lazy, sample_weight=np.ones(25))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("quantiles", value) for value in (0, 1, [0.5, 95], [], [[0.5]], np.nan)],
        *[("sample_weight", value) for value in (0, -1, np.inf, [1, 2])],
    ],
)
def test_bad_arguments_are_named(name, value):
    model, Z = plain()
    with pytest.raises(ValueError, match=name):
        model.predict_quantiles(Z, **{"quantiles": 0.5, name: value})


def test_score_takes_one_weight_for_all_rows():
    model, Z = plain()
    assert model.score(Z, Z[:, 0], 2.0) == pytest.approx(model.score(Z, Z[:, 0]))


def test_plot_calibration_draws_the_coverage():
    X, y, _ = problem(240, targets=2)
    model = KernelRidge(0.1, kernel="rbf").fit(X[:40], y[:40])
    X, y = X[40:], pd.DataFrame(y[40:], columns=["a", "$b$"])
    axes = Figure().subplots(1, 2)
    left, right = plot_calibration(model, X, y, level=0.8, target="$b$", axes=axes)

    def held(level):
        lower, upper = model.predict_interval(X, level)
        return ((lower <= y) & (y <= upper))["$b$"].to_numpy()

    levels, shares = left.lines[0].get_data()
    assert_allclose(shares, [held(level).mean() for level in levels])
    by_prediction = held(0.8)[np.argsort(model.predict(X)[:, 1])]
    assert_allclose(right.lines[0].get_ydata(), by_prediction.reshape(4, 50).mean(axis=1))
    assert right.get_xlabel() == "predicted $b$"
    with pytest.raises(TypeError, match="no intervals"):
        plot_calibration(SVR(), X, y)
