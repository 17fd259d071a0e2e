"""The covariance among levels. Its values and gradients are among the conformance tests."""

import numpy as np
import pandas as pd
import pytest

import reference_expressions as expressions
from kernridge import KernelRidge, KernelRidgeCV
from kernridge.kernels import RBF, Coregional, Mapped
from kernridge.kernels._products import derivative_products
from kernridge.kernels._settled import SettledKernel

B = np.array([[1.0, -0.8, 0.3], [-0.8, 2.0, 0.1], [0.3, 0.1, 0.5]])
AMONG = Coregional(np.linalg.cholesky(B), levels=[1, 2, 3], columns=[3])


def test_any_theta_is_a_covariance_with_that_theta():
    theta = np.random.default_rng(0).normal(0, 3, 6)
    moved = AMONG.with_theta(theta)
    np.testing.assert_allclose(moved.theta, theta, rtol=1e-12)
    covariance = moved.covariance
    np.testing.assert_allclose(covariance.diagonal(), np.exp(2 * theta[:3]))
    assert covariance[0, 1] / np.exp(theta[:2].sum()) == pytest.approx(np.tanh(theta[3]))


def test_derivative_products_equal_differences_of_the_reference():
    X, c = expressions.table(30), np.random.default_rng(1).standard_normal(30)
    kernel = AMONG * RBF(1.0, columns=[0]) + expressions.LEAVES[-4] * RBF(2.0, columns=[1, 2])
    settled, theta = SettledKernel(kernel, 4), kernel.theta
    steps = 1e-5 * np.eye(len(theta))
    up, down = (
        np.column_stack([expressions.matrix(kernel.with_theta(t), X, X) @ c for t in ends])
        for ends in (theta + steps, theta - steps)
    )
    found = derivative_products(settled, X, settled.features.of(X), c)
    np.testing.assert_allclose(found, (up - down) / 2e-5, atol=1e-7)


@pytest.mark.parametrize("solver", ["cholesky", "crossed"])
def test_a_given_covariance_gives_dense_cokriging(solver):
    rng = np.random.default_rng(2)
    sites, Z = rng.uniform(0.1, 2, (40, 3)), expressions.table(9, seed=3)
    X = np.column_stack([sites.repeat(3, axis=0), np.tile([1, 2, 3], 40)])[:-7]
    y = rng.standard_normal(len(X))
    kernel = AMONG * Mapped(RBF(), np.eye(3), columns=[0, 1, 2])

    def K(A, C):
        among = B[np.ix_(A[:, 3].astype(int) - 1, C[:, 3].astype(int) - 1)]
        return among * np.exp(-((A[:, None, :3] - C[:, :3]) ** 2).sum(axis=2) / 2)

    model = KernelRidge(0.1, kernel=kernel, solver=solver).fit(X, y)
    expected = K(Z, X) @ np.linalg.solve(K(X, X) + 0.1 * np.eye(len(X)), y)
    np.testing.assert_allclose(model.predict(Z), expected, atol=1e-8)


def test_levels_and_their_covariance_are_learnt_from_a_long_table():
    rng = np.random.default_rng(4)
    x, metal = rng.uniform(0, 30, 160), rng.choice(["Zn", "Cd"], 160)
    y = np.where(metal == "Zn", -3, 1) * np.sin(x) + 0.1 * rng.standard_normal(160)
    X = pd.DataFrame({"x": x, "metal": metal})
    model = KernelRidgeCV(kernel=RBF(columns=["x"]) * Coregional(columns=["metal"])).fit(X, y)
    assert model.kernel_.k2.levels == ["Cd", "Zn"]
    covariance = model.output_covariance_
    np.testing.assert_allclose(covariance / covariance[0, 0], [[1, -3], [-3, 9]], rtol=0.1)
    assert model.predict(X[:1].assign(metal="Pb"), return_std=True)[1] > 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factor": B, "levels": [1, 2, 3]}, "cholesky"),
        ({"factor": np.eye(2)}, "needs levels"),
        ({"levels": [1, 1]}, "different"),
        ({"factor_bounds": (0, 1)}, "independent"),
        ({"columns": None}, "one column"),
    ],
)
def test_bad_arguments_name_their_cure(arguments, message):
    with pytest.raises(ValueError, match=message):
        Coregional(**{"columns": [0]} | arguments)
