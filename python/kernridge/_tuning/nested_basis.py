"""Undoes the flattery of an approximate model's residuals, if its kernel was tuned on few rows.

As in nested.py, the tuning is repeated without a fold, and its kernel predicts every held-out row.
"""

from contextvars import Context
from dataclasses import replace

import numpy as np
from scipy import sparse

from .._data.source import EncodedSource
from .._intervals.held_out import HeldOutRows
from .._intervals.streamed import calibrating_folds, held_out_rows
from .._runtime.loader import core
from .._runtime.progress import track
from .._runtime.types import Floats
from .._streaming.featurizer import Featurizer
from .._streaming.holdout import FOLDS
from .._streaming.model import fitted_model
from .._streaming.posterior import FeaturePosterior
from .._streaming.reservoir import Reservoir
from .._streaming.settling import Recipe
from .._streaming.solve import exact_sums, solve_sums
from ..kernels._gaps import with_gaps_filled
from .flattery import Repeat, without_flattery

# Tuning is repeated for every fold up to the first number of rows, and for none from the second.
_ROWS_FOR_ALL_FOLDS, _ROWS_FOR_NO_FOLD = 100, 1000


def unflattered(
    held: HeldOutRows,
    featurizer: Featurizer,
    posterior: FeaturePosterior,
    reservoir: Reservoir,
    recipe: Recipe,
    alphas: Floats | None,
) -> HeldOutRows:
    """`held` are the model's own held-out rows, and `alphas` those that the user gave."""
    sample, count = reservoir.sample, len(posterior.triangles)
    if reservoir.forgotten_rows:  # they had their say in the kernel, and cannot be searched again
        return held
    ends = np.log([_ROWS_FOR_ALL_FOLDS, _ROWS_FOR_NO_FOLD])
    wanted = int(np.ceil(np.interp(np.log(posterior.rows), ends, [FOLDS, 0])))
    assert reservoir.folds is not None
    folds = np.minimum(reservoir.folds, count - 1)
    held_folds = np.sort(folds[calibrating_folds(reservoir, count) >= 0])
    if not wanted or len(held_folds) != len(held.y):
        return held

    def tuned_without(fold: int) -> Repeat | None:
        rest, seed = sample.take(folds != fold), reservoir.seed
        try:
            kernel = recipe.kernels.kernel(rest, featurizer.basis.kernel.columns, len(rest), seed)
            if not sparse.issparse(sample.X) and np.isnan(sample.X).any():
                kernel = with_gaps_filled(kernel, sample.X)
            own = replace(featurizer, basis=recipe.rule.basis(kernel, sample, seed))
            sums = exact_sums(EncodedSource(sample), own, count, alphas, recipe.memory_limit)
            others = replace(sums, grams=[g * (k != fold) for k, g in enumerate(sums.grams)])
            found = solve_sums(others, len(own.basis), alphas, recipe.fit_intercept)
        except core.ConditioningError:
            return None
        model = fitted_model(own, replace(found, sums=sums), recipe.fit_intercept)
        assert isinstance(model.posterior, FeaturePosterior)
        again = held_out_rows(own, model.posterior, reservoir)
        if again is None or not np.array_equal(again.y, held.y):
            return None
        return Repeat(again.predictions, held_folds == fold, held_folds != fold)

    # A search takes the whole progress bar, so these are run where they cannot see it.
    steps = track(np.unique(held_folds)[:wanted].tolist(), "repeating the search")
    repeats = [repeat for fold in steps if (repeat := Context().run(tuned_without, fold))]
    if not repeats:
        return held
    deviation = np.sqrt(np.maximum(held.variance, 0) + held.noise / held.weights[:, None])
    units = len(held.y) if held.groups is None else len(np.unique(held.groups))
    found = without_flattery(held.y, held.predictions, deviation, repeats, units)
    y = held.y + (found.flattery - 1) * (held.y - found.predictions)
    return replace(held, y=y, predictions=found.predictions, margin=found.margin)
