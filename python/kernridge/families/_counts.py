"""Families for counts. The function is the logarithm of the rate for each unit of exposure."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaln, gammaincc, gammaln

from .._runtime.types import Floats, Mask
from ._base import LogLinked, Ranges

# At the least, counts of up to a million are as good as Poisson's.
_DISPERSIONS = 0.5, 1e-8, 1e3
# Whole numbers that are closer than this share may be one float.
_RESOLUTION = 1e-15


@dataclass(frozen=True, repr=False)
class _Counts(LogLinked):
    _takes = "counts, which cannot be negative"
    _cure = "Drop those rows, or use family='gaussian' or 'student_t'."
    _counts = True

    @property
    def _dispersion(self) -> float:
        return 1.0

    def _refuses(self, y: Floats) -> Mask:
        return y < 0

    def _at_most(self, counts: Floats, mean: Floats, weights: Floats) -> Floats:
        """The distribution function of the sum of so many observations."""
        raise NotImplementedError

    def _quantile(self, shares: Floats, eta: Floats, weights: Floats) -> Floats:
        """By bisection between Cantelli's bounds. SciPy's own search may never end at the huge
        means that lie far from the data."""
        mean, odds = self._finite_mean(eta), np.sqrt(shares / np.maximum(1 - shares, 1e-16))
        spread = mean * np.sqrt(weights / self._information(eta))
        low = np.maximum(np.floor(weights * mean - spread / np.maximum(odds, 1e-8)), 0) - 1
        high = np.ceil(weights * mean + spread * odds)
        while (high - low > np.maximum(1, _RESOLUTION * high)).any():
            middle = np.ceil((low + high) / 2)
            is_enough = self._at_most(middle, mean, weights) >= shares
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        return np.asarray(np.abs(high) / weights)  # never minus zero

    def _first_eta(self, y: Floats, weights: Floats) -> Floats:
        """Zeros are raised to half a count, or less if the counts are mostly zeros."""
        return np.asarray(np.log(y + min(np.average(y[:, 0], weights=weights) or 1, 0.5)))


@dataclass(frozen=True, repr=False)
class Poisson(_Counts):
    """y is a count whose variance equals its mean. The link is the logarithm.

    Examples
    --------
    >>> from kernridge import KernelRidge
    >>> model = KernelRidge(1e-9, family="poisson", fit_intercept=True)
    >>> model.fit([[0.0], [1.0]], [2, 40], exposure=[1, 10]).predict([[2.0]]).round(3)
    array([8.])
    """

    _words = "Poisson"

    def _information(self, eta: Floats) -> Floats:
        return self._finite_mean(eta)

    def _log_density(self, y: Floats, eta: Floats) -> Floats:
        return np.asarray(y * eta - self._finite_mean(eta) - gammaln(y + 1))

    def _at_most(self, counts: Floats, mean: Floats, weights: Floats) -> Floats:
        return np.asarray(gammaincc(counts + 1, weights * mean))


@dataclass(frozen=True, repr=False)
class NegativeBinomial(_Counts):
    """y is a count with the variance mean + `dispersion` × mean². The link is the logarithm.

    Parameters
    ----------
    dispersion : float, default=None
        One over the θ of R's `glm.nb`, and the alpha of statsmodels.

    Examples
    --------
    >>> from kernridge import KernelRidge
    >>> from kernridge.families import NegativeBinomial
    >>> model = KernelRidge(family=NegativeBinomial(2.0), fit_intercept=True)
    >>> model.fit([[0.0]] * 4, [0, 0, 1, 11]).predict([[0.0]]).round(3)
    array([3.])
    """

    dispersion: float | None = None
    _words = "negative binomial"

    def __post_init__(self) -> None:
        self._keep_positive("dispersion")

    @property
    def _size(self) -> float:
        assert self.dispersion is not None
        return 1 / self.dispersion

    def _information(self, eta: Floats) -> Floats:
        return 1 / (1 / self._finite_mean(eta) + 1 / self._size)

    def _log_density(self, y: Floats, eta: Floats) -> Floats:
        size, odds = self._size, eta - np.log(self._size)
        ways = -betaln(size, y + 1) - np.log(size + y)
        return np.asarray(ways + y * odds - (size + y) * np.logaddexp(0, odds))

    def _at_most(self, counts: Floats, mean: Floats, weights: Floats) -> Floats:
        return np.asarray(betainc(weights * self._size, counts + 1, 1 / (1 + mean / self._size)))

    def _ranges(self, y: Floats) -> Ranges:
        return {"dispersion": _DISPERSIONS}

    @property
    def _stepping(self) -> "NegativeBinomial":
        return _NewtonNegativeBinomial(self.dispersion)


class _NewtonNegativeBinomial(NegativeBinomial):
    def _curvature(self, y: Floats, mean: Floats) -> Floats:
        return (self._size + y) / (self._size + mean)
