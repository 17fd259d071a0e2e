"""A fitted function, Σ cᵢ k(xᵢ, x) + b, as plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.points import dense
from .._runtime.loader import core
from .._runtime.types import Floats, Indices, Points, WithCaches
from ..kernels._settled import SettledKernel
from ..kernels._smooth import Functionals
from . import extended
from .extended import Extended
from .monomials import PolynomialFunction
from .queries import Slopes

# More rows than this fill enough of a panel to be quicker as a block.
_FEW_ROWS = 8
# A second copy of the points is kept only up to 32 MB. Wider points are as quick without one.
_MOST_TURNED_VALUES, _WIDEST_TURNED = 4_000_000, 256


@dataclass(frozen=True, eq=False)
class LowParts:
    """What float64 cannot hold of c and b, where the sum's terms are so large as to need it."""

    dual: Floats
    intercept: Floats


@dataclass(frozen=True, eq=False)
class SlopeTerms:
    """The bᵢ of the terms bᵢ·∇k(xᵢ, x) that observed slopes add, for the one target."""

    by_column: Floats  # points × the table's columns
    by_coordinate: Floats  # the same, in the kernel's own coordinates


@dataclass(frozen=True, eq=False)
class Expansion(WithCaches):
    """Each optional field but the last is a more accurate way to evaluate the same function."""

    points: Points
    dual: Floats  # points × targets
    intercept: Floats  # one for each target
    primal: Floats | None = None  # features × targets, for the linear kernel
    low: LowParts | None = None
    polynomial: PolynomialFunction | None = None
    slopes: SlopeTerms | None = None

    def under(self, kernel: SettledKernel, rows: Points) -> "Expansion":
        """The same coefficients, for another kernel on the points' encoded rows."""
        slopes = self.slopes and replace(
            self.slopes,
            by_coordinate=kernel.by_feature(rows, np.arange(len(self.dual)), self.slopes.by_column),
        )
        return replace(self, points=kernel.points("X", rows), slopes=slopes)

    @cached_property
    def _terms(self) -> Functionals:
        assert self.slopes
        return Functionals.one_each(self.points, np.hstack([self.dual, self.slopes.by_coordinate]))

    @property
    def is_plain_sum(self) -> bool:
        return self.primal is None and self.low is None and self.polynomial is None

    @cached_property
    def _support(self) -> Indices | None:
        """The points that have a say, or None for all. The kernel may overflow at the others."""
        counted = self.dual.any(axis=1)
        # A precomputed kernel's points have no coordinates, and its values are finite.
        return None if counted.all() or self.points.shape[1] == 0 else np.flatnonzero(counted)

    def _supported(self, values: Points) -> Points:
        return values if self._support is None else values[self._support]

    @cached_property
    def _summed(self) -> tuple[Points, Floats]:
        return self._supported(self.points), self._supported(self.dual)

    @cached_property
    def _turned(self) -> "core.TurnedPoints | None":
        """A copy of the points by column, which a few rows meet sooner."""
        points = self._summed[0]
        is_table = isinstance(points, np.ndarray) and points.dtype == float
        is_small = 0 < points.size <= _MOST_TURNED_VALUES and points.shape[1] <= _WIDEST_TURNED
        return core.TurnedPoints(points) if is_table and is_small else None

    def _extended_dual(self, low: LowParts) -> Extended:
        return Extended(self._supported(self.dual), self._supported(low.dual))

    def values(self, kernel: SettledKernel, X: Points) -> Floats:
        if self.polynomial is not None:
            return self.polynomial.values(X)
        if self.slopes:
            values = kernel.smooth.sum_at(dense(X), self._terms, False)
        elif self.primal is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.ascontiguousarray(X @ self.primal)
        elif self.low is not None:
            points, dual = self._supported(self.points), self._extended_dual(self.low)
            sums = extended.product(kernel, X, points, dual)
            return (sums + Extended(self.intercept, self.low.intercept)).high
        elif X.shape[0] <= _FEW_ROWS and kernel.function is None and self._turned:
            points, c = self._summed
            rows = kernel.prepare(X, points)
            values = core.few_rows_product(kernel.native, rows, points, self._turned, c)
        else:
            values = kernel.product(X, *self._summed)
        values += self.intercept
        return values

    def gradient(self, kernel: SettledKernel, X: Points) -> Floats:
        """rows × coordinates × targets."""
        if self.slopes:
            return kernel.smooth.sum_at(dense(X), self._terms, True)[:, 1:, None]
        if self.primal is not None:
            return np.broadcast_to(self.primal, (X.shape[0], *self.primal.shape))
        if self.polynomial is not None:
            return self.polynomial.gradient(X)
        points = dense(self._supported(self.points))
        if self.low is None or kernel.function:
            each = [kernel.gradient(X, points, column) for column in self._supported(self.dual).T]
            return np.stack(each, axis=-1)
        dual, result = self._extended_dual(self.low), np.empty((*X.shape, len(self.intercept)))
        for coordinate in range(X.shape[1]):
            directions = np.zeros(X.shape)
            directions[:, coordinate] = 1
            slopes = Slopes.of(kernel, points, X, directions)
            result[:, coordinate] = slopes.of_sum(kernel, points, dual)
        return result

    def contributions(self, kernel: SettledKernel, X: Points) -> Floats:
        """rows × points × targets."""
        if self.slopes:
            return kernel.smooth.matrix(Functionals.of_values(dense(X)), self._terms)[..., None]
        matrix = kernel.matrix(X, self._supported(self.points))
        bumps: Floats = matrix[:, :, None] * self._supported(self.dual)
        if self._support is None:
            return bumps
        result = np.zeros((X.shape[0], *self.dual.shape))
        result[:, self._support] = bumps
        return result
