"""Which rows a search scores on, and which moves it makes there: few rows first, and then more."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from .._exact.nearest import FEW_COLUMNS, has_nearest_rows
from .._runtime.loader import core
from .._runtime.memory import require_memory, working_limit
from .._runtime.types import Indices
from ..kernels import Kernel
from . import settings
from .far_rows import FarRows, far_rows
from .moves.base import Move
from .moves.table import Moves
from .objectives.base import Objective
from .objectives.exact import Exact
from .objectives.series import Series, is_cheap_series
from .objectives.sparse import Sparse
from .request import Request
from .rows import patches
from .table import Table
from .trials import Trial


@dataclass(frozen=True)
class Stage:
    objective: Objective
    survivors: int  # how many of the best so far are tuned again here
    moves: list[Move]
    far: list[FarRows] = field(default_factory=list)


class Schedule:
    def __init__(self, table: Table, request: Request, moves: Moves) -> None:
        self._table, self._request, self._moves = table, request, moves
        self._effort, rows = settings.EFFORTS[request.effort], table.rows
        self._count, self._has_sets = len(rows), rows.groups is not None or rows.splits is not None
        tables = settings.TABLES * rows.X.nbytes + 16 * rows.y.nbytes
        least = 8 * settings.MATRICES * min(len(rows), settings.LEAST_BLOCK_ROWS) ** 2
        cure = "Raise memory_limit, or use fewer columns."
        require_memory(tables + least, "The search", cure, request.memory_limit)
        most = tables + 8 * settings.MATRICES * len(rows) ** 2
        self._room = working_limit(request.memory_limit, most) - tables
        self._largest = int(min(np.sqrt(self._room / (8 * settings.MATRICES)), settings.EXACT_ROWS))
        self._orders: dict[int, Indices] = {}

    def stages(self, winners: dict[str, Trial]) -> Iterator[Stage]:
        """Each is made when the last has left its `winners`, since blocks follow their metric."""

        def leader() -> Trial | None:
            return min(winners.values(), key=lambda trial: trial.merit, default=None)

        effort, moves, count = self._effort, self._moves, self._count
        every = [*moves.first, *moves.later, *moves.last]
        if moves.on_grids:  # nothing else is tried, or all must meet on the same rows
            yield self._exact([self.sample(settings.EXACT_ROWS)], 0, every)
            return
        first = self.sample(effort.first_rows if moves.explores else effort.block_rows, grows=True)
        yield self._exact([first], 0, every if len(first) == count else moves.first)
        if len(first) == count:
            return
        block = self.sample(effort.block_rows, grows=True)
        if len(block) == count or (best := leader()) is None:
            yield self._exact([block], effort.survivors, [*moves.later, *moves.last])
        elif self._is_a_series(sorted(winners.values(), key=lambda trial: trial.merit)[:2]):
            request = replace(self._request, criterion="likelihood")
            series = Series(self._table, request, best.kernel, self._room)
            if moves.on_maps or len(winners) > 1:
                yield Stage(series, 2, moves.on_maps)
            yield Stage(series, 1, [])
        elif self._is_a_map(best):
            yield Stage(self._sparse(best, effort.sparse_rows), 2, moves.on_maps)
            rows = settings.LAST_SPARSE_MULTIPLE * effort.sparse_rows
            yield Stage(self._sparse(leader() or best, rows), 1, [])
        else:
            blocks = [block] if self._has_sets else self._neighbourhoods(best.kernel, len(block))
            yield self._exact(blocks, effort.survivors, moves.later)
            if count <= self._largest or not moves.explores or self._has_sets:
                yield self._exact([self.sample(settings.EXACT_ROWS)], 1, moves.last)

    def sample(self, count: float, *, grows: bool = False) -> Indices:
        """With `grows`, all the rows if they are hardly more."""
        if self._count <= min(count * (settings.GROWTH if grows else 1), self._largest):
            return np.arange(self._count)
        count = int(min(count, self._largest))
        size = int(min(2 * self._count / count, settings.PATCH_ROWS))
        if size not in self._orders:
            self._orders[size] = np.concatenate(patches(self._table.positions(None), size))
        return self._table.rows.sample(self._orders[size], count)

    def _exact(self, blocks: list[Indices], survivors: int, moves: list[Move]) -> Stage:
        table, request = self._table, self._request
        looks_far = request.is_default and request.criterion == "auto"
        # Far rows take a whole inverse in float64, so they come from one block's worth of rows.
        block = (
            blocks[0]
            if len(blocks) == 1 and len(blocks[0]) < self._effort.block_rows
            else self.sample(self._effort.block_rows, grows=True)
        )
        far = far_rows(table, block, request) if looks_far else []
        return Stage(Exact(table, blocks, request), survivors, moves, far)

    def _neighbourhoods(self, kernel: Kernel, size: int) -> list[Indices]:
        """Blocks of rows that the kernel finds alike, which have all the rows' spacing."""
        blocks = [np.sort(block) for block in patches(self._table.positions(kernel), size)]
        most = int(np.clip(self._room / (8 * settings.MATRICES * size**2), 1, self._effort.blocks))
        if len(blocks) <= min(most, 2):
            return blocks
        # One block spans the whole table, so that slow changes are seen too, and so that the
        # kernel is not fitted to a few regions alone.
        return [self.sample(size), *blocks[: min(most, len(blocks)) - 1]]

    def _suits_a_likelihood(self, best: Trial) -> bool:
        """Whether the likelihood of all rows, with one free alpha, can end the search."""
        request = self._request
        is_free = request.alphas is None and not (request.alpha_per_target or request.labels)
        is_noisy = best.score.error.mean() >= settings.NOISE_FREE
        return bool(is_free and is_noisy and request.criterion != "loo" and not self._has_sets)

    def _is_a_series(self, survivors: list[Trial]) -> bool:
        # Below a map's size, the later moves are worth more than the rest of the rows.
        if self._moves.later and self._count <= settings.MAP_ROWS:
            return False
        rows = self._table.rows
        return self._suits_a_likelihood(survivors[0]) and all(
            is_cheap_series(self._table.settle(own.kernel), rows.X, rows.y.shape[1], self._room)
            for own in survivors
        )

    def _is_a_map(self, best: Trial) -> bool:
        if self._count <= settings.MAP_ROWS or not self._suits_a_likelihood(best):
            return False
        kernel = self._table.settle(best.kernel)
        few = best.written or (
            len(self._table.numbers + self._table.places) <= FEW_COLUMNS
            and not self._table.categories
        )
        if not few or kernel.used.sum() > FEW_COLUMNS:
            return False
        # Added scales have features of their own, and the gradient holds a copy of all.
        width = len(kernel.features) + 2 * FEW_COLUMNS
        scored = settings.LAST_SPARSE_MULTIPLE * self._effort.sparse_rows
        needed = core.SparseLikelihood.bytes(self._count, width, scored) + 16 * self._count * width
        return needed <= self._room and has_nearest_rows(
            kernel, kernel.features.of(self._table.rows.X[:1])
        )

    def _sparse(self, like: Trial, rows: int) -> Sparse:
        return Sparse(
            self._table, replace(self._request, criterion="likelihood"), like.kernel, rows
        )
