"""Turns held-out residuals into the quantiles of a new observation, whatever the noise's shape.

A residual is divided by the posterior's standard deviation, and then by a spread that is learnt
from the row. What is left is taken to have one distribution for all rows (locally weighted
conformal prediction: Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, 2018).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import median_abs_deviation, rankdata

from .._exact.rounding import DEFAULT_PROMISE
from .._runtime.progress import track
from .._runtime.threads import serial_blas
from .._runtime.types import Floats, Indices, Mask
from .curves import WILD
from .held_out import Clock, HeldOutRows, Predicted
from .spread import FIRST_COLUMN, LOG_HORIZON, LOG_VARIANCE, PREDICTION, Kinds, Spread
from .tails import Tails, correlation_in_groups

# Each residual is divided by a spread that was learnt on the other folds.
_FOLDS = 5
# A row is away from the data by as much as its variance passes this quantile of theirs.
_USUAL_VARIANCE = 0.9
# Where the model interpolates, a variance counts as at least this share of the usual one.
_LEAST_VARIANCE = 1e-9
# A spread changes only over this share of the median residual, and of the variance.
_PREDICTION_RESOLUTION, _VARIANCE_RESOLUTION = 0.5, 0.05
# The typical noise is a mean that is cut off here, so that rows of almost no weight leave it alone.
_TYPICAL_NOISE = 0.9
# An input drifts if its rank correlation with time is above this.
_DRIFTING = 0.5
# The interval that is compared with the function's own error bar.
_REFERENCE = np.array([0.025, 0.975])
_REFERENCE_WIDTH = float(np.ptp(ndtri(_REFERENCE)))


@dataclass(frozen=True, eq=False)
class Errors:
    """The distribution of one target's errors."""

    noise: float  # the variance of a row of weight one, or of a typical row
    least_variance: float
    usual_variance: float
    spread: Spread
    tails: Tails

    @classmethod
    def fit(cls, held: HeldOutRows, target: int, *, weighted: bool) -> "Errors":
        noise, variance = float(held.noise[target]), np.maximum(held.variance[:, target], 0)
        if not weighted:
            each = 1 / held.weights
            noise *= float(np.minimum(each, np.quantile(each, _TYPICAL_NOISE)).mean())
        usual = float(np.quantile(variance, _USUAL_VARIANCE))
        least = _LEAST_VARIANCE * usual if usual or noise else 1.0
        rows = Predicted(
            held.X, held.predictions, held.variance, held.weights if weighted else None
        )
        deviation, inputs = _describe(rows, target, noise, least, held.horizons)
        categorical = np.zeros(inputs.shape[1], bool)
        if held.categorical is not None and not sparse.issparse(held.X):
            categorical[FIRST_COLUMN:] = held.categorical
        residuals = _residuals(held.y[:, target], held.predictions[:, target])
        errors = residuals / deviation
        if held.clock is not None:
            inputs[:, _misleading_ahead(inputs, errors, FIRST_COLUMN + held.clock.column)] = 0
        groups = np.arange(len(errors)) if held.groups is None else held.groups
        kinds = Kinds(categorical, _resolutions(inputs.shape[1], residuals))
        return cls(noise, least, usual, *_cross_fit(inputs, kinds, errors, groups))

    def offsets(
        self, rows: Predicted, target: int, horizons: Floats | None, probabilities: Floats
    ) -> Floats:
        deviation, inputs = _describe(rows, target, self.noise, self.least_variance, horizons)
        below, above = ((deviation * factor)[:, None] for factor in self.spread(inputs))
        errors = self.tails.quantiles(np.append(probabilities, _REFERENCE))
        offsets = errors * np.where(errors < 0, below, above)
        # Residuals say nothing of places that no row came near. There the posterior is a floor.
        unexplored = np.sqrt(np.maximum(rows.variance[:, target] - self.usual_variance, 0))
        reached = (offsets[:, -1] - offsets[:, -2]) / _REFERENCE_WIDTH
        shortfall = np.maximum(unexplored - reached, 0)
        return offsets[:, :-2] + shortfall[:, None] * ndtri(probabilities)  # type: ignore[no-any-return]


def _describe(
    rows: Predicted, target: int, noise: float, least: float, horizons: Floats | None
) -> tuple[Floats, Floats]:
    """The posterior's standard deviation for an observation, and the inputs of its spread."""
    count = len(rows.predictions)
    weights = np.ones(count) if rows.weights is None else rows.weights
    function = np.maximum(rows.variance[:, target], least)
    horizons = np.ones(count) if horizons is None else np.maximum(horizons, np.finfo(float).tiny)
    inputs = [rows.predictions[:, target], np.log(function + np.finfo(float).tiny)]
    inputs += [np.log(weights), np.log(horizons), *([] if sparse.issparse(rows.X) else [rows.X])]
    return np.sqrt(function + noise / weights), np.column_stack(inputs)


def _residuals(y: Floats, predictions: Floats) -> Floats:
    """None is smaller than the solver's promise, since the final fit rounds in its own way."""
    least = DEFAULT_PROMISE * median_abs_deviation(y, scale="normal")
    return np.copysign(np.maximum(np.abs(y - predictions), least), y - predictions)  # type: ignore[no-any-return]


def _resolutions(count: int, residuals: Floats) -> Floats:
    """For each input, the least difference that a curve may tell apart.

    Leaving a row out moves its prediction away from it, by a small share of its residual. Among
    rows that are otherwise alike, that would give each residual away. So would the rounding errors
    of their variances, which follow the order of the rows. And leaving out a few wild rows moves
    their whole fold's predictions, by under twice what they add to the mean.
    """
    resolutions, sizes = np.zeros(count), np.abs(residuals)
    moved = 2 * sizes[sizes > WILD * sizes.mean()].sum() / len(sizes)
    resolutions[PREDICTION] = max(_PREDICTION_RESOLUTION * float(np.median(sizes)), moved)
    resolutions[LOG_VARIANCE] = _VARIANCE_RESOLUTION
    return resolutions


def _misleading_ahead(inputs: Floats, errors: Floats, clock: int) -> Mask:
    """New rows lie beyond all the clock's values. And early forecasts had less history, so if they
    were the worse, whatever drifts with time would take the credit and narrow the future."""
    ranks = rankdata(np.column_stack([np.nan_to_num(inputs), np.abs(errors)]), axis=0)
    ranks -= ranks.mean(axis=0)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), np.finfo(float).tiny)
    with_time = ranks[:, clock] @ ranks
    misleading: Mask = (np.abs(with_time[:-1]) > _DRIFTING) & (with_time[-1] < 0)
    misleading[[clock, LOG_HORIZON]] = True, False
    return misleading


def _cross_fit(
    inputs: Floats, kinds: Kinds, errors: Floats, groups: Indices
) -> tuple[Spread, Tails]:
    groups = np.unique(groups, return_inverse=True)[1]
    correlation = correlation_in_groups(errors, groups)
    # A group of m rows is worth m/(1 + (m − 1)ρ) independent ones.
    shares = 1 / (1 + (np.bincount(groups)[groups] - 1) * correlation)
    freedom = max(float(shares.sum()), 1.0)
    if np.ptp(inputs[:, LOG_HORIZON]):
        # Each run of forecasts shows how errors grow along it, whatever error its rows share.
        shares = np.sqrt(shares)
    # Dealt in order of their predictions, so that the order of the rows cannot matter.
    centres = np.bincount(groups, inputs[:, PREDICTION]) / np.bincount(groups)
    folds = np.argsort(np.lexsort([np.bincount(groups, errors), centres]))[groups] % _FOLDS
    scaled = errors.copy()
    for fold in np.unique(folds):
        if (rest := folds != fold).any():
            spread = Spread.fit(inputs[rest], kinds, errors[rest], shares[rest])
            scaled[~rest] /= np.where(errors[~rest] < 0, *spread(inputs[~rest]))
    spread = Spread.fit(inputs, kinds, errors, shares)
    # Where the other folds saw no error at all, the spread is next to nothing and one error over it
    # is boundless. So none counts for more than the largest would at the mean spread.
    most = np.abs(errors).max() / np.where(errors < 0, *spread(inputs)).mean()
    return spread, Tails(np.sort(np.clip(scaled, -most, most)), freedom, correlation)


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each target, the errors of a row like those given, and of a row of known weight."""

    typical: list[Errors]
    weighted: list[Errors] | None  # None if all rows had one weight
    weight: float  # the largest
    clock: Clock | None

    @classmethod
    def fit(cls, held: HeldOutRows) -> "Calibration":
        def each_target(weighted: bool) -> list[Errors]:
            targets = track(range(held.y.shape[1]), "calibrating")
            return [Errors.fit(held, target, weighted=weighted) for target in targets]

        with serial_blas():
            weighted = each_target(True) if np.ptp(held.weights) else None
            return cls(each_target(False), weighted, float(held.weights.max()), held.clock)

    def columns(self, count: int) -> Mask:
        read = [j for e in self.typical + (self.weighted or []) for j in e.spread.inputs]
        read += [] if self.clock is None else [FIRST_COLUMN + self.clock.column]
        used = np.zeros(FIRST_COLUMN + count, bool)
        used[read] = True
        return used[FIRST_COLUMN:]

    def offsets(self, rows: Predicted, probabilities: Floats) -> Floats:
        errors = self.typical
        if rows.weights is not None and self.weighted is not None:
            errors = self.weighted
        elif rows.weights is not None:
            rows = replace(rows, weights=rows.weights / self.weight)
        horizons = None if self.clock is None else self.clock.horizons(rows.X)
        each = [own.offsets(rows, t, horizons, probabilities) for t, own in enumerate(errors)]
        return np.stack(each, axis=-1)
