"""The call into the core's exact solvers."""

from ._kernels import Kernel
from ._loader import core
from ._memory import working_limit
from ._points import for_core
from ._solution import Solution, SolverOptions
from ._types import Floats, Points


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
