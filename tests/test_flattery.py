"""How the predictions of repeated searches are joined."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernridge._tuning.flattery import Repeat, without_flattery


@pytest.mark.parametrize("gain", [1, 3])
def test_a_repeat_that_found_a_better_kernel_does_not_speak_for_the_final_one(gain):
    y, errors = np.random.default_rng(0).normal(size=(2, 400, 1)) * [[[1]], [[1e-3]]]
    folds = np.arange(400) % 4
    repeats = [Repeat(y - errors / gain, folds == k, folds != k) for k in range(4)]
    found = without_flattery(y, y - errors, np.ones_like(y), repeats, 400)
    assert_allclose(found.flattery * (y - found.predictions), errors, rtol=0.03)
