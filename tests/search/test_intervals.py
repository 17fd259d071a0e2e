"""KernelRidgeCV's scores and intervals, from held-out residuals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit

import reference
from kernridge import KernelRidgeCV, load, save
from kernridge._search import settings, tune
from kernridge.kernels import RBF
from support import problem, some_weights

GRID = {"alphas": [1e-3, 0.1, 10], "kernel": "rbf", "gammas": [0.03, 0.3, 3]}


def covered(model, X, y, **arguments):
    lower, upper = model.predict_interval(X, **arguments)
    return (lower <= y) & (y <= upper)


def record_searches(monkeypatch):
    """The rows of each search."""
    searched, search = [], tune.search
    monkeypatch.setattr(tune, "search", lambda t, *a: searched.append(t.rows) or search(t, *a))
    return searched


@pytest.fixture
def holds_back(monkeypatch):
    monkeypatch.setattr(settings, "EXACT_ROWS", 100)
    monkeypatch.setattr(settings, "FEWEST_GROUPS", 5)


def test_each_residual_is_enlarged_by_the_price_of_tuning():
    X, y, _ = problem(25)
    model = KernelRidgeCV(**GRID).fit(X, y)
    chosen = {"alpha": model.alpha_, "kernel": "rbf", "gamma": model.gamma_, "fit_intercept": True}
    residuals = y - reference.left_out_predictions(X, y, np.arange(25), **chosen)
    factors = (y - model.loo_predictions_) / residuals
    assert_allclose(factors, factors[0])
    # It was picked from two to nine, and each pick is priced at twice the logarithm of that.
    assert 1 + 2 * np.log(2) / 24 - 1e-9 < factors[0] ** 2 < 1 + 2 * np.log(9) / 24


@pytest.mark.parametrize("columns", [3, 40])
def test_the_score_of_noise_promises_no_more_than_its_mean_gives(columns):
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(40, columns)), rng.normal(size=40)
        ratios.append(-KernelRidgeCV().fit(X, y).best_score_ / y.var(ddof=1))
    assert np.mean(ratios) > 0.95


@pytest.mark.parametrize("many", [False, True])
def test_a_fitted_model_never_searches(many, request, monkeypatch, tmp_path):
    if many:
        request.getfixturevalue("holds_back")
    X, y, Z = problem(120)
    model, searched = KernelRidgeCV().fit(X, y), record_searches(monkeypatch)
    model.predict_interval(Z)
    save(model, tmp_path / "model.npz")
    assert model.best_score_ < 0
    assert "best_score_" in dir(model)
    assert not searched


@pytest.mark.parametrize("many", [False, True])
def test_nothing_is_lost_or_changed_before_first_use(many, request, tmp_path):
    if many:
        request.getfixturevalue("holds_back")
    X, y, Z = problem(120, targets=2)
    weights, kernel = some_weights(120), RBF(1.0)
    expected = KernelRidgeCV(kernel=kernel).fit(X.copy(), y.copy(), weights.copy())
    ends = expected.predict_interval(Z, sample_weight=2)
    model = KernelRidgeCV(kernel=kernel).fit(X, y, weights)
    X[:], y[:], weights[:] = 0, 0, 0
    model.set_params(kernel__length_scale=1e3, alphas=5)
    pickled = pickle.loads(pickle.dumps(model))
    save(model, tmp_path / "model.npz")
    for other in pickled, load(tmp_path / "model.npz"), model:
        assert_array_equal(other.predict_interval(Z, sample_weight=2), ends)
        assert_array_equal(other.target_scores_, expected.target_scores_)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.usefixtures("holds_back")
def test_many_rows_are_held_back_with_their_twins(grouped, monkeypatch):
    searched, (X, y, _) = record_searches(monkeypatch), problem(150)
    X, y, groups = np.tile(X, (2, 1)), np.tile(y, 2), np.arange(300) % 50
    model = KernelRidgeCV(**GRID).fit(X, y, groups=groups if grouped else None)
    seen = np.isin(X[:, 0], searched[0].X[:, 0])
    assert seen.mean() == 0.8
    assert np.isin(groups[~seen], groups[seen]).any() != grouped
    predictions = reference.predict(
        X[seen], y[seen], X[~seen], model.alpha_, None, True, kernel="rbf", gamma=model.gamma_
    )
    assert -model.best_score_ == pytest.approx(np.mean((y[~seen] - predictions) ** 2))
    assert np.count_nonzero(model.dual_coef_) == 300
    assert model.loo_predictions_ is None


@pytest.mark.parametrize("many", [False, True])
def test_width_follows_a_category_of_a_raw_table(many, request):
    if many:
        request.getfixturevalue("holds_back")
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 60, 2400)
    X = pd.DataFrame({"lab": rng.choice(["a", "b"], 2400)})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    y = np.sin(days / 10) + np.where(X.lab == "a", 0.05, 0.5) * rng.normal(size=2400)
    model = KernelRidgeCV(kernel="rbf", effort="quick").fit(X[:400], y[:400])
    X, y = X[400:].reset_index(drop=True), y[400:]
    assert (pd.Series(covered(model, X, y)).groupby(X.lab).mean() > 0.88).all()
    widths = pd.Series(np.diff(model.predict_interval(X), axis=0)[0]).groupby(X.lab).median()
    assert 3 * widths["a"] < widths["b"] < 1.5 * (2 * 1.96 * 0.5)


@pytest.mark.parametrize("cv", [KFold(5), LeaveOneOut(), TimeSeriesSplit(4, gap=1)], ids=repr)
def test_a_splitter_holds_out_what_refits_would(cv):
    X, y, _ = problem(30)
    arguments = {"kernel": "rbf", "gamma": 1}
    misses = [
        y[test] - reference.predict(X[train], y[train], X[test], 0.1, None, True, **arguments)
        for train, test in cv.split(X)
    ]
    model = KernelRidgeCV(0.1, kernel="rbf", gammas=1, cv=cv).fit(X, y)
    assert -model.best_score_ == pytest.approx(np.mean(np.concatenate(misses) ** 2))


def test_few_rows_are_covered():
    shares = []
    for seed in range(10):
        X, y, _ = problem(215, seed=seed)
        model = KernelRidgeCV(kernel="rbf", effort="quick").fit(X[:15], y[:15])
        shares.append(covered(model, X[15:], y[15:]).mean())
    assert 0.92 < np.mean(shares) < 0.995


@pytest.mark.parametrize("sites", [2, 3])
def test_new_sites_after_few(sites):
    shares, excess = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        site = np.r_[np.arange(45) % sites, sites + np.arange(200)]
        traits = rng.normal(size=(203, 2))[site]
        X = np.c_[traits[:, 0], rng.normal(size=245)]
        y = np.sin(X[:, 1]) + traits.sum(axis=1) + 0.1 * rng.normal(size=245)
        model = KernelRidgeCV(**GRID).fit(X[:45], y[:45], groups=site[:45])
        shares.append(covered(model, X[45:], y[45:]).mean())
        needed = 2 * np.quantile(np.abs(model.predict(X[45:]) - y[45:]), 0.95)
        excess.append(np.median(np.diff(model.predict_interval(X[45:]), axis=0)) / needed)
    assert np.mean(shares) > 0.85
    # Student's interval from so few draws is this many times the one that knows their spread.
    assert np.median(excess) < stats.t.ppf(0.975, sites - 1) * np.sqrt(1 + 1 / sites) / 1.96


def test_weights_are_precisions_of_any_scale():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(0, 10, (1200, 1)), rng.choice([0.02, 0.5], 1200)
    y, weights = np.sin(X[:, 0]) + noise * rng.normal(size=1200), noise**-2
    model, scaled = (
        KernelRidgeCV(kernel="rbf").fit(X[:200], y[:200], w[:200])
        for w in (weights, weights / 2**20)
    )
    X, y, noise, weights = X[200:], y[200:], noise[200:], weights[200:]
    assert 0.92 < covered(model, X, y).mean() < 0.98
    inside = covered(model, X, y, sample_weight=weights)
    assert min(inside[noise == level].mean() for level in (0.02, 0.5)) > 0.9
    assert_allclose(scaled.predict_interval(X), model.predict_interval(X), atol=1e-3)


def test_forecasts_of_a_random_walk_are_covered_at_each_horizon():
    time, inside, widths = np.arange(180.0)[:, None], [], []
    for seed in range(10):
        y = np.random.default_rng(seed).normal(size=180).cumsum()
        model = KernelRidgeCV(0.01, kernel="matern12", gammas=[1e-3, 1e-2], cv=TimeSeriesSplit(5))
        inside.append(covered(model.fit(time[:150], y[:150]), time[150:], y[150:]))
        widths.append(np.diff(model.predict_interval(time[[150, 179]]), axis=0)[0])
    assert (np.reshape(inside, (10, 3, 10)).mean(axis=(0, 2)) > 0.85).all()
    assert np.median([far / near for near, far in widths]) > 2


@pytest.mark.parametrize("kernel", ["precomputed", "sigmoid"])
def test_kernels_without_a_variance_have_intervals(kernel):
    X, y, _ = problem(900)
    X = reference.kernel(X, X[:150], "rbf", 0.5) if kernel == "precomputed" else X
    gammas = None if kernel == "precomputed" else 0.1
    model = KernelRidgeCV(kernel=kernel, gammas=gammas).fit(X[:150], y[:150])
    assert 0.91 < covered(model, X[150:], y[150:]).mean() < 0.99


def test_an_interpolant_is_sure_only_at_its_rows():
    X = np.random.default_rng(0).random((540, 2))
    y = np.sin(5 * X[:, 0]) * X[:, 1]
    model = KernelRidgeCV(0, kernel="matern52").fit(X[:40], y[:40])
    widths = np.diff(model.predict_interval(X), axis=0)[0]
    assert widths[:40].max() < 0.05 * np.median(widths[40:])
    assert covered(model, X[40:], y[40:]).mean() > 0.88
