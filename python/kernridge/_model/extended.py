"""Arrays of about 32 digits, and the kernel primitives on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.points import for_core, stored_like
from .._runtime.loader import core
from .._runtime.memory import row_slices
from .._runtime.types import Floats, Points
from ..kernels._settled import PRECOMPUTED, SettledKernel

_DOT = core.Kernel([("dot", 0, -1, None, None)], [("identity", 0, 1.0, 1.0, 0.0, 1.0)])


@dataclass(frozen=True, eq=False)
class Extended:
    """The sum of two arrays. `high` is that sum rounded to float64."""

    high: Floats
    low: Floats

    @classmethod
    def of(cls, values: "Floats | Extended") -> "Extended":
        return values if isinstance(values, Extended) else cls(values, np.zeros_like(values))

    @classmethod
    def sum_of(cls, left: Floats, right: Floats) -> "Extended":
        """With no rounding, by Knuth's two-sum."""
        with np.errstate(over="ignore", invalid="ignore"):
            high = left + right
            from_right = high - left
            return cls(high, (left - (high - from_right)) + (right - from_right))

    @property
    def parts(self) -> tuple[Floats, Floats]:
        return self.high, self.low

    @property
    def T(self) -> "Extended":
        return Extended(np.ascontiguousarray(self.high.T), np.ascontiguousarray(self.low.T))

    def __getitem__(self, index: Any) -> "Extended":
        return Extended(self.high[index], self.low[index])

    def __neg__(self) -> "Extended":
        return Extended(-self.high, -self.low)

    def __add__(self, other: "Floats | Extended") -> "Extended":
        other = Extended.of(other)
        rough = Extended.sum_of(self.high, other.high)
        return Extended.sum_of(rough.high, rough.low + (self.low + other.low))

    def __sub__(self, other: "Floats | Extended") -> "Extended":
        return self + -other


def _for_core(points: "Points | Extended") -> tuple[Any, Floats | None]:
    return points.parts if isinstance(points, Extended) else (for_core(points), None)


def _prepared(
    kernel: SettledKernel, rows: "Points | Extended", cols: Points
) -> tuple[Any, Floats | None]:
    return _for_core(rows if isinstance(rows, Extended) else kernel.prepare(rows, cols))


def matrix(kernel: SettledKernel, rows: "Points | Extended", cols: Points) -> Extended:
    """k(rows, cols). A callable kernel's values count as exact."""
    if kernel.function is not None:
        return Extended.of(kernel.matrix(rows, cols))
    return Extended(
        *core.extended_matrix(kernel.native, _prepared(kernel, rows, cols), _for_core(cols))
    )


def pairs(kernel: SettledKernel, rows: "Points | Extended", cols: "Points | Extended") -> Extended:
    """The diagonal of k(rows, cols)."""
    if kernel.function is not None:
        return Extended.of(kernel.diagonal(rows))
    return Extended(*core.extended_pairs(kernel.native, _for_core(rows), _for_core(cols)))[:, 0]


def product(
    kernel: SettledKernel, rows: "Points | Extended", cols: Points, vectors: Extended
) -> Extended:
    """k(rows, cols) @ vectors, without storing the matrix. For many rows in float64 it may be a
    fast product, which is right to 14 digits of how much the sums vary among `cols`."""
    if kernel.function is not None:
        given: Any = rows
        blocks = row_slices(given.shape[0], 4 * cols.shape[0])
        matrices = (kernel.matrix(given[block], cols) for block in blocks)
        sums = [product(PRECOMPUTED, block, vectors.high[:, :0], vectors) for block in matrices]
        return Extended(*map(np.concatenate, zip(*(each.parts for each in sums), strict=True)))
    points = _prepared(kernel, rows, cols)
    return Extended(*core.extended_product(kernel.native, points, _for_core(cols), vectors.parts))


def matmul(left: Points, right: Floats) -> Extended:
    cols = stored_like(np.ascontiguousarray(right.T), left)
    return Extended(*core.extended_matrix(_DOT, _for_core(left), _for_core(cols)))


def inner(left: Extended, right: Extended, full: bool) -> Extended:
    """leftᵀ·right, or only its diagonal."""
    if full:
        return Extended(*core.extended_matrix(_DOT, left.T.parts, right.T.parts))
    return Extended(*core.extended_pairs(_DOT, left.T.parts, right.T.parts))[:, 0]
