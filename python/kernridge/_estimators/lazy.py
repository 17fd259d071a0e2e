"""The estimators' way in to Dask, which is imported only when a collection is passed."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._data import parameters as check
from .._data.frames import is_lazy
from .._data.source import LocalSource, Source
from .._runtime.progress import Progress
from .._runtime.types import Data

Estimator = TypeVar("Estimator", bound=Any)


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


def is_on_cluster(X: Data) -> bool:
    if not is_lazy(X):
        return False
    from .._dask.graph import current_client

    return current_client() is not None


def fit_on_cluster(
    estimator: Estimator, fit: Callable[..., Estimator], **tables: Data
) -> Estimator:
    """Has a worker call `fit` on the tables in its memory. If that fails, nothing changes."""
    from .._dask.remote_fit import fit_remotely
    from .._dask.tables import Tables

    with Progress(check.verbosity(estimator.verbose)):
        attributes = fit_remotely(estimator, fit, Tables(tables))
    estimator.__dict__ = attributes | estimator.get_params(deep=False)
    return estimator


def source_of(X: Data, y: Data, sample_weight: Data, memory_limit: float | None) -> Source:
    if not is_lazy(X):
        return LocalSource(*in_memory(X=X, y=y, sample_weight=sample_weight), whole=True)
    from .._dask.source import DaskSource

    return DaskSource(X, y, sample_weight, memory_limit)
