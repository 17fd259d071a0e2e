"""Whether Dask collections hold the same rows in the same order.

A shuffle leaves the order of its rows open, and merges, sorts and `set_index` all shuffle. Dask
gives each selection of columns a shuffle of its own, and a merge numbers its rows afresh, so equal
indexes prove nothing. Collections pair only if the very same run of each shuffle lies behind all.
"""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.task_spec import Alias, TaskRef

from .._runtime.types import Data
from .graph import Graph

# Each kind of shuffle has tasks with one of these names, which survive the fusing of tasks.
_SHUFFLE = re.compile(
    r"zpartd|shuffle-transfer|hash-join-transfer|inter-broadcastjoin|split-\S*(task|simple)shuffle"
)


def unpaired_error(names: Iterable[str]) -> ValueError:
    return ValueError(
        f"The rows of {' and '.join(names)} may be in different orders. Dask repeats a merge, sort "
        "or shuffle for each collection that is persisted, computed or turned into an array on "
        "its own. Take all columns from one frame, without .values, and persist only that: "
        "frame = frame.persist(); model.fit(frame[features], frame[target])."
    )


def _name(key: Hashable) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _shuffles(keys: Iterable[Hashable]) -> frozenset[str]:
    """The token of each shuffle among these tasks."""
    names = set(map(_name, keys))
    return frozenset(name.rpartition("-")[2] for name in names if _SHUFFLE.search(name))


def _keepers_of_shuffles(keys: list[Hashable], dask_scheduler: Any) -> frozenset[str]:
    """For each shuffle behind these keys, the name of the first persisted data that follows it.

    A scheduler remembers how persisted data was made, in case a worker dies. It may have run one
    shuffle several times, so only data that is still held vouches for an order."""
    waiting = [(dask_scheduler.tasks[key], _name(key)) for key in keys]
    seen, keepers = set(waiting), set()
    while waiting:
        task, keeper = waiting.pop()
        if _shuffles([task.key]):
            keepers.add(keeper)
        earlier = {(own, _name(own.key) if own.who_wants else keeper) for own in task.dependencies}
        waiting += earlier - seen
        seen |= earlier
    return frozenset(keepers)


def _steps(name: str) -> list[str]:
    """A fused task is named for its steps, from the first. "fused" stands for any left out."""
    return name.split("-")[:-1]


def _is_from_a_frame(key: Hashable, value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) and "values" in _steps(_name(key))
    return is_array or hasattr(value, "iloc")


def _are_as_read(names: set[str]) -> bool:
    """Whether one of these selections from a frame shows by its name that nothing shuffled it."""
    all_steps = [_steps(name) for name in names]
    # from_pandas is never fused, and alone gives X its columns but makes y select its own.
    return sorted(all_steps) == [["getitem", "values"], ["values"]] or any(
        steps[0].startswith(("read", "frompandas"))
        and "fused" not in steps[1:-1]
        and "blockwisemerge" not in steps
        for steps in all_steps
        if steps
    )


@dataclass(frozen=True)
class History:
    """What lies behind one collection. The default is that of a table in memory."""

    shuffles: frozenset[str] = frozenset()  # yet to run
    futures: frozenset[Hashable] = frozenset()  # persisted on a cluster
    untraced: frozenset[str] = frozenset()  # frames persisted without one, whose past is lost
    selects: bool = False  # it is made from other data, and was not itself persisted

    @classmethod
    def of(cls, graph: Graph, partitions: list[TaskRef]) -> "History":
        tasks = graph.behind(partitions)
        futures = frozenset(key for key, task in tasks.items() if isinstance(task, TaskRef))
        untraced = {_name(key) for key, task in tasks.items() if _is_from_a_frame(key, task)}
        selects = any(
            not (key in futures or _name(key) in untraced or isinstance(task, Alias))
            for key, task in tasks.items()
        )
        return cls(_shuffles(tasks), futures, frozenset(untraced), selects)

    def past_shuffles(self, graph: Graph) -> frozenset[str]:
        if not self.futures:
            return frozenset()
        for key in self.futures:
            graph.tasks[key].exception()  # waits, or the scheduler may not have heard of it yet
        return graph.client.run_on_scheduler(_keepers_of_shuffles, list(self.futures))  # type: ignore[no-any-return]


def are_paired(graph: Graph, histories: list[History]) -> bool:
    if len({history.shuffles for history in histories}) > 1:
        return False
    # A frame that was persisted whole has one order for good, in which a user can give the rest.
    if all(history.selects for history in histories if history.futures or history.untraced):
        histories = [history for history in histories if history.futures or history.untraced]
    if len({history.futures for history in histories}) > 1:
        return len({history.past_shuffles(graph) for history in histories}) == 1
    untraced = {history.untraced for history in histories}
    return len(untraced) <= 1 or _are_as_read(set().union(*untraced))


def with_row_labels(partition: Data, is_sorted: bool, names: list[str]) -> Data:
    """The partition, if its index tells its rows apart and is not one that a merge would make."""
    index = partition.index
    is_fresh = len(index) > 1 and np.array_equal(index, np.arange(len(index)))
    if not index.is_unique or (is_fresh and not is_sorted):
        raise unpaired_error(names)
    return partition


def require_equal_indexes(tables: dict[str, Data]) -> None:
    first, *others = tables.values()
    if not all(first.index.equals(other.index) for other in others):
        raise ValueError(
            f"{' and '.join(tables)} have different indexes, so their rows may be in different "
            "orders. Take all columns from one frame, and persist only that: frame = "
            "frame.persist(); model.fit(frame[features], frame[target]). If they come from "
            "different files in the same order, pass y.to_dask_array()."
        )
