"""What is the same for the tables of every library: their names, their columns and their rows."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._runtime.types import Data, Indices

# Types are known by name, since their libraries may not be installed.
_CATEGORICAL_TYPES = "CategoricalDtype", "Categorical", "Enum", "DictionaryType"


def is_frame(data: Data) -> bool:
    """Whether this is a table whose columns have labels and types of their own."""
    # The class is asked first, since pandas builds a Series to answer for the object.
    labelled = hasattr(data, "columns") and (
        hasattr(type(data), "dtypes") or hasattr(data, "dtypes") or _is_arrow(data)
    )
    return labelled and not callable(data)  # a `dask.delayed` is, and has every attribute


def is_lazy(data: Data) -> bool:
    """Whether this is a Dask collection."""
    return type(data).__module__.startswith(("dask.", "dask_expr."))


def is_float32(data: Data) -> bool:
    if type(data) is np.ndarray:
        return bool(data.dtype.char == "f")
    # Arrow's name for it is "float".
    return all(str(dtype).lower() in ("float32", "float") for dtype in column_types(data))


def as_table(name: str, data: Data) -> Data:
    """Something with a shape that can be cut into rows. Arrays and frames are not copied."""
    if type(data) is np.ndarray:
        return data
    if is_lazy(data):
        data = data.compute()
    if nw.dependencies.is_polars_lazyframe(data):
        if name != "X":  # which alone has a meaning by itself
            refuse_unpaired({name: data})
        data = data.collect()
    if _is_arrow(data):
        return _arrow_table(data)
    if sparse.issparse(data):
        return data.tocsr()
    if is_frame(data) or hasattr(data, "to_frame") or isinstance(data, np.ma.MaskedArray):
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} must be a table with rows of equal length. {error}") from None
    if array.ndim < 2 and array.size and isinstance(array.flat[0], Mapping):
        raise TypeError(
            f"{name} is given as dicts, which only the methods that predict can read, alone or in "
            f"a list. Pass pd.DataFrame({name})."
        )
    # Beside one string or duration, numpy would make every number in a list the same.
    return (
        np.array(data, object)
        if array.dtype.kind in "USm" and isinstance(data, list | tuple)
        else array
    )


def refuse_unpaired(tables: dict[str, Data]) -> None:
    """For tables whose rows must go together."""
    for name, data in tables.items():
        if nw.dependencies.is_polars_lazyframe(data):
            raise TypeError(
                f"{name} is a polars LazyFrame, whose rows may come in another order each time. "
                "Call collect() once, and take X, y and any weights from the result."
            )


def _arrow_table(data: Data) -> Data:
    """Arrow cannot take rows from its views of text, so they become plain text."""
    arrow = nw.dependencies.get_pyarrow()
    table = arrow.table(data)
    plain = {arrow.string_view(): arrow.large_string(), arrow.binary_view(): arrow.large_binary()}
    for position, own in enumerate(table.schema):
        if values := plain.get(getattr(own.type, "value_type", own.type)):
            if arrow.types.is_dictionary(own.type):
                values = arrow.dictionary(own.type.index_type, values)
            elif own.type not in plain:
                continue
            table = table.set_column(position, own.name, table.column(position).cast(values))
    return table


def column_labels(frame: Data) -> list[Any]:
    labels = frame.column_names if _is_arrow(frame) else frame.columns
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def column_names(table: Data) -> list[str] | None:
    """As in scikit-learn, labels are names only if all are text."""
    labels = column_labels(table) if is_frame(table) else [None]
    return list(map(str, labels)) if all(isinstance(label, str) for label in labels) else None


def integer_labels(table: Data) -> list[int] | None:
    """Those of a frame, where they could be mistaken for other positions."""
    labels = column_labels(table) if is_frame(table) else []
    if not all(isinstance(label, Integral) for label in labels) or labels == [*range(len(labels))]:
        return None
    return list(map(int, labels))


def column_types(data: Data) -> list[Any]:
    """The type of each of a frame's columns, or the one type of anything else."""
    if is_frame(data):
        return list(data.schema.types if _is_arrow(data) else data.dtypes)
    return [getattr(data, "dtype", None)]


def is_categorical(dtype: Any) -> bool:
    return type(getattr(dtype, "pyarrow_dtype", dtype)).__name__ in _CATEGORICAL_TYPES


def take_column(table: Data, position: int) -> Any:
    """A numpy array, or a narwhals Series."""
    if not is_frame(table):
        if hasattr(table, "to_frame"):
            return _series(table)
        return table if len(table.shape) == 1 else table[:, position]
    return _series(native_column(table, position))


def native_column(frame: Data, position: int) -> Any:
    """By position, since pandas and Arrow let labels repeat, and narwhals does not."""
    if _is_arrow(frame):
        return frame.column(position)
    return frame.iloc[:, position] if hasattr(frame, "iloc") else frame[:, position]


def _series(native: Any) -> Any:
    # Wrapping a column takes longer than predicting a row, and numpy's own types do not need it.
    dtype = getattr(native, "dtype", None)
    if type(native) is np.ndarray or (isinstance(dtype, np.dtype) and dtype.kind in "fiubMm"):
        return np.asarray(native)
    series = nw.from_native(native, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else np.asarray(native)


def python_rows(table: Data) -> list[Any] | None:
    """Its cells as Python's own objects, if its library has a quick way to them. A cell that such
    an object could not hold exactly is an Ellipsis."""
    if nw.dependencies.is_pandas_dataframe(table):
        return table.to_numpy(object).tolist()  # type: ignore[no-any-return]
    if nw.dependencies.is_polars_dataframe(table):
        columns = (
            [...] * len(own) if own.dtype.is_temporal() or own.dtype.is_nested() else own.to_list()
            for own in table.get_columns()
        )
        return list(zip(*columns, strict=True))
    return table.tolist() if type(table) is np.ndarray and table.dtype.kind in "OUfiub" else None


def distinct_text(column: Any) -> tuple[list[Any], Indices] | None:
    """The distinct values of a column of text or categories, and each row's place among them or
    -1, if its library has a quick way to them."""
    if nw.dependencies.is_polars_series(column):
        text = column.cast(str)
        places = text.rank("dense").fill_null(0).to_numpy().astype(np.intp) - 1
        return text.drop_nulls().unique().sort().to_list(), places
    if nw.dependencies.is_pandas_series(column) and column.dtype != object:
        places, distinct = column.factorize()
        return distinct.tolist(), places
    return None


def select_columns(frame: Data, positions: list[int]) -> Data:
    if _is_arrow(frame):
        return frame.select(positions)
    return frame.take(positions, axis=1) if hasattr(frame, "iloc") else frame[:, positions]


def take_rows(table: Data, rows: Any) -> Data:
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if _is_arrow(table) and not isinstance(rows, slice):
        return table.take(np.arange(len(table))[rows])
    return table[rows]


def describe_columns(name: str, data: Data, positions: list[int]) -> str:
    """Such as "X's columns 'a' and 'b'", for an error."""
    if not is_frame(data) and len(data.shape) != 2:
        return name
    labels = column_labels(data) if is_frame(data) else range(data.shape[1])
    plural = "s" if len(positions) > 1 else ""
    return f"{name}'s column{plural} {listed([labels[position] for position in positions])}"


def listed(items: list[Any], most: int = 20) -> str:
    words = [repr(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most} more")
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def _is_arrow(data: Data) -> bool:
    return hasattr(type(data), "column_names")
