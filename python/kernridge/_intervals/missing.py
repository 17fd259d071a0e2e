"""Widens the quantiles of a row that lacks some of its values."""

import numpy as np
from scipy.special import ndtri

from .._runtime.types import Floats
from .held_out import ErrorModel, Predicted


def offsets_with_gaps(
    errors: ErrorModel, rows: Predicted, probabilities: Floats, variance: Floats
) -> Floats:
    """The `variance` that gaps bring is apart from the errors that were calibrated, so it is added
    in quadrature afterwards, and not scaled as they are."""
    offsets = errors.offsets(rows, probabilities)
    if not variance.any():
        return offsets
    median = errors.offsets(rows, np.array([0.5]))
    added = ndtri(probabilities)[:, None] * np.sqrt(variance)[:, None]
    wider = median + np.copysign(np.hypot(offsets - median, added), added)
    return np.where(variance[:, None] > 0, wider, offsets)
