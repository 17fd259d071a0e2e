"""The core's own roots, logarithms and exponentials, through the kernels that use them."""

from decimal import Decimal

import numpy as np
import pytest

from kernridge._runtime.loader import core

EPSILON = np.finfo(float).eps


def profile_of(name, metric, gamma=1.0, shape=1.0):
    kernel = core.Kernel([("precomputed", 0, -1, None, None)], [(name, 0, gamma, 1, 1, shape)])
    return core.kernel_matrix(kernel, metric[None], np.empty((len(metric), 0)))[0]


@pytest.mark.parametrize(
    ("name", "shape", "exact"),
    [
        ("exponential", 1, lambda m: (-m).exp()),
        ("matern12", 1, lambda m: (-m.sqrt()).exp()),
        ("matern32", 1, lambda m: (1 + (3 * m).sqrt()) * (-(3 * m).sqrt()).exp()),
        ("rational_quadratic", 0.25, lambda m: (1 + 4 * m) ** Decimal("-0.25")),
        ("rational_quadratic", 4, lambda m: (1 + m / 4) ** -4),
        ("rational_quadratic", 1e9, lambda m: (1 + m / 10**9) ** -(10**9)),
    ],
)
def test_profiles_are_within_rounding(name, shape, exact):
    metric = np.append(np.geomspace(1e-18, 1e4, 300), np.linspace(0, 8, 500))
    expected = [float(exact(Decimal(m))) for m in metric]
    assert np.abs(profile_of(name, metric, shape=shape) - expected).max() <= 2 * EPSILON


@pytest.mark.parametrize(
    "name", ["exponential", "matern12", "matern32", "matern52", "rational_quadratic"]
)
def test_profiles_reach_their_limits(name):
    found = profile_of(name, np.array([0, 5e-324, 1e-300, 1e300, np.inf]), shape=2.0)
    assert found.tolist() == [1, 1, 1, 0, 0]
