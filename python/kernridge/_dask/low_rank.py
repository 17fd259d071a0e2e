"""The low-rank preconditioner of an exact fit, with its rows spread over the workers.

The core draws the pivots of K ≈ F·Fᵀ. A row of F needs only its own point and the pivots' rows, so
F grows where it lies. With R the ridge, Woodbury's identity gives
(F·Fᵀ + R)⁻¹ = R⁻¹·(I - F·(I + FᵀR⁻¹F)⁻¹·FᵀR⁻¹), in which each product with F is a sum or a stack
over the workers.
"""

from typing import NamedTuple

import numpy as np
from distributed import Future

from .._data.points import for_core
from .._runtime.loader import core
from .._runtime.types import Floats, Indices, Points
from ..kernels._settled import SettledKernel
from .graph import FAN_IN
from .workers import Crew

# A worker that adds up Gram matrices holds a group of their triangles and two partial sums.
_TRIANGLES_HELD = FAN_IN + 2


class _Block(NamedTuple):
    """One round's columns of F, on one worker's rows."""

    panels: Floats
    change: Floats  # in the diagonal of K - F·Fᵀ


def _panels(blocks: tuple[_Block, ...]) -> list[Floats]:
    return [block.panels for block in blocks]


def _factor_rows(rows: Indices, *blocks: _Block) -> Floats:
    panel, row = np.divmod(rows, blocks[0].panels.shape[2])
    return np.hstack([block.panels[panel, :, row] for block in blocks])


def _next_columns(
    held: tuple[SettledKernel, Points],
    span: slice,
    pivots: tuple[Indices, Floats, Floats],
    *blocks: _Block,
) -> _Block:
    (kernel, points), (rows, earlier, triangle) = held, pivots
    own, chosen = points[span], points[rows]
    return _Block(
        *core.thin_next_columns(
            kernel.native, for_core(own), for_core(chosen), earlier, triangle, _panels(blocks)
        )
    )


def _change(block: _Block) -> Floats:
    return block.change


def _gram(scales: Floats, *blocks: _Block) -> Floats:
    return core.thin_gram(scales, _panels(blocks))


def _transposed_times(vectors: Floats, *blocks: _Block) -> Floats:
    return core.thin_transposed_times(vectors, _panels(blocks))


def _negated_product(span: slice, weights: Floats, *blocks: _Block) -> Floats:
    zeros = np.zeros((span.stop - span.start, weights.shape[1]))
    return core.thin_subtract_product(zeros, weights, _panels(blocks))


def largest_rank(rows: int, memory: float) -> int:
    """For a worker that holds so many rows of F: the root of 8·r·(rows + held·r/2) = memory."""
    values = max(0.0, min(memory, 1e18)) / 8
    return int((np.sqrt(rows**2 + 2 * _TRIANGLES_HELD * values) - rows) / _TRIANGLES_HELD)


class SpreadFactor:
    """Each method either completes or leaves the factor as it was, so it can be called again after
    `move_to` has made up for a lost worker."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        # Each round's pivots and their triangle, which are enough to build F again.
        self._rounds: list[tuple[Indices, Floats]] = []
        self._blocks: list[list[Future]] = []
        self._capacitance: core.Factor | None = None

    def move_to(self, crew: Crew, held: list[Future]) -> None:
        """Builds the columns so far on these workers, which each hold the kernel and the points."""
        self._crew, self._held, self._spans = crew, held, crew.spans(self._rows)
        self._blocks = []
        for pivots, triangle in self._rounds:
            self._blocks.append(self._columns_for(pivots, triangle))

    def clear(self) -> None:
        self._rounds, self._blocks, self._capacitance = [], [], None

    def rows_at(self, rows: Indices) -> Floats:
        if not self._blocks:
            return np.empty((len(rows), 0))
        owners = np.searchsorted([span.stop for span in self._spans], rows, side="right")
        local = [rows[owners == i] - span.start for i, span in enumerate(self._spans)]
        parts = self._crew.results(self._crew.each(_factor_rows, local, *self._blocks))
        return np.vstack(parts)[np.argsort(np.argsort(owners, kind="stable"))]

    def append(self, pivots: Indices, triangle: Floats) -> Floats:
        """Adds these pivots' columns, and returns the change in the diagonal of K - F·Fᵀ."""
        block = self._columns_for(pivots, triangle)
        change = np.concatenate(self._crew.results(self._crew.each(_change, block)))
        self._rounds.append((pivots, triangle))
        self._blocks.append(block)
        return change[:, None]

    def prepare(self, ridge: Floats) -> bool:
        """Readies `precondition`, and returns whether that worked."""
        self._inverse_ridge = 1 / ridge[:, None]
        if not self._rounds:
            return True
        grams = self._crew.each(_gram, self._offer_by_rows(ridge**-0.5), *self._blocks)
        rank = sum(len(pivots) for pivots, _ in self._rounds)
        self._capacitance = core.factor_capacitance(rank, self._crew.partial_sums(grams))
        return self._capacitance is not None

    def precondition(self, residuals: Floats) -> Floats:
        crew, scaled = self._crew, self._inverse_ridge * residuals
        if self._capacitance is None:
            return scaled
        sums = crew.total(crew.each(_transposed_times, self._offer_by_rows(scaled), *self._blocks))
        weights = crew.offer_to_all(self._capacitance.solve(sums))
        parts = crew.results(crew.each(_negated_product, self._spans, weights, *self._blocks))
        left: Floats = residuals + np.vstack(parts)
        return self._inverse_ridge * left

    def _offer_by_rows(self, values: Floats) -> list[Future]:
        return self._crew.offer([values[span] for span in self._spans])

    def _columns_for(self, pivots: Indices, triangle: Floats) -> list[Future]:
        offered = self._crew.offer_to_all((pivots, self.rows_at(pivots), triangle))
        return self._crew.each(_next_columns, self._held, self._spans, offered, *self._blocks)
