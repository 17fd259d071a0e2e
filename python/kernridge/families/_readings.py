"""Families in which the function is in the units of y."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, stdtrit

from .._data import parameters as check
from .._runtime.types import Floats, Mask
from ._base import Family, Ranges

# Below 2 degrees of freedom there is no variance, and above 100 the Gaussian is as good.
_DEGREES = 4.0, 2.0, 100.0
# A working target stays within this many scales of the function, and its weight makes up the
# difference. The mode is the same, but a solver's tolerance is a share of its targets' spread.
_FARTHEST = 30.0


def _median_deviation(y: Floats) -> float:
    sizes = np.abs(y - np.median(y))
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0


@dataclass(frozen=True, repr=False)
class _Reading(Family):
    def _unlinked(self, values: Floats) -> Floats:
        return np.maximum(values, 0) if vars(self)["nonnegative"] else values

    def _is_held(self, eta: Floats) -> Mask:
        return self._unlinked(eta) > eta


@dataclass(frozen=True, repr=False)
class Gaussian(_Reading):
    """y is the function plus Gaussian noise, which is plain kernel ridge regression.

    Parameters
    ----------
    nonnegative : bool, default=False
        Whether to raise negative predictions, limits and draws to zero. The fit is the same.

    Examples
    --------
    >>> from kernridge import KernelRidge
    >>> from kernridge.families import Gaussian
    >>> KernelRidge(family=Gaussian(nonnegative=True)).fit([[1.0]], [2.0]).predict([[-1.0]])
    array([0.])
    """

    nonnegative: bool = False
    _words = "Gaussian"

    def __post_init__(self) -> None:
        vars(self)["nonnegative"] = check.flag("nonnegative", self.nonnegative)


@dataclass(frozen=True, repr=False)
class StudentT(_Reading):
    """y is the function plus noise with heavy tails, so that wild values have almost no say.

    Parameters
    ----------
    df : float, default=None
        The degrees of freedom. Fewer give heavier tails. None tunes them, between 2 and 100.
    scale : float, default=None
        The size of the usual noise, in the units of y.
    nonnegative : bool, default=False
        As in `Gaussian`.

    Examples
    --------
    >>> from kernridge import KernelRidge
    >>> X, y = [[1.0], [2.0], [3.0], [4.0], [5.0], [6.0]], [1.0, 2.1, 2.9, 9999.0, 5.0, 6.0]
    >>> KernelRidge(0.01, family="student_t").fit(X, y).predict([[4.0]]).round(1)
    array([4.])
    """

    df: float | None = None
    scale: float | None = None
    nonnegative: bool = False
    _words = "Student-t"
    _is_iterated = True

    def __post_init__(self) -> None:
        self._keep_positive("df", "scale")
        vars(self)["nonnegative"] = check.flag("nonnegative", self.nonnegative)

    @property
    def _shape(self) -> tuple[float, float]:
        assert self.df is not None
        assert self.scale is not None
        return self.df, self.scale

    @property
    def _dispersion(self) -> float:
        df, scale = self._shape
        return scale * scale * (df + 3) / (df + 1)

    def _pilot(self, y: Floats) -> "StudentT | None":
        """Beside a small scale, every row looks wild from the median."""
        is_small = self.scale is not None and _FARTHEST * self.scale < _median_deviation(y)
        return replace(self, scale=None) if is_small else None

    def _first_eta(self, y: Floats, weights: Floats) -> Floats:
        # The weighted median, which numpy has only from version 2.
        order = np.argsort(y[:, 0])
        totals = np.cumsum(weights[order])
        return np.full_like(y, y[order[np.searchsorted(totals, totals[-1] / 2)], 0])

    def _working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The weights are those of the EM algorithm, which never lowers the posterior."""
        df, scale = self._shape
        sizes = (y - eta) / scale
        near, root = np.clip(sizes, -_FARTHEST, _FARTHEST), np.hypot(np.sqrt(df), sizes)
        made_up = np.maximum(np.abs(sizes) / _FARTHEST, 1)
        return eta + scale * near, (df + 1) / root * (made_up / root)

    def _log_density(self, y: Floats, eta: Floats) -> Floats:
        df, scale = self._shape
        tails = np.log(np.hypot(1, (y - eta) / (scale * np.sqrt(df))))
        return np.asarray(-(df + 1) * tails - betaln(df / 2, 0.5) - np.log(scale * np.sqrt(df)))

    def _quantile(self, shares: Floats, eta: Floats, weights: Floats) -> Floats:
        df, scale = self._shape
        return self._unlinked(eta + scale / np.sqrt(weights) * stdtrit(df, shares))

    def _ranges(self, y: Floats) -> Ranges:
        spread = _median_deviation(y)
        # A smaller scale would be the solver's rounding.
        return {"df": _DEGREES, "scale": (spread, 1e-8 * spread, 1e8 * spread)}
