"""From checked training rows to the arguments of the model that suits them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._data.columns import Columns
from .._data.labels import twins_within_classes
from .._data.points import column_spreads, copy_groups, dense
from .._data.rows import Rows
from .._data.twins import find_twins
from .._runtime.memory import require_memory
from .._runtime.types import Data, Floats, Indices
from ..kernels._arguments import training_points
from ..kernels._function import Function
from ..kernels._settled import PRECOMPUTED
from .held_back import HeldBack, rows_to_hold_back
from .nested import NestedSearch
from .request import Request
from .results import as_arguments, results_table
from .rows import TuningRows, group_labels, merge_twins, user_splits
from .search import search
from .trials import Trial
from .wild import tamed


@dataclass(frozen=True, eq=False)
class Tuned:
    best: Trial  # its kernel is an expression on the table's columns
    arguments: dict[str, Any]  # of a KernelRidge with that kernel
    results: dict[str, Any]
    tuning_rows: TuningRows  # a sample, with y in `y_units`
    y_units: Floats
    merged_row: Indices  # equal for twins, and -1 for a row without weight
    leaves_out_each: bool
    unseen: NestedSearch | HeldBack  # gives residuals that the search never saw


def tune(
    data: Rows,
    columns: Columns | None,
    request: Request,
    groups: Data = None,
    cv: Any = None,
    *,
    start: Trial | None = None,
    share: float = 1.0,
) -> Tuned:
    """X is encoded by `columns`, which the default search needs. `start` and `share` are those of
    `search`."""
    count, features = data.X.shape
    if sparse.issparse(data.X):
        cure = "Reduce it with TruncatedSVD, or tune KernelRidge with GridSearchCV."
        require_memory(8 * count * features, "Tuning on this sparse X", cure, request.memory_limit)
    given, data = data, Rows(dense(data.X), data.y, data.weights)
    labels = None if groups is None else group_labels(groups, count)
    splits = None if cv is None else user_splits(cv, data.X, data.y, groups)
    plain = (columns is None or columns.all_numbers) and not np.isnan(data.X).any()
    request = asked = replace(request, has_only_numbers=plain)
    twins = _twins(data, columns, request)
    if request.is_precomputed:
        data, request = _by_row_number(data, request)
        given = Rows(np.empty((count, 0)), data.y, data.weights)
    rows, merged_row = merge_twins(data, twins, labels if splits is None else None, splits)
    if not rows.can_be_scored():
        raise ValueError(
            "Tuning needs something to hold out, but there is only 1 sample or group with any "
            "weight, or cv gives no split with rows on both sides. Use KernelRidge."
        )
    origin, units = column_spreads(rows.y if request.labels else tamed(rows.y), rows.weights)
    if not request.fit_intercept:
        origin, units = np.zeros_like(origin), np.hypot(origin, units)
    if request.labels:
        units = np.full_like(units, np.sqrt(np.mean(units**2)))
    rows = replace(rows, y=(rows.y - origin) / np.where(units > 0, units, np.inf))
    units = np.where(units > 0, units, 1)

    back = rows_to_hold_back(rows) & (not asked.is_precomputed)
    searched = rows.take(np.flatnonzero(~back)) if back.any() else rows
    found = search(searched, columns, request, start, share=share)
    unseen: NestedSearch | HeldBack
    if back.any():
        kept = np.flatnonzero(np.isin(merged_row, rows.ids[back]))
        unseen = HeldBack(kept, (merged_row if labels is None else labels)[kept])
    else:
        kept = np.flatnonzero(np.isin(merged_row, found.tuning_rows.ids))
        unseen = NestedSearch(
            request,
            columns,
            found.best,
            found.tuning_rows,
            origin,
            units,
            given.take(kept),
            merged_row[kept],
            None if labels is None else labels[kept],
            rows.X.max(axis=0),
        )
    with np.errstate(over="ignore"):
        results = results_table(found.trials, units, columns, asked)
    return Tuned(
        found.best,
        as_arguments(found.best, columns, asked),
        results,
        found.tuning_rows,
        units,
        merged_row,
        splits is None and len(found.tuning_rows) == len(rows),
        unseen,
    )


def _twins(data: Rows, columns: Columns | None, request: Request) -> Indices:
    if request.interpolates:  # a curve through every row has one value at each X
        return copy_groups(data.X)[1]
    if not request.twins:
        return np.arange(len(data))
    find = twins_within_classes if request.labels else find_twins
    if request.is_precomputed:
        points = copy_groups(data.X)[1][:, None] * 1.0
        return find(points, data.y, data.weights, np.ones(1, bool))
    categorical = np.zeros(data.X.shape[1], bool) if columns is None else columns.categorical
    return find(data.X, data.y, data.weights, categorical)


def _by_row_number(data: Rows, request: Request) -> tuple[Rows, Request]:
    """A precomputed kernel as a function of row numbers, which can be sampled like any table."""
    matrix = training_points(PRECOMPUTED, data.X)

    def look_up(rows: Floats, cols: Floats) -> Any:
        return matrix[np.ix_(rows[:, 0].astype(np.intp), cols[:, 0].astype(np.intp))]

    numbered = replace(data, X=np.arange(len(data), dtype=float)[:, None])
    return numbered, replace(request, kernels=[Function(look_up, on_blocks=True)])
