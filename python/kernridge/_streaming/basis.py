"""The features of an approximate model: φ(x) = L⁻¹·k(points, x)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .._data.points import dense
from .._data.rows import Rows
from .._runtime.loader import core
from .._runtime.types import Floats, Indices, Points
from ..kernels._settled import SettledKernel
from ..kernels._waves import Waves


def pack(matrix: Floats) -> Floats:
    """The lower triangle, row by row."""
    return np.asarray(matrix[np.tri(len(matrix), dtype=bool)])


def unpack(triangle: Floats) -> Floats:
    """The symmetric matrix with this lower triangle."""
    size = int(np.sqrt(2 * len(triangle)))
    matrix, lower = np.empty((size, size)), np.tri(size, dtype=bool)
    matrix[lower] = matrix.T[lower] = triangle
    return matrix


@dataclass(frozen=True, eq=False)
class Basis:
    kernel: SettledKernel
    points: Points  # centres, or frequencies and phases
    triangle: Floats | None  # L, packed: the Cholesky factor of the centres' kernel matrix
    origin: Floats | None = None  # which the linear kernel subtracts from each row
    rows: Points | None = None  # the encoded rows of the centres, if they are not the points

    def __len__(self) -> int:
        return int(self.points.shape[0])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "factor"}

    @property
    def centre_rows(self) -> Points:
        return self.points if self.rows is None else self.rows

    @property
    def wave_pairs(self) -> Indices:
        """pairs × 2: the places of each sine and cosine that were drawn together."""
        waves = self.kernel.expression
        firsts = (waves.pairs or []) if isinstance(waves, Waves) else []
        return np.array(firsts, np.intp)[:, None] + np.arange(2)

    @cached_property
    def factor(self) -> "core.Factor | None":
        return None if self.triangle is None else core.as_factor(unpack(self.triangle))

    def drop_factor(self) -> None:
        """Frees the compiled factor, which is made again on use."""
        self.__dict__.pop("factor", None)

    def whiten(self, columns: Floats) -> Floats:
        """From kernel values to features."""
        return columns if self.factor is None else self.factor.whiten(columns)

    def coefficients(self, weights: Floats) -> Floats:
        """From the weights of features to the coefficients of kernel values."""
        return weights.copy() if self.factor is None else self.factor.whiten_transposed(weights)

    def shifted(self, X: Points) -> Points:
        return X if self.origin is None else dense(X) - self.origin

    def prepare(self, X: Points) -> Points:
        """The rows in the form that the core pairs with the points."""
        return self.kernel.prepare(self.shifted(X), self.points)

    def features(self, X: Points) -> Floats:
        """One column for each row of X."""
        return self.whiten(self.kernel.matrix(self.shifted(X), self.points).T)

    def variances(self, X: Points) -> Floats:
        """Each row's prior variance, above the part of it that the centres express."""
        return np.vstack([self.kernel.diagonal(X), (self.features(X) ** 2).sum(axis=0)])


class BasisRule(Protocol):
    """Makes a basis for a kernel, from rows with X encoded."""

    @property
    def size(self) -> int:
        """The most features."""

    @property
    def sample_rows(self) -> int:
        """How many rows it would choose from."""

    @property
    def follows_rows(self) -> bool:
        """Whether rows on new ground need a new basis."""

    def basis(self, kernel: SettledKernel, sample: Rows, seed: int) -> Basis: ...

    def following(
        self, old: Basis, kernel: SettledKernel, batch: Rows, sample: Rows, growth: float, seed: int
    ) -> Basis:
        """One that takes over from `old`. `sample` is of all rows, the batch's included."""
