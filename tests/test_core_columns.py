"""The sizes of columns, from which a fit's rounding is estimated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernridge._runtime.loader import core


@pytest.mark.parametrize("size", [1e-300, 1.0, 1e300])
def test_spreads_of_columns_at_any_scale(size):
    y = np.random.default_rng(0).normal(size=(37, 2)) * [1, 1e-12] + [0, 1]
    columns = np.column_stack([y, np.full(37, -0.3), np.zeros(37)]) * size
    expected = [y[:, 0].std() * size, 1e-6 * size, 0.3 * size, 1]
    assert_allclose(core.column_spreads(columns, 1e-6), expected, rtol=1e-10)


def test_the_longest_column_does_not_pass_over_a_nan():
    rng = np.random.default_rng(0)
    columns, units, factors = rng.normal(size=(37, 3)), np.array([1, 0.1, 5]), rng.random(37)
    expected = np.linalg.norm(columns / units * factors[:, None], axis=0).max()
    assert_allclose(core.longest_column(columns, units, factors), expected, rtol=1e-14)
    columns[5, 2] = np.nan
    assert np.isnan(core.longest_column(columns, units, factors))
