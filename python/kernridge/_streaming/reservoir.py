"""The bounded, uniform sample of its rows that a model keeps while it learns.

Intervals are calibrated on it, and it carries the sums over to a new basis. It is emptied at the
end of `fit`, and fills again from later batches.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._data.points import dense
from .._data.rows import Rows, concatenate
from .._runtime.types import Floats, Indices, Points

# Carrying sums over regresses one basis on another, which needs this many rows for each feature.
# A fifth of the least is enough held-out rows to place an interval's ends within a point or so.
_ROWS_PER_FEATURE, _LEAST_ROWS = 10, 10_000
# Wide rows are fewer, so that they hold no more than this many values, but never fewer than this
# many for each feature, or in all.
_MOST_VALUES, _LEAST_WIDE_ROWS_PER_FEATURE, _LEAST_WIDE_ROWS = 2e6, 2, 1000
# The rows since the sample was emptied speak for all once they are this share of those before, or
# of a full sample, and this many.
_TELLING_SHARE, _LEAST_TELLING_ROWS = 0.25, 100


def sample_rows(wanted: int, features: int, values_per_row: float) -> int:
    """As many as are wanted, unless they are wide."""
    least = max(_LEAST_WIDE_ROWS, _LEAST_WIDE_ROWS_PER_FEATURE * features)
    return min(wanted, max(least, int(_MOST_VALUES / values_per_row)))


def capacity(features: int, values_per_row: float) -> int:
    return sample_rows(max(_LEAST_ROWS, _ROWS_PER_FEATURE * features), features, values_per_row)


@dataclass(frozen=True, eq=False)
class Forgotten:
    """All that is left of the rows that came before the sample."""

    rows: int
    means: Floats  # of each encoded column
    constants: Floats  # a column's value if it had only one, with zero for a gap; else NaN


def _means(X: Points) -> Floats:
    if sparse.issparse(X):
        return np.asarray((X / X.shape[0]).sum(axis=0)).ravel()
    return np.asarray(np.nansum(X / np.maximum((~np.isnan(X)).sum(axis=0), 1), axis=0))


def constants_of(X: Points) -> Floats:
    X = X if sparse.issparse(X) else np.nan_to_num(X)
    least, most = (dense(ends).ravel() for ends in (X.min(axis=0), X.max(axis=0)))
    return np.where(least == most, least, np.nan)


@dataclass(frozen=True, eq=False)
class Reservoir:
    """While it has room for all rows, it holds them in the order in which they came."""

    sample: Rows  # X is encoded
    folds: Indices | None  # which each row was summed in; a file of version 1 does not say
    seed: int
    rows_at_choice: int  # how many rows there were when the kernel was last chosen
    forgotten: Forgotten | None = None

    @property
    def forgotten_rows(self) -> int:
        return 0 if self.forgotten is None else self.forgotten.rows

    @property
    def usual_rows(self) -> Points:
        """Values to fill gaps with."""
        return (_means(self.sample.X) if self.forgotten is None else self.forgotten.means)[None]

    def constants(self) -> Floats:
        """As in `Forgotten`, for all rows."""
        if self.forgotten is None:
            return constants_of(self.sample.X)
        before = self.forgotten.constants
        now = constants_of(self.sample.X) if len(self.sample) else before
        return np.where(before == now, before, np.nan)

    def speaks_for_all(self, rows: int) -> bool:
        """Whether enough of so many rows came since it was emptied, to tune or calibrate on."""
        before = self.forgotten_rows
        wanted = max(_LEAST_TELLING_ROWS, _TELLING_SHARE * min(before, _LEAST_ROWS))
        return rows - before >= min(before, wanted)

    def emptied(self, rows: int) -> "Reservoir":
        """Without any of the so many rows that the model has seen."""
        if not len(self.sample):
            return self
        means, none = _means(self.sample.X), np.zeros(0, np.intp)
        if self.forgotten is not None:
            share = self.forgotten.rows / rows
            means = share * self.forgotten.means + (1 - share) * means
        forgotten = Forgotten(rows, means, self.constants())
        return replace(self, sample=self.sample.take(none), folds=none, forgotten=forgotten)

    def joined(
        self, rows: int, batch: Rows, folds: Indices, batch_rows: int, most: int
    ) -> "Reservoir":
        """A uniform sample of the `rows` that this stands for and those that `batch` does."""
        assert self.folds is not None
        mine, theirs = np.arange(len(self.sample)), np.arange(len(batch))
        if rows + batch_rows > most or len(mine) < rows:
            rng = np.random.default_rng([self.seed, rows])
            size = most if len(mine) == rows else min(most, len(mine))
            drawn = rng.choice(rows + batch_rows, size, replace=False)
            count = int(np.count_nonzero(drawn < rows))
            mine, theirs = rng.permutation(mine)[:count], rng.permutation(theirs)[: size - count]
        sample = concatenate([self.sample.take(mine), batch.take(theirs)])
        return replace(self, sample=sample, folds=np.append(self.folds[mine], folds[theirs]))
