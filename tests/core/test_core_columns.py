"""The sizes of columns, from which a fit's rounding is estimated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernridge._runtime.loader import core


@pytest.mark.parametrize("size", [1e-300, 1.0, 1e300])
def test_spreads_of_columns_at_any_scale(size):
    y = np.random.default_rng(0).normal(size=(37, 2)) * [1, 1e-12] + [0, 1]
    columns = np.column_stack([y, np.full(37, -0.3), np.zeros(37)]) * size
    expected = [y[:, 0].std() * size, 16 * np.finfo(float).eps / 1e-8 * size, 0.3 * size, 1]
    assert_allclose(core.target_spreads(columns), expected, rtol=1e-10)


def test_the_estimate_follows_its_formula_and_does_not_pass_over_a_nan():
    rng = np.random.default_rng(0)
    dual, y, diagonal = (
        rng.normal(size=(37, 3)),
        rng.normal(size=(37, 3)) * [1, 0.1, 5],
        rng.random(37),
    )
    ridge, size = np.full(37, 0.01), diagonal.max() ** 0.5
    length = np.linalg.norm(dual / y.std(axis=0) * diagonal[:, None] ** 0.5, axis=0).max()
    expected = 8 * np.finfo(float).eps * size * length * (5 + size / 0.2)
    assert_allclose(core.rounding_error(diagonal, ridge, y, dual), expected, rtol=1e-14)
    dual[5, 2] = np.nan
    assert core.rounding_error(diagonal, ridge, y, dual) == np.inf
