"""A Cholesky factor that grows by rows, and never copies what it already holds.

If A = L·Lᵀ, then A with the border B and the corner C has the factor

    ⎡ A   B ⎤   ⎡ L   0 ⎤ ⎡ L   0 ⎤ᵀ
    ⎣ Bᵀ  C ⎦ = ⎣ E   F ⎦ ⎣ E   F ⎦ ,    E = (L⁻¹·B)ᵀ,    F·Fᵀ = C - E·Eᵀ,

which costs one triangular solve, or n² flops, for each new row (Golub and Van Loan, Matrix
Computations, on block Cholesky).
"""

from dataclasses import dataclass

import numpy as np

from .._runtime.loader import core
from .._runtime.types import Floats

# Rows join the last strip until it is this tall. Each time it is copied, but few strips are walked.
_STRIP_ROWS = 64


@dataclass(frozen=True, eq=False)
class _Strip:
    """Some consecutive rows of the factor."""

    left: Floats  # E
    corner: "core.Factor"  # F
    complement: Floats | None  # F·Fᵀ, while more rows may join

    @property
    def rows(self) -> slice:
        height, start = self.left.shape
        return slice(start, start + height)


@dataclass(frozen=True, eq=False)
class BorderedFactor:
    """Growing gives a new factor that shares its strips with this one, which stays valid."""

    strips: tuple[_Strip, ...]

    @classmethod
    def of(cls, factor: "core.Factor", size: int) -> "BorderedFactor":
        return cls((_Strip(np.empty((size, 0)), factor, None),))

    def __len__(self) -> int:
        return sum(self.strips[-1].left.shape)

    def whiten(self, columns: Floats, /, known: Floats | None = None) -> Floats:
        """L⁻¹·columns. Its first rows may be `known`, from before the factor grew."""
        if len(self.strips) == 1 and known is None:
            return self.strips[0].corner.whiten(columns)
        result, done = np.empty(columns.shape), 0 if known is None else len(known)
        if known is not None:
            result[:done] = known
        for strip in self.strips:
            rows = strip.rows
            if rows.stop > done:
                explained = core.matmul(strip.left, result[: rows.start]) if rows.start else 0
                result[rows] = strip.corner.whiten(columns[rows] - explained)
        return result

    def whiten_transposed(self, columns: Floats, /) -> Floats:
        """L⁻ᵀ·columns."""
        result = np.array(columns, order="C")
        for strip in reversed(self.strips):
            rows = strip.rows
            result[rows] = strip.corner.whiten_transposed(result[rows])
            if rows.start:
                result[: rows.start] -= core.matmul(strip.left.T, result[rows])
        return result

    def solve(self, columns: Floats, /) -> Floats:
        return self.whiten_transposed(self.whiten(columns))

    def grown(
        self, border: Floats, corner: Floats, smallest_pivot: float
    ) -> "BorderedFactor | None":
        """With the border B and the corner C. None if a squared pivot would be too small."""
        last = self.strips[-1]
        closed = self if last.complement is None else BorderedFactor(self.strips[:-1])
        left = np.ascontiguousarray(closed.whiten(border[: len(closed)]).T)
        complement = corner - core.matmul(left, left.T)
        if last.complement is not None:
            between = border[len(closed) :] - core.matmul(last.left, left.T)
            complement = np.block([[last.complement, between], [between.T, complement]])
            left = np.vstack([last.left, left])
        factor = core.factor_dense(complement, smallest_pivot)
        if factor is None:
            return None
        strip = _Strip(left, factor, complement if len(left) < _STRIP_ROWS else None)
        return BorderedFactor((*closed.strips, strip))
