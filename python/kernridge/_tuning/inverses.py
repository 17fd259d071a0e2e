"""Two ways to A⁻¹ for A = K + diag(alpha / weights), behind one interface."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from .._runtime.loader import core
from .._runtime.types import Floats
from ..kernels._settled import Kernel


class Inverse(Protocol):
    def solve(self, columns: Floats, /) -> Floats: ...
    def log_determinant(self) -> float: ...
    def inverse_diagonal(self) -> Floats: ...
    def inverse(self) -> Floats: ...


class Spectrum:
    """One eigendecomposition, which serves every alpha and target."""

    def __init__(self, kernel: Kernel, X: Floats, weights: Floats) -> None:
        roots = np.sqrt(weights)[:, None]
        matrix = kernel.matrix(X, X)
        matrix *= roots
        matrix *= roots.T
        self.values, self.vectors = core.eigendecompose_in_place(matrix)
        self.vectors *= roots
        self.log_weights = float(np.log(weights).sum())
        self._last: tuple[Floats, Floats] | None = None

    @cached_property
    def squares(self) -> Floats:
        return self.vectors**2

    def project(self, columns: Floats) -> Floats:
        """Remembers the last result, because every alpha asks for the same one."""
        if self._last is None or self._last[0] is not columns:
            self._last = columns, core.matmul(self.vectors.T, columns)
        return self._last[1]


class SpectralInverse:
    def __init__(self, spectrum: Spectrum, alpha: float) -> None:
        self._spectrum, self._gains = spectrum, 1 / (spectrum.values + alpha)

    def solve(self, columns: Floats) -> Floats:
        scaled = self._gains[:, None] * self._spectrum.project(columns)
        return core.matmul(self._spectrum.vectors, scaled)

    def log_determinant(self) -> float:
        if self._gains.min() < 0:
            return np.inf  # an indefinite matrix is no covariance, and has no likelihood
        return -float(np.log(self._gains).sum()) - self._spectrum.log_weights

    def inverse_diagonal(self) -> Floats:
        return self._spectrum.squares @ self._gains

    def inverse(self) -> Floats:
        return core.matmul(self._spectrum.vectors * self._gains, self._spectrum.vectors.T)


def _spectrum_pays(rows: int, alphas: int, columns: int) -> bool:
    # In units of n³ flops at the speed of a matrix product.
    decomposition, factor_and_diagonal, solve = 14, 0.7, 2 * columns / rows
    return decomposition + alphas * solve < alphas * (factor_and_diagonal + 1.5 * solve)


class Inverses:
    """For one set of rows. It keeps the last spectrum, which calibration will ask for again."""

    def __init__(self, X: Floats, weights: Floats) -> None:
        self._X, self._weights = X, weights
        self._last: tuple[Kernel, Spectrum] | None = None

    def each(
        self, kernel: Kernel, alphas: Sequence[float], columns: int
    ) -> Iterator[Inverse | None]:
        """One for each alpha, or None where the matrix is singular to working precision."""
        if self._last is None or self._last[0] is not kernel:
            self._last = None
            if kernel.is_definite and not _spectrum_pays(len(self._X), len(alphas), columns):
                for alpha in alphas:
                    yield core.factor_kernel(kernel.native, self._X, alpha / self._weights)
                return
            self._last = kernel, Spectrum(kernel, self._X, self._weights)
        spectrum = self._last[1]
        noise = 100 * np.finfo(float).eps * np.abs(spectrum.values).max()
        for alpha in alphas:
            usable = np.abs(spectrum.values + alpha).min() > noise
            yield SpectralInverse(spectrum, alpha) if usable else None
