"""Solves a system that has gained rows, by growing its factor wherever that is the cheapest way."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._data.points import shifted
from .._model.posterior import Posterior
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import fits_in_memory
from .._runtime.types import Floats, Points
from ..kernels._settled import SettledKernel
from .growing import GrowingSystem
from .interpolation import INTERPOLATES
from .posterior import ExactPosterior
from .problem import DualProblem
from .rounding import promise
from .routing import Solve, in_dual, with_primal

# Up to this many rows a factor takes seconds, and soon repays them. Beyond, a fit that needed no
# factor is repeated, which is already no worse than quadratic.
_CHEAP_FACTOR_ROWS = 10_000
# A batch that adds more than this share costs about half as much as a new factor, which then needs
# less memory.
_LARGEST_BATCH = 0.25


@dataclass(eq=False)
class Growth:
    """A method for `solve_exact`, in place of `in_dual`. It leaves the new systems in `after`."""

    factors: int  # how many distinct alphas there are
    before: dict[float, GrowingSystem] = field(default_factory=dict)  # for each of them
    last_solver: str = "none"
    after: dict[float, GrowingSystem] = field(default_factory=dict)

    @classmethod
    def following(
        cls, earlier: Posterior, solver: str, alphas: Floats, options: SolverOptions
    ) -> "Growth":
        """For a system whose first rows are those of an earlier fit by this solver."""
        assert isinstance(earlier, ExactPosterior)
        # The intercept decides a system's origin.
        holds = options.fit_intercept == earlier.options.fit_intercept
        return cls(len(set(alphas)), earlier.systems if holds else {}, solver)

    def __call__(
        self, kernel: SettledKernel, X: Points, weights: Floats, options: SolverOptions
    ) -> Solve:
        def solve(y: Floats, alpha: float) -> Solution:
            ridge = alpha / weights
            system = self._system(kernel, X, ridge, options, self.before.get(alpha))
            if system is not None:
                system, found = system.solved(y, options.fit_intercept)
                points = shifted(X, system.origin)
                found = _checked(DualProblem(kernel, points, y, ridge, options), found, system)
                if found.error <= promise(options):
                    self.after[alpha] = system
                    is_linear = kernel.name == "linear"
                    return with_primal(found, points, system.origin) if is_linear else found
            return in_dual(kernel, X, weights, options)(y, alpha)

        return solve

    def _system(
        self,
        kernel: SettledKernel,
        X: Points,
        ridge: Floats,
        options: SolverOptions,
        before: GrowingSystem | None,
    ) -> GrowingSystem | None:
        rows = len(ridge)
        needed = self.factors * core.factor_bytes(rows)
        if options.solver not in ("auto", "cholesky") or needed > (options.memory_limit or np.inf):
            return None
        if before and before.begins(ridge) and rows <= (1 + _LARGEST_BATCH) * len(before):
            # The border, and two copies of it as it is whitened and transposed.
            fits = fits_in_memory(3 * 8 * (rows - len(before)) * rows, options.memory_limit)
            return before.grown(kernel, X, ridge) if fits else None
        if self._worth_factoring(rows) and fits_in_memory(needed, options.memory_limit):
            return GrowingSystem.of(kernel, X, ridge, options)
        return None

    def _worth_factoring(self, rows: int) -> bool:
        solvers = set(self.last_solver.split("+"))
        if solvers & {"lu", "eigh", "extended"}:
            return False  # float64 could not factor even the earlier rows
        return rows <= _CHEAP_FACTOR_ROWS or solvers <= {"cholesky", "mixed"}


def _checked(problem: DualProblem, found: Solution, system: GrowingSystem) -> Solution:
    """With its residual and its error, which is infinite if a new fit would do otherwise."""
    found = replace(found, residual=problem.sampled_residual(found))
    if not (problem.ridge.any() or found.residual <= INTERPOLATES):
        return replace(found, error=np.inf)
    if problem.kernel.function is None:
        return problem.made_accurate(found, system.factor.solve)
    # Refining would call the function for every pair of rows, and more than once.
    diagonal = problem.kernel.diagonal(problem.points)
    return replace(found, error=core.rounding_error(diagonal, problem.ridge, problem.y, found.dual))
