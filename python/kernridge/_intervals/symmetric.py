"""The calibration that version 1 model files hold: symmetric, and of one width for all noise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from .._runtime.types import Floats, Mask
from .held_out import Predicted


@dataclass(frozen=True, eq=False)
class SymmetricCalibration:
    """Held-out residuals' sizes, each over √(the function's variance there + noise)."""

    ratios: Floats  # rows × targets
    weights: Floats
    noise: Floats  # of a row of median weight; this and the ratios are for an amplitude of one
    amplitude: Floats

    def columns(self, count: int) -> Mask:
        return np.zeros(count, bool)

    def offsets(self, rows: Predicted, probabilities: Floats) -> Floats:
        noise = self.noise
        if rows.weights is not None:
            noise = noise * np.median(self.weights) / rows.weights[:, None]
        deviation = np.sqrt(rows.variance / np.where(self.amplitude > 0, self.amplitude, 1) + noise)
        factors = [np.sign(p - 0.5) * self._factor(abs(2 * p - 1)) for p in probabilities]
        return np.array(factors) * deviation[:, None]  # type: ignore[no-any-return]

    def _factor(self, level: float) -> Floats:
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
        return factor  # type: ignore[no-any-return]
