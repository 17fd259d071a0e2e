"""Scores a trial on rows that lie far from the others: later, elsewhere, or of a new level.

A row that is left out alone has neighbours right beside it, and most models predict it about
equally well. They differ where users often ask.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .._exact.nearest import FEW_COLUMNS
from .._runtime.types import Floats, Indices
from . import settings
from .objectives.exact import Exact
from .request import Request
from .rows import Split, patches
from .table import Table
from .trials import TINY, FarFit, Trial


@dataclass(frozen=True, eq=False)
class FarRows:
    words: str  # that end "a new row ..."
    objective: Exact
    share: float  # of new rows that are taken to be of this kind, or 0 if the table gives no hint


def far_rows(table: Table, block: Indices, request: Request) -> list[FarRows]:
    """The kinds that this table's new rows may be of, unless the user has said which matters."""
    rows, found = table.rows, list[FarRows]()
    if rows.groups is not None or rows.splits is not None or len(block) < settings.LEAST_FAR_ROWS:
        return []

    def add(
        words: str,
        groups: Indices | None = None,
        splits: list[Split] | None = None,
        share: float = 0.0,
    ) -> None:
        share = settings.FAR_LABELS if request.labels else share
        own = table.with_rows(replace(rows, groups=groups, splits=splits))
        if own.rows.take(block).can_be_scored():
            found.append(FarRows(words, Exact(own, [block], request), share))

    def labelled(labels: Indices) -> Indices:
        groups = np.zeros(len(rows), np.intp)
        groups[block] = labels
        return groups

    if table.clock is not None:
        add("that lies ahead", splits=_ends(block, table.values([table.clock], block)[:, 0]))
    elif 0 < len(table.numbers) + len(table.places) <= FEW_COLUMNS:
        points = table.positions(None)[block]
        if np.bincount(clusters := _clusters(points)).max() <= len(block) / 3:
            add("between the clusters of rows", labelled(clusters), share=settings.BETWEEN_CLUSTERS)
        else:
            for label, region in enumerate(patches(points, -(-len(block) // settings.REGIONS))):
                clusters[region] = label
            add("in a gap", labelled(clusters))
    if (column := table.open_category) is not None:
        levels = np.unique(table.values([column], block)[:, 0], return_inverse=True)[1]
        add(f"of a new level of {column}", labelled(levels))
    return found


def _clusters(points: Floats) -> Indices:
    """The rows' own clusters, such as survey lines or towns, if they fall into any."""
    count = len(points)
    near = KDTree(points).query(points, settings.CLUSTER_NEIGHBOURS + 1)[1]
    links = np.ones(near.size, bool), (np.arange(count).repeat(near.shape[1]), near.ravel())
    labels: Indices = connected_components(sparse.coo_array(links, (count, count)), False)[1]
    return labels


def _ends(block: Indices, times: Floats) -> list[Split]:
    """Forecasts from several origins."""
    splits = []
    for origin in settings.ORIGINS:
        start, end = np.quantile(times, [origin, min(origin + settings.HORIZON, 1)])
        splits.append((block[times <= start], block[(times > start) & (times <= end)]))
    return splits


def with_far_errors(trial: Trial, kinds: Sequence[FarRows]) -> Trial:
    """A kind of row that is expected adds its share of error to the merit's. Any other only decides
    between models that are level at short range."""
    fits, merit, size = [], trial.merit, trial.score.size
    for kind in kinds:
        found = kind.objective.evaluate(kind.objective.reader(trial.kernel)(None), trial.alpha)
        # What rounding spoils counts as no better than the mean.
        error = float(np.nan_to_num(found.score.error.mean(), nan=1, posinf=1)) if found else 1.0
        if found:
            fits.append(FarFit(kind.words, found.score.error, found.cross_fit()))
        if kind.share:
            merit = size * float(np.logaddexp(merit / size, np.log(kind.share * error + TINY)))
        else:
            merit += (settings.FAR_ROWS + settings.FAR_SHARE * size) * float(np.log(error + TINY))
    return replace(trial, merit=merit, far=tuple(fits))
