"""Turns out-of-sample residuals into intervals that hold whatever the noise's distribution."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from .._runtime.types import Floats


@dataclass(frozen=True, eq=False)
class Calibration:
    """Held-out residuals, each over √(the function's variance there + noise)."""

    ratios: Floats  # rows × targets
    weights: Floats
    noise: Floats  # one for each target; this and the variances are for an amplitude of one

    @classmethod
    def of(
        cls, residuals: Floats, variance: Floats, weights: Floats, noise: Floats
    ) -> "Calibration":
        return cls(np.abs(residuals) / np.sqrt(np.maximum(variance, 0) + noise), weights, noise)

    def half_width(self, unit_variance: Floats, level: float) -> Floats:
        share = self.weights / self.weights.sum()
        count = 1 / (share @ share)
        # The conformal rank: a new row is one more among those seen.
        wanted = level * (1 + 1 / count)
        order = np.argsort(self.ratios, axis=0)
        ranks = (np.cumsum(share[order], axis=0) < min(wanted, 1) - 1e-9).sum(axis=0)
        factor = np.take_along_axis(self.ratios, order, axis=0)[ranks, np.arange(len(ranks))]
        if wanted > 1:
            # Too few rows to have seen this tail, so the largest is stretched as Student's t is.
            seen, asked = (stdtrit(count, (1 + p) / 2) for p in (count / (count + 1), level))
            factor = factor * asked / seen
        return factor * np.sqrt(unit_variance + self.noise)  # type: ignore[no-any-return]
