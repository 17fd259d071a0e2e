"""Routes an exact fit to the dual system, or to the smaller one of a kernel's features."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from .._data.points import shifted
from .._model import extended
from .._model.solution import Solution, SolverOptions, joined
from .._runtime.loader import core
from .._runtime.progress import track
from .._runtime.types import Floats, Indices, Points
from ..kernels._settled import SettledKernel
from .growing import dual_origin
from .interpolation import interpolate
from .linear import NormalEquations
from .polynomial import MonomialEquations, feature_count, monomials_of
from .problem import DualProblem
from .rounding import promise, vouch_for

# From y and one alpha to their solution.
Solve = Callable[[Floats, float], Solution]
Method = Callable[[SettledKernel, Points, Floats, SolverOptions], Solve]

# A method that is not the cheapest is tried only on a system up to this order, which takes seconds.
_LARGEST_SECOND_TRY = 3000


def counted_rows(weights: Floats, alphas: Floats) -> Indices | None:
    """The rows that have a say, or None for all. A weight so small that alpha/weight overflows
    is as good as zero."""
    negligible = max(alphas.tolist()) * 1e-300
    if weights.min() > negligible:
        return None
    counted = weights > min(negligible, weights.max() / 2)
    return None if counted.all() else np.flatnonzero(counted)


def solve_exact(
    kernel: SettledKernel,
    X: Points,
    y: Floats,
    weights: Floats,
    alphas: Floats,
    options: SolverOptions,
    dual_method: Method | None = None,
) -> Solution:
    """Solves for each column of y with its alpha, factoring once for each distinct value. A
    `dual_method` stands in for `in_dual`."""
    if options.solver not in ("auto", "cholesky") and (need := _unmet_need(kernel, alphas)):
        raise ValueError(
            f"solver={options.solver!r} needs {need}. Use solver='auto' or solver='cholesky'."
        )
    if max(alphas.tolist()) / float(weights.max()) > 1e300:
        raise ValueError("alpha over the largest sample_weight must be below 1e300. Lower alpha.")
    rows = counted_rows(weights, alphas)
    if rows is None:
        found = _most_accurate(kernel, X, y, weights, alphas, options, dual_method or in_dual)
        vouch_for(found, options)
        return found

    def among_all_rows(dual: Floats) -> Floats:
        every = np.zeros_like(y)
        every[rows] = dual
        return every

    X = kernel.subset(X, rows)
    found = solve_exact(kernel, X, y[rows], weights[rows], alphas, options, dual_method)
    return found.with_rows(among_all_rows)


def _unmet_need(kernel: SettledKernel, alphas: Floats) -> str | None:
    """Of the solvers that do not factor the whole matrix."""
    if kernel.function:
        return f"a compiled kernel, but {kernel.in_python} is evaluated in Python"
    if kernel.is_precomputed:
        return "the kernel itself, but this one is a precomputed matrix"
    if not kernel.is_definite:
        return f"a kernel that is sure to be positive definite, but {kernel.expression!r} is not"
    return None if alphas.min() > 0 else "alpha > 0, but alpha is 0"


def _most_accurate(
    kernel: SettledKernel,
    X: Points,
    y: Floats,
    weights: Floats,
    alphas: Floats,
    options: SolverOptions,
    dual_method: Method,
) -> Solution:
    """Tries each method that suits the kernel, until one keeps the promise."""
    best: Solution | None = None
    refusal: Exception | None = None
    for method in _methods(kernel, X, alphas, options):
        if best is not None and method is in_dual and len(y) > _LARGEST_SECOND_TRY:
            continue
        try:
            solve = (dual_method if method is in_dual else method)(kernel, X, weights, options)
            found = _for_each_alpha(solve, y, alphas)
        except (core.MemoryLimitError, core.ConditioningError) as error:
            refusal = error if method is in_dual else refusal
            continue
        if not found.error > promise(options):
            return found
        best = found if best is None or found.error < best.error else best
    if best is None:
        assert refusal is not None
        raise refusal
    return best


def _methods(
    kernel: SettledKernel, X: Points, alphas: Floats, options: SolverOptions
) -> list[Method]:
    rows, count = X.shape[0], feature_count(kernel, X, options.fit_intercept)
    if count is None:
        return [in_dual]
    direct = options.solver in ("auto", "cholesky")
    affordable = rows * count**2 + count**3 <= 2 * _LARGEST_SECOND_TRY**3
    second_try: list[Method] = [_in_monomials] if affordable else []
    if kernel.name == "linear":
        if direct and X.shape[1] < rows:
            return [_in_columns, *second_try, in_dual]
    # Their system costs rows·count² against the dual's rows³/3. Without alpha the dual is singular.
    elif direct and count * (3 if alphas.all() else 1) <= rows:
        return [_in_monomials, in_dual]
    return [in_dual, *second_try]


def _for_each_alpha(solve: Solve, y: Floats, alphas: Floats) -> Solution:
    distinct = sorted(set(alphas.tolist()))
    if len(distinct) == 1:
        return solve(y, distinct[0])
    each = [solve(y[:, alphas == alpha], alpha) for alpha in track(distinct, "solving")]
    return joined(each, np.argsort(np.argsort(alphas, kind="stable")))


def _in_columns(kernel: SettledKernel, X: Points, weights: Floats, options: SolverOptions) -> Solve:
    equations = NormalEquations(X, weights, options)
    return lambda y, alpha: equations.solve(y, alpha, core.target_spreads(y))


def _in_monomials(
    kernel: SettledKernel, X: Points, weights: Floats, options: SolverOptions
) -> Solve:
    monomials = monomials_of(kernel, X, options)
    equations = MonomialEquations(monomials, X, weights, options)

    def solve(y: Floats, alpha: float) -> Solution:
        found = equations.solve(y, alpha)
        if kernel.name == "linear" and found.polynomial:
            return replace(found, primal=monomials.rotation[1:] @ found.polynomial.weights)
        return found

    return solve


def in_dual(kernel: SettledKernel, X: Points, weights: Floats, options: SolverOptions) -> Solve:
    origin = dual_origin(kernel, X, options.fit_intercept)
    kernel, X = kernel.for_solver(shifted(X, origin), options.memory_limit)

    def solve(y: Floats, alpha: float) -> Solution:
        if alpha == 0:
            found = interpolate(kernel, X, y, weights, options)
        else:
            found = DualProblem(kernel, X, y, alpha / weights, options).solve()
        return with_primal(found, X, origin) if kernel.name == "linear" else found

    return solve


def with_primal(found: Solution, X: Points, origin: Floats) -> Solution:
    if found.low is None:
        primal = X.T @ found.dual
    else:
        columns = sparse.csr_array(X.T) if sparse.issparse(X) else np.ascontiguousarray(X.T)
        primal = (extended.matmul(columns, found.dual) + columns @ found.low.dual).high
    intercept = found.intercept - origin @ primal[: len(origin)]
    return replace(found, primal=primal, low=None, intercept=intercept)
