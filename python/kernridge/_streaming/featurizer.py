"""How a row of the data becomes a row of the regression, and which fold it falls in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._data.level_keys import with_keys
from .._data.plan import Plan
from .._data.points import column_spreads
from .._data.rows import Rows
from .._data.source import LocalSource
from .._runtime.types import Data, Floats, Indices, Points
from ..kernels._gaps import with_gaps_filled
from .basis import Basis
from .holdout import HoldOut


def centring(sample: Rows, centred: bool) -> tuple[Floats, Floats]:
    """An origin and a scale for y. The scale is a power of two, so that dividing by it is exact."""
    mean, spread = column_spreads(sample.y, sample.weights)
    return mean * centred, np.ldexp(1.0, np.frexp(np.where(spread > 0, spread, np.abs(mean)))[1])


@dataclass(frozen=True, eq=False)
class Featurizer:
    """What every pass shares. A row becomes a = [φ(x), 1, (y - y_origin) / y_scale]."""

    basis: Basis
    y_origin: Floats
    y_scale: Floats
    hold_out: HoldOut
    rows_before: int = 0  # in earlier batches

    @property
    def targets(self) -> int:
        return len(self.y_origin)

    @property
    def width(self) -> int:
        """The length of a."""
        return len(self.basis) + 1 + self.targets

    def with_gaps_filled(self, X: Points) -> "Featurizer":
        """The same features for every row that had any. X are some encoded rows."""
        basis = self.basis
        rows = None if basis.triangle is None else basis.centre_rows
        filled = replace(basis, kernel=with_gaps_filled(basis.kernel, X), rows=rows)
        return replace(self, basis=filled)

    def check_targets(self, rows: Rows) -> None:
        if rows.y.shape[1] != self.targets:
            raise ValueError(f"y has {rows.y.shape[1]} targets, but it had {self.targets}.")

    def folds(self, X: Points, positions: Indices) -> Indices:
        return self.hold_out.folds(with_keys(X, self.basis.kernel.columns), positions)

    def _encode(self, table: Data) -> Points:
        kernel = self.basis.kernel
        if kernel.columns is None:
            return kernel.encode("X", table)
        return Plan(kernel.columns.items, kernel.used, keyed=True).encode(table)

    def blocks(
        self, source: LocalSource, count: int, only: int | None = None
    ) -> Iterator[tuple[int, Rows]]:
        """The kernel's points and the scaled y, in blocks that each lie within one of `count`
        folds. The last of these takes in the folds that are left over."""
        kernel, first = self.basis.kernel, self.rows_before + source.first
        for block in source.blocks(self._encode):
            self.check_targets(block)
            if count > 1:
                folds = self.folds(block.X, first + np.arange(len(block)))
                np.minimum(folds, count - 1, out=folds)
            first += len(block)
            for fold in range(count) if only is None else [only]:
                own = block.take(folds == fold) if count > 1 else block
                if len(own):
                    y = (own.y - self.y_origin) / self.y_scale
                    yield fold, Rows(kernel.points("X", own.X), y, own.weights)
