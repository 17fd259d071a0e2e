"""What the approximate models keep of their training rows, and how they go on without them."""

import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from kernridge import NystroemRidge, RandomFeatureRidge, load, save

CENTRES = NystroemRidge(n_centers=30, random_state=0)
FEATURES = RandomFeatureRidge(n_components=60, random_state=0)


def table(rows, seed=0):
    """With a skewed column, and noise that follows another, so that both are modelled."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, 3))
    y = np.sin(Z[:, 0]) + Z[:, 1] / 2 + 0.1 * np.exp(Z[:, 2] / 2) * rng.normal(size=rows)
    return np.column_stack([Z[:, 0], np.exp(2 * Z[:, 1]), Z[:, 2]]), y


def found_in(content, values):
    """Which values are among these bytes, in either byte order or as text."""
    words = [np.frombuffer(content, "u8", (len(content) - at) // 8, at) for at in range(8)]
    text = [float(number) for number in re.findall(rb"-?\d+\.\d{8,}(?:e-?\d+)?", content)]
    bits, words = np.ascontiguousarray(values).view("u8"), np.concatenate(words)
    return np.isin(bits, words) | np.isin(bits.byteswap(), words) | np.isin(values, text)


def contents(model, path):
    save(model, path)
    with zipfile.ZipFile(path) as archive:
        return pickle.dumps(model), b"".join(map(archive.read, archive.namelist()))


def coverage(model, X, y):
    lower, upper = model.predict_interval(X)
    return np.mean((lower < y) & (y < upper))


@pytest.mark.parametrize("rows", [25, 3000])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_random_features_give_away_no_row(method, rows, tmp_path):
    X, y = table(rows)
    model = getattr(clone(FEATURES), method)(X, y)
    # Pickling the attributes themselves shows what is in memory.
    assert found_in(pickle.dumps(vars(model)), y).all() == (method == "partial_fit")
    for content in contents(model, tmp_path / "model.npz"):
        assert not found_in(content, y).any()
        assert not found_in(content, X).any()


def test_a_fit_keeps_only_its_centres(tmp_path):
    X, y = table(3000)
    model = clone(CENTRES).fit(X, y)
    for content in pickle.dumps(vars(model)), *contents(model, tmp_path / "model.npz"):
        assert not found_in(content, y).any()
        assert found_in(content, X).any(axis=1).sum() == len(model.centers_)


def test_the_file_of_a_stream_holds_only_its_centres(tmp_path):
    X, y = table(600)
    model = clone(CENTRES).partial_fit(X[:300], y[:300]).partial_fit(X[300:], y[300:])
    file = contents(model, tmp_path / "model.npz")[1]
    assert not found_in(file, y).any()
    assert found_in(file, X).any(axis=1).sum() == len(model.centers_)
    assert found_in(pickle.dumps(model), y).all()


@pytest.mark.parametrize("model", [CENTRES, FEATURES])
def test_a_saved_stream_goes_on(model, tmp_path):
    (X, y), new = table(4000), table(2000, 1)
    model = clone(model).partial_fit(X[:1000], y[:1000])
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_interval(new[0]), model.predict_interval(new[0]))
    for rows in slice(1000, 1002), slice(1002, None):
        loaded = pickle.loads(pickle.dumps(loaded.partial_fit(X[rows], y[rows])))
        model.partial_fit(X[rows], y[rows])
        assert 0.92 < coverage(loaded, *new) < 0.98
        assert loaded.score(*new) > model.score(*new) - 0.01


def test_a_new_kernel_does_not_cost_the_ground_of_forgotten_rows():
    rng = np.random.default_rng(0)
    old, new = rng.uniform(0, 5, (500, 1)), rng.uniform(20, 21, (1500, 1))
    model = clone(FEATURES).fit(old, np.sin(old[:, 0]) + 0.1 * rng.normal(size=500))
    model.partial_fit(new, np.sin(30 * new[:, 0]) / 3 + 0.1 * rng.normal(size=1500))
    assert model.score(old, np.sin(old[:, 0])) > 0.9


def test_many_targets_are_calibrated_too(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = X @ rng.normal(size=(2, 20)) + rng.standard_t(3, (1000, 20))
    save(clone(FEATURES).set_params(length_scale=3).fit(X[:500], y[:500]), tmp_path / "model.npz")
    assert 0.93 < coverage(load(tmp_path / "model.npz"), X[500:], y[500:]) < 0.97


def test_a_learnt_metric_over_scored_text_is_rounded_too():
    rng = np.random.default_rng(0)
    Z, grade = rng.normal(size=(1500, 2)), rng.integers(0, 6, 1500)
    X = pd.DataFrame({"a": Z[:, 0], "b": Z[:, 1], "grade": np.array(list("uvwxyz"))[grade]})
    y = np.sin(2 * (Z[:, 0] - Z[:, 1]) + grade / 2) + 0.05 * rng.normal(size=1500)
    model = NystroemRidge(n_centers=200, random_state=0).fit(X[:1000], y[:1000])
    assert re.search(r"Mapped\(.*Scored\(", repr(model.kernel_), re.DOTALL)
    assert model.score(X[1000:], y[1000:]) > 0.95
