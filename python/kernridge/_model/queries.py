"""What a posterior can be asked about: the function's values at new rows, or its slopes there.

Both are linear in the function, so their covariances are the kernel with the same operation applied
to each of its arguments (Rasmussen and Williams, section 9.4). A posterior is therefore written
once, in terms of a query's columns.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from .._data.points import dense, shifted
from .._runtime.loader import core
from .._runtime.types import Floats, Mask, Points
from ..kernels._settled import SettledKernel
from ..kernels._smooth import Functionals
from ..kernels._waves import Waves
from . import extended
from .extended import Extended

Columns = TypeVar("Columns", Floats, Extended)

# In extended precision a slope is a central difference, over this share of the distance in which
# the kernel changes. That leaves 20 digits for sums that cancel.
_STEP = 2.0**-17
# Along a rough kernel's kinks that distance is taken to be this share of the points' span.
_KINK = 2.0**-13


class FeatureMap(Protocol):
    def values(self, X: Points, /) -> Floats:
        """rows × features."""

    def slopes(self, X: Points, directions: Floats, /) -> Floats:
        """Likewise, their derivative along each row's direction."""


def inner(left: Floats, right: Floats, full: bool) -> Floats:
    """leftᵀ·right, or only its diagonal."""
    return core.matmul(left.T, right) if full else np.einsum("ij,ij->j", left, right)


@dataclass(frozen=True, eq=False)
class Query(ABC):
    """Some quantities, each a column, and the pairs of them whose covariance is wanted."""

    X: Points
    full: bool  # every pair, as a matrix

    def about(self, origin: Floats) -> Self:
        return replace(self, X=shifted(self.X, origin))

    def sides(self, columns: Columns) -> tuple[Columns, Columns]:
        """The left and the right column of each pair."""
        return columns, columns

    def pair(self, columns: Floats) -> Floats:
        """The inner product of each pair of columns."""
        return inner(*self.sides(columns), self.full)

    @property
    def functionals(self) -> Functionals:
        """The quantities, in the form that observed slopes have too."""
        raise NotImplementedError

    @property
    @abstractmethod
    def of_constant(self) -> Floats | float:
        """Each quantity for the function 1."""

    @abstractmethod
    def of_features(self, features: FeatureMap) -> Floats:
        """features × quantities."""

    @abstractmethod
    def cross(self, kernel: SettledKernel, points: Points) -> Floats:
        """points × quantities: their prior covariance with the function at these points."""

    @abstractmethod
    def prior(self, kernel: SettledKernel) -> Floats:
        """The prior covariance of each pair."""

    @abstractmethod
    def extended_cross(self, kernel: SettledKernel, points: Points) -> Extended: ...

    @abstractmethod
    def extended_prior(self, kernel: SettledKernel) -> Extended: ...


@dataclass(frozen=True, eq=False)
class Values(Query):
    """The variance of the function at each row or, with `full`, its covariance between them."""

    @property
    def functionals(self) -> Functionals:
        return Functionals.of_values(dense(self.X))

    @property
    def of_constant(self) -> float:
        return 1.0

    def of_features(self, features: FeatureMap) -> Floats:
        return features.values(self.X).T

    def cross(self, kernel: SettledKernel, points: Points) -> Floats:
        return kernel.matrix(self.X, points).T

    def prior(self, kernel: SettledKernel) -> Floats:
        return kernel.matrix(self.X, self.X) if self.full else kernel.diagonal(self.X)

    def extended_cross(self, kernel: SettledKernel, points: Points) -> Extended:
        return extended.matrix(kernel, self.X, points).T

    def extended_prior(self, kernel: SettledKernel) -> Extended:
        return (extended.matrix if self.full else extended.pairs)(kernel, self.X, self.X)


@dataclass(frozen=True, eq=False)
class Given(Query):
    """The variances of quantities whose prior covariances the caller has worked out."""

    with_points: Floats  # points × quantities
    variances: Floats
    constant: float

    def about(self, origin: Floats) -> Self:
        return self

    @property
    def of_constant(self) -> float:
        return self.constant

    def cross(self, kernel: SettledKernel, points: Points) -> Floats:
        return self.with_points

    def prior(self, kernel: SettledKernel) -> Floats:
        return self.variances

    def of_features(self, features: FeatureMap) -> Floats:
        raise NotImplementedError

    def extended_cross(self, kernel: SettledKernel, points: Points) -> Extended:
        return Extended.of(self.with_points)

    def extended_prior(self, kernel: SettledKernel) -> Extended:
        return Extended.of(self.variances)


@dataclass(frozen=True, eq=False)
class Slopes(Query):
    """The variance of the slope along each of several directions at each row, or with
    `with_values` its covariance with the function's value there."""

    directions: Floats  # (rows × directions at each) × coordinates
    reach: Floats  # for each, a power of two: how far along it the kernel stays about the same
    with_values: bool

    @classmethod
    def of(
        cls,
        kernel: SettledKernel,
        points: Points,
        X: Points,
        directions: Floats,
        with_values: bool = False,
    ) -> "Slopes":
        """For a model with these points. `directions` is rows × any number × coordinates."""
        X, points, directions = dense(X), dense(points), directions.reshape(-1, X.shape[1])
        is_waves = isinstance(kernel.expression, Waves)
        if is_waves:
            rates = np.abs(points[:, : X.shape[1]]).max(axis=0)
        else:
            spans = np.ptp(points, axis=0)
            rates = 1 / np.where(spans > 0, spans, np.maximum(np.abs(points[0]), 1))
        speeds = (np.abs(directions) * rates).max(axis=1)
        reach = _power_of_two(1 / np.where(speeds > 0, speeds, 1))
        slopes = cls(X, False, directions, reach, False)
        if not is_waves:
            # The prior's standard deviation over that of its slope is the length scale.
            change = np.abs(slopes.prior(kernel)) * reach**2
            size = np.abs(kernel.diagonal(X)).repeat(slopes._per_row)
            shorter = (change > size) & (size > 0)
            reach[shorter] *= _power_of_two(np.sqrt(size[shorter] / change[shorter]))
            reach[slopes.are_unbounded(kernel)] *= _KINK
        return replace(slopes, reach=reach, with_values=with_values)

    @property
    def _per_row(self) -> int:
        return len(self.directions) // int(self.X.shape[0])

    @property
    def _values(self) -> Values:
        return Values(self.X[: None if self.with_values else 0], False)

    @property
    def _rows(self) -> Floats:
        return dense(self.X).repeat(self._per_row, axis=0)

    @property
    def functionals(self) -> Functionals:
        values, count = self._values.functionals, len(self.directions)
        weights = np.vstack([values.weights, np.column_stack([np.zeros(count), self.directions])])
        owners = np.append(values.owners, np.arange(count) // self._per_row)
        return Functionals(dense(self.X), weights, owners)

    def _ends(self, kernel: SettledKernel, rows: Floats) -> list[Extended]:
        moves = _lifted(kernel, self.directions * (_STEP * self.reach)[:, None])
        return [Extended.sum_of(rows, moves), Extended.sum_of(rows, -moves)]

    def _quotient(self, ahead: Extended, behind: Extended) -> Extended:
        difference, widths = (ahead - behind).T, 2 * _STEP * self.reach
        return Extended(difference.high / widths, difference.low / widths)

    def of_sum(self, kernel: SettledKernel, points: Points, dual: Extended) -> Floats:
        """slopes × targets, for the function Σ cᵢ k(xᵢ, x)."""
        points, ends = dense(points), self._ends(kernel, self._rows)
        ahead, behind = (extended.product(kernel, end, points, dual) for end in ends)
        return self._quotient(ahead, behind).high.T

    def are_unbounded(self, kernel: SettledKernel) -> Mask:
        """Where the prior's functions have no slope."""
        return np.asarray(_lifted(kernel, self.directions)[:, kernel.smooth.rough].any(axis=1))

    def sides(self, columns: Columns) -> tuple[Columns, Columns]:
        if not self.with_values:
            return columns, columns
        rows = self.X.shape[0]
        return columns[:, np.arange(rows).repeat(self._per_row)], columns[:, rows:]

    @property
    def of_constant(self) -> Floats:
        return np.append(np.ones(self._values.X.shape[0]), np.zeros(len(self.directions)))

    def of_features(self, features: FeatureMap) -> Floats:
        slopes = features.slopes(self._rows, self.directions).T
        return np.hstack([self._values.of_features(features), slopes])

    def cross(self, kernel: SettledKernel, points: Points) -> Floats:
        own, points = self.functionals, dense(points)
        weights = np.column_stack([own.weights[:, 0], _lifted(kernel, own.weights[:, 1:])])
        own = Functionals(kernel.prepare(own.points, points), weights, own.owners)
        return kernel.smooth.matrix(Functionals.of_values(points), own)

    def prior(self, kernel: SettledKernel) -> Floats:
        every = self.functionals
        return kernel.smooth.pairs(*(every[side[0]] for side in self.sides(_places(every))))

    def extended_cross(self, kernel: SettledKernel, points: Points) -> Extended:
        ends = self._ends(kernel, kernel.prepare(self._rows, dense(points)))
        ahead, behind = (extended.matrix(kernel, end, dense(points)) for end in ends)
        both = self._values.extended_cross(kernel, points), self._quotient(ahead, behind)
        return Extended(*map(np.hstack, zip(*(each.parts for each in both), strict=True)))

    def extended_prior(self, kernel: SettledKernel) -> Extended:
        rows = self._rows
        ahead, behind = self._ends(kernel, rows)

        def slope_with(other: "Floats | Extended") -> Extended:
            return self._quotient(*(extended.pairs(kernel, end, other) for end in (ahead, behind)))

        if self.with_values:
            return slope_with(rows)
        return self._quotient(slope_with(ahead), slope_with(behind))


def _places(every: Functionals) -> Any:
    """As one row of columns."""
    return np.arange(len(every))[None]


def _lifted(kernel: SettledKernel, moves: Floats) -> Floats:
    own = kernel.expression
    return own.lifted_moves(moves) if isinstance(own, Waves) else moves


def _power_of_two(values: Floats) -> Floats:
    return np.ldexp(0.5, np.frexp(values)[1])
