"""The likelihood and held-out error of values and slopes together, in the terms of `exact.py`.

The matrix's derivative in each parameter is a central difference of two matrices.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._exact.rounding import EPS
from ..._exact.slope_solvers import SlopeMatrix
from ..._exact.system import FactoredSystem, group_members, left_out_covariance
from ..._model.observations import Observations
from ..._runtime.loader import core
from ..._runtime.types import Floats, Indices
from ...kernels import Constant, Kernel, Sum
from ...kernels._prior import Extents, Prior
from ...kernels._program import Program, Slope
from ...kernels._settled import SettledKernel, by_differences
from .. import settings
from ..request import Request
from ..table import Table
from ..trials import TINY, CrossFit, Score
from .base import Evaluation, Objective, Reading, semidefinite

# The inverse magnifies the rounding in a difference, so its step is long. That costs the sixth
# digit of a gradient, which only steers.
_STEP = 2e-3
# The user's own alphas cannot be raised afterwards, so a fit's sums must round by less than this. A
# solve magnifies that some tens of times, which leaves it within the promise.
_MOST_ROUNDING = 1e-10


class SlopeNoise(Constant):
    """The slopes' own alpha. It adds nothing to a kernel, and as its last term is part of theta."""

    _variance = 0.0

    def _prior(self, name: str, theta: Floats, extents: Extents) -> Prior:
        return Prior(
            np.log(settings.USUAL_NOISE), settings.NOISE_WIDTH, -np.inf, np.inf, 1, "weight"
        )

    def _emit(self, program: Program) -> dict[str, Slope]:
        program.node("constant", gamma=0.0)
        return {"value": lambda _: 0.0}


def split_slope_noise(kernel: Kernel) -> tuple[Kernel, float | None]:
    """The kernel itself, and the slopes' alpha if they have their own."""
    if isinstance(kernel, Sum) and isinstance(noise := kernel.kernels[-1], SlopeNoise):
        return kernel.kernels[0], noise.value
    return kernel, None


class WithSlopes(Objective):
    """It scores one block of rows, and leaves each of them out together with its slopes."""

    has_curvature = True

    def __init__(self, table: Table, rows: Indices, request: Request, every: Observations) -> None:
        super().__init__(table, [rows], request)
        self.seen = seen = every.at_rows(rows)
        self.count, self.X, groups = len(seen), table.rows.X[rows], table.rows.groups
        self.sets = seen.owners if groups is None else groups[rows][seen.owners]
        self.has_intercept = request.fit_intercept and bool(seen.is_value.any())
        self.holds_out_values = len(np.unique(self.sets[seen.is_value])) > 1
        self.floor = 0.0  # of both alphas
        # Each residual counts as a share of the mean square of its kind.
        self.shares = 1 / seen.noise / self.count
        for kind in seen.is_value, ~seen.is_value:
            squares = (seen.y[kind] ** 2 / seen.noise[kind]).sum()
            self.shares[kind] *= kind.sum() / squares if squares else 1

    def reader(self, kernel: Kernel) -> Callable[[Floats | None], Reading]:
        """Slopes are in the table's own columns, so derived ones cannot be worked out once."""
        return lambda theta: Reading(
            self.table.settle(kernel if theta is None else kernel.with_theta(theta)), [self.X]
        )

    def alpha_limits(self, kernel: Kernel) -> tuple[float, float]:
        low, high = super().alpha_limits(kernel)
        return (low, high) if self.request.alphas else (min(max(low, self.floor), high), high)

    def ridge(self, kernel: Kernel, alpha: float) -> Floats:
        alpha, own = alpha + kernel._noise, split_slope_noise(kernel)[1]
        return self.seen.ridge(alpha, alpha if own is None else own)

    def evaluate(self, reading: Reading, alpha: float, rough: bool = False) -> Evaluation | None:
        kernel = reading.kernel
        ridge = self.ridge(kernel.expression, alpha)
        matrix = SlopeMatrix(kernel, self.seen.under(kernel, self.X), ridge)
        if (factor := matrix.factor_if_definite()) is None:
            return None
        found = _Evaluation(self, kernel, alpha, matrix.system(factor, self.has_intercept))
        return None if self.request.alphas and found.rounding(matrix) > _MOST_ROUNDING else found


class _Evaluation(Evaluation):
    def __init__(
        self,
        objective: WithSlopes,
        kernel: SettledKernel,
        alpha: float,
        system: "FactoredSystem[core.Factor]",
    ) -> None:
        self._objective, self._kernel, self._alpha, self._system = objective, kernel, alpha, system
        self._dual = system.solve(objective.seen.y[:, None])[0]
        self._amplitude = max((objective.seen.y * self._dual[:, 0]).sum(), TINY) / system.freedom
        self._deviance = np.log(self._amplitude) + system.log_determinant() / system.freedom

    def rounding(self, matrix: SlopeMatrix) -> float:
        diagonal = matrix.diagonal()
        typical = (diagonal / self._objective.seen.noise).mean()
        return float(EPS * np.sqrt(typical * (diagonal * self._dual[:, 0] ** 2).sum()))

    @cached_property
    def _projection(self) -> Floats:
        return self._system.projection()

    @cached_property
    def _left_out(self) -> tuple[Floats, Floats]:
        """Each observation's residual when its set is left out, and the variance of that."""
        projection, dual = self._projection, self._dual
        if self._objective.has_intercept and not self._objective.holds_out_values:
            # The intercept would be lost with the only set that has values, so it is held fixed.
            projection = self._system.factor.inverse()
        residuals, variance = np.empty_like(dual), np.empty(len(dual))
        for sets in group_members(self._objective.sets):
            covariance = left_out_covariance(projection[sets[:, :, None], sets[:, None, :]])
            residuals[sets] = covariance @ dual[sets]
            variance[sets] = covariance.diagonal(axis1=1, axis2=2)
        return residuals, variance

    @cached_property
    def score(self) -> Score:  # type: ignore[override]
        objective = self._objective
        error = objective.shares @ self._left_out[0] ** 2
        deviance = np.array([self._deviance])
        return Score(objective.count, self._system.freedom, error, deviance, self._amplitude)

    def height(self, by_error: bool) -> float:
        return self.score.height(True) if by_error else float(self._system.freedom * self._deviance)

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats]:
        """For log alpha and then theta: each tr(P·dA), and each dA·c as a column."""
        objective, whole, c = self._objective, self._kernel.expression, self._dual[:, 0]

        def matrix(expression: Kernel) -> Floats:
            moved = replace(self._kernel, expression=expression)
            every = objective.seen.under(moved, objective.X)
            return moved.smooth.matrix(every, every)

        shares = objective.seen.ridge(1.0, float(split_slope_noise(whole)[1] is None))
        by_theta = by_differences(whole, lambda own: objective.ridge(own, self._alpha))
        ridges = np.column_stack([self._alpha * shares, *by_theta])
        traces = np.einsum("i,ij->j", self._projection.diagonal(), ridges)
        products = c[:, None] * ridges
        for place, change in enumerate(
            by_differences(split_slope_noise(whole)[0], matrix, _STEP), 1
        ):
            traces[place] += np.einsum("ij,ij", self._projection, change)
            products[:, place] += np.einsum("ij,j->i", change, c)
        return traces, products

    def gradient(self, by_error: bool) -> Floats:
        assert not by_error
        traces, products = self._derivatives
        return np.asarray(traces - self._dual[:, 0] @ products / self._amplitude)

    def information(self, directions: Floats | None) -> Floats:
        products, y, c = self._derivatives[1], self._objective.seen.y, self._dual[:, 0]
        V = products if directions is None else core.matmul(products, directions)
        V = V - np.outer(y, c @ V / (c @ y + TINY))  # the amplitude is profiled out
        total = core.matmul(V.T, self._system.solve(V)[0]) / self._amplitude
        return semidefinite((total + total.T) / 2)

    def cross_fit(self) -> CrossFit:
        """Of the values, or of the slopes where there are too few values to hold one out."""
        objective, (residuals, variance) = self._objective, self._left_out
        kept = objective.seen.is_value == objective.holds_out_values
        variance = variance - objective.ridge(self._kernel.expression, self._alpha)
        return CrossFit(
            objective.blocks[0][objective.seen.owners[kept]],
            np.unique(objective.sets[kept], return_inverse=True)[1],
            residuals[kept],
            np.maximum(variance[kept, None], 0),
        )
