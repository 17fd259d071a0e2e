"""Held-out residuals of an approximate model, from its sums and its sample of the rows."""

from dataclasses import replace

import numpy as np

from .._data.rows import concatenate
from .._data.twins import find_twins
from .._runtime.types import Data, Points
from .._streaming.featurizer import Featurizer
from .._streaming.holdout import categorical_columns, held_out_folds
from .._streaming.model import fitted_model
from .._streaming.posterior import FLAT_PRIOR, FeaturePosterior
from .._streaming.reservoir import Reservoir
from .._streaming.solve import solve_sums
from ..kernels._settled import Kernel
from .held_out import HeldOutRows


class _TakingEncodedRows(Kernel):
    def encode(self, name: str, table: Data) -> Points:
        return table


def held_out_rows(
    featurizer: Featurizer, posterior: FeaturePosterior, reservoir: Reservoir | None
) -> HeldOutRows | None:
    """The sampled rows of each held-out fold, predicted from the sums of the others. None if there
    are no such rows, or no others."""
    if reservoir is None or reservoir.folds is None:
        return None
    sums, size, kernel = posterior.sums(), posterior.size, featurizer.basis.kernel
    folds = np.minimum(reservoir.folds, len(sums.grams) - 1)
    alphas = np.where(posterior.alphas > FLAT_PRIOR, posterior.alphas, 0)
    held, predictions, variances = [], [], []
    for fold in held_out_folds(len(sums.grams)):
        rows, others = reservoir.sample.take(folds == fold), sums.total(without=fold)
        if len(rows) and others[size, size] > 0:
            found = solve_sums(replace(sums, grams=[others]), size, alphas, posterior.fit_intercept)
            model = fitted_model(featurizer, found, posterior.fit_intercept)
            if kernel.columns is not None:
                model = replace(model, kernel=_TakingEncodedRows(**kernel.__getstate__()))
            held.append(rows)
            predictions.append(model.predict(rows.X))
            variances.append(model.unit_covariance(rows.X, False) * posterior.amplitude)
    if not held:
        return None
    rows, categorical = concatenate(held), categorical_columns(kernel.columns, kernel.width)
    return HeldOutRows(
        rows.X,
        rows.y,
        rows.weights,
        np.vstack(predictions),
        np.vstack(variances),
        posterior.amplitude * posterior.alphas,
        categorical,
        find_twins(rows.X, rows.y, rows.weights, categorical),
    )
