"""The rows that a search scores on, and how they are left out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .._data.points import group_means
from .._data.rows import Rows
from .._data.unusable import is_frame
from .._exact.system import group_members
from .._runtime.types import Data, Floats, Indices, Mask

Split = tuple[Indices, Indices]

# Beyond this many spreads a value has no more say in the direction of a cut.
_FAR = 30.0
# An odd number whose multiples look random: 2⁶⁴ over the golden ratio.
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class LeftOutSets:
    """Sets of equally many rows, each of which is left out of the fit in its turn."""

    rows: Indices  # sets × rows
    tested: Mask  # likewise. A forecast leaves out all later rows, and tests only the next few.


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

    @cached_property
    def left_out_sets(self) -> list[LeftOutSets]:
        every = np.arange(len(self))
        if self.splits is None:
            each = [every[:, None]] if self.groups is None else group_members(self.groups)
            return [LeftOutSets(rows, np.ones(rows.shape, bool)) for rows in each]
        unseen = [(np.setdiff1d(every, train), test) for train, test in self.splits]
        return [LeftOutSets(rows[None], np.isin(rows, test)[None]) for rows, test in unseen]

    def can_be_scored(self) -> bool:
        if self.splits is not None:
            return bool(self.splits)
        return len(self) > 1 and (self.groups is None or self.groups.min() < self.groups.max())

    def require_something_to_hold_out(self) -> None:
        if not self.can_be_scored():
            raise ValueError(
                "Tuning needs something to hold out, but there is only 1 sample or group with any "
                "weight, or cv gives no split with rows on both sides. Use KernelRidge."
            )

    def sample(self, order: Indices, count: int) -> Indices:
        """The first rows in this order, with others added if those leave nothing to hold out."""
        if (sample := self.take(chosen := np.sort(order[:count]))).can_be_scored():
            return chosen
        others = np.flatnonzero(~np.isin(np.asarray(self.groups), np.asarray(sample.groups)))
        sides = self.splits[-1] if self.splits else [others]
        extra = [order[np.isin(order, side)][: count // 4] for side in sides]
        return np.unique(np.concatenate([order[: count // 2], *extra]))


def design_effect(y: Floats, sets: Indices) -> float:
    """How many rows are worth one independent row, as far as y shows it: the variance of a sum over
    a set, over that of as many independent rows (Kish, Survey Sampling, 1965)."""
    if sets[-1] + 1 == len(sets) or not (centred := y - y.mean()).any():
        return 1.0
    count = sets[-1] + 1
    between = (np.bincount(sets, centred) ** 2).sum() * count / max(count - 1, 1)
    return max(float(between / (centred @ centred)), 1.0)


def patches(points: Floats, most: int) -> list[Indices]:
    """All rows, as shuffled patches of at most so many neighbours.

    The first few are a sample that has the full data's spacing. A uniform one would be too sparse
    to show a short length scale, such as the days in years of hourly readings.
    """
    rng = np.random.default_rng(0)
    found, pending = [], [rng.permutation(len(points))]
    if points.shape[1] == 1:  # all cuts are across the same axis
        rows = pending.pop()
        found = np.array_split(
            rows[np.argsort(points[rows, 0], kind="stable")], -(-len(rows) // most)
        )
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
    rows: Rows,
    categorical: Mask,
    twins: Indices,
    groups: Indices | None,
    splits: list[Split] | None,
) -> tuple[TuningRows, Indices]:
    """Turns twins into one heavier row, which is all but the same model and is left out whole.

    Twins that the user's groups or splits tell apart stay apart. The result is sorted by y, so the
    order of the input cannot matter. Also returns each row's merged row, or -1 if it has no weight.
    """
    kinds = np.zeros(len(rows), np.intp) if groups is None else groups
    for split in splits or []:
        for side in split:
            kinds = 2 * kinds
            kinds[side] += 1
        kinds = np.unique(kinds, return_inverse=True)[1]
    counted = np.flatnonzero(rows.weights)
    X, y = rows.X[counted], rows.y[counted]
    keys = [rows.weights[counted], kinds[counted], _signatures(X, categorical, y), *y.T]
    counted = counted[np.lexsort(keys)]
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


def _signatures(X: Floats, categorical: Mask, y: Floats) -> Indices:
    """A whole number for each row, to sort those of equal y by. It does not depend on the order of
    the columns, on their units, or on the names of levels."""
    ranks, total = np.unique(y[:, 0], return_inverse=True)[1], np.zeros(len(y), np.uint64)
    for column, is_category in (
        zip(X.T, categorical, strict=True) if ranks.max() + 1 < len(y) else []
    ):
        codes = np.unique(column, return_inverse=True)[1]
        # What marks a value is the targets of its rows, and for a number its rank.
        marks = np.bincount(codes, ranks + len(y)).astype(np.uint64)[codes]
        marks += np.uint64(not is_category) * codes.astype(np.uint64) * np.uint64(2**40)
        total += (marks * _SCRAMBLER ^ marks >> np.uint64(29)) ** np.uint64(3)
    return total  # type: ignore[return-value]


def original_rows(merged_row: Indices, held: Indices) -> tuple[Indices, Indices]:
    """The original rows of these merged ones, in order, and for each its place among them."""
    order = np.argsort(held, kind="stable")
    starts, ends = (np.searchsorted(held[order], merged_row, side) for side in ("left", "right"))
    rows = np.repeat(np.arange(len(merged_row)), ends - starts)
    within = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return rows, order[starts[rows] + within]
