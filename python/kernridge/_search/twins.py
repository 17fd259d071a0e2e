"""What rows that lie together can teach, once a search on the merged ones has found a model."""

from dataclasses import replace

import numpy as np

from .._data.points import column_spreads, copy_groups, group_means
from .._data.rows import Rows
from .._runtime.types import Indices
from . import settings
from .moves.radial import same
from .table import Table
from .trials import Trial


def may_carry_slopes(rows: Rows, merged_row: Indices) -> bool:
    """Whether y differs between twins about as much as X does, as in finite differences. It would
    differ by far more between repeated readings, and not at all between copies."""
    counted = np.flatnonzero(merged_row >= 0)
    if len(counted) - merged_row.max() - 1 < settings.SLOPE_ROWS * len(counted):
        return False
    own, labels = rows.take(counted), merged_row[counted]
    moves = []
    for values in np.nan_to_num(own.X), own.y:
        apart = values - group_means(values, own.weights, labels)[0][labels]
        spreads = column_spreads(values, own.weights)[1]
        moves.append(np.linalg.norm(apart / np.where(spreads > 0, spreads, np.inf)))
    slope, is_more_than_rounding = settings.USUAL_SLOPE, moves[0] > settings.LEAST_STEP
    return bool(is_more_than_rounding and moves[0] / slope < moves[1] < moves[0] * slope)


def with_copies(rows: Rows, merged_row: Indices, table: Table, best: Trial) -> Trial:
    """Where some rows are copies of others, new rows will be too, about as often (Good, Biometrika
    40, 1953). So the noise that copies share becomes a term of the kernel, which only a copy sees.
    If most rows repeat, that is how the table was recorded, and says nothing of new ones."""
    counted = np.flatnonzero(merged_row >= 0)
    if len(counted) == merged_row.max() + 1:
        return best
    own = rows.take(counted)
    labels = copy_groups(np.column_stack([merged_row[counted], np.nan_to_num(own.X)]))[1]
    sizes = np.bincount(labels)
    noise = best.alpha * best.score.amplitude
    squares = own.weights @ (own.y - group_means(own.y, own.weights, labels)[0][labels]) ** 2
    unshared = (squares.mean() + noise) / (len(own) - len(sizes) + 1) / (noise or 1)
    shared = (1 - max(unshared, settings.COPIES_NOISE)) * best.alpha / float(np.median(own.weights))
    gain = np.mean(sizes[labels] > 1) * shared * best.score.amplitude / best.score.error.mean()
    if np.median(sizes) > 1 or not gain > settings.COPIES_GAIN:
        return best
    read = np.flatnonzero([1 < len(np.unique(column)) < len(own) for column in own.X.T]).tolist()
    kernel = best.kernel + shared * same([*map(table.name, read)])
    fit = best.cross_fit and replace(best.cross_fit, variance=best.cross_fit.variance + shared)
    alphas = best.alphas * max(unshared, settings.COPIES_NOISE)
    return replace(best, kernel=kernel, alphas=alphas, cross_fit=fit)
