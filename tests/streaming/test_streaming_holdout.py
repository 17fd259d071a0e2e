"""Which rows the approximate models hold out, and the intervals that those rows calibrate."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from kernridge import NystroemRidge, RandomFeatureRidge
from kernridge._data.rows import Rows
from kernridge._streaming.gram import best_rung
from kernridge._streaming.holdout import HoldOut

both = pytest.mark.parametrize(
    "model",
    [
        NystroemRidge(n_centers=40, length_scale=1.0, random_state=0),
        RandomFeatureRidge(n_components=60, length_scale=1.0, random_state=0),
    ],
    ids=["centres", "features"],
)


def folds_judged_on(X, y, sampled):
    some = np.random.default_rng(1).permutation(len(y))[:sampled]
    sample = Rows(X[some], y[some, None], np.ones(len(some)))
    hold_out = HoldOut.judged_on(sample, len(y), None, np.ones(X.shape[1], bool))
    return hold_out.folds(X, np.arange(len(y)))


@pytest.mark.parametrize("sampled", [9000, 2000])
@pytest.mark.parametrize("copy", ["exact", "rounded", "numbered"])
def test_twins_share_a_fold(copy, sampled):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 3)), rng.normal(size=3000)
    X = np.vstack([X, X.round(4), X.round(5)] if copy == "rounded" else [X] * 3)
    X = np.c_[np.arange(9000), X] if copy == "numbered" else X
    folds = folds_judged_on(X, np.tile(y, 3), sampled).reshape(3, -1)
    assert np.mean(np.ptp(folds, axis=0) == 0) > 0.95
    assert np.bincount(folds.ravel()).min() > 1500


@pytest.mark.parametrize(("levels", "rows", "sampled"), [(50, 2000, 2000), (2000, 200_000, 1000)])
def test_replicates_are_spread_over_the_folds(levels, rows, sampled):
    rng = np.random.default_rng(0)
    level = rng.integers(levels, size=rows)
    y = 3 * rng.normal(size=levels)[level] + rng.normal(size=rows)
    folds = folds_judged_on(1.0 * level[:, None], y, sampled)
    assert len(np.unique(5 * level + folds)) > 0.99 * 5 * levels


def skewed(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 4, (rows, 2))
    return X, np.sin(X[:, 1]) + 0.05 * np.exp(X[:, 0] / 2) * (rng.exponential(size=rows) - 1)


@both
@pytest.mark.parametrize("route", ["direct", "cg", "batches", "dask"])
def test_intervals_follow_the_noise_and_each_tail(model, route):
    (X, y), (Z, new), model = skewed(12_000, 0), skewed(8000, 1), clone(model)
    if route == "batches":
        for rows in np.array_split(np.arange(12_000), 4):
            model.partial_fit(X[rows], y[rows])
    elif route == "dask":
        model.fit(da.from_array(X, (5000, 2)), da.from_array(y, 5000))
    else:
        model.set_params(solver=route).fit(X, y)
    lower, upper = model.predict_interval(Z, 0.8)
    for side in Z[:, 0] < 1, Z[:, 0] > 3:
        assert np.mean((new < lower)[side]) == pytest.approx(0.1, abs=0.05)
        assert np.mean((new > upper)[side]) == pytest.approx(0.1, abs=0.05)


@both
def test_the_unit_of_the_weights_changes_no_interval(model):
    (X, y), (Z, new) = skewed(1000, 0), skewed(2000, 1)
    weights = np.random.default_rng(0).uniform(0.5, 2, 1000)
    usual, summing_to_one = (
        clone(model).fit(X, y, own).predict_interval(Z)
        for own in (weights, weights / weights.sum())
    )
    assert_allclose(summing_to_one, usual, atol=1e-6)
    assert 0.92 < np.mean((usual[0] < new) & (new < usual[1])) < 0.98


@both
def test_a_new_batch_is_calibrated_anew(model):
    X, y = skewed(2000, 0)
    model = clone(model).fit(X[:1000], y[:1000])
    before = np.ptp(model.predict_interval(X), axis=0).mean()
    model.partial_fit(X[1000:], y[1000:] + 3 * np.random.default_rng(0).normal(size=1000))
    assert np.ptp(model.predict_interval(X), axis=0).mean() > 5 * before


def test_intervals_allow_for_a_kernel_that_was_tuned_on_few_rows():
    covered = []
    for seed in 0, 2, 4:
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(1030, 8))
        y = np.sin(4 * X[:, 0]) + X[:, 1] + 0.5 * rng.normal(size=1030)
        lower, upper = NystroemRidge(random_state=seed).fit(X[:30], y[:30]).predict_interval(X[30:])
        covered.append((lower < y[30:]) & (y[30:] < upper))
    assert np.mean(covered) > 0.92


@pytest.mark.parametrize(("dip", "rung"), [(0.005, 12), (0.05, 0)])
def test_a_dip_at_the_foot_of_a_plateau_must_be_deep_to_decide_alpha(dip, rung):
    errors = np.array([1 - dip, *[1.0] * 12, 1.01, 2.0])
    assert best_rung(errors[:, None], np.ones(1)) == rung
