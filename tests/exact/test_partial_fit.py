"""Rows added by `partial_fit` give the model of one fit on them all."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process import kernels as foreign

import precise
import reference
from kernridge import KernelRidge, load, save
from kernridge._exact import sequential
from kernridge._runtime.loader import core
from kernridge.kernels import RBF, Categorical, Filled, Linear, Mapped, Matern, WhiteNoise
from support import ROOT, assert_close, problem, some_weights


def in_batches(model, X, y, ends, weights=None):
    for rows in map(slice, [0, *ends], [*ends, len(y)]):
        model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
    return model


def assert_same_model(model, fresh, Z, y):
    (mean, std), expected = (each.predict(Z, return_std=True) for each in (model, fresh))
    assert_close(mean, expected[0], y, 1e-8)
    assert_close(std, expected[1], y, 1e-8)
    assert model.numerical_error_ <= 1e-8


@pytest.fixture
def factorings(monkeypatch):
    """The size of each system that is factored or solved from the start."""
    sizes = []
    for name in "factor_kernel", "solve_exact":
        real = getattr(core, name)
        monkeypatch.setattr(core, name, lambda *a, real=real: sizes.append(len(a[2])) or real(*a))
    return sizes


@settings(max_examples=60)
@given(
    kernel=st.sampled_from(reference.DEFINITE_KERNELS),
    ends=st.lists(st.integers(1, 59), unique=True, max_size=12).map(sorted),
    alpha=st.sampled_from([1, 1e-3, [0.1, 2]]),
    weighted=st.booleans(),
    copies=st.booleans(),
    fit_intercept=st.booleans(),
    store=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_any_batches_give_one_fit(kernel, ends, alpha, weighted, copies, fit_intercept, store):
    X, y, Z = problem(60, targets=2)
    if copies:
        X[50:] = X[:10]
    weights = some_weights(60) if weighted else None
    model = KernelRidge(alpha, kernel=kernel, fit_intercept=fit_intercept)
    in_batches(model, store(X), y, ends, weights)
    expected = reference.predict(X, y, Z, alpha, weights, fit_intercept, kernel=kernel)
    assert_close(model.predict(Z), expected, y, 1e-8)
    assert_same_model(model, clone(model).fit(X, y, weights), Z, y)
    assert model.residual_ < 1e-9


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_rows_extend_the_factor(fit_intercept, factorings):
    X, y, Z = problem(600)
    model = KernelRidge(1e-2, kernel="matern52", fit_intercept=fit_intercept)
    # Single rows close two strips, and a batch is taller than one.
    in_batches(model, X, y + 1e4, [*range(380, 520), 590])
    model.predict(Z, return_std=True)
    assert factorings == [380]
    fresh = clone(model).fit(X, y + 1e4)
    assert_same_model(model, fresh, Z, y)
    assert_allclose(model.dual_coef_, fresh.dual_coef_, atol=1e-6)
    assert_array_equal(model.X_fit_, X)


@pytest.mark.parametrize(("added", "expected"), [(10, [40]), (11, [40, 51])])
def test_a_large_batch_is_factored_afresh(added, expected, factorings):
    X, y, _ = problem(40 + added)
    in_batches(KernelRidge(kernel="rbf"), X, y, [40])
    assert factorings == expected


def test_the_factor_of_the_error_bars_is_used(factorings):
    X, y, Z = problem(41)
    model = KernelRidge(kernel="rbf").fit(X[:40], y[:40])
    model.predict(Z, return_std=True)
    model.partial_fit(X[40:], y[40:]).predict(Z, return_std=True)
    assert factorings == [40, 40]


@pytest.mark.parametrize(
    "arguments", [{"solver": "cg"}, {"memory_limit": 0.95 * core.factor_bytes(1200)}]
)
def test_no_factor_is_made_against_the_options(arguments):
    X, y, Z = problem(1201)
    model = in_batches(KernelRidge(kernel="rbf", **arguments), X, y, [1200])
    assert model.solver_ != "cholesky"
    assert_close(model.predict(Z), reference.predict(X, y, Z, kernel="rbf"), y, 1e-8)


@pytest.mark.parametrize(("cheap", "solver"), [(201, "cholesky"), (200, "cg")])
def test_a_large_fit_that_needed_no_factor_is_repeated(cheap, solver, monkeypatch):
    monkeypatch.setattr(sequential, "_CHEAP_FACTOR_ROWS", cheap)
    X, y, _ = problem(201)
    model = KernelRidge(kernel="rbf", solver="cg").fit(X[:200], y[:200])
    model.set_params(solver="auto").partial_fit(X[200:], y[200:])
    assert bool(model._posterior.systems) == (solver == "cholesky")


@pytest.mark.parametrize(("kernel", "alpha"), [("rbf", 1e-10), ("rbf", 1e-16), ("matern32", 0)])
def test_small_alphas_keep_the_promise(kernel, alpha):
    X, y, Z = problem(40, 1)
    model = in_batches(KernelRidge(alpha, kernel=kernel, fit_intercept=True), X, y, [36, 37, 39])
    truth = precise.Fit(X, y, alpha, None, True, kernel=kernel)
    errors = (model.predict(Z) - truth.predict(Z)) / np.maximum(y.std(), np.abs(truth.predict(Z)))
    assert np.abs(errors).max() <= 1e-8


def test_a_repeated_row_without_alpha_is_fitted_by_the_mean():
    X, y, _ = problem(30)
    model = KernelRidge(0, kernel="matern12").partial_fit(X, y).partial_fit(X[:1], y[:1] + 1)
    assert_close(model.predict(X), y + 0.5 * (np.arange(30) == 0), y)


# Fewer features than rows, more until the rows overtake them, and more throughout.
@pytest.mark.parametrize(("features", "alpha"), [(5, 0), (5, 0.1), (45, 0), (45, 0.1), (80, 0.1)])
def test_the_linear_kernel(features, alpha):
    X, y, Z = problem(50, features)
    model = in_batches(KernelRidge(alpha, fit_intercept=True), X + 100, y, range(40, 50))
    fresh = clone(model).fit(X + 100, y)
    assert_same_model(model, fresh, Z + 100, y)
    assert_allclose(model.coef_, fresh.coef_, atol=1e-9)


def test_an_indefinite_kernel():
    X, y, Z = problem(40)
    model = in_batches(KernelRidge(1e-3, kernel="sigmoid"), X, y, [2, 35, 36])
    assert model.solver_ == "lu"
    assert_close(model.predict(Z), reference.predict(X, y, Z, 1e-3, kernel="sigmoid"), y, 1e-8)


def test_a_callable_is_called_for_few_pairs():
    (X, y, Z), calls = problem(161, 1), []

    def kernel(a, b):
        calls.append(1)
        return np.exp(-abs(a[0] - b[0]))

    model = KernelRidge(0.1, kernel=kernel).partial_fit(X[:160], y[:160])
    calls.clear()
    model.partial_fit(X[160:], y[160:])
    assert len(calls) < 60 * 161
    assert_same_model(model, KernelRidge(0.1, kernel="laplacian").fit(X, y), Z, y)


@pytest.mark.parametrize(
    "kernel",
    [
        Linear() + 2 * Matern([1, 2, 3], nu=1.5) + WhiteNoise(0.1),
        Mapped(RBF(), np.arange(6.0).reshape(2, 3) / 5),
        foreign.RBF(2.0) + foreign.WhiteKernel(0.1),
        foreign.Matern(nu=0.9),
    ],
    ids=["sum", "mapped", "translated", "foreign"],
)
def test_expressions(kernel):
    X, y, Z = problem(40)
    model = in_batches(KernelRidge(0.1, kernel=kernel), X, y, [35, 36, 37])
    assert_same_model(model, clone(model).fit(X, y), Z, y)


def test_a_raw_table_that_brings_new_levels(tmp_path, factorings):
    X, y, _ = problem(40, 1)
    soils = ["sand", "loam"] * 18 + ["peat", "clay", "peat", None]
    table = pd.DataFrame({"depth": np.where(X[:, 0] < 0.3, np.nan, X[:, 0]), "soil": soils})
    kernel = RBF(columns=[Filled("depth", 0.0)]) * Categorical(columns=["soil"])
    model = in_batches(KernelRidge(0.1, kernel=kernel), table, y, range(36, 40))
    assert factorings == [36]
    assert list(model.X_fit_[:, 1]) == soils
    save(model, tmp_path / "model")
    fresh, unseen = clone(model).fit(table, y), table.assign(soil="chalk")
    for each in model, load(tmp_path / "model"):
        assert_same_model(each, fresh, pd.concat([table, unseen]), y)


@pytest.mark.parametrize("rule", ["scale", "median"])
def test_a_width_from_the_data_stays(rule):
    X, y, Z = problem(40)
    X[30:] *= 5
    model = KernelRidge(kernel="rbf", gamma=rule).fit(X[:30], y[:30])
    gamma = model._model.kernel.gamma
    model.partial_fit(X[30:], y[30:])
    assert_close(model.predict(Z), reference.predict(X, y, Z, kernel="rbf", gamma=gamma), y)


@pytest.mark.parametrize("change", [{"alpha": 0.01}, {"fit_intercept": True}])
def test_alpha_and_the_intercept_may_change(change):
    X, y, Z = problem(40)
    model = KernelRidge(kernel="rbf").partial_fit(X[:39], y[:39]).set_params(**change)
    assert_same_model(model.partial_fit(X[39:], y[39:]), clone(model).fit(X, y), Z, y)


@pytest.mark.parametrize("change", [{"gamma": 2}, {"kernel": "poly"}, {"kernel": np.dot}])
def test_a_changed_kernel_is_refused(change):
    X, y, _ = problem(40)
    with pytest.raises(ValueError, match="arguments have changed"):
        KernelRidge(kernel="rbf").fit(X, y).set_params(**change).partial_fit(X, y)


def test_a_precomputed_kernel_has_no_partial_fit():
    assert not hasattr(KernelRidge(kernel="precomputed"), "partial_fit")


def test_a_failed_update_leaves_the_model_as_it_was(monkeypatch):
    X, y, Z = problem(42)
    model = in_batches(KernelRidge(kernel="rbf"), X[:41], y[:41], [40])
    before = model.predict(Z, return_std=True)
    for rows, targets, message in [
        (X[:1] * np.nan, y[:1], "NaN"),
        (X[:1], [np.inf], "infinity"),
        (X[:1, :2], y[:1], "features"),
        (X[:1], [[1.0, 2.0]], "2 targets, but the model has 1"),
        (X[:2], y[:1], "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, targets)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(core, "make_accurate", interrupt)  # which comes after the growth
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(Z[:1], [5.0])
    assert_array_equal(model.predict(Z, return_std=True), before)
    assert_same_model(model.partial_fit(X[41:], y[41:]), clone(model).fit(X, y), Z, y)


def test_copies_files_and_pickles_go_on_apart(tmp_path):
    X, y, Z = problem(45)
    model = in_batches(KernelRidge(0.1, kernel="rbf"), X[:41], y[:41], [40])
    save(model, tmp_path / "model")
    copies = copy.copy(model), pickle.loads(pickle.dumps(model)), load(tmp_path / "model"), model
    for row, each in enumerate(copies, 41):
        each.partial_fit(X[[row]], y[[row]])
    for row, each in enumerate(copies, 41):
        rows = [*range(41), row]
        assert_same_model(each, clone(model).fit(X[rows], y[rows]), Z, y)


def test_a_file_of_version_1_takes_more_rows():
    model = load(ROOT / "tests/fixtures/version1/KernelRidge.npz")
    rows, names = model.X_fit_[:3], getattr(model, "feature_names_in_", None)
    rows = rows if names is None else pd.DataFrame(rows, columns=names)
    before, dual = model.predict(rows), model.dual_coef_
    # Rows that lie on the fitted function do not move it.
    model.partial_fit(rows, before)
    assert_allclose(model.dual_coef_, np.concatenate([dual, 0 * before]), atol=1e-8)
