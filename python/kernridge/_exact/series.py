"""Exact error bars, likelihoods and draws on one column, by Kalman's smoother, at any size."""

import numpy as np

from .._data.points import merged_copies
from .._model.solution import SolverOptions
from .._runtime.loader import core
from .._runtime.memory import fits_in_memory
from .._runtime.types import Floats, Indices, Points
from ..kernels._settled import SettledKernel
from .growing import smallest_pivot
from .nearest import NearestVariance


def series_cost(
    kernel: SettledKernel, points: Points, rows: int, columns: int, slopes: bool = False
) -> tuple[float, float] | None:
    """The flops and bytes of smoothing so many rows like these, if the kernel allows it."""
    if kernel.function or not (isinstance(points, np.ndarray) and points.size):
        return None
    return core.series_cost(kernel.native, points, rows, columns, slopes)


def series_log_determinant(
    kernel: SettledKernel, points: Points, ridge: Floats, fit_intercept: bool
) -> float:
    """What `FactoredSystem.log_determinant` gives."""
    ones = np.ones((len(ridge), 1))
    volume, gram = core.Series(kernel.native, points).likelihood(kernel.native, ridge, ones)
    if not np.isfinite(volume):
        raise core.ConditioningError("The likelihood is too ill-conditioned. Raise alpha.")
    return volume + (float(np.log(gram[0, 0])) if fit_intercept else 0.0)


class SeriesRoot:
    """A matrix R with R·Rᵀ = K, which has a column for each state at each point."""

    def __init__(self, kernel: SettledKernel, points: Floats) -> None:
        self._native, self._series = kernel.native, core.Series(kernel.native, points)
        self.states = self._series.states(kernel.native)

    def times(self, normals: Floats) -> Floats:
        return self._series.prior_draws(self._native, normals)


class SeriesVariance(NearestVariance):
    """The variance itself in place of the bound: beside the trend, all the rows have their say."""

    is_exact = True

    def __init__(
        self, kernel: SettledKernel, points: Floats, ridge: Floats, options: SolverOptions
    ) -> None:
        super().__init__(kernel, points, ridge, options)
        self._series = core.Series(kernel.native, points)

    def __call__(self, X: Floats) -> Floats:
        return self._trend_share(X) + self._series.variance(self._rest, self._ridge, X)


def series_if_better(
    kernel: SettledKernel,
    points: Points,
    weights: Floats,
    counted: Indices | slice,
    alpha: float,
    options: SolverOptions,
) -> SeriesVariance | None:
    """None unless one pass over the rows costs less than one row's solve with a factor."""
    rows = len(weights)
    cost = series_cost(kernel, points, 2 * rows, 0)
    if cost is None or alpha == 0 or options.error_bars == "nearest":
        return None
    if not fits_in_memory(cost[1], options.memory_limit):
        return None
    can_factor = fits_in_memory(core.factor_bytes(rows), options.memory_limit)
    scales = core.column_scales(kernel.native, points)
    if not scales.any() or (can_factor and rows**2 < cost[0]):
        return None
    distinct, weights = merged_copies(points[counted], weights[counted], int(scales.argmax()))
    ridge = alpha / weights
    # Only the factor can go on in extended precision.
    if can_factor and ridge.min() < smallest_pivot(kernel.diagonal(distinct)):
        return None
    return SeriesVariance(kernel, distinct, ridge, options)
