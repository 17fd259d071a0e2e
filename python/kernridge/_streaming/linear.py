"""The basis of the linear kernel, whose features are the columns themselves.

Inner products of rows keep only the largest columns' digits, so this basis is never built from
them. Its points are orthonormal directions, and need no whitening.
"""

import numpy as np

from .._data.points import column_spreads, stored_like
from .._data.rows import Rows
from .._runtime.types import Floats
from ..kernels._arguments import training_points
from ..kernels._settled import SettledKernel
from .basis import Basis


def directions_spanning(rows: Floats) -> Floats:
    """Orthonormal rows with the span of these, which must be independent."""
    if len(rows) == rows.shape[1]:
        return np.eye(len(rows))
    # With the largest columns first, Householder reflections keep the digits of the small ones.
    order = np.argsort(-np.abs(rows).max(axis=0), kind="stable")
    directions = np.empty_like(rows)
    directions[:, order] = np.linalg.qr(rows[:, order].T)[0].T
    return directions


def linear_basis(
    kernel: SettledKernel, directions: Floats, sample: Rows, fit_intercept: bool
) -> Basis:
    """With an intercept any origin gives the same model, and one amid the rows keeps digits."""
    points = training_points(kernel, sample.X)
    centred = fit_intercept and isinstance(points, np.ndarray)
    origin = column_spreads(points, sample.weights)[0] if centred else None
    return Basis(kernel, stored_like(directions, points), None, origin)
