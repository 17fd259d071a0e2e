"""What each column of a table means, and the table as one matrix of floats."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .._runtime.types import Data, Floats, Mask, Points
from .cells import INEXACT, Cells, level_order, read_cells
from .cells import Column as Column
from .frames import column_names, describe_columns
from .plan import Plan, holds_only_numbers, read_columns, two_dimensional, without_infinity
from .text import misreading, with_dates_read

# For each column that a model reads, by name or position, or under None for all: whether it only
# asks if two values are equal.
Uses: TypeAlias = Mapping[str | int | None, bool]
ANY_USE: Uses = {None: False}


class Encoded:
    """Rows that have been read already, in the place of a table."""

    def __init__(self, matrix: Points, dtype: type = np.float64, *, complete: bool = False) -> None:
        self.matrix, self.shape = matrix, matrix.shape
        self.dtype = dtype  # of the answers to them
        self.complete = complete  # whether they are known to have no gaps

    def __getitem__(self, rows: Any) -> "Encoded":
        return Encoded(self.matrix[rows], self.dtype, complete=self.complete)


@dataclass(frozen=True)
class Columns:
    """The columns of a training table.

    The encoding has one column for each. Numbers stay as they are, dates are seconds since 1970 in
    UTC, durations are seconds, and a category is its place in `levels`, with unseen levels from
    `len(levels)` up. Anything missing is NaN. A sparse matrix stays sparse, and must be finite.
    """

    items: tuple[Column, ...]

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def categorical(self) -> Mask:
        return np.array([column.kind == "category" for column in self.items])

    @cached_property
    def all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.items)

    @classmethod
    def of_numbers(cls, names: Iterable[str | None]) -> "Columns":
        return cls(tuple(Column(name, "number") for name in names))

    @classmethod
    def read(
        cls, table: Data, uses: Uses = ANY_USE, packed: bool = False
    ) -> tuple["Columns", Points]:
        """The columns, and a new matrix that encodes the table."""
        table = two_dimensional(table)
        names: Any = column_names(table) or [None] * table.shape[1]
        if holds_only_numbers(table):
            columns = cls.of_numbers(names)
            matrix = columns.encode(table, packed=packed)
            if sparse.issparse(matrix) or max(matrix.max(), -matrix.min()) < INEXACT:
                return columns, matrix
        cells = read_columns(table, dict.fromkeys(range(len(names)), False))
        for j, name in enumerate(names):
            asked = [uses[key] for key in (None, name, j, j - len(names)) if key in uses]
            if asked:
                cells[j] = _as_meant(table, j, cells[j], compared=all(asked))
        items = (Column(names[j], own.kind, own.levels, own.zoned) for j, own in cells.items())
        matrix = np.column_stack([column.values for column in cells.values()])
        return cls(tuple(items)), without_infinity(table, matrix)

    def encode(self, table: Data, used: Mask | None = None, packed: bool = False) -> Points:
        """For one table. A model keeps its `Plan` for the next."""
        return Plan(self.items, used).encode(table, packed=packed)

    def extended(self, table: Data) -> "Columns":
        """With this table's new levels after the known ones, so that every code keeps its level."""
        return Columns(tuple(Plan(self.items, None).with_new_levels(table)))

    def decode(self, matrix: Floats) -> Any:
        """An array that `encode` turns back into this matrix, with dates to the microsecond."""
        if self.all_numbers:
            return matrix
        table = np.full(matrix.shape, None, object)
        for j, column in enumerate(self.items):
            present = ~np.isnan(matrix[:, j])
            table[present, j] = _decoded(column, matrix[present, j])
        return table


def _as_meant(table: Data, position: int, cells: Cells, *, compared: bool) -> Cells:
    """Text may stand for dates or numbers, and whole numbers may be ids that floats would merge."""
    if cells.kind == "number" and (np.abs(cells.values) >= INEXACT).any():
        exact, present = read_columns(table, {position: True})[position], ~np.isnan(cells.values)
        left = len(np.unique(cells.values[present]))
        # A count of nanoseconds is as large, but stays a number, since its values seldom repeat.
        are_ids = compared or (left < len(exact.levels) and 2 * left <= present.sum())
        return exact if are_ids and not np.isinf(cells.values).any() else cells
    if compared:
        return cells
    cells = with_dates_read(cells)
    if found := misreading(cells):
        raise ValueError(
            f"{describe_columns('X', table, [position])} holds {found[0]}. Convert it with "
            f'{found[1]}. If these are codes, say so with astype("category").'
        )
    return cells


def _decoded(column: Column, values: Floats) -> list[Any]:
    if column.kind == "number":
        return list(values.tolist())
    if column.kind == "category":
        levels, last = column.levels, max(column.levels, key=level_order, default="")
        # What is added to the last level sorts after it, and so is none of them.
        unseen = [
            f"{last} (unseen {k:09})" if isinstance(last, str) else last + 1 + k
            for k in range(int(values.max(initial=0)) + 1 - len(levels))
        ]
        return [*np.array([*levels, *unseen], object)[values.astype(np.intp)]]
    whole = np.floor(values)
    ticks = whole.astype(np.int64) * 10**6 + np.rint((values - whole) * 1e6).astype(np.int64)
    if column.kind == "date":
        dates = ticks.astype("M8[us]").tolist()
        return [date.replace(tzinfo=datetime.UTC) for date in dates] if column.zoned else [*dates]
    durations = ticks.astype("m8[us]")
    # Python's own durations end at microseconds. These few are numpy's.
    finer = np.rint((values - read_cells(durations).values) * 1e9).astype("m8[ns]")
    return [own + rest if rest else own.item() for own, rest in zip(durations, finer, strict=True)]
