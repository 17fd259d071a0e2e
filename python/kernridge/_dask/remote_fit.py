"""Runs an exact estimator's whole fit as a task on the cluster that holds its rows."""

import contextlib
import copy
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from distributed import Variable, get_worker
from sklearn.base import BaseEstimator

from .._data import parameters as check
from .._exact.problem import spreading_by
from .._runtime.memory import memory_ceiling
from .._runtime.progress import report
from .._runtime.threads import limit_core_threads
from .._runtime.types import Data
from . import spread_system
from .tables import Tables
from .tasks import TaskProgress, stop_if_cancelled
from .workers import POLL_SECONDS, Cluster, headroom

# A fit counts on all of its worker's threads and memory, and records the process's warnings.
_one_fit_at_a_time = threading.Lock()


class _RelayedProgress(TaskProgress):
    """Leaves the latest report where the client will look for it."""

    def __init__(self, name: str) -> None:
        super().__init__(False)
        self._name, self._last = name, time.monotonic()

    def show(self, label: str, fraction: float) -> None:
        super().show(label, fraction)
        if time.monotonic() - self._last > 2 * POLL_SECONDS:
            Variable(self._name).set([label, float(fraction)])
            self._last = time.monotonic()


@contextlib.contextmanager
def _turn_on(cluster: Cluster) -> Iterator[None]:
    while not _one_fit_at_a_time.acquire(timeout=POLL_SECONDS):
        cluster.free_thread()  # the other fit may be waiting for it
        stop_if_cancelled()
    try:
        yield
    finally:
        _one_fit_at_a_time.release()
        cluster.cancel_tasks()


def _say_where(estimator: Any, place: str) -> None:
    """In `solver_`, of the estimator and of those that it has fitted."""
    if "solver_" in vars(estimator):
        estimator.solver_ = f"{estimator.solver_.partition(' on ')[0]} on {place}"
    for name, value in vars(estimator).items():
        if name.endswith("_") and isinstance(value, BaseEstimator):
            _say_where(value, place)


def _fit(
    estimator: Any,
    fit: Callable[..., Any],
    tables: dict[str, Data],
    exchange_flops: float,
    progress_name: str,
) -> tuple[dict[str, Any], list[Warning | str]]:
    worker, model = get_worker(), copy.copy(estimator)
    cluster = Cluster(check.memory_limit(model.memory_limit))
    with (
        _turn_on(cluster),
        limit_core_threads(worker.state.nthreads),
        memory_ceiling(partial(headroom, worker)),
        _RelayedProgress(progress_name),
        spreading_by(partial(spread_system.spread, cluster, exchange_flops)),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        fit(model, **tables)
    place = "one worker" if cluster.workers_used == 1 else f"{cluster.workers_used} workers"
    _say_where(model, place)
    return vars(model), [warning.message for warning in caught]


def fit_remotely(estimator: Any, fit: Callable[..., Any], tables: Tables) -> dict[str, Any]:
    """The attributes of a fitted copy. If the worker that runs the fit dies, Dask starts it again
    on another."""
    graph = tables.graph
    progress = Variable(client=graph.client)
    progress.set(["reading rows", 0.0])
    arguments = graph.constant(estimator), fit, tables.whole(), spread_system.EXCHANGE_FLOPS
    future = graph.start("fit", _fit, *arguments, progress.name)
    try:
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(POLL_SECONDS)  # waits, on any client
            report(*progress.get())
        attributes, caught = future.result()
    finally:
        future.cancel()
        progress.delete()
    for warning in caught:
        warnings.warn(warning, stacklevel=4)
    return attributes  # type: ignore[no-any-return]
