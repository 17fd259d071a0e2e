"""The posterior of an approximate model: Bayesian linear regression on its features."""

from dataclasses import dataclass

import numpy as np

from .._model.posterior import Covariance, Posterior, inner
from .._runtime.types import Floats, Points
from .basis import Basis, unpack
from .gram import Gram


@dataclass(eq=False)
class FeaturePosterior(Posterior):
    basis: Basis
    triangles: list[Floats]  # the packed Gram matrix of each part of the rows
    rows: int
    leftover: float
    fit_intercept: bool

    @property
    def size(self) -> int:
        return len(self.basis)

    def _factor(self, alpha: float) -> Covariance:
        basis, total = self.basis, unpack(np.sum(self.triangles, axis=0))
        gram = Gram(total, len(basis), self.fit_intercept)
        factor, mean, level = gram.factor(alpha), gram.mean, self.fit_intercept / gram.weight
        # What the centres cannot express keeps its prior, so that the band widens away from them.
        # That part cannot be larger than the residuals that were seen, which caps its amplitude.
        share = min(1.0, alpha * self.rows / self.leftover) if self.leftover > 0 else 1.0

        def covariance(X: Points, full: bool) -> Floats:
            features = basis.features(X)
            spread = factor.whiten(features - mean)
            result = alpha * (inner(spread, spread, full) + level)
            if basis.triangle is not None:
                prior = basis.kernel.matrix(X, X) if full else basis.kernel.diagonal(X)
                result += share * (prior - inner(features, features, full))
            return result

        return covariance
