"""Families for positive amounts, whose noise grows with their size."""

from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox, gammaincinv, gammaln, inv_boxcox

from .._data import parameters as check
from .._runtime.types import Floats, Mask
from ._base import Family, LogLinked, Ranges

_CURE = (
    "Drop those rows, or use family='gaussian' or 'student_t', which take any number. "
    "BoxCox(power=0.5) takes zeros, but nothing below."
)
# From an amount that is nearly always next to zero, to one with a noise of a millionth.
_SHAPES = 1.0, 1e-3, 1e12
# This many nodes give a mean to a thousandth where the noise reaches zero, and otherwise to 1e-8.
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_SHARES = NODE_WEIGHTS / NODE_WEIGHTS.sum()
# The nodes of this many values stay in the second cache level.
_AT_ONCE = 1024
# A central difference over this much of the function is right to about ten digits.
_STEP = 1e-5


@dataclass(frozen=True, repr=False)
class Gamma(LogLinked):
    """y is positive, with the variance mean² / `shape`. The link is the logarithm.

    Parameters
    ----------
    shape : float, default=None
        It sets the width of intervals and error bars, and does not change the predictions.

    Examples
    --------
    >>> from kernridge import KernelRidge
    >>> model = KernelRidge(family="gamma", fit_intercept=True)
    >>> model.fit([[0.0]] * 3, [1.0, 2.0, 9.0]).predict([[0.0]]).round(3)
    array([4.])
    """

    shape: float | None = None
    _words, _takes, _cure = "gamma", "amounts above zero", _CURE

    def __post_init__(self) -> None:
        self._keep_positive("shape")

    @property
    def _dispersion(self) -> float:
        assert self.shape is not None
        return 1 / self.shape

    def _refuses(self, y: Floats) -> Mask:
        return y <= 0

    def _linked(self, y: Floats) -> Floats:
        return np.log(y)

    def _unlinked(self, values: Floats) -> Floats:
        return self._mean(values)

    def _first_eta(self, y: Floats, weights: Floats) -> Floats:
        return np.asarray(np.log((y + np.average(y[:, 0], weights=weights)) / 2))

    def _log_density(self, y: Floats, eta: Floats) -> Floats:
        shape, ratio = 1 / self._dispersion, np.log(y) - eta
        peak = shape * (np.log(shape) - 1) - gammaln(shape)
        return np.asarray(peak + shape * (ratio + 1 - self._finite_mean(ratio)) - np.log(y))

    def _quantile(self, shares: Floats, eta: Floats, weights: Floats) -> Floats:
        shape = weights / self._dispersion
        return np.asarray(self._mean(eta) * gammaincinv(shape, shares) / shape)

    def _ranges(self, y: Floats) -> Ranges:
        return {"shape": _SHAPES}

    @property
    def _stepping(self) -> "Gamma":
        return _NewtonGamma(self.shape)


class _NewtonGamma(Gamma):
    def _curvature(self, y: Floats, mean: Floats) -> Floats:
        return y / mean


@dataclass(frozen=True, repr=False)
class BoxCox(Family):
    """((y / `unit`)^`power` − 1) / `power` is the function plus Gaussian noise.

    A power of 0 is the logarithm, which the name "lognormal" stands for.

    Parameters
    ----------
    power : float, default=None
        Zero or more, since below that y has no mean. None tunes it, between 0 and 2.
    sigma : float, default=None
        The noise's standard deviation on that scale, which lifts the mean above the median.
    unit : float, default=None
        None is 1 if the power is given, and otherwise the geometric mean of y.

    Examples
    --------
    >>> from kernridge import KernelRidge
    >>> from kernridge.families import BoxCox
    >>> model = KernelRidge(family=BoxCox(0, sigma=1.0), fit_intercept=True)
    >>> model.fit([[0.0]] * 2, [0.1, 10.0]).predict([[0.0]]).round(3)
    array([1.649])
    """

    power: float | None = None
    sigma: float | None = None
    unit: float | None = None
    _takes, _cure = "amounts above zero, and zeros only if it is given a power above 0", _CURE
    _has_link = True

    def __post_init__(self) -> None:
        self._keep_positive("unit")
        for name in "power", "sigma":
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = check.number(name, value, 0)

    @property
    def _words(self) -> str:  # type: ignore[override]
        with_power = f" with power {self.power:.2g}" if self.power else ""
        return "log-normal" if self.power == 0 else f"Box-Cox{with_power}"

    def _refuses(self, y: Floats) -> Mask:
        return y < 0 if self.power else y <= 0

    def _linked(self, y: Floats) -> Floats:
        return np.asarray(boxcox(y / (self.unit or 1), self.power))

    def _unlinked(self, values: Floats) -> Floats:
        # Beyond the image of zero the inverse is NaN.
        return np.asarray((self.unit or 1) * np.fmax(inv_boxcox(values, self.power), 0))

    def _log_jacobian(self, y: Floats) -> Floats:
        assert self.power is not None
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(
                (self.power - 1) * np.log(y / (self.unit or 1)) - np.log(self.unit or 1)
            )

    def _mean(self, eta: Floats) -> Floats:
        return self._over_noise(eta, slope=False)

    def _slope(self, eta: Floats) -> Floats:
        return self._over_noise(eta, slope=True)

    def _bend(self, eta: Floats) -> Floats:
        return (self._slope(eta + _STEP) - self._slope(eta - _STEP)) / (2 * _STEP)

    def _over_noise(self, eta: Floats, *, slope: bool) -> Floats:
        assert self.power is not None
        sigma, unit = self.sigma or 0.0, self.unit or 1
        if self.power == 0:
            return self._unlinked(eta + sigma**2 / 2)
        if eta.size > _AT_ONCE:
            parts = np.split(eta.ravel(), range(_AT_ONCE, eta.size, _AT_ONCE))
            each = [self._over_noise(part, slope=slope) for part in parts]
            return np.concatenate(each).reshape(eta.shape)
        y = self._unlinked(eta[..., None] + sigma * NODES)
        y = y / np.where(y > 0, y / unit, 1) ** self.power if slope else y
        # Unlike a matrix product, this sums a row in the same order wherever it stands.
        return np.asarray(np.add.reduce(y * _SHARES, -1))
