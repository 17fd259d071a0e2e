"""Recovers the digits that a solve in float64 loses.

Iterative refinement (Wilkinson; see Higham, Accuracy and Stability of Numerical Algorithms,
chapter 12) finds the residual in higher precision and solves for a correction with the same
inexact solver. Each step leaves the error of that last solve alone, which is in proportion to the
correction. Where float64 has no digit right, a factor in extended precision takes over.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._data.points import for_core
from .._model import extended
from .._model.expansion import LowParts
from .._model.extended import Extended
from .._model.solution import Solution
from .._runtime.loader import core
from .._runtime.types import Floats
from .problem import DualProblem
from .rounding import EPS, Rounding, promise
from .system import ExtendedFactor, FactoredSystem

# From a residual to the corrections of c and b, with a digit or more right.
Corrector = Callable[[Extended], tuple[Floats | Extended, Floats]]

# A step that leaves more than this share of the error is no progress.
_STALLED = 0.25
# New rows may be this much more sensitive than the most sensitive of a few training rows.
_UNSEEN_ROWS = 30


@dataclass(frozen=True, eq=False)
class _Iterate:
    dual: Extended
    intercept: Extended
    error: float
    steps: int
    # The residual before the last step, and that step's corrections of c and b.
    last_step: tuple[Floats, Floats, Floats] | None = None


class Refinement:
    def __init__(self, problem: DualProblem, rounding: Rounding, start: Solution) -> None:
        self._problem, self._rounding, self._start = problem, rounding, start
        self._solver = start.solver
        dual, intercept = Extended.of(start.dual), Extended.of(start.intercept)
        self._best = _Iterate(dual, intercept, start.error, start.steps)

    @property
    def done(self) -> bool:
        return self._best.error <= promise(self._problem.options)

    def _step(self, now: _Iterate, correct: Corrector) -> _Iterate:
        problem, dual = self._problem, now.dual
        if problem.options.fit_intercept:
            # c must sum to zero as precisely as it solves the system.
            sizes = np.abs(dual.high)
            dual -= sizes / np.maximum(sizes.sum(axis=0), np.finfo(float).tiny) * dual.total()
        residual = Extended.of(problem.y) - now.intercept - problem.ridge[:, None] * dual.high
        if now.steps:
            residual -= extended.product(problem.kernel, problem.points, problem.points, dual)
        change, shift = correct(residual)
        dual, rounded = dual + change, Extended.of(change).high
        # The residual itself rounds, at eps times the noise of float64.
        error = self._rounding.of_solve(rounded) + EPS * self._rounding.of_solve(dual.high)
        last_step = residual.high, rounded, shift
        return _Iterate(dual, now.intercept + shift, error, now.steps + 1, last_step)

    def _converged(self, now: _Iterate, correct: Corrector) -> _Iterate:
        """Steps until the promise is kept or progress ends."""
        while now.error > promise(self._problem.options):
            try:
                after = self._step(now, correct)
            except (core.ConditioningError, core.ConvergenceError):
                break
            if not after.error < _STALLED * now.error:
                break
            now = after
        return now

    def run(self, solve: Callable[[Floats], tuple[Floats, Floats]]) -> None:
        """With a solver in float64."""
        if self._best.last_step is None and self._best.steps:
            # The estimate may have been sharpened since.
            self._best = replace(self._best, error=self._rounding.of_solve(self._start.dual))
        self._best = self._converged(self._best, lambda residual: solve(residual.high))

    def run_in_extended_precision(self) -> None:
        problem = self._problem
        factor = core.extended_factor(
            problem.kernel.native, for_core(problem.points), problem.ridge
        )
        if factor is None:
            return
        system = FactoredSystem(ExtendedFactor(factor), len(problem), problem.options.fit_intercept)
        # The first correction may replace c whole, which is progress though it is not small.
        now = self._converged(self._step(self._best, system.solve_extended), system.solve_extended)
        if now.error > promise(problem.options):
            now = self._judged_on_rows_left_out(now, system)
        if now.error < self._best.error:
            self._best, self._solver = now, "extended"

    def _judged_on_rows_left_out(
        self, now: _Iterate, system: FactoredSystem[ExtendedFactor]
    ) -> _Iterate:
        """The usual estimate is for the worst row that there could be, and under a kernel that
        grows with x that is nothing like the data. This is how far one more step moves the
        prediction for a row that is left out, which is the correction to cᵢ over Pᵢᵢ."""
        sample = self._rounding.sample
        chosen = np.zeros((system.size, len(sample)))
        chosen[sample, np.arange(len(sample))] = 1
        precisions = system.solve_extended(Extended.of(chosen))[0].high[sample].diagonal()
        now = self._step(now, system.solve_extended)
        after = self._step(now, system.solve_extended)
        with np.errstate(all="ignore"):
            moves = (after.dual - now.dual).high[sample] / precisions[:, None]
            largest = np.abs(moves / self._rounding.spreads).max()
        in_sums = EPS * self._rounding.of_sums(after.dual.high)
        return replace(after, error=_UNSEEN_ROWS * float(largest) + in_sums)

    def solution(self) -> Solution:
        """In two parts only where predicting in float64 would break the promise."""
        best, problem = self._best, self._problem
        if best.last_step is None:
            return replace(self._start, error=best.error)
        # The last correction is so small that float64 serves for its effect.
        before, *step = best.last_step
        residual = problem.relative(replace(problem, y=before).residual(*step))
        found = Solution(best.dual.high, best.intercept.high, self._solver, best.steps, residual)
        in_float64 = best.error + self._rounding.of_sums(found.dual)
        if in_float64 <= (promise(problem.options) if self.done else 2 * best.error):
            return replace(found, error=in_float64)
        return replace(found, error=best.error, low=LowParts(best.dual.low, best.intercept.low))
