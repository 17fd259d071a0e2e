"""Kernels that depend on the difference between two rows, in units of a length scale.

The formulas, and the spectra that random features draw from, are those of Rasmussen and Williams,
Gaussian Processes for Machine Learning (2006), section 4.2.
"""

import math
from typing import Any, ClassVar, Self

import numpy as np

from .._data import parameters as check
from .._runtime.types import Floats
from ._base import Kernel
from ._derived import Warped, by_column, per_column, per_part
from ._parameter import Parameter
from ._prior import Extents, Prior
from ._program import Program, Slope

# Beyond this range the squares of distances, or of a length scale itself, would leave float64.
_SQUARABLE = 1e-100, 1e100
# A tuned length stays within these multiples of its column's spread.
_LENGTHS = np.log([1e-9, 1e5])
# A period moves in steps that shift its last cycle by this share of a turn.
_PHASE_STEP = 0.05


def checked_lengths(name: str, value: Any) -> Any:
    """The value as it was given, once it is known to be sound. Infinity ignores a column."""
    if not (isinstance(value, float) and value > 0):
        values = np.asarray(value, dtype=object)
        check.numbers(name, np.where(values == math.inf, 1.0, values), strict=True)
    return value


class Radial(Kernel):
    """A function of one distance. Its gamma is `_factor` / length_scale ** `_power`."""

    length_scale: Any
    _parameters: ClassVar[tuple[Parameter, ...]] = (Parameter("length_scale"),)
    _variance = 1.0
    _metric: ClassVar[str] = "squared_distance"
    _profile: str = "exponential"
    _factor: float = 0.5
    _power: int = 2

    def __init__(
        self, length_scale: Any = 1.0, *, columns: Any = None, length_scale_bounds: Any = None
    ) -> None:
        length_scale, columns = by_column("length_scale", length_scale, columns)
        self._keep(
            columns,
            length_scale=checked_lengths("length_scale", length_scale),
            length_scale_bounds=length_scale_bounds,
        )

    def _gamma_for(self, length_scale: float) -> float:
        return self._factor / length_scale**self._power

    @property
    def _shared_length(self) -> float | None:
        given = self.length_scale
        lengths: Any = [given] if isinstance(given, float) else np.asarray(given, float).ravel()
        usable = len(lengths) == 1 and _SQUARABLE[0] < lengths[0] < _SQUARABLE[1]
        return float(lengths[0]) if usable else None

    @property
    def _gamma(self) -> float:
        """On the columns as they are if they share a length scale, and else on scaled ones."""
        return self._gamma_for(self._shared_length or 1.0)

    def _length_for(self, gamma: float) -> float:
        root = 1 / self._power
        return float(self._factor**root / gamma**root) if gamma else math.inf

    def _prior(self, name: str, theta: Floats, extents: Extents) -> Prior:
        """Lengths are alike, in their columns' spreads or else in their ranges, which suits bits
        and pixels. A few may stand out."""
        if name != "length_scale":
            return super()._prior(name, theta, extents)
        spreads, ranges = (
            np.log(per_column(sizes, self.columns, np.maximum))
            for sizes in (extents.spreads, extents.ranges)
        )
        if len(theta) == 1:
            low, high = spreads.min() + _LENGTHS[0], spreads.max() + _LENGTHS[1]
            return Prior(spreads.max() + 0.5, 2.0, low, high, role="length")
        low, high = spreads + _LENGTHS[0], spreads + _LENGTHS[1] + np.log(len(theta))
        proportions = spreads, ranges
        return Prior(spreads, 1.0, low, high, role="length", proportions=proportions)

    def _widened(self, factor: float, levels: bool = False) -> Self:
        return self._with(length_scale=np.multiply(self.length_scale, factor))

    @property
    def _words(self) -> str:
        is_warped = any(isinstance(column, Warped) for column in self.columns or [])
        return self._shorthand + " on warped columns" * is_warped

    def _emit(self, program: Program, shape: float = 1.0) -> dict[str, Slope]:
        if shared := self._shared_length:
            # The scale goes into the profile, so that terms of different widths share a distance.
            metric = program.metric(self._metric, self.columns)
            node = program.node(self._profile, metric, gamma=self._gamma_for(shared), shape=shape)

            def by_length(found: Any) -> Any:
                return -self._power * found.by_log_gamma[node]
        else:
            lengths = np.asarray(self.length_scale, float).ravel()
            metric = program.metric(self._metric, self.columns, ("length_scale", 1 / lengths))
            node = program.node(self._profile, metric, gamma=self._gamma, shape=shape)

            def by_length(found: Any) -> Any:
                return -_like(lengths, per_column(found.by_log_scale[metric], self.columns))

        return {"length_scale": by_length, "alpha": lambda found: found.by_log_shape[node]}

    def _frequencies(self, count: int, columns: int, rng: np.random.Generator) -> Floats:
        """Draws from the kernel's Fourier transform, in radians for each unit of a column."""
        lengths = per_part("length_scale", np.asarray(self.length_scale, float), self.columns)
        return self._unit_frequencies(count, columns, rng) / lengths

    def _unit_frequencies(self, count: int, columns: int, rng: np.random.Generator) -> Floats:
        return rng.standard_normal((count, columns))


def _like(parameter: Floats, by_column: Floats) -> Any:
    """A parameter that columns share has the sum of their derivatives."""
    return by_column.sum(axis=-1) if len(parameter) == 1 else by_column


class RBF(Radial):
    """exp(−r²/2), where r is the distance in length scales. It makes very smooth functions.

    Parameters
    ----------
    length_scale : float, array-like or dict, default=1
        One for all columns, or one for each, in their own units. A dict or Series goes by name.
    columns, length_scale_bounds
        As `Kernel` describes.

    Examples
    --------
    >>> from kernridge.kernels import RBF
    >>> RBF(2.0)([[0.0]], [[2.0]]).round(4)
    array([[0.6065]])
    """

    _shorthand = "rbf"


class Laplacian(Radial):
    """exp(−Σ |xₖ − zₖ| / length_scaleₖ). It suits steps and thresholds along single columns.

    Its arguments are those of `RBF`.

    Examples
    --------
    >>> from kernridge.kernels import Laplacian
    >>> Laplacian([1.0, 2.0])([[0.0, 0.0]], [[1.0, 2.0]]).round(4)
    array([[0.1353]])
    """

    _shorthand, _metric, _factor, _power = "laplacian", "manhattan", 1.0, 1

    def _unit_frequencies(self, count: int, columns: int, rng: np.random.Generator) -> Floats:
        return rng.standard_cauchy((count, columns))


class Matern(Radial):
    """The Matérn kernel, whose functions have as many derivatives as the whole part of `nu`.

    Parameters
    ----------
    length_scale, columns, length_scale_bounds
        As in `RBF`.
    nu : {0.5, 1.5, 2.5, inf}, default=1.5
        The smoothness. Infinity is `RBF`.

    Examples
    --------
    >>> from kernridge.kernels import Matern
    >>> Matern(2.0, nu=0.5)([[0.0]], [[2.0]]).round(4)
    array([[0.3679]])
    """

    NAMES: ClassVar = {0.5: "matern12", 1.5: "matern32", 2.5: "matern52", math.inf: "rbf"}
    nu: float

    def __init__(
        self,
        length_scale: Any = 1.0,
        nu: float = 1.5,
        *,
        columns: Any = None,
        length_scale_bounds: Any = None,
    ) -> None:
        if nu not in list(self.NAMES):
            raise ValueError(f"nu must be one of {list(self.NAMES)}, but it is {nu!r}.")
        super().__init__(length_scale, columns=columns, length_scale_bounds=length_scale_bounds)
        self.nu = nu
        if nu < math.inf:
            self._profile, self._factor, self._power = self.NAMES[nu], 1.0, 1

    @property
    def _shorthand(self) -> str:
        return self.NAMES[self.nu]

    def _unit_frequencies(self, count: int, columns: int, rng: np.random.Generator) -> Floats:
        """A Student's t with 2ν degrees of freedom."""
        draws, freedom = rng.standard_normal((count, columns)), 2 * self.nu
        if self.nu == math.inf:
            return draws
        return draws / np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)


class RationalQuadratic(Radial):
    """(1 + r²/2α)^−α: a mixture of `RBF` kernels of many widths.

    Parameters
    ----------
    length_scale, columns, length_scale_bounds
        As in `RBF`.
    alpha : float, default=1
        The shape α, which is not the estimator's alpha. The larger it is, the closer to `RBF`.
    alpha_bounds
        As `Kernel` describes.

    Examples
    --------
    >>> from kernridge.kernels import RationalQuadratic
    >>> RationalQuadratic(1.0, alpha=2.0)([[0.0]], [[2.0]])
    array([[0.25]])
    """

    alpha: float
    _parameters = (Parameter("length_scale"), Parameter("alpha"))
    _shorthand = _profile = "rational_quadratic"

    def __init__(
        self,
        length_scale: Any = 1.0,
        alpha: float = 1.0,
        *,
        columns: Any = None,
        length_scale_bounds: Any = None,
        alpha_bounds: Any = None,
    ) -> None:
        self.alpha, self.alpha_bounds = check.positive("alpha", alpha), alpha_bounds
        super().__init__(length_scale, columns=columns, length_scale_bounds=length_scale_bounds)

    def _emit(self, program: Program, shape: float = 1.0) -> dict[str, Slope]:
        return super()._emit(program, self.alpha)

    def _unit_frequencies(self, count: int, columns: int, rng: np.random.Generator) -> Floats:
        """The squared inverse width of each draw has a gamma distribution."""
        draws = rng.standard_normal((count, columns))
        return draws * np.sqrt(rng.gamma(self.alpha, 1 / self.alpha, (count, 1)))


class Periodic(Kernel):
    """exp(−2 Σ sin²(π(xₖ − zₖ)/periodₖ) / length_scaleₖ²), for functions that repeat exactly.

    Multiply it by a wide `RBF` to let the pattern drift.

    Parameters
    ----------
    length_scale : float, array-like or dict, default=1
        It has no unit. Above 1 a cycle is nearly a sine, and smaller values add harmonics.
    period : float, array-like or dict, default=1
        In the units of the columns.
    columns, length_scale_bounds, period_bounds
        As `Kernel` describes.

    Examples
    --------
    >>> from kernridge.kernels import Periodic
    >>> Periodic(period=24.0)([[1.0]], [[49.0]])
    array([[1.]])
    """

    length_scale: Any
    period: Any
    _parameters = (Parameter("length_scale"), Parameter("period"))
    _words = "a cycle"
    _variance = 1.0

    def __init__(
        self,
        length_scale: Any = 1.0,
        period: Any = 1.0,
        *,
        columns: Any = None,
        length_scale_bounds: Any = None,
        period_bounds: Any = None,
    ) -> None:
        length_scale, columns = by_column("length_scale", length_scale, columns)
        period, columns = by_column("period", period, columns)
        check.numbers("period", period, strict=True)
        self._keep(
            columns,
            length_scale=checked_lengths("length_scale", length_scale),
            period=period,
            length_scale_bounds=length_scale_bounds,
            period_bounds=period_bounds,
        )

    def _prior(self, name: str, theta: Floats, extents: Extents) -> Prior:
        if name == "length_scale":  # a cycle is a sine and a few harmonics
            return Prior(0.3, 1.5, theta - 30, theta + 30)
        cycles = (extents.ranges if len(theta) > 1 else extents.ranges.max()) / np.exp(theta)
        step = _PHASE_STEP / np.maximum(cycles, _PHASE_STEP)
        # How far it may move from its peak in the spectrum is the width of that peak.
        return Prior(theta, float(np.max(step)) / _PHASE_STEP, theta - 30, theta + 30, step)

    def _frequencies(self, count: int, columns: int, rng: np.random.Generator) -> Floats:
        """A column's factor is exp((cos θ − 1)/ℓ²), the characteristic function of the difference
        of two Poisson counts of mean 1/2ℓ². That difference is the harmonic."""
        mean = 0.5 / np.asarray(self.length_scale, float) ** 2
        up, down = rng.poisson(mean, (2, count, columns))
        return np.asarray(2 * np.pi * (up - down) / np.asarray(self.period, float))

    def _emit(self, program: Program) -> dict[str, Slope]:
        lengths, periods = (np.asarray(v, float).ravel() for v in (self.length_scale, self.period))
        metric = program.metric("periodic", self.columns, ("length_scale", 1 / lengths), periods)
        program.node("exponential", metric, gamma=2.0)
        return {
            "length_scale": lambda found: -_like(lengths, found.by_log_scale[metric]),
            "period": lambda found: _like(periods, found.by_log_period[metric]),
        }
