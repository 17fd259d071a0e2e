"""Routes an exact fit to the core, to the linear kernel's small system, or to interpolation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.points import natural_origin, shifted
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.progress import track
from .._runtime.types import Floats, Indices, Points
from ..kernels._settled import Kernel
from .core_solver import solve_dual
from .interpolation import interpolate
from .linear import NormalEquations


def counted_rows(weights: Floats, alphas: Floats) -> Indices | None:
    """The rows that have a say, or None for all. A weight so small that alpha/weight overflows
    is as good as zero."""
    counted = weights > min(float(alphas.max()) * 1e-300, weights.max() / 2)
    return None if counted.all() else np.flatnonzero(counted)


def solve_exact(
    kernel: Kernel, X: Points, y: Floats, weights: Floats, alphas: Floats, options: SolverOptions
) -> Solution:
    """Solves for each column of y with its alpha, factoring once for each distinct value."""
    if options.solver in ("mixed", "cg") and not (kernel.is_definite and alphas.min() > 0):
        raise ValueError(
            f"solver={options.solver!r} needs alpha > 0 and a named kernel that is positive "
            f"definite, but alpha is {alphas.min():g} and the kernel is {kernel.name}. "
            "Use solver='auto' or solver='cholesky'."
        )
    if float(alphas.max()) / float(weights.max()) > 1e300:
        raise ValueError("alpha over the largest sample_weight must be below 1e300. Lower alpha.")
    rows = counted_rows(weights, alphas)
    if rows is not None:
        found = solve_exact(kernel, kernel.subset(X, rows), y[rows], weights[rows], alphas, options)
        dual = np.zeros_like(y)
        dual[rows] = found.dual
        return replace(found, dual=dual)

    solve = _method(kernel, X, weights, options)
    distinct = sorted(set(alphas.tolist()))
    if len(distinct) == 1:
        return solve(y, distinct[0])
    parts = [solve(y[:, alphas == alpha], alpha) for alpha in track(distinct, "solving")]
    original_order = np.argsort(np.argsort(alphas, kind="stable"))

    def joined(field: str) -> Floats:
        columns = np.concatenate([getattr(part, field) for part in parts], axis=-1)
        return np.ascontiguousarray(columns[..., original_order])

    return Solution(
        joined("dual"),
        joined("intercept"),
        "+".join(sorted({part.solver for part in parts})),
        max(part.steps for part in parts),
        max(part.residual for part in parts),
        None if parts[0].primal is None else joined("primal"),
    )


def _method(
    kernel: Kernel, X: Points, weights: Floats, options: SolverOptions
) -> Callable[[Floats, float], Solution]:
    if kernel.name != "linear":
        return partial(_solve_kernel, *kernel.for_solver(X, options.memory_limit), weights, options)
    if X.shape[1] < X.shape[0] and options.solver in ("auto", "cholesky"):
        try:
            return NormalEquations(X, weights, options).solve
        except core.MemoryLimitError:
            if options.solver == "cholesky":
                raise
    return partial(_solve_wide_linear, kernel, X, weights, options)


def _solve_kernel(
    kernel: Kernel, X: Points, weights: Floats, options: SolverOptions, y: Floats, alpha: float
) -> Solution:
    if alpha == 0:
        return interpolate(kernel, X, y, weights, options)
    return solve_dual(kernel, X, y, alpha / weights, options)


def _solve_wide_linear(
    kernel: Kernel, X: Points, weights: Floats, options: SolverOptions, y: Floats, alpha: float
) -> Solution:
    origin = natural_origin(X) * options.fit_intercept
    X = shifted(X, origin)
    found = _solve_kernel(kernel, X, weights, options, y, alpha)
    primal = X.T @ found.dual
    return replace(found, primal=primal, intercept=found.intercept - origin @ primal)
