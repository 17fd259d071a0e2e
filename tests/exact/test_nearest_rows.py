"""Error bars from the nearest rows are never below the exact ones, and are near them."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

import reference
from kernridge import KernelRidge, load, save
from kernridge._exact import nearest
from kernridge.kernels import RBF, Linear, Matern, Periodic
from support import problem, some_weights, survey


def over_exact(kernel, alpha, X, y, Z, weights=None, fit_intercept=False):
    """The standard deviation over that of the textbook's bordered system."""
    model = KernelRidge(alpha, kernel=kernel, fit_intercept=fit_intercept, error_bars="nearest")
    std = model.fit(X, y, weights).predict(Z, return_std=True)[1]
    assert model.error_bars_ == "nearest"
    weights = np.ones(len(X)) if weights is None else weights
    X, weights = X[weights > 0], weights[weights > 0]
    A, cross = kernel(X) + np.diag(alpha / weights), kernel(X, Z)
    if fit_intercept:
        A = np.block([[A, np.ones((len(X), 1))], [np.ones((1, len(X))), 0]])
        cross = np.vstack([cross, np.ones(len(Z))])
    variance = kernel(Z).diagonal() - (cross * reference.solve(A, cross)).sum(axis=0)
    return std / np.sqrt(model.amplitude_ * variance)


@settings(max_examples=40)
@given(
    nu=st.sampled_from([0.5, 2.5, np.inf]),
    length_scale=st.sampled_from([0.003, 0.1, 2]),
    alpha=st.sampled_from([1e-4, 10]),
    columns=st.sampled_from([1, 2, 5]),
    rows=st.sampled_from([3, 100, 300]),
    extra=st.sampled_from([None, 3 * Linear(), Linear(columns=[0]) + 2, Periodic(1.0, 0.3)]),
    duplicates=st.booleans(),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_never_below_the_exact_value_and_equal_to_it_on_few_rows(
    nu, length_scale, alpha, columns, rows, extra, duplicates, weighted, fit_intercept
):
    X, y, Z = survey(rows, columns)
    if duplicates:
        X[-rows // 3 :] = X[0]
    kernel = RBF(length_scale) if nu == np.inf else Matern(length_scale, nu=nu)
    kernel = kernel if extra is None else kernel + extra
    weights = some_weights(rows) if weighted else None
    ratios = over_exact(kernel, alpha, X, y, np.vstack([Z, X[:3], Z + 9]), weights, fit_intercept)
    assert ratios.min() > 1 - 1e-5
    assert rows > 128 or ratios.max() < 1 + 1e-5


def test_near_the_exact_value_in_gaps_and_far_along_a_trend():
    X, y, _ = problem(1300, 2)
    in_gap = np.hypot(*(X - 1).T) < 0.4
    Z = np.vstack([X[in_gap], [[20.0, -30.0]]])
    kernel = Matern(0.5, nu=0.5) + Linear()
    ratios = over_exact(kernel, 0.003, X[~in_gap], y[~in_gap], Z, fit_intercept=True)
    assert np.median(ratios) < 1.003
    assert ratios.max() < 1.02
    assert ratios[-1] < 1.0001


def test_dense_noisy_rows_are_pooled():
    """From 128 single rows, the deviation would be about twice the exact one."""
    X, y, Z = problem(1300, 1)
    assert np.median(over_exact(Matern(3.0, nu=1.5), 10, X, y, Z)) < 1.05


def test_a_trend_on_timestamps():
    X, y, Z = problem(100, 1)
    model = KernelRidge(0.1, kernel=Matern(0.3) + 1e-6 * Linear(), fit_intercept=True)
    expected = model.fit(X, y).predict(Z * 100, return_std=True)[1]
    model.set_params(error_bars="nearest").fit(X + 1e4, y)
    assert_allclose(model.predict(Z * 100 + 1e4, return_std=True)[1], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("columns", "cheap_rows", "memory_limit", "expected"),
    [
        (2, 1000, None, "exact"),
        (2, 999, None, "nearest"),
        (8, 999, None, "exact"),
        (2, 1000, 3e6, "nearest"),
    ],
)
def test_auto_keeps_the_factor_while_it_is_cheap_or_needed(
    monkeypatch, columns, cheap_rows, memory_limit, expected
):
    monkeypatch.setattr(nearest, "_CHEAP_FACTOR_ROWS", cheap_rows)
    X, y, Z = problem(1000, columns)
    name = "matern12" if columns == 2 else "rbf"
    model = KernelRidge(0.01, kernel=name, memory_limit=memory_limit).fit(X, y)
    assert model.error_bars_ == expected
    forced = KernelRidge(0.01, kernel=name, error_bars=expected).fit(X, y)
    assert_allclose(model.predict_interval(Z), forced.predict_interval(Z), atol=1e-7)


def test_many_alphas_threads_and_files_change_nothing(tmp_path):
    X, y, Z = problem(500, 2, targets=2)
    model = KernelRidge([0.01, 1], kernel="matern32", fit_intercept=True, error_bars="nearest")
    with threadpool_limits(1, "openmp"):
        expected = model.fit(X, y).predict(Z, return_std=True)[1]
    save(model, tmp_path / "model.npz")
    for copy in model, pickle.loads(pickle.dumps(model)), load(tmp_path / "model.npz"):
        with threadpool_limits(3, "openmp"):
            assert_array_equal(copy.predict(Z, return_std=True)[1], expected)
    alone = model.set_params(alpha=1).fit(X, y[:, 1]).predict(Z, return_std=True)[1]
    assert_allclose(alone, expected[:, 1])


def test_what_cannot_be_served_says_so():
    X, y, _ = problem()
    with pytest.raises(ValueError, match="error_bars must be"):
        KernelRidge(error_bars="local").fit(X, y)
    with pytest.raises(ValueError, match="needs dense X and a positive definite kernel"):
        KernelRidge(kernel="poly", error_bars="nearest").fit(X, y)
    wide = sparse.random_array((60, 200), density=0.03, random_state=0).tocsr()
    with pytest.raises(ValueError, match="needs dense X"):
        KernelRidge(kernel="rbf", error_bars="nearest").fit(wide, y)
