"""The system (K + diag(ridge))·c + b·1 = y once it is factored, and all that follows from that.

Write A = K + diag(ridge) and u = A⁻¹·1. An intercept with a flat prior adds the condition 1ᵀc = 0,
and eliminating it leaves c = P·y for P = A⁻¹ - u·uᵀ/Σu. Without an intercept, P = A⁻¹. See
Rasmussen and Williams, Gaussian Processes for Machine Learning, sections 2.7 and 5.4.2.
"""

from collections.abc import Callable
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


@dataclass(frozen=True, eq=False)
class LeftOut:
    """What becomes of each row when its group is left out of the fit."""

    residuals: Floats  # rows × targets: y less the prediction
    variance: Floats  # of each residual, the row's own ridge included, for an amplitude of one
    # For each size of group, its groups × their rows, and the covariance of each one's residuals.
    blocks: list[tuple[Indices, Floats]]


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

    def covariance(
        self: "FactoredSystem[Whitens]", cross: Floats, prior: Floats, full: bool
    ) -> Floats:
        """The posterior covariance of the function between new rows, or only its diagonal.

        `cross` is the kernel between the training rows and the new ones, and `prior` that among
        the new ones, or its diagonal.
        """

        def pair(columns: Floats) -> Floats:
            return inner(columns, columns, full)

        explained = self.factor.whiten(cross)
        return self._with_intercept(prior - pair(explained), explained, 1.0, pair)

    def variance_and_weights(
        self: "FactoredSystem[Whitens]", cross: Floats, prior: Floats
    ) -> tuple[Floats, Floats]:
        """That diagonal, and Lᵀ·w for the weights w that make each prediction wᵀy."""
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
        """The same for any query, where the system is that of this kernel on these points."""
        if not isinstance(self.factor, ExtendedFactor):
            return self.given_cross(query, query.cross(kernel, points), query.prior(kernel))
        wide = Extended(*self.factor.wide.whiten(query.extended_cross(kernel, points).parts))
        left = query.extended_prior(kernel) - extended.inner(*query.sides(wide), query.full)
        return self._with_intercept(left.high, wide.high, query.of_constant, query.pair)

    def given_cross(
        self: "FactoredSystem[Whitens]", query: Query, cross: Floats, prior: Floats
    ) -> Floats:
        """The same from the query's covariances with the observations, and its own."""
        explained = self.factor.whiten(cross)
        unexplained = prior - query.pair(explained)
        return self._with_intercept(unexplained, explained, query.of_constant, query.pair)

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
        self: "FactoredSystem[Whitens]",
        unexplained: Floats,
        explained: Floats,
        of_constant: Floats | float,
        pair: Callable[[Floats], Floats],
    ) -> Floats:
        """The intercept's own uncertainty matters where the rows' weights do not sum to one."""
        if self.fit_intercept:
            ones = self._whitened_ones
            unexplained += pair((of_constant - inner(ones, explained, True)) / np.linalg.norm(ones))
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

    def leave_out(
        self: "FactoredSystem[Inverts]",
        dual: Floats,
        members: list[Indices] | None = None,
        projection: Floats | None = None,
    ) -> LeftOut:
        """Leaves out each group of `group_members`, or each row, from the fit with these c.

        The residuals of a group g have the covariance (P_gg)⁻¹, and are that times c_g. Pass the
        `projection` if it is at hand.
        """
        if members is None:
            if projection is None:
                shares = self.solved_ones[:, 0] ** 2 / self.intercept_precision
                variance = 1 / (self.factor.inverse_diagonal() - shares)
            else:
                variance = 1 / projection.diagonal()
            alone = np.arange(self.size)[:, None], variance[:, None, None]
            return LeftOut(dual * variance[:, None], variance, [alone])
        projection = self.projection() if projection is None else projection
        left_out = LeftOut(np.empty_like(dual), np.empty(self.size), [])
        for rows in members:
            precision = projection[rows[:, :, None], rows[:, None, :]]
            covariance = np.asarray(decompose(np.linalg.inv, precision), np.float64)
            left_out.residuals[rows] = covariance @ dual[rows]
            left_out.variance[rows] = covariance.diagonal(axis1=1, axis2=2)
            left_out.blocks.append((rows, covariance))
        return left_out


def group_members(groups: Indices) -> list[Indices]:
    """From each row's label: for each size of group, an array of those groups × their rows."""
    _, labels, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(labels, kind="stable")
    return [order[sizes[labels[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
