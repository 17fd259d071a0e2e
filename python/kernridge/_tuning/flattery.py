"""Joins the predictions of repeated searches into one set with the errors of the final model."""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Floats, Mask

# A search can fit by chance only what is unexplained, and the less so the more units it has. Call
# that share over that number its luck. Then luck alone may shrink its errors by a factor of
# exp(_MOST_GAIN × luck), and the errors of four searches on the same rows understate those of a
# fifth by _MARGIN × luck. Both were set on simulations of 15 to 100 rows, as in bench/intervals.py.
_MOST_GAIN, _MARGIN = 80.0, 6.0
_LEAST_UNEXPLAINED = 0.1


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
    before, (measured, expected) = precision * np.abs(y - seen), np.zeros((2, y.shape[1]))
    for repeat in repeats:
        after, fold = precision * np.abs(y - repeat.predictions), repeat.unseen
        worse = _ratio(after[repeat.tuned_on].sum(axis=0), before[repeat.tuned_on].sum(axis=0))
        measured += after[fold].sum(axis=0)
        expected += worse * before[fold].sum(axis=0)
        # What is worse than luck explains is a failure of a search with fewer rows, and says
        # nothing of the final model.
        allowed = np.exp(_MOST_GAIN * unexplained / units)
        # Nor is a search on the first stretch of a series the final one: it may not have seen a
        # season twice. Its failure counts in proportion to its length, on a logarithmic scale.
        failure = _ratio(after[fold].sum(axis=0), before[fold].sum(axis=0))
        discount = np.maximum(np.maximum(worse / allowed, failure ** (1 - repeat.length)), 1)
        predictions[fold] = (seen + (predictions - seen) / discount)[fold]
    flattery = np.where(searched[:, None], 1, np.maximum(_ratio(measured, expected), 1))
    return Unflattered(predictions, flattery, 1 + _MARGIN * unexplained / len(y))


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.ones_like(above), where=below > 0)
