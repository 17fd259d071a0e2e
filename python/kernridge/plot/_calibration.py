"""How often intervals hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.stats import binom

from .._data import parameters as check
from .._data.frames import refuse_unpaired
from .._data.validation import as_table, target_table
from .._runtime.types import Data
from ._models import observed_targets
from ._names import AS_TEXT, names_of, position

_CALIBRATION_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
# With fewer rows, a bin's coverage would be mostly chance.
_LEAST_ROWS_IN_A_BIN, _MOST_BINS = 50, 10


def plot_calibration(
    model: Any,
    X: Data,
    y: Data,
    *,
    level: float = 0.95,
    target: int | str = 0,
    sample_weight: Data = None,
    exposure: Data = None,
    axes: Sequence[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Draw how often the intervals hold, against their level and against the prediction.

    The grey bands show where a share should fall, 19 times in 20, if the intervals are right.

    Parameters
    ----------
    model : fitted regressor
        Any that has `predict_quantiles`.
    X, y : array-like
        Rows that the model was not fitted on, and their targets.
    level : float, default=0.95
        The level of the intervals in the second picture.
    target : int or str, default=0
        The position or name of the column of y.
    sample_weight : float or array-like, default=None
        The precision of each row, as in `predict_interval`.
    exposure : float or array-like, default=None
        For counts: the time, area or size over which each row is taken.
    axes : pair of matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    pair of matplotlib Axes
        Coverage against the level, and against the prediction.
    """
    if not hasattr(model, "predict_quantiles"):
        raise TypeError(f"A {type(model).__name__} has no intervals. Use KernelRidgeCV.")
    check.level(level)
    refuse_unpaired({"X": X, "y": y})
    X = as_table("X", X)
    extra = {} if exposure is None else {"exposure": exposure}
    predictions = model.predict(X, **extra).reshape(X.shape[0], -1)
    count, targets = predictions.shape
    observed = observed_targets(y, predictions.shape)
    names = names_of(target_table(y, count), targets, "y")
    output = position("target", target, names)
    levels = np.append(_CALIBRATION_LEVELS, level)
    ends = model.predict_quantiles(X, np.append(1 - levels, 1 + levels) / 2, sample_weight, **extra)
    lower, upper = np.split(ends.reshape(count, -1, targets)[..., output], 2, axis=1)
    held = (lower <= observed[:, [output]]) & (observed[:, [output]] <= upper)
    if not (known := ~np.isnan(observed[:, output])).any():
        raise ValueError(f"y has no values of {names[output]!r}. Pass rows that have some.")
    held, predictions, count = held[known], predictions[known], int(known.sum())

    if axes is None:
        axes = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained")[1]
    left, right = axes
    _draw_coverage(left, levels[:-1], held[:, :-1].mean(axis=0), levels[:-1], count)
    left.set(xlabel="level of the interval", ylabel="share of rows inside")
    left.xaxis.set_major_formatter(PercentFormatter(1))
    bins = int(np.clip(count // _LEAST_ROWS_IN_A_BIN, min(2, count), _MOST_BINS))
    members = np.array_split(np.argsort(predictions[:, output]), bins)
    centres = [np.median(predictions[rows, output]) for rows in members]
    _draw_coverage(
        right, centres, [held[rows, -1].mean() for rows in members], level, count // bins
    )
    right.set_xlabel(f"predicted {names[output]}", **AS_TEXT)
    right.set_ylabel(f"share inside the {100 * level:g}% interval", **AS_TEXT)
    left.legend()
    return left, right


def _draw_coverage(ax: Axes, x: Any, shares: Any, levels: Any, rows: int) -> None:
    levels = np.broadcast_to(levels, len(x))
    ax.plot(x, shares, marker="o", ms=4, color="C0", label="observed", zorder=3)
    ax.plot(x, levels, color="0.4", lw=1, ls="--", label="promised")
    low, high = np.array(binom.interval(0.95, rows, levels)) / rows
    ax.fill_between(x, low, high, color="0.5", alpha=0.2, lw=0, label="within chance")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
