"""The calibration on residuals whose distribution is known, with no model in the way."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from kernridge._intervals.calibration import Calibration
from kernridge._intervals.held_out import Clock, HeldOutRows, Predicted, find_clock
from kernridge._intervals.tails import Tails

ENDS = np.array([0.025, 0.975])


def held_out(X, errors, weights=None, **more):
    """The first column is the prediction, and the posterior claims a variance of about one."""
    weights = np.ones(len(X)) if weights is None else weights
    y, variance = (X[:, 0] + errors)[:, None], np.full((len(X), 1), 0.01)
    return HeldOutRows(X, y, weights, X[:, :1], variance, np.ones(1), **more)


def offsets(calibration, X, probabilities=ENDS, weights=None, variance=0.01):
    rows = Predicted(X, X[:, :1], np.full((len(X), 1), variance), weights)
    return calibration.offsets(rows, probabilities)[..., 0]


def inside(ends, errors):
    return (ends[:, 0] <= errors) & (errors <= ends[:, 1])


@pytest.mark.parametrize(("rows", "columns"), [(15, 3), (60, 25)])
def test_few_rows_cover_on_average(rows, columns):
    rng, shares = np.random.default_rng(0), []
    for _ in range(25):
        calibration = Calibration.fit(
            held_out(rng.normal(size=(rows, columns)), 3 * rng.normal(size=rows))
        )
        ends = offsets(calibration, rng.normal(size=(50, columns)))
        shares.append(np.diff(stats.norm.cdf(ends / 3)).mean())
    assert 0.93 < np.mean(shares) < 0.98


@pytest.mark.parametrize("source", ["prediction", "one of many columns", "category", "missing"])
def test_width_follows_the_noise(source):
    rng = np.random.default_rng(0)
    X = rng.random((5000, 30))
    X[:, 1], X[X[:, 2] < 0.3, 2] = rng.integers(0, 6, 5000), np.nan
    noise = {
        "prediction": np.exp(3 * X[:, 0]),
        "one of many columns": np.exp(10 * (X[:, 20] - 0.5) ** 2),
        "category": 1 + 5 * (X[:, 1] % 2),
        "missing": 1 + 5 * np.isnan(X[:, 2]),
    }[source]
    errors = noise * rng.normal(size=5000)
    calibration = Calibration.fit(held_out(X[:1000], errors[:1000], categorical=np.arange(30) == 1))
    covered = inside(offsets(calibration, X[1000:]), errors[1000:])
    for fifth in np.array_split(covered[np.argsort(noise[1000:])], 5):
        assert 0.9 < fifth.mean() < 0.99
    # Columns that it does not claim to read are not read.
    assert_array_equal(
        offsets(calibration, np.where(calibration.columns(30) | (np.arange(30) == 0), X, 0)),
        offsets(calibration, X),
    )


def test_even_noise_gets_an_even_width():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    widths = np.diff(offsets(Calibration.fit(held_out(X, rng.normal(size=300))), X))
    assert widths.std() < 0.05 * widths.mean()


def test_each_tail_is_its_own():
    rng = np.random.default_rng(0)
    X, probabilities = rng.random((3000, 1)), np.array([0.025, 0.25, 0.5, 0.9, 0.975])
    found = offsets(Calibration.fit(held_out(X, rng.exponential(size=3000) - 1)), X, probabilities)
    assert_allclose(stats.expon.cdf(found + 1).mean(axis=0), probabilities, atol=0.015)


@pytest.mark.parametrize("rows", [1, 2, 7, 200])
def test_quantiles_never_cross(rows):
    rng = np.random.default_rng(rows)
    calibration = Calibration.fit(held_out(rng.random((rows, 2)), rng.lognormal(size=rows) - 1))
    probabilities = stats.norm.cdf(np.linspace(-6, 6, 301))
    for variance in 0, 0.01, 1e4:
        found = offsets(calibration, rng.normal(size=(20, 2)), probabilities, variance=variance)
        assert np.isfinite(found).all()
        assert (np.diff(found) >= 0).all()


def test_many_errors_give_the_conformal_quantile():
    errors = np.sort(np.random.default_rng(0).exponential(size=9999))
    found = Tails(errors, 9999.0).quantiles(np.array([0.1, 0.975]))
    assert_allclose(found, errors[[999, 9749]], atol=1e-3)


def test_few_groups_count_as_few():
    rng, groups, shares = np.random.default_rng(0), np.repeat(np.arange(3), 30), []
    for _ in range(25):
        errors = rng.normal(size=3)[groups] + 0.1 * rng.normal(size=90)
        calibration = Calibration.fit(held_out(rng.random((90, 2)), errors, groups=groups))
        shares.append(np.diff(stats.norm.cdf(offsets(calibration, rng.random((20, 2))))).mean())
    assert np.mean(shares) > 0.85


@pytest.mark.parametrize("precisions", [True, False])
def test_weights(precisions):
    rng = np.random.default_rng(0)
    X, weights = rng.random((4500, 2)), rng.choice([1.0, 100.0], 4500)
    errors = rng.normal(size=4500) / (np.sqrt(weights) if precisions else 1)
    held = held_out(X[:500], errors[:500], weights[:500])
    calibration = Calibration.fit(held)
    assert 0.93 < inside(offsets(calibration, X), errors).mean() < 0.97
    covered = inside(offsets(calibration, X, weights=weights), errors)
    for weight in 1, 100:
        assert 0.92 < covered[weights == weight].mean() < 0.98
    scaled = Calibration.fit(replace(held, weights=1e-6 * held.weights, noise=1e-6 * held.noise))
    assert_allclose(offsets(scaled, X), offsets(calibration, X))
    assert_allclose(
        offsets(scaled, X, weights=1e-6 * weights), offsets(calibration, X, weights=weights)
    )


def test_a_precise_new_row_after_equal_weights():
    rng = np.random.default_rng(0)
    X = rng.random((50, 2))
    calibration = Calibration.fit(held_out(X, rng.normal(size=50), np.full(50, 2.0)))
    usual = offsets(calibration, X)
    assert_allclose(offsets(calibration, X, weights=np.full(50, 2.0)), usual)
    assert_allclose(
        offsets(calibration, X, weights=np.full(50, 8.0)), usual * np.sqrt(0.135 / 0.51)
    )


def test_far_rows_get_at_least_the_functions_error_bar():
    rng = np.random.default_rng(0)
    X = rng.random((50, 2))
    calibration = Calibration.fit(held_out(X, 1e-3 * rng.normal(size=50)))
    assert np.abs(offsets(calibration, X)).max() < 0.01
    assert_allclose(np.diff(offsets(calibration, X, variance=100)), 2 * 1.96 * 10, rtol=1e-3)


def test_forecasts_widen_with_the_horizon():
    rng, horizons, shares = np.random.default_rng(0), np.arange(1.0, 41), []
    X, folds = np.c_[np.zeros(200), np.arange(200)], np.repeat(np.arange(5), 40)
    ahead = np.array([2.0, 30, 120])
    for _ in range(20):
        walks = rng.normal(size=(5, 40)).cumsum(axis=1).ravel()
        held = held_out(
            X, walks, groups=folds, clock=Clock(1, 199.0), horizons=np.tile(horizons, 5)
        )
        ends = offsets(Calibration.fit(held), np.c_[np.zeros(3), 199 + ahead])
        shares.append(np.diff(stats.norm.cdf(ends / np.sqrt(ahead)[:, None]))[:, 0])
    assert (np.mean(shares, axis=0) > 0.88).all()
    assert np.mean(shares, axis=0)[0] < 0.999


@pytest.mark.parametrize("growth", [-2, 2])
def test_a_trend_may_widen_a_forecast_but_not_narrow_it(growth):
    time, clock = np.linspace(0, 1, 400), Clock(1, 1.0)
    errors = np.exp(growth * time) * np.random.default_rng(0).normal(size=400)
    runs, horizons = np.divmod(np.arange(400), 40)
    held = held_out(np.c_[time, time], errors, groups=runs, clock=clock, horizons=horizons + 1.0)
    (width,) = np.diff(offsets(Calibration.fit(held), np.array([[1.1, 21.0]])))[0]
    assert width > 0.7 * 3.92 * max(errors.std(), np.exp(growth))


def test_the_clock_is_the_column_that_every_split_moves_along():
    t = np.arange(30.0)
    X, numeric = np.c_[np.sin(t), np.exp(t / 5), 10 * t], np.zeros(3, bool)
    rows = np.arange(30)
    clock, horizons = find_clock(X, numeric, [(rows[:10], rows[12:14]), (rows[:20], rows[20:21])])
    assert clock == Clock(2, 290.0)
    assert_array_equal(horizons, [30, 40, 10])
    assert find_clock(X, numeric, [(rows[::2], rows[1::2])]) is None


def test_the_order_of_rows_and_the_units_of_y_do_not_matter():
    rng = np.random.default_rng(0)
    X, order = rng.random((200, 3)), rng.permutation(200)
    errors = X[:, 1] * rng.normal(size=200)
    expected = offsets(Calibration.fit(held_out(X, errors)), X)
    assert_allclose(offsets(Calibration.fit(held_out(X[order], errors[order])), X), expected)
    scaled = replace(
        held_out(1e9 * X, 1e9 * errors), variance=np.full((200, 1), 1e16), noise=np.array([1e18])
    )
    assert_allclose(offsets(Calibration.fit(scaled), 1e9 * X, variance=1e16), 1e9 * expected)


def test_a_perfect_fit_on_sparse_rows_has_no_width():
    X, zeros = sparse.eye_array(9, format="csr"), np.zeros((9, 1))
    calibration = Calibration.fit(HeldOutRows(X, zeros, np.ones(9), zeros, zeros, np.zeros(1)))
    assert_array_equal(calibration.offsets(Predicted(X, zeros, zeros, None), ENDS), 0)


def test_an_interval_widens_steadily_as_the_errors_move_to_one_side():
    noise = np.sort(np.random.default_rng(0).normal(size=2000))
    shifts, step = np.linspace(0, 4, 401, retstep=True)
    ends = np.array([Tails(noise + shift, 2000.0).quantiles(ENDS) for shift in shifts])
    assert_allclose(ends[:75] - shifts[:75, None], np.tile([-1.96, 1.96], (75, 1)), atol=0.1)
    # The errors come to count as one, h going from 0 to 1, as the shift s goes from 0.98 to 1.96.
    # The lower end is then (1 - h)(s - 1.96) - h(1 + h)(s + 1.645), which is steepest at h = 1.
    # A jump would pass this slope, and 3% allows for the sample's own quantiles.
    steepest = 3 * (1.96 + 1.645) / 0.98 + 2
    assert np.abs(np.diff(ends, axis=0)).max() / step == pytest.approx(steepest, rel=0.03)
    assert_allclose(ends[-1], np.array([-2, 2]) * (4 + 1.645), rtol=0.03)
