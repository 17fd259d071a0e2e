"""Pulls in values that lie far beyond the rest, so that they do not steer a search."""

import numpy as np

from .._runtime.types import Floats

# Only this share of the values at each end can be wild. More than that are a part of the data.
_TAIL_SHARE = 0.1
# A gap between neighbouring values may be this multiple of the distance to it from the median.
# Even a tail as heavy as a log-normal's seldom has a wider one.
_WIDEST_GAP = 2.0


def tamed(values: Floats) -> Floats:
    """Each column with the wide gaps in its tails narrowed. The order of its values is kept, and
    the result changes continuously with them."""
    count = len(values)
    tail, result = min(int(np.ceil(_TAIL_SHARE * count)), (count - 4) // 2), values
    if tail < 1:
        return values
    ordered = np.sort(values, axis=0)
    middle, bulk = ordered[count // 2], (ordered[-1 - tail] - ordered[tail]) / 2
    for sign, run in (1, ordered[-1 - tail :]), (-1, ordered[tail::-1]):
        reach, gaps = np.maximum(sign * (run[:-1] - middle), bulk), sign * np.diff(run, axis=0)
        # With no spread inside a gap, as in a rare flag, there is nothing to measure it by.
        for column in np.flatnonzero(((gaps > _WIDEST_GAP * reach) & (reach > 0)).any(axis=0)):
            moved = [sign * (run[0, column] - middle[column])]
            for gap in gaps[:, column]:
                inside = max(moved[-1], bulk[column])
                moved.append(moved[-1] + (min(gap, _WIDEST_GAP * inside) if inside else gap))
            result = values.copy() if result is values else result
            outer = np.flatnonzero(sign * (values[:, column] - run[0, column]) > 0)
            place = np.searchsorted(sign * run[:, column], sign * values[outer, column])
            result[outer, column] = middle[column] + sign * np.array(moved)[place]
    return result


def believed(y: Floats, tame: Floats, predicted: Floats) -> Floats:
    """y with its far values restored in so far as other rows predict them. Half is proof enough,
    since a ridge shrinks every prediction."""
    excess = y - tame
    explained = np.divide(predicted - tame, excess, out=np.zeros_like(y), where=excess != 0)
    return tame + np.clip(2 * explained, 0, 1) * excess  # type: ignore[no-any-return]
