"""Turns users' data into the arrays that the core takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._runtime.loader import core
from .._runtime.types import Data, Floats, Points
from .byte_points import in_bytes
from .columns import Columns, Uses
from .frames import as_table as as_table
from .frames import column_names, integer_labels, is_frame
from .frames import is_float32 as is_float32
from .frames import is_lazy as is_lazy
from .frames import take_rows as take_rows
from .plan import holds_only_numbers
from .records import difference_of_names
from .rows import Rows
from .unusable import canonical_sparse, non_finite_error, only_numbers

_BYTE_TYPES = np.int8, np.uint8, np.bool_


def is_plain(data: Data, dimensions: int = 2) -> bool:
    """Whether this is a bare numeric array, whose checks need not cost more than a small fit."""
    return (
        type(data) is np.ndarray
        and data.ndim == dimensions
        and data.dtype.kind in "fiub"
        and data.size > 0
    )


def _converted(
    name: str, data: Data, *, whole: bool = False, gaps: bool = False, **options: Any
) -> Any:
    data = only_numbers(name, data, whole=whole, gaps=gaps)
    try:
        options = {"dtype": np.float64, "ensure_all_finite": False} | options
        return check_array(data, input_name=name, **options)
    except (ValueError, TypeError) as error:
        raise type(error)(f"{name} cannot be used. {error}") from None


def _finite(
    name: str, data: Data, array: Any, *, copy: bool = False, whole: bool = False
) -> Floats:
    copy = copy or not array.flags.aligned
    values = array.astype(np.float64, order="C", copy=copy, subok=False)
    if not core.all_finite(values):
        raise non_finite_error(name, data, values, whole=whole)
    return values  # type: ignore[no-any-return]


def as_points(name: str, data: Data, *, copy: bool = False, packed: bool = False) -> Points:
    """If they may be `packed`, small whole numbers come back as `BytePoints`."""
    array = data
    if not (plain := is_plain(data)):
        data = as_table(name, data)
        plain = is_frame(data) and holds_only_numbers(data) and is_plain(array := np.asarray(data))
    if not plain:
        dtypes = [np.float64, *(_BYTE_TYPES if packed and not sparse.issparse(data) else ())]
        array = _converted(name, data, accept_sparse="csr", dtype=dtypes)
        if sparse.issparse(array):
            return canonical_sparse(name, array)
    if packed and (found := in_bytes(array, copy=copy)) is not None:
        return found
    return _finite(name, data, array, copy=copy)


def record_features(estimator: Any, X: Data) -> None:
    """Sets n_features_in_ and feature_names_in_, for a table that has passed its checks."""
    if type(X) is np.ndarray:
        estimator.n_features_in_, estimator._integer_labels = X.shape[1], None
        return
    estimator._integer_labels = integer_labels(X)
    validate_data(estimator, X, skip_check_array=True)
    if names := column_names(X):  # scikit-learn does not see those of every library
        estimator.feature_names_in_ = np.array(names, object)


def match_features(estimator: Any, X: Data) -> Data:
    """X as a table, once its columns are known to be those seen at fit."""
    known = estimator.__dict__.get("feature_names_in_")
    if known is None and is_plain(X) and X.shape[1] == estimator.n_features_in_:
        return X
    table = as_table("X", X)
    require_rows("X", table)
    names = column_names(table)
    if known is None or names is None:
        validate_data(estimator, table, reset=False, skip_check_array=True)
    elif names != list(known):
        raise ValueError(difference_of_names(list(known), names))
    return table


def require_rows(name: str, table: Data) -> None:
    if len(table.shape) != 2 or 0 in table.shape:
        as_points(name, table)  # raises the fitting error


def _require_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows} rows, but {name} has {length}."
        )


def target_table(y: Data, rows: int) -> Data:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    table = as_table("y", y)
    if len(table.shape) not in (1, 2):
        raise ValueError(f"y must have one or two dimensions, but its shape is {table.shape}.")
    _require_length("y", table.shape[0], rows)
    return table


def as_targets(table: Data, *, whole: bool = False, gaps: bool = False) -> Floats:
    """A copy with one column for each target. If it is the `whole` of y, errors name the rows.
    With `gaps`, several targets may hold NaN."""
    plain = is_plain(table, len(table.shape))
    gaps = gaps and len(table.shape) == 2 and table.shape[1] > 1
    values = table if plain else _converted("y", table, whole=whole, gaps=gaps, ensure_2d=False)
    values = values.reshape(len(values), -1)
    if gaps and (is_gap := np.isnan(values)).any():
        return np.where(
            is_gap, np.nan, _finite("y", table, np.where(is_gap, 0, values), whole=whole)
        )
    return _finite("y", table, values, copy=True, whole=whole)


def weight_table(sample_weight: Data, rows: int) -> Data:
    table = as_table("sample_weight", 1.0 if sample_weight is None else sample_weight)
    if len(table.shape) == 0:
        return np.broadcast_to(table, rows)
    if len(table.shape) != 1:
        raise ValueError(f"sample_weight must be a number or 1D, but its shape is {table.shape}.")
    _require_length("sample_weight", table.shape[0], rows)
    return table


def as_weights(table: Data) -> Floats:
    values = table if is_plain(table, 1) else _converted("sample_weight", table, ensure_2d=False)
    weights = _finite("sample_weight", table, values[:, None], copy=True)[:, 0]
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, such as {weights.min():g}, have no meaning. "
            "Use zero to drop a row."
        )
    return weights


def require_some_weight(total: float) -> None:
    if total == 0:
        raise ValueError("Every sample_weight is zero. At least one row needs a positive weight.")


@dataclass(frozen=True, eq=False)
class TrainingData(Rows):
    """Checked copies of the arguments of `fit`, and the form that predictions should take."""

    flat: bool  # y was one-dimensional
    float32: bool  # X and y both were
    columns: Columns | None = None  # what X encodes, if it was read raw


def read_table(
    estimator: Any, X: Data, uses: Uses | None, *, copy: bool = True, packed: bool = False
) -> tuple[Columns | None, Points]:
    """With `uses`, X may hold text, dates and missing values, and comes back encoded."""
    require_rows("X", X)
    read = (
        (None, as_points("X", X, copy=copy, packed=packed))
        if uses is None
        else Columns.read(X, uses, packed)
    )
    record_features(estimator, X)
    return read


def training_data(
    estimator: Any,
    X: Data,
    y: Data,
    sample_weight: Data,
    *,
    copy: bool = True,
    uses: Uses | None = None,
    packed: bool = False,
    gaps: bool = False,
) -> TrainingData:
    X = as_table("X", X)
    columns, points = read_table(estimator, X, uses, copy=copy, packed=packed)
    rows = points.shape[0]
    y = target_table(y, rows)
    if sample_weight is None:
        weights = np.ones(rows)
    else:
        weights = as_weights(weight_table(sample_weight, rows))
        require_some_weight(weights.max())
    float32 = is_float32(X) and is_float32(y)
    return TrainingData(
        points, as_targets(y, whole=True, gaps=gaps), weights, len(y.shape) == 1, float32, columns
    )
