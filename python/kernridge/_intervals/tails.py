"""The quantiles of a new error, from a sample of errors that may be small or come in groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .._runtime.types import Floats, Indices

# With this many independent errors, a tail's own quantile and that of both tails pooled count
# equally. Fewer leave only two or three beyond a 95% bound.
_ERRORS_FOR_OWN_TAILS = 100
# Until they show otherwise, the rows of a group are taken to move as one. That belief is worth
# this many groups.
_PRIOR_GROUPS = 2
# Errors come to count as one as their median's distance from zero goes between these shares of
# their 95% range. Very skewed noise gives about 0.15.
_OFF_CENTRE = 0.25, 0.5
_TINY = 1e-200


class _Reading(NamedTuple):
    weight: float
    places: Floats  # of the errors, in Student's t
    offsets: Floats  # the errors less their median
    median: float


@dataclass(frozen=True, eq=False)
class Tails:
    errors: Floats  # ascending
    freedom: float  # how many independent errors they are worth
    correlation: float = 0.0  # between the errors of one group

    def quantiles(self, probabilities: Floats) -> Floats:
        """Never decreasing in the probability.

        A new error is equally likely to fall in each gap between n independent ones, so the i-th
        is the quantile i/(n + 1), as in conformal prediction. Between and beyond them, quantiles
        are linear in Student's t.
        """
        wanted, found = stdtrit(self.freedom, probabilities), np.zeros(len(probabilities))
        for weight, places, offsets, median in self._readings:
            stretch = np.maximum(np.abs(wanted) / places[-1], 1)
            found += weight * (median + np.interp(wanted, places, offsets) * stretch)
        return found

    @cached_property
    def _readings(self) -> list[_Reading]:
        """Both tails pooled, and then each by itself."""
        sizes = np.sort(np.abs(self.errors))
        pooled = np.concatenate([-sizes[::-1], [0], sizes]), 2 * self.freedom + 1
        if self.freedom < 2:
            return [self._reading(1.0, *pooled)]
        shared = self._shared_error()
        own = (1 - shared) / (1 + (_ERRORS_FOR_OWN_TAILS / self.freedom) ** 2)
        return [
            self._reading((1 - own) * (1 + shared), *pooled),
            self._reading(own, self.errors, self.freedom),
        ]

    def _shared_error(self) -> float:
        """From 0 if the errors lie around zero, to 1 if they all lie to one side, as when a wild
        target has moved every prediction. That is one error and not many, and the final model has
        it in another size."""
        low, middle, high = np.quantile(self.errors, [0.025, 0.5, 0.975])
        return float(np.interp(abs(middle) / (high - low + _TINY), _OFF_CENTRE, [0, 1]))

    def _reading(self, weight: float, ordered: Floats, worth: float) -> _Reading:
        """As far as a group's rows move as one, the sample reaches no further into the tails than
        `worth` independent errors would."""

        def places(count: float, freedom: float) -> Floats:
            ranks = np.linspace(1, count, len(ordered))
            return stdtrit(freedom, ranks / (count + 1))  # type: ignore[no-any-return]

        known = (1 - self.correlation) * places(len(ordered), len(self.errors))
        known += self.correlation * places(worth, self.freedom)
        median = float(np.median(ordered))
        return _Reading(weight, known, ordered - median, median)


def correlation_in_groups(errors: Floats, groups: Indices) -> float:
    sizes, squares = np.bincount(groups), np.bincount(groups, errors**2)
    products, most = np.sum(np.bincount(groups, errors) ** 2 - squares), (sizes - 1) @ squares
    seen = np.clip(products / most, 0, 1) if most > 0 else 1.0
    shared = np.count_nonzero(sizes > 1)
    return float((shared * seen + _PRIOR_GROUPS) / (shared + _PRIOR_GROUPS))
