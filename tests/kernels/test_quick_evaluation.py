"""The core's quicker ways to evaluate the expressions that a search chooses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference_expressions
from kernridge import KernelRidge
from kernridge.kernels import RBF, Categorical, Laplacian, Linear, Matern, Periodic


@pytest.mark.parametrize("origin", [0.0, 1e9])
@pytest.mark.parametrize("width", [3, 4, 16, 17, 32, 33])
@pytest.mark.parametrize("stretch", [1.0, 8.0, 1e7])
def test_points_near_and_far_from_the_centre(origin, width, stretch):
    """Only near ones are scaled before they are subtracted. Close pairs show any lost digits."""
    rng = np.random.default_rng(0)
    lengths = rng.uniform(1, 3, width)
    X = rng.normal(size=(400, width))
    X[250:, 0] *= stretch
    X = origin + (X + 0.1 * rng.normal(size=(2, *X.shape))).swapaxes(0, 1).reshape(-1, width)
    r = np.linalg.norm((X[:, None] - X[::3]) / lengths, axis=-1)
    assert_allclose(Matern(lengths, nu=0.5)(X, X[::3]), np.exp(-r), rtol=0, atol=5e-15)


def test_products_that_share_an_exponent():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(250, 2)), rng.integers(0, 3, (250, 2))]
    smooth, rough = Matern([1.0, 2.0], columns=[0, 1]), Laplacian(2.0, columns=[0, 1])
    levels, same = Categorical([0.9, 0.0], columns=[2, 3]), Categorical(0.5, columns=[2])
    wide, cycle = RBF(3.0, columns=[0, 1]), Periodic(1.0, 2.0, columns=[0])
    for kernel in [
        smooth * levels + 0.3 * levels * rough + 2 * wide * same + Linear(columns=[0]) * levels,
        (2 + 3 * smooth * same) * (wide * cycle) * (1 + rough * levels),
        wide * wide + smooth * (1 + same) + (1 + smooth) * levels,
    ]:
        expected = reference_expressions.matrix(kernel, X, X[:77])
        assert_allclose(kernel(X, X[:77]), expected, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("rows", [1, 63, 65, 900])
def test_a_few_rows_are_predicted_as_many_are(rows):
    X = reference_expressions.table(rows + 9)
    y = np.random.default_rng(0).normal(size=(rows, 2))
    for kernel in reference_expressions.LEAVES[:: 1 if rows < 100 else 5]:
        model = KernelRidge(1.0, kernel=kernel).fit(X[:rows], y)
        expected = reference_expressions.matrix(kernel, X[rows:], X[:rows]) @ model.dual_coef_
        for count in 1, 8, 9:
            assert_allclose(model.predict(X[rows:][:count]), expected[:count], atol=1e-10)
