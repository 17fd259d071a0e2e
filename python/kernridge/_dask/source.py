"""Dask collections as a source of rows for the streaming estimators."""

import copy
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from dask.task_spec import List

from .._data.frames import is_float32, is_lazy
from .._data.rows import Rows, concatenate
from .._data.source import LocalSource
from .._data.validation import as_weights, target_table, weight_table
from .._runtime.memory import working_limit
from .._runtime.types import Data, Indices
from .placement import workers_for
from .tables import Tables, is_array

T = TypeVar("T")

# Partitions that have been read are kept in this share of the memory. The rest is for the passes,
# and a worker starts to spill at three times as much.
_KEPT_SHARE = 0.2


def _memory_to_keep(client: Any, memory_limit: float | None) -> float:
    if client is None:
        return _KEPT_SHARE * working_limit(memory_limit)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limits = (min(own["memory_limit"] or 0, memory_limit or np.inf) for own in workers)
    return _KEPT_SHARE * float(sum(limits))


def _on_rows(function: Callable[..., T], tables: dict[str, Data], first: int, *arguments: Any) -> T:
    source = LocalSource(tables["X"], tables["y"], tables["sample_weight"], first)
    return function(source, *arguments)


def _count_weighted(weights: Data, rows: int) -> int:
    return int(np.count_nonzero(as_weights(weight_table(weights, rows))))


def _on_samples(function: Callable[[Rows], T], samples: list[Rows]) -> T:
    return function(concatenate(samples))


class DaskSource:
    """Partitions stay on the workers. Only counts, a sample and sums reach the client."""

    def __init__(
        self, X: Data, y: Data, sample_weight: Data, memory_limit: float | None = None
    ) -> None:
        if y is None or np.isscalar(y):
            target_table(y, 0)  # raises the fitting error
        tables = Tables({"X": X, "y": y, "sample_weight": sample_weight})
        lengths = tables.cut_like_X(_memory_to_keep(tables.graph.client, memory_limit))
        if not lengths:
            raise ValueError("X cannot be used. Found 0 samples, and at least 1 is required.")
        self._graph, self._partitions = tables.graph, tables.by_partition()
        if "sample_weight" in tables.partitions:
            calls = zip(tables.partitions["sample_weight"], lengths, strict=True)
            counts = self._graph.compute(self._graph.map("count", _count_weighted, calls))
        else:
            counts = [rows * _count_weighted(sample_weight, 1) for rows in lengths]
        self._starts = list(itertools.accumulate(counts, initial=0))
        self.rows, self.flat = self._starts[-1], np.ndim(y) == 1
        self.targets = 1 if self.flat else int(np.nan_to_num(np.shape(y)[-1], nan=1))
        if is_array(X):
            columns = X.shape[1] if np.isfinite(X.shape[1]) else X.blocks[0].compute().shape[1]
            self.example = np.zeros((1, columns), X.dtype)
        else:
            self.example = X._meta_nonempty
        self.float32 = is_float32(X._meta) and is_float32(y._meta if is_lazy(y) else y)
        self.cheap_to_reread = tables.are_held
        self._tables, self._shared = tables, object()

    def on_sample(self, positions: Indices, function: Callable[[Rows], T]) -> T:
        pieces = np.split(positions, np.searchsorted(positions, self._starts[1:-1]))
        calls = [
            (LocalSource.sample, tables, start, own - start)
            for tables, own, start in zip(self._partitions, pieces, self._starts, strict=False)
            if len(own)
        ]
        graph = self._graph.copy()
        samples = List(*graph.map("sample", _on_rows, calls))
        return graph.compute([graph.call("basis", _on_samples, function, samples)])[0]  # type: ignore[no-any-return]

    def total(self, function: Callable[..., T], shared: Any, *arguments: Any) -> T:
        if shared is not self._shared:
            self._hand_out(shared)
        graph = self._graph.copy()
        calls = (
            (function, tables, start, self._copies[worker], *arguments)
            for tables, start, worker in zip(
                self._partitions, self._starts, self._workers, strict=False
            )
        )
        terms = graph.map("pass", _on_rows, calls)
        graph.place(terms, self._workers)
        return graph.compute([graph.sum(terms)])[0]  # type: ignore[no-any-return]

    @cached_property
    def _workers(self) -> Sequence[str | None]:
        """Where each partition's passes run, or None to leave that to the scheduler."""
        if not self.cheap_to_reread:
            return [None] * len(self._partitions)
        rows = np.diff(self._starts).tolist()
        return workers_for(self._tables.graph, self._tables.partitions["X"], rows)

    def _hand_out(self, shared: Any) -> None:
        """Gives each worker a copy under its own key, since Dask drops idle replicas."""
        graph, workers = self._tables.graph.copy(), list(dict.fromkeys(self._workers))
        copies = graph.map("shared", copy.copy, [[graph.constant(shared)]] * len(workers))
        graph.place(copies, workers)
        graph.persist(copies)
        self._graph, self._shared = graph, shared
        self._copies = dict(zip(workers, copies, strict=True))
