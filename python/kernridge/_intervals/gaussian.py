"""The quantiles of a new observation if the Gaussian process is taken at its word."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from .._runtime.types import Floats, Mask
from .held_out import Predicted


@dataclass(frozen=True, eq=False)
class GaussianErrors:
    noise: Floats  # for each target, the variance of a row of weight one

    def columns(self, count: int) -> Mask:
        return np.zeros(count, bool)

    def offsets(self, rows: Predicted, probabilities: Floats) -> Floats:
        noise = self.noise if rows.weights is None else self.noise / rows.weights[:, None]
        return ndtri(probabilities)[:, None] * np.sqrt(rows.variance + noise)[:, None]  # type: ignore[no-any-return]
