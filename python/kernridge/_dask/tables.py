"""X and the columns that go with it, as partitions of one graph whose rows are known to pair."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import dask.array
import numpy as np
from dask.base import collections_to_expr
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.task_spec import List, Task, TaskRef
from dask.utils import ensure_dict
from scipy import sparse

from .._data.frames import as_table, is_lazy, take_rows
from .._runtime.types import Data
from .graph import Graph
from .row_order import (
    History,
    are_paired,
    require_equal_indexes,
    unpaired_error,
    with_row_labels,
)


def is_array(collection: Data) -> bool:
    return isinstance(collection, dask.array.Array)


def has_partitions(data: Data) -> bool:
    return is_lazy(data) and not isinstance(data, Delayed) and data.ndim > 0


def graph_of(*collections: Data) -> Graph:
    return Graph({k: task for own in collections for k, task in own.__dask_graph__().items()})


def with_delayed_computed(tables: dict[str, Data]) -> dict[str, Data]:
    """From one computation, so that the steps which they share run once."""
    delayed = {name: data for name, data in tables.items() if isinstance(data, Delayed)}
    graph, results = graph_of(*delayed.values()), [TaskRef(own.key) for own in delayed.values()]
    # A frame among their arguments is as good as a table in memory.
    histories = [replace(History.of(graph, [own]), untraced=frozenset()) for own in results]
    given = [name for name, data in tables.items() if not (data is None or np.isscalar(data))]
    if not are_paired(graph, histories + [History()] * (len(given) - len(delayed))):
        raise unpaired_error(given)
    return tables | dict(zip(delayed, graph.compute(results), strict=True))


def require_dimensions(name: str, collection: Data) -> None:
    if collection.ndim not in ((2,) if name == "X" else (1, 2)):
        raise ValueError(f"{name} cannot have {collection.ndim} dimensions. X must be 2D.")


def length(table: Data) -> int:
    return int(table.shape[0])


def stack(blocks: list[Data], axis: int = 0) -> Data:
    if len(blocks) <= 1:
        return blocks[0] if blocks else np.empty(0)
    if hasattr(blocks[0], "iloc"):
        from dask.dataframe.dispatch import concat  # which unites the partitions' categories

        return concat([block for block in blocks if len(block)] or blocks[:1])
    if sparse.issparse(blocks[0]):
        return (sparse.hstack if axis else sparse.vstack)(blocks)
    masked = any(map(np.ma.is_masked, blocks))
    return (np.ma.concatenate if masked else np.concatenate)(blocks, axis)


def _join(spans: list[slice], *partitions: Data) -> Data:
    return stack([take_rows(*pair) for pair in zip(partitions, spans, strict=True)])


def _apply(function: Callable[[Data], Data], partition: Data) -> Data:
    return function(partition) if length(partition) else None


def _without_columns(partition: Data) -> Data:
    return partition.iloc[:, :0] if hasattr(partition, "iloc") else None


def _length_and_fit(partition: Data, share: float) -> tuple[int, bool]:
    return length(partition), share > 0 and sizeof(partition) <= share


def _if_it_fits(partition: Data, share: float) -> Data:
    return partition if sizeof(partition) <= share else None


def _by_name(
    names: list[str], indexed: list[str], scalars: dict[str, Any], *tables: Data
) -> dict[str, Data]:
    named = dict(zip(names, tables, strict=True))
    if indexed and len({length(named[name]) for name in indexed}) == 1:
        require_equal_indexes({name: named[name] for name in indexed})
    return named | scalars


class Tables:
    """Takes collections, tables in memory, numbers and None, by name. X comes first."""

    def __init__(self, given: dict[str, Data]) -> None:
        self._lazy = {name: data for name, data in given.items() if has_partitions(data)}
        for name, collection in self._lazy.items():
            require_dimensions(name, collection)
        self._scalars = {
            name: data for name, data in given.items() if data is None or np.isscalar(data)
        }
        others = {
            name: as_table(name, data)
            for name, data in given.items()
            if name not in self._lazy and name not in self._scalars
        }
        self._scalars |= {name: data for name, data in others.items() if not data.shape}
        self._in_memory = {name: data for name, data in others.items() if data.shape}
        self._frames = [name for name, data in self._lazy.items() if not is_array(data)]
        self._indexed = self._frames
        # Optimising drops the columns that nobody reads, but may part one shuffle into several.
        if not (self._build(optimize=True) or self._build(optimize=False)):
            self._pair_by_index()
        # Whether a pass over the partitions reads only memory.
        self.are_held = all(
            own.futures and not own.shuffles for own in self._histories[: len(self._lazy)]
        )

    def _build(self, optimize: bool) -> bool:
        """Puts all tables in one graph, and returns whether that pairs their rows."""
        tasks: dict[Hashable, Any] = {}
        self.graph = Graph(tasks)
        self.partitions: dict[str, list[TaskRef]] = {}
        if self._frames:
            plan = collections_to_expr([self._lazy[name] for name in self._frames])
            plan = plan.optimize() if optimize else plan.lower_completely()
            tasks |= plan.__dask_graph__()
            for name, keys in zip(self._frames, plan.__dask_keys__(), strict=True):
                self.partitions[name] = list(map(TaskRef, keys))
        for name, array in self._lazy.items():
            if is_array(array):
                tasks |= ensure_dict(array.__dask_graph__())
                self.partitions[name] = self._row_blocks(array)
        self._histories = [History.of(self.graph, own) for own in self.partitions.values()]
        self._histories += [History()] * len(self._in_memory)
        for name, table in self._in_memory.items():
            self.partitions[name] = [self.graph.constant(table)]
        return are_paired(self.graph, self._histories)

    def _row_blocks(self, array: Data) -> list[TaskRef]:
        rows = [keys if array.ndim == 2 else [keys] for keys in array.__dask_keys__()]
        if len(rows[0]) == 1:
            return [TaskRef(keys[0]) for keys in rows]
        return self.graph.map("stack", stack, ((List(*map(TaskRef, keys)), 1) for keys in rows))

    def _pair_by_index(self) -> None:
        """Equal indexes are proof if they label the rows."""
        names = list(self.partitions)
        if not self._frames or not all(
            name in self._frames or hasattr(self._in_memory.get(name), "iloc") for name in names
        ):
            raise unpaired_error(names)
        self._indexed, first = names, self._frames[0]
        is_sorted = all(self._lazy[name].known_divisions for name in self._frames)
        self.partitions[first] = self.graph.map(
            "check", with_row_labels, ((part, is_sorted, names) for part in self.partitions[first])
        )

    def by_partition(self) -> list[Task]:
        """For each partition, an argument that a task receives as the tables by name. Made in the
        task that uses it, since Dask would take it for a small object and move it about."""
        names = list(self.partitions)
        return [
            Task(None, _by_name, names, self._indexed, self._scalars, *tables)
            for tables in zip(*self.partitions.values(), strict=True)
        ]

    def whole(self) -> Task:
        """An argument that a task receives as the tables by name, each in one piece."""
        pieces = (Task(None, stack, List(*own)) for own in self.partitions.values())
        return Task(None, _by_name, list(self.partitions), self._indexed, self._scalars, *pieces)

    def gather(self, on_X: Callable[[Data], Data] | None = None) -> dict[str, Data]:
        """Every table in this process, from one computation. With `on_X`, what it gives for the
        partitions of X comes in place of X."""
        graph = self.graph.copy()
        wanted = {name: self.partitions[name] for name in self._lazy}
        if on_X is not None:
            shared = graph.constant(on_X)
            wanted["result"] = graph.map("apply", _apply, ((shared, X) for X in wanted["X"]))
            wanted["X"] = graph.map("index", _without_columns, zip(wanted["X"]))
        computed = iter(graph.compute(list(itertools.chain(*wanted.values()))))
        tables = self._in_memory | {
            name: stack([part for part in itertools.islice(computed, len(own)) if part is not None])
            for name, own in wanted.items()
        }
        tables = _by_name(list(tables), self._indexed, self._scalars, *tables.values())
        if on_X is not None:
            tables["X"] = tables.pop("result")
        return tables

    def _measure(self, budget: float) -> dict[str, list[int]]:
        """The lengths of all partitions. Those that must be read for it are kept, if they are
        within their share of the budget, so that later passes need not read them again."""
        lengths = {name: [length(table)] for name, table in self._in_memory.items()}
        lengths |= {
            name: list(data.chunks[0])
            for name, data in self._lazy.items()
            if is_array(data) and np.isfinite(data.shape[0])
        }
        unknown = [name for name in self._lazy if name not in lengths]
        places = [(name, i) for name in unknown for i in range(len(self.partitions[name]))]
        share = 0 if self.are_held else budget / max(1, len(places))
        calls = [(self.partitions[name][i], share) for name, i in places]
        sizes = self.graph.map("measure", _length_and_fit, calls)
        kept = self.graph.map("keep", _if_it_fits, calls) if share else []
        self.graph.persist(sizes + kept)
        found = self.graph.compute(sizes)
        for place, ((name, i), (count, fits)) in enumerate(zip(places, found, strict=True)):
            lengths.setdefault(name, []).append(count)
            if fits:
                self.partitions[name][i] = kept[place]
        self.are_held |= unknown == list(self._lazy) and all(fits for _, fits in found)
        return lengths

    def cut_like_X(self, budget: float) -> list[int]:
        """Gives every table the partitions of X without the empty ones, and returns their lengths.
        Up to `budget` bytes of what this has to read stay in memory."""
        lengths = self._measure(budget)
        wanted = [count for count in lengths["X"] if count]
        for name, own in lengths.items():
            if sum(own) != sum(wanted):
                raise ValueError(
                    f"Found inconsistent numbers of samples: X has {sum(wanted)} rows, but {name} "
                    f"has {sum(own)}."
                )
            filled = list(itertools.compress(self.partitions[name], own))
            self.partitions[name] = self._recut(name, filled, [n for n in own if n], wanted)
        return wanted

    def _recut(
        self, name: str, partitions: list[TaskRef], lengths: list[int], wanted: list[int]
    ) -> list[TaskRef]:
        if lengths == wanted:
            return partitions
        spans = list(itertools.pairwise(itertools.accumulate(wanted, initial=0)))
        if name in self._in_memory:
            table = self._in_memory[name]
            return [self.graph.constant(take_rows(table, slice(*span))) for span in spans]
        starts, calls = list(itertools.accumulate(lengths, initial=0)), []
        for first, end in spans:
            used = range(bisect_right(starts, first) - 1, bisect_right(starts, end - 1))
            rows = [slice(max(first - starts[i], 0), end - starts[i]) for i in used]
            calls.append((rows, *(partitions[i] for i in used)))
        return self.graph.map("recut", _join, calls)
