"""One system in the dual, and the calls into the core that solve or factor it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from .._data.points import for_core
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

    def solve_in_float64(self) -> Solution:
        (rows, targets), options = self.y.shape, self.options
        dual, intercept, solver, steps, residual = core.solve_exact(
            self.kernel.native,
            for_core(self.points),
            self.ridge,
            self.y,
            options.solver,
            options.fit_intercept,
            options.tol,
            options.max_iter,
            working_limit(options.memory_limit, 8 * rows * (rows + 16 * targets)),
            _spread.get()(self.kernel, self.points, targets),
        )
        return Solution(dual, intercept, solver, steps, residual)

    def has_fast_product(self) -> bool:
        """Whether a solver could multiply by K in less than quadratic time."""
        points, limit = for_core(self.points), working_limit(self.options.memory_limit)
        return not core.FastProduct(self.kernel.native, points, points, 1, 1, limit).is_plain

    def factor(self) -> "core.Factor | None":
        return core.factor_kernel(self.kernel.native, for_core(self.points), self.ridge)

    def residual(self, dual: Floats, intercept: Floats) -> Floats:
        sums = self.kernel.product(self.points, self.points, dual)
        return self.y - intercept - self.ridge[:, None] * dual - sums

    def sampled_residual(self, found: Solution) -> float:
        """The relative residual, judged from a few rows that include the last."""
        rows = np.linspace(0, len(self) - 1, min(len(self), _SAMPLED_ROWS)).astype(np.intp)
        sums = self.kernel.product(self.points[rows], self.points, found.dual)
        residual = self.y[rows] - found.intercept - self.ridge[rows, None] * found.dual[rows] - sums
        return self.relative(residual) * float(np.sqrt(len(self) / len(rows)))

    def relative(self, residual: Floats) -> float:
        """Its norm over that of y, the largest among the targets."""
        sizes = np.abs(self.y).max(axis=0)
        sizes[sizes == 0] = 1
        norms = np.maximum(np.linalg.norm(self.y / sizes, axis=0), 1)
        return float((np.linalg.norm(residual / sizes, axis=0) / norms).max())
