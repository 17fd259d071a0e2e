"""The fitted function and its error bar over two columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from .._data.validation import require_rows
from .._estimators.lazy import in_memory
from .._runtime.types import Data
from ._models import has_error_bars, require_a_function_of_columns, table_of_model, uses_of_model
from ._names import AS_TEXT, names_of, position
from ._slice import Slice

# Along each side. A finer grid would not show at a usual size, and each cell costs an error bar.
_CELLS = 100


def plot_map(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    features: Sequence[int | str] = (0, 1),
    target: int | str = 0,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw the prediction, and beside it its error bar, over two columns.

    Any other columns are held at their medians or their commonest levels.

    Parameters
    ----------
    model : fitted regressor
        Any regressor of this package. One without error bars gets the first picture alone.
    X : table of shape (n_samples, n_features)
        The rows, in any form that the model takes. They set the range, and are drawn as points.
    y : array-like, default=None
        Their targets, which colour the points as the prediction is coloured.
    features : pair of int or str, default=(0, 1)
        The positions or names of the columns across and up. They hold numbers or dates.
    target : int or str, default=0
        The position or name of the column of y.
    axes : sequence of matplotlib Axes, default=None
        Where to draw, one for each picture. None makes a new figure.

    Returns
    -------
    list of matplotlib Axes
        The axes drawn on.
    """
    require_a_function_of_columns(model)
    X, y = in_memory(X=X, y=y)
    X = table_of_model(model, X)
    require_rows("X", X)
    across, up = _sides(model, X, features)
    grid = np.meshgrid(
        *(np.linspace(side.curve[0], side.curve[-1], _CELLS) for side in (across, up))
    )
    rows = across.rows(grid[0].ravel(), {up.column: grid[1].ravel()})
    found = model.predict(rows, return_std=True) if has_error_bars(model) else [model.predict(rows)]
    names = names_of(y, np.size(found[0]) // _CELLS**2, "y")
    output = position("target", target, names)
    if axes is None:
        size = 5 * len(found), 4.2
        axes = pyplot.subplots(1, len(found), figsize=size, layout="constrained")[1]
    if len(axes := list(np.ravel(np.array(axes, object)))) < len(found):
        raise ValueError(f"axes must hold {len(found)} Axes, but it holds {len(axes)}.")

    known = ~np.isnan(across.values + up.values)
    points = across.places(across.values[known]), up.places(up.values[known])
    dot = float(np.clip(4000 / len(known), 1, 25))
    labels = str(names[output]), "standard deviation of the prediction"
    for ax, values, label, colours in zip(axes, found, labels, ("viridis", "magma"), strict=False):
        heights = np.reshape(values, (_CELLS, _CELLS, -1))[..., output]
        mesh = ax.pcolormesh(across.places(grid[0]), up.places(grid[1]), heights, cmap=colours)
        ax.figure.colorbar(mesh, ax=ax).set_label(label, **AS_TEXT)
        style: dict[str, Any] = {"color": "white", "s": dot / 3, "lw": 0}
        if y is not None and ax is axes[0]:
            seen = np.reshape(np.asarray(y, float), (len(known), -1))[known, output]
            style = {"c": seen, "norm": mesh.norm, "s": dot, "ec": "white", "lw": dot / 50}
        ax.scatter(*points, **style)
        ax.locator_params(axis="x", nbins=4)  # coordinates have many digits
        across.label_axis(ax, drawn=2)
        up.label_scale(ax.yaxis)
    return axes[: len(found)]


def _sides(model: Any, X: Data, features: Sequence[int | str]) -> list[Slice]:
    names = names_of(X, X.shape[1], "x")
    wanted = [features] if isinstance(features, str | int) else list(features)
    columns = [position("features", own, names) for own in wanted]
    if len(set(columns)) != 2 or len(columns) != 2:
        raise ValueError(f"features must name two different columns, but it is {features!r}.")
    sides = [Slice(X, column, uses_of_model(model)) for column in columns]
    for side, column in zip(sides, columns, strict=True):
        if not len(side.curve) or not np.ptp(side.curve):
            raise ValueError(
                f"A map needs numbers or dates that vary, and the column {names[column]!r} has "
                "none. Choose others with features, or draw it with plot_fit."
            )
    return sides
