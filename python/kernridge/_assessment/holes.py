"""Held-out residuals at every distance from the data, for maps and long series.

A row that is left out alone has neighbours right beside it, and says little of the errors in a gap.
So each is predicted a second time, without the rows in a hole around it.
"""

import numpy as np

from .._data.points import copy_groups, group_means
from .._exact.nearest import FEW_COLUMNS, NearestVariance
from .._exact.posterior import ExactPosterior
from .._intervals.held_out import HeldOutRows
from .._model.fitted import FittedModel
from .._runtime.loader import core
from .._runtime.types import Indices

# The rows in a hole are spread evenly in their logarithm, from a few up to a share of all. The
# search for neighbours passes over them, which limits their number.
_SMALLEST_HOLE, _LARGEST_SHARE, _LARGEST_HOLE = 4, 0.1, 20_000


def across_gaps(model: FittedModel, rows: Indices, units: Indices) -> HeldOutRows | None:
    """These rows twice over, predicted from the nearest of the others, with variances for an
    amplitude of one. None unless the model's own error bars come from such rows, and are tight."""
    posterior, columns = model.posterior, model.kernel.columns
    assert isinstance(posterior, ExactPosterior)
    alpha, dimensions = float(posterior.alphas[0]), int(model.kernel.used.sum())
    if posterior.y is None or dimensions > FEW_COLUMNS or np.ptp(posterior.alphas):
        return None
    bound = posterior.variance_bound(alpha)
    if not (isinstance(bound, NearestVariance) and bound.is_tight):
        return None
    others = np.setdiff1d(np.flatnonzero(posterior.weights), rows)
    firsts, copies = copy_groups(posterior.points[others])
    level = model.expansion.intercept
    y, weights = group_means(posterior.y[others] - level, posterior.weights[others], copies)
    nearest = core.NearestRows(
        model.kernel.native, posterior.points[others[firsts]], alpha / weights
    )
    sizes = np.geomspace(_SMALLEST_HOLE, min(_LARGEST_SHARE * len(y), _LARGEST_HOLE), len(rows))
    radii = (np.random.default_rng(0).permutation(sizes) / nearest.nearest) ** (1 / dimensions)
    twice = np.tile(rows, 2)
    predictions, variance = nearest.leave_out(
        posterior.points[twice], np.append(np.zeros(len(rows)), radii), y
    )
    own = model.linked_rows.take(twice)
    return HeldOutRows(
        own.X,
        own.y,
        own.weights,
        predictions + level + (model.effects.at(own.X) if model.effects else 0),
        np.repeat(variance[:, None], len(level), axis=1),
        posterior.alphas,
        None if columns is None else columns.categorical,
        np.tile(units, 2),
    )
