"""From checked training rows to the arguments of the model that suits them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data.columns import Columns
from .._data.labels import twins_within_classes
from .._data.points import column_spreads, copy_groups, dense
from .._data.rows import Rows
from .._data.twins import find_twins
from .._runtime.memory import require_memory
from .._runtime.types import Data, Floats, Indices, Mask
from .._streaming.holdout import categorical_columns
from ..kernels._arguments import training_points
from ..kernels._function import Function
from ..kernels._settled import PRECOMPUTED
from . import settings
from .designs import with_untested_bends
from .merit import optimism
from .objectives.effects import effects_of
from .request import Request
from .results import as_arguments, results_table
from .rows import TuningRows, group_labels, merge_twins, original_rows, user_splits
from .search import Outcome, search
from .table import Table
from .trials import CrossFit, Start, Trial
from .twins import may_carry_slopes, with_copies


@dataclass(frozen=True, eq=False)
class Tuned:
    best: Trial
    arguments: dict[str, Any]  # of a KernelRidge with that kernel
    results: dict[str, Any]
    searched: TuningRows  # twins are merged, and y is in `y_units` from `y_origin`
    sample: TuningRows  # as many of those as one factor can hold
    y_origin: Floats
    y_units: Floats
    merged_row: Indices  # for each of the table's rows: its id among the merged, or -1
    units: Indices  # likewise, a label that it shares with its group or its twins
    held_back: Indices  # the table's rows that the search never saw
    trend: Floats  # for each of the table's rows, what least squares on the effects took from y

    @cached_property
    def held_out(self) -> tuple[Indices, Floats]:
        """The table's held-out rows, in order, and what was predicted for them. The kernel
        was tuned on these rows too, so each residual is enlarged by the price of that."""
        if (fit := self.best.cross_fit) is None:
            return np.zeros(0, np.intp), self.trend[:0]
        return self._predicted(fit, optimism(self.best))

    @property
    def far_held_out(self) -> dict[str, tuple[Indices, Floats]]:
        """The same for each kind of row that lies far from the others."""
        return {far.words: self._predicted(far.cross_fit, 1.0) for far in self.best.far}

    def _predicted(self, fit: CrossFit, enlargement: float) -> tuple[Indices, Floats]:
        rows, place = original_rows(self.merged_row, self.searched.ids[fit.rows])
        predictions = self.searched.y[fit.rows] - enlargement * fit.residuals
        return rows, self.y_origin + self.trend[rows] + self.y_units * predictions[place]


def tune(
    data: Rows,
    columns: Columns | None,
    request: Request,
    groups: Data = None,
    cv: Any = None,
    earlier: Start | None = None,
) -> Tuned:
    """X is encoded by `columns`, which the default search needs."""
    count, features = data.X.shape
    if sparse.issparse(data.X):
        cure = "Reduce it with TruncatedSVD, or tune KernelRidge with GridSearchCV."
        require_memory(8 * count * features, "Tuning on this sparse X", cure, request.memory_limit)
    data = Rows(dense(data.X), data.y, data.weights)
    labels = None if groups is None else group_labels(groups, count)
    splits = None if cv is None else user_splits(cv, data.X, data.y, groups)
    request = asked = request.for_table(data.X, columns)
    twins = _twins(data, columns, request)
    if request.is_precomputed:
        data, request = _by_row_number(data, request)
    # The effects are fitted again with each kernel. This lets the moves see what they leave.
    trend = _least_squares(data, request)
    data = replace(data, y=data.y - trend)
    origin, units = _units(data, request)
    data = replace(data, y=(data.y - origin) / np.where(units > 0, units, np.inf))
    units = np.where(units > 0, units, 1)
    request = request.in_units(float(units[0]))
    categorical = categorical_columns(columns, data.X.shape[1])

    def run(twins: Indices, groups: Indices | None) -> tuple[Outcome, Table, Indices, Indices]:
        rows, merged_row = merge_twins(
            data, categorical, twins, groups if splits is None else None, splits
        )
        rows.require_something_to_hold_out()
        back = _rows_to_hold_back(rows) & (not asked.is_precomputed)
        table = Table(rows.take(np.flatnonzero(~back)), columns, np.isnan(data.X).any(axis=0))
        held = np.flatnonzero(np.isin(merged_row, rows.ids[back]))
        return search(table, request, earlier), table, merged_row, held

    found, table, merged_row, held_back = run(twins, labels)
    if not (request.labels or request.interpolates) and may_carry_slopes(data, merged_row):
        together = twins if labels is None else labels
        apart = run(np.arange(count), together)
        errors = [own.best.score.error.mean() for own in (apart[0], found)]
        if errors[0] < settings.SLOPES_GAIN * errors[1]:
            (found, table, merged_row, held_back), labels = apart, together
    best = found.best
    if request.is_default and earlier is None and labels is None and splits is None:
        # Counts are equal by chance, and share no noise.
        best = best if request.least_noise else with_copies(data, merged_row, table, best)
    if request.kernels is None and request.gammas is None and earlier is None:
        best = with_untested_bends(table, best)
    with np.errstate(over="ignore"):
        results = results_table(found.trials, units, columns, asked)
    return Tuned(
        best,
        as_arguments(best, columns, asked),
        results,
        table.rows,
        table.rows.take(found.sample),
        origin,
        units,
        merged_row,
        merged_row if labels is None else labels,
        held_back,
        trend,
    )


def _least_squares(data: Rows, request: Request) -> Floats:
    if not (effects := effects_of(data, request)).size:
        return np.zeros_like(data.y)
    columns = np.hstack([effects, np.ones((len(data), int(request.fit_intercept)))])
    roots = np.sqrt(data.weights)[:, None]
    return np.asarray(
        effects
        @ np.linalg.lstsq(columns * roots, data.y * roots, rcond=None)[0][: effects.shape[1]]
    )


def _units(data: Rows, request: Request) -> tuple[Floats, Floats]:
    order = np.lexsort([data.weights, *data.y.T])  # so that the order of the rows cannot matter
    order = order[data.weights[order] > 0]
    origin, units = column_spreads(data.y[order], data.weights[order])
    if not request.fit_intercept:
        origin, units = np.zeros_like(origin), np.hypot(origin, units)
    return origin, np.full_like(units, np.sqrt(np.mean(units**2))) if request.labels else units


def _rows_to_hold_back(rows: TuningRows) -> Mask:
    """Where one factor cannot hold all the rows, some are kept from the search, which does not
    miss them. They are whole groups, and none at all if the user has said how to split the rows."""
    count = len(rows)
    if count <= settings.EXACT_ROWS or rows.splits is not None:
        return np.zeros(count, bool)
    wanted = min(np.clip(count / 10, *settings.HELD_BACK), count / 5)
    units = rows.ids if rows.groups is None else rows.groups
    labels, sizes = np.unique(units, return_counts=True)
    order = np.random.default_rng(0).permutation(len(labels))
    chosen = labels[order[np.cumsum(sizes[order]) <= wanted]]
    return np.isin(units, chosen if len(chosen) >= settings.FEWEST_GROUPS else [])


def _twins(data: Rows, columns: Columns | None, request: Request) -> Indices:
    if request.interpolates:  # a curve through every row has one value at each X
        return copy_groups(data.X)[1]
    if not request.twins:
        return np.arange(len(data))
    find = twins_within_classes if request.labels else find_twins
    if request.is_precomputed:
        points = copy_groups(data.X)[1][:, None] * 1.0
        return find(points, data.y, data.weights, np.ones(1, bool))
    return find(data.X, data.y, data.weights, categorical_columns(columns, data.X.shape[1]))


def _by_row_number(data: Rows, request: Request) -> tuple[Rows, Request]:
    """A precomputed kernel as a function of row numbers, which can be sampled like any table."""
    matrix = training_points(PRECOMPUTED, data.X)

    def precomputed(rows: Floats, cols: Floats) -> Any:
        """Reports call a function by its name."""
        return matrix[np.ix_(rows[:, 0].astype(np.intp), cols[:, 0].astype(np.intp))]

    numbered = replace(data, X=np.arange(len(data), dtype=float)[:, None])
    return numbered, replace(request, kernels=[Function(precomputed, on_blocks=True)])
