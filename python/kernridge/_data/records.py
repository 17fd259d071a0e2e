"""New rows whose columns are found by name: dicts, one row of a frame, or a wider frame."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .._runtime.types import Data
from .frames import (
    as_table,
    column_labels,
    is_frame,
    listed,
    native_column,
    select_columns,
    take_rows,
)


class Arrays:
    """The least that passes for a frame, so that dicts need no library of frames."""

    def __init__(self, columns: list[str], cells: list[Any]) -> None:
        self.columns, self._cells = columns, cells  # an array or a Series for each column
        self.shape = len(cells[0]), len(columns)

    @property
    def dtypes(self) -> list[Any]:
        return [getattr(column, "dtype", None) for column in self._cells]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """Some rows, or with [:, position] one column."""
        if isinstance(key, tuple):
            return self._cells[key[1]]
        return Arrays(self.columns, [take_rows(column, key) for column in self._cells])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.column_stack([np.asarray(column, dtype) for column in self._cells])


class Records(Arrays):
    """The same for rows of Python objects, which mostly need never be made into columns."""

    def __init__(self, columns: list[str], rows: list[list[Any]]) -> None:
        self.columns, self.rows, self.shape = columns, rows, (len(rows), len(columns))

    @cached_property
    def _cells(self) -> list[Any]:  # type: ignore[override]
        return list(map(_objects, zip(*self.rows, strict=True)))


# Gives the columns that new rows may lack. It is asked only if they lack some.
Dispensable: TypeAlias = Callable[[], Collection[str | None]]


def by_name(X: Data, names: list[str] | None, optional: Dispensable | None) -> Data:
    """X with the columns `names`, in that order. With `optional` it may have others, and may lack
    those. Otherwise scikit-learn's rules hold, and a frame stays as it is for their check."""
    if type(X) is not dict and names and nw.dependencies.is_pandas_series(X):
        # A Series with none of the names is a column, which the check of shapes refuses.
        if (labels := X.index.tolist()) == names:
            return Records(names, [X.tolist()])
        if not set(names).isdisjoint(labels):
            X = [_labelled(X, names)]
    is_listed = type(X) is not dict and isinstance(X, list | tuple) and X
    if is_listed and names and type(X[0]) is not dict and _has_labels(X[0], names):
        X = [_labelled(row, names) for row in X]
    is_rows = is_listed and _is_dict(X[0])
    if is_rows or _is_dict(X):
        if names is None:
            raise ValueError(
                "X gives its values by name, but the model was fitted on columns without names. "
                "Pass a 2D array, or fit on a frame whose labels are text."
            )
        rows = _rows(X if is_rows else [X], names, optional or set)
        if optional is None and len(keys := max(X, key=len) if is_rows else X) > len(names):
            raise ValueError(difference_of_names(names, list(map(str, keys))))
        if is_rows or not any(map(_holds_several, map(type, rows[0]))):
            return Records(names, rows)
        return _of_columns(names, rows[0])
    if names is None or optional is None:
        return X
    table = as_table("X", X)
    labels = column_labels(table) if is_frame(table) else []
    if labels == names or not any(isinstance(label, str) for label in labels):
        return table
    _refuse_repeats(labels, names)
    places = {label: place for place, label in enumerate(labels)}
    if places.keys() >= set(names):
        return select_columns(table, [places[name] for name in names])
    _require(places, names, optional(), "X")
    empty = np.full(table.shape[0], np.nan)
    return Arrays(names, [native_column(table, places[n]) if n in places else empty for n in names])


def difference_of_names(known: list[str], names: list[str]) -> str:
    """In the words that scikit-learn's checks of an estimator ask for."""
    lines = ["The feature names should match those that were passed during fit."]
    for heading, found in (
        ("unseen at fit time", set(names) - set(known)),
        ("seen at fit time, yet now missing", set(known) - set(names)),
    ):
        if found:
            lines += [f"Feature names {heading}:", *(f"- {name}" for name in sorted(found))]
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join([*lines, f"Select the columns {listed(known)}."])


def _is_dict(data: Data) -> bool:
    return type(data) is dict or (isinstance(data, Mapping) and not hasattr(data, "shape"))


def _labelled(row: Any, names: list[str]) -> Any:
    """A Series or a named tuple as a dict. Anything else stays as it is."""
    if nw.dependencies.is_pandas_series(row):
        _refuse_repeats(labels := row.index.tolist(), names)
        return dict(zip(labels, row.tolist(), strict=True))
    return row._asdict() if hasattr(row, "_asdict") else row


def _has_labels(row: Any, names: list[str]) -> bool:
    """One that lacks some goes by position, since `itertuples` renames what is no identifier."""
    return _is_dict(own := _labelled(row, names)) and all(name in own for name in names)


@cache
def _holds_several(cell_type: type) -> bool:
    return issubclass(cell_type, Iterable) and not issubclass(cell_type, str | bytes)


def _require(
    given: Collection[Any], names: list[str], optional: Collection[str | None], what: str
) -> None:
    if absent := [name for name in names if name not in given and name not in optional]:
        raise ValueError(
            f"{what} lacks the column{'s' * (len(absent) > 1)} {listed(absent)}, which the model "
            "was fitted on. Give every column, with None or NaN where a value is unknown."
        )


def _refuse_repeats(labels: list[Any], names: list[str]) -> None:
    if len(set(labels)) < len(labels) and (twice := [n for n in names if labels.count(n) > 1]):
        raise ValueError(f"X has several columns named {listed(twice)}. Keep one of each.")


def _objects(cells: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(cells, object)


def _rows(dicts: Sequence[Any], names: list[str], optional: Dispensable) -> list[list[Any]]:
    rows: list[list[Any]] = []
    for row in dicts:
        if not _is_dict(row):
            raise TypeError(f"X's first row is a dict, but row {len(rows)} is not. Make all dicts.")
        if not all(map(row.__contains__, names)):
            _require(row, names, optional(), f"X's row {len(rows)}" if len(dicts) > 1 else "X")
        rows.append([*map(row.get, names)])
    return rows


def _values(column: Any) -> NDArray[Any]:
    if isinstance(column, np.ndarray) and column.ndim == 1:
        return column
    if hasattr(column, "to_pylist"):  # Arrow's cells are not Python's own
        return _objects(column.to_pylist())
    return _objects(column.values() if _is_dict(column) else column)


def _require_paired(columns: dict[str, Any]) -> None:
    """Values make a row by their position, which must agree with any labels that they have."""
    if sets := [name for name, own in columns.items() if isinstance(own, set | frozenset)]:
        raise TypeError(f"X holds a set for {listed(sets)}, and sets have no order. Give lists.")
    labels = {tuple(own.keys()): name for name, own in columns.items() if hasattr(own, "keys")}
    if len(labels) > 1:
        raise ValueError(
            f"X's columns {listed([*labels.values()])} label their rows differently. Pass "
            "pd.DataFrame(X) to pair the values by label, or lists to pair them by position."
        )


def _of_columns(names: list[str], columns: list[Any]) -> Arrays:
    """Each holds the values of several rows, or one value for all of them."""
    columns = [own[()] if isinstance(own, np.ndarray) and not own.ndim else own for own in columns]
    given = {
        name: own
        for name, own in zip(names, columns, strict=True)
        if _holds_several(own.__class__) and own is not np.ma.masked
    }
    _require_paired(given)
    several = {name: _values(own) for name, own in given.items()}
    lengths = {len(own): name for name, own in several.items()}
    if len(lengths) > 1:
        raise ValueError(
            f"X's columns {listed([*lengths.values()])} have {listed([*lengths])} values. Give "
            "each a value for every row."
        )
    (rows,), pairs = lengths or [1], zip(names, columns, strict=True)
    return Arrays(
        names, [several[n] if n in several else _objects([own] * rows) for n, own in pairs]
    )
