"""Terms of one column, which the core evaluates together and without an exponential each."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernridge.kernels import RBF, Categorical, Laplacian, Matern


@pytest.mark.parametrize("origin", [0.0, 1e9])
@pytest.mark.parametrize("length", [1e-150, 1e-3, 0.1, 0.3, 5.0, 1e6, 1e150])
def test_sums_and_products_of_single_columns(length, origin):
    """With lengths near 0.1, only some points are near enough to the centre to be split."""
    rng = np.random.default_rng(0)
    X = np.c_[origin + np.sort(rng.normal(size=(131, 3)), axis=0), rng.integers(0, 3, (131, 2))]
    gaps = np.abs(X[:, None] - X[:77])
    r = np.minimum(np.moveaxis(gaps[..., :3], -1, 0) / length * np.sqrt([[[1]], [[3]], [[5]]]), 1e3)
    first, second, third = np.exp(-r) * [1 + 0 * r[0], 1 + r[1], 1 + r[2] + r[2] ** 2 / 3]
    fourth, fifth = np.where(gaps[..., 3] > 0, 0.3, 1), np.where(gaps[..., 4] > 0, 0.0, 1)
    smooth = np.exp(-(gaps[..., :2] ** 2).sum(axis=-1) / 2)

    a, b = Laplacian(length, columns=[0]), Matern(length, nu=1.5, columns=[1])
    c, d = Matern(length, nu=2.5, columns=[2]), Categorical(0.3, columns=[3])
    both, wide = Categorical([0.3, 0.0], columns=[3, 4]), RBF(1.0, columns=[0, 1])
    for kernel, expected in [
        (
            (1 + 2 * a) * (1 + 0.5 * b) * (3 + c) * (1 + d),
            (1 + 2 * first) * (1 + 0.5 * second) * (3 + third) * (1 + fourth),
        ),
        (a + 2 * b + c + 3 * d + both, first + 2 * second + third + 3 * fourth + fourth * fifth),
        (
            2 * wide * both + a * (1 + both),
            2 * smooth * fourth * fifth + first * (1 + fourth * fifth),
        ),
        (1 + wide * (a + b) * (c + wide), 1 + smooth * (first + second) * (third + smooth)),
    ]:
        assert_allclose(kernel(X, X[:77]), expected, rtol=1e-14, atol=1e-15)
