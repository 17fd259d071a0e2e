"""Tells copies of a row, which must be held out together, from replicates, which must not."""

import numpy as np
from scipy import sparse

from .._runtime.types import Floats, Indices, Points
from .points import column_spreads, copy_groups, group_means

# A column with at most this many values is a category.
_FEW_LEVELS = 5
# Rows within this share of every column's spread differ only as a float32 export would make them.
_NEAR = 1e-6


def are_replicates(X: Points, y: Floats) -> bool:
    """Whether rows with equal X are separate measurements, as with categories or a designed
    experiment. New rows then land on values that were seen, so holding out a whole value would
    score a task that never arises."""
    firsts, groups = copy_groups(X)
    rows_per_point = len(groups) / len(firsts)
    if rows_per_point < 2:
        return False
    spreads = column_spreads(y, np.ones(len(y)))[1]
    misses = (y - group_means(y, np.ones(len(y)), groups)[0][groups]) / np.where(
        spreads > 0, spreads, np.inf
    )
    scatter = (misses**2).mean(axis=0).max()
    points = X[firsts]
    if sparse.issparse(points):
        levels = len(np.unique(points.data))
    else:
        levels = 1 + np.count_nonzero(np.diff(np.sort(points, axis=0), axis=0), axis=0).max()
    if levels <= _FEW_LEVELS:
        return bool(rows_per_point >= 4 or scatter > _NEAR**2)
    return bool(rows_per_point >= 4 and scatter > 1e-3)


def near_copy_leaders(X: Floats, y: Floats) -> Indices:
    """For each row, the one row that stands for all that nearly equal it in both X and y."""
    both = np.hstack([X, y])
    centres, spreads = column_spreads(both, np.ones(len(both)))
    both -= centres
    both /= np.where(spreads > 0, spreads, np.inf)
    # Along a generic direction, near copies are neighbours.
    order = np.argsort(both @ np.random.default_rng(0).uniform(1, 2, both.shape[1]), kind="stable")
    starts = np.append(True, np.abs(np.diff(both[order], axis=0)).max(axis=1) > _NEAR)
    leaders = np.empty_like(order)
    leaders[order] = order[starts][np.cumsum(starts) - 1]
    return leaders
