"""The workers of a cluster, as a task on one of them sees and commands them."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, wait
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import numpy as np
import psutil
from distributed import Future, KilledWorker, get_client, get_worker, secede

from .._runtime.memory import working_limit
from .._runtime.types import Floats
from .graph import FAN_IN, add, new_name
from .tasks import on_threads, stop_if_cancelled

# Dask spills to disk when its data take 60% of a worker's memory, or the process 70%, and it
# pauses the worker at 80%.
_DATA_SHARE, _PROCESS_SHARE, _UNPAUSED_SHARE = 0.55, 0.65, 0.8
# How long to wait before looking for Ctrl-C and for dead workers.
POLL_SECONDS = 0.25


class WorkerLostError(RuntimeError):
    """A worker has gone, with what it held."""


# What is raised when data or a task's worker is lost.
LOSSES = WorkerLostError, CancelledError, KilledWorker, OSError


@dataclass(frozen=True)
class Worker:
    address: str
    threads: int
    memory: float  # the bytes that it can hold for us


def headroom(worker: Any) -> float:
    """The bytes that this worker can take before Dask would pause it."""
    limit = worker.memory_manager.memory_limit or np.inf
    return float(_UNPAUSED_SHARE * limit - psutil.Process().memory_info().rss)


def _unspilled_bytes(worker: dict[str, Any]) -> float:
    limit, metrics = worker["memory_limit"] or np.inf, worker["metrics"]
    unmanaged = metrics["memory"] - metrics["managed_bytes"]
    return float(min(_DATA_SHARE * limit, _PROCESS_SHARE * limit - unmanaged))


class Cluster:
    """The scheduler, for the length of one fit that runs as a task on a worker."""

    def __init__(self, memory_limit: float | None) -> None:
        self.workers_used = 1
        self._memory_limit = memory_limit or np.inf  # for each worker
        self._host_memory = working_limit(None)
        self._futures: WeakSet[Future] = WeakSet()
        self._holds_a_thread = True

    def free_thread(self) -> None:
        """Lets this task's worker run others, such as its share of the fit."""
        if self._holds_a_thread:
            secede()
        self._holds_a_thread = False

    def crew(self) -> "Crew":
        """The workers that can take tasks now."""
        found, here = get_client().scheduler_info(n_workers=-1)["workers"], get_worker().address
        running = {key: own for key, own in found.items() if own["status"] == "running"} or found
        neighbours = Counter(own["host"] for own in running.values())
        workers = []
        for address, own in sorted(running.items()):
            memory = min(_unspilled_bytes(own), self._memory_limit)
            # A machine whose worker has no limit is taken to be like this one.
            if not own["memory_limit"] or own["host"] == found.get(here, own)["host"]:
                memory = min(memory, self._host_memory / neighbours[own["host"]])
            workers.append(Worker(address, own["nthreads"], memory))
        return Crew(self, workers)

    def watch(self, futures: list[Future]) -> list[Future]:
        self._futures.update(futures)
        return futures

    def cancel_tasks(self) -> None:
        """Stops and frees all that this fit has asked for, even what a traceback refers to."""
        if futures := list(self._futures):
            self._futures.clear()
            get_client().cancel(futures)


class Crew:
    """A fixed set of workers. Each takes a share of all work in proportion to its threads, as one
    task that uses them all."""

    def __init__(self, cluster: Cluster, workers: list[Worker]) -> None:
        self._cluster, self._client, self.workers = cluster, get_client(), workers
        self._ends = np.cumsum([0, *(worker.threads for worker in workers)])
        self.threads = int(self._ends[-1])

    def spans(self, count: int) -> list[slice]:
        """Each worker's share of so many items."""
        ends = (self._ends * count // self.threads).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    def offer(self, values: list[Any]) -> list[Future]:
        """Leaves values on this worker, for the others to fetch."""
        offered = self._client.scatter({new_name("offer"): value for value in values})
        return self._cluster.watch(list(offered.values()))

    def offer_to_all(self, value: Any) -> list[Future]:
        return self.offer([value]) * len(self.workers)

    def _submit(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Future:
        """No other worker may take the task, for it would first fetch gigabytes of the factor."""
        self._cluster.free_thread()
        key = new_name(function.__name__.strip("_").replace("_", "-"))
        future = self._client.submit(
            on_threads, worker.threads, function, *arguments, key=key, workers=[worker.address]
        )
        return self._cluster.watch([future])[0]

    def each(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Future]:
        """Calls the function on each worker, with that worker's item of every sequence."""
        calls = zip(self.workers, *arguments, strict=True)
        return [self._submit(worker, function, *own) for worker, *own in calls]

    def results(self, futures: list[Future]) -> list[Any]:
        """A plain `gather` would wait for ever for a task whose worker has died."""
        stop_if_cancelled()
        gathering = asyncio.run_coroutine_threadsafe(
            self._client.gather(futures, asynchronous=True), self._client.loop.asyncio_loop
        )
        try:
            while wait([gathering], POLL_SECONDS).not_done:
                stop_if_cancelled()
                if {worker.address for worker in self.workers} - self._client.nthreads().keys():
                    raise WorkerLostError
            return list(gathering.result())
        finally:
            gathering.cancel()

    def partial_sums(self, terms: list[Future]) -> list[Floats]:
        """A few sums that together hold one term from each worker, from a tree of fixed shape."""
        workers = self.workers
        while len(terms) > FAN_IN:
            workers = workers[::FAN_IN]
            terms = [
                self._submit(worker, add, *terms[i * FAN_IN : (i + 1) * FAN_IN])
                for i, worker in enumerate(workers)
            ]
        return self.results(terms)

    def total(self, terms: list[Future]) -> Floats:
        return add(*self.partial_sums(terms))  # type: ignore[no-any-return]
