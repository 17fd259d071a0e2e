"""New rows whose columns are found by name: dicts, one row of a frame, or a wider frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .._runtime.types import Data
from .frames import as_table, column_labels, is_frame, listed, select_columns


@dataclass(frozen=True, eq=False)
class Records:
    """The least that passes for a frame, so that dicts need no library of frames."""

    columns: list[str]
    cells: list[NDArray[Any]]  # an array for each column

    @property
    def dtypes(self) -> list[Any]:
        return [column.dtype for column in self.cells]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.cells)

    def __len__(self) -> int:
        return len(self.cells[0])

    def __getitem__(self, key: Any) -> Any:
        """Some rows, or with [rows, position] one column of them."""
        if isinstance(key, tuple):
            return self.cells[key[1]][key[0]]
        return Records(self.columns, [column[key] for column in self.cells])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.column_stack([np.asarray(column, dtype) for column in self.cells])


def by_name(X: Data, names: Sequence[str] | None, *, selects: bool) -> Data:
    """X with the columns `names`, in that order. Unless it `selects` them, a frame stays as it is,
    and the keys of a dict that are not among them stay for the check of names to refuse."""
    if type(X) is np.ndarray:
        return X
    # A Series with none of the names is a column, which the check of shapes refuses.
    is_series = nw.dependencies.is_pandas_series(X)
    if names and is_series and not set(names).isdisjoint(labels := X.index.tolist()):
        _refuse_repeats(labels, names)
        X = [dict(zip(labels, X.tolist(), strict=True))]
    is_rows = isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)
    if is_rows or (isinstance(X, Mapping) and not hasattr(X, "shape")):
        if names is None:
            raise ValueError(
                "X gives its values by name, but the model was fitted on columns without names. "
                "Pass a 2D array, or fit on a frame whose labels are text."
            )
        keys = X[0] if is_rows else X
        wanted = [*names, *(() if selects else (key for key in keys if key not in names))]
        cells = _of_rows(X, wanted) if is_rows else _of_columns(X, wanted)
        return Records(list(map(str, wanted)), cells)
    if names is None or not selects:
        return X
    table = as_table("X", X)
    labels = column_labels(table) if is_frame(table) else []
    if labels == list(names) or not any(isinstance(label, str) for label in labels):
        return table
    _require(labels, names, "X")
    _refuse_repeats(labels, names)
    return select_columns(table, list(names))


def _require(labels: Iterable[Any], names: Sequence[str], what: str) -> None:
    present = set(labels)
    if absent := [name for name in names if name not in present]:
        raise ValueError(
            f"{what} lacks the column{'s' * (len(absent) > 1)} {listed(absent)}, which the model "
            "was fitted on. Give every column, with None or NaN where a value is unknown."
        )


def _refuse_repeats(labels: list[Any], names: Sequence[str]) -> None:
    if len(set(labels)) < len(labels) and (twice := [n for n in names if labels.count(n) > 1]):
        raise ValueError(f"X has several columns named {listed(twice)}. Keep one of each.")


def _objects(cells: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(cells, object)


def _of_rows(rows: Sequence[Any], names: list[str]) -> list[NDArray[Any]]:
    for place, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"X's first row is a dict, but row {place} is not. Make all dicts.")
        _require(row, names, f"X's row {place}" if len(rows) > 1 else "X")
    return [_objects(row[name] for row in rows) for name in names]


def _of_columns(columns: Mapping[Any, Any], names: list[str]) -> list[NDArray[Any]]:
    """Each holds the values of several rows, or one value for all of them."""
    _require(columns, names, "X")
    several = {
        name: own if isinstance(own, np.ndarray) and own.ndim == 1 else _objects(own)
        for name in names
        if isinstance(own := columns[name], Iterable) and not isinstance(own, str | bytes)
    }
    lengths = {len(own): name for name, own in several.items()}
    if len(lengths) > 1:
        raise ValueError(
            f"X's columns {listed([*lengths.values()])} have {listed([*lengths])} values. Give "
            "each a value for every row."
        )
    rows = next(iter(lengths), 1)
    return [several[n] if n in several else _objects([columns[n]] * rows) for n in names]
