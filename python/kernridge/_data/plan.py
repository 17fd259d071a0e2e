"""How a fitted model reads new rows into the encoding that `Columns` describes."""

import datetime
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._runtime.loader import core
from .._runtime.types import Data, Floats, Mask, Points
from .byte_points import in_bytes
from .cells import (
    INEXACT,
    MISSING_TYPE_NAMES,
    Cells,
    Column,
    LevelPlaces,
    MixedKindsError,
    read_cells,
    seconds_of,
)
from .frames import (
    as_table,
    column_types,
    describe_columns,
    is_categorical,
    python_rows,
    take_column,
)
from .level_keys import keys_of
from .records import Records
from .text import iso_date, misreading, with_dates_read
from .unusable import canonical_sparse, unreadable

# A cell by itself costs a few hundredths of what it costs to start on a whole column.
_FEW_ROWS = 32
# No value is encoded as this, so it can mark a cell that needs its whole column to be understood.
_UNFAMILIAR = math.inf
_PLURALS = {"number": "numbers", "category": "text", "date": "dates", "duration": "durations"}
_ZONES = {True: " with a time zone", False: " without a time zone", None: ""}
_ZONE_CURE = " In pandas, column.dt.tz_localize(zone) adds a zone, and None for it takes it away."


class Plan:
    """Columns go by position. Those outside `used` are not read, and are zero. If it is `keyed`, an
    unknown level is the number of known ones plus its key."""

    def __init__(self, columns: Sequence[Column], used: Mask | None, *, keyed: bool = False):
        self.columns = columns
        self.used = np.ones(len(columns), bool) if used is None else used
        self._keyed, self._uses_all = keyed, bool(self.used.all())
        self._all_numbers = all(column.kind == "number" for column in columns)

    @cached_property
    def _readers(self) -> list["_Reader"]:
        pairs = zip(self.columns, self.used.tolist(), strict=True)
        return [
            _Reader(column, self._keyed) if used else _Skipper(column) for column, used in pairs
        ]

    def encode(self, table: Data, *, packed: bool = False) -> Points:
        """A new matrix. If it may be `packed`, small whole numbers come back as `BytePoints`."""
        is_records = type(table) is Records
        table = table if is_records else two_dimensional(table)
        if (width := table.shape[1]) != len(self.columns):
            raise ValueError(f"X has {width} features, but the model has {len(self.columns)}.")
        if not is_records:
            if self._all_numbers and holds_only_numbers(table):
                return self._of_numbers(table, packed)
            table = table.toarray() if sparse.issparse(table) else table
        if (matrix := self.by_cell(table)) is None:
            return self._by_column(table, np.zeros(table.shape), self.used)
        if core.all_finite(matrix) or not (unfamiliar := np.isinf(matrix)).any():
            return matrix
        return self._by_column(table, matrix, np.asarray(unfamiliar.any(axis=0)))

    def by_cell(self, table: Data) -> Floats | None:
        """With infinity for each cell that is unfamiliar. None if columns are read sooner."""
        is_records = type(table) is Records
        if not is_records and table.shape[0] > _FEW_ROWS:
            return None
        if (rows := table.rows if is_records else python_rows(table)) is None:
            return None
        readers = self._readers
        values = [own[type(cell)](cell) for row in rows for own, cell in zip(readers, row)]  # noqa: B905
        matrix = np.array(values).reshape(table.shape)
        # Its cells do not show that a column was declared to hold categories.
        for j, dtype in enumerate(() if is_records else column_types(table)):
            if is_categorical(dtype) and self.used[j] and readers[j].kind != "category":
                matrix[:, j] = _UNFAMILIAR
        return matrix

    def _of_numbers(self, table: Data, packed: bool) -> Points:
        if sparse.issparse(table):
            return canonical_sparse("X", table)
        values = np.asarray(table)
        may_pack = packed and self._uses_all and not self._keyed
        if may_pack and (found := in_bytes(values, copy=True)) is not None:
            return found
        # Asked for a copy by numpy 2, pandas 2.2 hands over its own memory.
        matrix = values.astype(np.float64, order="C")
        if not self._uses_all:
            matrix[:, ~self.used] = 0
        return without_infinity(table, matrix)

    def _by_column(self, table: Data, matrix: Floats, chosen: Mask) -> Floats:
        readers = {j: self._readers[j] for j in np.flatnonzero(chosen).tolist()}
        cells = read_columns(table, {j: own.kind == "category" for j, own in readers.items()})
        dates = (j for j, own in readers.items() if own.kind == "date")
        cells |= {j: with_dates_read(cells[j], expected=True) for j in dates}
        if changed := [j for j, own in readers.items() if not own.takes(cells[j])]:
            before, now = self.columns[changed[0]], cells[changed[0]]
            raise ValueError(
                f"The kind of value has changed in {describe_columns('X', table, changed)}: fit "
                f"saw {_contents(before)}, and these are {_contents(now)}. Give each column the "
                f"type it had at fit.{_ZONE_CURE if before.kind == now.kind == 'date' else ''}"
            )
        for j, own in readers.items():
            matrix[:, j] = own.encoded(cells[j])
        return without_infinity(table, matrix)

    def with_new_levels(self, table: Data) -> list[Column]:
        """The columns, with this table's new levels after the known ones."""
        table, columns = two_dimensional(table), list(self.columns)
        if table.shape[1] == len(columns) and not sparse.issparse(table):
            categories = {j: True for j, own in enumerate(columns) if own.kind == "category"}
            for j, cells in read_columns(table, categories).items():
                if (reader := self._readers[j]).takes(cells):  # `encode` refuses the others
                    pairs = zip(cells.levels, reader.places.of(cells.levels), strict=True)
                    new = tuple(level for level, place in pairs if place is None)
                    columns[j] = Column(columns[j].name, "category", columns[j].levels + new)
        return columns


class _Reader(dict[type, Callable[[Any], float]]):
    """Reads one column. As a dict, it gives the function that reads a cell of each type."""

    def __init__(self, column: Column, keyed: bool = False) -> None:
        self.kind, self._column, self._keyed = column.kind, column, keyed

    @cached_property
    def places(self) -> LevelPlaces:
        return LevelPlaces(self._column.levels)

    @cached_property
    def _has_text(self) -> set[bool]:
        return {isinstance(level, str) for level in self._column.levels}

    def takes(self, cells: Cells) -> bool:
        if self._column.levels and cells.levels:
            # The number 2134 is not the code "02134", and must not pass as a level never seen.
            return any(isinstance(level, str) in self._has_text for level in cells.levels)
        is_same = self.kind == cells.kind and self._column.zoned in (None, cells.zoned)
        return is_same or bool(np.isnan(cells.values).all())

    def encoded(self, cells: Cells) -> Floats:
        if not cells.levels:
            return cells.values
        codes = np.array(self.places.of(cells.levels), float)
        unseen = np.isnan(codes)
        after = keys_of(cells.levels)[unseen] if self._keyed else np.arange(unseen.sum())
        codes[unseen] = len(self._column.levels) + after
        return cells.by_row(codes)

    def __missing__(self, cell_type: type) -> Callable[[Any], float]:
        return self.setdefault(cell_type, self._function_for(cell_type))

    def _function_for(self, cell_type: type) -> Callable[[Any], float]:
        is_float = issubclass(cell_type, float | np.float32)
        is_whole = cell_type in (int, bool, np.bool_, np.int64, np.int32)
        if cell_type.__name__ in MISSING_TYPE_NAMES:
            return lambda _: math.nan
        match self.kind:
            case "number" if is_float or is_whole:
                return float
            case "category" if is_whole or cell_type in (str, np.str_):
                codes = self.places.exact
                return lambda cell: codes.get(cell, _UNFAMILIAR) + 0.0
            case "category" if is_float:
                return self._of_float_level
            case "date" if cell_type is str:
                return self._of_iso_date
            case "date" if issubclass(cell_type, datetime.date):
                return self._of_date
            case "duration" if issubclass(cell_type, datetime.timedelta):
                return seconds_of
        return lambda cell: math.nan if is_float and cell != cell else _UNFAMILIAR

    def _of_float_level(self, cell: float) -> float:
        if abs(cell) >= INEXACT:  # it may be an id that has been rounded on its way here
            return _UNFAMILIAR
        return math.nan if cell != cell else float(self.places.exact.get(float(cell), _UNFAMILIAR))

    def _of_date(self, cell: datetime.date) -> float:
        is_zoned = getattr(cell, "tzinfo", None) is not None
        return seconds_of(cell) if is_zoned == self._column.zoned else _UNFAMILIAR

    def _of_iso_date(self, cell: str) -> float:
        try:
            date = iso_date(cell)
        except ValueError:
            return _UNFAMILIAR
        return _UNFAMILIAR if date is None else self._of_date(date)


class _Skipper(_Reader):
    def _function_for(self, cell_type: type) -> Callable[[Any], float]:
        return lambda _: 0.0


def two_dimensional(data: Data) -> Data:
    table = as_table("X", data)
    if len(table.shape) != 2 or 0 in table.shape:
        raise ValueError(f"X must be 2D, with rows and columns, but its shape is {table.shape}.")
    return table


def holds_only_numbers(table: Data) -> bool:
    types = set(column_types(table))
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in types)
    return (numeric and not np.ma.isMaskedArray(table)) or sparse.issparse(table)


def read_columns(table: Data, categorical: dict[int, bool]) -> dict[int, Cells]:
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


def without_infinity(table: Data, matrix: Floats) -> Floats:
    if not core.all_finite(matrix) and np.isinf(matrix).any():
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
