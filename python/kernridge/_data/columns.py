"""What each column of a table means, and the table as one matrix of floats."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._runtime.types import Data, Floats, Mask, Points
from .cells import Cells, Kind, Level, MixedKindsError, level_order, read_cells
from .frames import as_table, column_names, column_types, describe_columns, take_column
from .unusable import canonical_sparse

_PLURALS = {"number": "numbers", "category": "text", "date": "dates", "duration": "durations"}


@dataclass(frozen=True)
class Column:
    name: str | None
    kind: Kind
    levels: tuple[Level, ...] = ()  # of a category: sorted, but for any that a later batch brought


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
    def read(cls, table: Data) -> tuple["Columns", Points]:
        """The columns, and a new matrix that encodes the table."""
        table = _table(table)
        names: Any = column_names(table) or [None] * table.shape[1]
        if _holds_only_numbers(table):
            columns = cls(tuple(Column(name, "number") for name in names))
            return columns, columns.encode(table)
        cells = _read_all(table, dict.fromkeys(range(len(names)), False))
        _refuse_measurements_as_text(table, cells)
        items = (Column(names[j], column.kind, column.levels) for j, column in cells.items())
        matrix = np.column_stack([column.values for column in cells.values()])
        return cls(tuple(items)), _without_infinity(table, matrix)

    def encode(self, table: Data, used: Mask | None = None) -> Points:
        """A new matrix. Columns go by position. Those outside `used` are not read, and are zero."""
        table = _table(table)
        if table.shape[1] != len(self):
            raise ValueError(f"X has {table.shape[1]} features, but the model has {len(self)}.")
        if self.all_numbers and sparse.issparse(table):
            return canonical_sparse("X", table)
        if self.all_numbers and _holds_only_numbers(table):
            matrix = np.array(table, np.float64, order="C")
            if used is not None:
                matrix[:, ~used] = 0
            return _without_infinity(table, matrix)
        table = table.toarray() if sparse.issparse(table) else table
        positions = range(len(self)) if used is None else np.flatnonzero(used).tolist()
        cells = _read_all(table, {j: bool(self.categorical[j]) for j in positions})
        if changed := [j for j in positions if not _is_same_kind(self.items[j], cells[j])]:
            before, now = _contents(self.items[changed[0]]), _contents(cells[changed[0]])
            raise ValueError(
                f"The kind of value has changed in {describe_columns('X', table, changed)}: fit "
                f"saw {before}, and these are {now}. Give each column the type it had at fit."
            )
        matrix = np.zeros(table.shape)
        for j, column in cells.items():
            matrix[:, j] = _codes(self.items[j], column) if column.levels else column.values
        return _without_infinity(table, matrix)

    def extended(self, table: Data) -> "Columns":
        """With this table's new levels after the known ones, so that every code keeps its level."""
        table, items = _table(table), list(self.items)
        if table.shape[1] == len(self) and not sparse.issparse(table):
            categories = dict.fromkeys(np.flatnonzero(self.categorical).tolist(), True)
            for j, cells in _read_all(table, categories).items():
                if _is_same_kind(items[j], cells):  # `encode` refuses the others
                    levels = tuple(dict.fromkeys(items[j].levels + cells.levels))
                    items[j] = replace(items[j], levels=levels)
        return Columns(tuple(items))

    def decode(self, matrix: Floats) -> Any:
        """An array that `encode` turns back into this matrix, with times to the microsecond."""
        if self.all_numbers:
            return matrix
        table = np.full(matrix.shape, None, object)
        for j, column in enumerate(self.items):
            present = ~np.isnan(matrix[:, j])
            table[present, j] = _decoded(column, matrix[present, j])
        return table


def _table(data: Data) -> Data:
    table = as_table("X", data)
    if len(table.shape) != 2 or 0 in table.shape:
        raise ValueError(f"X must be 2D, with rows and columns, but its shape is {table.shape}.")
    return table


def _holds_only_numbers(table: Data) -> bool:
    types = set(column_types(table))
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in types)
    return sparse.issparse(table) or (numeric and not np.ma.isMaskedArray(table))


def _read_all(table: Data, categorical: dict[int, bool]) -> dict[int, Cells]:
    cells, mixed = {}, {}
    for j, as_levels in categorical.items():
        try:
            cells[j] = read_cells(take_column(table, j), categorical=as_levels)
        except MixedKindsError as error:
            mixed[j] = error
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"{describe_columns('X', table, [j])} cannot be used: {error}. Convert or drop it."
            ) from None
    if mixed:
        raise ValueError(
            f"Kinds of value are mixed in {describe_columns('X', table, list(mixed))}, such as "
            f"{next(iter(mixed.values()))}. Write a missing value as None or NaN, as "
            'pd.to_numeric(column, errors="coerce") does, or make every value text.'
        )
    return cells


def _is_measurement(cells: Cells) -> bool:
    """Whether this text is decimal numbers that seldom repeat. Codes repeat, or have no point."""
    if cells.declared or 2 * len(cells.levels) <= np.count_nonzero(~np.isnan(cells.values)):
        return False
    try:
        return bool((np.nan_to_num(np.array(cells.levels, float)) % 1).any())
    except ValueError:
        return False


def _refuse_measurements_as_text(table: Data, cells: dict[int, Cells]) -> None:
    """As categories they would carry nothing, and the model would lose them in silence."""
    if found := [j for j, column in cells.items() if _is_measurement(column)]:
        raise ValueError(
            f"Decimal numbers are held as text in {describe_columns('X', table, found)}, such as "
            f"{cells[found[0]].levels[0]!r}. Convert them with astype(float), or with "
            'astype("category") if they are codes.'
        )


def _without_infinity(table: Data, matrix: Floats) -> Floats:
    if np.isinf(matrix).any():
        place = describe_columns("X", table, np.flatnonzero(np.isinf(matrix).any(axis=0)).tolist())
        raise ValueError(f"Input X contains infinity, in {place}. Clip it, or make it NaN.")
    return matrix


def _contents(column: Column | Cells) -> str:
    numbered = column.levels and not isinstance(column.levels[-1], str)
    return "categories that are numbers" if numbered else _PLURALS[column.kind]


def _is_same_kind(column: Column, cells: Cells) -> bool:
    if np.isnan(cells.values).all():
        return True
    if not (column.levels and cells.levels):
        return column.kind == cells.kind
    # The number 2134 is not the code "02134", and must not pass as a level never seen.
    seen, given = ({isinstance(level, str) for level in side.levels} for side in (column, cells))
    return bool(seen & given)


def _codes(column: Column, cells: Cells) -> Floats:
    place = {level: index for index, level in enumerate(column.levels)}
    codes = np.array([*(place.setdefault(level, len(place)) for level in cells.levels), np.nan])
    return codes[np.nan_to_num(cells.values, nan=-1).astype(np.intp)]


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
    return list(ticks.astype("M8[us]" if column.kind == "date" else "m8[us]").tolist())
