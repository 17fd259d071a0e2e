"""The exact likelihood of all the rows of a series, by Kalman's filter."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._exact.series import series_cost
from ..._runtime.loader import core
from ..._runtime.types import Floats
from ...kernels import Kernel
from ...kernels._settled import SettledKernel
from .. import settings
from ..request import Request
from ..table import Table
from ..trials import CrossFit
from .all_rows import AllRows, GramEvaluation
from .base import Evaluation, Reading, semidefinite
from .effects import inverse_information

# The step in theta of a difference. It turns a million cycles by a small angle, and leaves digits
# enough for a curvature.
_STEP = 1e-8


def is_cheap_series(kernel: SettledKernel, X: Floats, targets: int, room: float) -> bool:
    """Whether the kernel has a state-space form, with few enough states for the time and room."""
    if kernel.function or kernel.features.maps:
        return False
    cost = series_cost(kernel, kernel.features.of(X[:1]), len(X), targets + 1, slopes=True)
    return cost is not None and cost[0] <= settings.SERIES_FLOPS * len(X) and cost[1] <= room


class _Filter:
    """A `Likelihood`. The rows are in order already, so each call makes its own series."""

    def evaluate(
        self, kernel: "core.Kernel", points: Floats, ridge: Floats, columns: Floats, /
    ) -> tuple[float, Floats]:
        return core.Series(kernel, points).likelihood(kernel, ridge, columns)

    def gradient(
        self,
        kernel: "core.Kernel",
        points: Floats,
        ridge: Floats,
        columns: Floats,
        shares: Floats,
        with_inputs: bool,
        /,
    ) -> tuple["core._Derivatives", float]:
        values, vectors = np.linalg.eigh(shares)
        mixed = columns @ (vectors * np.sqrt(np.maximum(values, 0)))
        return core.Series(kernel, points).gradient(kernel, ridge, mixed)


@dataclass(eq=False)
class _SeriesEvaluation(GramEvaluation):
    @cached_property
    def _ridge(self) -> Floats:
        return (self.alpha + self.reading.kernel.noise) / self.objective.weights

    @cached_property
    def _solved(self) -> tuple[Floats, Floats]:
        """c = P·y and the diagonal of P, as `FactoredSystem` defines them."""
        native, own = self.reading.kernel.native, self.objective
        series = core.Series(native, self.points)
        dual, diagonal = series.solve_and_invert(native, self._ridge, own.y_and_basis)
        targets = len(self.score.error)
        dual, solved, basis = dual[:, :targets], dual[:, targets:], own.y_and_basis[:, targets:]
        shares = solved @ inverse_information(basis.T @ solved, own.request.fit_intercept)[0]
        return dual - shares @ (basis.T @ dual), diagonal - (shares * solved).sum(axis=1)

    def information(self, directions: Floats | None) -> Floats:
        """The average information VᵀPV, where V is (∂A/∂θ)·c for one blend of the targets."""
        own, kernel, targets = self.objective, self.reading.kernel, len(self.score.error)
        blend = np.random.default_rng(0).normal(size=(targets, 1))
        blend /= np.sqrt(self.score.error)[:, None]
        c, theta = self._solved[0] @ blend, kernel.expression.theta

        def image(step: Floats) -> Floats:
            moved = replace(kernel, expression=kernel.expression.with_theta(theta + step))
            return moved.product(self.points, self.points, c) + moved.noise * by_ridge

        by_ridge, steps = c / own.weights[:, None], _STEP * np.eye(len(theta))
        by_theta = ((image(step) - image(-step)) / (2 * _STEP) for step in steps)
        V = np.hstack([self.alpha * by_ridge, *by_theta])
        V = V if directions is None else V @ directions
        # The amplitude and the mean are profiled out, and their own columns are y and the basis.
        columns = np.hstack([V, own.y_and_basis[:, :targets] @ blend, own.y_and_basis[:, targets:]])
        gram = own.likelihood.evaluate(kernel.native, self.points, self._ridge, columns)[1]
        size = V.shape[1]
        inverse = np.linalg.pinv(gram[size:, size:], hermitian=True)
        left = gram[:size, :size] - gram[:size, size:] @ inverse @ gram[size:, :size]
        return semidefinite(self.score.freedom * targets * inverse[0, 0] * (left + left.T) / 2)

    def cross_fit(self) -> CrossFit:
        """Each row is left out alone."""
        (dual, diagonal), rows = self._solved, self.objective.blocks[0]
        variance = np.broadcast_to((1 / diagonal - self._ridge)[:, None], dual.shape)
        return CrossFit(rows, rows, dual / diagonal[:, None], variance)


class Series(AllRows):
    """It passes over a kernel that is no cheap series."""

    evaluation, has_curvature = _SeriesEvaluation, True

    def __init__(self, table: Table, request: Request, like: Kernel, room: float) -> None:
        kernel = table.settle(like)
        points = kernel.features.of(table.rows.X)
        order = np.argsort(points[:, kernel.column_scales(points).argmax()], kind="stable")
        super().__init__(table, order, request, _Filter())
        self._room = room

    def evaluate(self, reading: Reading, alpha: float, rough: bool = False) -> Evaluation | None:
        targets = self.table.rows.y.shape[1]
        if not is_cheap_series(reading.kernel, reading.blocks[0], targets, self._room):
            return None
        return super().evaluate(reading, alpha)
