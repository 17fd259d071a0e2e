"""The core's derived columns, against numpy and SciPy."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import PchipInterpolator
from scipy.sparse import csr_array

from kernridge import kernels as k
from kernridge.kernels._settled import SettledKernel

KNOTS, HEIGHTS = np.array([-1, -0.5, 0.25, 1, 1.5]), np.array([0, 2, 2, 3, 7])
# More rows than the core takes at once.
X = np.column_stack([np.append(np.linspace(-3, 3, 295), KNOTS), np.arange(300) % 7 - 1.0])


def derived(columns, rows):
    return SettledKernel(k.Linear(columns=columns), 2).features.of(rows)


def test_a_warp_is_a_cubic_between_its_knots_and_a_line_beyond():
    x = X[:, 0]
    expected = np.select(
        [x < -1, x > 1.5], [4 * (x + 1), 7 + 8 * (x - 1.5)], PchipInterpolator(KNOTS, HEIGHTS)(x)
    )
    assert_allclose(derived([k.Warped(0, KNOTS, HEIGHTS)], X)[:, 0], expected, 0, 1e-14)


def test_steps_follow_one_another_and_carry_gaps():
    gaps = np.where(np.arange(300)[:, None] % 5 == 0, np.nan, X)
    x, level = gaps.T
    columns = [
        k.Scaled(k.Filled(0, 9.0), 1.0, 4.0),
        k.Missing(k.Warped(0, KNOTS, HEIGHTS)),
        k.Scored(1, [4, 0, 2], [0.5, -1.0, 3.0]),
        k.Filled(k.Between(k.Scaled(1, 0.0, 2.0), [0, 1]), -2.0),
        1,
    ]
    expected = [
        (np.nan_to_num(x, nan=9) - 1) / 4,
        np.isnan(x),
        0.5 * (level == 4) - (level == 0) + 3 * (level == 2),
        np.nan_to_num(np.tanh(level / 2) * np.tanh(level / 2 - 1), nan=-2),
        level,
    ]
    assert_allclose(derived(columns, gaps).T, expected, 0, 1e-15)
    for stored in csr_array(X), np.asfortranarray(X):
        assert_array_equal(derived(columns, stored), derived(columns, X))
