"""The exact likelihood of all the rows of a series, by Kalman's filter."""

from dataclasses import dataclass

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
from .base import Evaluation, Reading
from .effects import inverse_information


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
    def cross_fit(self) -> CrossFit:
        """Each row is left out alone, as in `FactoredSystem.leave_out`."""
        own, kernel = self.objective, self.reading.kernel
        ridge, series = (
            (self.alpha + kernel.noise) / own.weights,
            core.Series(kernel.native, self.points),
        )
        dual, diagonal = series.solve_and_invert(kernel.native, ridge, own.y_and_basis)
        targets = own.table.rows.y.shape[1]
        dual, solved, basis = dual[:, :targets], dual[:, targets:], own.y_and_basis[:, targets:]
        shares = solved @ inverse_information(basis.T @ solved, own.request.fit_intercept)[0]
        dual, diagonal = dual - shares @ (basis.T @ dual), diagonal - (shares * solved).sum(axis=1)
        variance = np.broadcast_to((1 / diagonal - ridge)[:, None], dual.shape)
        return CrossFit(own.blocks[0], own.blocks[0], dual / diagonal[:, None], variance)


class Series(AllRows):
    """It passes over a kernel that is no cheap series."""

    evaluation = _SeriesEvaluation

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
