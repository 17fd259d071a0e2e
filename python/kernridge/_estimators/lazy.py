"""The estimators' way in to Dask, which is imported only when a collection is passed."""

from collections.abc import Callable

from .._data.frames import is_lazy
from .._data.source import LocalSource, Source
from .._runtime.types import Data


def in_memory(*, on_X: Callable[[Data], Data] | None = None, **tables: Data) -> tuple[Data, ...]:
    """The tables, with any Dask collections computed together so that their rows are paired.

    X is the first. `on_X` is applied to it, or to each of its partitions where it lies."""
    if on_X is not None and not is_lazy(tables["X"]):
        X, *others = in_memory(**tables)
        return on_X(X), *others
    if any(map(is_lazy, tables.values())):
        from .._dask.tables import Tables

        tables |= Tables(tables).gather(on_X)
    return tuple(tables.values())


def source_of(X: Data, y: Data, sample_weight: Data, memory_limit: float | None) -> Source:
    if not is_lazy(X):
        return LocalSource(*in_memory(X=X, y=y, sample_weight=sample_weight), whole=True)
    from .._dask.source import DaskSource

    return DaskSource(X, y, sample_weight, memory_limit)
