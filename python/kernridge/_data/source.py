"""Training rows that are read a block at a time, as often as needed."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from .._runtime.memory import BLOCK_BYTES
from .._runtime.progress import track
from .._runtime.types import Data, Floats, Indices, Points
from .rows import Rows
from .validation import (
    as_table,
    as_targets,
    as_weights,
    is_float32,
    require_rows,
    take_rows,
    target_table,
    weight_table,
)

T = TypeVar("T")

# Fewer rows at a time would leave the core's threads idle, however wide the rows are.
_LEAST_BLOCK_ROWS = 500


def block_rows(features: float, targets: int) -> int:
    """How many rows are read at once. Passes hold a few copies of X's block, and some twenty
    columns for each target."""
    return max(_LEAST_BLOCK_ROWS, int(BLOCK_BYTES / (8 * (2 * features + 20 * targets))))


class Source(Protocol):
    """Rows in this process or on a cluster."""

    example: Data  # a table with the columns of X
    flat: bool  # y is one-dimensional
    float32: bool  # X and y both are
    targets: int
    cheap_to_reread: bool

    @property
    def rows(self) -> int:
        """How many have positive weight."""

    def on_sample(self, positions: Indices, function: Callable[[Rows], T]) -> T:
        """Applies the function to the rows at these ascending positions among those counted.
        Their X is a table as it was given."""

    def total(self, function: Callable[..., T], shared: Any, *arguments: Any) -> T:
        """The sum of function(partition, shared, *arguments) over partitions, each a LocalSource.
        `shared` is large, and the same from call to call."""


class LocalSource:
    """Arrays, which may be memory-mapped, or frames. Neither is ever copied or converted whole."""

    cheap_to_reread = True
    _change: Callable[[Rows], Rows] | None = None

    def __init__(
        self, X: Data, y: Data, sample_weight: Data, first: int = 0, *, whole: bool = False
    ) -> None:
        """`first` is how many rows with positive weight came before these. If they are the `whole`
        of the user's table, errors name rows by their place in it."""
        self.first, self._whole = first, whole
        self.example = self._X = as_table("X", X)
        require_rows("X", self._X)
        count, features = self._X.shape
        self._y, self._weights = target_table(y, count), weight_table(sample_weight, count)
        self.flat = len(self._y.shape) == 1
        self.float32 = is_float32(self._X) and is_float32(self._y)
        self.targets = 1 if self.flat else self._y.shape[1]
        step = block_rows(features, self.targets)
        self._spans = [slice(start, min(count, start + step)) for start in range(0, count, step)]

    def _weights_of(self, span: slice) -> Floats:
        return as_weights(take_rows(self._weights, span))

    @cached_property
    def rows(self) -> int:
        return sum(int(np.count_nonzero(self._weights_of(span))) for span in self._spans)

    def _read(self, rows: Any, weights: Floats) -> Rows:
        try:
            y = as_targets(take_rows(self._y, rows))
        except ValueError:
            if self._whole:
                as_targets(self._y, whole=True)  # fails as its part did, and names every bad row
            raise
        read = Rows(take_rows(self._X, rows), y, weights)
        return read if self._change is None else self._change(read)

    def through(self, change: Callable[[Rows], Rows]) -> "LocalSource":
        """With other targets and weights, which are worked out from each block as it is read."""
        changed = copy.copy(self)
        changed._change = change
        return changed

    def blocks(self, encode: Callable[[Data], Points]) -> Iterator[Rows]:
        for span in track(self._spans, "reading rows"):
            block = self._read(span, self._weights_of(span))
            block = replace(block, X=encode(block.X))
            if block.weights.any():
                yield block if block.weights.all() else block.take(block.weights > 0)

    def sample(self, positions: Indices) -> Rows:
        rows, weights, passed = [], [], 0
        for span in self._spans:
            own = self._weights_of(span)
            counted = np.flatnonzero(own)
            here = counted[
                positions[(passed <= positions) & (positions < passed + len(counted))] - passed
            ]
            rows.append(span.start + here)
            weights.append(own[here])
            passed += len(counted)
        return self._read(np.concatenate(rows), np.concatenate(weights))

    def on_sample(self, positions: Indices, function: Callable[[Rows], T]) -> T:
        return function(self.sample(positions))

    def total(self, function: Callable[..., T], shared: Any, *arguments: Any) -> T:
        return function(self, shared, *arguments)


class EncodedSource(LocalSource):
    """Rows that have been encoded already, such as a sample."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows.X, rows.y, rows.weights)

    def blocks(self, encode: Callable[[Data], Points]) -> Iterator[Rows]:
        return super().blocks(lambda X: X)
