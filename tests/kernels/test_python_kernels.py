"""Kernels that users write: subclasses, functions, and scikit-learn's without a translation."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.gaussian_process import kernels as sk

import kernridge as kr
from kernridge._runtime.loader import core
from kernridge.kernels import (
    RBF,
    Categorical,
    Function,
    Kernel,
    Linear,
    Mapped,
    Polynomial,
    Sigmoid,
    WhiteNoise,
)
from kernridge.kernels._arguments import settle_kernel
from kernridge.kernels._products import derivative_products

rng = np.random.default_rng(0)
X, Z = rng.normal(size=(70, 3)), rng.normal(size=(9, 3))
y = np.sin(X[:, 0]) + X[:, 1]


def squares(A, B, length=1.0):
    return cdist(A / length, B / length, "sqeuclidean")


def cauchy(A, B, width=1.0):
    return 1 / (1 + squares(A, B, width))


def rbf(A, B, length):
    return np.exp(-squares(A, B, length) / 2)


def on_rows(a, b, rate=0.5, power=2):
    return np.exp(-rate * (np.abs(a - b) ** power).sum())


@dataclass(frozen=True)
class Cauchy(Kernel):
    width: float = 1.0
    columns: list | None = None
    width_bounds: tuple | None = None

    def evaluate(self, X, Z):
        return cauchy(X, Z, np.asarray(self.width))


class Rate(Kernel):
    def __init__(self, length=1.0, power=2):
        self.length, self.power, self.rate = length, power, 0.5 / length**2

    def evaluate(self, X, Z):
        X *= self.rate**0.5  # its own copy
        return np.exp(-(squares(X, Z * self.rate**0.5) ** (self.power / 2)))


class Lifted(RBF):
    def __init__(self, lift=1.0, **others):
        super().__init__(**others)
        self.lift = lift

    def evaluate(self, X, Z):
        return self.lift + super().evaluate(X, Z)


class Squared(Linear):
    def evaluate(self, X, Z):
        return super().evaluate(X, Z) ** 2


class Doubled(Polynomial):
    def evaluate(self, X, Z):
        return 2 * super().evaluate(X, Z)


# Each kernel, its free parameters, and its matrix as a function of those.
CASES = {
    "dataclass": (
        Cauchy([1, 2], [2, 0]),
        [1, 2],
        lambda A, B, p: cauchy(A[:, [2, 0]], B[:, [2, 0]], p),
    ),
    "constructor": (Rate(2), [2], rbf),
    "built-in base": (
        Lifted(0.5, length_scale=2.0, columns=[1]),
        [0.5, 2],
        lambda A, B, p: p[0] + rbf(A[:, 1:2], B[:, 1:2], p[1]),
    ),
    "linear base": (Squared(), [], lambda A, B, p: (A @ B.T) ** 2),
    "polynomial base": (Doubled(2), [1, 1], lambda A, B, p: 2 * (p[0] * A @ B.T + p[1]) ** 2),
    "expression": (
        RBF(2.0) * (Linear(columns=[0]) + 3 * Cauchy(1.5) + 1) + RBF([1.0, 2.0], columns=[1, 2]),
        [2, 3, 1.5, 1, 1, 2],
        lambda A, B, p: (
            rbf(A, B, p[0]) * (A[:, :1] @ B[:, :1].T + p[1] * cauchy(A, B, p[2]) + p[3])
            + rbf(A[:, 1:], B[:, 1:], p[4:])
        ),
    ),
    "mapped": (
        Mapped(Cauchy(2.0), [[1.0, -1.0, 0.5]], matrix_bounds="fixed"),
        [2],
        lambda A, B, p: cauchy(A @ [[1], [-1], [0.5]], B @ [[1], [-1], [0.5]], p[0]),
    ),
    "block function": (
        cauchy * RBF(2.0),
        [1, 2],
        lambda A, B, p: cauchy(A, B, p[0]) * rbf(A, B, p[1]),
    ),
    "scikit-learn": (
        2 * sk.Matern([1.0, 2.0, 3.0], nu=np.inf) ** 0.5 + RBF(3.0),
        [2, 1, 2, 3, 3],
        lambda A, B, p: p[0] * rbf(A, B, p[1:4]) ** 0.5 + rbf(A, B, p[4]),
    ),
}
every_case = pytest.mark.parametrize(("kernel", "values", "formula"), CASES.values(), ids=CASES)


def close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@every_case
def test_values_and_derivatives(kernel, values, formula):
    settled, values = settle_kernel(X, None, kernel), np.array(values, float)
    points, K = settled.points("X", X), formula(X, X, values)
    close(np.exp(settled.expression.theta), values)
    close(settled.matrix(points, points), K)
    close(settled.diagonal(points), K.diagonal())
    close(settled.product(points[:5], points, X), K[:5] @ X)
    assert settled.is_definite
    assert len(settled.parameter_runs) == len(list(settled.expression._free_parameters()))

    steps = np.exp(1e-5 * np.eye(len(values)))
    slopes = [(formula(X, X, values * s) - formula(X, X, values / s)) / 2e-5 for s in steps]
    found = settled.derivatives(X, points, np.outer(y, y), X, 2 * X)
    close(found, [((np.outer(y, y) + 2 * X @ X.T) * slope).sum() for slope in slopes], 1e-6)
    close(derivative_products(settled, X, points, y).T, np.reshape(slopes, (-1, 70, 70)) @ y, 1e-6)


@every_case
def test_a_fit_with_error_bars_survives_clone_and_pickle(kernel, values, formula):
    model = pickle.loads(pickle.dumps(clone(kr.KernelRidge(0.1, kernel=kernel)).fit(X, y)))
    values = np.array(values, float)
    gains = np.linalg.solve(formula(X, X, values) + 0.1 * np.eye(70), formula(X, Z, values))
    mean, std = model.predict(Z, return_std=True)
    close(mean, y @ gains)
    variances = np.diagonal(formula(Z, Z, values) - formula(Z, X, values) @ gains)
    close(std**2, model.amplitude_ * variances, 1e-7)
    close(model.predict_terms(Z).sum(axis=1), mean)


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (lambda k: kr.KernelRidgeClassifier(kernel=k), "decision_function"),
        (lambda k: kr.NystroemRidge(0.1, kernel=k, n_centers=70), "predict"),
        (lambda k: kr.SVR(kernel=k, tol=1e-9), "predict"),
        (lambda k: kr.KernelPCA(2, kernel=k), "transform"),
    ],
)
def test_estimators_agree_with_the_built_in_kernel(make, method):
    def results(first):
        table = pd.DataFrame(X, columns=[*"abc"]).assign(kind=np.where(X[:, 2] > 0, "p", "q"))
        model = make(first * Categorical(columns=["kind"]) + Linear(columns=["c"]))
        return getattr(model.fit(table, 1.0 * (y > 0)), method)(table[:9])

    mine = Function(rbf, columns=["a", "b"], length=0.5)
    close(results(mine), results(RBF(0.5, columns=["a", "b"])), 1e-6)


def test_dask_sparse_rows_and_partial_fit():
    array = pytest.importorskip("dask.array")
    kernel = Cauchy(2.0) + RBF()
    expected = kr.KernelRidge(kernel=kernel).fit(X, y).predict(Z)
    model = kr.KernelRidge(kernel=kernel).fit(sparse.csr_array(X), y)
    close(model.predict(Z), expected)
    model.fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])
    close(model.predict(array.from_array(Z, (5, 3))).compute(), expected)
    with pytest.raises(ValueError, match="have changed"):
        model.set_params(kernel=clone(kernel), kernel__k1__width=3.0).partial_fit(X, y)
    model = kr.NystroemRidge(1.0, kernel=kernel, n_centers=70, fit_intercept=False)
    model.fit(array.from_array(X, (35, 3)), array.from_array(y, 35))
    close(model.predict(Z), expected, 1e-6)


def test_a_function_of_rows_has_its_float_arguments_tuned():
    alone = settle_kernel(X, None, on_rows, kernel_params={"rate": 2}).expression
    assert alone.with_theta([0.0]).arguments == {"rate": 1.0}
    close((on_rows + RBF())(Z), 2 * rbf(Z, Z, 1))
    fixed = Function(on_rows, rate=0.125, rate_bounds="fixed")
    assert len(fixed.theta) == 0
    close(fixed(Z), rbf(Z, Z, 2))
    assert repr(clone(Function(on_rows)).set_params(rate=3.0)) == "Function(on_rows, rate=3)"


def test_bounds_hold_and_the_derivative_at_one_is_right():
    kernel = Cauchy(2.0, width_bounds=(1, 2))
    close(np.exp(kernel.bounds), [[1, 2]])
    assert kernel.with_theta([5.0]) == kernel
    found = derivative_products(settle_kernel(X, None, kernel), X, X, y)[:, 0]
    close(found, 2 * squares(X, X, 2) * cauchy(X, X, 2) ** 2 @ y, 1e-3)
    foreign = sk.Matern(2.0, (0.5, 4), nu=0.7) + sk.Matern(1.0, "fixed", nu=0.9)
    close(settle_kernel(X, None, foreign).expression.bounds, foreign.bounds)


def test_noise_and_its_derivatives():
    inside = settle_kernel(X, None, (sk.RBF() + sk.WhiteKernel(3.0)) ** 0.5)
    close([inside.noise, *inside.noise_derivatives()], [1, 0, 0.75], 1e-7)
    beside = settle_kernel(X, None, Cauchy() + 2 * WhiteNoise(0.25))
    close([beside.noise, *beside.noise_derivatives()], [0.5, 0, 0.5, 0.5])


def test_what_a_search_asks_of_it():
    kernel = Function(rbf, columns=[0, 1], length=np.array([0.1, 50])) * RBF(2.0, columns=[2])
    settled = settle_kernel(X, None, kernel)
    close(settled.column_scales(X), 0.5**0.5 / np.array([0.1, 50, 2]))
    close(kernel._reading(lambda column: 2 - column)(X[:, ::-1]), kernel(X))
    inverse = core.steering_inverse(settle_kernel(X, None, RBF()).native, X, np.ones(70), X, False)
    both = (settled.derivatives(X, X, M, X, X) for M in (inverse[2], inverse[2].dense()))
    close(*both)
    close(Lifted(length_scale=2.0)._widened(3).theta, np.log([1, 6]))
    assert (Lifted()._variance, (2 * Lifted())._words) == (None, "Lifted")
    assert not settle_kernel(X, None, Cauchy() + Sigmoid()).is_definite


def test_what_cannot_work_is_refused_by_name(tmp_path):
    model = kr.KernelRidge(kernel=RBF() + Lifted()).fit(X, y)
    for refused in (
        lambda: kr.save(model, tmp_path / "model.npz"),
        lambda: model.predict_gradient(Z),
        lambda: kr.RandomFeatureRidge(1.0, kernel=model.kernel).fit(X, y),
    ):
        with pytest.raises(ValueError, match="Lifted"):
            refused()


def one(X, Z, *_):
    return np.ones((2, 2))


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (Kernel, {}, "must define evaluate"),
        (RBF, {"__call__": one}, "must define evaluate"),
        (Kernel, {"evaluate": one}, r"shape \(70, 70\)"),
        (Kernel, {"evaluate": lambda _, X, Z: X @ Z.T * np.nan}, "NaN"),
        (Kernel, {"evaluate": one, "__init__": lambda _, width=1.0: None}, "self.width"),
        (Kernel, {"evaluate": one, "__init__": lambda _, theta=1.0: None}, "Rename"),
    ],
)
def test_mistakes_are_named(base, members, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kr.KernelRidge(kernel=type("Mine", (base,), members)()).fit(X, y)
