"""The uncertainty of a fit, read as a Gaussian process with covariance amplitude × k."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.types import Floats
from .queries import Given, Query

# Gives the covariances that a query asks for, for an amplitude of one.
Covariance = Callable[[Query], Floats]
# Gives an upper bound on the variance at each of some points, likewise.
Bound = Callable[[Any], Floats]

# With alpha = 0 the prior on a model's features is flat. This alpha stands for that, so that
# alpha × amplitude is the variance of the noise as ever.
FLAT_PRIOR = 1e-100

# With one alpha for each target, factors are kept only up to this size in all.
_KEPT_BYTES = 1e9


class DifferentiableCovariance(ABC):
    """A covariance that has a quicker way to its own gradient than a query for each slope."""

    @abstractmethod
    def __call__(self, query: Query) -> Floats: ...

    @abstractmethod
    def variance_and_gradient(self, X: Floats) -> tuple[Floats, Floats]:
        """The variance at each of these points, and its gradient: points × coordinates."""


@dataclass(eq=False)
class Posterior:
    """Makes its factors on first use. They are neither pickled nor saved."""

    alphas: Floats  # one for each target
    amplitude: Floats

    def __post_init__(self) -> None:
        self._made: dict[float, Covariance] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_made": {}}

    def covariance(self, alpha: float) -> Covariance:
        found = self._made.get(alpha)
        if found is None:
            if len(self._made) * 4 * self.size**2 > _KEPT_BYTES:
                self._made = {}
            found = self._made[alpha] = self._factor(alpha)
        return found

    def variance_of(self, alpha: float, cross: Floats, prior: Floats, of_constant: float) -> Floats:
        """Of any quantities that are linear in the function, as `Given` describes them."""
        return self.covariance(alpha)(Given(np.empty((0, 0)), False, cross, prior, of_constant))

    @property
    def has_intercept(self) -> bool:
        raise NotImplementedError

    def noise_at(self, weights: Floats) -> float:
        """The variance of the first target's noise, in a row of the mean weight."""
        return float(self.alphas[0] * self.amplitude[0] / weights[weights > 0].mean())

    def intercept_variance(self, alpha: float) -> float:
        raise NotImplementedError

    def log_likelihood(self) -> Floats | None:
        """For each target, where the posterior alone decides it."""
        return None

    def variance_bound(self, alpha: float) -> Bound | None:
        """What gives variances in place of `covariance`, if its factor is too large."""
        return None

    def is_bound_loose(self, alpha: float) -> bool:
        """Whether that bound is too wide to pass for the variance, and was not asked for."""
        return False

    def has_exact_variance(self, alpha: float) -> bool:
        """Whether error bars are the variances themselves, and no bound on them."""
        return True

    def variance_without_factor(self, alpha: float, rows: int) -> Bound:
        """What gives the variances of so many rows where the bound is loose."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        """The order of the matrix that is factored."""
        raise NotImplementedError

    def _factor(self, alpha: float) -> Covariance:
        raise NotImplementedError
