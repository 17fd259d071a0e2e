"""What rows that lie together can teach, once a search on the merged ones has found a model."""

from dataclasses import replace

import numpy as np

from .._data.points import copy_groups, group_means
from .._data.rows import Rows
from .._runtime.types import Indices
from ..kernels import Categorical
from . import settings
from .objectives.exact import Exact
from .search import Outcome
from .table import Table
from .trials import Trial


def carry_slopes(rows: Rows, merged_row: Indices, found: Outcome) -> bool:
    """Whether the model, which saw twins as one, predicts the differences between them. They are
    then measurements of its slopes, and not copies or repeated readings."""
    sizes = np.bincount(merged_row + 1)[merged_row + 1]
    chosen = np.flatnonzero((sizes > 1) & (merged_row >= 0))
    chosen = chosen[np.argsort(merged_row[chosen], kind="stable")[: settings.SCREENED_ROWS]]
    labels, own = np.unique(merged_row[chosen], return_inverse=True)[1], rows.take(chosen)
    freedom = len(copy_groups(np.nan_to_num(own.X))[0]) - labels.max() - 1 if len(chosen) else 0
    if freedom < 2 or not isinstance(objective := found.objective, Exact):
        return False
    if (predicted := objective.predict(found.best.kernel, found.best.alpha, own.X)) is None:
        return False
    seen, expected = (
        v - group_means(v, own.weights, labels)[0][labels] for v in (own.y, predicted)
    )
    norms = np.linalg.norm(seen, axis=0) * np.linalg.norm(expected, axis=0)
    correlation = float(np.mean((seen * expected).sum(axis=0) / np.where(norms > 0, norms, np.inf)))
    gain = -freedom * np.log1p(-(min(correlation, 1 - 1e-9) ** 2))
    # They must also be more slope than noise, or their noise would be what the search fits.
    return bool(correlation > np.sqrt(0.5) and gain > 2 * np.log(settings.SLOPE_ODDS))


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
    same = Categorical(0.0, columns=[*map(table.name, read)], correlation_bounds="fixed")
    fit = best.cross_fit and replace(best.cross_fit, variance=best.cross_fit.variance + shared)
    alphas = best.alphas * max(unshared, settings.COPIES_NOISE)
    return replace(best, kernel=best.kernel + shared * same, alphas=alphas, cross_fit=fit)
