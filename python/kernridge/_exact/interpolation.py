"""alpha = 0: interpolation, or the minimum-norm least-squares fit where K is singular."""

import warnings

import numpy as np
from scipy.linalg import LinAlgWarning, solve_triangular

from .._data.points import copy_groups, dense, group_means
from .._model.solution import Solution, SolverOptions
from .._runtime.lapack import qr_triangle
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Floats, Mask, Points
from ..kernels import Polynomial
from ..kernels._arguments import RADIAL
from ..kernels._settled import SettledKernel
from .problem import DualProblem
from .rounding import EPS

# A fit with a smaller relative residual counts as passing through the data.
INTERPOLATES = 1e-6
# If every eigenvalue kept is above this share of the largest, those dropped are true zeros.
_CLEAR_OF_ROUNDING = 1e-8


def interpolate(
    kernel: SettledKernel, X: Points, y: Floats, weights: Floats, options: SolverOptions
) -> Solution:
    # Copies of a row make K singular, and the limit as alpha → 0 fits their mean.
    firsts, groups = copy_groups(X)
    means, totals = group_means(y, weights, groups)
    distinct = kernel.subset(X, firsts)
    try:
        found = DualProblem(kernel, distinct, means, np.zeros(len(firsts)), options).solve()
    except core.ConditioningError:
        found = _least_squares(kernel, distinct, means, totals, options)
    shares = (weights / totals[groups])[:, None]
    if found.low is not None:
        # Sharing c among the copies would round it.
        shares = np.isin(np.arange(len(y)), firsts)[:, None].astype(np.float64)
    return found.with_rows(lambda dual: dual[groups] * shares)


def _significant(eigenvalues: Floats, largest: float) -> Mask:
    return np.abs(eigenvalues) > len(eigenvalues) * EPS * largest


def _project(vectors: Floats, y: Floats, weights: Floats, fit_intercept: bool) -> Floats:
    """The weighted least-squares coefficients of y on orthonormal vectors."""
    if weights.min() == weights.max():
        return vectors.T @ y
    stack = (
        np.hstack([vectors, np.ones((len(y), int(fit_intercept))), y]) * np.sqrt(weights)[:, None]
    )
    count = vectors.shape[1] + fit_intercept
    top = qr_triangle(stack[np.argsort(-weights, kind="stable")])[:count]
    return np.asarray(solve_triangular(top[:, :count], top[:, count:])[: vectors.shape[1]])


def _least_squares(
    kernel: SettledKernel, X: Points, y: Floats, weights: Floats, options: SolverOptions
) -> Solution:
    rows = len(y)
    what = f"alpha=0 with a singular kernel matrix of {rows} rows"
    require_memory(4 * 8 * rows**2, what, "Use a small positive alpha.", options.memory_limit)
    share = weights / weights.sum()
    # The rank is that of K itself: extreme weights must not decide it.
    matrix = kernel.matrix(X, X)
    size = np.abs(matrix).sum(axis=1).max()
    mean = np.zeros(y.shape[1])
    if options.fit_intercept:
        mean = y.mean(axis=0)
        matrix -= matrix.mean(axis=0)
        matrix -= matrix.mean(axis=1, keepdims=True)
    values, vectors = core.eigendecompose_in_place(matrix)
    kept = _significant(values, size)
    values, vectors = values[kept], vectors[:, kept]
    dual = vectors @ (_project(vectors, y - mean, share, options.fit_intercept) / values[:, None])
    dual -= options.fit_intercept * dual.mean(axis=0)

    misfit = y - kernel.product(X, X, dual)
    intercept = share @ misfit if options.fit_intercept else mean
    sizes = np.linalg.norm(y - mean, axis=0)
    residual = float((np.linalg.norm(misfit - intercept, axis=0) / np.where(sizes, sizes, 1)).max())
    if residual > INTERPOLATES:
        clear_gap = bool((np.abs(values) > _CLEAR_OF_ROUNDING * size).all())
        _check_rank(kernel, X, len(values) + options.fit_intercept, residual, clear_gap)
    # Elsewhere the rank is a matter of rounding, so there is no exact answer to be near.
    error = np.nan
    if _has_known_rank(kernel):
        error = 8 * EPS * size / np.abs(values).min(initial=np.inf)
    return Solution(dual, intercept, "eigh", 1, residual, float(error))


def _has_known_rank(kernel: SettledKernel) -> bool:
    return kernel.name in ("linear", "poly") and kernel.is_definite


def _check_rank(
    kernel: SettledKernel, X: Points, rank: int, residual: float, clear_gap: bool
) -> None:
    """Speaks up where it is rounding, and not the kernel, that made the matrix singular."""
    known_rank = _has_known_rank(kernel)
    if kernel.name in RADIAL or kernel.name == "chi2" or not (known_rank or clear_gap):
        warnings.warn(
            f"With alpha=0 the kernel matrix is singular to working precision (rank {rank} of "
            f"{X.shape[0]}), so this is the minimum-norm least-squares fit, with a relative "
            f"residual of {residual:.2g}. Standardise X, narrow the kernel, or raise alpha.",
            LinAlgWarning,
            stacklevel=2,
        )
    elif known_rank:
        # Rescaling columns, and shifting them where there is a constant term, keeps the true rank.
        columns = dense(X[:, np.unique(X.nonzero()[1])])
        rescaled, own = kernel, kernel.expression
        if isinstance(own, Polynomial):
            rescaled = SettledKernel(
                Polynomial(own.degree, 1.0, float(own.coef0 > 0)), columns.shape[1]
            )
        if isinstance(own, Polynomial) and own.coef0 > 0:
            columns = columns - np.median(columns, axis=0)
        spans = np.abs(columns).max(axis=0)
        columns = np.ascontiguousarray(columns / np.where(spans, spans, 1))
        values, _ = core.eigendecompose_in_place(rescaled.matrix(columns, columns))
        if _significant(values, 100 * values.max()).sum() > rank:
            raise core.ConditioningError(
                "The system is too ill-conditioned for float64: rounding hides part of the "
                "kernel matrix. Standardise X (StandardScaler)."
            )
