"""How a function behaves when Dask runs it."""

import sys
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from .._runtime.progress import Progress
from .._runtime.threads import limit_core_threads

T = TypeVar("T")


def stop_if_cancelled() -> None:
    """A worker cannot stop a thread, and only notes that its task is no longer wanted."""
    distributed = sys.modules.get("distributed")
    state = getattr(distributed and distributed.worker.thread_state, "execution_state", None)
    if state is not None:
        worker = state["worker"]
        task = worker.state.tasks.get(worker.get_current_task())
        if task is not None and task.state == "cancelled":
            raise CancelledError


class TaskProgress(Progress):
    """Draws nothing, and takes each report as a chance to stop."""

    def show(self, label: str, fraction: float) -> None:
        stop_if_cancelled()


def on_threads(threads: int, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    with limit_core_threads(threads), TaskProgress(False):
        return function(*arguments, **keywords)


def on_one_thread(function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    """Dask runs one task on each of its threads, so a task must not start more."""
    return on_threads(1, function, *arguments, **keywords)
