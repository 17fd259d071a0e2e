"""The record of held-out errors that a search leaves, in the terms of the user's table."""

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._intervals.held_out import Clock, HeldOutRows, find_clock
from .._runtime.types import Floats, Mask
from .._search.merit import optimism
from .._search.rows import original_rows
from .._search.tune import Tuned
from ..families import Family
from ..families._arguments import Observed


def held_out_rows(
    found: Tuned, data: Rows, categorical: Mask | None, alphas: Floats
) -> HeldOutRows:
    """In the table's order, with variances for an amplitude of one."""
    fit, rows = found.best.cross_fit, found.searched
    assert fit is not None
    chosen, place = original_rows(found.merged_row, rows.ids[fit.rows])
    own, (clock, horizons) = data.take(chosen), _forecast(found, data, categorical)
    return HeldOutRows(
        own.X,
        own.y,
        own.weights,
        found.held_out[1],
        fit.variance[place],
        alphas,
        categorical,
        found.units[chosen] if clock is None else fit.sets[place],
        clock,
        None if horizons is None else horizons[place],
    )


def _forecast(
    found: Tuned, data: Rows, categorical: Mask | None
) -> tuple[Clock | None, Floats | None]:
    """If the splits look ahead in time: the clock, and each prediction's horizon."""
    rows = found.sample
    if not rows.splits or sparse.issparse(data.X) or not data.X.size:
        return None, None
    categorical = np.zeros(rows.X.shape[1], bool) if categorical is None else categorical
    if not (clock := find_clock(rows.X, categorical, rows.splits)):
        return None, None
    column = clock[0].column
    return Clock(column, float(found.searched.X[:, column].max())), clock[1]


def far_errors(found: Tuned, family: Family, observed: Observed) -> dict[str, float]:
    """In the units of y."""
    errors = {}
    for words, (rows, eta) in found.far_held_out.items():
        misses = observed.y[rows] - family._mean(eta + observed.offsets[rows])
        shares = observed.weights[rows, None] / observed.weights[rows].sum() / misses.shape[1]
        errors[words] = float(np.hypot.reduce(np.sqrt(shares) * misses, axis=None))
    return errors


def doubt(found: Tuned) -> float:
    """The factor by which uncertainty in the kernel's parameters raises the function's variance.

    Half of the price of tuning is a real loss on new rows: the variance that their predictions owe
    to those parameters. It is spread in proportion to the variance that they have already.
    """
    best = found.best
    if best.cross_fit is None or not len(best.kernel.theta):
        return 1.0
    ridge = (best.alpha + best.kernel._noise) * float(
        np.mean(1 / found.searched.weights[best.cross_fit.rows])
    )
    variance = max(
        float(best.cross_fit.variance.mean()), ridge / best.score.rows, np.finfo(float).tiny
    )
    return 1 + (optimism(best) ** 2 - 1) / 2 * (1 + ridge / variance)
