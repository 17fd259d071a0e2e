"""A fit in the dual: the core's solvers, and then as much refinement as it needs."""

import contextlib
from dataclasses import replace

import numpy as np

from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import fits_in_memory
from .._runtime.types import Floats, Points
from ..kernels._settled import SettledKernel
from .problem import DualProblem
from .refinement import Refinement
from .rounding import Rounding, promise
from .system import FactoredSystem, Solves

_DIRECT = ("cholesky", "lu")
# A correction needs only a few digits.
_CORRECTION_TOLERANCE = 1e-3
# Up to this many rows, a factor costs less than two residuals in extended precision.
_CHEAP_FACTOR_ROWS = 2500
# With the fast product a fit's work is nearly linear in the rows, but a residual in extended
# precision is quadratic. Beyond this many it would take minutes, and far longer than the fit.
_MOST_ROWS_AFTER_FAST_PRODUCT = 100_000


def solve_dual(
    kernel: SettledKernel, X: Points, y: Floats, ridge: Floats, options: SolverOptions
) -> Solution:
    """Its error is infinite if no precision could solve it."""
    problem = DualProblem(kernel, X, y, ridge, options)
    try:
        found = problem.solve_in_float64()
    except core.ConditioningError:
        if not ridge.any():
            raise
        nothing = Solution(np.zeros_like(y), np.zeros(y.shape[1]), "cholesky", 0, 1.0, np.inf)
        return _refined(problem, Rounding(problem), nothing, None)
    return made_accurate(problem, found, None)


def made_accurate(problem: DualProblem, found: Solution, factor: Solves | None) -> Solution:
    """A solution in float64 with its error, or a refined one if that would break the promise."""
    rounding, promised = Rounding(problem), promise(problem.options)
    iterated = found.solver not in _DIRECT
    if found.solver == "lu":
        rounding.allow_for_indefinite(found.dual)
    error = rounding.of_solve(found.dual)
    if error > promised:
        rounding.measure_noise(found, iterated)
        error = rounding.of_solve(found.dual)
    if error > promised and found.solver == "sparse":
        # Under a rough kernel no eigenvalue need be near alpha.
        with contextlib.suppress(core.ConditioningError, core.ConvergenceError):
            rounding.measure_gain(lambda columns: _solve_again(problem, found, columns)[0])
        error = rounding.of_solve(found.dual)
    if error > promised:
        return _refined(problem, rounding, replace(found, error=error), factor)
    if iterated:
        # Its stopping rule keeps the promise, and a small residual may show that it did better.
        error = max(error, min(promised, rounding.of_residual(found)))
    return replace(found, error=error)


def _solve_again(problem: DualProblem, found: Solution, y: Floats) -> tuple[Floats, Floats]:
    solver = "cholesky" if found.solver in _DIRECT else found.solver
    options = replace(problem.options, solver=solver, tol=_CORRECTION_TOLERANCE)
    again = replace(problem, y=y, options=options).solve_in_float64()
    return again.dual, again.intercept


def _refined(
    problem: DualProblem, rounding: Rounding, found: Solution, factor: Solves | None
) -> Solution:
    """Corrects by each solver in turn, from the cheapest to the surest."""
    rows, options = len(problem), problem.options
    if rows > _MOST_ROWS_AFTER_FAST_PRODUCT and problem.has_fast_product():
        return found
    can_factor = found.solver != "lu" and fits_in_memory(
        core.factor_bytes(rows), options.memory_limit
    )
    refinement = Refinement(problem, rounding, found)
    if factor is None and found.steps and not (can_factor and rows <= _CHEAP_FACTOR_ROWS):
        refinement.run(lambda residual: _solve_again(problem, found, residual))
    if factor is None and can_factor and not refinement.done:
        factor = problem.factor()
    if factor is not None and not refinement.done and rounding.measure_gain(factor.solve):
        refinement.run(FactoredSystem(factor, rows, options.fit_intercept).solve)
    needed = core.extended_factor_bytes(rows) + (factor is not None) * core.factor_bytes(rows)
    if not refinement.done and fits_in_memory(needed, options.memory_limit):
        refinement.run_in_extended_precision()
    return refinement.solution()
