"""The system (K + diag(ridge))·c + b·1 = y once it is factored, and all that follows from that.

Write A = K + diag(ridge) and u = A⁻¹·1. An intercept with a flat prior adds the condition 1ᵀc = 0,
and eliminating it leaves c = P·y for P = A⁻¹ - u·uᵀ/Σu. Without an intercept, P = A⁻¹. See
Rasmussen and Williams, Gaussian Processes for Machine Learning, sections 2.7 and 5.4.2.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np

from .._data.points import for_core
from .._model import extended
from .._model.extended import Extended
from .._model.queries import Query, Values, inner
from .._runtime.lapack import decompose
from .._runtime.loader import core
from .._runtime.types import Floats, Indices, Points
from ..kernels._settled import SettledKernel


class Solves(Protocol):
    def solve(self, columns: Floats, /) -> Floats:
        """A⁻¹·columns."""


class Whitens(Solves, Protocol):
    def whiten(self, columns: Floats, /) -> Floats:
        """L⁻¹·columns, for any L with L·Lᵀ = A."""


class Inverts(Solves, Protocol):
    def log_determinant(self) -> float: ...
    def inverse_diagonal(self) -> Floats: ...
    def inverse(self) -> Floats: ...


@dataclass(frozen=True, eq=False)
class ExtendedFactor:
    """A factor in double-double precision, whose results are rounded only at the end."""

    wide: "core.ExtendedFactor"

    def solve(self, columns: Floats, /) -> Floats:
        return self.wide.solve(Extended.of(columns).parts)[0]

    def whiten(self, columns: Floats, /) -> Floats:
        return self.wide.whiten(Extended.of(columns).parts)[0]


Factor_co = TypeVar("Factor_co", bound=Solves, covariant=True)


class FactoredSystem(Generic[Factor_co]):
    """Each method asks of the factor only what it needs, so a Cholesky factor, a spectrum or an
    iterative solver can stand behind it."""

    def __init__(self, factor: Factor_co, size: int, fit_intercept: bool) -> None:
        self.factor, self.size, self.fit_intercept = factor, size, fit_intercept

    @property
    def freedom(self) -> int:
        return max(1, self.size - self.fit_intercept)

    @cached_property
    def of_constant(self) -> Floats:
        """The column 1: each observation of a constant function. A slope's is zero instead."""
        return np.ones((self.size, 1))

    @cached_property
    def solved_ones(self) -> Floats:
        """u as a column, or zeros without an intercept."""
        return self.factor.solve(self.of_constant) if self.fit_intercept else 0 * self.of_constant

    @cached_property
    def intercept_precision(self) -> float:
        """Σu, which is one over the intercept's variance, or 1 without an intercept."""
        return float((self.of_constant * self.solved_ones).sum()) if self.fit_intercept else 1.0

    def solve(self, y: Floats) -> tuple[Floats, Floats]:
        """c and b for each column of y."""
        if not self.fit_intercept:
            return self.factor.solve(y), np.zeros(y.shape[1])
        if "solved_ones" in vars(self):
            solved = self.factor.solve(y)
        else:
            # One more column costs far less than one more pass over the factor.
            both = self.factor.solve(np.hstack([y, self.of_constant]))
            solved, self.solved_ones = both[:, :-1], both[:, -1:].copy()
        intercept = (self.of_constant * solved).sum(axis=0) / self.intercept_precision
        return solved - self.solved_ones * intercept, intercept

    @cached_property
    def _whitened_ones(self: "FactoredSystem[Whitens]") -> Floats:
        return self.factor.whiten(self.of_constant)

    def variance_and_weights(
        self: "FactoredSystem[Whitens]", cross: Floats, prior: Floats
    ) -> tuple[Floats, Floats]:
        """The posterior variance at new rows, and Lᵀ·w for the weights w that make each prediction
        wᵀy. `cross` is the kernel between training rows and new ones, and `prior` its diagonal."""
        whitened = self.factor.whiten(cross)
        variance = prior - inner(whitened, whitened, False)
        if self.fit_intercept:
            ones = self._whitened_ones
            shortfall, precision = 1 - inner(ones, whitened, True)[0], inner(ones, ones, False)
            return variance + shortfall**2 / precision, whitened + ones * shortfall / precision
        return variance, whitened

    def answer(
        self: "FactoredSystem[Whitens]", query: Query, kernel: SettledKernel, points: Points
    ) -> Floats:
        """The query's posterior covariance, if this is the system of this kernel and points."""
        if not isinstance(self.factor, ExtendedFactor):
            return self.given_cross(query, query.cross(kernel, points), query.prior(kernel))
        wide = Extended(*self.factor.wide.whiten(query.extended_cross(kernel, points).parts))
        left = query.extended_prior(kernel) - extended.inner(*query.sides(wide), query.full)
        return self._with_intercept(query, left.high, wide.high)

    def given_cross(
        self: "FactoredSystem[Whitens]", query: Query, cross: Floats, prior: Floats
    ) -> Floats:
        """The same from the query's covariances with the observations, and its own."""
        explained = self.factor.whiten(cross)
        return self._with_intercept(query, prior - query.pair(explained), explained)

    def of_values(
        self: "FactoredSystem[Whitens]",
        factor: "core.Factor",
        query: Values,
        kernel: SettledKernel,
        points: Points,
    ) -> Floats:
        """The same in one pass, where the core holds both the whole factor and the kernel."""
        ones = self._whitened_ones if self.fit_intercept else np.empty((self.size, 0))
        rows = for_core(kernel.prepare(query.X, points))
        gram, along = factor.explained(kernel.native, rows, for_core(points), ones, query.full)
        unexplained = query.prior(kernel)
        unexplained -= gram if query.full else gram[:, 0]
        if self.fit_intercept:
            unexplained += query.pair((1 - along.T) / np.linalg.norm(ones))
        return unexplained

    def _with_intercept(
        self: "FactoredSystem[Whitens]", query: Query, unexplained: Floats, explained: Floats
    ) -> Floats:
        """The intercept's own uncertainty matters where the rows' weights do not sum to one."""
        if self.fit_intercept:
            ones = self._whitened_ones
            shortfall = query.of_constant - inner(ones, explained, True)
            unexplained += query.pair(shortfall / np.linalg.norm(ones))
        return unexplained

    def log_determinant(self: "FactoredSystem[Inverts]") -> float:
        """log |A| + log Σu, which is the determinant's part in the restricted likelihood."""
        return self.factor.log_determinant() + float(np.log(abs(self.intercept_precision)))

    def projection(self: "FactoredSystem[Inverts]") -> Floats:
        """P, as a new n × n array."""
        matrix = self.factor.inverse()
        if self.fit_intercept:
            u = self.solved_ones[:, 0]
            for row, share in zip(matrix, u / self.intercept_precision, strict=True):
                row -= share * u  # row by row, so that no second matrix is made
        return matrix

    def left_out_variance(self: "FactoredSystem[Inverts]") -> Floats:
        """Of each row's residual when it alone is left out, with its own ridge and for an amplitude
        of one. The residual is that times c."""
        shares = self.solved_ones[:, 0] ** 2 / self.intercept_precision
        return 1 / (self.factor.inverse_diagonal() - shares)


def left_out_covariance(precision: Floats) -> Floats:
    """(P_SS)⁻¹ from each P_SS, which is the same for a whole set S of rows that is left out."""
    try:
        return np.asarray(decompose(np.linalg.inv, precision), np.float64)
    except np.linalg.LinAlgError:  # the other rows leave this set to rounding
        return np.full_like(precision, np.nan)


def group_members(groups: Indices) -> list[Indices]:
    """From each row's label: for each size of group, an array of those groups × their rows."""
    _, labels, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(labels, kind="stable")
    return [order[sizes[labels[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
