"""Deals rows into folds as they are read, with no memory of the rows before.

Twins must share a fold, or a held-out row is predicted by itself. Replicates must not, or no fold
sees the values that new rows will have. `_data/twins.py` tells the two apart.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data.columns import Columns
from .._data.points import copy_groups, dense, scramble
from .._data.rows import Rows
from .._data.twins import find_twins
from .._runtime.types import Floats, Indices, Mask, Points

FOLDS = 5
# Rounding joins the copies that a float32 export makes, but above this size it would also join
# neighbouring timestamps.
_LARGEST_ROUNDED = 1e4
# Each fold costs a solve for every alpha, so all five are held out in turn only for small bases.
# Where one fold would have few rows, the others are worth more.
_CHEAP_FEATURES, _AFFORDABLE_FEATURES, _FEW_ROWS = 400, 1200, 2500
# Twins are looked for among this many rows. A sample of r in n rows shows about r²/n pairs of
# them, so it misses them only where a basis is too small to learn single rows.
_JUDGED_ROWS = 5000
# Twins that are not equal are provided for if this share of the rows has one.
_NOTABLE_TWINS = 0.02
# A cell is this many times as wide as twins differ, summed over the columns, so that few pairs
# straddle an edge. It is narrowed, as far as the second figure, while it would join many others.
_CELL_WIDTHS = 32, 16, 8, 4


def fold_count(features: int, rows: int) -> int:
    """How many sums to keep apart. With two, the first fold is held out from the other four."""
    return (
        FOLDS if features <= (_AFFORDABLE_FEATURES if rows < _FEW_ROWS else _CHEAP_FEATURES) else 2
    )


def held_out_folds(count: int) -> range:
    """Which of so many sums are held out in turn."""
    return range(count if count == FOLDS else count - 1)


@dataclass(frozen=True, eq=False)
class HoldOut:
    replicated: bool  # rows with equal X are separate measurements, and are dealt by position
    # Otherwise rows go by the cell that they lie in. For each column, zero tells all values apart
    # and infinity none. None is all zeros.
    cells: Floats | None = None

    @classmethod
    def judged_on(cls, sample: Rows, rows: int, columns: Columns | None, used: Mask) -> "HoldOut":
        """From a uniform sample of so many rows, with X encoded. Only `used` columns count."""
        if len(sample) > _JUDGED_ROWS:
            sample = sample.take(np.random.default_rng(0).permutation(len(sample))[:_JUDGED_ROWS])
        X, share = sample.X, len(sample) / rows
        cells = np.zeros(len(used))
        if not (sparse.issparse(X) or used.all()):
            X, cells = np.where(used, X, 0), np.where(used, 0, np.inf)
        categorical = categorical_columns(columns, len(used))
        twins, sites = find_twins(X, sample.y, sample.weights, categorical), copy_groups(X)[1]
        if _are_replicates(sites, twins, copy_groups(sample.y)[1], share, rows):
            return cls(True)
        if not sparse.issparse(X):
            cells += _cells_around(X, twins, sites, categorical, share)
        return cls(False, cells if cells.any() else None)

    def folds(self, X: Points, positions: Indices) -> Indices:
        if self.replicated:
            return fold_of(positions[:, None] * 1.0)
        return fold_of(X if self.cells is None else _cell_of(dense(X), self.cells))


def categorical_columns(columns: Columns | None, width: int) -> Mask:
    return np.zeros(width, bool) if columns is None else columns.categorical


def _partners(*labels: Indices) -> float:
    """How many other rows share all these labels with a row, on average."""
    counts = np.unique(np.column_stack(labels), axis=0, return_counts=True)[1]
    return float(counts @ (counts - 1) / counts.sum())


def _are_replicates(sites: Indices, twins: Indices, y: Indices, share: float, rows: int) -> bool:
    """A sample shows only its share of each row's partners, so counts of them are scaled up."""
    at_site = _partners(sites)
    replicates = at_site - _partners(sites, twins)
    if replicates >= share and replicates >= _partners(twins):
        return True
    # As in find_twins, values met more often than the root of their number are levels. The sample
    # understates how often, and not their number, which is rows / readings.
    readings = (at_site - _partners(sites, y)) / share
    return share < 1 and readings**3 > rows


def _cells_around(
    X: Floats, twins: Indices, sites: Indices, categorical: Mask, share: float
) -> Floats:
    leaders = np.unique(twins, return_index=True)[1]
    apart = np.flatnonzero(sites != sites[leaders[twins]])
    if len(apart) < max(1, _NOTABLE_TWINS * share * len(X)):
        return np.zeros(X.shape[1])
    # Halved, so that no difference overflows.
    values = np.nan_to_num(X) / 2
    gaps = np.abs(values[apart] - values[leaders[twins[apart]]]).mean(axis=0)
    extents = np.ptp(values, axis=0)
    for width in _CELL_WIDTHS:
        with np.errstate(over="ignore"):
            halves = gaps * width * np.count_nonzero(gaps)
            cells = np.where((halves > extents) | (categorical & (gaps > 0)), np.inf, 2 * halves)
        if 2 * len(copy_groups(_cell_of(X, cells))[0]) >= len(leaders):
            return cells
    return np.zeros(X.shape[1])


def _cell_of(X: Floats, cells: Floats) -> Floats:
    with np.errstate(over="ignore"):
        places = np.floor(np.nan_to_num(X) / np.where(cells > 0, cells, 1))
    return np.where(cells > 0, places, X)


def fold_of(X: Points) -> Indices:
    """A hash of each row's values, so that folds keep copies together and ignore the order."""
    values = X.data if sparse.issparse(X) else X
    small = np.abs(values) < _LARGEST_ROUNDED
    bits = (np.where(small, (values * small).astype(np.float32), values) + 0.0).view(np.uint64)
    columns = X.indices if sparse.issparse(X) else np.arange(X.shape[1])
    # Zero stays zero, so sparse and dense rows agree.
    mixed = scramble(scramble(bits) * (2 * columns.astype(np.uint64) + np.uint64(1)))
    if sparse.issparse(X):
        sums = np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(mixed)])[X.indptr])
    else:
        sums = mixed.sum(axis=1)
    return (scramble(sums) % np.uint64(FOLDS)).astype(np.intp)
