"""How a row of the data becomes a row of the regression, and which fold it falls in."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._data.rows import Rows
from .._data.source import LocalSource
from .._runtime.types import Floats, Indices, Points
from .basis import Basis
from .holdout import fold_of


@dataclass(frozen=True, eq=False)
class Featurizer:
    """What every pass shares. A row becomes a = [φ(x), 1, (y - y_origin) / y_scale]."""

    basis: Basis
    y_origin: Floats
    y_scale: Floats
    replicated: bool  # rows with equal X are separate measurements

    @property
    def targets(self) -> int:
        return len(self.y_origin)

    @property
    def width(self) -> int:
        """The length of a."""
        return len(self.basis) + 1 + self.targets

    def folds(self, X: Points, positions: Indices) -> Indices:
        return fold_of(positions[:, None] * 1.0 if self.replicated else X)

    def blocks(
        self, source: LocalSource, count: int, only: int | None = None
    ) -> Iterator[tuple[int, Rows]]:
        """Blocks ready for the core, each within one of `count` folds. The last of these takes in
        the folds that are left over."""
        first = source.first
        for block in source.blocks():
            self.basis.kernel.check_domain("X", block.X)
            if block.y.shape[1] != self.targets:
                raise ValueError(f"y has {block.y.shape[1]} targets, but it had {self.targets}.")
            if count > 1:
                labels = np.minimum(self.folds(block.X, first + np.arange(len(block))), count - 1)
            first += len(block)
            for fold in range(count) if only is None else [only]:
                own = block.take(labels == fold) if count > 1 else block
                if len(own):
                    y = (own.y - self.y_origin) / self.y_scale
                    yield fold, Rows(self.basis.prepare(own.X), y, own.weights)
