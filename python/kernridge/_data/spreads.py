"""The sizes of columns, which a few far values, such as 9999999 for "unknown", do not set."""

import numpy as np

from .._runtime.types import Floats
from .points import column_spreads

# Only this share of the values at each end can be far. More than that are a part of the data.
_TAIL_SHARE = 0.1
# A gap between neighbouring values may be this multiple of the distance to it from the median.
# Even a tail as heavy as a log-normal's seldom has a wider one.
_WIDEST_GAP = 2.0


def robust_spreads(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column's median, standard deviation and range."""
    bulk = with_narrow_gaps(values)
    return np.median(values, axis=0), column_spreads(bulk, weights)[1], np.ptp(bulk, axis=0)


def with_narrow_gaps(values: Floats) -> Floats:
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
