"""Fits on two Dask workers of one thread each, against one process on two threads."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import psutil
from distributed import Client, LocalCluster, get_task_stream, wait

from harness import Result, agreement, best_of_turn, measure, status
from kernridge import KernelRidge
from kernridge._runtime.loader import core
from kernridge._runtime.threads import limit_core_threads
from kernridge._runtime.types import Floats
from report import duration, size, table, times
from scale import model, simulate
from workloads import workload

WORKERS, PARTITIONS = 2, 8
EXACT_ROWS, APPROXIMATE_ROWS = 100_000, 2_000_000


@contextmanager
def _client() -> Iterator[Client]:
    arguments = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.ERROR,
    }
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **arguments) as cluster,
        Client(cluster) as client,
    ):
        client.run(exec, "import kernridge._dask.remote_fit, kernridge._dask.source")
        yield client


def _persisted(client: Client, array: Floats) -> Any:
    workers = sorted(client.nthreads())
    blocks = [
        dask.array.from_delayed(
            client.scatter(chunk, workers=[workers[i % WORKERS]]), chunk.shape, float
        )
        for i, chunk in enumerate(np.array_split(array, PARTITIONS))
    ]
    lazy = dask.array.concatenate(blocks).persist()
    wait(lazy)
    return lazy


def _loopback_megabytes() -> float:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent / 1e6


def _reset_peak() -> float:
    Path("/proc/self/clear_refs").write_text("5")
    return status("VmRSS")


@dataclass
class Comparison:
    local: Result
    remote: Result  # with the memory of the larger worker
    moved_megabytes: float
    client_seconds: float  # of the processor, with the scheduler's
    factor_bytes: int
    difference: float

    def cells(self) -> list[str]:
        local, remote = self.local, self.remote
        return [
            f"{remote.value.solver_}, {remote.value.n_iter_} steps",
            f"{duration(local.seconds)}, {size(local.megabytes)}",
            f"{duration(remote.seconds)}, {size(remote.megabytes)}",
            f"**{times(remote.seconds / local.seconds)}**",
            f"{remote.megabytes / local.megabytes:.0%}",
            size(self.moved_megabytes),
            duration(self.client_seconds),
            f"{self.difference:.0e}",
        ]


def _compare(
    client: Client, new_model: Callable[[], Any], X: Floats, y: Floats, allowed: float, rounds: int
) -> Comparison:
    """Takes turns, and keeps each side's best time. The rest comes from the first round."""
    lazy = _persisted(client, X), _persisted(client, y)
    local = measure(partial(new_model().fit, X, y))
    sent, resident, busy = _loopback_megabytes(), client.run(_reset_peak), time.process_time()
    with get_task_stream() as stream:
        remote = measure(partial(new_model().fit, *lazy))
    busy, moved = time.process_time() - busy, _loopback_megabytes() - sent
    peaks = client.run(status, "VmHWM")
    remote.megabytes = max(peak - resident[name] for name, peak in peaks.items())
    for _ in range(rounds - 1):
        local.times += measure(partial(new_model().fit, X, y)).times
        remote.times += measure(partial(new_model().fit, *lazy)).times
    predictions = (run.value.predict(X[:5000] + 0.01) for run in (remote, local))
    factor = sum(task["nbytes"] for task in stream.data if "next-columns" in str(task["key"]))
    return Comparison(local, remote, moved, busy, factor, agreement(*predictions, allowed, y.std()))


@cache
def _exact(solver: str) -> Comparison:
    data = workload("flights", EXACT_ROWS)
    with _client() as client:
        new_model = partial(KernelRidge, solver=solver, **data.arguments)
        return _compare(client, new_model, data.X, data.y, 1e-8, 2)


def _fits() -> Iterator[list[str]]:
    yield [f"`KernelRidge`, {EXACT_ROWS:,} flights", *_exact("auto").cells()]
    X, y = simulate(APPROXIMATE_ROWS, 0)
    with _client() as client:
        for solver, rows, rounds in ("direct", len(y) // 4, 1), ("cg", len(y), 2):
            found = _compare(client, partial(model, solver), X[:rows], y[:rows], 1e-6, rounds)
            yield [f"`NystroemRidge`, {rows:,} simulated rows", *found.cells()]


def _flops_of_a_thread() -> float:
    square = np.ones((1500, 1500))
    with limit_core_threads(1):
        return 2 * len(square) ** 3 / best_of_turn(partial(core.matmul, square, square))


def _cost_model() -> Iterator[list[str]]:
    """The formulas of docs/clusters.md."""
    run = _exact("auto")
    run = run if run.factor_bytes else _exact("cg")
    (n, d), p, s = run.remote.value.X_fit_.shape, WORKERS, run.remote.value.n_iter_
    r, speed = run.factor_bytes / (8 * n), _flops_of_a_thread()
    flops = (s + 1) * n**2 * (1.25 * d + 20) + 2.6 * n * r**2 + 85 * (s + 2) * n * r
    seconds = flops / (p * speed) + (3 * (s + 2) + r / 50) * (0.02 + 0.002 * p)
    memory = (8 * n * r / p + 24 * r**2 + 8 * n * (2 * d + 22)) / 1e6
    moved = (8 * n * d * p + (s + 2) * 16 * n * p + 8 * r**2 * (p + 1) + 16 * n * r / 160) / 1e6
    label = f"the model, with r = {r:,.0f}, s = {s} and F = {speed / 1e9:.0f} GFLOP/s"
    yield [label, duration(seconds), size(memory), size(moved)]
    measured = duration(run.remote.seconds), size(run.remote.megabytes), size(run.moved_megabytes)
    yield ["measured", *measured]


def main() -> None:
    header = [
        "",
        "solver",
        "one process, 2 threads",
        "2 workers, 1 thread each",
        "ratio of times",
        "of memory",
        "bytes moved",
        "client and scheduler",
        "difference",
    ]
    table("dask", header, _fits())
    header = ["exact fit on 2 workers", "time", "memory of a worker", "bytes moved"]
    table("cluster cost model", header, _cost_model())
