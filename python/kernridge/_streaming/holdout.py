"""Deals rows into folds as they are read, with no memory of the rows before."""

import numpy as np
from scipy import sparse

from .._runtime.types import Indices, Points

FOLDS = 5
# Rounding joins the copies that a float32 export makes, but above this size it would also join
# neighbouring timestamps.
_LARGEST_ROUNDED = 1e4
# Each fold costs a solve for every alpha, so all five are held out in turn only for small bases.
# Where one fold would have few rows, the others are worth more.
_CHEAP_FEATURES, _AFFORDABLE_FEATURES, _FEW_ROWS = 400, 1200, 2500


def fold_count(features: int, rows: int) -> int:
    """How many sums to keep apart. With two, the first fold is held out from the other four."""
    return (
        FOLDS if features <= (_AFFORDABLE_FEATURES if rows < _FEW_ROWS else _CHEAP_FEATURES) else 2
    )


def held_out_folds(count: int) -> range:
    """Which of so many sums are held out in turn."""
    return range(count if count == FOLDS else count - 1)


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
    return (scramble(sums) % np.uint64(FOLDS)).astype(np.intp)  # type: ignore[no-any-return]


def scramble(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))  # type: ignore[no-any-return]
