"""Rows are held out as new rows will come: as copies, at known levels, later, or elsewhere."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit

from kernridge import KernelRidgeClassifierCV, KernelRidgeCV, load, save
from kernridge.kernels import RBF, Sphere


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("coding", [str, int])
def test_a_level_that_sets_the_target_is_used(coding, noise):
    rng = np.random.default_rng(0)
    codes = np.arange(400) % 25
    X = pd.DataFrame({"item": [*map(coding, codes)], "u": rng.normal(size=400)})
    y = rng.normal(size=25)[codes] + noise * rng.normal(size=400)
    assert rmse(KernelRidgeCV().fit(X[:200], y[:200]), X[200:], y[200:]) < 0.05


def test_close_rows_carry_slopes():
    rng = np.random.default_rng(0)
    X, Z = rng.random((12, 4)), rng.random((300, 4))
    near = np.vstack([X, *(X + step for step in 1e-3 * np.eye(4))])
    errors = [
        rmse(KernelRidgeCV().fit(A, np.sin(A @ [2, 1, -1, 0.5])), Z, np.sin(Z @ [2, 1, -1, 0.5]))
        for A in (near, X)
    ]
    assert errors[0] < 0.1 * errors[1]


@pytest.mark.parametrize(("population", "has_term"), [(700, True), (100_000, False)])
def test_copies_that_recur_are_used(population, has_term):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(population, 4))
    y = X[:, 0] + rng.normal(size=population)
    known, new = rng.integers(population, size=(2, 400))
    model, seen = KernelRidgeCV().fit(X[known], y[known]), np.isin(new, known)
    assert ("Categorical" in repr(model.kernel_)) == has_term
    assert rmse(model, X[new[~seen]], y[new[~seen]]) < 1.1
    assert not has_term or rmse(model, X[new[seen]], y[new[seen]]) < 0.3


@pytest.mark.parametrize("cycles", [5, 8, 12])
@pytest.mark.parametrize("cv", [None, TimeSeriesSplit()], ids=["default", "splits"])
def test_a_clean_cycle_is_forecast(cycles, cv):
    x = np.arange(20 * cycles + 40)[:, None] / 20
    truth = np.sin(2 * np.pi * x[:, 0])
    y = truth + 0.1 * np.random.default_rng(0).normal(size=len(x))
    model = KernelRidgeCV(cv=cv).fit(x[:-40], y[:-40])
    assert rmse(model, x[-40:], truth[-40:]) < 0.15
    assert np.ptp(model.predict_interval(x[-40:]), axis=0).mean() < 1


def test_a_day_and_a_week_are_forecast_together():
    X = pd.DataFrame({"hour": pd.date_range("2024-01-01", periods=24 * 35, freq="h")})
    truth = (1 + np.sin(2 * np.pi * X.hour.dt.hour / 24)) * np.where(
        X.hour.dt.day_of_week < 5, 1, 0.3
    )
    y = truth + 0.05 * np.random.default_rng(0).normal(size=len(X))
    assert rmse(KernelRidgeCV().fit(X[:-168], y[:-168]), X[-168:], truth[-168:]) < 0.06


def test_a_cycle_may_be_shorter_than_the_gap_between_readings():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 300, (400, 1))
    truth = np.sin(2 * np.pi * x[:, 0] / 0.73)
    model = KernelRidgeCV().fit(x[:150], truth[:150] + 0.1 * rng.normal(size=150))
    assert rmse(model, x[150:], truth[150:]) < 0.1


@pytest.mark.parametrize("slope", [0, 0.01])
@pytest.mark.parametrize("seed", range(3))
def test_a_row_number_is_extrapolated_only_if_it_carries_a_trend(slope, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(300, 2)), np.arange(300)]
    truth = np.sin(X[:, 0]) + slope * X[:, 2]
    model = KernelRidgeCV().fit(X[:150], truth[:150] + 0.2 * rng.normal(size=150))
    assert rmse(model, X[150:], truth[150:]) < (0.3 if slope else 0.12)
    assert (2 in model.length_scale_by_column_) <= bool(slope)


@pytest.mark.parametrize(
    ("names", "centre"), [(("lon", "lat"), 0), (("Longitude (deg)", "site_latitude"), 200)]
)
def test_the_globe_has_no_seam(names, centre):
    rng = np.random.default_rng(0)
    east, north = rng.uniform(-np.pi, np.pi, 150), np.arcsin(rng.uniform(-1, 1, 150))
    X = pd.DataFrame(np.degrees([east, north]).T + np.array([centre, 0]), columns=names)
    model = KernelRidgeCV().fit(X, np.sin(3 * np.cos(north) * np.sin(east + 1)))
    sides = [
        pd.DataFrame({names[0]: centre + side, names[1]: [-40, 0, 70]}) for side in (180, -180)
    ]
    assert "Sphere" in repr(model.kernel_)
    assert np.abs(model.predict(sides[0]) - model.predict(sides[1])).max() < 1e-9


def test_a_label_that_its_id_fixes_is_predicted_for_old_ids_and_new():
    rng = np.random.default_rng(1)
    traits, owner = rng.normal(size=(300, 2)), np.repeat(np.arange(300), 5)
    y = (traits[:, 0] + 0.7 * rng.normal(size=300) > 0)[owner]
    X = pd.DataFrame(traits[owner] + 0.3 * rng.normal(size=(1500, 2)), columns=["a", "b"])
    X["id"] = [f"p{number}" for number in owner]
    known, again = (
        (owner < 60) & (np.arange(1500) % 5 > 0),
        (owner < 60) & (np.arange(1500) % 5 == 0),
    )
    model = KernelRidgeClassifierCV().fit(X[known], y[known])
    assert model.score(X[again], y[again]) > 0.95
    assert log_loss(y[owner >= 60], model.predict_proba(X[owner >= 60])) < 0.6


def test_the_summary_gives_each_term_and_the_error_of_a_forecast(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=300)})
    level = np.cumsum(rng.normal(0, 0.1, 300))
    wave = np.sin(2 * np.pi * np.arange(300) / 7) * np.sqrt(6) * level.std()
    model = KernelRidgeCV().fit(X, level + wave + 0.02 * rng.normal(size=300))
    text = model.summary()
    near, ahead = (
        float(re.search(words + r": ([\d.]+\d)", text)[1]) for words in ("a new row", "lies ahead")
    )
    assert 2 * near < ahead < 1
    assert 70 <= int(re.search(r"(\d+)% +a cycle of day.*period 7 days", text)[1]) <= 80
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").summary() == text


def test_a_length_on_the_globe_is_given_in_degrees():
    X = pd.DataFrame(np.random.default_rng(0).uniform(-80, 80, (40, 3)), columns=list("xyz"))
    kernel = RBF([1111.95, 30], columns=[Sphere("x", "y"), "z"], length_scale_bounds="fixed")
    lengths = KernelRidgeCV(kernel=kernel).fit(X, X.x + X.z).length_scale_by_column_
    assert lengths == pytest.approx({"x": 10, "y": 10, "z": 30}, rel=1e-5)
