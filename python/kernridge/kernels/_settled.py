"""A kernel with every parameter settled, and the two primitives on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from .._data.points import dense, for_core, stored_like
from .._runtime.loader import core
from .._runtime.memory import require_memory, row_slices
from .._runtime.progress import track
from .._runtime.types import Floats, Points

_METRIC_AND_PROFILE = {
    "linear": ("dot", "identity"),
    "poly": ("dot", "polynomial"),
    "sigmoid": ("dot", "sigmoid"),
    "cosine": ("cosine", "identity"),
    "chi2": ("chi2", "exponential"),
    "additive_chi2": ("chi2", "negation"),
    "rbf": ("squared_distance", "exponential"),
    "laplacian": ("manhattan", "exponential"),
    "matern12": ("squared_distance", "matern12"),
    "matern32": ("squared_distance", "matern32"),
    "matern52": ("squared_distance", "matern52"),
    "rational_quadratic": ("squared_distance", "rational_quadratic"),
    "precomputed": ("precomputed", "identity"),
    # A random Fourier feature: one point is a frequency, in turns, and the other is data.
    "fourier": ("dot", "wave"),
    # Plain distances, for the rules that choose a length scale.
    "euclidean": ("squared_distance", "square_root"),
    "manhattan": ("manhattan", "identity"),
}


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str  # the core's name for it, or "callable"
    gamma: float = 1.0
    degree: float = 3.0
    coef0: float = 1.0
    shape: float = 1.0
    scales: Floats | None = None  # multiplies each feature's difference
    origin: Floats | None = None  # of the phases of random Fourier features
    function: Callable[..., Any] | None = None
    arguments: dict[str, Any] | None = None  # for the function
    on_blocks: bool = False  # the function takes two blocks of rows, and not two rows

    @property
    def native(self) -> "core.Kernel":
        if self.name not in _METRIC_AND_PROFILE:
            raise ValueError(f"unknown kernel {self.name!r}")
        metric, profile = _METRIC_AND_PROFILE[self.name]
        leaf = (profile, 0, self.gamma, self.degree, self.coef0, self.shape)
        return core.Kernel([(metric, 0, -1, self.scales, None)], [leaf])

    @property
    def is_definite(self) -> bool:
        return self.function is None and self.native.is_definite

    def check_domain(self, name: str, points: Points) -> None:
        if self.name in ("chi2", "additive_chi2") and points.min() < 0:
            raise ValueError(
                f"Negative values in data passed as {name}: the {self.name} kernel is for counts "
                "and histograms. Rescale with MinMaxScaler, or use another kernel."
            )

    def prepare(self, rows: Points, cols: Points) -> Points:
        """The rows in the form that the core pairs with these columns."""
        if self.origin is None:
            return stored_like(rows, cols)
        # Subtracting first keeps the digits of large offsets. The last column meets the phase.
        lifted = np.ones((rows.shape[0], len(self.origin) + 1))
        np.subtract(dense(rows), self.origin, out=lifted[:, :-1])
        return lifted

    def matrix(self, rows: Points, cols: Points) -> Floats:
        if self.function is None:
            rows = self.prepare(rows, cols)
            return core.kernel_matrix(self.native, for_core(rows), for_core(cols))
        matrix = np.empty((rows.shape[0], cols.shape[0]))
        if rows is cols and not self.on_blocks:
            matrix[:] = self._call(rows, rows)  # which evaluates only one triangle
        else:
            for block in track(row_slices(len(matrix), 4 * cols.shape[0]), "calling the kernel"):
                matrix[block] = self._call(rows[block], cols)
        return matrix

    def product(self, rows: Points, cols: Points, vectors: Floats) -> Floats:
        """k(rows, cols) @ vectors, without storing the matrix."""
        if self.function is None:
            rows = self.prepare(rows, cols)
            return core.kernel_product(self.native, for_core(rows), for_core(cols), vectors)
        blocks = row_slices(rows.shape[0], 4 * cols.shape[0])
        return np.concatenate([self._call(rows[block], cols) @ vectors for block in blocks])

    def diagonal(self, points: Points) -> Floats:
        if self.function is None:
            return core.kernel_diagonal(self.native, for_core(points))
        rows = (points[i : i + 1] for i in range(points.shape[0]))
        return np.array([self._call(row, row)[0, 0] for row in rows])

    def gradient(self, rows: Points, cols: Floats, coefficients: Floats) -> Floats:
        """The gradient of k(x, cols) @ coefficients at each row x."""
        features, rows = rows.shape[1], self.prepare(rows, cols)
        if self.name == "cosine" and not rows.any(axis=1).all():
            raise ValueError("The cosine kernel has no gradient at a row of zeros in X.")
        return core.kernel_gradient(self.native, rows, cols, coefficients.copy())[:, :features]

    def for_solver(self, points: Points, memory_limit: float | None) -> tuple["Kernel", Points]:
        """The same matrix in terms that the core can evaluate."""
        if self.function is None:
            return self, points
        rows = points.shape[0]
        cure = "Use a named kernel, or fewer rows."
        require_memory(12 * rows**2, f"A callable kernel on {rows} rows", cure, memory_limit)
        return PRECOMPUTED, symmetric(self.matrix(points, points), "The callable kernel's matrix")

    def subset(self, points: Points, rows: Any) -> Points:
        """The training points at these rows."""
        return points[np.ix_(rows, rows)] if self.name == "precomputed" else points[rows]

    def _call(self, rows: Points, cols: Points) -> Floats:
        assert self.function is not None
        arguments = self.arguments or {}
        if cols.shape[0] == 0:
            return np.empty((rows.shape[0], 0))
        if self.on_blocks:
            block = dense(self.function(dense(rows), dense(cols), **arguments))
        else:
            block = pairwise_kernels(stored_like(rows, cols), cols, self.function, **arguments)
        if not np.isfinite(block).all():
            raise ValueError("The callable kernel returned NaN or infinity. It must be finite.")
        return np.asarray(block, np.float64)


PRECOMPUTED = Kernel("precomputed")


def symmetric(matrix: Floats, what: str) -> Floats:
    """The matrix, or its mean with its transpose if rounding in it could matter."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{what} must be a square matrix, but its shape is {matrix.shape}.")
    size = max(matrix.max(), -matrix.min())
    strips = [slice(start, start + 128) for start in range(0, len(matrix), 128)]
    gap = max(np.abs(matrix[s, : s.stop] - matrix[: s.stop, s].T).max() for s in strips)
    if gap <= 1e-14 * size:
        return matrix
    with np.errstate(over="ignore"):
        from_float32 = (matrix[0].astype(np.float32) == matrix[0]).all()
    if gap > (1e-5 if from_float32 else 1e-9) * size:
        raise ValueError(
            f"{what} is not symmetric: mirror entries differ by {gap:.3g}. Pass k(X, X) for the "
            "training rows, or (K + K.T) / 2 if the difference is noise."
        )
    require_memory(matrix.nbytes, f"{what}, made symmetric,", "Pass (K + K.T) / 2.")
    mean = matrix + matrix.T
    mean /= 2
    return np.ascontiguousarray(mean)


def require_finite(values: Floats) -> Floats:
    if not core.all_finite(values):
        raise core.KernelOverflowError(
            "The result is not finite on X: the kernel's values overflow, or a fractional degree "
            "meets a negative number. Put X on the scale of the training data, or lower gamma or "
            "degree."
        )
    return values
