"""The rows that a search scores on, and how they are left out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .._data.points import group_means
from .._data.repeats import are_replicates, near_copy_leaders
from .._data.rows import Rows
from .._data.unusable import is_frame
from .._runtime.types import Data, Floats, Indices

Split = tuple[Indices, Indices]

# A subsample is made of patches of at most this many neighbouring rows.
_PATCH_ROWS = 32
_HELD_OUT_SHARE = 0.2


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


def patch_order(X: Floats, spreads: Floats) -> Indices:
    """All rows, as shuffled patches of neighbours.

    Its beginning is a subsample that has the full data's spacing. A uniform one would be too sparse
    to show a short length scale, such as the days in years of hourly readings.
    """
    rng = np.random.default_rng(0)
    patches, pending = [], [np.arange(len(X))]
    while pending:
        rows = pending.pop()
        if len(rows) <= _PATCH_ROWS:
            patches.append(rows)
            continue
        probe = X[rows[:: len(rows) // 256 + 1]]
        # The jitter decides between equally wide columns, which rounding would otherwise do.
        widths = (probe - probe[0]).std(axis=0) / spreads * rng.uniform(1, 1.01, X.shape[1])
        pending += np.array_split(rows[np.argsort(X[rows, np.argmax(widths)], kind="stable")], 2)
    return np.concatenate([patches[i] for i in rng.permutation(len(patches))])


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


def merge_copies(
    X: Floats, y: Floats, weights: Floats, groups: Indices | None, splits: list[Split] | None
) -> tuple[TuningRows, Indices]:
    """Turns copies of a row into one heavier row, which is the same model and is left out whole.

    Copies that the user's groups or splits tell apart stay apart. The result is sorted, so the
    order of the input cannot matter. Also returns each row's merged row, or -1 if it has no weight.
    """
    kinds = np.zeros(len(X), np.intp) if groups is None else groups
    for split in splits or []:
        for side in split:
            kinds = 2 * kinds
            kinds[side] += 1
        kinds = np.unique(kinds, return_inverse=True)[1]
    counted = np.flatnonzero(weights)
    replicated = are_replicates(X[counted], y[counted])
    X = X + 0.0  # a copy, in which -0.0 equals 0.0
    X[counted] = X[counted[near_copy_leaders(X[counted], y[counted])]]
    counted = counted[np.lexsort([*y[counted].T, kinds[counted], *X[counted].T[::-1]])]
    keys = np.column_stack([X[counted], kinds[counted]])
    starts = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
    # Replicates stay apart, and with only one point, rows are all there is to leave out.
    starts |= replicated or starts.sum() == 1
    merged_row = np.full(len(X), -1)
    merged_row[counted] = np.cumsum(starts) - 1
    means, totals = group_means(y[counted], weights[counted], merged_row[counted])
    rows = TuningRows(X, y, weights, groups, splits, np.arange(len(X))).take(counted[starts])
    return replace(rows, y=means, weights=totals, ids=np.arange(len(totals))), merged_row
