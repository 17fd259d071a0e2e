"""The contract of a family. η is the fitted function, on the scale of the link.

A family turns y into Gaussian *working targets* with weights. Solving for those, again and again,
finds the posterior's mode, and the last solve is Laplace's approximation to the posterior
(Rasmussen and Williams, section 3.4; McCullagh and Nelder, Generalized Linear Models, section 2.5).
"""

from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from .._data import parameters as check
from .._runtime.types import Floats, Mask

# For each parameter: a first value, and the least and the most that tuning may give it.
Ranges = dict[str, tuple[float, float, float]]

# A mean stays within e to this power of one while the mode is sought, so that its square is finite.
_LARGEST_LOGARITHM = 300.0
# A row's curvature counts as at least this share of the expected, which bounds its working target.
_FLATTEST = 1e-3


@dataclass(frozen=True, repr=False)
class Family:
    """The base of all families. They are immutable, and compare by their parameters.

    Examples
    --------
    >>> from kernridge.families import Family, StudentT
    >>> isinstance(StudentT(df=4), Family), StudentT(df=4)
    (True, StudentT(df=4.0))
    """

    _words: ClassVar[str]
    _takes: ClassVar[str] = "any number"
    _cure: ClassVar[str] = ""
    _is_iterated: ClassVar[bool] = False  # its working targets depend on η
    _counts: ClassVar[bool] = False
    _has_link: ClassVar[bool] = False  # η is not in the units of y

    def __repr__(self) -> str:
        given = [own.name for own in fields(self) if getattr(self, own.name) != own.default]
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in given)})"

    def _keep_positive(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = check.positive(name, value)

    @property
    def _open(self) -> list[str]:
        """The parameters that are left to be tuned."""
        return [own.name for own in fields(self) if getattr(self, own.name) is None]

    def _refuses(self, y: Floats) -> Mask:
        return np.zeros(y.shape, bool)

    def _linked(self, y: Floats) -> Floats:
        """y on the scale on which its errors are calibrated."""
        return y

    def _unlinked(self, values: Floats) -> Floats:
        """The inverse of that, which keeps to the family's range."""
        return values

    def _mean(self, eta: Floats) -> Floats:
        return self._unlinked(eta)

    def _slope(self, eta: Floats) -> Floats:
        """Of the mean, where no bound holds it."""
        return np.ones_like(eta)

    def _bend(self, eta: Floats) -> Floats:
        """The slope of that."""
        return np.zeros_like(eta)

    def _is_held(self, eta: Floats) -> Mask:
        """Where a bound holds the mean."""
        return np.zeros(eta.shape, bool)

    @property
    def _dispersion(self) -> float | None:
        """The variance of a working target of weight one, or None if the fit estimates it."""
        return None

    # Only an iterated family has the rest.

    @property
    def _stepping(self) -> "Family":
        """The same, with the weights that find the mode soonest. Its own are Fisher's, which do not
        depend on y, and so suit error bars and tuning."""
        return self

    def _pilot(self, y: Floats) -> "Family | None":
        """One to fit first, if its own steps from the first η would be too short."""
        return None

    def _first_eta(self, y: Floats, weights: Floats) -> Floats:
        raise NotImplementedError

    def _working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The working targets, and their weights."""
        raise NotImplementedError

    def _information(self, eta: Floats) -> Floats:
        """Fisher's, about η."""
        return np.full_like(eta, 1 / (self._dispersion or 1))

    def _log_density(self, y: Floats, eta: Floats) -> Floats:
        raise NotImplementedError

    def _quantile(self, shares: Floats, eta: Floats, weights: Floats) -> Floats:
        """Of a new observation of this precision."""
        raise NotImplementedError

    def _ranges(self, y: Floats) -> Ranges:
        return {}


@dataclass(frozen=True, repr=False)
class LogLinked(Family):
    _is_iterated = _has_link = True

    def _mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def _slope(self, eta: Floats) -> Floats:
        return self._mean(eta)

    def _bend(self, eta: Floats) -> Floats:
        return self._mean(eta)

    def _finite_mean(self, eta: Floats) -> Floats:
        return np.exp(np.clip(eta, -_LARGEST_LOGARITHM, _LARGEST_LOGARITHM))

    def _curvature(self, y: Floats, mean: Floats) -> Floats | float:
        """Its weights, over Fisher's."""
        return 1.0

    def _working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mean, weights = self._finite_mean(eta), self._information(eta) * (self._dispersion or 1)
        curvature = np.maximum(self._curvature(y, mean), _FLATTEST)
        return eta + (y / mean - 1) / curvature, weights * curvature
