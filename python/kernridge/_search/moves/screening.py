"""What single columns show by themselves. It only proposes starts, which a score then judges."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import chdtri, ndtri

from ..._runtime.loader import core
from ..._runtime.types import Floats

# A column's smooth effect is measured on this many cosines of its ranks.
_COSINES = 6
# One column in this many tables of pure noise shows an effect.
_FALSE_ALARMS = 5
# Pairs are screened among at most this many columns, whose values are cut at this many spreads.
_MOST_PAIRED, _FAR = 2000, 3.0
# In days: a day, a week and a year.
_CALENDAR = 1.0, 7.0, 365.2425
# Fewer repeats than this are as well described by a smooth curve.
_LEAST_CYCLES = 3.0
_LEAST_CALENDAR_CYCLES = 1.5
_SHORTEST_PERIOD = 16  # times shorter than twice the usual gap
_OVERSAMPLING, _MOST_BINS = 8, 2**18
# A peak is compared with the median power of this many independent frequencies around it.
_NEIGHBOURHOOD = 41
# The logarithm of the odds against noise making a peak so high.
_LOG_ODDS = 7.0
# The median that a peak is compared with is itself uncertain by about this factor.
_MARGIN = 1.3


@dataclass(frozen=True)
class Effects:
    shares: Floats  # of y's variance, for each column
    lengths: Floats  # in the column's units, where its signal is fast; else infinite


def marginal_effects(X: Floats, y: Floats) -> Effects:
    count = len(X)
    # Ties must not keep an order that follows y.
    shuffled = np.random.default_rng(0).permutation(count)
    X, y = X[shuffled], (y - y.mean(axis=0))[shuffled, :8]
    y = y / (np.linalg.norm(y) or 1)
    order = np.argsort(X, axis=0, kind="stable")
    along = y[order]
    cosines = np.cos(np.pi * np.outer(np.arange(1, _COSINES + 1), np.arange(count) + 0.5) / count)
    smooth = (np.tensordot(cosines, along, 1) ** 2).sum(axis=(0, 2)) * 2 / count
    chance = 1 / (_FALSE_ALARMS * X.shape[1])
    shares = np.where(smooth * count > chdtri(_COSINES, chance), smooth - _COSINES / count, 0)
    shares += _by_pairs(X, y[:, 0])

    # Neighbours in a column resemble each other by the share that it explains, however fast that
    # varies (Chatterjee, A new coefficient of correlation, JASA 116, 2021).
    alike = (along[1:] * along[:-1]).sum(axis=(0, 2))
    fast = alike + (ndtri(chance) - 2) / np.sqrt(count) - 2 * smooth
    lengths = np.full(X.shape[1], np.inf)
    for column in np.flatnonzero(fast > 0):
        x, own, lag = X[order[:, column], column], along[:, column], 2
        while lag < count // 4 and np.vdot(own[lag:], own[:-lag]) > alike[column] / 2:
            lag *= 2
        gaps = x[lag:] - x[:-lag]
        lengths[column] = np.median(gaps[gaps > 0]) if gaps.any() else np.inf
        shares[column] = alike[column]
    return Effects(shares, lengths)


def _by_pairs(X: Floats, y: Floats) -> Floats:
    """The share of y, whose norm is at most one, that each column explains in a product with
    another. Two columns that matter only together show nothing alone."""
    if not 1 < X.shape[1] <= _MOST_PAIRED:
        return np.zeros(X.shape[1])
    X = np.clip(X - X.mean(axis=0), -_FAR, _FAR)
    weighted = X * y[:, None]
    scores = core.matmul(weighted.T, X) ** 2 / (core.matmul(weighted.T**2, X**2) + 1e-300)
    np.fill_diagonal(scores, 0)
    best = scores.max(axis=1)
    clear = best > chdtri(1, 2 / (_FALSE_ALARMS * X.shape[1] ** 2))
    return np.asarray(clear * best / len(X))


def cycles(
    x: Floats, y: Floats, calendar_day: float | None, is_alone: bool
) -> list[tuple[float, bool]]:
    """The periods that stand out in y's spectrum along x, strongest first, each with whether it is
    the calendar's. `calendar_day` is a day in x's units, if x is a date. Short periods are
    looked for only in a date, or in a column that `is_alone`."""
    distinct = np.unique(x)
    if len(distinct) < 8 * _LEAST_CYCLES:
        return []
    # Uneven readings can show a cycle that is shorter than their usual gap, down to their least.
    span, gaps = distinct[-1] - distinct[0], np.diff(distinct)
    spacing = (
        float(max(gaps.min(), np.median(gaps) / _SHORTEST_PERIOD))
        if calendar_day or is_alone
        else float(np.median(gaps))
    )
    x = (x - distinct[0]) / span
    y = y - np.polynomial.Legendre.fit(x, y, 3)(x)
    # Sums in fine bins make the periodogram of unevenly spaced rows one FFT.
    bins = int(min(_MOST_BINS, 4 * span / spacing))
    sums = np.bincount(np.rint(x * bins).astype(int), y)
    power = np.abs(np.fft.rfft(sums, _OVERSAMPLING * bins)) ** 2
    power = power[: int(_OVERSAMPLING * min(bins / 4, span / spacing / 2.2))]
    repeats = np.arange(len(power)) / _OVERSAMPLING
    # The power of noise is exponential, with a median of ln 2 times its mean.
    usual = median_filter(power[::_OVERSAMPLING], _NEIGHBOURHOOD, mode="mirror") / np.log(2)
    odds = power / np.maximum(np.repeat(usual, _OVERSAMPLING)[: len(power)], 1e-300)

    found: list[tuple[float, float, bool]] = []
    for days in _CALENDAR if calendar_day else ():
        count = span / (days * (calendar_day or 1))
        place = round(count * _OVERSAMPLING)
        if count >= _LEAST_CALENDAR_CYCLES and place < len(power) and odds[place] > _LOG_ODDS / 2:
            found.append((power[place], count, True))
    clear = (odds > _MARGIN * (_LOG_ODDS + np.log(repeats[-1] + 1))) & (repeats >= _LEAST_CYCLES)
    clear[1:-1] &= (power[1:-1] >= power[:-2]) & (power[1:-1] >= power[2:])
    # The side lobes of a peak have a twentieth of its power, or less.
    clear &= power > power[clear].max(initial=0) / 15
    for place in np.flatnonzero(clear[:-1]):
        before, peak, after = np.log(power[place - 1 : place + 2])
        count = (place + (before - after) / (before - 2 * peak + after) / 2) / _OVERSAMPLING
        # A harmonic of a longer cycle is already a part of it.
        if not any(
            abs(count - round(count / own) * own) < 1.5 and count < 6.5 * own for _, own, _ in found
        ):
            found.append((power[place], count, False))
    return [(float(span / count), fixed) for _, count, fixed in sorted(found, reverse=True)]
