"""Reads one column of any library into floats, and says what kind of value it holds."""

import datetime
import enum
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from .._runtime.types import Floats
from .frames import distinct_text

Kind: TypeAlias = Literal["number", "category", "date", "duration"]
Level: TypeAlias = str | int | float

_SECOND = np.timedelta64(1, "s")
_KIND_OF_TYPE: list[tuple[Any, Kind]] = [
    (datetime.timedelta | np.timedelta64 | datetime.time, "duration"),  # numpy's is an Integral
    (datetime.date | np.datetime64, "date"),
    (str | bytes | enum.Enum | uuid.UUID, "category"),
    (Real | Decimal | np.bool_, "number"),
]
# pandas's own types are known by name, since it may not be installed.
_KIND_OF_NAME: dict[str, Kind] = {"Period": "date", "Interval": "category"}
MISSING_TYPE_NAMES = ("NoneType", "NAType", "NaTType", "MaskedConstant")
# From here on, float64 lacks some whole numbers.
INEXACT = 2.0**53


@dataclass(frozen=True)
class Column:
    name: str | None
    kind: Kind
    levels: tuple[Level, ...] = ()  # of a category: sorted, but for any that a later batch brought
    zoned: bool | None = None  # whether dates have a time zone; None takes them either way


class MixedKindsError(ValueError):
    """A column of Python objects holds more than one kind of value."""

    def __init__(self, examples: dict[Any, Any]) -> None:
        super().__init__(" and ".join(sorted(map(repr, examples.values()))))
        self.examples = examples  # one of each kind


@dataclass(frozen=True, eq=False)
class Cells:
    kind: Kind
    values: Floats  # numbers, seconds, or places in `levels`; NaN where missing
    levels: tuple[Level, ...] = ()
    declared: bool = False  # it has a categorical type, and is not merely text
    zoned: bool | None = None  # whether dates have a time zone

    def by_row(self, of_levels: Any) -> Floats:
        """From a number for each level, that of each row."""
        return np.append(of_levels, np.nan)[np.fmax(self.values, -1).astype(np.intp)]


def read_cells(column: Any, *, categorical: bool = False) -> Cells:
    """Takes a numpy array or a narwhals Series. `categorical` makes numbers into levels too."""
    if not isinstance(column, np.ndarray):
        dtype = column.dtype
        if dtype.is_nested():
            raise TypeError(f"each of its cells holds several values, as {dtype}")
        declared = dtype in (nw.Categorical, nw.Enum)
        if (declared or dtype == nw.String) and (found := distinct_text(column.to_native())):
            distinct, places = found
            cells = (
                _categories(distinct, declared=True)
                if declared
                else _objects(distinct, categorical)
            )
            return replace(cells, values=np.append(cells.values, np.nan)[places])
        if declared:
            return _categories(column.to_list(), declared=True)
        if dtype == nw.Datetime and dtype.time_zone is not None:
            return Cells("date", _seconds(column.to_numpy()), zoned=True)  # which gives UTC
        # Through floats, whole numbers beside a null would lose the digits that tell ids apart.
        exact = (categorical and dtype.is_integer()) or dtype in (nw.Int128, nw.UInt128)
        column = np.array(column.to_list(), object) if exact else column.to_numpy()
    if np.ma.isMaskedArray(column):
        present = ~np.ma.getmaskarray(column)
        cells = read_cells(column.data[present], categorical=categorical)
        return replace(cells, values=_spread(cells.values, present))
    match column.dtype.kind:
        case "M":
            return Cells("date", _seconds(column), zoned=False)
        case "m":
            return Cells("duration", _seconds(column))
        case "f" | "i" | "u" | "b" if not categorical:
            return Cells("number", column.astype(np.float64, copy=False))
        case "c":
            raise ValueError("Complex data not supported")
    return _objects(column.tolist(), categorical)


def _spread(values: Any, present: Any) -> Floats:
    spread = np.full(len(present), np.nan)
    spread[present] = values
    return spread


def _seconds(times: Any) -> Floats:
    """Whole seconds and the rest are converted apart, so that every unit gives the same bits."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    if np.can_cast(times.dtype, whole.dtype) or np.datetime_data(times.dtype)[0] in "YM":
        times = whole
    return whole.astype(np.int64) + (times - whole) / _SECOND  # type: ignore[no-any-return]


def seconds_of(cell: Any) -> float:
    """Of a date since 1970 in UTC, or of a duration."""
    return float(_seconds(_time(cell)))


def _is_missing(cell: Any) -> bool:
    if type(cell).__name__ in MISSING_TYPE_NAMES:
        return True
    return isinstance(cell, float | np.generic | Decimal) and bool(cell != cell)


@cache
def _kind_of(cell_type: type) -> Kind | None:
    kinds = (kind for types, kind in _KIND_OF_TYPE if issubclass(cell_type, types))
    return next(kinds, _KIND_OF_NAME.get(cell_type.__name__))


def _objects(cells: list[Any], categorical: bool) -> Cells:
    types = set(map(type, cells))
    # Most are text with gaps, which its few distinct cells show sooner than all of them do.
    is_hashable = all(
        own in (str, float) or own.__name__ in ("NoneType", "NAType") for own in types
    )
    if is_hashable and str in types and all(type(c) is str or _is_missing(c) for c in set(cells)):
        return _categories(cells, declared=False)
    present = [not _is_missing(cell) for cell in cells]
    kept = [cell for cell, there in zip(cells, present, strict=True) if there]
    kinds = {cell_type: _kind_of(cell_type) for cell_type in set(map(type, kept))}
    if unknown := sorted(cell_type.__name__ for cell_type, kind in kinds.items() if kind is None):
        raise TypeError(
            f"each argument must be a string, a number, a date or a duration, not {unknown[0]!r}"
        )
    found = {kind for kind in kinds.values() if kind is not None}
    if found == {"category"} or (categorical and found <= {"category", "number"}):
        return _categories(cells, declared=False)
    if len(found) > 1:
        raise MixedKindsError({kinds[type(cell)]: cell for cell in reversed(kept)})
    kind = found.pop() if found else "number"
    values = kept if kind == "number" else list(map(seconds_of, kept))
    spread = _spread(np.array(values, np.float64), np.array(present, bool))
    return Cells(kind, spread, zoned=_have_zones(kept) if kind == "date" else None)


def _have_zones(dates: list[Any]) -> bool:
    examples = {getattr(date, "tzinfo", None) is not None: date for date in dates}
    if len(examples) > 1:
        raise ValueError(f"{examples[True]} has a time zone, and {examples[False]} has none")
    return True in examples


def _time(cell: Any) -> Any:
    """As numpy's own type, in UTC."""
    cell = getattr(cell, "start_time", cell)  # a period
    if hasattr(cell, "to_numpy"):  # pandas's types hold nanoseconds
        return cell.to_numpy()
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell, None) - datetime.datetime.min
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return np.timedelta64(cell)
    if isinstance(cell, datetime.datetime) and (offset := cell.utcoffset()) is not None:
        return np.datetime64(cell.replace(tzinfo=None)) - np.timedelta64(offset)
    return np.datetime64(cell)


def _level(cell: Any) -> Level:
    """A plain value that is the same whichever library held the cell."""
    cell_type: type = type(cell)
    match _kind_of(cell_type):
        case "number":
            whole = isinstance(cell, Integral) or float(cell).is_integer()
            return int(cell) if whole else float(cell)
        case "date":
            return str(_time(cell).astype("M8[us]"))
        case "duration":
            return f"{_seconds(_time(cell))} s"
    if isinstance(cell, enum.Enum):
        return _level(cell.value)
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def level_order(level: Level) -> tuple[bool, Any]:
    return isinstance(level, str), level


class LevelPlaces:
    def __init__(self, known: Sequence[Level]) -> None:
        self.exact = {level: place for place, level in enumerate(known)}

    @cached_property
    def _respelt(self) -> dict[Level, int]:
        return {respelt(level): place for level, place in self.exact.items()} | self.exact

    def of(self, levels: Sequence[Level]) -> list[int | None]:
        """Where each of these levels stands among the known ones, if it does."""
        exact = self.exact
        return [exact[own] if own in exact else self._respelt.get(respelt(own)) for own in levels]


def respelt(level: Level) -> Level:
    """pandas writes the interval (0, 18] as (0.0, 18.0] if its column has a missing value."""
    is_interval = isinstance(level, str) and level.startswith(("(", "["))
    return re.sub(r"\.0(?=, |[)\]]$)", "", str(level)) if is_interval else level


def _categories(cells: list[Any], *, declared: bool) -> Cells:
    distinct = set(cells)
    level_of = {cell: _level(cell) for cell in distinct if not _is_missing(cell)}
    levels = tuple(sorted(set(level_of.values()), key=level_order))
    place = {level: float(index) for index, level in enumerate(levels)}
    code = dict.fromkeys(distinct, np.nan) | {cell: place[own] for cell, own in level_of.items()}
    return Cells("category", np.fromiter(map(code.get, cells), float, len(cells)), levels, declared)
