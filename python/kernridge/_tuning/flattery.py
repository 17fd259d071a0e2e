"""Joins the predictions of repeated searches into one set with the errors of the final model."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from .._runtime.types import Floats, Mask

# A search can fit by chance only what is unexplained, and the less so the more units it has. Call
# that share over that number its luck. Then luck alone may shrink its errors by a factor of
# exp(_MOST_GAIN × luck), and the errors of four searches on the same rows understate those of a
# fifth by _MARGIN × luck. Both were set on simulations of 15 to 100 rows, as in bench/intervals.py.
_MOST_GAIN, _MARGIN = 80.0, 6.0
_LEAST_UNEXPLAINED = 0.1
# Flattery is measured between these quantiles of the errors' sizes.
_BANDS = np.array([[0.2, 0.65], [0.65, 0.9], [0.9, 1]])


@dataclass(frozen=True, eq=False)
class Repeat:
    predictions: Floats  # of every held-out row, with the kernel that this search found
    unseen: Mask  # its fold
    tuned_on: Mask
    length: float = 1.0  # the rows that it had, as a share of those of the fullest repeat


@dataclass(frozen=True, eq=False)
class Unflattered:
    predictions: Floats
    flattery: Floats  # likewise: the factor by which each residual is still too small
    margin: Floats  # for each target, a further factor for intervals


def without_flattery(
    y: Floats, seen: Floats, deviation: Floats, repeats: list[Repeat], units: int
) -> Unflattered:
    """`seen` are the chosen kernel's held-out predictions, with that standard deviation.

    Each repeat is compared with the chosen kernel twice. On the rows that both were tuned on, the
    ratio of their errors says which is the better kernel. On its fold the ratio is that times the
    flattery, which is how flattery is known for the folds that were not searched.
    """
    predictions, searched = seen.copy(), np.zeros(len(y), bool)
    for repeat in repeats:
        predictions[repeat.unseen] = repeat.predictions[repeat.unseen]
        searched |= repeat.unseen
    spread = np.abs(y - np.median(y, axis=0)).sum(axis=0)
    unexplained = np.clip(
        _ratio(np.abs(y - predictions).sum(axis=0), spread), _LEAST_UNEXPLAINED, 1
    )

    precision = np.divide(1, deviation, out=np.zeros_like(y), where=deviation > 0)
    before, afters = precision * np.abs(y - seen), []
    luck, shortfall = np.exp(_MOST_GAIN * unexplained / units), np.ones_like(y)
    for repeat in repeats:
        after, fold = precision * np.abs(y - repeat.predictions), repeat.unseen
        worse, failure = (
            _ratio(after[rows].sum(axis=0), before[rows].sum(axis=0))
            for rows in (repeat.tuned_on, fold)
        )
        # What is worse than luck explains is a failure of a search with fewer rows, and says
        # nothing of the final model.
        discount = np.maximum(worse / luck, 1)
        # Nor is a search on the first stretch of a series the final one: it may not have seen a
        # season twice. Its failure counts in proportion to its length, on a logarithmic scale.
        discount = np.maximum(discount, failure ** (1 - repeat.length))
        predictions[fold] = (seen + (predictions - seen) / discount)[fold]
        # Likewise, a repeat that is better than luck explains has found what the final one missed.
        shortfall[fold] = np.maximum(_ratio(1 / luck, worse), 1)
        afters.append(after)
    flattery = np.where(searched[:, None], shortfall, _flattery(before, afters, repeats))
    return Unflattered(predictions, flattery, 1 + _MARGIN * unexplained / len(y))


def _flattery(before: Floats, afters: list[Floats], repeats: list[Repeat]) -> Floats:
    """For each error, by its rank: a search works hardest on the largest."""
    measured, expected = np.zeros((2, len(_BANDS), before.shape[1]))
    for after, repeat in zip(afters, repeats, strict=True):
        worse = _ratio(_band_sums(after[repeat.tuned_on]), _band_sums(before[repeat.tuned_on]))
        measured += _band_sums(after[repeat.unseen])
        expected += worse * _band_sums(before[repeat.unseen])
    factors, ranks = (
        np.maximum(_ratio(measured, expected), 1),
        rankdata(before, axis=0) / len(before),
    )
    each = zip(ranks.T, factors.T, strict=True)
    return np.column_stack([np.interp(own, _BANDS.mean(axis=1), factor) for own, factor in each])


def _band_sums(sizes: Floats) -> Floats:
    """bands × targets. A value on the edge of a band counts in part."""
    starts, ends = _BANDS.T[:, :, None] * len(sizes) - np.arange(len(sizes))
    return (np.clip(ends, 0, 1) - np.clip(starts, 0, 1)) @ np.sort(sizes, axis=0)  # type: ignore[no-any-return]


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.ones_like(above), where=below > 0)
