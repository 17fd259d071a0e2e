"""The core's conjugate gradients, on maps written in Python."""

import numpy as np
import pytest

from kernridge._runtime.loader import core

GOAL, ALLOWANCE = 1e-8, 100


def descend(alongside, noise=0.0):
    """Whether it converged, its steps, its calls, and its largest error as a multiple of the goal.
    Each product is off by `noise` times the goal for a column as long as the solution."""
    rng = np.random.default_rng(0)
    sketch = rng.normal(size=(2000, 100))
    matrix, right = sketch.T @ sketch / 2000, rng.normal(size=(100, 2)) * [1, 1e-3]
    exact, calls = np.linalg.solve(matrix, right), []

    def apply(x):
        calls.append(x.shape)
        sizes = np.linalg.norm(x, axis=0) / np.linalg.norm(exact[:, 0])
        return matrix @ x + noise * GOAL * sizes * rng.normal(size=x.shape) / 10

    x, converged, steps = core.conjugate_gradients(
        apply, np.copy, right, np.full(2, GOAL), ALLOWANCE, 100, alongside
    )
    return converged, steps, len(calls), np.linalg.norm(x - exact, axis=0).max() / GOAL


@pytest.mark.parametrize("alongside", [False, True])
@pytest.mark.parametrize("noise", [0, 10])
def test_the_solution_is_checked_once_even_where_rounding_hides_the_goal(alongside, noise):
    converged, steps, calls, error = descend(alongside, noise)
    assert converged
    assert calls == steps + (not alongside)
    assert error < 2 * (1 + noise)


@pytest.mark.parametrize("alongside", [False, True])
def test_rounding_beyond_the_allowance_is_not_convergence(alongside):
    assert not descend(alongside, 100 * ALLOWANCE)[0]
