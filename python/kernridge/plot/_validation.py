"""The held-out error around a search's choice."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, NullFormatter
from sklearn.utils.validation import check_is_fitted

from .._estimators.kernel_ridge_cv import KernelRidgeCV
from .._report.surface import Surface, validation_surface
from .._runtime.types import Floats
from ._names import AS_TEXT

_SCORE = "held-out root mean squared error"
_COLOURS = 12
_CHOSEN: dict[str, Any] = {"marker": "*", "s": 180, "color": "C3", "edgecolor": "white"}
_CHOSEN |= {"label": "chosen", "zorder": 3, "clip_on": False}
_UNSCORED: dict[str, Any] = {"facecolor": "none", "edgecolor": "0.7", "hatch": "///", "lw": 0}
_UNSCORED |= {"label": "not scored: rounding would decide the fit", "zorder": 0}


def plot_validation(model: KernelRidgeCV, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out error over alpha and length scale, and mark the choice.

    The errors are computed now, for the chosen kernel, on the rows that it was tuned on. Where
    alpha is too small for the kernel's width, float64 cannot give the fit, and the picture is
    hatched.

    Parameters
    ----------
    model : KernelRidgeCV
        A fitted model. For a `KernelRidgeClassifierCV`, pass its `regressor_`.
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
    surface, chosen = validation_surface(model), np.unique(model.alpha_)
    ax = ax or pyplot.subplots(layout="constrained")[1]
    score = f"{_SCORE}, on the scale of the link" if model.family_._has_link else _SCORE
    ax.set_ylabel(score)  # contours put it on their colour bar instead
    if len(surface.widths) == 1:
        _draw_curve(ax, surface.alphas, surface.errors[0], chosen, "alpha")
    elif len(surface.alphas) == 1:
        width = np.array([surface.chosen_width])
        _draw_curve(ax, surface.widths, surface.errors[:, 0], width, surface.width_label)
    else:
        _draw_contours(ax, surface, chosen, score)
    if (name := model._model.kernel.name) != "expression":
        ax.set_title(f"{name} kernel", loc="right")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0)
    return ax


def _draw_contours(ax: Axes, surface: Surface, chosen: Floats, score: str) -> None:
    errors = np.ma.masked_invalid(surface.errors)
    levels = _round_levels(errors.min(), errors.max())
    colours = pyplot.get_cmap("viridis_r")(np.linspace(0, 1, len(levels) - 1))
    filled = ax.contourf(surface.widths, surface.alphas, errors.T, levels, colors=colours)
    ax.figure.colorbar(filled, ax=ax, label=score, ticks=levels, format="%.10g")
    if np.ma.is_masked(errors):
        ax.add_artist(Rectangle((0, 0), 1, 1, transform=ax.transAxes, **_UNSCORED))
    ax.scatter(np.full(len(chosen), surface.chosen_width), chosen, **_CHOSEN)
    ax.set(xscale="log", yscale="log", ylabel="alpha")
    ax.set_xlabel(surface.width_label, **AS_TEXT)
    _round_ticks(ax.xaxis)
    _round_ticks(ax.yaxis)


def _draw_curve(ax: Axes, along: Floats, errors: Floats, chosen: Floats, label: str) -> None:
    ax.plot(along, errors, marker=".")
    if (blank := np.isnan(errors)).any():
        beside = np.convolve(blank, np.ones(3))[1:-1] > 0
        ax.fill_between(along, 0, 1, beside, transform=ax.get_xaxis_transform(), **_UNSCORED)
    ax.scatter(chosen, np.interp(chosen, along, errors), **_CHOSEN)
    ax.set_xlabel(label, **AS_TEXT)
    if along.min() > 0:
        ax.set_xscale("log")
        _round_ticks(ax.xaxis)


def _round_levels(best: float, worst: float) -> Floats:
    """Levels that crowd towards the best score, where differences matter. Each is a multiple of the
    largest of 1, 2 and 5 times a power of ten that fits halfway to the next."""
    worst = max(worst, best * (1 + 1e-6)) or 1.0
    least = best or 1e-6 * worst
    levels = least * (worst / least) ** (np.linspace(0, 1, _COLOURS + 1) ** 1.5)
    gaps = np.minimum(np.gradient(levels), levels) / 2
    levels[0] = best
    powers = 10 ** np.floor(np.log10(gaps))
    steps = powers * np.select([gaps >= 5 * powers, gaps >= 2 * powers], [5, 2], 1)
    multiples = np.append(np.floor(levels / steps)[:-1], np.ceil(levels[-1] / steps[-1]))
    return np.unique([float(f"{level:.12g}") for level in multiples * steps])


def _round_ticks(axis: Any) -> None:
    axis.set_minor_formatter(NullFormatter())
    low, high = axis.get_view_interval()
    if high < 200 * low:  # too short a range for powers of ten alone
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
