"""Values for the gaps of a new row, in columns that had none in training.

The fit cannot say what such a gap means. So the row is completed in several plausible ways, and the
model answers with the mean over them (multiple imputation from the nearest rows: Little and Rubin,
Statistical Analysis with Missing Data). Their disagreement adds to the variance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._runtime.types import Floats, Indices, Mask, Points
from .points import column_spreads, dense

# The mean of this many completions adds 3% to the variance that the gap brings.
_COMPLETIONS = 32
# The completions then come from the nearest 2% of the rows, and finding them costs less than
# predicting from them.
_MOST_DONORS = 1600
# On this many rows, the fixed cost of a call no longer counts.
_ROWS_AT_ONCE = 128
# A mean of this many values gives none of them away.
_LEAST_AVERAGED = 5


@dataclass(frozen=True, eq=False)
class StandIns:
    rows: Points  # encoded
    donors: Indices  # the rows that lend their values
    columns: Mask  # those whose gaps are filled

    @classmethod
    def among(cls, rows: Points, weights: Floats, ordered: Mask) -> "StandIns":
        """For a model that keeps its training rows. `ordered` are the columns that it reads, other
        than categories, for which a gap is one more level."""
        counted = np.flatnonzero(weights)
        donors = np.sort(np.random.default_rng(0).permutation(counted)[:_MOST_DONORS])
        gaps = False if sparse.issparse(rows) else np.isnan(rows)[counted].any(axis=0)
        return cls(rows, donors, ordered & np.logical_not(gaps))

    @classmethod
    def summarising(cls, sample: Floats, ordered: Mask) -> "StandIns":
        """For a model that must not keep rows: each column's spread, apart from the others."""
        columns = ordered & ~np.isnan(sample).any(axis=0)
        count = int(np.clip(len(sample) // _LEAST_AVERAGED, 1, _COMPLETIONS))
        bins = np.array_split(np.sort(np.where(columns, sample, 0), axis=0), count)
        means = np.array([own.mean(axis=0) for own in bins])
        return cls(np.random.default_rng(0).permuted(means, axis=0), np.arange(count), columns)

    @cached_property
    def lent(self) -> tuple[Floats, Floats]:
        """The donors' values in those columns, and the rate at which each adds to a distance."""
        values = dense(self.rows[self.donors])[:, self.columns]
        spreads = column_spreads(values, np.ones(len(values)))[1]
        return values, 1 / np.where(spreads > 0, spreads, np.inf)

    @cached_property
    def tie_order(self) -> Indices:
        """Ties are broken at random, since the donors may be sorted by the missing column."""
        return np.random.default_rng(0).permutation(len(self.donors))

    @property
    def completions(self) -> int:
        return min(_COMPLETIONS, len(self.donors))

    def _nearest(self, row: Floats) -> Indices:
        values, rates = self.lent
        distances = np.nansum(((values - row[self.columns]) * rates) ** 2, axis=1)
        shuffled = self.tie_order
        return shuffled[np.argsort(distances[shuffled], kind="stable")[: self.completions]]

    def with_gaps(self, X: Points) -> Indices:
        if sparse.issparse(X):
            return np.empty(0, np.intp)
        return np.flatnonzero((np.isnan(X) & self.columns).any(axis=1))

    def moments(
        self, function: Callable[[Floats], Floats], X: Floats, *, by_row: bool = True
    ) -> tuple[Floats, Floats]:
        """The mean and the variance of a function of these rows, over their completions. If it
        treats each row by itself, it is given several completions at once."""
        rows, columns = self.with_gaps(X), np.flatnonzero(self.columns)
        nearest = np.array([self._nearest(X[row]) for row in rows]).T
        count, step = len(nearest), max(1, _ROWS_AT_ONCE // len(X)) if by_row else 1
        given, first = X[rows[:, None], columns], np.zeros(())
        total = squares = np.zeros(())
        for start in range(0, count, step):
            donors = nearest[start : start + step]
            completed = np.repeat(np.asarray(X, float)[None], len(donors), axis=0)
            filled = np.where(np.isnan(given), self.lent[0][donors], given)
            completed[:, rows[:, None], columns] = filled
            values = function(completed.reshape(-1, X.shape[1]))
            values = values.reshape(len(donors), -1, *values.shape[1:])
            # Measured from the first, a value that never changes stays as it is.
            first = first if start else values[0]
            changes = values - first
            total, squares = total + changes.sum(axis=0), squares + (changes**2).sum(axis=0)
        return first + total / count, (squares - total**2 / count) / max(count - 1, 1)

    def mean(self, function: Callable[[Points], Floats], X: Points) -> Floats:
        """For a function that treats each row by itself."""
        if not len(rows := self.with_gaps(X)):
            return function(X)
        means = self.moments(function, X[rows])[0]
        result, whole = np.empty((len(X), *means.shape[1:])), np.delete(np.arange(len(X)), rows)
        result[rows] = means
        if len(whole):
            result[whole] = function(X[whole])
        return result
