"""A sample of the training rows whose error bars can stand in for those of all, in an interval.

Fewer rows give a larger variance, and a calibration takes out what they add on average. What it
cannot restore is how the variance differs among rows. That matters only where the variance is large
beside the noise, so a sample is taken only if it leaves less than the noise.
"""

from dataclasses import replace

import numpy as np

from .._data.columns import Encoded
from .._data.points import for_core
from .._exact.posterior import ExactPosterior
from .._model.fitted import FittedModel
from .._runtime.loader import core
from .._runtime.types import Indices

# A sample holds at most this share of the rows, which is a sixteenth of the work for each interval.
_LARGEST_SHARE = 0.25
# Nor more than this many, whose error bar costs what a prediction from some 20,000 rows does.
_MOST_ROWS = 2000
# The largest size is halved this often, and the smallest that serves is taken.
_HALVINGS = 2
# The rows are chosen among this many times as many.
_CANDIDATES = 8
# The share of the held-back rows at which the variance must be below the noise.
_COVERED = 0.9
# A row of which the others leave less than this share is chosen only to make up the number.
_NEGLIGIBLE = 1e-10


def with_error_bars_from(model: FittedModel, rows: Indices) -> FittedModel:
    posterior = model.posterior
    assert isinstance(posterior, ExactPosterior)
    points, weights = posterior.points[rows], posterior.weights[rows]
    return replace(model, posterior=replace(posterior, points=points, weights=weights, y=None))


def sufficient_sample(model: FittedModel, held_back: Indices) -> Indices | None:
    """Of the rows that were not held back. None if the error bars need them all."""
    posterior = model.posterior
    assert isinstance(posterior, ExactPosterior)
    if (
        posterior.options.error_bars != "auto"
        or model.kernel.function
        or not posterior.alphas.all()
    ):
        return None
    others = np.setdiff1d(np.flatnonzero(posterior.weights), held_back)
    others = np.random.default_rng(0).permutation(others)
    most = min(int(_LARGEST_SHARE * len(others)), _MOST_ROWS)
    if posterior.size <= most:  # few features
        return None
    table = Encoded(model.encoded_rows[held_back])
    noise = posterior.alphas / posterior.weights[held_back, None]
    for size in (most >> halvings for halvings in range(_HALVINGS, -1, -1)):
        rows = _spread_out(posterior, others[: _CANDIDATES * size], size)
        variance = with_error_bars_from(model, rows).unit_covariance(table, False)
        if np.mean(variance <= noise, axis=0).min() >= _COVERED:
            return rows
    return None


def _spread_out(posterior: ExactPosterior, candidates: Indices, size: int) -> Indices:
    """By pivoted Cholesky, which favours the rows that those chosen so far explain least."""
    points, weights = for_core(posterior.points[candidates]), posterior.weights[candidates]
    pivots = core.pivoted_cholesky(posterior.kernel.native, points, weights, size, _NEGLIGIBLE, 0)[
        0
    ]
    return np.sort(np.append(candidates[pivots], np.delete(candidates, pivots))[:size])
