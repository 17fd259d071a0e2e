"""Errors for data that has no one meaning as numbers. Each names the column and the cure."""

import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._runtime.types import Data, Points

_TIME_TYPES = (np.datetime64, np.timedelta64, datetime.date, datetime.timedelta, datetime.time)
# How numpy, pandas, Arrow and Polars begin the names of their time types.
_TIME_NAMES = ("date", "time", "duration", "period")


def is_frame(data: Data) -> bool:
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def _place(name: str, data: Data, column: int) -> str:
    if is_frame(data):
        return f"{name}'s column {list(data.columns)[column]!r}"
    return f"{name}'s column {column}" if len(data.shape) == 2 else name


def _objects(data: Data) -> Iterator[tuple[int, Any]]:
    """Each cell that is a Python object, with its column."""
    table = np.asarray(data)
    if table.dtype.kind in "OUS" and table.size:
        for column, cells in enumerate(table.reshape(len(table), -1).T):
            yield from ((column, cell) for cell in cells.tolist())


def refuse_times_and_masks(name: str, data: Data) -> None:
    """Refuses what a cast to float would silently turn into nonsense."""
    if np.ma.is_masked(data):
        raise ValueError(
            f"{name} has masked values. Drop those rows, or fill them: "
            f"SimpleImputer().fit_transform({name}.filled(np.nan))."
        )
    dtypes = list(data.dtypes) if is_frame(data) else [getattr(data, "dtype", None)]
    kinds = [str(getattr(getattr(dtype, "categories", None), "dtype", dtype)) for dtype in dtypes]
    times = [column for column, kind in enumerate(kinds) if kind.lower().startswith(_TIME_NAMES)]
    if not times and "object" in kinds:
        times = [column for column, cell in _objects(data) if isinstance(cell, _TIME_TYPES)]
    if times:
        raise ValueError(
            f"{_place(name, data, times[0])} holds datetime or timedelta values, whose numbers "
            "depend on their unit. Drop any NaT, and convert them the same way for fit and "
            'predict: (t - np.datetime64("2020-01-01")) / np.timedelta64(1, "s").'
        )


def refuse_text(name: str, data: Data) -> None:
    """Explains a failed conversion to numbers, if text or a missing object caused it."""
    for column, cell in () if sparse.issparse(data) else _objects(data):
        if isinstance(cell, str | bytes):
            try:
                float(cell)
            except ValueError:
                raise ValueError(
                    f"{_place(name, data, column)} holds text, and could not convert string to "
                    f"float: {cell!r}. Encode it with OneHotEncoder in a ColumnTransformer, or "
                    "drop it."
                ) from None
        elif type(cell).__name__ == "NAType":
            raise _missing_value_error(name, _place(name, data, column)) from None


def _missing_value_error(name: str, place: str) -> ValueError:
    cure = "Fill them with SimpleImputer, or drop" if name in ("X", "Z") else "Drop"
    return ValueError(f"Input {name} contains NaN: {place} has missing values. {cure} those rows.")


def non_finite_error(name: str, data: Data, converted: Points) -> ValueError:
    if sparse.issparse(converted):
        first = np.flatnonzero(~np.isfinite(converted.data))[0]
        column, value = converted.indices[first], converted.data[first]
    else:
        row, column = np.argwhere(~np.isfinite(converted))[0]
        value = converted[row, column]
    place = _place(name, data, int(column))
    if np.isnan(value):
        return _missing_value_error(name, place)
    return ValueError(f"Input {name} contains infinity, in {place}. Drop or clip those rows.")
