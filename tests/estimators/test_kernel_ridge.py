"""KernelRidge against the reference, for every kernel and option."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.gaussian_process.kernels import RBF, RationalQuadratic

import reference
from kernridge import KernelRidge, kernel_matrix
from kernridge._runtime.loader import core
from support import assert_close, data_file, problem, some_weights


@pytest.mark.parametrize("name", reference.KERNELS)
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("alpha", [0.1, [0.1, 2.0, 0.1]])
def test_options_match_the_reference(name, fit_intercept, weighted, alpha):
    X, y, Z = problem(70, targets=3)
    weights = some_weights(70) if weighted else None
    model = KernelRidge(alpha, kernel=name, fit_intercept=fit_intercept).fit(X, y, weights)
    c, b = reference.fit(reference.kernel(X, X, name), y, alpha, weights, fit_intercept)
    assert_allclose(model.dual_coef_, c, atol=1e-9 * np.abs(c).max())
    assert_allclose(model.intercept_, b, atol=1e-9)
    assert_close(model.predict(Z), reference.kernel(Z, X, name) @ c + b, y)


@pytest.mark.parametrize("rows", [2, 23, 24, 25, 47, 49, 95, 96, 97, 193, 1499, 1681])
@pytest.mark.parametrize(
    ("solver", "targets"),
    [("cholesky", 2), ("cholesky", 50), ("mixed", 1), ("mixed", 7), ("cg", 2)],
)
def test_sizes_around_the_tile_edges(rows, solver, targets):
    X, y, Z = problem(rows, targets=targets)
    model = KernelRidge(0.05, kernel="matern32", solver=solver).fit(X, y)
    assert model.solver_ == solver
    assert_close(model.predict(Z), reference.predict(X, y, Z, 0.05, kernel="matern32"), y)


def test_the_largest_tiles():
    X, y, _ = problem(6250, 20)
    model = KernelRidge(0.5, kernel="rbf", solver="cholesky").fit(X, y)
    rows = np.arange(0, 6250, 61)
    fitted = reference.kernel(X[rows], X, "rbf") @ model.dual_coef_
    assert_close(fitted + 0.5 * model.dual_coef_[rows], y[rows], y)


@given(
    name=st.sampled_from(reference.DEFINITE_KERNELS),
    rows=st.integers(2, 130),
    features=st.sampled_from([1, 2, 9, 17, 150]),
    targets=st.sampled_from([None, 1, 8]),
    fit_intercept=st.booleans(),
    store=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_array]),
    query_store=st.sampled_from([np.asarray, sparse.coo_array]),
)
def test_random_combinations(name, rows, features, targets, fit_intercept, store, query_store):
    X, y, Z = problem(rows, features, targets)
    if features > 100:
        X, Z = X * (X > 1.8), Z * (Z > 1.8)
    weights = some_weights(rows)
    model = KernelRidge(0.3, kernel=name, fit_intercept=fit_intercept).fit(store(X), y, weights)
    expected = reference.predict(X, y, Z, 0.3, weights, fit_intercept, kernel=name)
    assert_close(model.predict(query_store(Z)), expected, y)


@pytest.mark.parametrize("name", ["linear", "rbf", "poly", "laplacian", "cosine"])
def test_defaults_give_scikit_learns_numbers(name):
    X, y, Z = problem()
    ours, theirs = KernelRidge(kernel=name), kernel_ridge.KernelRidge(kernel=name)
    assert theirs.get_params().items() <= ours.get_params().items()
    assert_close(ours.fit(X, y, 2.5).predict(Z), theirs.fit(X, y, 2.5).predict(Z), y)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-10)
    assert_array_equal(ours.X_fit_, theirs.X_fit_)


@pytest.mark.parametrize("gamma", [0.5, "scale", "median"])
def test_weights_repeat_rows(gamma):
    X, y, Z = problem()
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    model = KernelRidge(0.1, kernel="rbf", gamma=gamma, fit_intercept=True)
    weighted = model.fit(X, y, counts).predict(Z)
    assert_array_equal(model.dual_coef_[counts == 0], 0)
    assert_close(weighted, model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(Z), y)


def test_one_factorisation_for_each_distinct_alpha(monkeypatch):
    calls, solve = [], core.solve_exact
    monkeypatch.setattr(core, "solve_exact", lambda *a: calls.append(a) or solve(*a))
    X, y, _ = problem(targets=5)
    KernelRidge([1, 2, 1, 2, 1], kernel="rbf").fit(X, y)
    assert len(calls) == 2


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("name", ["rbf", "sigmoid"])
def test_precomputed(name, fit_intercept):
    X, y, Z = problem(200)
    weights = some_weights(200)
    model = KernelRidge(0.01, kernel="precomputed", fit_intercept=fit_intercept)
    model.fit(reference.kernel(X, X, name), y, weights)
    expected = reference.predict(X, y, Z, 0.01, weights, fit_intercept, kernel=name)
    assert_close(model.predict(reference.kernel(Z, X, name)), expected, y)
    assert_close(model.predict(reference.kernel(Z[:1], X, name)), expected[:1], y)
    assert len(pickle.dumps(model)) < 200**2


def test_a_callable_gets_rows_and_kernel_params():
    X, y, Z = problem(20)
    model = KernelRidge(
        kernel=lambda a, b, g: np.exp(-g * ((a - b) ** 2).sum()), kernel_params={"g": 3}
    )
    model.fit(X, y).kernel_params["g"] = 100
    assert_close(model.predict(Z), reference.predict(X, y, Z, kernel="rbf", gamma=3), y)


def test_a_kernel_with_no_translation_is_called_on_blocks(monkeypatch):
    X, y, Z = problem(80)
    kernel = 2 * RBF(0.7) ** 0.5 + RationalQuadratic()
    expected = kernel(Z, X) @ np.linalg.solve(kernel(X) + np.eye(80), y)
    calls, call = [], RBF.__call__
    monkeypatch.setattr(RBF, "__call__", lambda *a, **k: calls.append(1) or call(*a, **k))
    model = KernelRidge(kernel=kernel).fit(X, y)
    model.set_params(kernel__k2__alpha=9.0)
    assert_close(model.predict(Z), expected, y)
    assert len(calls) == 4  # two to look for noise, one to fit and one to predict


def test_wide_sparse_input_stays_sparse():
    rng = np.random.default_rng(0)
    narrow, y = (
        sparse.random_array((50, 40), density=0.2, random_state=0).tocsr(),
        rng.normal(size=50),
    )
    X = sparse.csr_array(
        (narrow.data, narrow.indices * np.int64(2**27), narrow.indptr), (50, 2**33)
    )
    model = KernelRidge(kernel="rbf", gamma=0.5).fit(X, y)
    assert sparse.issparse(model.X_fit_)
    dense = narrow.toarray()
    assert_close(model.predict(X), reference.predict(dense, y, dense, kernel="rbf", gamma=0.5), y)


@pytest.mark.parametrize("x_type", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("y_type", [np.float32, np.float64])
def test_predictions_are_float32_only_if_everything_is(x_type, y_type):
    X, y, _ = problem()
    predicted = (
        KernelRidge(kernel="rbf").fit(X.astype(x_type), y.astype(y_type)).predict(X.astype(x_type))
    )
    assert predicted.dtype == (np.float32 if x_type == y_type == np.float32 else np.float64)


def test_many_rows_are_predicted_in_blocks():
    X, y, _ = problem(30)
    Z = np.asfortranarray(problem(600_000)[0], np.float32)
    predicted = KernelRidge(kernel="rbf").fit(X, y).predict(Z)
    assert_close(predicted[::997], reference.predict(X, y, Z[::997].astype(float), kernel="rbf"), y)


def test_kernel_matrix_feeds_a_precomputed_model():
    X, y, Z = problem()
    arguments = {"kernel": "matern52", "gamma": "median"}
    model = KernelRidge(kernel="precomputed").fit(kernel_matrix(X, **arguments), y)
    expected = KernelRidge(**arguments).fit(X, y).predict(Z)
    assert_close(model.predict(kernel_matrix(Z, X, **arguments)), expected, y)


@pytest.mark.parametrize(
    ("name", "gamma", "norm"),
    [
        ("rbf", 0.1, 0.2674916800),
        ("rbf", 0.001, 0.2664855010),
        ("rbf", 0.0001, 0.2021394547),
        ("matern12", 0.1, 0.2673806443),
        ("matern12", 0.001, 0.6491832609),
        ("matern12", 0.0001, 4.0433856765),
    ],
)
def test_hougen_watson_norms(name, gamma, norm):
    table = np.loadtxt(data_file("hougen_watson.csv"), delimiter=",", skiprows=1)
    X, y = table[:, :3], table[:, 3]
    fitted = KernelRidge(0.01, kernel=name, gamma=gamma).fit(X, y).predict(X)
    assert np.linalg.norm(y - fitted) == pytest.approx(norm, abs=1e-10)
