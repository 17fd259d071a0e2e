"""Residuals that the search never saw, from repeating it without each fold of its rows.

A search flatters the rows that it was tuned on (Cawley and Talbot, "On over-fitting in model
selection", 2010). So a fold's rows are predicted with the kernel and alpha that a search on the
other folds finds. Only those come from fewer rows: each prediction is still made from all the rows
that the search itself would use for it, so the errors are those of a model of full size.
"""

from collections.abc import Iterator
from contextvars import Context, copy_context
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._data.columns import Columns
from .._data.rows import Rows
from .._intervals.held_out import Clock, HeldOutRows, find_clock
from .._model.fitted import FittedModel
from .._runtime.loader import core
from .._runtime.progress import track
from .._runtime.types import Floats, Indices, Mask
from .flattery import Repeat, without_flattery
from .request import Request
from .rows import TuningRows, original_rows
from .scoring import HeldOut, Scorer
from .search import search
from .trials import Trial

_FOLDS = 4
# Every fold is searched up to the first of these numbers of rows, and one from the second on. The
# more rows there are, the more a search costs and the less it flatters them.
_ROWS_FOR_ALL_FOLDS, _ROWS_FOR_ONE_FOLD = 300, 1000
# Of the budget for a fold's rows. It leaves room for the rest of the calibration.
_BUDGET_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class _Fold:
    searched: Indices  # the rows that its search may see
    predicted: Mask  # among the held-out predictions, those that it makes anew
    length: float = 1.0  # in a series: its history, as a share of the longest


@dataclass(frozen=True, eq=False)
class NestedSearch:
    """All that is needed to repeat a search."""

    request: Request
    columns: Columns | None
    best: Trial
    rows: TuningRows  # twins are merged, and y is standardised
    y_origin: Floats
    y_units: Floats
    originals: Rows  # the table's rows that were merged into those
    merged_row: Indices  # for each of these, the id of its merged row
    groups: Indices | None  # likewise, the user's label
    last_values: Floats  # the largest in each column of the whole table

    def held_out(self, model: FittedModel) -> HeldOutRows:
        """In the table's order. The variances, for an amplitude of one, are those of the chosen
        kernel, since it will give those of new rows."""
        assert model.posterior is not None
        scorer = Scorer(self.rows, self.request.fit_intercept, columns=self.columns)
        seen = scorer.held_out(self.best.kernel, self.best.alphas)
        chosen, place = original_rows(self.merged_row, self.rows.ids[seen.rows])
        own, (clock, horizons) = self.originals.take(chosen), self._forecast()
        units = (self.merged_row if self.groups is None else self.groups)[chosen]
        units = units if clock is None else self._split_numbers()[place]

        folds = self._affordable_folds()
        # A search takes the whole progress bar, so several are run where they cannot see it.
        context = Context() if len(folds) > 1 else copy_context()
        steps = track(folds, "repeating the search")
        tried = (context.run(self._search_without, fold, scorer, seen) for fold in steps)
        repeats = [repeat for repeat in tried if repeat]
        ridge = self.best.alphas / self.rows.weights[seen.rows, None]
        deviation = np.sqrt(np.maximum(seen.variance, 0) + ridge)
        y, count = self.rows.y[seen.rows], len(np.unique(units))
        found = without_flattery(y, seen.predictions, deviation, repeats, count)
        predictions = self.y_origin + self.y_units * found.predictions[place]
        return HeldOutRows(
            own.X,
            own.y + (found.flattery[place] - 1) * (own.y - predictions),
            own.weights,
            predictions,
            seen.variance[place],
            model.posterior.alphas,
            None if self.columns is None else self.columns.categorical,
            units,
            clock,
            None if horizons is None else horizons[place],
            found.margin,
        )

    def _search_without(self, fold: _Fold, scorer: Scorer, seen: HeldOut) -> Repeat | None:
        rows = self.rows.take(fold.searched)
        if not rows.can_be_scored():  # one group is left, or the first stretch of a series
            rows = replace(rows, groups=None, splits=None)
        if not rows.can_be_scored():
            return None
        try:
            best = search(rows, self.columns, self.request, share=_BUDGET_SHARE).best
            predictions = scorer.held_out(best.kernel, best.alphas).predictions
        except core.ConditioningError:  # a kernel that only just interpolates fewer rows
            return None
        return Repeat(predictions, fold.predicted, np.isin(seen.rows, fold.searched), fold.length)

    def _affordable_folds(self) -> list[_Fold]:
        ends = np.log([_ROWS_FOR_ALL_FOLDS, _ROWS_FOR_ONE_FOLD])
        count = int(np.ceil(np.interp(np.log(len(self.rows)), ends, [_FOLDS, 1])))
        folds = self._folds_of_splits() if self.rows.splits else self._folds_of_units()
        return [fold for _, fold in zip(range(count), folds, strict=False)]

    def _folds_of_units(self) -> Iterator[_Fold]:
        labels = self.rows.ids if self.rows.groups is None else self.rows.groups
        distinct, units = np.unique(labels, return_inverse=True)
        # Dealt in turn, they could keep step with a season or a factor of a design.
        folds = np.random.default_rng(0).permutation(len(distinct))[units] % _FOLDS
        for fold in np.unique(folds):
            yield _Fold(np.flatnonzero(folds != fold), folds == fold)

    def _folds_of_splits(self) -> Iterator[_Fold]:
        """Splits share a search while they share most of their training rows. The last come first,
        since in a series they are the most like the final model."""
        splits, numbers = self.rows.splits or [], self._split_numbers()
        end, most = len(splits), max(len(train) for train, _ in splits)
        while end:
            start, searched = end - 1, splits[end - 1][0]
            fewest = len(searched) - len(searched) // _FOLDS - 1
            while start and len(shared := np.intersect1d(searched, splits[start - 1][0])) >= fewest:
                start, searched = start - 1, shared
            yield _Fold(
                searched, (start <= numbers) & (numbers < end), len(splits[end - 1][0]) / most
            )
            end = start

    def _split_numbers(self) -> Indices:
        """For each held-out prediction."""
        sizes = [len(test) for _, test in self.rows.splits or []]
        return np.repeat(np.arange(len(sizes)), sizes)

    def _forecast(self) -> tuple[Clock | None, Floats | None]:
        """If the splits look ahead in time: the clock, and each prediction's horizon."""
        X, columns = self.rows.X, self.columns
        if not self.rows.splits or sparse.issparse(self.originals.X) or not self.originals.X.size:
            return None, None
        categorical = np.zeros(X.shape[1], bool) if columns is None else columns.categorical
        if not (found := find_clock(X, categorical, self.rows.splits)):
            return None, None
        column = found[0].column
        return Clock(column, float(self.last_values[column])), found[1]
