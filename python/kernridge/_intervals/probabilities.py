"""Class probabilities from the scores of a regression on indicators of ±1.

Least squares makes s = (score + 1) / 2 an estimate of a class's probability, but one that strays
outside [0, 1] and is shrunk towards the mean. So the logit of a class is taken to be

    a·s + c·log softplus(s / τ) + b.

With a = 0, c = 1 and a small τ that is s itself, cut off softly at zero, which suits classes that
overlap. With c = 0 it is the logistic curve of Platt ("Probabilistic outputs for support vector
machines", 1999), which suits classes that are well apart. The classes share a, c and τ, each has
its own b, and all are fitted to held-out scores by maximum likelihood.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from .._runtime.types import Floats

# a, c and log τ. The prior is centred on taking s as the probability, and its widths, like that of
# each b, matter only for a few rows.
_PRIOR_MEAN, _PRIOR_WIDTH = np.array([0.0, 1.0, np.log(0.1)]), np.array([10.0, 2.0, 1.0])
_OFFSET_WIDTH = 1.0
# A positive a keeps the order of the scores. Below that τ the soft cut-off is a hard one.
_BOUNDS = [(1e-3, None), (0.0, None), (np.log(0.005), 0.0)]
# Below this, softplus(x) is exp(x) to rounding.
DEEP_TAIL = -36.0


def _log_softplus(x: Floats) -> tuple[Floats, Floats]:
    """Its value and its slope."""
    clipped = np.maximum(x, DEEP_TAIL)
    softplus = np.logaddexp(0, clipped)
    return np.log(softplus) + (x - clipped), expit(clipped) / softplus


def _shares(scores: Floats) -> Floats:
    """A single column stands for the second of two classes."""
    return (1 + (np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores)) / 2


@dataclass(frozen=True, eq=False)
class Link:
    """For one choice among classes."""

    shape: Floats  # a, c and log τ
    offsets: Floats  # b

    def logits(self, scores: Floats) -> Floats:
        """rows × classes, from rows × indicators."""
        slope, weight, log_softness = self.shape
        shares = _shares(scores)
        curve = _log_softplus(shares * np.exp(-log_softness))[0]
        return slope * shares + weight * curve + self.offsets  # type: ignore[no-any-return]

    @classmethod
    def fit(cls, scores: Floats, indicators: Floats, weights: Floats) -> Self:
        """The sum of the weights is the number of rows that they are worth."""
        shares, truth = _shares(scores), _shares(indicators)
        classes = shares.shape[1]
        total = weights.sum()
        # As in Platt's method, one imagined error keeps rows that are all right from giving
        # certainty.
        wanted = weights[:, None] * (total * truth + 1 / classes) / (total + 1)
        mean = np.append(_PRIOR_MEAN, np.zeros(classes))
        width = np.append(_PRIOR_WIDTH, np.full(classes, _OFFSET_WIDTH))

        def loss(values: Floats) -> tuple[float, Floats]:
            (slope, weight, log_softness), offsets = values[:3], values[3:]
            stretched = shares * np.exp(-log_softness)
            curve, curve_slope = _log_softplus(stretched)
            logs = log_softmax(slope * shares + weight * curve + offsets, axis=1)
            excess = weights[:, None] * np.exp(logs) - wanted
            by_shape = [
                np.sum(excess * d) for d in (shares, curve, -weight * curve_slope * stretched)
            ]
            strain = (values - mean) / width
            gradient = np.append(by_shape, excess.sum(axis=0)) + strain / width
            return (strain @ strain / 2 - np.sum(wanted * logs)) / total, gradient / total

        bounds = _BOUNDS + [(None, None)] * classes
        options = {"ftol": 1e-15, "gtol": 1e-10}
        best = minimize(loss, mean, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        return cls(best[:3], best[3:])
