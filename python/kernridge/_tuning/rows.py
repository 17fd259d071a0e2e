"""The rows that a search scores on, and how they are left out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .._data.points import copy_groups, group_means
from .._data.rows import Rows
from .._data.unusable import is_frame
from .._runtime.types import Data, Floats, Indices

Split = tuple[Indices, Indices]

_HELD_OUT_SHARE = 0.2
# Beyond this many spreads a value has no more say in the direction of a cut.
_FAR = 30.0
# More columns than this are sorted as one key of bytes, which is quicker.
_SORTED_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class TuningRows(Rows):
    """Scored on `splits` if there are any, or else by leaving out each group, or else each row."""

    groups: Indices | None
    splits: list[Split] | None
    ids: Indices  # each row's place among all the merged rows

    def take(self, chosen: Indices) -> "TuningRows":
        splits = None
        if self.splits is not None:
            parts = [[np.flatnonzero(np.isin(chosen, side)) for side in s] for s in self.splits]
            splits = [(train, test) for train, test in parts if len(train) and len(test)]
        groups = None if self.groups is None else self.groups[chosen]
        return TuningRows(
            self.X[chosen], self.y[chosen], self.weights[chosen], groups, splits, self.ids[chosen]
        )

    def can_be_scored(self) -> bool:
        if self.splits is not None:
            return bool(self.splits)
        return len(self) > 1 and (self.groups is None or self.groups.min() < self.groups.max())

    def sample(self, order: Indices, count: int) -> "TuningRows":
        """The first rows in this order, with others added if those leave nothing to hold out."""
        if count >= len(self):
            return self
        sample = self.take(np.sort(order[:count]))
        if sample.can_be_scored():
            return sample
        others = np.flatnonzero(~np.isin(np.asarray(self.groups), np.asarray(sample.groups)))
        sides = self.splits[-1] if self.splits else [others]
        extra = [order[np.isin(order, side)][: count // 4] for side in sides]
        return self.take(np.unique(np.concatenate([order[: count // 2], *extra])))

    def with_held_out_rows(self) -> "TuningRows":
        """One split that holds out a fifth of the rows, or of the groups."""
        if self.splits is not None:
            return self
        labels = np.arange(len(self)) if self.groups is None else self.groups
        units = np.random.default_rng(0).permutation(np.unique(labels))
        held = np.isin(labels, units[: max(1, round(_HELD_OUT_SHARE * len(units)))])
        return replace(self, splits=[(np.flatnonzero(~held), np.flatnonzero(held))])


def patches(points: Floats, most: int) -> list[Indices]:
    """All rows, as shuffled patches of at most so many neighbours.

    The first few are a sample that has the full data's spacing. A uniform one would be too sparse
    to show a short length scale, such as the days in years of hourly readings.
    """
    rng = np.random.default_rng(0)
    found, pending = [], [np.arange(len(points))]
    while pending:
        rows = pending.pop()
        if len(rows) <= most:
            found.append(rows)
            continue
        # Each cut is across the longest axis of a few rows, as two steps of the power method find
        # it, so that correlated columns are cut along their common direction.
        probe = points[rows[:: len(rows) // 64 + 1]]
        probe = np.clip(probe - np.median(probe, axis=0), -_FAR, _FAR)
        axis = rng.standard_normal(len(probe)) @ probe
        axis = (probe @ axis) @ probe
        ordered, count = rows[np.argsort(points[rows] @ axis, kind="stable")], -(-len(rows) // most)
        pending += np.split(ordered, [len(rows) * (count // 2) // count])
    return [found[i] for i in rng.permutation(len(found))]


def group_labels(groups: Data, rows: int) -> Indices:
    labels = np.asarray(groups)
    if is_frame(groups) or labels.shape != (rows,):
        raise ValueError(f"groups must be 1D with {rows} labels, but its shape is {labels.shape}.")
    try:
        if (labels != labels).any():
            raise TypeError
        return np.unique(labels, return_inverse=True)[1]
    except TypeError:
        raise ValueError(
            "groups has missing or mixed labels. Give every row one of one type."
        ) from None


def user_splits(cv: Any, X: Floats, y: Floats, groups: Data) -> list[Split]:
    every = np.arange(len(X))
    return [(every[train], every[test]) for train, test in check_cv(cv).split(X, y, groups)]


def merge_twins(
    rows: Rows, twins: Indices, groups: Indices | None, splits: list[Split] | None
) -> tuple[TuningRows, Indices]:
    """Turns twins into one heavier row, which is all but the same model and is left out whole.

    Twins that the user's groups or splits tell apart stay apart. The result is sorted, so the order
    of the input cannot matter. Also returns each row's merged row, or -1 if it has no weight.
    """
    kinds = np.zeros(len(rows), np.intp) if groups is None else groups
    for split in splits or []:
        for side in split:
            kinds = 2 * kinds
            kinds[side] += 1
        kinds = np.unique(kinds, return_inverse=True)[1]
    counted = np.flatnonzero(rows.weights)
    X, y = rows.X[counted], rows.y[counted]
    keys = X.T[::-1] if X.shape[1] <= _SORTED_COLUMNS else [copy_groups(X)[1]]
    counted = counted[np.lexsort([rows.weights[counted], *y.T, kinds[counted], *keys])]
    pairs = twins[counted] * (kinds.max() + 1) + kinds[counted]
    # With only one cluster, rows are all there is to leave out.
    pairs = pairs if np.ptp(pairs) else np.arange(len(counted))
    _, firsts, labels = np.unique(pairs, return_index=True, return_inverse=True)
    merged_row = np.full(len(rows), -1)
    merged_row[counted] = np.argsort(np.argsort(firsts))[labels]
    means, totals = group_means(rows.y[counted], rows.weights[counted], merged_row[counted])
    every = TuningRows(rows.X, rows.y, rows.weights, groups, splits, np.arange(len(rows)))
    merged = every.take(counted[np.sort(firsts)])
    return replace(merged, y=means, weights=totals, ids=np.arange(len(totals))), merged_row


def original_rows(merged_row: Indices, held: Indices) -> tuple[Indices, Indices]:
    """The original rows of these merged ones, in order, and for each its place among them."""
    order = np.argsort(held, kind="stable")
    starts, ends = (np.searchsorted(held[order], merged_row, side) for side in ("left", "right"))
    rows = np.repeat(np.arange(len(merged_row)), ends - starts)
    within = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return rows, order[starts[rows] + within]
