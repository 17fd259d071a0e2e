"""The estimators' way in to Dask, which is imported only when a collection is passed."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._data import parameters as check
from .._data.frames import is_lazy, refuse_unpaired
from .._data.source import LocalSource, Source
from .._runtime.progress import Progress
from .._runtime.types import Data

Estimator = TypeVar("Estimator", bound=Any)


def _undelayed(**tables: Data) -> dict[str, Data]:
    """A `dask.delayed` table is one piece of unknown shape, so it is brought into this process."""
    if not any(map(is_lazy, tables.values())):
        return tables
    from .._dask.tables import with_delayed_computed

    return with_delayed_computed(tables)


def in_memory(*, on_X: Callable[[Data], Data] | None = None, **tables: Data) -> tuple[Data, ...]:
    """The tables, with any Dask collections computed together so that their rows are paired.

    X is the first. `on_X` is applied to it, or to each of its partitions where it lies."""
    if on_X is None and all(own is None or type(own) is np.ndarray for own in tables.values()):
        return tuple(tables.values())
    tables = _undelayed(**tables)
    refuse_unpaired(tables)
    if on_X is not None and not is_lazy(tables["X"]):
        X, *others = in_memory(**tables)
        return on_X(X), *others
    if any(map(is_lazy, tables.values())):
        from .._dask.tables import Tables

        tables |= Tables(tables).gather(on_X)
    return tuple(tables.values())


def require_one_number(name: str, value: Data) -> None:
    """For an argument that goes with a Dask collection to each of its partitions."""
    if is_lazy(value) or np.ndim(value):
        raise ValueError(
            f"With a Dask collection, {name} must be one number. For one in each row, call this "
            "method inside map_partitions."
        )


def is_on_cluster(X: Data) -> bool:
    if not is_lazy(X):
        return False
    from .._dask.tables import graph_of, has_partitions

    return has_partitions(X) and graph_of(X).client is not None


def fit_on_cluster(
    estimator: Estimator, fit: Callable[..., Estimator], **tables: Data
) -> Estimator:
    """Has a worker call `fit` on the tables in its memory. If that fails, nothing changes."""
    from .._dask.remote_fit import fit_remotely
    from .._dask.tables import Tables

    with Progress(check.verbosity(estimator.verbose)):
        attributes = fit_remotely(estimator, fit, Tables(_undelayed(**tables)))
    estimator.__dict__ = attributes | estimator.get_params(deep=False)
    return estimator


def source_of(X: Data, y: Data, sample_weight: Data, memory_limit: float | None) -> Source:
    X, y, sample_weight = _undelayed(X=X, y=y, sample_weight=sample_weight).values()
    if not is_lazy(X):
        return LocalSource(*in_memory(X=X, y=y, sample_weight=sample_weight), whole=True)
    from .._dask.source import DaskSource

    return DaskSource(X, y, sample_weight, memory_limit)
