"""Tasks on whatever scheduler the user has.

Graphs are plain dictionaries, since `dask.delayed` takes time quadratic in the partitions.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import dask.array
import dask.base
from dask.core import get_dependencies
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef

from .tasks import on_one_thread

# How many partial results one task combines.
FAN_IN = 4


def new_name(label: str) -> str:
    return f"kernridge-{label}-{uuid.uuid4().hex}"


class Graph:
    def __init__(self, tasks: dict[Hashable, Any]) -> None:
        self.tasks = tasks
        self._places: defaultdict[Hashable, list[str]] = defaultdict(list)

    @cached_property
    def _scheduler(self) -> Any:
        """Persisted data can be reached only through its own client, default or not."""
        owners = (task.client for task in self.tasks.values() if isinstance(task, TaskRef))
        return dask.base.get_scheduler(scheduler=next(owners, None), cls=dask.array.Array)

    @property
    def client(self) -> Any:
        """That of the user's cluster, or None if Dask runs on this machine alone."""
        return getattr(self._scheduler, "__self__", None)

    def copy(self) -> "Graph":
        return Graph(dict(self.tasks))

    def constant(self, value: Any) -> TaskRef:
        """One entry of the graph, however many tasks use it."""
        key = new_name("constant")
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def map(
        self, label: str, function: Callable[..., Any], calls: Iterable[Sequence[Any]]
    ) -> list[TaskRef]:
        """A task for each call, whose arguments are values or the results of other tasks."""
        name, results = new_name(label), []
        for index, arguments in enumerate(calls):
            key = name, index
            self.tasks[key] = Task(key, on_one_thread, function, *arguments)
            results.append(TaskRef(key))
        return results

    def call(self, label: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        return self.map(label, function, [arguments])[0]

    def sum(self, terms: list[TaskRef]) -> TaskRef:
        """Adds in a tree of fixed shape, so that the bits do not depend on the schedule."""
        while len(terms) > 1:
            groups = (terms[i : i + FAN_IN] for i in range(0, len(terms), FAN_IN))
            terms = self.map("add", add, groups)
        return terms[0]

    def behind(self, results: Iterable[TaskRef]) -> dict[Hashable, Any]:
        """The tasks that these results need."""
        return cull(self.tasks, [result.key for result in results])[0]  # type: ignore[no-any-return]

    def nearest_futures(self, result: TaskRef) -> list[TaskRef]:
        """The persisted data that is the fewest steps behind this result."""
        keys = {result.key}
        while keys:
            if futures := [self.tasks[key] for key in keys if isinstance(self.tasks[key], TaskRef)]:
                return futures
            keys = {earlier for key in keys for earlier in get_dependencies(self.tasks, key)}
        return []

    def place(self, results: list[TaskRef], workers: Sequence[str | None]) -> None:
        """Each task then runs on its worker, unless that has died or another is idle."""
        self._places |= {own.key: [to] for own, to in zip(results, workers, strict=True) if to}

    def compute(self, results: list[TaskRef]) -> list[Any]:
        return self._run(results)

    def persist(self, results: list[TaskRef]) -> None:
        """Computes the results now, and keeps them for as long as this graph lives."""
        keys = [result.key for result in results]
        if self.client is None:
            kept = list(map(DataNode, keys, self._run(results)))
        else:
            kept = self._run(results, sync=False)
        self.tasks.update(zip(keys, kept, strict=True))

    def start(self, label: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """The future of a task on a cluster, which chooses its own number of threads."""
        key = new_name(label)
        self.tasks[key] = Task(key, function, *arguments)
        return self._run([TaskRef(key)], sync=False)[0]

    def _run(self, results: list[TaskRef], **options: Any) -> list[Any]:
        if not results:
            return []
        keys = [result.key for result in results]
        # This may import distributed, whose defaults the block below would take away as it ends.
        scheduler = self._scheduler
        placed = {"workers": self._places.__getitem__, "allow_other_workers": True}
        # Dask advises scattering what is large, but scattered data is lost with its worker.
        with (
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}),
            dask.annotate(**placed if self._places else {}),
        ):
            return list(scheduler(self.behind(results), keys, **options))


def add(*terms: Any) -> Any:
    return sum(terms[1:], terms[0])
