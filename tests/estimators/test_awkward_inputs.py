"""Inputs on which a textbook implementation is silently wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import reference
from kernridge import KernelRidge
from support import assert_close, problem

every_solver = pytest.mark.parametrize("solver", ["cholesky", "mixed", "cg"])


def check_against_long_double(X, y, Z, solver, **arguments):
    predicted = KernelRidge(solver=solver, **arguments).fit(X, y).predict(Z)
    assert_close(predicted, reference.precise_predict(X, y, Z, **arguments), y, 1e-8)


@every_solver
def test_timestamps(solver):
    u = np.random.default_rng(0).uniform(0, 40, (250, 1))
    x, y = 1.7e9 + 60 * u, np.sin(u[:200, 0])
    check_against_long_double(
        x[:200], y, x[200:], solver, alpha=0.01, kernel="rbf", length_scale=60
    )


@every_solver
@pytest.mark.parametrize("features", [3, 17, 300])
def test_distant_clusters(solver, features):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(120, features))
    X, y = noise + 1e6 * rng.choice([-1, 1], (120, 1)), np.sin(noise[:100, 0])
    check_against_long_double(
        X[:100], y, X[100:], solver, alpha=1e-3, kernel="rbf", gamma=1 / features
    )


@pytest.mark.parametrize("features", [3, 30])
def test_a_large_constant_column_changes_nothing(features):
    X, y, Z = problem(100, features)
    model = KernelRidge(0.01, kernel="rbf", gamma=0.3)
    expected = model.fit(X, y).predict(Z)
    X, Z = (np.insert(a, 1, 1.7e9, axis=1) for a in (X, Z))
    assert_close(model.fit(X, y).predict(Z), expected, y)


@every_solver
@pytest.mark.parametrize("features", [3, 30])
def test_a_huge_gamma_keeps_the_diagonal(solver, features):
    X, y, _ = problem(100, features)
    assert_close(
        KernelRidge(kernel="rbf", gamma=1e15, solver=solver).fit(X, y).predict(X), y / 2, y
    )


@pytest.mark.parametrize(("alpha", "offset"), [(1e-6, 0), (1, 1e8)])
def test_float32_gives_the_float64_answer(alpha, offset):
    X, y, Z = problem(200)
    X, Z = X.astype(np.float32), Z.astype(np.float32)
    model = KernelRidge(alpha, kernel="rbf")
    expected = model.fit(X.astype(float), y + offset).predict(Z.astype(float))
    assert_array_equal(model.fit(X, y + offset).predict(Z), expected)


def test_repeated_rows_without_ridge_give_their_mean():
    X, y, _ = problem(40, targets=2)
    model = KernelRidge(0, kernel="rbf", gamma=3).fit(np.vstack([X, X]), y.T.ravel())
    assert_close(model.predict(X), y.mean(axis=1), y[:, 0])


def test_linear_kernel_without_ridge_is_least_squares():
    X, y, Z = problem(500, 5)
    assert_close(KernelRidge(0).fit(X, y).predict(Z), Z @ np.linalg.lstsq(X, y, rcond=None)[0], y)


@pytest.mark.parametrize("solver", ["auto", "mixed", "cg"])
def test_hopeless_conditioning_is_named(solver):
    years = np.random.default_rng(0).uniform(1990, 2020, (200, 1))
    with pytest.raises(np.linalg.LinAlgError, match=r"ill-conditioned.*Raise alpha, standardise"):
        KernelRidge(1e-40, kernel="rbf", gamma=1e-14, solver=solver).fit(
            years, np.sin(years[:, 0] / 5)
        )


@pytest.mark.parametrize("rows", [17, 300])
def test_an_indefinite_kernel_is_solved(rows):
    X, y, Z = problem(rows, targets=2)
    arguments = {"alpha": [0.01, 0.02], "kernel": "sigmoid", "gamma": 0.5, "coef0": -1}
    assert np.linalg.eigvalsh(reference.kernel(X, X, "sigmoid", 0.5, coef0=-1))[0] < -0.02
    model = KernelRidge(**arguments).fit(X, y)
    assert model.solver_ == "lu"
    assert_close(model.predict(Z), reference.precise_predict(X, y, Z, **arguments), y)


@pytest.mark.parametrize("rows", [1, 25])
def test_overflow_is_named(rows):
    X, y, Z = problem()
    with pytest.raises(ValueError, match="overflow"):
        KernelRidge(kernel="poly").fit(X, y).predict(Z[:rows] * 1e200)
    with pytest.raises(ValueError, match="overflow"):
        KernelRidge().fit(X, y * 1e200).predict(Z[:rows] * 1e200)


@pytest.mark.parametrize("solver", ["auto", "mixed", "cg"])
@pytest.mark.parametrize("name", ["poly", "linear"])
def test_overflow_at_fit_is_named(name, solver):
    X, y, _ = problem()
    with pytest.raises(ValueError, match="overflow"):
        KernelRidge(kernel=name, solver=solver).fit(X * 1e200, y)


def test_too_few_alphas():
    with pytest.raises(ValueError, match="alpha has 2 values, but there are 3 targets"):
        KernelRidge([1, 2]).fit(*problem(targets=3)[:2])


def test_later_changes_do_not_reach_the_model():
    X, y, Z = problem()
    lengths = np.ones(3)
    model = KernelRidge(kernel="rbf", length_scale=lengths).fit(X, y)
    before = model.predict(Z)
    for array in X, y, lengths:
        array *= 2
    model.set_params(gamma=50, kernel="poly", fit_intercept=True)
    assert_array_equal(model.predict(Z), before)


def test_kernel_params_with_a_named_kernel():
    with pytest.raises(ValueError, match="kernel_params"):
        KernelRidge(kernel="rbf", kernel_params={"gamma": 50}).fit(*problem()[:2])


def test_chi2_with_the_default_gamma():
    X, y, Z = problem()
    predicted = KernelRidge(kernel="chi2").fit(X, y).predict(Z)
    assert_close(predicted, reference.predict(X, y, Z, kernel="chi2", gamma=1 / 3), y)


def test_a_precomputed_matrix_must_be_symmetric_up_to_rounding():
    X, y, _ = problem(150)
    K = reference.kernel(X, X, "rbf")
    K[3, 140] += 1e-15
    model = KernelRidge(kernel="precomputed")
    assert_close(model.fit(K, y).predict(K), reference.predict(X, y, X, kernel="rbf"), y)
    K[3, 140] += 0.01
    with pytest.raises(ValueError, match="not symmetric"):
        model.fit(K, y)


def test_float32_rounding_in_a_precomputed_matrix_is_averaged():
    X, y, _ = problem(150)
    noise = 1 + 1e-7 * np.random.default_rng(0).normal(size=(150, 150))
    K = (reference.kernel(X, X, "rbf") * noise).astype(np.float32)
    mean = (K.astype(float) + K.T) / 2
    model = KernelRidge(1e-4, kernel="precomputed").fit(K, y)
    assert_close(model.predict(mean), mean @ reference.fit(mean, y, 1e-4)[0], y)


DAYS = np.datetime64("2024-01-01", "us") + np.arange(5) * np.timedelta64(1, "D")


@pytest.mark.parametrize(
    "X",
    [
        DAYS[:, None],
        (DAYS - DAYS[0])[:, None],
        np.append(DAYS[:4], np.datetime64("NaT"))[:, None],
        [[day] for day in DAYS],
        [[day, 1.0] for day in DAYS.astype("datetime64[ns]")],
        pd.DataFrame(DAYS),
        pd.DataFrame(pd.Series(DAYS).dt.tz_localize("UTC")),
        pd.DataFrame(pd.Series(DAYS).dt.date),
        pd.DataFrame(pd.Series(DAYS).astype("category")),
    ],
)
def test_datetimes_are_refused_with_the_conversion(X):
    with pytest.raises(ValueError, match=r"(datetime|timedelta) values.*pd\.Timedelta"):
        KernelRidge().fit(X, np.arange(5))
    with pytest.raises(ValueError, match=r"(datetime|timedelta) values.*pd\.Timedelta"):
        KernelRidge().fit(np.ones(np.shape(X)), np.arange(5)).predict(X)


@pytest.mark.parametrize("argument", ["X", "y", "sample_weight"])
def test_masked_values_are_refused_with_the_conversion(argument):
    X, y, _ = problem()
    arguments = {"X": X, "y": y, "sample_weight": X[:, 0]}
    arguments[argument] = np.ma.masked_greater(arguments[argument], 1.0)
    with pytest.raises(ValueError, match=rf"{argument} has masked.*filled"):
        KernelRidge().fit(**arguments)


def test_a_negative_weight():
    X, y, _ = problem()
    with pytest.raises(ValueError, match="sample_weight"):
        KernelRidge().fit(X, y, np.append(np.ones(59), -1))


@pytest.mark.parametrize("solver", ["auto", "mixed", "cg"])
@pytest.mark.parametrize("name", ["rbf", "linear"])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("weight", [1e16, 1e-320])
def test_one_extreme_weight(solver, name, fit_intercept, weight):
    X, y, Z = problem()
    weights = np.insert(np.ones(59), 30, weight)
    model = KernelRidge(0.1, kernel=name, fit_intercept=fit_intercept, solver=solver)
    expected = reference.precise_predict(
        X, y, Z, alpha=0.1, weights=weights, fit_intercept=fit_intercept, kernel=name
    )
    assert_close(model.fit(X, y, weights).predict(Z), expected, y)
