"""The table as the default search sees it: standardised numbers, their warps, and categories.

Kernels are tuned on these coordinates, where one prior suits every column, and are then rewritten
for the table's own columns and units.
"""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.columns import Columns
from .._data.points import column_spreads
from .._runtime.types import Floats
from ..kernels import (
    Categorical,
    Days,
    Filled,
    Kernel,
    Linear,
    Mapped,
    Missing,
    Periodic,
    Scaled,
    Scored,
    Warped,
)
from ..kernels._derived import SECONDS_PER_DAY, Level, source_of
from ..kernels._settled import SettledKernel
from ..kernels._stationary import Radial
from .wild import tamed

# A warp passes through the column's quantiles at these shares.
_WARP_SHARES = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])
# A warp that is this well correlated with its column would be a second copy of it.
_SAME_SHAPE = 0.985
# Among more columns than this, warps only double what has to be learnt.
_MOST_WARPED_COLUMNS = 64


@dataclass(frozen=True)
class Coordinate:
    """(column - centre) / spread, or with no spread, the levels of the column."""

    column: Any  # as a kernel's `columns` would list it
    source: int  # the table's column beneath it
    centre: float = 0.0
    spread: float | None = None


def robust_spreads(X: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and a standard deviation that a few far values do not inflate."""
    bulk = tamed(X)
    return np.median(X, axis=0), column_spreads(bulk, weights)[1]


def _warp(column: Any, values: Floats) -> Warped | None:
    knots = np.unique(np.quantile(values, _WARP_SHARES, method="nearest"))
    if len(knots) < 3:
        return None
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    warp = Warped(column, knots, ranks / len(values))
    shape = (values - knots[0]) / (knots[-1] - knots[0])
    return warp if np.corrcoef(shape, warp.values(values))[0, 1] < _SAME_SHAPE else None


class Coordinates:
    def __init__(
        self, X: Floats, weights: Floats, columns: Columns, *, warps: bool, plain: bool = True
    ) -> None:
        """`plain` is False if other rows of the table may have gaps, whether or not X has."""
        self.columns, self.items = columns, list[Coordinate]()
        self.numbers, self.categories = list[int](), list[int]()
        self.scores_of: dict[int, int] = {}  # categories as numbers, which a search adds later
        self.warp_of: dict[int, int] = {}
        self.dates: set[int] = set()
        self.has_far_values: set[int] = set()
        gaps = np.isnan(X)
        self.is_plain = plain and columns.all_numbers and not gaps.any()
        numeric = np.flatnonzero(~columns.categorical & ~gaps.all(axis=0))
        values = X[:, numeric]
        listed = [self._filled(int(j), values[:, k], gaps[:, j]) for k, j in enumerate(numeric)]
        centres, spreads = robust_spreads(values, weights)
        far = column_spreads(values, weights)[1] > 2 * spreads
        for k in np.flatnonzero(spreads > 0):
            index = self._add(Coordinate(listed[k], int(numeric[k]), centres[k], spreads[k]))
            self.numbers.append(index)
            if far[k]:
                self.has_far_values.add(index)
            if columns.items[numeric[k]].kind == "date":
                self.dates.add(index)
        for index in self.numbers if warps and len(self.numbers) <= _MOST_WARPED_COLUMNS else []:
            own, k = self.items[index], np.searchsorted(numeric, self.items[index].source)
            if warp := _warp(own.column, values[:, k]):
                spread = float(warp.values(values[:, k]).std())
                self.warp_of[index] = self._add(Coordinate(warp, own.source, 0.5, spread))
        self._add_categories(X, gaps)

    def _name(self, source: int) -> Any:
        name = self.columns.items[source].name
        return source if name is None else name

    def _filled(self, source: int, values: Floats, gaps: Any) -> Any:
        """How to read the column as finite numbers. `values` is made so in place."""
        column = self._name(source)
        if self.columns.items[source].kind != "number":
            column = Days(column)
            values /= SECONDS_PER_DAY
        if not self.is_plain:
            # Also without gaps so far, since a table that has some may have them anywhere later.
            column = Filled(column, float(np.median(values[~gaps])))
            values[gaps] = column.value
        return column

    def _add_categories(self, X: Floats, gaps: Any) -> None:
        patterns = set()
        for j in np.flatnonzero(self.columns.categorical | gaps.any(axis=0)).tolist():
            if self.columns.categorical[j]:
                # A level that never repeats says nothing about another row.
                counts = np.unique(X[~gaps[:, j], j], return_counts=True)[1]
                if counts.max(initial=0) > 1 and len(counts) + gaps[:, j].any() > 1:
                    self.categories.append(self._add(Coordinate(self._name(j), j)))
                    continue
            if 0 < gaps[:, j].sum() < len(X) and gaps[:, j].tobytes() not in patterns:
                patterns.add(gaps[:, j].tobytes())
                self.categories.append(self._add(Coordinate(Missing(self._name(j)), j)))

    @property
    def levelled(self) -> list[int]:
        """The categories that are the table's own, and not a column's gaps."""
        return [j for j in self.categories if not isinstance(self.items[j].column, Missing)]

    def add_scores(self, category: int, codes: Floats, scores: Floats) -> int:
        own = self.items[category]
        levels = [self.columns.items[own.source].levels[int(code)] for code in codes]
        return self._add_scored(category, Scored(own.column, levels, scores))

    def _add_scored(self, category: int, column: Scored) -> int:
        if category not in self.scores_of:
            coordinate = Coordinate(column, self.items[category].source, 0.0, 1.0)
            self.scores_of[category] = self._add(coordinate)
        return self.scores_of[category]

    def _add(self, coordinate: Coordinate) -> int:
        self.items.append(coordinate)
        return len(self.items) - 1

    @property
    def log_spreads(self) -> Floats:
        return np.log([own.spread or 1.0 for own in self.items])

    def of(self, X: Floats) -> Floats:
        """The coordinates of encoded rows."""
        if not self.items:
            return np.zeros((len(X), 1))
        listed = [own.column if own.spread else Level(own.column) for own in self.items]
        features = SettledKernel(Linear(columns=listed), X.shape[1], self.columns).features
        values = features.gather(features.every, X)
        values -= [own.centre for own in self.items]
        values /= [own.spread or 1.0 for own in self.items]
        return values

    def to_table(self, kernel: Kernel) -> Kernel:
        """The same kernel on the table's own columns, with lengths in their units."""
        if kernel.columns is None:
            return kernel._with_children([self.to_table(child) for child in kernel._children])
        own = [self.items[source_of(column)] for column in kernel.columns]
        spreads = np.array([item.spread or 1.0 for item in own])
        fresh = copy.copy(kernel)
        fresh.columns = [item.column for item in own]
        if isinstance(fresh, Radial):
            lengths = fresh.length_scale * spreads
            fresh.length_scale = lengths if len(own) > 1 else float(lengths[0])
        elif isinstance(fresh, Periodic):
            fresh.period = float(fresh.period * spreads[0])
        elif isinstance(fresh, Mapped):
            fresh.matrix = fresh.matrix / (spreads * [column.spread for column in kernel.columns])
            fresh.origin = np.array([item.centre for item in own])
        elif isinstance(fresh, Linear):
            fresh.columns = [Scaled(i.column, float(i.centre), float(i.spread or 1)) for i in own]
        return fresh

    def from_table(self, kernel: Kernel) -> Kernel | None:
        """The nearest kernel here to one that `to_table` made on other rows, or None if it reads
        what these rows do not have."""
        if isinstance(kernel, Radial) and kernel.columns is None and self.is_plain:  # by name
            sources = [self.items[index].source for index in self.numbers]
            lengths = np.broadcast_to(kernel.length_scale, len(self.columns))[sources]
            kernel = copy.copy(kernel).set_params(
                length_scale=lengths, columns=[*map(self._name, sources)]
            )
        if isinstance(kernel, Radial) and kernel.columns is None:
            return None
        if kernel.columns is None:
            children: list[Any] = [self.from_table(child) for child in kernel._children]
            return kernel._with_children(children) if all(children) else None
        levels = isinstance(kernel, Categorical)
        found = [self._nearest(column, levels) for column in kernel.columns]
        if None in found:
            return None
        indices: list[Any] = found
        spreads = np.array([self.items[index].spread or 1.0 for index in indices])
        fresh = copy.copy(kernel)
        fresh.columns = indices
        if isinstance(fresh, Radial):
            lengths = fresh.length_scale / spreads
            fresh.length_scale = np.minimum(lengths, 1e5)
        elif isinstance(fresh, Periodic):
            fresh.period = float(fresh.period / spreads[0])
        elif isinstance(fresh, Mapped):
            matrix = fresh.matrix * spreads
            rates = np.linalg.norm(matrix, axis=0)
            fresh.columns = [Scaled(i, 0.0, 1 / r) for i, r in zip(indices, rates, strict=True)]
            fresh.matrix, fresh.origin = matrix / rates, None
        return fresh

    def _nearest(self, column: Any, levels: bool) -> int | None:
        column = column.column if isinstance(column, Scaled) else column
        if isinstance(column, Scored):
            category = self._nearest(column.column, True)
            return None if category is None else self._add_scored(category, column)
        for index in self.categories if levels else self.numbers:
            if source_of(self.items[index].column) == source_of(column):
                return self.warp_of.get(index, index) if isinstance(column, Warped) else index
        return None
