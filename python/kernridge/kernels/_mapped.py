"""A kernel composed with a linear map of its columns."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._runtime.types import Floats, Points
from ._algebra import Constant, Product, Sum, WhiteNoise
from ._base import Kernel
from ._derived import Derived
from ._parameter import unbounded
from ._prior import Extents, Prior
from ._program import Program, Slope
from ._stationary import Periodic, Radial

_ROWS_FOR_AN_ORIGIN = 25


class Mapped(Kernel):
    """`kernel` on `matrix` @ (x − `origin`), so that it can follow directions across columns.

    Parameters
    ----------
    kernel : Kernel
        Its columns are the map's outputs, by position.
    matrix : array-like of shape (n_outputs, n_columns)
        Its entries are tuned unless `matrix_bounds` is "fixed".
    origin : array-like of shape (n_columns,), default=None
        None is zero. A kernel that depends on differences alone is then given a point amid the
        training rows, which changes no value and keeps the digits of large offsets.
    columns, matrix_bounds
        As `Kernel` describes.

    Examples
    --------
    >>> from kernridge.kernels import RBF, Mapped
    >>> Mapped(RBF(), [[1.0, -1.0]])([[0.0, 0.0]], [[5.0, 5.0]])
    array([[1.]])
    """

    kernel: Kernel
    matrix: Any
    origin: Any
    _parameters = (unbounded("matrix"),)
    _has_map = True

    def __init__(
        self,
        kernel: Kernel,
        matrix: Any,
        *,
        columns: Any = None,
        origin: Any = None,
        matrix_bounds: Any = None,
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernel must come from kernridge.kernels, but it is {kernel!r}.")
        entries = np.asarray(matrix, float)
        if entries.ndim != 2 or entries.size == 0 or not np.isfinite(entries).all():
            raise ValueError("matrix must be finite, with one row for each output of the map.")
        if origin is not None and not (
            np.shape(origin) == entries.shape[1:] and np.isfinite(origin).all()
        ):
            raise ValueError("origin must have one finite value for each column of matrix.")
        self._keep(
            columns, kernel=kernel, matrix=matrix, origin=origin, matrix_bounds=matrix_bounds
        )

    @property
    def _children(self) -> tuple[Kernel, ...]:
        return (self.kernel,)

    def _with_children(self, children: list[Kernel]) -> Self:
        fresh = copy.copy(self)
        (fresh.kernel,) = children
        return fresh

    @property
    def _variance(self) -> float | None:  # type: ignore[override]
        return self.kernel._variance

    @property
    def _noise(self) -> float:  # type: ignore[override]
        return self.kernel._noise

    @property
    def terms(self) -> list[Kernel]:
        return [self._with_children([term]) for term in self.kernel.terms]

    @property
    def _words(self) -> str:
        return f"{self.kernel._words} with a learnt metric"

    def _prior(self, name: str, theta: Floats, extents: Extents) -> Prior:
        """A search scales the columns so that the map starts as the identity."""
        matrix = np.asarray(self.matrix, float)
        sizes = np.broadcast_to(np.linalg.norm(matrix, axis=0), matrix.shape).ravel()
        steps = np.where(sizes > 0, sizes, sizes.max() or 1) / 2
        return Prior(np.eye(*matrix.shape).ravel(), 0.5, -np.inf, np.inf, steps)

    def _reading(self, replaced: Callable[[Any], Any]) -> Self:
        """Its operand reads the map's outputs, and not the table."""
        return self if self.columns is None else super()._reading(replaced)

    def _emit(self, program: Program) -> dict[str, Slope]:
        index = program.add_mapped(self.kernel, self.columns, self.matrix, self.origin)
        return {"matrix": lambda found: found.by_map[index]}


def with_origins(settled: Any, X: Points) -> Kernel:
    """The expression, with an origin amid these rows for each map that can take any."""
    maps = iter(settled.features.maps)
    sample = X[:: X.shape[0] // _ROWS_FOR_AN_ORIGIN + 1]

    def rebuilt(kernel: Kernel) -> Kernel:
        if kernel._in_python:  # its operands are not in this program
            return kernel
        inputs = next(maps).inputs if kernel._has_map else []
        if not isinstance(kernel, Mapped):
            return kernel._with_children([rebuilt(child) for child in kernel._children])
        fresh = kernel._with_children([rebuilt(kernel.kernel)])
        if kernel.origin is None and _ignores_shifts(kernel.kernel):
            fresh.origin = np.nan_to_num(np.median(settled.features.gather(inputs, sample), axis=0))
        return fresh

    return rebuilt(settled.expression)


def _ignores_shifts(expression: Kernel) -> bool:
    return all(
        isinstance(kernel, Radial | Periodic | Constant | WhiteNoise | Sum | Product)
        and not kernel._in_python
        and not any(isinstance(column, Derived) for column in kernel.columns or [])
        for kernel in expression._walk()
    )
