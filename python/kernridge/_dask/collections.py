"""Fitting and predicting on Dask collections, with whatever scheduler the user has."""

import copy
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import dask
import dask.array
import numpy as np
from scipy import sparse

from .._data.rows import Rows, concatenate
from .._data.source import LocalSource
from .._data.unusable import is_frame
from .._data.validation import as_table, is_float32, is_lazy, match_features, take_rows
from .._runtime.progress import Progress
from .._runtime.threads import limit_core_threads
from .._runtime.types import Data, Indices

T = TypeVar("T")

# How many partial sums one task adds.
_FAN_IN = 4


def _in_task(function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    """Dask runs one task on each of its threads, so a task must not start more."""
    with limit_core_threads(1), Progress(False):
        return function(*arguments, **keywords)


def _task(function: Callable[..., Any], *arguments: Any, outputs: int | None = None) -> Any:
    return dask.delayed(_in_task, pure=False, nout=outputs)(function, *arguments)


def _node(value: Any) -> Any:
    """One entry of the graph, however many tasks use it."""
    return dask.delayed(value, traverse=False)


def _stack(blocks: list[Data], axis: int) -> Data:
    if sparse.issparse(blocks[0]):
        return (sparse.hstack if axis else sparse.vstack)(blocks)
    masked = any(map(np.ma.is_masked, blocks))
    return (np.ma.concatenate if masked else np.concatenate)(blocks, axis)


def _partitions(name: str, collection: Data) -> list[Any]:
    if collection.ndim not in ((2,) if name == "X" else (1, 2)):
        raise ValueError(f"{name} cannot have {collection.ndim} dimensions. X must be 2D.")
    # Optimising X and y apart could give each its own shuffle, and so mismatched rows.
    if not isinstance(collection, dask.array.Array):
        return list(collection.to_delayed(optimize_graph=False))
    blocks = collection.to_delayed(optimize_graph=False)
    rows = blocks.reshape(len(blocks), -1)
    return [row[0] if len(row) == 1 else dask.delayed(_stack)(list(row), 1) for row in rows]


def _length(part: Data) -> int:
    return int(part.shape[0])


def _join(pieces: list[tuple[Data, int, int]]) -> Data:
    parts = [take_rows(part, slice(start, stop)) for part, start, stop in pieces]
    return parts[0] if len(parts) == 1 else _stack(parts, 0)


def _recut(parts: list[Any], lengths: Sequence[int], wanted: Sequence[int]) -> list[Any]:
    """The same rows in partitions of the wanted lengths, none of them zero."""
    starts, result = np.cumsum([0, *lengths]).tolist(), []
    for first, end in itertools.pairwise(np.cumsum([0, *wanted]).tolist()):
        pieces = [
            (part, max(first - start, 0), end - start)
            for part, start, length in zip(parts, starts, lengths, strict=False)
            if length and start < end and first < start + length
        ]
        result.append(dask.delayed(_join)(pieces))
    return result


def _on_rows(function: Callable[..., T], X: Data, y: Data, weights: Data, *arguments: Any) -> T:
    """The source is made in the task that uses it. Dask would take a wrapped partition for a
    small object, and send it from worker to worker."""
    for other in y, weights:
        if hasattr(X, "iloc") and hasattr(other, "iloc") and not X.index.equals(other.index):
            raise ValueError(
                "The partitions of X, y and sample_weight have different indexes, so their rows "
                "may not match. Take them from one frame. Only if you know that they are in the "
                "same order, call reset_index(drop=True) on each."
            )
    return function(LocalSource(X, y, weights), *arguments)


def _describe(part: LocalSource) -> tuple[int, bool, Data]:
    """Its count of rows, whether y is flat, and a row of zeros with its columns."""
    example = take_rows(part.example, slice(1))
    zeros = np.zeros(example.shape)
    return (
        part.rows,
        part.flat,
        type(example)(zeros, columns=example.columns) if is_frame(example) else zeros,
    )


def _add(*sums: Any) -> Any:
    return sum(sums[1:], sums[0])


def _is_in_memory(collection: Data) -> bool:
    """Whether it comes from data that has been persisted on a cluster."""
    distributed = sys.modules.get("distributed")
    return distributed is not None and bool(distributed.futures_of(collection))


class DaskSource:
    """Partitions stay on the workers. Only counts, the basis and sums reach the client."""

    def __init__(self, X: Data, y: Data, sample_weight: Data) -> None:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        given = {"X": X, "y": y} | (
            {} if np.ndim(sample_weight) == 0 else {"sample_weight": sample_weight}
        )
        tables = {
            name: data if is_lazy(data) else as_table(name, data) for name, data in given.items()
        }
        parts = {
            name: _partitions(name, t) if is_lazy(t) else [_node(t)] for name, t in tables.items()
        }
        (lengths,) = dask.compute(
            {name: [dask.delayed(_length)(p) for p in own] for name, own in parts.items()}
        )
        wanted = [length for length in lengths["X"] if length]
        if not wanted:
            raise ValueError("X cannot be used. Found 0 samples, and at least 1 is required.")
        columns = {"sample_weight": [sample_weight] * len(wanted)}
        for name, own in parts.items():
            if sum(lengths[name]) != sum(wanted):
                raise ValueError(
                    f"Found inconsistent numbers of samples: X has {sum(wanted)} rows, but {name} "
                    f"has {sum(lengths[name])}."
                )
            aligned = lengths[name] == lengths["X"]
            columns[name] = (
                list(itertools.compress(own, lengths[name]))
                if aligned
                else _recut(own, lengths[name], wanted)
            )
        self._parts = list(zip(columns["X"], columns["y"], columns["sample_weight"], strict=True))
        described = dask.compute(*(_task(_on_rows, _describe, *part) for part in self._parts))
        self._counts = [count for count, _, _ in described]
        self.rows, (_, self.flat, self.example) = sum(self._counts), described[0]
        self.float32 = is_float32(X) and is_float32(tables["y"])
        self.cheap_to_reread = all(_is_in_memory(t) for t in tables.values() if is_lazy(t))
        self._shared: tuple[Any, Any] = None, None

    def on_sample(self, positions: Indices, function: Callable[[Rows], T]) -> T:
        starts = np.cumsum([0, *self._counts])
        pieces = np.split(positions, np.searchsorted(positions, starts[1:-1]))
        samples = [
            _task(_on_rows, LocalSource.sample, *part, own - start)
            for part, own, start in zip(self._parts, pieces, starts, strict=False)
            if len(own)
        ]
        # The result stays on the cluster for the passes that follow.
        (node,) = dask.persist(_task(function, dask.delayed(concatenate)(samples)))
        self._shared = node.compute(), node
        return self._shared[0]  # type: ignore[no-any-return]

    def total(self, function: Callable[..., T], shared: Any, *arguments: Any) -> T:
        if self._shared[0] is not shared:
            self._shared = shared, dask.persist(_task(copy.copy, _node(shared)))[0]
        sums = [
            _task(_on_rows, function, *part, self._shared[1], *arguments) for part in self._parts
        ]
        while len(sums) > 1:
            sums = [
                dask.delayed(_add)(*sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)
            ]
        return sums[0].compute()  # type: ignore[no-any-return]


def _on_partition(
    model: Any, part: Data, method: str, arguments: dict[str, Any], nothing: tuple[Any, ...]
) -> Any:
    if _length(part) == 0:
        return nothing
    result = getattr(model, method)(part, **arguments)
    return result if len(nothing) > 1 else (result,)


def map_lazily(
    model: Any,
    X: Data,
    method: str,
    arguments: dict[str, Any],
    outputs: int,
    trailing: tuple[int, ...],
    dtype: type,
) -> tuple[Any, ...]:
    """The Dask arrays that a model's method gives, partition by partition."""
    parts, is_array = _partitions("X", X), isinstance(X, dask.array.Array)
    if not is_array:
        match_features(model, type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns))
    elif not np.isnan(X.shape[1]):
        match_features(model, np.zeros((1, X.shape[1])))
    lengths = X.chunks[0] if is_array else [np.nan] * len(parts)
    # A copy, so that fitting again before the result is computed cannot change it.
    snapshot = _node(copy.copy(model))
    nothing: tuple[Any, ...] = (np.empty((0, *trailing), dtype),) * outputs
    results = [
        _task(_on_partition, snapshot, part, method, arguments, nothing, outputs=outputs)
        for part in parts
    ]
    return tuple(
        dask.array.concatenate(
            [
                dask.array.from_delayed(result[output], (length, *trailing), meta=nothing[0])
                for result, length in zip(results, lengths, strict=True)
            ]
        )
        for output in range(outputs)
    )


def gather(*columns: Data) -> Any:
    """In one computation, so that the rows of a shuffled frame still match."""
    return dask.compute(
        *(dask.delayed(_stack)(_partitions("y", c), 0) if is_lazy(c) else _node(c) for c in columns)
    )
