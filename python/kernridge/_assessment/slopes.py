"""The record of held-out errors of a model that was tuned on values and slopes."""

import numpy as np

from .._data.validation import TrainingData
from .._model.posterior import Posterior
from .._search.merit import optimism
from .._search.tune import Tuned
from .assessment import Assessment, Scores
from .record import held_out_rows


def assess_slopes(
    found: Tuned, data: TrainingData, posterior: Posterior, of_values: bool
) -> Assessment:
    """The score is that of the values if any were held out, and otherwise that of the slopes."""
    if not of_values:
        assert found.best.cross_fit is not None
        residuals = found.y_units * optimism(found.best) * found.best.cross_fit.residuals
        each = -np.mean(residuals**2, axis=0)
        return Assessment(None, Scores(float(each[0]), each, None))
    categorical = None if data.columns is None else data.columns.categorical
    held = held_out_rows(found, data, categorical, posterior.alphas)
    unweighted = np.full_like(data.y, np.nan) if len(held.y) == len(data) else None
    return Assessment(None, unweighted=unweighted, held=held, rows=found.held_out[0])
