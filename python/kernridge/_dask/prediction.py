"""A fitted model's methods, applied lazily to each partition of a Dask collection."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed
from numpy.typing import DTypeLike, NDArray

from .._data.frames import as_table
from .._data.validation import match_features
from .._runtime.types import Data
from .graph import new_name
from .tables import is_array, length, require_dimensions
from .tasks import on_one_thread


@dataclass(frozen=True, eq=False)
class PartitionMethod:
    """Gives the method's outputs side by side, as rows × (outputs × columns)."""

    method: Callable[..., Any]
    arguments: dict[str, Any]
    width: int
    dtype: DTypeLike

    def __call__(self, partition: Data) -> NDArray[Any]:
        if length(partition) == 0:
            return np.empty((0, self.width), self.dtype)
        result = on_one_thread(self.method, partition, **self.arguments)
        return np.column_stack(result if isinstance(result, tuple) else [result])


def _on_block(block: Data, method: PartitionMethod) -> NDArray[Any]:
    return method(block)


def _on_frame(partition: Data, method: PartitionMethod) -> Data:
    return type(partition)(method(partition), partition.index)


def map_lazily(
    model: Any,
    X: Data,
    method: str,
    arguments: dict[str, Any],
    outputs: int,
    trailing: tuple[int, ...],
    dtype: DTypeLike,
) -> tuple[Any, ...]:
    """Each output of a model's method, whose rows have the shape `trailing`: as a Dask array for
    an array or a delayed table, and for a frame as a Dask series or frame with the index of X."""
    if not isinstance(X, Delayed):
        require_dimensions("X", X)
        if not is_array(X):
            match_features(model, model._by_name(X._meta_nonempty))
        elif np.isfinite(X.shape[1]):
            match_features(model, np.zeros((1, X.shape[1])))
    columns = trailing[0] if trailing else 1
    empty = np.empty((0, outputs * columns), dtype)
    # A copy, so that fitting again before the result is computed cannot change it.
    bound = PartitionMethod(getattr(copy.copy(model), method), arguments, empty.shape[1], dtype)
    shared = dask.delayed(bound, name=new_name("model"), traverse=False)
    spans = [slice(i * columns, (i + 1) * columns) if trailing else i for i in range(outputs)]
    if isinstance(X, Delayed):
        block = dask.delayed(_on_block)(dask.delayed(as_table)("X", X), shared).astype(dtype)
        joined = dask.array.from_delayed(block, (np.nan, empty.shape[1]), meta=empty)
        return tuple(joined[:, span] for span in spans)
    if is_array(X):
        joined = dask.array.blockwise(
            _on_block, "ik", X, "ij", shared, None,
            new_axes={"k": empty.shape[1]}, concatenate=True, meta=empty,
        )  # fmt: skip
        return tuple(joined[:, span] for span in spans)
    # As part of the frame's own expression, the result shares any shuffle with the frame.
    meta = type(X._meta)(empty, X._meta.index)
    joined = X.map_partitions(_on_frame, shared, meta=meta, enforce_metadata=False)
    return tuple(
        joined.iloc[:, span].rename(columns=lambda label: label % columns)
        if trailing
        else joined[span].rename("prediction")
        for span in spans
    )
