"""Finds the rows that are really one row, and so must be held out together.

Twins are a cluster that is far tighter than the gap around it. No cluster counts as tighter than
the data are recorded: on a grid, or among categories, equal values are one step apart at best, as
their neighbours are. New rows land on such values, so those repeats are replicates and not twins.

The test is made twice. In X and y together it finds copies, and in X alone, repeated readings.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .._runtime.loader import core
from .._runtime.types import Floats, Indices, Mask, Points
from .points import best_storage, copy_groups
from .spacing import Axis, distinct_rows, embed

# "Far tighter": a cluster's width over the gap around it.
_TIGHT = 0.1
# A cluster with more than this share of the rows is a region of the data, which new rows visit.
_LARGEST_SHARE = 0.1
# The share of the clusters found that may be rows which fell close together by chance.
_FALSE_DISCOVERIES = 0.05
_NEIGHBOURS, _FIRST_NEIGHBOURS = 16, 4
# Neighbours may be this many times too far, which is much quicker and hides no tenfold gap.
_SEARCH_SLACK = 2.0
# Two values agree if they are within this share of their column's spread.
_AGREEMENT = 0.02
# A column recorded in steps of this share of its spread, or more, is as good as a category.
_COARSE = 0.25
# A column of few values is an id only if this share of the supposed copies have equal targets.
_EQUAL_TARGETS = 0.75

Links = tuple[Indices, Indices]


def find_twins(X: Points, y: Floats, weights: Floats, categorical: Mask) -> Indices:
    """A label for each row, from zero up, that twins share.

    X is encoded, and may hold NaN. Of the weights, only whether they are zero matters: such rows
    are not looked at, and are nobody's twins. Labels do not depend on the order of the rows,
    except among equal rows that are not twins.
    """
    counted = np.flatnonzero(weights)
    labels = np.full(len(weights), -1)
    X, y = best_storage(X), y.reshape(len(y), -1)[counted]
    if sparse.issparse(X):
        axes = [Axis.of(copy_groups(X[counted])[1].astype(float), categorical=True)]
    else:
        axes = [Axis.of(X[counted, j], bool(categorical[j])) for j in range(X.shape[1])]
    labels[counted] = _labels(axes, [Axis.of(column) for column in y.T])
    labels[weights == 0] = labels.max() + 1 + np.arange(len(labels) - len(counted))
    return labels


def _labels(axes: list[Axis], targets: list[Axis]) -> Indices:
    count = len(targets[0].codes)
    # A constant tells no rows apart, and a different level in every row joins none.
    axes = [a for a in axes if 1 < len(a.positions) < (count if a.categorical else count + 1)]
    if not axes:
        return np.arange(count)
    axes = _without_ids(axes, targets[0])
    in_x = embed(axes)
    in_both = np.hstack([in_x, embed(targets)])
    rows, row_of = distinct_rows(in_both)
    sites, site_of = distinct_rows(in_x)
    # Equal values that are met this often are levels, which new rows will have too.
    level_size = np.sqrt(len(sites))

    site_resolution = _resolution(axes, sites)
    readings = np.bincount(site_of[rows])
    repeats = (readings > 1) & (readings <= level_size)
    # Rows seldom fill all their dimensions, so two at most are credited. In X and y together it
    # is one, since replicates lie along y.
    dimension = min(len(axes), 2)
    site_links, repeated = _tight(in_x[sites], readings, repeats, site_resolution, dimension)

    copies = np.bincount(row_of)
    is_level = (site_resolution[site_of[rows]] >= _COARSE) & (copies > level_size)
    resolution = _resolution(axes + targets, rows)
    once = np.ones(len(rows), np.intp)
    row_links, copied = _tight(in_both[rows], once, (copies > 1) & ~is_level, resolution, 1)

    every = np.arange(count)
    in_copy, in_site = copied[row_of], repeated[site_of]
    components = _components(
        count,
        (rows[row_links[0]], rows[row_links[1]]),
        (sites[site_links[0]], sites[site_links[1]]),
        (every[in_copy], rows[row_of[in_copy]]),
        (every[in_site], sites[site_of[in_site]]),
    )
    # Numbered by their first rows in sorted order.
    firsts = np.unique(components[np.argsort(row_of, kind="stable")], return_index=True)[1]
    return np.argsort(np.argsort(firsts))[components]


def _resolution(axes: list[Axis], rows: Indices) -> Floats:
    finest = np.ones(len(rows))
    for axis in axes:
        np.minimum(finest, axis.resolution(rows), out=finest)
    return finest


def _without_ids(axes: list[Axis], target: Axis) -> list[Axis]:
    """Drops the columns in which copies differ, such as a row number or the name of an export.

    Copies are neighbours in y. So each column estimates their share, as how much more often it
    agrees between neighbours in y than between rows further apart. An id sees none of them.
    """
    count = len(target.codes)
    lag = max(2, round(_LARGEST_SHARE * count))
    if len(axes) < 2 or count <= lag:
        return axes
    # Equal targets go in an order that no one column decides. Nor does the order of the rows or
    # the columns, or the names of levels, as long as anything else tells the rows apart.
    keys, last_resort = np.zeros(count, np.int64), np.zeros(count)
    for j, axis in enumerate(axes):
        codes = np.bincount(axis.codes)[axis.codes] if axis.categorical else axis.codes
        keys += (1e9 * np.sin(1e3 * codes)).astype(np.int64)
        last_resort += np.sin(axis.codes * (j + 1.5) * 1e3)
    order = np.lexsort([last_resort, keys, target.codes])
    shares, errors = np.zeros(len(axes)), np.zeros(len(axes))
    for j, axis in enumerate(axes):
        if not axis.counts_rows:
            near, far = (
                float(np.mean(axis.distances(order[k:], order[:-k]) > _AGREEMENT)) for k in (1, lag)
            )
            far = max(far, 1 / count)
            shares[j], errors[j] = (
                1 - near / far,
                np.sqrt((2 * (1 - far) / far + 2 / count) / count),
            )
    middle = np.argsort(shares)[len(axes) // 2]
    if shares[middle] <= 3 * errors[middle]:
        return axes
    is_id = shares + errors < shares[middle] / 2
    # A factor of a design that hardly affects y looks the same, but leaves y not quite equal.
    if 1 - len(target.positions) / count < _EQUAL_TARGETS * shares[middle]:
        is_id &= [len(axis.positions) ** 2 > count for axis in axes]
    kept = [axis for axis, dropped in zip(axes, is_id, strict=True) if not dropped]
    # So do all other columns where categories set y. Those rows share a level, as new ones will.
    combinations = np.unique(np.column_stack([axis.codes for axis in kept]), axis=0)
    crossed = np.log([len(axis.positions) for axis in kept]).sum() <= np.log(2 * len(combinations))
    return axes if crossed and all(axis.is_even for axis in kept) else kept


def _tight(
    points: Floats, sizes: Indices, repeats: Mask, resolution: Floats, dimension: int
) -> tuple[Links, Mask]:
    """Links between the distinct points of each tight cluster, and which points are in one.

    `sizes` counts toward a cluster's share of the data. `repeats` marks the points that hold
    several rows, and so may be a cluster by themselves.
    """
    count = len(points)
    if count < 2:
        return (np.zeros(0, np.intp), np.zeros(0, np.intp)), np.zeros(count, bool)
    reach = min(_NEIGHBOURS + 1, count)
    distances, near = KDTree(points).query(points, reach, _SEARCH_SLACK, workers=core.max_threads())
    largest = max(_LARGEST_SHARE * sizes.sum(), 2)

    # Column m is the cluster of a point and its m nearest.
    ratios = np.maximum(distances[:, :-1], resolution[:, None]) / distances[:, 1:]
    possible = ratios < _TIGHT
    possible[:, 0] &= repeats
    possible[:, 1:] &= np.cumsum(sizes[near[:, :-1]], axis=1)[:, 1:] <= largest
    # Among scattered rows, m neighbours all lie within this ratio of the next one's distance with
    # probability ratio^(m·dimension). The factor m(m + 1) pays for trying every m.
    m = np.arange(1, reach - 1)
    chances = np.where(
        possible[:, 1:], np.minimum(ratios[:, 1:], 1) ** (m * dimension) * m * (m + 1), 1
    )
    believed = chances <= _discovery_threshold(chances.min(axis=1, initial=1))
    tight = np.column_stack([possible[:, 0], believed])
    widest = np.where(tight, np.arange(reach - 1), -1).max(axis=1)
    point, rank = np.nonzero(np.arange(reach) <= widest[:, None])
    leaders = _large_clusters(points, distances, near, sizes, largest, resolution)
    large = np.flatnonzero(leaders >= 0)
    links = np.append(point, large), np.append(near[point, rank], leaders[large])
    return links, np.bincount(np.concatenate(links), minlength=count) > 0


def _discovery_threshold(chances: Floats) -> float:
    """Benjamini and Hochberg (1995): the more clusters there are, the less each has to show."""
    ordered = np.sort(chances)
    passed = ordered <= _FALSE_DISCOVERIES * np.arange(1, len(ordered) + 1) / len(ordered)
    return float(ordered[passed].max(initial=0))


def _large_clusters(
    points: Floats,
    distances: Floats,
    near: Indices,
    sizes: Indices,
    largest: float,
    resolution: Floats,
) -> Indices:
    """For clusters with more points than were searched: each point's leader, or -1.

    Such a cluster is an island in the graph of neighbours that are about as closely surrounded.
    """
    reach = np.ascontiguousarray(distances[:, -1])
    alike = (reach[near] > _TIGHT * reach[:, None]) & (reach[:, None] > _TIGHT * reach[near])
    island = np.arange(len(points))
    # The nearest few join nearly all that belong together, and leave the rest few links to add.
    for ranks in np.s_[:_FIRST_NEIGHBOURS], np.s_[_FIRST_NEIGHBOURS:]:
        others = island[near[:, ranks]]
        point, rank = np.nonzero(alike[:, ranks] & (others != island[:, None]))
        island = _components(island.max() + 1, (island[point], others[point, rank]))[island]
    leaders = np.unique(island, return_index=True)[1]
    widths = resolution[leaders]
    np.maximum.at(widths, island, np.linalg.norm(points - points[leaders[island]], axis=1))
    members = np.bincount(island)
    chosen = np.flatnonzero((members > _NEIGHBOURS) & (np.bincount(island, sizes) <= largest))
    tight = np.zeros(len(leaders), bool)
    if len(chosen):
        # It is tight if a ball so many times its width holds nothing else.
        balls = points[leaders[chosen]], widths[chosen] / _TIGHT
        tight[chosen] = (
            KDTree(points).query_ball_point(*balls, return_length=True) == members[chosen]
        )
    return np.where(tight[island], leaders[island], -1)


def _components(count: int, *links: Links) -> Indices:
    ends = tuple(np.concatenate(side) for side in zip(*links, strict=True))
    graph = sparse.coo_array((np.ones(len(ends[0]), bool), ends), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)  # type: ignore[no-any-return]
