"""The fitted function along one column."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.special import ndtri

from .._data import parameters as check
from .._data.validation import require_rows
from .._estimators.lazy import in_memory
from .._model.inference import term_variances
from .._runtime.types import Data, Floats
from ..kernels._spectrum import estimated_kernel
from ._legend import legend_above_data
from ._models import (
    has_error_bars,
    observed_targets,
    require_a_function_of_columns,
    table_of_model,
    uses_of_model,
)
from ._names import AS_TEXT, names_of, position
from ._slice import Slice

_MOST_BUMPS = 300
# The points of one level are spread over this share of the distance to the next.
_JITTER = 0.5


def plot_fit(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    feature: int | str | None = None,
    target: int | str = 0,
    term: int | None = None,
    level: float | None = 0.95,
    bumps: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data, the fitted curve and the band for new observations.

    With several features, the curve runs along one, and holds the others at their medians or their
    commonest levels. The points are then partial residuals: each stands as far from the curve as
    its row's target does from its prediction. A category's levels, and a missing value, each get a
    mark in place of the curve.

    Parameters
    ----------
    model : fitted regressor
        Any regressor of this package.
    X : table of shape (n_samples, n_features)
        The rows, in any form that the model takes. They set the range of the curve.
    y : array-like, default=None
        Their targets, drawn as points.
    feature : int or str, default=None
        The position or name of the column to draw along. None is the first, or the first that
        `term` reads.
    target : int or str, default=0
        The position or name of the column of y.
    term : int, default=None
        Draw only this one of the kernel's additive terms, by its position in `predict_terms`. It
        is on the scale of the family's link, and has no intercept. Its band is that of its shape:
        of the term less its mean along the line.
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
    require_a_function_of_columns(model)
    X, y = in_memory(X=X, y=y)
    X = table_of_model(model, X)
    require_rows("X", X)
    count, features = X.shape
    predictions = np.reshape(model.predict(X), (count, -1))
    target_names = names_of(y, predictions.shape[1], "y")
    output = position("target", target, target_names)
    first = 0 if term is None else _first_column(model, term, bumps)
    column = position("feature", first if feature is None else feature, names_of(X, features, "x"))
    line = Slice(X, column, uses_of_model(model))

    def of_target(values: Any) -> Floats:
        each = values if predictions.shape[1] == 1 else values[..., output]
        return np.reshape(each, (len(values), -1))

    def heights(values: Floats) -> Floats:
        if term is None:
            return of_target(model.predict(line.rows(values)))[:, 0]
        return of_target(model.predict_terms(line.rows(values)))[:, term]

    is_partial = features > 1 or term is not None
    points = None if y is None else observed_targets(y, predictions.shape)[:, output]
    if points is not None and is_partial:
        distinct, each = np.unique(line.values, return_inverse=True)
        residuals = points - predictions[:, output]
        if term is not None and model._model.family._has_link:
            slopes = model._model.family._slope(model._model.predict(X))[:, output]
            residuals = residuals / np.where(slopes > 0, slopes, np.nan)
        points = residuals + heights(distinct)[each]
    values, cut = np.append(line.curve, line.marks), len(line.curve)
    places, fit, band = line.places(values), heights(values), None
    if term is None and level is not None and has_error_bars(model):
        band = np.hstack([of_target(e) for e in model.predict_interval(line.rows(values), level)])
    elif term is not None and level is not None and has_error_bars(model):
        check.level(level)
        std = of_target(_std_of_shapes(model, line.rows(values)))[:, [term]]
        band = fit[:, None] + std * ndtri([(1 - level) / 2, (1 + level) / 2])

    ax = ax or pyplot.subplots(layout="constrained")[1]
    if points is not None:
        _draw_points(ax, line, points, "partial residuals" if is_partial else "data")
    name, share = "fit" if term is None else f"term {term}", f"{100 * (level or 0):g}%"
    held = f"{share} of new observations" if term is None else f"{share} band of its shape"
    _draw_fit(ax, places, fit, band, cut, name, held)
    if bumps and cut:
        base = np.atleast_1d(model.intercept_)[output]
        _draw_bumps(ax, places[:cut], of_target(model.contributions(line.rows(line.curve))).T, base)
    line.label_axis(ax)
    is_linked = term is not None and model._model.family._has_link
    scale = ", on the scale of the link" if is_linked else ""
    ax.set_ylabel(f"{target_names[output]}{scale}", **AS_TEXT)
    legend_above_data(ax)
    return ax


def _first_column(model: Any, term: int, bumps: bool) -> int:
    if not hasattr(model, "predict_terms"):
        raise TypeError(f"A {type(model).__name__} has no terms. Pass the regressor itself.")
    if bumps:
        raise ValueError("The bumps belong to the whole kernel. Ask for term or bumps, not both.")
    kernels, effects = estimated_kernel(model._model.kernel).of_terms(), model._model.effects
    kernels += [effects.basis.reader] if effects else []
    if check.whole("term", term, 0) >= len(kernels):
        terms = [kernel.expression for kernel in kernels]
        raise ValueError(f"term={term!r} is not a position among the kernel's terms, {terms}.")
    return int(np.argmax(kernels[term].used))


def _std_of_shapes(model: Any, X: Data) -> Floats:
    """Terms can trade a constant with one another, and that doubt can dwarf a term's curve."""
    fitted, read = model._model, partial(term_variances, centred=True)
    with model._progress():
        variances = fitted.of_each_target(read, model._query_table(X), power=2)
    return np.asarray(np.sqrt(fitted.like_y(variances)))


def _draw_points(ax: Axes, line: Slice, heights: Floats, label: str) -> None:
    places = line.places(line.values)
    if line.is_categorical:
        places = places + _JITTER * np.random.default_rng(0).uniform(-0.5, 0.5, len(places))
    size = float(np.clip(2000 / len(places), 2, 14))
    ax.scatter(places, heights, s=size, color="0.25", lw=0, label=label, zorder=3)


def _draw_fit(
    ax: Axes, places: Floats, fit: Floats, band: Floats | None, cut: int, name: str, band_name: str
) -> None:
    """A curve through the values before `cut`, and a mark for each after it."""
    shade: dict[str, Any] = {"color": "C0", "alpha": 0.2}
    if cut:
        ax.plot(places[:cut], fit[:cut], color="C0", lw=2, label=name, zorder=4)
        if band is not None:
            ax.fill_between(places[:cut], *band[:cut].T, lw=0, label=band_name, **shade)
    if cut < len(places):
        ax.plot(places[cut:], fit[cut:], "D", color="C0", label="" if cut else name, zorder=4)
        if band is not None:
            ax.vlines(places[cut:], *band[cut:].T, lw=10, label="" if cut else band_name, **shade)


def _draw_bumps(ax: Axes, places: Floats, bumps: Floats, base: float) -> None:
    largest = bumps[np.argsort(-np.abs(bumps).max(axis=1))[:_MOST_BUMPS]]
    lines = [np.column_stack([places, base + bump]) for bump in largest]
    ax.add_collection(LineCollection(lines, color="C1", lw=0.7, alpha=0.6, label="bumps"))
    ax.autoscale_view()
