"""The public `kernel_matrix`."""

from typing import Any

import numpy as np

from .._data.columns import Columns
from .._data.frames import column_labels, column_names, integer_labels, is_frame
from .._data.points import dense
from .._data.validation import as_points
from .._runtime.memory import require_memory
from .._runtime.progress import Progress
from .._runtime.types import Data, Floats
from ._arguments import kernel_name, settle_kernel, training_points, uses_of


def kernel_matrix(
    X: Data,
    Z: Data = None,
    kernel: Any = "linear",
    *,
    gamma: float | str | None = None,
    length_scale: Any = None,
    degree: float = 3,
    coef0: float = 1,
    kernel_params: dict[str, Any] | None = None,
) -> Floats:
    """Evaluate a kernel between every row of X and every row of Z.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, n_features)
        The points of the rows.
    Z : array-like or sparse matrix of shape (m, n_features), default=None
        The points of the columns. None means X, with any `WhiteNoise` on the diagonal.
    kernel, gamma, length_scale, degree, coef0, kernel_params
        As in `KernelRidge`. `"scale"` and `"median"` are taken from Z, so that
        `kernel_matrix(X_test, X_train)` matches `kernel_matrix(X_train)`.

    Returns
    -------
    ndarray of shape (n, m)
        The kernel values, in float64.
    """
    name, other = kernel_name(kernel), X if Z is None else Z
    if (
        name != "precomputed"
        and is_frame(X)
        and is_frame(Z)
        and column_labels(X) != column_labels(Z)
    ):
        raise ValueError(
            "X and Z must have the same columns in the same order. Select X's columns from Z."
        )
    if (uses := uses_of(kernel)) is not None:
        columns, cols = Columns.read(other, uses)
        rows = cols if Z is None else columns.encode(X)
    else:
        columns, rows = None, as_points("X", X, copy=name == "precomputed")
        cols = rows if Z is None else as_points("Z", Z)
    expected = cols.shape[0 if name == "precomputed" else 1]
    if rows.shape[1] != expected:
        raise ValueError(f"X has {rows.shape[1]} columns, but Z calls for {expected}.")
    cure = "Ask for a block of rows at a time."
    require_memory(8 * rows.shape[0] * cols.shape[0], "This kernel matrix", cure)
    arguments = kernel, gamma, length_scale, degree, coef0, kernel_params
    names, labels = column_names(other), integer_labels(other)
    settled = settle_kernel(cols, None, *arguments, columns=columns, names=names, labels=labels)
    if name == "precomputed":
        return dense(rows)
    cols = training_points(settled, cols)
    with Progress():
        matrix = settled.matrix(cols if Z is None else settled.points("X", rows), cols)
    if Z is None and settled.noise:
        matrix[np.diag_indices_from(matrix)] += settled.noise
    return matrix
