"""Pictures of fitted models. They need matplotlib, which the `plot` extra installs."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullFormatter
from sklearn.utils.validation import check_is_fitted

from ._data import parameters as check
from ._data.points import dense
from ._data.unusable import is_frame
from ._data.validation import as_points, as_table, as_targets, target_table
from ._estimators.kernel_ridge_cv import KernelRidgeCV
from ._estimators.lazy import in_memory
from ._runtime.types import Data
from ._tuning.surface import validation_surface

__all__ = ["plot_fit", "plot_validation"]

_CURVE_POINTS = 600
_MOST_BUMPS = 300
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
        return list(table.columns)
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
