"""The costly parts of an exact fit, as the core's solvers ask a cluster for them."""

import copy
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from dask.sizeof import sizeof
from distributed import Future

from .._data.points import for_core
from .._runtime.loader import core
from .._runtime.types import Floats, Indices, Points
from ..kernels._settled import SettledKernel
from .low_rank import SpreadFactor, largest_rank
from .tasks import stop_if_cancelled
from .workers import LOSSES, POLL_SECONDS, Cluster, Crew

T = TypeVar("T")

# What a thread could compute while a task is sent out and its result comes back, which takes about
# 20 ms and 2 ms more for each worker, and while a network of 1 GB/s moves one byte.
EXCHANGE_FLOPS, _EXCHANGE_SHARE_PER_WORKER, _FLOPS_PER_BYTE = 1e9, 0.1, 50.0
# Workers that die this often in one step are being killed by that step.
_MOST_LOSSES = 4
# How long a lost worker's replacement is awaited. Dask starts one within seconds, if at all.
_REPLACEMENT_SECONDS = 10.0


def _own_copy(offered: tuple[SettledKernel, Points]) -> tuple[SettledKernel, Points]:
    return offered[0], copy.copy(offered[1])


def _product_share(
    held: tuple[SettledKernel, Points], vectors: Floats, span: slice, of: int
) -> Floats:
    kernel, points = held
    return core.symmetric_product_share(
        kernel.native, for_core(points), vectors, span.start, span.stop, of
    )


def spread(
    cluster: Cluster, exchange_flops: float, kernel: SettledKernel, points: Points, targets: int
) -> "SpreadSystem | None":
    """None where other workers could be of no use."""
    rows = points.shape[0]
    # A precomputed kernel's points are its whole matrix.
    if kernel.name == "precomputed":
        return None
    if rows**2 * kernel.native.flops_per_entry(for_core(points)) < exchange_flops:
        return None
    crew = cluster.crew()
    if len(crew.workers) < 2 or rows < crew.threads:
        return None
    return SpreadSystem(cluster, crew, exchange_flops, kernel, points, targets)


class SpreadSystem:
    """What `kernridge::Cluster` declares. Nothing leaves this worker until a solver asks."""

    def __init__(
        self,
        cluster: Cluster,
        crew: Crew,
        exchange_flops: float,
        kernel: SettledKernel,
        points: Points,
        targets: int,
    ) -> None:
        self._cluster, self._crew, self._kernel, self._points = cluster, crew, kernel, points
        threads, count, rows = core.max_threads(), len(crew.workers), points.shape[0]
        self._held: list[Future] = []
        self._factor = SpreadFactor(rows)
        reserved = core.iteration_bytes(rows, targets) + 2 * sizeof(points)
        ranks = (
            largest_rank(span.stop - span.start, worker.memory - reserved)
            for worker, span in zip(crew.workers, crew.spans(rows), strict=True)
        )
        # The fields of `kernridge::ClusterSpeed`. Data go out, and sums come back, along trees.
        self.speed = (
            crew.threads / threads,
            threads * exchange_flops * (1 + _EXCHANGE_SHARE_PER_WORKER * count),
            threads * _FLOPS_PER_BYTE * float(np.log2(count)),
            min(rows, *ranks),
        )

    def product(self, vectors: Floats) -> Floats:
        def step() -> Floats:
            crew = self._crew
            shares = crew.spans(crew.threads), [crew.threads] * len(crew.workers)
            offered = crew.offer_to_all(vectors)
            return crew.total(crew.each(_product_share, self._held, offered, *shares))

        return self._in_the_iteration(step)

    def rows_at(self, rows: Indices) -> Floats:
        return self._despite_losses(lambda: self._factor.rows_at(rows))

    def append(self, pivots: Indices, triangle: Floats) -> Floats:
        return self._despite_losses(lambda: self._factor.append(pivots, triangle))

    def clear(self) -> None:
        self._factor.clear()

    def prepare(self, ridge: Floats) -> bool:
        return self._despite_losses(lambda: self._factor.prepare(ridge))

    def precondition(self, residuals: Floats) -> Floats:
        return self._in_the_iteration(lambda: self._factor.precondition(residuals))

    def _in_the_iteration(self, step: Callable[[], Floats]) -> Floats:
        result = self._despite_losses(step)
        self._cluster.workers_used = max(self._cluster.workers_used, len(self._crew.workers))
        return result

    def _despite_losses(self, step: Callable[[], T]) -> T:
        """The iteration's state is all on this worker, so what another held can be made again."""
        for attempt in range(_MOST_LOSSES):
            try:
                if attempt:
                    self._regroup()
                if not self._held:
                    self._hand_out()
                return step()
            except LOSSES as error:
                stop_if_cancelled()
                loss = repr(error)
        raise RuntimeError(
            f"Workers were lost {_MOST_LOSSES} times in one step of the fit, the last with {loss}. "
            "If they ran out of memory, lower memory_limit."
        )

    def _regroup(self) -> None:
        self._cluster.cancel_tasks()
        self._held, deadline = [], time.monotonic() + _REPLACEMENT_SECONDS
        while True:
            time.sleep(POLL_SECONDS)
            stop_if_cancelled()
            crew = self._cluster.crew()
            if crew.threads >= self._crew.threads or time.monotonic() > deadline:
                self._crew = crew
                return

    def _hand_out(self) -> None:
        # Each has a copy under its own key, since Dask drops idle replicas of a shared one.
        offered = self._crew.offer_to_all((self._kernel, self._points))
        self._held = self._crew.each(_own_copy, offered)
        self._factor.move_to(self._crew, self._held)
