"""The Nyström basis: the kernel at a few rows, its centres (Williams and Seeger, 2001)."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.points import best_storage, copy_groups, for_core, stack
from .._data.rows import Rows
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Data, Floats, Indices, Points
from ..kernels._arguments import training_points
from ..kernels._inner_product import Linear
from ..kernels._settled import SettledKernel, require_finite, symmetric
from .basis import Basis, pack
from .linear import directions_spanning, linear_basis

# A centre is dropped when the others express all but this share of it: the rest is rounding.
_DEPENDENT = 1e-12
# Pivoting chooses among this many rows for each centre, and fewer when Python computes the kernel.
_CANDIDATES_PER_CENTRE, _CALLABLE_CANDIDATES_PER_CENTRE = 6, 2
# A negative eigenvalue below this share of the largest is more than a float32 kernel's rounding.
_INDEFINITE = 1e-5


@dataclass(frozen=True, eq=False)
class Centres:
    """A rule for choosing them."""

    size: int  # the most
    pivoted: bool | None  # None pivots for a sum, whose small terms uniform centres would starve
    given: Data  # a table, or None to choose among the rows
    fit_intercept: bool
    memory_limit: float | None

    @property
    def sample_rows(self) -> int:
        # Even uniform centres need spares, to stand in for copies.
        spares = _CANDIDATES_PER_CENTRE if self.pivoted else 2
        return self.size * spares if self.given is None else 0

    @property
    def follows_rows(self) -> bool:
        return self.given is None

    def basis(self, kernel: SettledKernel, sample: Rows, seed: int) -> Basis:
        if not kernel.is_definite or kernel.is_precomputed:
            raise _indefinite(f"this {kernel.name} kernel")
        if self.given is not None:
            if kernel.columns is not None:
                kernel = replace(kernel, columns=kernel.columns.extended(self.given))
            rows = kernel.encode("centers", self.given)
            kernel.points("centers", rows)  # so that an error names them
            # Pivoting decides which of them are dropped as dependent, and that must not vary.
            return self._among(kernel, rows, sample, seed=0)
        if kernel.name == "linear" and len(kernel.features) <= self.size:
            return linear_basis(kernel, np.eye(len(kernel.features)), sample, self.fit_intercept)
        each = _CALLABLE_CANDIDATES_PER_CENTRE if kernel.function else _CANDIDATES_PER_CENTRE
        pivots = len(kernel.expression.terms) > 1 if self.pivoted is None else self.pivoted
        count = self.size * (each if pivots else 1)
        return self._among(kernel, _draw(kernel, sample.X, count, seed), sample, seed)

    def following(
        self, old: Basis, kernel: SettledKernel, batch: Rows, sample: Rows, growth: float, seed: int
    ) -> Basis:
        """The basis once a batch has multiplied the rows by 1 + growth. The batch is offered its
        share of the centres, and any that are spare. Those that go are the ones that the others
        best express, so that what was learnt through them stays within reach."""
        if self.given is not None or old.triangle is None:
            return self.basis(kernel, sample, seed)
        share = min(growth, _CANDIDATES_PER_CENTRE) * self.size
        count = int(share + np.random.default_rng(seed).random())
        spare = max(0, self.size - len(old))
        candidates = [old.centre_rows, _draw(kernel, batch.X, count + spare, seed)]
        if kernel.expression is not old.kernel.expression:
            candidates.append(_draw(kernel, sample.X, spare, seed))
        return self._among(kernel, stack(candidates), sample, seed)

    def _among(self, kernel: SettledKernel, rows: Points, sample: Rows, seed: int) -> Basis:
        """On as many of these encoded rows as the budget takes, and are independent."""
        points, count = training_points(kernel, rows), rows.shape[0]
        most = min(self.size, count)
        needed = 8 * most * (count + 2 * most)
        needed += core.eigensolver_bytes(count) + 16 * count**2 if kernel.function else 0
        require_memory(needed, f"Choosing {most} centres", "Use fewer.", self.memory_limit)
        pivots, factor = _pivots(kernel, points, most, seed)
        if len(pivots) == 0:
            raise ValueError(
                "The kernel is zero at every centre. Use other centers, or another kernel."
            )
        if kernel.name == "linear" and len(pivots) < most and isinstance(points, np.ndarray):
            # Rows that differ only in small columns look dependent, until those are scaled up.
            sizes = np.abs(points).max(axis=0)
            pivots = _pivots(kernel, points / np.where(sizes > 0, sizes, 1), most, seed)[0]
            directions = directions_spanning(points[pivots])
            return linear_basis(kernel, directions, sample, self.fit_intercept)
        kept = kernel.rows_beside_points(best_storage(rows[pivots]))
        return Basis(kernel, points[pivots], pack(factor), rows=kept)


def _draw(kernel: SettledKernel, X: Points, count: int, seed: int) -> Points:
    """So many rows that the kernel tells apart. Neither their order nor their copies matter."""
    distinct = copy_groups(kernel.points("X", X))[0]
    return X[np.random.default_rng(seed).permutation(distinct)[:count]]


def _pivots(kernel: SettledKernel, points: Points, most: int, seed: int) -> tuple[Indices, Floats]:
    tolerance = _DEPENDENT
    if kernel.function:
        # The core cannot call it, but the rows of a square root of its matrix have that matrix
        # as their inner products.
        matrix = symmetric(kernel.matrix(points, points), "The callable kernel's matrix")
        size = matrix.diagonal().max()
        values, vectors = core.eigendecompose_in_place(matrix)
        if values[0] < -_INDEFINITE * abs(values[-1]):
            raise _indefinite("this callable")
        tolerance = max(tolerance, -10 * values[0] / size) if size > 0 else tolerance
        points = np.ascontiguousarray(vectors * np.sqrt(np.maximum(values, 0)))
        kernel = SettledKernel(Linear(), len(values))
    require_finite(kernel.diagonal(points)[None])
    weights = np.ones(points.shape[0])
    return core.pivoted_cholesky(kernel.native, for_core(points), weights, most, tolerance, seed)


def _indefinite(what: str) -> ValueError:
    return ValueError(
        f"kernel must be a positive definite function of two rows, and {what} is not. Use another, "
        "or KernelRidge."
    )
