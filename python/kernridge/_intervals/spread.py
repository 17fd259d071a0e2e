"""How much wider or narrower than the posterior says the errors are, on each side of each row."""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Floats, Mask
from .curves import Curve, fit_curves

# The columns of a matrix of inputs. The table's own follow.
PREDICTION, LOG_VARIANCE, LOG_WEIGHT, LOG_HORIZON, FIRST_COLUMN = range(5)

# Before the data are seen, most inputs are expected to change the spread by about this share.
# Half or twice as much scores the same on real tables.
_EXPECTED_EFFECT = 0.05
# Forecasts are expected to worsen with the horizon, and weights may not be precisions.
_EXPECTED_EFFECTS = {LOG_WEIGHT: 0.5, LOG_HORIZON: 0.5}
# Of the table's columns, only the most promising are fitted, which bounds the work.
_MOST_COLUMNS = 12
_SCREENING_BINS = 4


@dataclass(frozen=True, eq=False)
class Kinds:
    """For each input: whether it is a category, and the least gap between its curve's knots."""

    categorical: Mask
    resolutions: Floats

    def flat_curve(self, j: int, x: Floats) -> Curve:
        return Curve.flat(x, bool(self.categorical[j]), self.resolutions[j])


@dataclass(frozen=True, eq=False)
class Spread:
    inputs: list[int]
    curves: list[Curve]  # one for each input; they add up to the logarithm of the spread
    below: Curve  # added for errors under the prediction; a function of the prediction
    above: Curve

    @classmethod
    def fit(cls, inputs: Floats, kinds: Kinds, errors: Floats, weights: Floats) -> "Spread":
        """`errors` are residuals over the posterior's standard deviation."""
        sizes = np.abs(errors)
        chosen = _promising(inputs, kinds.categorical, sizes)
        curves, total = fit_curves(
            [inputs[:, j] for j in chosen],
            [kinds.flat_curve(j, inputs[:, j]) for j in chosen],
            [_EXPECTED_EFFECTS.get(j, _EXPECTED_EFFECT) for j in chosen],
            sizes,
            weights,
        )
        sizes = sizes * np.exp(-total)

        def tail(side: Mask) -> Curve:
            x = inputs[side, PREDICTION]
            flat = kinds.flat_curve(PREDICTION, x)
            if not len(x):
                return flat
            return fit_curves([x], [flat], [_EXPECTED_EFFECT], sizes[side], weights[side])[0][0]

        return cls(chosen, curves, tail(errors < 0), tail(errors > 0))

    def __call__(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The factors below and above the prediction."""
        total = np.zeros(len(inputs))
        for j, curve in zip(self.inputs, self.curves, strict=True):
            total += curve(inputs[:, j])
            if j == LOG_HORIZON:
                total += _continued(curve, inputs[:, j])
        x = inputs[:, PREDICTION]
        return np.exp(total + self.below(x)), np.exp(total + self.above(x))


def _continued(curve: Curve, log_horizon: Floats) -> Floats:
    """Errors that grew up to the longest horizon tried go on growing, at most in proportion."""
    slope = (curve.values[-2] - curve.values[0]) / max(curve.knots[-1] - curve.knots[0], 1)
    beyond = np.fmax(log_horizon - curve.knots[-1], 0)
    return np.clip(slope, 0, 1) * beyond  # type: ignore[no-any-return]


def _promising(inputs: Floats, categorical: Mask, sizes: Floats) -> list[int]:
    varying = [j for j in np.flatnonzero(_varies(inputs)).tolist() if j != PREDICTION]
    # A label that no two rows share, such as an id, says nothing of a new row.
    ids = {j for j in varying if categorical[j] and len(np.unique(inputs[:, j])) == len(inputs)}
    columns = [j for j in varying if j >= FIRST_COLUMN and j not in ids]
    if len(columns) > _MOST_COLUMNS:
        ranks = (np.argsort(np.argsort(sizes)) / len(sizes) - 0.5) * np.sqrt(12)
        promise = [_promise(inputs[:, j], bool(categorical[j]), ranks) for j in columns]
        columns = sorted(columns[k] for k in np.argsort(promise, kind="stable")[-_MOST_COLUMNS:])
    return [PREDICTION, *(j for j in varying if j < FIRST_COLUMN), *columns]


def _varies(inputs: Floats) -> Mask:
    missing = np.isnan(inputs)
    return ((inputs != inputs[0]) & ~(missing & missing[0])).any(axis=0)  # type: ignore[no-any-return]


def _promise(x: Floats, categorical: bool, ranks: Floats) -> float:
    """Kruskal and Wallis's statistic over bins of x, in standard deviations above chance."""
    ordered = np.sort(x)
    edges = np.unique(x if categorical else ordered[:: -(-len(x) // _SCREENING_BINS)])
    bins = np.searchsorted(edges, x)
    counts = np.bincount(bins)
    freedom = max(int(np.count_nonzero(counts)) - 1, 1)
    statistic = np.sum(np.bincount(bins, ranks) ** 2 / np.maximum(counts, 1))
    return float((statistic - freedom) / np.sqrt(2 * freedom))
