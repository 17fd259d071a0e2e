"""The posterior of an approximate model: Bayesian linear regression on its features."""

from dataclasses import dataclass

import numpy as np

from .._model.posterior import FLAT_PRIOR, Covariance, Posterior
from .._model.queries import Query, Values
from .._runtime.types import Floats
from .basis import Basis, unpack
from .gram import Gram
from .missed_prior import MissedPrior
from .sums import Sums


@dataclass(eq=False)
class FeaturePosterior(Posterior):
    basis: Basis
    triangles: list[Floats]  # the packed Gram matrix of each fold
    rows: int
    missed_variance: float
    fit_intercept: bool

    @property
    def has_intercept(self) -> bool:
        return self.fit_intercept

    @property
    def size(self) -> int:
        return len(self.basis)

    def sums(self) -> Sums:
        grams = [unpack(triangle) for triangle in self.triangles]
        return Sums(grams, self.rows, self.missed_variance)

    def intercept_variance(self, alpha: float) -> float:
        if self.basis.kernel.name == "linear":  # it is the function at zero
            zero = np.zeros((1, self.basis.points.shape[1]))
            return float(self.covariance(alpha)(Values(zero, False))[0])
        return float(self.variance_of(alpha, np.zeros((self.size, 1)), np.zeros(1), 1.0)[0])

    def _factor(self, alpha: float) -> Covariance:
        basis, total = self.basis, unpack(np.sum(self.triangles, axis=0))
        gram = Gram(total, len(basis), self.fit_intercept)
        ridge = alpha if alpha > FLAT_PRIOR else 0.0
        inverse, mean = gram.inverse(ridge), gram.mean
        intercept_variance = self.fit_intercept / gram.weight
        # What the basis cannot express keeps its prior, so the band widens away from the data.
        # That part cannot be larger than the residuals that were seen, which caps its amplitude.
        pairs = basis.wave_pairs
        waves = MissedPrior.of(inverse.solve, len(basis), pairs, ridge) if len(pairs) else None
        missed = waves.total if waves else self.missed_variance
        share = min(1.0, alpha * self.rows / missed) if missed > 0 else 1.0

        def covariance(query: Query) -> Floats:
            moved = query if basis.origin is None else query.about(basis.origin)
            features = basis.whiten(moved.cross(basis.kernel, basis.points))
            constant = np.ones((1, features.shape[1])) * query.of_constant
            centred = features - mean * constant
            spread = inverse.whiten(centred)
            result = alpha * (query.pair(spread) + intercept_variance * query.pair(constant))
            if basis.triangle is not None:
                result += share * (query.prior(basis.kernel) - query.pair(features))
            elif waves:
                result += share * query.pair(waves.columns(centred))
            return result

        return covariance
