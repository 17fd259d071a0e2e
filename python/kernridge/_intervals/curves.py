"""A sum of one curve for each input, in which an input that shows nothing gets a flat one.

Each curve is piecewise linear between quantiles of its input, with a Gaussian prior whose variance
is chosen by the evidence (MacKay, "Bayesian interpolation", 1992).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from .._runtime.loader import core
from .._runtime.types import Floats

# Closer together in the tails, where spreads change most.
_KNOT_QUANTILES = np.array([0.005, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.995])
# The commonest levels of a category get an effect each.
_MOST_LEVELS = 20
# The prior variance of a curve's bends, beside a variance of one for its trend.
_BENDS = 0.3
_FIRST_VARIANCE = 0.05
# The curves hardly move after this many steps, and any curves give valid intervals.
_STEPS = 12
# A size counts as at most this many times the mean, so that one wild row bends nothing.
WILD = 6.0
# Gaussian errors have 0.57. Far less means that there are too few rows to tell.
_LEAST_DISPERSION = 0.2
_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Curve:
    """Level beyond its last knots. A category has no value between them."""

    knots: Floats
    values: Floats  # at each knot, and last where the input is missing
    categorical: bool

    @classmethod
    def flat(cls, x: Floats, categorical: bool, resolution: float = 0.0) -> "Curve":
        known = x[~np.isnan(x)]
        if categorical or not len(known):
            levels, counts = np.unique(known, return_counts=True)
            knots = np.sort(levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
            return cls(knots, np.zeros(len(knots) + 1), True)
        spaced: list[float] = []
        for knot in np.quantile(known, _KNOT_QUANTILES, method="nearest"):
            if not spaced or knot - spaced[-1] > resolution:
                spaced.append(knot)
        return cls(np.array(spaced), np.zeros(len(spaced) + 1), False)

    def __call__(self, x: Floats) -> Floats:
        if not len(self.knots):
            known = np.zeros(len(x))
        elif self.categorical:
            places = self.knots[:-1].searchsorted(x)
            known = self.values[places] * (self.knots[places] == x)
        else:
            known = np.interp(x, self.knots, self.values[:-1])
        np.copyto(known, self.values[-1], where=np.isnan(x))
        return known

    def shares(self, x: Floats) -> Floats:
        """How much of each of `values` each row takes."""
        shares = np.zeros((len(x), len(self.values)))
        missing = shares[:, -1] = np.isnan(x)
        if self.categorical:
            shares[:, :-1] = x[:, None] == self.knots
        else:
            places = np.arange(len(self.knots))
            between = np.interp(x[~missing], self.knots, places)
            shares[~missing, :-1] = np.maximum(1 - np.abs(between[:, None] - places), 0)
        return shares

    def prior_factor(self) -> Floats:
        """Turns independent coefficients into `values`."""
        count = len(self.knots)
        if self.categorical:
            return np.eye(count + 1)
        places = np.linspace(-1, 1, count)
        steps = np.sign(places[:, None] - (places[1:] + places[:-1]) / 2) * np.sqrt(_BENDS / count)
        return block_diag(np.column_stack([2 * places, 2 * steps]), 1.0)  # type: ignore[no-any-return]


def fit_curves(
    inputs: list[Floats],
    curves: list[Curve],
    expected: list[float],
    sizes: Floats,
    weights: Floats,
) -> tuple[list[Curve], Floats]:
    """Curves whose sum is the logarithm of the mean of `sizes`, less a constant, and that sum.

    This is a gamma regression, by Fisher scoring. The given `curves` supply the knots. `expected`
    is the mean of the exponential prior on each curve's standard deviation.
    """
    factors = [curve.prior_factor() for curve in curves]
    blocks = [c.shares(x) @ f for c, x, f in zip(curves, inputs, factors, strict=True)]
    owner = np.repeat(np.arange(len(curves)), [block.shape[1] for block in blocks])
    basis = np.hstack(blocks)
    centres = weights @ basis / weights.sum()
    basis -= centres
    gram = core.matmul(basis.T, weights[:, None] * basis)
    variances, total = np.full(len(curves), _FIRST_VARIANCE), np.zeros(len(weights))
    for _ in range(_STEPS):
        pulls = (
            _over_mean(np.minimum(_over_mean(sizes * np.exp(-total), weights), WILD), weights) - 1
        )
        dispersion = max(weights @ pulls**2 / weights.sum(), _LEAST_DISPERSION)
        roots = np.sqrt(variances[owner])
        inverse = np.linalg.inv(np.eye(len(owner)) + roots[:, None] * gram * roots / dispersion)
        whitened = inverse @ (roots * ((weights * (total + pulls)) @ basis)) / dispersion
        coefficients = roots * whitened
        total = np.einsum("ik,k->i", basis, coefficients)
        determined = np.bincount(owner, 1 - inverse.diagonal())
        doubt = np.sqrt(variances) / expected + _TINY
        variances *= np.bincount(owner, whitened**2) / (np.maximum(determined, 0) + doubt)
    fitted = []
    for j, (curve, factor) in enumerate(zip(curves, factors, strict=True)):
        own = coefficients[owner == j]
        values = factor @ own - centres[owner == j] @ own
        fitted.append(Curve(curve.knots, values, curve.categorical))
    return fitted, total


def _over_mean(values: Floats, weights: Floats) -> Floats:
    return (values + _TINY) / (weights @ values / weights.sum() + _TINY)  # type: ignore[no-any-return]
