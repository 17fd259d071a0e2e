"""The bounded, uniform sample of its rows that a model keeps.

Intervals are calibrated on it, and it carries the sums over to a new basis.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._data.rows import Rows, concatenate
from .._runtime.types import Indices

# Carrying sums over regresses one basis on another, which needs this many rows for each feature.
# A fifth of the least is enough held-out rows to place an interval's ends within a point or so.
_ROWS_PER_FEATURE, _LEAST_ROWS = 10, 10_000
# Wide rows are fewer, so that they hold no more than this many values, but never fewer than this
# many for each feature, or in all.
_MOST_VALUES, _LEAST_WIDE_ROWS_PER_FEATURE, _LEAST_WIDE_ROWS = 2e6, 2, 1000


def sample_rows(wanted: int, features: int, values_per_row: float) -> int:
    """As many as are wanted, unless they are wide."""
    least = max(_LEAST_WIDE_ROWS, _LEAST_WIDE_ROWS_PER_FEATURE * features)
    return min(wanted, max(least, int(_MOST_VALUES / values_per_row)))


def capacity(features: int, values_per_row: float) -> int:
    return sample_rows(max(_LEAST_ROWS, _ROWS_PER_FEATURE * features), features, values_per_row)


@dataclass(frozen=True, eq=False)
class Reservoir:
    """While it has room for all rows, it holds them in the order in which they came."""

    sample: Rows  # X is encoded
    folds: Indices | None  # which each row was summed in; a file of version 1 does not say
    seed: int
    settled_rows: int  # how many rows there were when the kernel was last settled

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
