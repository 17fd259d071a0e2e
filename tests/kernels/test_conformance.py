"""What must hold for every kernel, and for random expressions of them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import reference
from kernridge import KernelRidge, kernel_matrix, kernels, load, save
from kernridge.kernels._arguments import settle_kernel
from reference_expressions import INDEFINITE, LEAVES, SYMMETRIC, matrix, random_expression, table

RANDOM = [random_expression(np.random.default_rng(seed), 2 + seed % 2) for seed in range(25)]
X, Z = table(53), table(30, seed=1)
y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 3]
every_kernel = pytest.mark.parametrize("kernel", LEAVES + SYMMETRIC + INDEFINITE + RANDOM)


def assert_same(actual, expected, tolerance=1e-13):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


def test_every_public_kernel_is_covered():
    classes = [getattr(kernels, name) for name in kernels.__all__]
    covered = {
        type(own) for kernel in SYMMETRIC + INDEFINITE + RANDOM + LEAVES for own in kernel._walk()
    }
    missing = {kind for kind in classes if issubclass(kind, kernels.Kernel)} - covered
    # WhiteNoise is in test_expressions, and the other two in test_python_kernels.
    assert missing == {kernels.Kernel, kernels.Function, kernels.WhiteNoise}


@every_kernel
def test_values(kernel):
    assert_same(kernel_matrix(Z, X, kernel), matrix(kernel, Z, X))


@every_kernel
def test_definiteness(kernel):
    values = np.linalg.eigvalsh(kernel(X))
    assert settle_kernel(X, None, kernel).is_definite == (values[0] > -1e-13 * values[-1])


@every_kernel
@pytest.mark.parametrize("rows", [2, 30])
def test_the_fused_product_and_the_diagonal(kernel, rows):
    settled = settle_kernel(X, None, kernel)
    left, right = settled.points("X", Z[:rows]), settled.points("X", X)
    assert_same(settled.product(left, right, X), matrix(kernel, Z[:rows], X) @ X)
    assert_same(settled.diagonal(right), matrix(kernel, X, X).diagonal())


@every_kernel
def test_parameter_gradients(kernel):
    rng = np.random.default_rng(0)
    M, left, right = rng.normal(size=(53, 53)), *rng.normal(size=(2, 53, 2))
    settled = settle_kernel(X, None, kernel)
    gradient = settled.derivatives(X, settled.points("X", X), M, left, right)
    assert len(gradient) == len(kernel.theta) == len(kernel.bounds)

    def total(theta):
        return np.vdot(M + left @ right.T, matrix(kernel.with_theta(theta), X, X))

    if len(gradient):
        assert_same(gradient, reference.finite_differences(total, kernel.theta, 1e-6), 1e-6)


@every_kernel
def test_fit_terms_and_input_gradients(kernel):
    model = KernelRidge(0.7, kernel=kernel, fit_intercept=True).fit(X, y)
    c, b = reference.fit(matrix(kernel, X, X), y, 0.7, fit_intercept=True)
    assert_same(model.predict(Z), matrix(kernel, Z, X) @ c + b, 1e-9)
    terms = np.column_stack([matrix(term, Z, X) @ c for term in kernel.terms])
    assert_same(model.predict_terms(Z), terms, 1e-8)
    assert_array_equal(model.X_fit_, X)

    def along_numbers(numbers):
        return matrix(kernel, np.column_stack([numbers, Z[:, 3]]), X) @ c

    slopes = reference.finite_differences(along_numbers, Z[:, :3], 1e-6).T
    assert_same(model.predict_gradient(Z)[:, :3], slopes, 1e-6)


@every_kernel
def test_copies_and_files(kernel, tmp_path):
    for copy in clone(kernel), pickle.loads(pickle.dumps(kernel)):
        assert copy == kernel
        assert copy is not kernel
    assert_allclose(kernel.with_theta(kernel.theta).theta, kernel.theta, atol=1e-14)
    model = KernelRidge(0.7, kernel=kernel).fit(X, y)
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert loaded.kernel == kernel
    assert_array_equal(loaded.predict(Z), model.predict(Z))
    assert_array_equal(loaded.predict_terms(Z), model.predict_terms(Z))
