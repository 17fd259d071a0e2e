"""Errors for data that has no one meaning as numbers. Each names the columns and the cure."""

from typing import Any

import numpy as np
from scipy import sparse

from .._runtime.types import Data, Points
from .cells import Cells, MixedKindsError, read_cells
from .frames import column_types, describe_columns, listed, take_column
from .frames import is_frame as is_frame

# Each gives seconds, for a column `t` in any unit or time zone.
DATE_CURE = '(pd.to_datetime(t, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta("1s")'
DURATION_CURE = 'pd.to_timedelta(t) / pd.Timedelta("1s")'

_TABLES = ("X", "Z")


def _read(name: str, data: Data, position: int) -> Cells | MixedKindsError | None:
    try:
        column = take_column(data, position)
        cells = read_cells(column)
        # A categorical type may hold numbers, or dates.
        return read_cells(np.array(column.to_list(), object)) if cells.declared else cells
    except MixedKindsError as error:
        return error
    except (TypeError, ValueError) as error:
        if isinstance(data, np.ndarray):
            return None  # scikit-learn's conversion explains these
        raise unreadable(name, data, position, error) from None


def unreadable(name: str, data: Data, position: int, error: Exception) -> Exception:
    place = describe_columns(name, data, [position])
    return type(error)(f"{place} cannot be used: {error}. Convert or drop it.")


def _contents(name: str, cells: Cells | MixedKindsError | None) -> dict[str, Any]:
    """What a column holds besides numbers, with an example of any text."""
    if isinstance(cells, MixedKindsError):
        return {kind: cell for kind, cell in cells.examples.items() if kind != "number"}
    if cells is None:
        return {}
    if cells.kind in ("date", "duration"):
        return {cells.kind: None}
    text = [level for level in cells.levels if isinstance(level, str)]
    # Digits in a column of X may be a code, such as a postal one. A target or weight cannot be.
    if text := text if name in _TABLES else [level for level in text if not _is_number(level)]:
        return {"category": text[0]}
    return {"missing": None} if np.isnan(cells.values).any() else {}


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _subject(name: str, data: Data, positions: list[int], one: str, several: str) -> str:
    verb = several if len(positions) > 1 else one
    return f"{describe_columns(name, data, positions)} {verb}"


def only_numbers(name: str, data: Data, *, whole: bool = False, gaps: bool = False) -> Data:
    """Refuses what a cast to float would turn into nonsense, or fail on with no name given. If
    that meant reading every column, it returns their numbers, and otherwise the data. With `gaps`,
    whatever is missing becomes NaN."""
    if gaps and np.ma.is_masked(data) and data.dtype.kind in "fiub":
        return data.astype(np.float64).filled(np.nan)
    if np.ma.is_masked(data):
        rows = np.unique(np.nonzero(data.mask)[0]).tolist()
        where = f", in rows {listed(rows)}" if whole else ""
        raise ValueError(
            f"{name} has masked values{where}. Drop those rows, or fill them: "
            f"SimpleImputer().fit_transform({name}.filled(np.nan))."
        )
    if len(data.shape) not in (1, 2):
        return data
    doubtful = [getattr(dtype, "kind", "O") not in "fiubc" for dtype in column_types(data)]
    if not is_frame(data) and len(data.shape) == 2 and doubtful[0]:
        doubtful *= data.shape[1]
    read = {j: _read(name, data, j) for j in np.flatnonzero(doubtful).tolist()}
    found = {j: _contents(name, cells) for j, cells in read.items()}
    faults = []
    if text := [j for j in found if "category" in found[j]]:
        cure = "Encode categories with OneHotEncoder in a ColumnTransformer, and convert"
        faults.append(
            f"{_subject(name, data, text, 'holds', 'hold')} text, such as "
            f"{found[text[0]]['category']!r}. {cure if name in _TABLES else 'Convert'} numbers "
            "with astype(float)."
        )
    for kind, word, cure in (
        ("date", "datetime", DATE_CURE),
        ("duration", "timedelta", DURATION_CURE),
    ):
        if times := [j for j in found if kind in found[j]]:
            faults.append(
                f"{_subject(name, data, times, 'holds', 'hold')} {word} values, whose numbers "
                f"depend on their unit. Convert them the same way for fit and predict: {cure}."
            )
    if faults:
        raise ValueError(" ".join(faults))
    if any(found.values()):
        values = [read_cells(take_column(data, j)).values for j in range(len(doubtful))]
        if gaps:
            return np.column_stack(values)
        raise non_finite_error(name, data, np.column_stack(values), whole=whole)
    numbers = [own.values for own in read.values() if isinstance(own, Cells) and not own.levels]
    if not numbers or len(numbers) < len(doubtful):
        return data
    return np.column_stack(numbers) if len(data.shape) == 2 else numbers[0]


def non_finite_error(
    name: str, data: Data, converted: Points, *, whole: bool = False
) -> ValueError:
    """Names the rows too, if they have labels or `whole` says that this is no block of a table."""
    faults = []
    for test in np.isnan, np.isinf:
        if sparse.issparse(converted):
            stored = converted.tocoo()
            rows, columns = (index[test(stored.data)] for index in stored.coords)
        else:
            rows, columns = np.nonzero(test(converted))
        if not len(rows):
            continue
        rows, columns = np.unique(rows).tolist(), np.unique(columns).tolist()
        labels = data.index[rows].tolist() if hasattr(data, "iloc") else rows
        where = f", in row{'s' * (len(rows) > 1)} {listed(labels)}"
        where = where if whole or hasattr(data, "iloc") else ""
        if test is np.isnan:
            cure = "Fill them with SimpleImputer, or drop" if name in _TABLES else "Drop"
            faults.append(
                f"Input {name} contains NaN: {_subject(name, data, columns, 'has', 'have')} "
                f"missing values{where}. {cure} those rows."
            )
        else:
            faults.append(
                f"Input {name} contains infinity, in {describe_columns(name, data, columns)}"
                f"{where}. Drop or clip those rows."
            )
    return ValueError(" ".join(faults))


def canonical_sparse(name: str, matrix: Points) -> Points:
    """A finite float64 copy of CSR rows, as the core takes them."""
    if matrix.dtype.kind == "c":
        raise ValueError(f"{name} cannot be used. Complex data not supported.")
    points = matrix.copy()
    points.check_format()
    points = points.astype(np.float64, copy=False)
    points.sum_duplicates()
    points.indices, points.indptr = points.indices.astype(np.int64), points.indptr.astype(np.int64)
    if not np.isfinite(points.data).all():
        raise non_finite_error(name, matrix, points)
    return points
