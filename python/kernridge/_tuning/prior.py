"""What is believed of a kernel's parameters before the data are seen, and how far each may move."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from .._runtime.types import Floats
from ..kernels import Categorical, Constant, Kernel, Mapped, Periodic, WhiteNoise
from ..kernels._settled import SettledKernel
from ..kernels._stationary import Radial

# From a parameter's theta to minus twice its log prior, the slope of that, and how many numbers
# have in effect been learnt.
Penalty = Callable[[Floats], tuple[float, Floats, float]]

# A length scale stays within these multiples of its column's spread.
_LENGTHS = np.log([1e-9, 1e5])
# A period moves in steps that shift its last cycle by this share of a turn.
_PHASE_STEP = 0.05
# The width of the prior on each log length scale about the shared one, when rows are plenty. It
# narrows as the columns come to outnumber this share of the rows.
_LENGTH_WIDTH, _PLENTY = 1.0, 0.05
# The width of the prior on each entry of a learnt metric, which starts as the identity.
_METRIC_WIDTH = 0.5
# To give a column up is a smaller decision than to tune it, and overfits less.
_PRICE_OF_AN_IDLE_COLUMN = 0.25
# To have a length for each column at all, however little they differ.
_PRICE_OF_OWN_LENGTHS = 1.5
# The length scale, in spreads, beyond which a column is more idle than not.
_IDLE_LENGTH = 3.0


@dataclass
class Ranges:
    """For each entry of one kernel's theta."""

    bounds: Floats
    steps: Floats  # a move that matters about as much as a factor of e in a length scale
    widening: Floats  # the direction in which every length grows
    is_weight: Any
    penalties: list[tuple[slice, Penalty]] = field(default_factory=list)

    def penalty(self, theta: Floats) -> tuple[float, Floats, float]:
        total, slopes, learnt = 0.0, np.zeros_like(theta), 0.0
        for place, penalty in self.penalties:
            value, slopes[place], count = penalty(theta[place])
            total, learnt = total + value, learnt + count
        return total, slopes, learnt


class Prior(Protocol):
    def ranges(self, kernel: SettledKernel) -> Ranges: ...


def _spans(kernel: SettledKernel, X: Floats) -> list[tuple[Kernel, str, slice, Floats]]:
    """Each free parameter's kernel, name and place in theta, and the points that it reads."""
    found, start, points = [], 0, kernel.features.of(X)
    pairs = kernel.expression._free_parameters()
    for (own, parameter), run in zip(pairs, kernel.parameter_runs, strict=True):
        size = np.size(getattr(own, parameter.name))
        found.append((own, parameter.name, slice(start, start + size), points[:, run]))
        start += size
    return found


def _like(size: int, by_column: Floats) -> Floats:
    return by_column if size == len(by_column) else np.full(size, by_column.max())


class FlatPrior:
    """For a kernel that the user wrote: its own bounds, within what the data can tell apart."""

    def __init__(self, X: Floats) -> None:
        self._X = X[:: len(X) // 500 + 1]

    def ranges(self, kernel: SettledKernel) -> Ranges:
        theta, given = kernel.expression.theta, kernel.expression.bounds
        ranges = Ranges(
            theta[:, None] + [-30.0, 30.0],
            np.ones(len(theta)),
            np.zeros(len(theta)),
            np.zeros(len(theta), bool),
        )
        for own, name, place, points in _spans(kernel, self._X):
            self._describe(ranges, own, name, place, points, theta[place])
        bounds = np.where(np.isfinite(given), given, np.clip(ranges.bounds, *given.T[:, :, None]))
        ranges.bounds = bounds
        return ranges

    def _describe(
        self, ranges: Ranges, own: Any, name: str, place: slice, points: Floats, theta: Floats
    ) -> None:
        ranges.penalties.append((place, lambda values: (0.0, np.zeros_like(values), len(values))))
        if isinstance(own, Radial) and name == "length_scale":
            spreads = _like(len(theta), np.ptp(points, axis=0))
            natural = np.where(spreads > 0, np.log(np.where(spreads > 0, spreads, 1)), theta)
            ranges.bounds[place], ranges.widening[place] = natural[:, None] + _LENGTHS, 1
        elif isinstance(own, Categorical):
            ranges.bounds[place], ranges.widening[place] = (-8, 14), 1
        elif isinstance(own, Periodic) and name == "period":
            cycles = _like(len(theta), np.ptp(points, axis=0)) / np.exp(theta)
            ranges.steps[place] = _PHASE_STEP / np.maximum(cycles, _PHASE_STEP)
        elif isinstance(own, Mapped):
            matrix = np.asarray(own.matrix, float)
            sizes = np.broadcast_to(np.linalg.norm(matrix, axis=0), matrix.shape).ravel()
            ranges.steps[place] = np.where(sizes > 0, sizes, sizes.max() or 1) / 2
            ranges.bounds[place] = -np.inf, np.inf
        ranges.is_weight[place] = isinstance(own, Constant | WhiteNoise)


def _cauchy(centre: Any, width: float) -> Penalty:
    def penalty(theta: Floats) -> tuple[float, Floats, float]:
        z = (theta - centre) / width
        moved = z**2 / (0.1 + z**2)
        return float(2 * np.log1p(z**2).sum()), 4 * z / (1 + z**2) / width, float(moved.sum())

    return penalty


def _shrunk_lengths(log_spreads: Floats, width: float) -> Penalty:
    """A Cauchy prior about a shared length, in spreads or in the columns' own units, whichever is
    nearer. Its heavy tails let a few columns stand out at little cost, and hold the many together.
    """

    def about_centre(offsets: Floats) -> tuple[float, Floats]:
        centre = np.median(offsets)
        for _ in range(8):
            pulls = 1 / (width**2 + (offsets - centre) ** 2)
            centre = pulls @ offsets / pulls.sum()
        z = (offsets - centre) / width
        return float(2 * np.log1p(z**2).sum()), z

    def penalty(theta: Floats) -> tuple[float, Floats, float]:
        value, z = min(about_centre(theta), about_centre(theta + log_spreads), key=lambda p: p[0])
        moved = (z * width) ** 2 / (0.1 + (z * width) ** 2)
        active = 1 / (1 + np.exp(2 * (theta - theta.min())) / _IDLE_LENGTH**4)
        prices = _PRICE_OF_AN_IDLE_COLUMN + (1 - _PRICE_OF_AN_IDLE_COLUMN) * active
        learnt = 1 + _PRICE_OF_OWN_LENGTHS * (moved.max() > 1e-9) + moved @ prices
        return value, 4 * z / (1 + z**2) / width, float(learnt)

    return penalty


class StandardPrior(FlatPrior):
    """For the search's own kernels, on standardised coordinates."""

    def __init__(self, X: Floats, log_spreads: Floats, rows: int) -> None:
        super().__init__(X)
        self._log_spreads, self._rows = log_spreads, rows

    def _describe(
        self, ranges: Ranges, own: Any, name: str, place: slice, points: Floats, theta: Floats
    ) -> None:
        super()._describe(ranges, own, name, place, points, theta)
        penalty = _cauchy(0.0, 4.0)
        if isinstance(own, Radial) and name == "length_scale":
            ranges.bounds[place] = _LENGTHS + np.log([1, len(theta)])
            if len(theta) > 1:
                width = _LENGTH_WIDTH / np.sqrt(1 + len(theta) / (_PLENTY * self._rows))
                penalty = _shrunk_lengths(self._log_spreads[own.columns], width)
            else:
                penalty = _cauchy(0.5, 2.0)
        elif isinstance(own, Categorical):
            penalty = _cauchy(3.0, 2.5)
        elif isinstance(own, Mapped):
            penalty = _cauchy(np.eye(len(own.matrix)).ravel(), _METRIC_WIDTH)
        elif isinstance(own, Periodic):
            penalty = _cauchy(theta.copy() if name == "period" else 0.3, 1.5)
        ranges.penalties[-1] = place, penalty
