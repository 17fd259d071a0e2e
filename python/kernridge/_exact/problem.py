"""One system in the dual, and the calls into the core that solve it and check the answer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from .._data.points import for_core
from .._model.expansion import LowParts
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import working_limit
from .._runtime.types import Floats, Points
from ..kernels._settled import SettledKernel

# Enough to show a residual's size to within a factor of two or so.
_SAMPLED_ROWS = 24

# From a kernel, its points and the number of targets to what the core takes as a cluster, or None.
Spread = Callable[[SettledKernel, Points, int], object]

_spread: ContextVar[Spread] = ContextVar("spread", default=lambda *_: None)


@contextmanager
def spreading_by(spread: Spread) -> Iterator[None]:
    """Offers a cluster to the solves inside it. Each uses it only where that saves time."""
    token = _spread.set(spread)
    try:
        yield
    finally:
        _spread.reset(token)


def _as_solution(found: "core._Solution") -> Solution:
    dual, intercept, solver, steps, residual, error, low = found
    parts = None if low is None else LowParts(*low)
    return Solution(dual, intercept, solver, steps, residual, error, low=parts)


@dataclass(frozen=True, eq=False)
class DualProblem:
    """(K + diag(ridge))·c + b·1 = y, for a kernel that the core can evaluate."""

    kernel: SettledKernel
    points: Points
    y: Floats
    ridge: Floats
    options: SolverOptions

    def __len__(self) -> int:
        return len(self.ridge)

    def solve(self) -> Solution:
        """Refined as far as it needs. Its error is infinite if no precision could solve it."""
        options = self.options
        found = core.solve_exact(
            *self._for_core,
            options.solver,
            options.fit_intercept,
            options.tol,
            options.max_iter,
            self._memory_limit,
            _spread.get()(self.kernel, self.points, self.y.shape[1]),
        )
        return _as_solution(found)

    def made_accurate(self, found: Solution, solve: Callable[[Floats], Floats]) -> Solution:
        """The same from the solution that a Cholesky factor gave, which `solve` applies."""
        refined = core.make_accurate(
            *self._for_core,
            found.dual,
            found.intercept,
            found.residual,
            solve,
            self.options.fit_intercept,
            self.options.tol,
            self._memory_limit,
        )
        return _as_solution(refined)

    @property
    def _for_core(self) -> tuple["core.Kernel", "core._Points", Floats, Floats]:
        return self.kernel.native, for_core(self.points), self.ridge, self.y

    @property
    def _memory_limit(self) -> float:
        rows, targets = self.y.shape
        return working_limit(self.options.memory_limit, 8 * rows * (rows + 16 * targets))

    def sampled_residual(self, found: Solution) -> float:
        """The relative residual, judged from a few rows that include the last."""
        rows = np.linspace(0, len(self) - 1, min(len(self), _SAMPLED_ROWS)).astype(np.intp)
        sums = self.kernel.product(self.points[rows], self.points, found.dual)
        residual = self.y[rows] - found.intercept - self.ridge[rows, None] * found.dual[rows] - sums
        return self._relative(residual) * float(np.sqrt(len(self) / len(rows)))

    def _relative(self, residual: Floats) -> float:
        """Its norm over that of y, the largest among the targets."""
        sizes = np.abs(self.y).max(axis=0)
        sizes[sizes == 0] = 1
        norms = np.maximum(np.linalg.norm(self.y / sizes, axis=0), 1)
        return float((np.linalg.norm(residual / sizes, axis=0) / norms).max())
