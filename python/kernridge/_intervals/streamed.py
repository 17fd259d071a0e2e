"""Held-out residuals of an approximate model, from its sums and its sample of the rows."""

from functools import reduce

import numpy as np
from scipy import sparse

from .._data.columns import Encoded
from .._data.rows import concatenate
from .._data.twins import find_twins
from .._model.posterior import FLAT_PRIOR
from .._runtime.loader import core
from .._runtime.types import Indices, Mask, Points
from .._streaming.basis import unpack
from .._streaming.featurizer import Featurizer
from .._streaming.holdout import categorical_columns, held_out_folds
from .._streaming.model import fitted_model
from .._streaming.posterior import FeaturePosterior
from .._streaming.reservoir import Reservoir
from .._streaming.solve import solve_sums
from .._streaming.sums import Sums
from .held_out import HeldOutRows

_BLURRED_TOGETHER = 5
# Every fit pays for its calibration, so it sees at most so many rows, and fewer of many targets.
_MOST_ROWS, _MOST_VALUES, _LEAST_ROWS = 3000, 100_000, 300


def calibrating_folds(reservoir: Reservoir, count: int) -> Indices:
    """Each sampled row's fold among so many, or -1 if it is not to be held out."""
    assert reservoir.folds is not None
    folds = np.minimum(reservoir.folds, count - 1)
    held = np.flatnonzero(np.isin(folds, held_out_folds(count)))
    most = int(np.clip(_MOST_VALUES // reservoir.sample.y.shape[1], _LEAST_ROWS, _MOST_ROWS))
    chosen = np.random.default_rng(0).permutation(held)[:most]
    return np.where(np.isin(np.arange(len(folds)), chosen), folds, -1)


def held_out_rows(
    featurizer: Featurizer, posterior: FeaturePosterior, reservoir: Reservoir | None
) -> HeldOutRows | None:
    """The sampled rows of each held-out fold, predicted from the sums of the others. None if there
    are no such rows, or no others."""
    if reservoir is None or reservoir.folds is None:
        return None
    triangles, size, kernel = posterior.triangles, posterior.size, featurizer.basis.kernel
    folds = calibrating_folds(reservoir, len(triangles))
    alphas = np.where(posterior.alphas > FLAT_PRIOR, posterior.alphas, 0)
    held, predictions, variances = [], [], []
    for fold in held_out_folds(len(triangles)):
        rows = reservoir.sample.take(folds == fold)
        others = unpack(reduce(np.add, triangles[:fold] + triangles[fold + 1 :]))
        if len(rows) and others[size, size] > 0:
            rest = Sums([others], posterior.rows, posterior.missed_variance)
            try:
                found = solve_sums(rest, size, alphas, posterior.fit_intercept)
            except core.ConditioningError:  # a given alpha that only just suffices for all rows
                continue
            model = fitted_model(featurizer, found, posterior.fit_intercept)
            held.append(rows)
            predictions.append(model.predict(Encoded(rows.X)))
            variances.append(model.unit_covariance(Encoded(rows.X), False) * posterior.amplitude)
    if not held:
        return None
    rows, categorical = concatenate(held), categorical_columns(kernel.columns, kernel.width)
    return HeldOutRows(
        _blurred(rows.X, categorical),
        rows.y,
        rows.weights,
        np.vstack(predictions),
        np.vstack(variances),
        posterior.amplitude * posterior.alphas,
        categorical,
        find_twins(rows.X, rows.y, rows.weights, categorical),
    )


def _blurred(X: Points, categorical: Mask) -> Points:
    """Each number becomes the mean of a few that are next to it in size. A calibration keeps
    quantiles of its inputs, which would otherwise be values of single rows."""
    if sparse.issparse(X):
        return X  # a calibration does not read it
    X = X.copy()
    for column in np.flatnonzero(~categorical):
        values = X[:, column]
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        ordered = values[order]
        bins = np.arange(len(order)) * max(1, len(order) // _BLURRED_TOGETHER) // max(1, len(order))
        means = np.bincount(bins, ordered / np.bincount(bins)[bins])
        # Equal values stay equal, whatever the order of their rows.
        values[order] = means[bins[np.searchsorted(ordered, ordered)]]
    return X
