"""partial_fit on batches that are not like the ones before."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from kernridge import NystroemRidge, RandomFeatureRidge, load, save
from support import assert_close


def surface(rows, seed=0):
    """In the order of the first column."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, [30, 3], (rows, 2))
    X = X[np.argsort(X[:, 0])]
    return X, np.sin(X[:, 0]) * np.cos(X[:, -1]) + 0.1 * rng.normal(size=rows)


def in_batches(model, X, y, count):
    for rows in np.array_split(np.arange(len(y)), count):
        model.partial_fit(X[rows], y[rows])
    return model


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


# A model keeps 10,000 rows, so these lie on both sides of starting afresh and of carrying over.
@pytest.mark.parametrize(
    ("rows", "batches", "kernel"), [(4000, 8, "rbf"), (30_000, 4, "matern32"), (30_000, 20, "rbf")]
)
def test_sorted_batches_come_close_to_fit(rows, batches, kernel):
    (X, y), new = surface(rows), surface(3000, 1)
    model = NystroemRidge(n_centers=150, kernel=kernel, length_scale=1.5, random_state=0)
    whole = clone(model).fit(X, y)
    in_batches(model, X, y, batches)
    assert len(model.centers_) <= 150
    assert rmse(model, *new) < 1.05 * rmse(whole, *new)
    lower, upper = model.predict_interval(new[0])
    assert 0.92 < np.mean((lower < new[1]) & (new[1] < upper)) < 0.98


@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_new_ground_after_any_fit(solver, tmp_path):
    (X, y), new = surface(24_000), surface(3000, 1)
    model = NystroemRidge(n_centers=150, length_scale=1.5, solver=solver, random_state=0)
    whole = clone(model).fit(X, y)
    save(model.fit(X[:12_000], y[:12_000]), tmp_path / "model.npz")
    assert rmse(model, *new) > 2 * rmse(whole, *new)
    loaded = load(tmp_path / "model.npz").partial_fit(X[12_000:], y[12_000:])
    assert rmse(model.partial_fit(X[12_000:], y[12_000:]), *new) < 1.05 * rmse(whole, *new)
    assert_array_equal(loaded.predict(new[0]), model.predict(new[0]))


def test_batches_on_old_ground_leave_the_centres_alone():
    X, y = surface(24_000)
    order = np.random.default_rng(0).permutation(24_000)
    X, y = X[order], y[order]
    model = NystroemRidge(0.1, n_centers=60, length_scale=1.5, random_state=0)
    centres = model.fit(X[:12_000], y[:12_000]).centers_
    assert_array_equal(in_batches(model, X[12_000:], y[12_000:], 6).centers_, centres)
    whole = NystroemRidge(0.1, centers=centres, length_scale=1.5).fit(X, y)
    assert_close(model.predict(X[:99]), whole.predict(X[:99]), y, 1e-8)


@pytest.mark.parametrize(
    "model",
    [
        NystroemRidge(centers=surface(40, 2)[0], length_scale=1.5, solver="direct"),
        RandomFeatureRidge(n_components=60, length_scale=1.5, solver="direct", random_state=0),
    ],
    ids=["centres", "features"],
)
def test_a_fixed_basis_on_sorted_batches_equals_fit(model):
    X, y = surface(24_000)
    expected = clone(model).fit(X, y).predict(X[::99])
    assert_close(in_batches(clone(model), X, y, 6).predict(X[::99]), expected, y, 1e-8)
