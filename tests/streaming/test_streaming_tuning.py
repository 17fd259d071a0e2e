"""The approximate models when they are given no kernel or width."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

from kernridge import NystroemRidge, RandomFeatureRidge, load, save
from kernridge import kernels as k
from kernridge.plot import plot_fit
from support import assert_close

both = pytest.mark.parametrize(
    "model",
    [
        NystroemRidge(n_centers=60, random_state=0),
        RandomFeatureRidge(n_components=100, random_state=0),
    ],
    ids=["centres", "features"],
)


def numbered(rows, first=0):
    """A row number, and two columns in other units. The noise is 0.1."""
    rng = np.random.default_rng(first)
    X = np.c_[first + np.arange(rows), rng.normal(size=(rows, 2)) * [1e-3, 50]]
    return X, np.sin(2e3 * X[:, 1]) + X[:, 2] / 100 + 0.1 * rng.normal(size=rows)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@both
def test_a_raw_table_from_a_frame_from_dask_and_from_a_file(model, tmp_path):
    X, y = numbered(3500)
    shop = np.random.default_rng(1).choice(["north", "south"], 3500)
    table = pd.DataFrame(X, columns=["row", "dose", "price"]).assign(shop=shop)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(3500) % 365, "D")
    table.loc[::50, "price"], y = np.nan, y + (shop == "north")
    model, new = clone(model).fit(table[:3000], y[:3000]), table[3000:]
    assert rmse(model, new, y[3000:]) < 0.2

    lazy = dd.from_pandas(table.assign(y=y)[:3000], npartitions=3)
    from_dask = clone(model).fit(lazy[list(table)], lazy.y)
    assert_close(from_dask.predict(new), model.predict(new), y, 1e-6)
    given = clone(model).set_params(kernel=model.kernel_).fit(table[:3000], y[:3000])
    assert given.kernel_ == model.kernel_

    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_interval(new), model.predict_interval(new))
    assert_close(model.predict_terms(new).sum(axis=1) + model.intercept_, model.predict(new), y)


@both
def test_gaps_that_the_sample_missed(model, tmp_path):
    (X, y), new = numbered(60_000), numbered(500, 60_000)
    complete = clone(model).fit(X, y)
    assert rmse(complete, *new) < 0.12
    line = plot_fit(complete, X[:200], y[:200], feature=1).lines[0]
    assert np.ptp(line.get_ydata()) == pytest.approx(2, abs=0.1)
    X[7, 1] = np.nan
    assert np.isfinite(complete.predict(X[:9])).all()

    np.save(tmp_path / "X.npy", X)
    whole = clone(model).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    for fitted in whole, complete.partial_fit(X[:9], y[:9]):
        save(fitted, tmp_path / "model.npz")
        assert rmse(load(tmp_path / "model.npz"), *new) < 0.12
        assert np.isfinite(fitted.predict_interval(X[:9])).all()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"gamma": 0.125}, k.RBF(2.0)),
        ({"kernel": "matern32", "length_scale": 3.0}, k.Matern(3.0, nu=1.5)),
        ({"kernel": k.Laplacian(5.0)}, k.Laplacian(5.0)),
    ],
)
def test_a_given_kernel_is_used_as_given(arguments, expected):
    assert NystroemRidge(n_centers=9, **arguments).fit(*numbered(50)).kernel_ == expected


def test_a_name_alone_keeps_its_kind_and_a_given_alpha_stays():
    model = NystroemRidge(0.05, n_centers=60, kernel="matern32", random_state=0)
    model.fit(*numbered(1000))
    assert (type(model.kernel_), model.kernel_.nu, model.alpha_) == (k.Matern, 1.5, 0.05)
    assert rmse(model, *numbered(500, 1000)) < 0.13


def test_detail_that_only_many_rows_show():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(12, size=(9000, 2)), rng.normal(size=(9000, 2))]
    effects = 0.3 * rng.normal(size=(12, 12))[X[:, 0].astype(int), X[:, 1].astype(int)]
    smooth = 3 * np.sin(X[:, 2]) + X[:, 3] ** 2
    y = smooth + effects + rng.normal(size=9000)
    model = NystroemRidge(n_centers=250, random_state=0).fit(X[:8000], y[:8000])
    assert rmse(model, X[8000:], (smooth + effects)[8000:]) < 0.8 * effects.std()


@pytest.mark.parametrize("columns", [20, 300])
def test_sparse_rows_on_both_sides_of_being_made_dense(columns):
    X = sparse.random_array((1200, columns), density=4 / columns, random_state=0).tocsr()
    y = X @ np.ones(columns)
    model = NystroemRidge(n_centers=80, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.8
    assert sparse.issparse(model.centers_) or columns == 20


@both
def test_a_column_that_is_constant_in_the_first_batches(model):
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(15_000) // 3000 > 3, rng.normal(size=15_000)]
    y = np.sin(X[:, 1]) + X[:, 0] + 0.1 * rng.normal(size=15_000)
    model = clone(model).fit(X[:12_000], y[:12_000]).partial_fit(X[12_000:], y[12_000:])
    assert rmse(model, X, y) < 0.11


@both
def test_one_row_at_a_time_from_the_start(model):
    model, (X, y) = clone(model), numbered(9)
    for row in range(9):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
        assert np.isfinite(model.predict_interval(X)).all()
    assert rmse(model, X, y) <= y.std() * 1.001
