"""What the two exact regressors do with `gradients` before they fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.columns import Uses
from .._data.frames import as_table, is_lazy
from .._data.points import dense
from .._data.slopes import read_slopes
from .._data.validation import TrainingData, training_data
from .._model.observations import Observations
from .._runtime.types import Data, Floats


@dataclass(frozen=True, eq=False)
class SlopeData:
    rows: TrainingData  # its y has NaN in each gap
    slopes: Floats
    jacobian: Floats | None

    def observations(self, noise: Floats) -> Observations:
        """`noise` has one value for each of a row's slopes."""
        return Observations.of(
            self.rows.y[:, 0], self.slopes, self.jacobian, self.rows.weights, noise
        )


def refuse_with_gradients(asked: dict[str, bool]) -> None:
    for what in (what for what, is_asked in asked.items() if is_asked):
        raise ValueError(f"A fit to gradients does not support {what}. Leave out one or the other.")


def slope_data(
    estimator: Any,
    X: Data,
    y: Data,
    sample_weight: Data,
    gradients: Data,
    jacobian: Data,
    uses: Uses | None,
) -> SlopeData:
    family, kernel = getattr(estimator, "family", "auto"), estimator.kernel
    refuse_with_gradients(
        {
            "Dask collections": is_lazy(X) or is_lazy(sample_weight),
            f"family={family!r}": str(family) not in ("auto", "gaussian", "Gaussian()"),
            "fixed_effects": getattr(estimator, "fixed_effects", None) is not None,
            "a precomputed kernel": isinstance(kernel, str) and kernel == "precomputed",
            "error_bars='nearest'": estimator.error_bars == "nearest",
        }
    )
    X = as_table("X", X)
    rows = training_data(estimator, X, np.zeros(X.shape[:1]), sample_weight, uses=uses)
    values, slopes, directions = read_slopes(X, y, gradients, jacobian)
    if rows.columns is not None and directions is None:
        # A category has no slope, and neither has a gap.
        slopes = np.where(rows.columns.categorical | np.isnan(dense(rows.X)), np.nan, slopes)
    rows = replace(rows, X=dense(rows.X), y=values[:, None], flat=np.ndim(y) < 2)
    return SlopeData(rows, slopes, directions)
