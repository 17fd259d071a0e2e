"""What y and the held-out residuals of a Gaussian search suggest of y's family."""

import numpy as np
from scipy.special import ndtr

from .._runtime.types import Floats, Mask
from . import settings


def beyond_a_gap(values: Floats, share: float = settings.WILD_SHARE) -> Mask:
    """The values that no tail of the others accounts for, however heavy.

    In a Pareto tail, k times the logarithm of the ratio between the k-th largest value and the next
    is exponential, with one mean for all k (Rényi, 1953). The values beneath a gap estimate that
    mean (Hill, 1975). A real heavy tail has a large mean, and wild values have one large gap.
    """
    sizes = np.abs(values - np.median(values))
    ordered, none = np.sort(sizes)[::-1], np.zeros(len(sizes), bool)
    most = int(np.ceil(share * len(sizes)))
    reach = int(np.clip(2 * most, *settings.TAIL_ROWS))
    # Where most values are equal, the others are what there is to predict.
    if most < 1 or 2 * (most + reach) > len(sizes) or not ordered[len(sizes) // 2] > 0:
        return none
    logs, counts = np.log(ordered[: most + reach + 1]), np.arange(1, most + 1)
    totals = np.append(0, np.cumsum(logs))
    beneath = (totals[counts + reach] - totals[counts]) / reach - logs[counts + reach]
    gaps = logs[counts - 1] - logs[counts]
    scores = counts * gaps / np.maximum(beneath, settings.LIGHTEST_TAIL)
    # The tail's mean is itself an estimate, which makes the exponential a Lomax distribution.
    surprise = reach * np.log1p(scores / reach)
    is_gap = (surprise > np.log(settings.WILD_ODDS)) & (gaps > np.log(settings.LEAST_GAP))
    if not is_gap.any():
        return none
    wild: Mask = sizes >= ordered[is_gap.argmax()]
    wild[~wild] = beyond_a_gap(values[~wild], share - wild.mean())
    return wild


def has_two_heavy_tails(residuals: Floats) -> bool:
    """Whether a few rows, on both sides alike, hold most of the squared error. With one heavy
    tail, discounting it would move the fit off the mean."""
    centred = (residuals - np.median(residuals)) / (np.ptp(residuals) or 1)
    far = centred[np.abs(centred) > settings.FAR_OUT * np.median(np.abs(centred))]
    is_even = abs(np.sign(far).sum()) < settings.SIGNIFICANT * np.sqrt(len(far))
    is_even &= 0 < np.count_nonzero(far > 0) < len(far) <= 2 * settings.WILD_SHARE * len(centred)
    return bool(is_even and far @ far > settings.HEAVY_SHARE * centred @ centred)


def _skewness(values: Floats) -> Floats:
    """Of each column, in its standard errors."""
    centred = values - values.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        centred = centred / np.abs(centred).max(axis=0)
        return np.asarray(
            np.mean((centred / centred.std(axis=0)) ** 3, axis=0) * np.sqrt(len(values) / 6)
        )


def is_skewed(residuals: Floats) -> bool:
    return bool(abs(_skewness(residuals)) > 2 * settings.SIGNIFICANT)


def is_bounded_at_zero(y: Floats, predictions: Floats, residuals: Floats) -> bool:
    """Whether no y is negative although several should be: by the model's own errors, or, where y
    leans on zero and trails away from it, by y's spread."""
    if y.min() < 0 or not y.any(axis=0).all():
        return False
    y, predictions, residuals = (own / y.max(axis=0) for own in (y, predictions, residuals))
    spread = np.sqrt((residuals**2).sum(axis=0) / max(len(residuals), 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        by_errors = ndtr(-predictions / spread).sum(axis=0)
        by_spread = len(y) * ndtr(-y.mean(axis=0) / y.std(axis=0))
    leans = _skewness(y) > settings.SIGNIFICANT
    return bool((np.fmax(by_errors, by_spread * leans) > settings.MISSING_NEGATIVES).all())
