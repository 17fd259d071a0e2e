import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from slope_reference import covariance, posterior
from threadpoolctl import threadpool_limits

import reference_expressions as expressions
from kernridge import SVR, KernelRidge, load, save
from kernridge import kernels as k
from kernridge._exact import slope_solvers
from kernridge.exceptions import ConvergenceError
from kernridge.kernels._arguments import settle_kernel
from kernridge.kernels._smooth import Functionals

rng = np.random.default_rng(0)
X, Z = rng.normal(size=(29, 3)), rng.normal(size=(7, 3))
J, K = rng.normal(size=(29, 3, 2)), rng.normal(size=(7, 3, 4))
y = 5 + np.sin(X[:, 0]) * X[:, 1] + X[:, 2] ** 2
G = np.column_stack([np.cos(X[:, 0]) * X[:, 1], np.sin(X[:, 0]), 2 * X[:, 2]])
TURNS = [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
KERNELS = [
    k.RBF([1.0, 2.0, 1.5]),
    k.Matern(2.0, nu=1.5),
    k.Matern(2.0, nu=2.5) * k.Linear() + 0.3 * k.RBF(0.8),
    k.Symmetric(k.Matern(2.0, nu=2.5), TURNS),
    k.Symmetric(k.RBF([1.0, 2.0, 3.0]), TURNS) * k.RBF(4.0) + k.Linear(),
]


def with_gaps(values, seed):
    return np.where(np.random.default_rng(seed).random(values.shape) < 0.3, np.nan, values)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("values", "directions", "intercept", "solver"),
    [
        (y, None, False, "cholesky"),
        (with_gaps(y, 1), J, True, "cholesky"),
        (with_gaps(y, 2), None, True, "cg"),
        (None, J, True, "cg"),
    ],
)
def test_a_fit_equals_the_dense_one(kernel, values, directions, intercept, solver):
    slopes = with_gaps(G if directions is None else np.einsum("ij,ijk->ik", G, J), 3)
    weights, noise = np.linspace(0.5, 2, len(X)), np.linspace(1e-3, 1e-2, slopes.shape[1])
    model = KernelRidge(
        1e-3, kernel=kernel, gradient_alpha=noise, fit_intercept=intercept, solver=solver
    )
    model.fit(X, values, weights, gradients=slopes, jacobian=directions)
    observed = np.column_stack([y * np.nan if values is None else values, slopes])
    ridge = np.append(1e-3, noise) / weights[:, None]
    mean, spread, amplitude = posterior(
        kernel, X, directions, observed, ridge, intercept and values is not None, Z, K
    )
    assert model.solver_ == solver
    assert model.numerical_error_ < 1e-8
    assert_allclose(model.amplitude_, amplitude, rtol=1e-7)
    predicted, between = model.predict(Z, return_cov=True)
    gradient, std = model.predict_gradient(Z, return_std=True, jacobian=K)
    assert_allclose(np.column_stack([predicted, gradient]), mean, rtol=0, atol=1e-8)
    assert_allclose(between, amplitude * spread[::5, ::5], rtol=1e-7, atol=1e-8)
    assert_allclose(std**2, amplitude * spread.diagonal().reshape(-1, 5)[:, 1:], rtol=1e-7)
    for parts in model.predict_terms(Z), model.contributions(Z):
        assert_allclose(parts.sum(axis=1) + model.intercept_, predicted, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "kernel", expressions.LEAVES + expressions.SYMMETRIC + expressions.INDEFINITE
)
def test_every_kernels_blocks_equal_its_differences(kernel):
    kernel = kernel * k.RBF(3.0) + kernel
    A, B = expressions.table(26), expressions.table(5, seed=1)
    u, v = (np.random.default_rng(0).normal(size=own.shape) * [1, 1, 1, 0] for own in (A, B))
    settled = settle_kernel(A, None, kernel)

    def functionals(rows, moves):
        moves = settled.by_feature(rows, np.arange(len(rows)), moves)
        weights = np.column_stack([np.full(len(rows), 0.7), moves])
        return Functionals.one_each(settled.points("X", rows), weights)

    stencil = [(0, 0.7), (1e-5, 5e4), (-1e-5, -5e4)]
    expected = sum(
        a * b * expressions.matrix(kernel, A + s * u, B + t * v)
        for s, a in stencil
        for t, b in stencil
    )
    found = settled.smooth.matrix(functionals(A, u), functionals(B, v))
    assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_directions_that_move_nothing_are_left_out():
    directions = J @ np.random.default_rng(1).normal(size=(29, 2, 5))
    slopes = with_gaps(np.einsum("ij,ijk->ik", G, directions) + rng.normal(size=(29, 5)), 0)
    model = KernelRidge(0.01, kernel=KERNELS[0]).fit(X, y, gradients=slopes, jacobian=directions)
    observed = np.column_stack([y, slopes])
    mean = posterior(KERNELS[0], X, directions, observed, np.full((29, 6), 0.01), False, Z, None)[0]
    assert_allclose(model.predict_gradient(Z), mean[:, 1:], rtol=0, atol=1e-8)
    assert model._posterior.size <= 3 * len(X)


def test_the_likelihood_and_the_slope_of_the_error_bar():
    model = KernelRidge(0.01, kernel=KERNELS[0]).fit(X, y, gradients=G)
    A = model.amplitude_ * (covariance(KERNELS[0], X, None, X, None) + 0.01 * np.eye(4 * len(X)))
    seen = np.column_stack([y, G]).ravel()
    expected = -(seen @ np.linalg.solve(A, seen) + np.linalg.slogdet(2 * np.pi * A)[1]) / 2
    assert_allclose(model.log_likelihood_, expected, rtol=1e-10)
    up, down = (model.predict(Z + h * np.eye(3)[0], return_std=True)[1] for h in (1e-5, -1e-5))
    assert_allclose(model.predict_std_gradient(Z)[:, 0], (up - down) / 2e-5, atol=1e-7)


def test_only_the_columns_with_slopes_must_be_smooth():
    kernel = k.RBF(columns=[0]) * k.Laplacian(columns=[1, 2])
    model = KernelRidge(0.0, kernel=kernel).fit(X, y, gradients=G * [1, np.nan, np.nan])
    assert_allclose(model.predict_gradient(X)[:, 0], G[:, 0], atol=1e-8)
    for rough in kernel, "laplacian", "matern12":
        with pytest.raises(ValueError, match=r"too rough.*matern52"):
            KernelRidge(kernel=rough).fit(X, y, gradients=G)


def test_slopes_in_a_date_are_by_the_day():
    days = np.arange(8.0)
    table = pd.DataFrame({"day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"), "kind": "a"})
    kernel = k.RBF(1.5, columns=[k.Days("day")]) * k.Categorical(columns=["kind"])
    slopes = np.column_stack([np.cos(days), days])
    model = KernelRidge(1e-10, kernel=kernel).fit(table, np.sin(days), gradients=slopes)
    assert_allclose(model.predict_gradient(table), slopes * [1, 0], atol=1e-4)


def test_too_little_memory_for_the_matrix_gives_the_same_model():
    rows = np.random.default_rng(0).normal(size=(150, 6))
    data = {"X": rows, "y": np.sin(rows).sum(axis=1), "gradients": np.cos(rows)}
    model = KernelRidge(0.01, kernel=k.Matern(3.0, nu=2.5))
    direct = model.fit(**data).predict(rows / 2)
    model.set_params(memory_limit=3e6)
    with threadpool_limits(1):
        iterated = model.fit(**data).predict(rows / 2)
    assert model.solver_ == "cg"
    assert_allclose(iterated, direct, rtol=0, atol=1e-8)
    assert_array_equal(model.fit(**data).predict(rows / 2), iterated)
    with pytest.raises(ConvergenceError, match="max_iter"):
        model.set_params(max_iter=2).fit(**data)


def test_the_direct_solver_takes_over_from_an_iteration_that_fails(monkeypatch):
    monkeypatch.setattr(slope_solvers, "_FEWEST_STEPS", 0)
    assert KernelRidge(0.01, kernel="rbf").fit(X, y, gradients=G).solver_ == "cholesky"


def test_a_fit_that_misses_the_promise_says_so():
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        KernelRidge(1e-12, kernel=k.RBF(20.0)).fit(X, y, gradients=G)


@pytest.mark.parametrize("kernel", KERNELS[2:4])
def test_files_and_pickles_keep_the_model(kernel, tmp_path):
    model = KernelRidge(0.01, kernel=kernel, fit_intercept=True).fit(X, y, gradients=G)
    expected = model.predict_gradient(Z, return_std=True)
    save(model, tmp_path / "model.npz")
    for copy in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_gradient(Z, return_std=True), expected)
        assert_array_equal(copy.predict(Z), model.predict(Z))


def test_any_regressor_gives_slopes_along_directions():
    model = SVR().fit(X, y)
    expected = np.einsum("ij,ijk->ik", model.predict_gradient(Z), K)
    assert_allclose(model.predict_gradient(Z, jacobian=K), expected)


@pytest.mark.parametrize(
    ("arguments", "data", "words"),
    [
        ({"family": "poisson"}, {}, "family='poisson'"),
        ({"fixed_effects": [0]}, {}, "fixed_effects"),
        ({"solver": "sparse"}, {}, "solver='sparse'"),
        ({"kernel": "sigmoid"}, {}, "positive definite"),
        ({"kernel": lambda a, b: a @ b}, {}, "no known gradient"),
        ({"gradient_alpha": [1, 2]}, {}, "gradient_alpha"),
        ({}, {"y": G}, "one target"),
        ({}, {"gradients": G[:, :2]}, "shape of X"),
        ({}, {"gradients": G * np.inf}, "infinity"),
        ({}, {"gradients": G * np.nan, "y": None}, "no value"),
        ({}, {"gradients": None, "jacobian": J}, "needs gradients"),
        ({}, {"jacobian": J}, "one slope for each"),
        ({}, {"gradients": G[:, :2], "jacobian": J * np.nan}, "jacobian contains NaN"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(arguments, data, words):
    with pytest.raises(ValueError, match=words):
        KernelRidge(**{"kernel": "rbf"} | arguments).fit(X, **{"y": y, "gradients": G} | data)


def test_a_model_of_slopes_takes_no_more_rows():
    with pytest.raises(ValueError, match="partial_fit"):
        KernelRidge(kernel="rbf").fit(X, y, gradients=G).partial_fit(X, y)


@pytest.mark.parametrize("inner", [k.RBF(), k.RBF([1.0, 2.0, 3.0]), k.RBF(columns=[0, 1])])
def test_permuting_the_columns_changes_no_prediction(inner):
    model = KernelRidge(0.1, kernel=k.Symmetric(inner, TURNS)).fit(X, y)
    assert_allclose(model.predict(Z[:, TURNS[1]]), model.predict(Z), rtol=1e-12)


def test_exchanged_columns_keep_one_length():
    kernel = k.Symmetric(2 * k.RBF([1.0, 3.0, 1.0]), [[0, 1, 2], [2, 1, 0]])
    assert kernel.kernel == 2 * k.RBF([1.0, 3.0, 1.0])
    moved = kernel.with_theta(np.log([2, 4, 5]))
    assert_allclose(moved.kernel.k2.length_scale, [4, 5, 4])
    assert_allclose(moved(X, Z), expressions.matrix(moved, X, Z), rtol=1e-13)


@pytest.mark.parametrize(
    ("orders", "words"),
    [
        ([[0, 0, 1]], "every column's position once"),
        ([[0, 1], [0]], "every column's position once"),
        (TURNS[:2], r"group.*\[2, 0, 1\]"),
        (TURNS * 2, "twice"),
        ([[0, 1], [1, 0]], "2 columns, but is given 3"),
    ],
)
def test_bad_permutations(orders, words):
    with pytest.raises(ValueError, match=words):
        k.Symmetric(k.RBF(), orders)(X)
