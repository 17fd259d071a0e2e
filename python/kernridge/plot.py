"""Pictures of fitted models. They need matplotlib, which the `plot` extra installs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from scipy.stats import binom
from sklearn.utils.validation import check_is_fitted

from ._data import parameters as check
from ._data.frames import column_labels, is_frame
from ._data.points import dense
from ._data.validation import as_points, as_table, as_targets, target_table
from ._estimators.kernel_ridge_cv import KernelRidgeCV
from ._estimators.lazy import in_memory
from ._runtime.types import Data
from ._tuning.surface import validation_surface

__all__ = ["plot_calibration", "plot_fit", "plot_validation"]

_CURVE_POINTS = 600
_MOST_BUMPS = 300
_CALIBRATION_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
# With fewer rows, a bin's coverage would be mostly chance.
_LEAST_ROWS_IN_A_BIN, _MOST_BINS = 50, 10
# Column names are shown as written, even with dollar signs in them.
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def _position(argument: str, wanted: int | str, names: list[Any]) -> int:
    if isinstance(wanted, str) and wanted in names:
        return names.index(wanted)
    if isinstance(wanted, str) or check.whole(argument, wanted, 0) >= len(names):
        raise ValueError(f"{argument}={wanted!r} is neither a position nor a name in {names}.")
    return wanted


def _names(table: Data, count: int, letter: str) -> list[Any]:
    if is_frame(table):
        return column_labels(table)
    if count == 1:
        return [getattr(table, "name", None) or letter]
    return [f"{letter}{i}" for i in range(count)]


def _is_indefinite(model: Any) -> bool:
    kernel = getattr(getattr(model, "_posterior", None), "kernel", None)
    return kernel is not None and kernel.function is None and not kernel.is_definite


def plot_fit(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    feature: int | str = 0,
    target: int | str = 0,
    level: float | None = 0.95,
    bumps: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data, the fitted curve and the band for new observations.

    With several features, the curve runs along one and holds the others at their medians.

    Parameters
    ----------
    model : fitted regressor
        Any regressor of this package.
    X : array-like of shape (n_samples, n_features)
        The rows, which set the range of the curve.
    y : array-like, default=None
        Their targets, drawn as points.
    feature, target : int or str, default=0
        The position or name of the column of X, and of y, to draw.
    level : float or None, default=0.95
        The share of observations that the band should hold. None draws no band, and neither
        does a model that has no error bars.
    bumps : bool, default=False
        Also draw each point's contribution, about the intercept. At most the largest 300.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    check_is_fitted(model)
    X, y = in_memory(X=X, y=y)
    X = as_table("X", X)
    points = dense(as_points("X", X))
    names = _names(X, points.shape[1], "x")
    column = _position("feature", feature, names)
    along = np.linspace(points[:, column].min(), points[:, column].max(), _CURVE_POINTS)
    grid: Any = np.tile(np.median(points, axis=0), (_CURVE_POINTS, 1))
    grid[:, column] = along
    if is_frame(X):
        grid = type(X)(dict(zip(names, grid.T, strict=True)))
    curves = model.predict(grid).reshape(_CURVE_POINTS, -1)
    target_names = _names(y, curves.shape[1], "y")
    output = _position("target", target, target_names)

    ax = ax or pyplot.subplots(layout="constrained")[1]
    if y is not None:
        observed = as_targets(target_table(y, len(points)))[:, output]
        size = float(np.clip(2000 / len(points), 2, 14))
        ax.scatter(points[:, column], observed, s=size, color="0.25", lw=0, label="data", zorder=3)
    ax.plot(along, curves[:, output], color="C0", lw=2, label="fit", zorder=4)
    if level is not None and hasattr(model, "predict_interval") and not _is_indefinite(model):
        ends = (
            end.reshape(_CURVE_POINTS, -1)[:, output] for end in model.predict_interval(grid, level)
        )
        label = f"{100 * level:g}% of new observations"
        ax.fill_between(along, *ends, color="C0", alpha=0.2, lw=0, label=label)
    if bumps:
        each = model.contributions(grid).reshape(_CURVE_POINTS, -1, curves.shape[1])[..., output].T
        largest = each[np.argsort(-np.abs(each).max(axis=1))[:_MOST_BUMPS]]
        base = np.atleast_1d(model.intercept_)[output]
        lines = [np.column_stack([along, base + bump]) for bump in largest]
        ax.add_collection(LineCollection(lines, color="C1", lw=0.7, alpha=0.6, label="bumps"))
        ax.autoscale_view()
    others = " (other columns at their medians)" if len(names) > 1 else ""
    ax.set_xlabel(f"{names[column]}{others}", **_AS_TEXT)
    ax.set_ylabel(str(target_names[output]), **_AS_TEXT)
    ax.legend()
    return ax


def plot_validation(model: KernelRidgeCV, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out error over alpha and length scale, and mark the choice.

    The errors are computed now, for the chosen kernel, on the rows that it was tuned on.

    Parameters
    ----------
    model : KernelRidgeCV
        A fitted model.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    if not isinstance(model, KernelRidgeCV):
        raise TypeError(f"model must be a KernelRidgeCV, but it is a {type(model).__name__}.")
    check_is_fitted(model)
    surface = validation_surface(model)
    ax = ax or pyplot.subplots(layout="constrained")[1]
    score_label = "held-out root mean squared error"
    chosen = np.unique(model.alpha_)
    mark: dict[str, Any] = {"marker": "*", "s": 180, "color": "C3", "edgecolor": "white"}
    mark |= {"label": "chosen", "zorder": 3, "clip_on": False}
    errors = np.ma.masked_invalid(surface.errors)
    if len(surface.widths) > 1 and len(surface.alphas) > 1:
        # Levels crowd towards the best score, where differences matter.
        best = errors.min()
        levels = best + (max(errors.max(), best + 1e-12) - best) * np.linspace(0, 1, 15) ** 2
        filled = ax.contourf(
            surface.widths,
            surface.alphas,
            errors.T,
            levels,
            colors=pyplot.get_cmap("viridis_r")(np.linspace(0, 1, 14)),
        )
        ax.figure.colorbar(filled, ax=ax, label=score_label, format="%.4g")
        ax.scatter(np.full(len(chosen), surface.chosen_width), chosen, **mark)
        ax.set_yscale("log")
        labels = surface.width_label, "alpha"
    else:
        over_alpha = len(surface.widths) == 1
        along, marked = (
            (surface.alphas, chosen)
            if over_alpha
            else (surface.widths, np.array([surface.chosen_width]))
        )
        ax.plot(along, errors.ravel(), marker=".")
        ax.scatter(marked, np.interp(marked, along, surface.errors.ravel()), **mark)
        labels = "alpha" if over_alpha else surface.width_label, score_label
    ax.set_xscale("log")
    ax.xaxis.set_minor_formatter(NullFormatter())
    low, high = ax.get_xlim()
    if high < 200 * low:  # too short a range for powers of ten alone
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel(labels[0], **_AS_TEXT)
    ax.set_ylabel(labels[1])
    ax.set_title(f"{model._model.kernel.name} kernel")
    ax.legend()
    return ax


def plot_calibration(
    model: Any,
    X: Data,
    y: Data,
    *,
    level: float = 0.95,
    target: int | str = 0,
    sample_weight: Data = None,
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
    axes : pair of matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    pair of matplotlib Axes
        Coverage against the level, and against the prediction.
    """
    if not hasattr(model, "predict_quantiles"):
        raise TypeError(f"A {type(model).__name__} has no intervals. Use KernelRidgeCV.")
    if check.positive("level", level) >= 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, but it is {level!r}.")
    X = as_table("X", X)
    predictions = model.predict(X).reshape(X.shape[0], -1)
    count, targets = predictions.shape
    y = target_table(y, count)
    observed = as_targets(y, whole=True)
    if observed.shape[1] != targets:
        raise ValueError(f"y has {observed.shape[1]} columns, but the model has {targets}.")
    names = _names(y, targets, "y")
    output = _position("target", target, names)
    levels = np.append(_CALIBRATION_LEVELS, level)
    ends = model.predict_quantiles(X, np.append(1 - levels, 1 + levels) / 2, sample_weight)
    lower, upper = np.split(ends.reshape(count, -1, targets)[..., output], 2, axis=1)
    held = (lower <= observed[:, [output]]) & (observed[:, [output]] <= upper)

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
    right.set_xlabel(f"predicted {names[output]}", **_AS_TEXT)
    right.set_ylabel(f"share inside the {100 * level:g}% interval", **_AS_TEXT)
    left.legend()
    return left, right


def _draw_coverage(ax: Axes, x: Any, shares: Any, levels: Any, rows: int) -> None:
    levels = np.broadcast_to(levels, len(x))
    ax.plot(x, shares, marker="o", ms=4, color="C0", label="observed", zorder=3)
    ax.plot(x, levels, color="0.4", lw=1, ls="--", label="promised")
    low, high = np.array(binom.interval(0.95, rows, levels)) / rows
    ax.fill_between(x, low, high, color="0.5", alpha=0.2, lw=0, label="within chance")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
