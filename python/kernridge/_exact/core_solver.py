"""The call into the core's exact solvers."""

from .._data.points import for_core
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import working_limit
from .._runtime.types import Floats, Points
from ..kernels._settled import Kernel


def solve_dual(
    kernel: Kernel, X: Points, y: Floats, ridge: Floats, options: SolverOptions
) -> Solution:
    rows, targets = y.shape
    limit = working_limit(options.memory_limit, 8 * rows * (rows + 16 * targets))
    return Solution(
        *core.solve_exact(
            kernel.native,
            for_core(X),
            ridge,
            y,
            options.solver,
            options.fit_intercept,
            options.tol,
            options.max_iter,
            limit,
        )
    )
