"""The products (∂K/∂θ)·c, against differences of the kernel matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from kernridge.kernels import (
    RBF,
    Categorical,
    Constant,
    Laplacian,
    Linear,
    Mapped,
    Matern,
    Periodic,
    Polynomial,
    RationalQuadratic,
)
from kernridge.kernels._products import derivative_products
from kernridge.kernels._settled import SettledKernel

MAP = np.array([[1, 0.3, -0.2], [0.1, 0.5, 0.8]])
KERNELS = {
    "constant": Constant(2.0),
    "shared length": Matern(1.5, nu=0.5),
    "own lengths": Matern(np.linspace(1, 3, 6), nu=2.5) * Categorical([0.4], columns=[5]),
    "additive": (1 + 0.3 * Laplacian(2.0, columns=[0])) * (1 + 0.2 * RBF(columns=[1])),
    "cycle": Periodic(1.2, 0.7, columns=[0]) * RBF(3.0) + 0.1 * Linear(),
    "shapes": RationalQuadratic(2.0, 0.7) + 0.01 * Polynomial(2, 0.5, 2.0),
    "metric": Mapped(Matern([1.0, 2.0]) + 0.5 * RBF(0.7), MAP, columns=[0, 2, 3]) + Laplacian(4.0),
    "another map": Mapped(Linear(), MAP, columns=[0, 2, 3]),
}


def products(kernel, X, c):
    settled = SettledKernel(kernel, X.shape[1])
    return derivative_products(settled, X, settled.features.of(X), c)


def rows(count):
    rng = np.random.default_rng(0)
    return np.c_[rng.normal(size=(count, 5)), rng.integers(3, size=count)], rng.normal(size=count)


@pytest.mark.parametrize("count", [1, 49, 130])
@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_products_equal_differences(kernel, count):
    (X, c), theta = rows(count), kernel.theta
    expected = [
        (kernel.with_theta(theta + step)(X) - kernel.with_theta(theta - step)(X)) @ c / 2e-6
        for step in 1e-6 * np.eye(len(theta))
    ]
    assert_allclose(products(kernel, X, c), np.transpose(expected), atol=1e-6)


def test_bits_do_not_depend_on_the_threads():
    found = []
    for threads in 1, 3:
        with threadpool_limits(threads, "openmp"):
            found.append(products(KERNELS["metric"], *rows(700)))
    assert_array_equal(*found)
