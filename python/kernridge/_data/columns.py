"""What each column of a table means, and the table as one matrix of floats."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .._runtime.types import Data, Floats, Mask, Points
from .byte_points import in_bytes
from .cells import Cells, Kind, Level, MixedKindsError, level_order, places_among, read_cells
from .frames import as_table, column_names, column_types, describe_columns, take_column
from .text import misreading, with_dates_read
from .unusable import canonical_sparse, unreadable

# For each column that a model reads, by name or position, or under None for all: whether it only
# asks if two values are equal.
Uses: TypeAlias = Mapping[str | int | None, bool]
ANY_USE: Uses = {None: False}

# From here on, float64 lacks some whole numbers.
_INEXACT = 2.0**53
_PLURALS = {"number": "numbers", "category": "text", "date": "dates", "duration": "durations"}
_ZONES = {True: " with a time zone", False: " without a time zone", None: ""}
_ZONE_CURE = " In pandas, column.dt.tz_localize(zone) adds a zone, and None for it takes it away."


@dataclass(frozen=True)
class Column:
    name: str | None
    kind: Kind
    levels: tuple[Level, ...] = ()  # of a category: sorted, but for any that a later batch brought
    zoned: bool | None = None  # whether dates have a time zone; None takes them either way


@dataclass(frozen=True, eq=False)
class Encoded:
    """Rows that a model holds already, in the place of a table."""

    matrix: Points

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.matrix.shape)

    def __getitem__(self, rows: Any) -> "Encoded":
        return Encoded(self.matrix[rows])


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
        table = _table(table)
        names: Any = column_names(table) or [None] * table.shape[1]
        if _holds_only_numbers(table):
            columns = cls.of_numbers(names)
            matrix = columns.encode(table, packed=packed)
            if sparse.issparse(matrix) or max(matrix.max(), -matrix.min()) < _INEXACT:
                return columns, matrix
        cells = _read_all(table, dict.fromkeys(range(len(names)), False))
        for j, name in enumerate(names):
            asked = [uses[key] for key in (None, name, j, j - len(names)) if key in uses]
            if asked:
                cells[j] = _as_meant(table, j, cells[j], compared=all(asked))
        items = (Column(names[j], own.kind, own.levels, own.zoned) for j, own in cells.items())
        matrix = np.column_stack([column.values for column in cells.values()])
        return cls(tuple(items)), _without_infinity(table, matrix)

    def encode(self, table: Data, used: Mask | None = None, packed: bool = False) -> Points:
        """A new matrix. Columns go by position. Those outside `used` are not read, and are zero.
        If it may be `packed`, small whole numbers come back as `BytePoints`."""
        table = _table(table)
        if table.shape[1] != len(self):
            raise ValueError(f"X has {table.shape[1]} features, but the model has {len(self)}.")
        if self.all_numbers and sparse.issparse(table):
            return canonical_sparse("X", table)
        if self.all_numbers and _holds_only_numbers(table):
            is_whole = packed and (used is None or used.all())
            if is_whole and (found := in_bytes(np.asarray(table), copy=True)) is not None:
                return found
            # Asked for a copy by numpy 2, pandas 2.2 hands over its own memory.
            matrix = np.asarray(table, np.float64).copy(order="C")
            if used is not None:
                matrix[:, ~used] = 0
            return _without_infinity(table, matrix)
        table = table.toarray() if sparse.issparse(table) else table
        positions = range(len(self)) if used is None else np.flatnonzero(used).tolist()
        cells = _read_all(table, {j: bool(self.categorical[j]) for j in positions})
        cells |= {j: with_dates_read(cells[j]) for j in positions if self.items[j].kind == "date"}
        if changed := [j for j in positions if not _is_same_kind(self.items[j], cells[j])]:
            before, now = _contents(self.items[changed[0]]), _contents(cells[changed[0]])
            raise ValueError(
                f"The kind of value has changed in {describe_columns('X', table, changed)}: fit "
                f"saw {before}, and these are {now}. Give each column the type it had at fit."
                + _ZONE_CURE
                * (self.items[changed[0]].kind == cells[changed[0]].kind == "date")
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
                    pairs = zip(
                        cells.levels, places_among(items[j].levels, cells.levels), strict=True
                    )
                    new = tuple(level for level, place in pairs if place is None)
                    items[j] = replace(items[j], levels=items[j].levels + new)
        return Columns(tuple(items))

    def decode(self, matrix: Floats) -> Any:
        """An array that `encode` turns back into this matrix, with dates to the microsecond."""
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
            raise unreadable("X", table, j, error) from None
    if mixed:
        raise ValueError(
            f"Kinds of value are mixed in {describe_columns('X', table, list(mixed))}, such as "
            f"{next(iter(mixed.values()))}. Write a missing value as None or NaN, as "
            'pd.to_numeric(column, errors="coerce") does, or make every value text.'
        )
    return cells


def _as_meant(table: Data, position: int, cells: Cells, *, compared: bool) -> Cells:
    """Text may stand for dates or numbers, and whole numbers may be ids that floats would merge."""
    if cells.kind == "number" and (np.abs(cells.values) >= _INEXACT).any():
        exact, present = _read_all(table, {position: True})[position], ~np.isnan(cells.values)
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


def _without_infinity(table: Data, matrix: Floats) -> Floats:
    if np.isinf(matrix).any():
        place = describe_columns("X", table, np.flatnonzero(np.isinf(matrix).any(axis=0)).tolist())
        raise ValueError(f"Input X contains infinity, in {place}. Clip it, or make it NaN.")
    return matrix


def _contents(column: Column | Cells) -> str:
    if isinstance(column, Cells) and (found := misreading(column)):
        return found[0]
    numbered = column.levels and not isinstance(column.levels[-1], str)
    return (
        "categories that are numbers" if numbered else _PLURALS[column.kind] + _ZONES[column.zoned]
    )


def _is_same_kind(column: Column, cells: Cells) -> bool:
    if np.isnan(cells.values).all():
        return True
    if not (column.levels and cells.levels):
        return column.kind == cells.kind and column.zoned in (None, cells.zoned)
    # The number 2134 is not the code "02134", and must not pass as a level never seen.
    seen, given = ({isinstance(level, str) for level in side.levels} for side in (column, cells))
    return bool(seen & given)


def _codes(column: Column, cells: Cells) -> Floats:
    codes = np.array(places_among(column.levels, cells.levels), float)
    unseen = np.isnan(codes)
    codes[unseen] = len(column.levels) + np.arange(unseen.sum())
    return cells.by_row(codes)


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
