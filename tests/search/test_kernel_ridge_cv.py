"""The search, from raw columns to a calibrated model."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import reference
from kernridge import KernelRidge, KernelRidgeCV
from kernridge._search import settings
from support import assert_close, problem, some_weights


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def lengths(model):
    found = model.length_scale_by_column_
    return np.array([found.get(column, np.inf) for column in range(model.n_features_in_)])


def wave(rows, features=1, noise=0.1, seed=0):
    """Only the first column matters."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 6, (rows, features))
    return X, np.sin(2 * X[:, 0]) + noise * rng.normal(size=rows)


@pytest.fixture
def small_stages(monkeypatch):
    """Sends a few hundred rows down the path of many thousands."""
    effort = replace(settings.EFFORTS["default"], first_rows=100, block_rows=150)
    monkeypatch.setitem(settings.EFFORTS, "default", effort)
    monkeypatch.setattr(settings, "EXACT_ROWS", 200)


@pytest.mark.parametrize("criterion", ["auto", "loo", "likelihood"])
def test_units_and_offsets_do_not_matter(criterion):
    X, y, Z = problem(120)
    plain = KernelRidgeCV(criterion=criterion).fit(X, y)
    units, offsets = np.array([1e-9, 1, 3600]), np.array([0, -500, 1.7e9])
    moved = KernelRidgeCV(criterion=criterion).fit(X * units + offsets, 1e6 * y + 3e8)
    assert_close((moved.predict(Z * units + offsets) - 3e8) / 1e6, plain.predict(Z), y, 1e-5)
    assert_allclose(lengths(moved), lengths(plain) * units, rtol=1e-3)


def test_the_order_of_rows_does_not_matter():
    X, y, _ = problem(80)
    forwards, backwards = KernelRidgeCV().fit(X, y), KernelRidgeCV().fit(X[::-1], y[::-1])
    assert_array_equal(lengths(forwards), lengths(backwards))


@pytest.mark.parametrize("criterion", ["auto", "loo", "likelihood"])
def test_irrelevant_features_get_long_scales(criterion):
    model = KernelRidgeCV(criterion=criterion).fit(*wave(200, 5))
    assert lengths(model)[1:].min() > 10 * lengths(model)[0]
    assert rmse(model, *wave(500, 5, noise=0, seed=1)) < 0.06


def test_equally_relevant_features_share_one_scale():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 6))
    model = KernelRidgeCV().fit(X, np.linalg.norm(X, axis=1) + 0.3 * rng.normal(size=60))
    assert_allclose(model.length_scale_ / X.std(axis=0), model.length_scale_[0] / X[:, 0].std())


@pytest.mark.parametrize(("hours", "other_columns"), [(1500, 0), (1500, 2), (4000, 0)])
def test_an_hourly_series(hours, other_columns):
    rng = np.random.default_rng(0)
    hour = np.arange(hours)
    truth = np.sin(2 * np.pi * hour / 24) + hour / hours
    X = np.column_stack([1.7e9 + 3600 * hour, rng.normal(size=(hours, other_columns))])
    model = KernelRidgeCV().fit(X, truth + 0.1 * rng.normal(size=hours))
    assert "repeats every 86,400" in model.summary()
    assert rmse(model, X, truth) < 0.03


def test_copies_do_not_leak():
    X, y = wave(60, noise=0.5)
    model = KernelRidgeCV(criterion="loo").fit(X.repeat(3, axis=0), y.repeat(3))
    single = KernelRidgeCV(criterion="loo").fit(X, y)
    assert_close(model.predict(X), single.predict(X), y, 1e-6)
    assert_close(model.loo_predictions_[::3], single.loo_predictions_, y, 1e-6)


@pytest.mark.parametrize("criterion", ["auto", "likelihood"])
def test_an_explicit_grid_picks_its_best_point(criterion):
    X, y, _ = problem(40)
    alphas, gammas = [1e-3, 0.1, 10], [0.01, 0.3, 10]
    model = KernelRidgeCV(
        alphas, kernel=["rbf", "laplacian"], gammas=gammas, criterion=criterion
    ).fit(X, y)
    table = pd.DataFrame(model.cv_results_)
    assert len(table) == 18
    for row in table.itertuples():
        left_out = reference.left_out_predictions(
            X,
            y,
            np.arange(40),
            alpha=row.alpha,
            kernel=row.kernel,
            gamma=row.gamma,
            fit_intercept=True,
        )
        assert row.mean_squared_error == pytest.approx(np.mean((y - left_out) ** 2))
    best = table.loc[
        table.mean_squared_error.idxmin() if criterion == "auto" else table.log_likelihood.idxmax()
    ]
    assert (model.kernel_, model.alpha_, model.gamma_) == (best.kernel, best.alpha, best.gamma)


@pytest.mark.parametrize(
    ("alphas", "gammas", "per_target", "holding", "large"),
    [
        (*options, large)
        for i, options in enumerate(
            itertools.product(
                [None, [0.003, 0.1, 5]], [None, [0.1, 3]], [False, True], ["rows", "groups", "cv"]
            )
        )
        for large in [i % 2 == i // 6 % 2]
    ],
)
def test_options_together(alphas, gammas, per_target, holding, large, request):
    if large:
        request.getfixturevalue("small_stages")
    rows = 600 if large else 80
    X, y, Z = problem(rows, 2, targets=2)
    weights, groups = some_weights(rows), None if holding == "rows" else np.arange(rows) % 10
    model = KernelRidgeCV(
        alphas, kernel=["rbf", "matern32"], gammas=gammas, alpha_per_target=per_target
    )
    model.set_params(cv=GroupKFold(3) if holding == "cv" else None).fit(X, y, weights, groups)
    assert np.shape(model.alpha_) == ((2,) if per_target else ())
    assert alphas is None or np.isin(model.alpha_, alphas).all()
    assert gammas is None or model.gamma_ in gammas
    assert (model.loo_predictions_ is None) == (large or holding == "cv")
    expected = reference.predict(
        X, y, Z, model.alpha_, weights, True, kernel=model.kernel_, length_scale=model.length_scale_
    )
    assert_close(model.predict(Z), expected, y, 1e-7)
    assert rmse(model, X, y) < 0.13
    lower, upper = model.predict_interval(X)
    assert np.mean((lower < y) & (y < upper)) > 0.9
    assert np.median(upper - lower) < 6 * np.sqrt(-model.best_score_)


def test_each_target_gets_the_alpha_that_it_would_get_alone():
    X, y, _ = problem(80, targets=30)
    y += np.random.default_rng(1).normal(size=y.shape) * np.geomspace(0.01, 3, 30)
    model = KernelRidgeCV(np.geomspace(1e-3, 1e2, 40), kernel="rbf", gammas=0.5)
    alone = [model.fit(X, column).alpha_ for column in y.T]
    assert_array_equal(model.set_params(alpha_per_target=True).fit(X, y).alpha_, alone)
    assert len(set(alone)) > 5


def test_polynomial_degree_is_searched():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y = X[:, 0] ** 3 - X[:, 0] * X[:, 1] + 0.1 * rng.normal(size=60)
    assert KernelRidgeCV(kernel="poly", degree=[1, 2, 3, 8]).fit(X, y).degree_ == 3


@pytest.mark.parametrize("kernel", ["linear", "cosine", "chi2", "laplacian", RBF(1.0)])
def test_other_kernels(kernel):
    X, y, _ = problem(80)
    model = KernelRidgeCV(kernel=kernel).fit(X, y)
    assert -model.best_score_ == pytest.approx(np.mean((y - model.loo_predictions_) ** 2))
    assert -model.best_score_ < y.var()


def test_the_best_estimator_is_a_plain_model_on_raw_columns():
    X, y, Z = problem(80)
    X, Z = (pd.DataFrame(a * [1, 1e3, 1e-3], columns=list("abc")) for a in (X, Z))
    model = KernelRidgeCV().fit(X, y)
    rebuilt = KernelRidge(**model.best_estimator_.get_params(deep=False)).fit(X, y)
    assert_array_equal(rebuilt.predict(Z, return_std=True), model.predict(Z, return_std=True))
    assert_array_equal(model.best_estimator_.predict(Z), model.predict(Z))


def test_constant_columns_are_ignored():
    X, y, Z = problem(50)
    expected = KernelRidgeCV().fit(X, y).predict(Z)
    model = KernelRidgeCV().fit(np.insert(X, 1, 1.7e9, axis=1), y)
    assert_close(model.predict(np.insert(Z, 1, 5.0, axis=1)), expected, y, 1e-7)


@pytest.mark.parametrize("criterion", ["auto", "loo", "likelihood"])
def test_nothing_to_learn(criterion):
    X, y, Z = problem(30)
    model = KernelRidgeCV(criterion=criterion)
    assert_array_equal(model.fit(X, np.full(30, 0.1)).predict_interval(Z), 0.1)
    assert_allclose(model.fit(np.ones_like(X), y).predict(Z), y.mean())


@pytest.mark.parametrize("rows", [2, 3, 13])
def test_a_handful_of_rows(rows):
    X, y, Z = problem(rows)
    model = KernelRidgeCV().fit(X, y)
    widths = [np.subtract(*model.predict_interval(Z, level)[::-1]) for level in (0.5, 0.95, 0.999)]
    assert np.isfinite(widths).all()
    assert (np.diff(widths, axis=0) > 0).all()


def test_noiseless_data():
    model = KernelRidgeCV().fit(*wave(200, noise=0))
    assert rmse(model, *wave(200, noise=0, seed=1)) < 1e-4


@pytest.mark.parametrize("noise", ["heavy", "skewed", "two-valued"])
@pytest.mark.parametrize("level", [0.6, 0.95])
def test_intervals_hold_when_noise_is_not_gaussian(noise, level):
    rng = np.random.default_rng(0)
    X, y = wave(4600, noise=0)
    y += (
        0.2
        * {
            "heavy": rng.standard_t(2, len(y)),
            "skewed": rng.lognormal(size=len(y)),
            "two-valued": rng.choice([-1, 1], len(y)) + 0.2 * rng.normal(size=len(y)),
        }[noise]
    )
    lower, upper = (
        KernelRidgeCV(kernel="rbf").fit(X[:600], y[:600]).predict_interval(X[600:], level)
    )
    three_sigma = 3 * np.sqrt(level * (1 - level) * (1 / 600 + 1 / 4000))
    assert np.mean((lower < y[600:]) & (y[600:] < upper)) == pytest.approx(level, abs=three_sigma)


def test_a_time_series_splitter_on_many_rows(small_stages):
    X, y = wave(900)
    assert rmse(KernelRidgeCV(cv=TimeSeriesSplit(3)).fit(X, y), *wave(100, noise=0)) < 0.04


def test_a_small_group_among_many_rows(small_stages):
    X, y = wave(900)
    model = KernelRidgeCV(kernel="rbf").fit(X, y, groups=np.arange(900) == 5)
    assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.parametrize(
    ("arguments", "fit_arguments", "message"),
    [
        ({"alphas": [0, 1]}, {}, "alphas"),
        ({"gammas": []}, {}, "gammas"),
        ({"kernel": "precomputed"}, {}, "square matrix"),
        ({"kernel": ["rbf", "nope"]}, {}, "kernel"),
        ({"criterion": "aic"}, {}, "criterion"),
        ({"criterion": "likelihood", "cv": 3}, {}, "ignore groups and cv"),
        ({"alphas": 1e-18, "gammas": 1e-9, "kernel": "rbf"}, {}, "ill-conditioned"),
        ({}, {"groups": np.ones(60)}, "only 1 sample or group"),
        ({}, {"groups": [1, 2]}, "groups must be 1D"),
        ({}, {"groups": [None, "a"] * 30}, "groups has missing"),
        ({"kernel": "linear"}, {"X": pd.DataFrame({"town": ["a"] * 60})}, "'town' holds text"),
        ({"gammas": 1}, {"X": pd.DataFrame({"age": [np.nan] * 60})}, "'age' has missing"),
    ],
)
def test_bad_requests(arguments, fit_arguments, message):
    X, y, _ = problem()
    with pytest.raises(ValueError, match=message):
        KernelRidgeCV(**arguments).fit(**{"X": X, "y": y, **fit_arguments})


@pytest.mark.parametrize("coding", ["one-hot", "integer"])
@pytest.mark.parametrize("levels", [3, 20])
def test_replicated_categories(coding, levels):
    rng = np.random.default_rng(levels)
    level = rng.integers(0, levels, 3000)
    truth = 3 * rng.normal(size=levels)[level]
    X, y = (
        np.eye(levels)[level] if coding == "one-hot" else level[:, None],
        truth + rng.normal(size=3000),
    )
    model = KernelRidgeCV().fit(X[:1000], y[:1000])
    assert rmse(model, X, truth) < 0.35
    lower, upper = model.predict_interval(X[1000:])
    assert 0.92 < np.mean((lower < y[1000:]) & (y[1000:] < upper)) < 0.98


def test_near_copies_do_not_leak():
    X, y = wave(150, 2, noise=0.4)
    model = KernelRidgeCV().fit(np.vstack([X, X.astype(np.float32)]), np.tile(y, 2))
    assert_close(model.predict(X), KernelRidgeCV().fit(X, y).predict(X), y, 1e-4)


def test_one_wild_value_does_not_hide_its_column():
    X, y = wave(300, 3)
    X[0, 0] = 1e7
    assert rmse(KernelRidgeCV().fit(X, y), *wave(300, 3, noise=0, seed=1)) < 0.08


def test_kernel_params_go_to_the_kernels_that_take_them():
    model = KernelRidgeCV(kernel=["rbf", "rational_quadratic"], kernel_params={"alpha": 2})
    assert set(model.fit(*wave(40)).cv_results_["kernel"]) == {"rbf", "rational_quadratic"}
