"""Exact error bars without a factor, by one iterative solve for each new row.

A prediction is wᵀy, for w = A⁻¹kₓ with A = K + diag(ridge). Any other weights have a larger error
variance, k(x, x) - 2·wᵀkₓ + wᵀAw, by the square of their error in A's norm. So that formula needs
only half the digits of w, and never falls below the exact value.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._model.queries import inner
from .._model.solution import SolverOptions
from .._runtime.loader import core
from .._runtime.memory import working_limit
from .._runtime.progress import track
from .._runtime.types import Floats
from ..kernels._settled import SettledKernel
from .problem import DualProblem
from .rounding import vouch_for

# The most that the iteration may add to a variance, as a share of it.
_EXCESS = 1e-4
# The vectors of one block take this share of the memory, and the preconditioner has the rest.
_MEMORY_SHARE = 0.25
# Beyond this many rows, a block no longer shares its kernel entries to any gain.
_LARGEST_BLOCK = 384
# Each pair of a new row and a training row takes microseconds or more, so this many take an hour.
_MOST_PAIRS = 2e8


@dataclass(frozen=True, eq=False)
class IteratedVariance:
    """The function's posterior variance, for an amplitude of one."""

    kernel: SettledKernel
    points: Floats
    ridge: Floats
    options: SolverOptions

    def require_time_for(self, rows: int) -> None:
        count = len(self.points)
        if rows * count > _MOST_PAIRS:
            raise core.MemoryLimitError(
                f"The factor for error bars on {count} rows does not fit in memory, and without it "
                f"each of these {rows} rows costs a solve. Ask for at most "
                f"{int(_MOST_PAIRS / count)} rows at a time, raise memory_limit, use "
                "NystroemRidge, or accept the wider error bars of error_bars='nearest'."
            )

    def __call__(self, X: Floats) -> Floats:
        room = _MEMORY_SHARE * working_limit(self.options.memory_limit)
        step = int(np.clip(room / core.iteration_bytes(len(self.points), 1), 1, _LARGEST_BLOCK))
        blocks = [X[first : first + step] for first in range(0, len(X), step)]
        return np.concatenate([self._of_block(block) for block in track(blocks, "solving")])

    def _of_block(self, X: Floats) -> Floats:
        cross = np.ascontiguousarray(self.kernel.matrix(X, self.points).T)
        weights = self._solve(cross)
        if self.options.fit_intercept:
            weights += self._intercept_weights * (1 - weights.sum(axis=0))
        image = self.kernel.product(self.points, self.points, weights)
        image += self.ridge[:, None] * weights
        return self.kernel.diagonal(X) - inner(weights, 2 * cross - image, False)

    @cached_property
    def _intercept_weights(self) -> Floats:
        solved = self._solve(np.ones((len(self.points), 1)))
        return np.asarray(solved / solved.sum())

    @cached_property
    def _tolerance(self) -> float:
        """A variance would be least if every row lay at the new one. The solver holds the error in
        A's norm to its promise times √k, and the promise is in proportion to tol."""
        least_share = 1 / (1 + self.kernel.diagonal(self.points).max() * (1 / self.ridge).sum())
        return float(np.sqrt(_EXCESS * least_share)) / core.promised_error(1.0)

    def _solve(self, columns: Floats) -> Floats:
        options = replace(self.options, solver="auto", fit_intercept=False, tol=self._tolerance)
        found = DualProblem(self.kernel, self.points, columns, self.ridge, options).solve()
        vouch_for(found, options)
        return found.dual
