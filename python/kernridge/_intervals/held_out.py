"""What a calibration learns from, and what it is asked about."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._runtime.types import Floats, Indices, Mask, Points


@dataclass(frozen=True)
class Clock:
    """The column that tells the time, and the last time that the model was trained on."""

    column: int
    end: float

    def horizons(self, X: Floats) -> Floats:
        return np.nan_to_num(X[:, self.column] - self.end)


@dataclass(frozen=True, eq=False)
class Predicted:
    """Rows, and what a model says of them."""

    X: Points  # encoded columns
    predictions: Floats  # rows × targets
    variance: Floats  # likewise: the function's, in units of y²
    weights: Floats | None  # None for rows of unknown precision


class ErrorModel(Protocol):
    def columns(self, count: int) -> Mask:
        """Which of the table's columns `offsets` reads."""

    def offsets(self, rows: Predicted, probabilities: Floats) -> Floats:
        """Quantiles less the prediction: rows × probabilities × targets."""


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """Rows with positive weight, predicted by a model that saw neither them nor their twins."""

    X: Points
    y: Floats  # rows × targets
    weights: Floats
    predictions: Floats
    variance: Floats  # of the function, in units of y²
    noise: Floats  # for each target, the variance of a row of weight one
    categorical: Mask | None = None
    groups: Indices | None = None  # rows that share a label are not independent
    clock: Clock | None = None  # for forecasts
    horizons: Floats | None = None  # with a clock: each row's time past the rows that predicted it

    def mean_squared_errors(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.average((self.y - self.predictions) ** 2, axis=0, weights=self.weights)


def find_clock(
    X: Floats, categorical: Mask, splits: list[tuple[Indices, Indices]]
) -> tuple[Clock, Floats] | None:
    """If every split tests on later values of some column than it trains on: that column, and the
    horizon of each test row, split after split. Of several, the one with the most even steps."""
    ahead = ~categorical & ~np.isnan(X).any(axis=0)
    for train, test in splits:
        ends = X[train].max(axis=0)
        ahead &= (X[test].min(axis=0) >= ends) & (X[test].max(axis=0) > ends)
    if not ahead.any():
        return None
    times = np.sort(X[:, ahead], axis=0)
    unevenness = ((np.diff(times, axis=0) / (times[-1] - times[0])) ** 2).sum(axis=0)
    column = int(np.flatnonzero(ahead)[np.argmin(unevenness)])
    time = X[:, column]
    horizons = np.concatenate([time[test] - time[train].max() for train, test in splits])
    return Clock(column, float(time.max())), horizons
