"""Reads the arguments `gradients` and `jacobian`, and a y that may have gaps."""

import numpy as np
from sklearn.utils import check_array

from .._runtime.types import Data, Floats
from .frames import column_names, is_lazy


def _numbers(name: str, data: Data) -> Floats:
    if is_lazy(data):
        raise TypeError(f"Slopes are not taken from Dask collections. Call {name}.compute() first.")
    if type(data) is not np.ndarray or data.dtype != np.float64:
        options = {"ensure_2d": False, "allow_nd": True, "ensure_all_finite": False}
        try:
            data = check_array(data, dtype=np.float64, **options)
        except (ValueError, TypeError) as error:
            raise type(error)(f"{name} cannot be used. {error}") from None
    return data  # type: ignore[no-any-return]


def _with_gaps(name: str, data: Data) -> Floats:
    if np.isinf(values := _numbers(name, data)).any():
        raise ValueError(f"{name} contains infinity. Use NaN for what is not known.")
    return values


def as_jacobian(jacobian: Data, shape: tuple[int, int], needed: Floats | None = None) -> Floats:
    """For a table of this shape. It may have gaps where the slopes that are `needed` have."""
    values = _numbers("jacobian", jacobian)
    if values.ndim != 3 or values.shape[:2] != tuple(shape) or not values.size:
        raise ValueError(
            f"jacobian must have the shape (rows, columns, directions), which for this X is "
            f"({shape[0]}, {shape[1]}, m), but its shape is {values.shape}."
        )
    if needed is not None and needed.shape != values.shape[::2]:
        raise ValueError(
            f"gradients must have one slope for each of jacobian's directions, in the shape "
            f"{values.shape[::2]}, but its shape is {needed.shape}."
        )
    gaps = ~np.isfinite(values)
    if (gaps if needed is None else gaps.any(axis=1) & ~np.isnan(needed)).any():
        raise ValueError("jacobian contains NaN or infinity. Give the direction of every slope.")
    return values


def read_slopes(
    X: Data, y: Data, gradients: Data, jacobian: Data
) -> tuple[Floats, Floats, Floats | None]:
    """The three as floats, with NaN in each gap. X is a table."""
    if gradients is None:
        raise ValueError("jacobian gives the directions of slopes, so it needs gradients too.")
    rows, slopes = X.shape[0], _with_gaps("gradients", gradients)
    slopes = slopes[:, None] if slopes.ndim == 1 else slopes
    values = np.full(rows, np.nan) if y is None else _with_gaps("y", y)
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"With gradients, y must be None or one target for the {rows} rows of X, but its shape "
            f"is {values.shape}. Fit a model for each target."
        )
    if jacobian is not None:
        return values.ravel(), slopes, as_jacobian(jacobian, X.shape, slopes)
    if slopes.shape != tuple(X.shape):
        raise ValueError(
            f"gradients must have the shape of X, {tuple(X.shape)}, but its shape is "
            f"{slopes.shape}. Use NaN for an unknown slope, or give their directions as jacobian."
        )
    ours, theirs = column_names(X), column_names(gradients)
    if ours and theirs and ours != theirs and set(ours) == set(theirs):
        raise ValueError(f"gradients has the columns of X in another order. Select {ours}.")
    return values.ravel(), slopes, None
