"""Error bars from each point's nearest rows, for models too large to factor.

Write the kernel as k₀ + hᵀ·B·h, where h holds the trend's features: a constant, and the columns
that a linear term reads. With A = K₀ + diag(ridge), the posterior variance is that under k₀ alone,
plus rᵀ·(B⁻¹ + Hᵀ·A⁻¹·H)⁻¹·r for r = h(x) - Hᵀ·A⁻¹·k₀(x) (Rasmussen and Williams, section 2.7).
The nearest rows bound the first part from above. The second is computed on all the rows.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from .._data.points import merged_copies
from .._model.solution import SolverOptions
from .._runtime.loader import core
from .._runtime.memory import fits_in_memory, require_memory, working_limit
from .._runtime.types import Floats, Indices, Points
from ..kernels._settled import SettledKernel
from .iterated import IteratedVariance

# On up to this many columns, a hundred neighbours surround a point.
FEW_COLUMNS = 3
# Up to this many rows the factor takes seconds, and is always used if it fits.
_CHEAP_FACTOR_ROWS = 10_000
# Above that the nearest rows are preferred if their farther three quarters lower a variance by at
# most this share, which is a hundredth of a standard deviation.
_TIGHT = 0.02
# On more columns, many far rows can matter though none does alone. So the bound is also compared
# with the exact variance, at this many rows and as many points between rows.
_COMPARED_ROWS = 4
# Each feature of the trend costs about one more fit. A wider trend stays with the nearest rows.
_MOST_TREND_COLUMNS = 16
# The trend's share is a small part of a variance, and needs fewer digits than a prediction.
_TOLERANCE = 1e-7


def has_nearest_rows(kernel: SettledKernel, points: Points) -> bool:
    """Whether some distance between these points decides the kernel."""
    if kernel.function or not (
        isinstance(points, np.ndarray) and kernel.is_definite and points.size
    ):
        return False
    return bool(core.column_scales(kernel.native, points).any())


class NearestVariance:
    """An upper bound on the function's posterior variance, for an amplitude of one."""

    is_exact = False

    def __init__(
        self, kernel: SettledKernel, points: Floats, ridge: Floats, options: SolverOptions
    ) -> None:
        self._points, self._ridge, self._options = points, ridge, options
        self._rest, self._constant, self._slopes = core.split_trend(kernel.native, points)
        if np.count_nonzero(self._slopes) > _MOST_TREND_COLUMNS:
            self._rest, self._constant, self._slopes = kernel.native, 0.0, 0 * self._slopes
        self.exact = IteratedVariance(kernel, points, ridge, options)

    def __call__(self, X: Floats) -> Floats:
        return self._rows.variance(X) + self._trend_share(X)

    @cached_property
    def _rows(self) -> "core.NearestRows":
        what = f"The search for the nearest of {len(self._points)} rows"
        needed = core.NearestRows.bytes(*self._points.shape)
        require_memory(needed, what, "Raise memory_limit.", self._options.memory_limit)
        return core.NearestRows(self._rest, self._points, self._ridge)

    @cached_property
    def is_tight(self) -> bool:
        points = self._points
        if self._rows.slack() > _TIGHT:
            return False
        if np.count_nonzero(core.column_scales(self._rest, points)) <= FEW_COLUMNS:
            return True
        rows = points[np.linspace(0, len(points) - 1, _COMPARED_ROWS).astype(np.intp)]
        probes = np.vstack([rows, (rows + np.roll(rows, 1, axis=0)) / 2])
        return bool(np.mean(self(probes) / self.exact(probes)) <= 1 + _TIGHT)

    @cached_property
    def _trend_share(self) -> Callable[[Floats], Floats]:
        points, options, linear = self._points, self._options, np.flatnonzero(self._slopes)
        levels = [np.inf] if options.fit_intercept else [self._constant] * (self._constant > 0)
        prior_variances = np.append(levels, self._slopes[linear])
        if not len(prior_variances):
            return lambda X: np.zeros(len(X))
        # An intercept absorbs any shift, and large offsets would cost digits.
        origin = points[:, linear].mean(axis=0) * options.fit_intercept

        def features(X: Floats) -> Floats:
            return np.hstack([np.ones((len(X), len(levels))), X[:, linear] - origin])

        # Solving for an orthonormal basis keeps nearly equal features apart.
        basis, triangle = np.linalg.qr(features(points))
        if levels:  # exactly constant, or the solver would take its rounding for a signal
            triangle[0] *= basis[:, 0].mean()
            basis[:, 0] = 1
        solved = self._solve(np.ascontiguousarray(basis))
        information = np.linalg.cholesky(core.matmul(basis.T, solved)).T @ triangle
        root = np.linalg.qr(np.vstack([information, np.diag(prior_variances**-0.5)]), "r")

        def share(X: Floats) -> Floats:
            missed = features(X) - core.kernel_product(self._rest, X, points, solved) @ triangle
            whitened = solve_triangular(root, missed.T, trans="T", check_finite=False)
            return np.asarray((whitened**2).sum(axis=0))

        return share

    def _solve(self, columns: Floats) -> Floats:
        (rows, count), options = columns.shape, self._options
        limit = working_limit(options.memory_limit, 8 * rows * (rows + 16 * count))
        limit -= core.NearestRows.bytes(*self._points.shape)
        system = self._rest, self._points, self._ridge
        return core.solve_exact(
            *system, columns, "auto", False, _TOLERANCE, options.max_iter, limit, None
        )[0]


def nearest_if_better(
    kernel: SettledKernel,
    points: Points,
    weights: Floats,
    counted: Indices | slice,
    alpha: float,
    options: SolverOptions,
) -> NearestVariance | None:
    """None where the exact factor is to be used."""

    def prefers_factor(rows: int, most: float) -> bool:
        needed = core.factor_bytes(rows)
        is_free = options.error_bars == "auto"
        return is_free and rows <= most and fits_in_memory(needed, options.memory_limit)

    if options.error_bars == "exact" or prefers_factor(len(weights), _CHEAP_FACTOR_ROWS):
        return None
    if not has_nearest_rows(kernel, points):
        return None
    distinct, weights = merged_copies(points[counted], weights[counted])
    if prefers_factor(len(weights), _CHEAP_FACTOR_ROWS):
        return None
    nearest = NearestVariance(kernel, distinct, alpha / weights, options)
    is_loose = prefers_factor(len(weights), np.inf) and not nearest.is_tight
    return None if is_loose else nearest
