"""The promise of 1e-8, on systems whose digits float64 loses, against decimal arithmetic."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV

import precise
import reference
from kernridge import KernelRidge, load, save
from kernridge._runtime.loader import core
from kernridge.kernels import RBF, Linear
from support import assert_close, problem, some_weights


def assert_promise_kept(model, expected, Z, y):
    assert model.numerical_error_ <= 1e-8
    errors = np.abs(model.predict(Z) - expected) / np.maximum(y.std(), np.abs(expected - y.mean()))
    assert errors.max() <= max(model.numerical_error_, 1e-12)


def raw_table(name, rows=50):
    """Columns as people hold them, y, and ten more rows to predict."""
    rng = np.random.default_rng(0)
    size, flag = rng.uniform(500, 4000, rows + 10), rng.integers(0, 2, rows + 10)
    year, stamp = rng.uniform(1990, 2020, rows + 10), 1.7e9 + 86400 * rng.random(rows + 10)
    columns = {
        "years": [year],
        "houses": [size, year, rng.lognormal(9, 1, rows + 10)],
        "timestamps": [stamp, size],
        "dummies": [size, flag, 1 - flag],
        "diabetes": load_diabetes(scaled=False).data[: rows + 10].T,
    }[name]
    X = np.column_stack(columns)
    y = np.sin((X[:, 0] - X[0, 0]) / X[:, 0].std()) + flag + 0.1 * rng.normal(size=len(X))
    return X[:rows], y[:rows], X[rows:]


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("table", "degree", "coef0", "alpha"),
    [
        ("years", 3, 1, 1),
        ("years", 6, 1, 1e-6),
        ("houses", 2, 0, 1),
        ("houses", 5, 1, 1),
        ("timestamps", 3, 1, 1),
        ("dummies", 3, 1, 1e-3),
        ("diabetes", 4, 1, 1),
    ],
)
def test_polynomials_of_raw_columns(table, degree, coef0, alpha, fit_intercept):
    X, y, Z = raw_table(table)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    arguments = {"kernel": "poly", "degree": degree, "coef0": coef0}
    model = KernelRidge(alpha, fit_intercept=fit_intercept, **arguments).fit(X, y, weights)
    truth = precise.Fit(X, y, alpha, weights, fit_intercept, **arguments)
    assert_promise_kept(model, truth.predict(Z), Z, y)
    assert_allclose(model.predict(Z, return_std=True)[1], truth.std(Z), rtol=1e-6)
    spreads = X.std(axis=0)
    assert_close(model.predict_gradient(Z[:2]) * spreads, truth.slopes(Z[:2])[0] * spreads, y, 1e-6)
    solution = truth.solution.astype(float)
    assert_allclose(model.dual_coef_, solution[:50], atol=1e-7 * np.abs(solution[:50]).max())
    assert model.intercept_ == pytest.approx(solution[50] if fit_intercept else 0, rel=1e-6)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("coef0", [0, 2])
@pytest.mark.parametrize("rows", [29, 61])  # either side of three times the monomials
def test_monomials_give_the_dual_solution(fit_intercept, coef0, rows):
    X, y, Z = problem(rows, targets=3)
    weights, alphas = some_weights(rows), [0.1, 2, 0.1]
    arguments = {"kernel": "poly", "degree": 2, "gamma": 0.4, "coef0": coef0}
    model = KernelRidge(alphas, fit_intercept=fit_intercept, **arguments).fit(X, y, weights)
    dual, intercept = reference.fit(
        reference.kernel(X, X, **arguments), y, alphas, weights, fit_intercept
    )
    assert_allclose(model.dual_coef_, dual, atol=1e-10)
    assert_allclose(model.intercept_, intercept, atol=1e-10)
    assert_close(model.contributions(Z).sum(axis=1) + intercept, model.predict(Z), y)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_polynomial_with_no_alpha_is_the_limit(fit_intercept):
    X, y, Z = raw_table("dummies")
    X, Z = X / [1000, 1, 1], np.vstack([Z / [1000, 1, 1], [1, 0.5, 0.2]])
    model = KernelRidge(0, kernel="poly", degree=2, fit_intercept=fit_intercept).fit(X, y)
    truth = precise.Fit(X, y, 1e-40, None, fit_intercept, kernel="poly", degree=2)
    assert_close(model.predict(Z), truth.predict(Z), y)
    std = model.predict(Z, return_std=True)[1]
    assert_allclose(std[:-1], truth.std(Z[:-1]), rtol=1e-7)
    assert std[-1] > 1e20  # the data say nothing of a row between the categories


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_error_bars_of_least_squares(fit_intercept):
    X, y, Z = problem(200, targets=2)
    weights = some_weights(200)
    model = KernelRidge([0, 1e-9], fit_intercept=fit_intercept).fit(X, y[:, [0, 0]], weights)
    A, B = (np.pad(a, ((0, 0), (0, int(fit_intercept))), constant_values=1) for a in (X, Z))
    inverse = np.linalg.inv(A.T * weights @ A)
    noise = weights @ (y[:, 0] - A @ inverse @ A.T @ (weights * y[:, 0])) ** 2
    noise /= np.count_nonzero(weights) - fit_intercept
    _, covariance = model.predict(Z, return_cov=True)
    lower, upper = model.predict_interval(Z)
    for target in 0, 1:
        assert_allclose(covariance[..., target], noise * B @ inverse @ B.T, atol=1e-10)
    assert_allclose(upper[:, 0] - lower[:, 0], upper[:, 1] - lower[:, 1])


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_linear_kernel_on_a_second_of_timestamps(fit_intercept):
    X, y, Z = problem(50, 2)
    X, Z = X + 1.7e9, Z + 1.7e9
    model = KernelRidge(1e-3, fit_intercept=fit_intercept).fit(X, y)
    truth = precise.Fit(X, y, 1e-3, None, fit_intercept)
    assert_promise_kept(model, truth.predict(Z), Z, y)
    assert_allclose(model.coef_, truth.slopes(Z[:1])[0][0])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_wide_linear_kernel_with_one_huge_column(store):
    X, y, Z = problem(20, 100)
    X, Z = (a * (a > 1.8) * np.append(1e9, np.ones(99)) for a in (X, Z))
    X[:, 0] += 1e8
    assert_promise_kept(KernelRidge().fit(store(X), y), precise.Fit(X, y).predict(Z), Z, y)


@pytest.mark.parametrize(
    ("kernel", "alpha", "fit_intercept", "solver"),
    [
        ("rbf", 1e-3, False, "auto"),
        ("rbf", 1e-7, True, "cg"),
        ("rbf", 1e-10, False, "mixed"),
        ("rbf", 1e-12, True, "auto"),
        ("rbf", 1e-17, True, "auto"),
        ("matern52", 1e-13, False, "auto"),
        ("matern32", 0, True, "auto"),
        ("sigmoid", 1e-11, True, "auto"),
    ],
)
def test_small_alphas(kernel, alpha, fit_intercept, solver):
    X, y, Z = problem(50, 1)
    arguments = {"kernel": kernel, "gamma": 0.5}
    model = KernelRidge(alpha, fit_intercept=fit_intercept, solver=solver, **arguments).fit(X, y)
    truth = precise.Fit(X, y, alpha, None, fit_intercept, **arguments)
    assert_promise_kept(model, truth.predict(Z), Z, y)
    assert model.residual_ < 1e-9
    slopes = truth.slopes(Z[:3])[0]
    assert_allclose(model.predict_gradient(Z[:3]), slopes, atol=1e-7 * np.abs(slopes).max())
    if kernel != "sigmoid":
        assert_allclose(model.predict(Z[:3], return_std=True)[1], truth.std(Z[:3]), rtol=0.02)


@pytest.mark.parametrize("alpha", [1e-11, 1e-17])
def test_error_bars_at_replicated_rows_with_a_tiny_alpha(alpha):
    X, y = np.arange(5.0).repeat(4)[:, None], problem(20)[1]
    model = KernelRidge(alpha, kernel="rbf").fit(X, y)
    expected = precise.Fit(X, y, alpha, kernel="rbf").std(X[::4])
    assert_allclose(model.predict(X[::4], return_std=True)[1], expected, rtol=1e-3)


def test_an_expression_on_raw_columns():
    X, y, Z = raw_table("timestamps")

    def matrix(rows, cols):
        return precise.kernel(rows, cols) + precise.kernel(
            rows[:, :1], cols[:, :1], "rbf", 2.0**-29
        )

    model = KernelRidge(1, kernel=Linear() + RBF(2.0**14, columns=[0])).fit(X, y)
    truth = precise.Fit(X, y, 1, matrix=matrix)
    assert model.solver_ == "extended"
    assert_promise_kept(model, truth.predict(Z), Z, y)
    assert_allclose(model.predict(Z, return_std=True)[1], truth.std(Z), rtol=1e-6)


@pytest.mark.parametrize("given", ["precomputed", "callable"])
def test_a_given_matrix_counts_as_exact(given):
    X, y, _ = problem(40, 1)
    K, ids = reference.kernel(X, X, "rbf"), np.arange(40.0)[:, None]

    def matrix(rows, cols):
        return precise.exact(K[np.ix_(rows[:, 0].astype(int), cols[:, 0].astype(int))])

    kernel, rows = (
        (given, K) if given == "precomputed" else (lambda a, b: K[int(a[0]), int(b[0])], ids)
    )
    model = KernelRidge(1e-12, kernel=kernel).fit(rows[:30, :30], y[:30])
    expected = precise.Fit(ids[:30], y[:30], 1e-12, matrix=matrix).predict(ids[30:])
    assert_promise_kept(model, expected, rows[30:, :30], y)


def test_targets_in_any_units_with_their_own_alphas_and_dropped_rows():
    X, y, Z = problem(40, 1)
    weights, alphas, units = some_weights(40), [1, 1e-11, 1e-11], np.array([1, 1e150, 1e-150])
    model = KernelRidge(alphas, kernel="rbf", fit_intercept=True).fit(
        X, np.outer(y, units), weights
    )
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    for found, alpha in zip((model.predict(Z) / units).T, alphas, strict=True):
        assert_close(found, precise.Fit(X, y, alpha, weights, True, kernel="rbf").predict(Z), y)


def test_an_ordinary_fit_uses_no_extended_precision(monkeypatch):
    for name in "extended_product", "extended_matrix", "extended_factor":
        monkeypatch.delattr(core, name)
    X, y, Z = problem(500)
    for model in KernelRidge(1e-2, kernel="rbf"), KernelRidge(kernel="sigmoid"), KernelRidge():
        model.fit(X, y).predict(Z)
        assert 0 < model.numerical_error_ <= 1e-8
        assert model.n_iter_ == 1


def test_predictions_go_to_extended_precision_just_where_they_must():
    X, y, _ = problem(40, 1)
    models = [KernelRidge(a, kernel="rbf").fit(X, y) for a in np.geomspace(1e-6, 1e-9, 40)]
    assert max(model.numerical_error_ for model in models) <= 1e-8
    assert {model._model.expansion.is_plain_sum for model in models} == {True, False}


def test_a_looser_tol_skips_the_refinement_and_says_so():
    X, y, Z = problem(50, 1)
    model = KernelRidge(1e-8, kernel="rbf", tol=1e-4).fit(X, y)
    assert model.n_iter_ == 1
    assert 1e-8 < model.numerical_error_ <= 1e-2
    expected = precise.Fit(X, y, 1e-8, kernel="rbf").predict(Z)
    assert_close(model.predict(Z), expected, y, model.numerical_error_)


def test_a_fit_beyond_extended_precision_states_its_error():
    X, y, Z = problem(50, 1)
    with pytest.warns(LinAlgWarning, match=r"rounding may move predictions by 0\.00"):
        model = KernelRidge(1e-25, kernel="rbf").fit(X, y)
    expected = precise.Fit(X, y, 1e-25, kernel="rbf").predict(Z)
    assert_close(model.predict(Z), expected, y, model.numerical_error_)


def test_extended_precision_keeps_to_the_memory_limit():
    X, y, _ = problem(600, 1)
    with pytest.raises(np.linalg.LinAlgError, match="memory"):
        KernelRidge(1e-16, kernel="rbf", solver="cholesky", memory_limit=2.6e6).fit(X, y)


def test_a_grid_search_loses_no_setting():
    X, y, _ = problem(150, 2)
    grid = {"alpha": [1e-6, 1e-9, 1e-12], "gamma": [1e-4, 1e-2, 1], "kernel": ["rbf", "poly"]}
    search = GridSearchCV(KernelRidge(), grid, cv=2, error_score="raise").fit(X * [1, 3], y)
    assert search.best_score_ > 0.8


@pytest.mark.parametrize("arguments", [{"kernel": "poly"}, {"kernel": "rbf", "alpha": 1e-12}])
def test_files_and_pickles_keep_every_digit(arguments, tmp_path):
    X, y, Z = raw_table("years")
    model = KernelRidge(gamma=0.01, fit_intercept=True, **arguments).fit(X, y)
    assert not model._model.expansion.is_plain_sum
    save(model, tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(Z, return_std=True), model.predict(Z, return_std=True))
        assert copy.numerical_error_ == model.numerical_error_


@pytest.mark.parametrize(
    "arguments", [{"kernel": "poly", "degree": 5}, {"kernel": Linear() * Linear()}]
)
@pytest.mark.parametrize("alpha", [1, 1e-9])
def test_a_wild_row_of_no_weight_changes_nothing(arguments, alpha):
    X, y, Z = problem(30)
    clean = KernelRidge(alpha, **arguments).fit(X, y)
    model = KernelRidge(alpha, **arguments)
    model.fit(np.vstack([X, np.full(3, 1e200)]), np.append(y, 1e300), np.append(np.ones(30), 0))
    assert_allclose(model.predict(Z, return_std=True), clean.predict(Z, return_std=True))
    assert_allclose(model.predict_gradient(Z), clean.predict_gradient(Z))
    if alpha == 1:
        assert_array_equal(model.contributions(Z), np.pad(clean.contributions(Z), ((0, 0), (0, 1))))
