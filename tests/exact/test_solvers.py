"""Whichever solver runs, the answer is the float64 Cholesky one, or there is an error."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import reference
from kernridge import KernelRidge
from support import assert_close, problem, some_weights

iterative = pytest.mark.parametrize("solver", ["mixed", "sparse", "cg"])


def cholesky_predictions(model, X, y, Z, weights=None):
    arguments = model.get_params() | {"solver": "cholesky", "memory_limit": None}
    return KernelRidge(**arguments).fit(X, y, weights).predict(Z)


@settings(max_examples=250)
@given(
    solver=st.sampled_from(["mixed", "cg"]),
    name=st.sampled_from(reference.DEFINITE_KERNELS),
    log_alpha=st.integers(-10, 3),
    log_gamma=st.integers(-4, 3),
    duplicates=st.booleans(),
    outliers=st.booleans(),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
    offset=st.sampled_from([0, 1e3]),
)
def test_the_contract(
    solver, name, log_alpha, log_gamma, duplicates, outliers, weighted, fit_intercept, offset
):
    X, y, Z = problem(150, targets=2)
    y += offset
    if duplicates:
        X[100:] = X[:50]
    if outliers:
        X[:2] *= 30
    weights = some_weights(150) ** 4 if weighted else None
    arguments = {
        "alpha": 10.0**log_alpha,
        "gamma": 10.0**log_gamma,
        "kernel": name,
        "fit_intercept": fit_intercept,
    }
    model = KernelRidge(solver=solver, **arguments)
    # The linear kernel's Cholesky is d × d and far more accurate. This is the n × n one.
    as_poly = {"kernel": "poly", "degree": 1, "coef0": 0, "gamma": 1} if name == "linear" else {}
    try:
        expected = cholesky_predictions(KernelRidge(**arguments | as_poly), X, y, Z, weights)
        truth = reference.precise_predict(X, y, Z, weights=weights, **arguments)
    except np.linalg.LinAlgError:
        return  # there is no float64 answer to agree with
    own_error = np.max(np.abs(expected - truth) / y.std(axis=0))
    if own_error < 1e-9:
        assert_close(model.fit(X, y, weights).predict(Z), expected, y, 1e-8)


@iterative
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_weights_and_one_alpha_for_each_target(solver, fit_intercept):
    X, y, Z = problem(400, targets=9)
    y[:, 1] = 0
    weights, alphas = some_weights(400), np.tile([0.01, 1, 0.01], 3)
    model = KernelRidge(alphas, kernel="rbf", solver=solver, fit_intercept=fit_intercept)
    expected = reference.predict(X, y, Z, alphas, weights, fit_intercept, kernel="rbf")
    assert_close(model.fit(X, y, weights).predict(Z), expected, y[:, 0])
    assert model.solver_ == solver


@pytest.mark.parametrize("solver", ["mixed", "cg"])
def test_sparse_points(solver):
    X = sparse.random_array((600, 200), density=0.03, random_state=0).tocsr()
    y = problem(600)[1]
    model = KernelRidge(0.1, kernel="rbf", gamma=0.1, solver=solver).fit(X, y)
    assert model.solver_ == solver
    assert_close(model.predict(X), cholesky_predictions(model, X, y, X), y)


@pytest.mark.parametrize("solver", ["cholesky", "mixed", "cg"])
@pytest.mark.parametrize("unit", [1e-200, 1e-12, 1e12, 1e200])
def test_the_units_of_y_change_nothing_else(solver, unit):
    X, y, Z = problem(300)
    model = KernelRidge(0.01, kernel="rbf", solver=solver)
    expected = model.fit(X, y).predict(Z)
    assert_close(model.fit(X, y * unit).predict(Z) / unit, expected, y)
    assert model.solver_ == solver


@pytest.mark.parametrize("solver", ["cholesky", "mixed", "cg"])
def test_constant_y(solver):
    X, _, Z = problem()
    model = KernelRidge(kernel="rbf", solver=solver, fit_intercept=True).fit(X, np.full(60, 0.1))
    assert_array_equal(model.predict(Z), 0.1)


@pytest.mark.parametrize(
    ("rows", "features", "gamma", "expected"),
    [(100, 8, 0.5, "cholesky"), (3000, 20, 0.3, "mixed"), (6000, 2, 0.5, "cg")],
)
def test_auto_follows_the_size_and_the_spectrum(rows, features, gamma, expected):
    X, y, Z = problem(rows, features)
    model = KernelRidge(0.01, kernel="rbf", gamma=gamma).fit(X, y)
    assert model.solver_ == expected
    assert_close(model.predict(Z), cholesky_predictions(model, X, y, Z), y, 1e-8)


@pytest.mark.parametrize(("share", "expected"), [(0.4, "mixed"), (0.2, "cg")])
def test_auto_keeps_within_the_memory_limit(share, expected):
    X, y, Z = problem(2000, 8)
    model = KernelRidge(0.01, kernel="laplacian", memory_limit=share * 8 * 2000**2).fit(X, y)
    assert model.solver_ == expected
    assert_close(model.predict(Z), cholesky_predictions(model, X, y, Z), y, 1e-8)


def test_auto_leaves_float32_when_its_pivots_vanish():
    X, y, Z = problem(3000, 20)
    X[1::2], y[1::2] = X[::2], y[::2]
    model = KernelRidge(1e-9, kernel="rbf", gamma=0.3).fit(X, y)
    assert model.solver_ == "cholesky"
    assert_array_equal(model.predict(Z), cholesky_predictions(model, X, y, Z))


def test_mixed_shifts_only_its_preconditioner():
    X, y, Z = problem(300)
    X[1::2], y[1::2] = X[::2], y[::2]
    model = KernelRidge(1e-8, kernel="matern32", gamma=3, solver="mixed").fit(X, y)
    assert model.solver_ == "mixed"
    assert_close(model.predict(Z), cholesky_predictions(model, X, y, Z), y, 1e-8)


@pytest.mark.parametrize("solver", ["auto", "mixed", "cg"])
def test_too_few_steps_fall_back_to_cholesky(solver):
    X, y, Z = problem(2000, 8)
    model = KernelRidge(1e-3, kernel="rbf", solver=solver, max_iter=1).fit(X, y)
    assert model.solver_ == "cholesky"
    assert_array_equal(model.predict(Z), cholesky_predictions(model, X, y, Z))


def test_cg_falls_back_to_mixed_when_cholesky_does_not_fit():
    X, y, _ = problem(2000, 8)
    model = KernelRidge(0.1, kernel="laplacian", solver="cg", max_iter=6, memory_limit=12e6)
    assert model.fit(X, y).solver_ == "mixed"


def test_no_way_out_is_an_error_that_gives_the_residual():
    X, y, _ = problem(2000, 8)
    model = KernelRidge(1e-3, kernel="laplacian", max_iter=3, memory_limit=3e6)
    with pytest.raises(
        RuntimeError, match=r"residual is 0\.\d+ after \d steps.*memory_limit, max_iter"
    ):
        model.fit(X, y)
    assert not hasattr(model, "dual_coef_")


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_tol_trades_accuracy_for_steps_and_residual_is_true(fit_intercept):
    X, y, Z = problem(1000, 8)
    arguments = {"kernel": "laplacian", "solver": "cg", "fit_intercept": fit_intercept}
    tight, loose = (KernelRidge(0.1, tol=tol, **arguments).fit(X, y) for tol in (1e-10, 1e-4))
    assert loose.n_iter_ < tight.n_iter_
    assert tight.residual_ <= 1e-10 < loose.residual_ <= 1e-4
    residual = y - reference.kernel(X, X, "laplacian") @ loose.dual_coef_ - 0.1 * loose.dual_coef_
    size = np.linalg.norm(y - fit_intercept * y.mean())
    assert_allclose(np.linalg.norm(residual - loose.intercept_) / size, loose.residual_, rtol=1e-5)
    assert_close(loose.predict(Z), tight.predict(Z), y, 100 * 1e-4)


@iterative
@pytest.mark.parametrize(
    "arguments",
    [
        {"kernel": "sigmoid"},
        {"kernel": "poly", "coef0": -1},
        {"kernel": np.dot},
        {"kernel": "rbf", "alpha": 0},
    ],
)
def test_a_solver_that_cannot_serve_says_so(solver, arguments):
    with pytest.raises(ValueError, match=f"solver='{solver}' needs.*Use solver='auto'"):
        KernelRidge(solver=solver, **arguments).fit(*problem()[:2])


@iterative
def test_the_global_random_state_is_untouched(solver):
    before = np.random.get_state()  # noqa: NPY002
    KernelRidge(kernel="rbf", gamma="median", solver=solver).fit(*problem(1200)[:2])
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
