"""What the default search finds on tables as people hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from kernridge import KernelRidge, KernelRidgeCV, NystroemRidge, load, save
from kernridge._data.spreads import with_narrow_gaps
from kernridge._search.objectives.exact import Exact
from kernridge.kernels import Linear, Scored
from support import assert_close, data_file

TOWNS = {"p": 1, "q": 2, "r": 0.5, "s": 1.5, "t": 3}


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def business(rows, seed):
    rng = np.random.default_rng(seed)
    hours = pd.to_timedelta(rng.integers(0, 1100 * 24, rows), "h")
    table = pd.DataFrame(
        {
            "size": rng.normal(size=rows),
            "town": rng.choice(list(TOWNS), rows),
            "when": pd.Timestamp("2020-01-01", tz="UTC") + hours,
            "gap": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "id": [f"{seed}-{row}" for row in range(rows)],
        }
    )
    y = np.sin(2 * table["size"]) * table.town.map(TOWNS) + table.gap.isna()
    y += np.sin(2 * np.pi * (hours / pd.Timedelta(days=365.25)))
    return table, y.to_numpy() + 0.1 * rng.normal(size=rows)


@pytest.fixture(scope="module")
def fitted():
    return KernelRidgeCV().fit(*business(200, 0))


def test_a_mixed_table_is_learnt_to_near_its_noise(fitted):
    assert rmse(fitted, *business(300, 1)) < 0.16
    assert "repeats every 365.2 days" in fitted.summary()
    assert "Left out: id" in fitted.summary()


def test_the_library_unit_and_zone_of_a_table_do_not_matter(fitted):
    new, y = business(20, 1)
    elsewhere = new.assign(when=new.when.dt.tz_convert("Asia/Tokyo").dt.as_unit("ms"))
    for table in elsewhere, pl.from_pandas(new), pa.Table.from_pandas(new):
        assert_close(fitted.predict(table), fitted.predict(new), y)


def test_an_unseen_level_has_a_wider_error_bar(fitted):
    new = business(20, 1)[0]
    stds = [fitted.predict(table, return_std=True)[1] for table in (new, new.assign(town="new"))]
    assert np.median(stds[1] / stds[0]) > 3


def test_the_choice_goes_to_another_estimator_and_to_a_file(fitted, tmp_path):
    new, y = business(20, 1)
    chosen = {"kernel": fitted.kernel_, "length_scale": fitted.length_scale_}
    again = KernelRidge(fitted.alpha_, fit_intercept=True, **chosen).fit(*business(200, 0))
    assert_close(again.predict(new), fitted.predict(new), y)
    save(fitted, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_interval(new), fitted.predict_interval(new))
    assert loaded.summary() == fitted.summary()


def test_scores_follow_levels_and_not_their_codes():
    kernel = Linear(columns=[Scored("grade", ["low", "high"], [-1.0, 2.0])])
    X = pd.DataFrame({"grade": ["a", "high", "low", None]})
    assert_array_equal(kernel(X)[1], [0, 4, -2, 0])
    with pytest.raises(ValueError, match="one number for each level"):
        Scored("grade", ["low", "low"], [1, 2])


def test_graded_levels_get_scores():
    rng = np.random.default_rng(0)
    grades = rng.integers(0, 10, 800)
    X = pd.DataFrame(
        {"size": rng.uniform(0, 3, 800), "grade": np.array(list("qwertyuiop"))[grades]}
    )
    truth = np.sin(2 * X["size"] + grades / 4) + grades / 2
    model = KernelRidgeCV().fit(X[:200], truth[:200] + 0.1 * rng.normal(size=200))
    assert "Scored('grade'" in repr(model.kernel_)
    assert rmse(model, X[200:], truth[200:]) < 0.06


def test_a_direction_across_columns_gets_a_metric():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 6))
    truth = np.sin(X @ [1, -1, 0.5, 1, -0.5, 0.3])
    model = KernelRidgeCV().fit(X[:200], truth[:200] + 0.05 * rng.normal(size=200))
    assert "Mapped" in repr(model.kernel_)
    assert rmse(model, X[200:], truth[200:]) < 0.1


@pytest.mark.parametrize("columns", [33, 34, 200])
def test_a_few_columns_are_found_among_many(columns):
    X = np.random.default_rng(0).normal(size=(600, columns))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    assert rmse(KernelRidgeCV().fit(X[:300], y[:300]), X[300:], y[300:]) < 0.1


def test_columns_in_one_unit_keep_their_geometry():
    rng = np.random.default_rng(0)
    amounts = rng.random((400, 3))
    peaks = np.exp(-(((np.linspace(0, 1, 200) - [[0.3], [0.5], [0.52]]) / 0.01) ** 2))
    X = amounts @ peaks + 0.01 * rng.normal(size=(400, 200))
    y = np.sin(3 * amounts[:, 0]) + 2 * amounts[:, 1] * amounts[:, 2]
    assert KernelRidgeCV().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.98


def test_a_series_is_forecast_with_its_trend_and_season():
    X = pd.DataFrame({"month": pd.date_range("2000-01-01", periods=180, freq="MS")})
    truth = np.arange(180) / 10 + 3 * np.sin(np.arange(180) * np.pi / 6)
    y = truth + 0.3 * np.random.default_rng(0).normal(size=180)
    assert rmse(KernelRidgeCV().fit(X[:144], y[:144]), X[144:], truth[144:]) < 0.3


@pytest.mark.parametrize("seed", range(4))
def test_a_wild_target_does_no_more_harm_than_to_the_mean(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(700, 3))
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 2] + 0.2 * rng.normal(size=700)
    y[3] = -999
    of_the_mean = np.sqrt(np.mean((y[200:] - y[:200].mean()) ** 2))
    assert rmse(KernelRidgeCV().fit(X[:200], y[:200]), X[200:], y[200:]) < 1.01 * of_the_mean


def test_a_spread_follows_a_heavy_tail_and_not_a_sentinel():
    values = np.exp(np.linspace(-2, 2, 100))[:, None]
    assert_array_equal(with_narrow_gaps(values), values)
    values[-1] = 1e7
    assert_array_equal(with_narrow_gaps(values)[:-1], values[:-1])
    assert values[-2] < with_narrow_gaps(values)[-1] < 4 * values[-2]


def test_zero_alpha_interpolates():
    X = np.random.default_rng(0).random((260, 2))
    y = np.sin(4 * X[:, 0]) * X[:, 1]
    model = KernelRidgeCV(0).fit(X[:60], y[:60])
    assert model.alpha_ == 0
    assert_close(model.predict(X[:60]), y[:60], y, 1e-8)
    assert rmse(model, X[60:], y[60:]) < 0.01


@pytest.mark.parametrize("columns", ["constant", "noise"])
@pytest.mark.parametrize("seed", [0, 1, 3])
def test_with_nothing_to_learn_an_interval_is_the_spread_of_y(columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 1)) * (columns == "noise")
    lower, upper = KernelRidgeCV().fit(X[:200], rng.normal(size=200)).predict_interval(X[200:])
    assert np.median(upper - lower) == pytest.approx(2 * 1.96, rel=0.15)
    assert np.min(upper - lower) > 3


def test_more_effort_does_more_work_and_a_warm_start_less(monkeypatch):
    # Efforts differ mainly in how many rows they score, so the table must be larger than a sample.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 4))
    y = np.sin(X[:, 0] + X[:, 1]) + np.abs(X[:, 2]) + 0.05 * rng.normal(size=1200)
    spent, evaluate = [], Exact.evaluate

    def counted(*arguments, **options):
        found = evaluate(*arguments, **options)
        spent.append(sum(len(block.rows) ** 3 for block in found._blocks) if found else 0)
        return found

    monkeypatch.setattr(Exact, "evaluate", counted)

    def work(model, rows):
        spent.clear()
        assert rmse(model.fit(X[:rows], y[:rows]), X, y) < 0.1
        return len(spent), sum(spent)

    model = KernelRidgeCV(warm_start=True)
    usual, warm = work(model, 1150), work(model, 1200)
    quick, thorough = (work(KernelRidgeCV(effort=effort), 1150) for effort in ("quick", "thorough"))
    assert 5 * warm[0] < quick[0]
    assert warm[1] < quick[1] < usual[1] < thorough[1]


@pytest.mark.parametrize("levels", [2, 3])
def test_replicates_do_not_give_their_residuals_away_to_the_spread(levels):
    """Within a level, a row's held-out prediction falls as its own y rises."""
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.integers(levels, size=2300)
        X, y = x[:, None] * 1.0, x + rng.normal(size=2300)
        lower, upper = KernelRidgeCV().fit(X[:300], y[:300]).predict_interval(X[300:])
        assert np.mean((lower <= y[300:]) & (y[300:] <= upper)) > 0.9


@pytest.mark.parametrize("count", [60, 400])
def test_intervals_of_an_exactly_linear_target_allow_for_rounding(count):
    covered = []
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(count + 1000, 3))
        y = X @ [1.0, 2.0, 3.0]
        lower, upper = KernelRidgeCV().fit(X[:count], y[:count]).predict_interval(X[count:])
        covered.append(np.mean((lower <= y[count:]) & (y[count:] <= upper)))
        assert np.median(upper - lower) < 1e-5
    assert np.mean(covered) > 0.93


def test_a_quick_search_is_not_fitted_to_a_few_regions_of_a_large_table():
    """With 1,000 rows the error is about 4.6. Two blocks of neighbours alone give over 6."""
    with np.load(data_file("pol.npz")) as stored:
        X, y = stored["X"], stored["y"]
    errors = []
    for seed in range(3):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y))[:8000], [5000])
        model = KernelRidgeCV(effort="quick").fit(X[train], y[train])
        errors.append(rmse(model, X[test], y[test]))
    assert np.mean(errors) < 5.3


def test_a_finalist_at_the_edge_of_rounding_is_carried_to_more_rows():
    """Each regime follows its own column, which drives the lengths up and alpha down."""
    rng, rows = np.random.default_rng(1), np.arange(6000)
    X = np.column_stack([rng.normal(size=(6000, 6)), 20.0 * (rows % 6)])
    y = np.sin(1.5 * X[rows, rows % 6]) + 0.05 * rng.normal(size=6000)
    model = KernelRidgeCV(effort="quick").fit(X[:5000], y[:5000])
    assert rmse(model, X[5000:], y[5000:]) < 0.4 * y.std()


@pytest.mark.parametrize("seed", range(3))
def test_a_sum_may_be_the_only_model_that_goes_on_to_more_rows(seed):
    X = np.random.default_rng(seed).normal(size=(2400, 2))
    y = X @ [1.0, -2.0]
    model = KernelRidgeCV(effort="quick").fit(X[:2200], y[:2200])
    assert rmse(model, X[2200:], y[2200:]) < 1e-3 * y.std()


@pytest.mark.parametrize("weight", [1, 0])
def test_a_single_gap_may_lie_outside_the_rows_that_are_searched(weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=300)
    X[3, 0] = np.nan
    weights = np.where(np.arange(100) == 3, weight, 1)
    model = KernelRidgeCV(effort="quick").fit(X[:100], y[:100], sample_weight=weights)
    lower, upper = model.predict_interval(X)
    assert np.mean((lower <= y) & (y <= upper)) > 0.9
    assert np.median(upper - lower) < 1


@pytest.mark.parametrize(
    "estimator", [KernelRidgeCV(effort="quick"), NystroemRidge(random_state=0)]
)
def test_intervals_hold_when_wild_targets_move_every_prediction(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1700, 2))
    y = X[:, 0] + 0.3 * rng.normal(size=1700)
    y[[5, 50]] += 1e5
    lower, upper = estimator.fit(X[:1200], y[:1200]).predict_interval(X[1200:])
    assert np.mean((lower <= y[1200:]) & (y[1200:] <= upper)) > 0.9
    # An error that all rows share is allowed for on both sides, and at twice its size. A fold's
    # model has it 5/4 as large, which makes five, and the folds' spreads differ up to twofold.
    shared = np.median(np.abs(estimator.predict(X[1200:]) - y[1200:]))
    assert np.median(upper - lower) < 10 * shared


@pytest.mark.parametrize("slope", [0, 0.05])
def test_a_column_is_left_out_only_if_it_has_no_effect(slope):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 2))
    y = np.sin(2 * X[:, 0]) + slope * X[:, 1] + 0.1 * rng.normal(size=300)
    assert ("Left out: x1" in KernelRidgeCV().fit(X, y).summary()) == (not slope)
