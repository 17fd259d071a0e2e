"""The ways to A⁻¹ for A = K + diag(alpha / weights), each in the shape of a Cholesky factor."""

from functools import cached_property, partial

import numpy as np

from ..._data.points import column_spreads, dense
from ..._exact.rounding import EPS
from ..._runtime.lapack import decompose
from ..._runtime.loader import core
from ..._runtime.types import Floats, Indices, Points
from ...kernels._settled import SettledKernel


class TiledInverse:
    """The whole inverse, as a gradient needs it, perhaps in float32."""

    def __init__(
        self, log_determinant: float, solved: Floats, tiles: "core.SymmetricMatrix"
    ) -> None:
        self._log_determinant, self.tiles = log_determinant, tiles
        self._solved: Floats | None = solved

    def solve(self, columns: Floats) -> Floats:
        """The first call is for the columns that were solved with the factor, more accurately."""
        solved, self._solved = self._solved, None
        return self.tiles.times(columns) if solved is None else solved

    def log_determinant(self) -> float:
        return self._log_determinant

    def inverse_diagonal(self) -> Floats:
        return self.tiles.diagonal()

    def inverse(self) -> Floats:
        return self.tiles.dense()


class Spectrum:
    """One decomposition of W^½·K·W^½, which serves every alpha and target.

    The linear kernel's comes from the SVD of its points, and so keeps the digits of small columns
    beside large ones. It has only as many vectors as columns, and the other eigenvalues are zero.
    """

    def __init__(
        self, kernel: SettledKernel, points: Points, weights: Floats, intercept: bool
    ) -> None:
        self.weights, roots = weights, np.sqrt(weights)[:, None]
        if kernel.name == "linear":
            X = dense(points)
            X = (X - column_spreads(X, weights)[0] * intercept) * roots
            self.vectors, singular, _ = decompose(partial(np.linalg.svd, full_matrices=False), X)
            self.values = np.where(singular > max(X.shape) * EPS * singular[0], singular, 0) ** 2
            self.noise = (100 * EPS) ** 2 * self.values.max()
        else:
            matrix = kernel.matrix(points, points)
            matrix *= roots
            matrix *= roots.T
            self.values, self.vectors = core.eigendecompose_in_place(matrix)
            self.noise = 100 * EPS * np.abs(self.values).max()
        self.vectors *= roots
        self.missing = len(weights) - len(self.values)
        self._last: tuple[Floats, Floats] | None = None

    @cached_property
    def squares(self) -> Floats:
        return np.asarray(self.vectors**2)

    def project(self, columns: Floats) -> Floats:
        """Remembers the last result, because every alpha asks for the same one."""
        if self._last is None or not np.array_equal(self._last[0], columns):
            self._last = columns, core.matmul(self.vectors.T, columns)
        return self._last[1]

    def inverse(self, alpha: float) -> "SpectralInverse | None":
        """None where the matrix is singular to working precision."""
        least = min(np.abs(self.values + alpha).min(), alpha if self.missing else np.inf)
        return SpectralInverse(self, alpha) if least > self.noise else None


class SpectralInverse:
    """A⁻¹ = V·diag(gains)·Vᵀ + diag(rest), where the rest is for eigenvalues that are left out."""

    def __init__(self, spectrum: Spectrum, alpha: float) -> None:
        self._spectrum, self._alpha = spectrum, alpha
        self._gains, self._rest = 1 / (spectrum.values + alpha), np.zeros_like(spectrum.weights)
        if spectrum.missing:
            self._gains, self._rest = self._gains - 1 / alpha, spectrum.weights / alpha

    def solve(self, columns: Floats) -> Floats:
        scaled = self._gains[:, None] * self._spectrum.project(columns)
        return core.matmul(self._spectrum.vectors, scaled) + self._rest[:, None] * columns

    def log_determinant(self) -> float:
        spectrum = self._spectrum
        values = np.append(spectrum.values, np.zeros(spectrum.missing)) + self._alpha
        if values.min() < 0:
            return np.inf  # an indefinite matrix is no covariance, and has no likelihood
        return float(np.log(values).sum() - np.log(spectrum.weights).sum())

    def inverse_diagonal(self) -> Floats:
        return np.asarray(self._spectrum.squares @ self._gains + self._rest)

    def inverse(self) -> Floats:
        vectors = self._spectrum.vectors
        return core.matmul(vectors * self._gains, vectors.T) + np.diag(self._rest)

    def inverse_blocks(self, sets: Indices) -> Floats:
        """Its block for each set of rows, which is far less work than the whole."""
        vectors = self._spectrum.vectors[sets]
        rest = self._rest[sets, None] * np.eye(sets.shape[1])
        return np.asarray((vectors * self._gains) @ vectors.transpose(0, 2, 1) + rest)


def spectrum_pays(kernel: SettledKernel, rows: int, alphas: int, columns: int) -> bool:
    if kernel.name == "linear" or kernel.function or not kernel.is_definite:
        return True
    # In units of n³ flops at the speed of a matrix product.
    decomposition, factor_and_diagonal, solve = 14, 0.7, 2 * columns / rows
    return decomposition + alphas * solve < alphas * (factor_and_diagonal + 1.5 * solve)
