"""How much memory a computation may use, and the refusal when that is too little."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import psutil
from scipy.linalg.lapack import dpotrf

from .loader import core

# Asking the system would take longer than a computation this small.
_NEGLIGIBLE_BYTES = 16e6
# numpy and SciPy each bring an OpenBLAS, which maps 32 MiB when it is first called.
_BLAS_BUFFER_BYTES = 2 * 32 * 2**20
# Large inputs are worked through in blocks of about this size.
BLOCK_BYTES = 8e6

_headroom: ContextVar[Callable[[], float]] = ContextVar("headroom", default=lambda: math.inf)


def _map_blas_buffers() -> float:
    """OpenBLAS maps a buffer on its first call, and ends the process if it cannot. Making that call
    now puts the buffers in every later count. Returns the bytes for which there was no room."""
    if core.address_space_headroom() < _BLAS_BUFFER_BYTES:
        return _BLAS_BUFFER_BYTES
    np.linalg.cholesky(np.eye(2))
    dpotrf(np.eye(2))
    return 0


_UNMAPPED_BYTES = _map_blas_buffers()


@contextmanager
def memory_ceiling(headroom: Callable[[], float]) -> Iterator[None]:
    """For a limit that the system does not know of, such as a Dask worker's."""
    token = _headroom.set(headroom)
    try:
        yield
    finally:
        _headroom.reset(token)


def available_bytes() -> float:
    free = min(psutil.virtual_memory().available, _headroom.get()())
    free = min(free, core.control_group_headroom(), core.address_space_headroom())
    return max(0, free - _UNMAPPED_BYTES)


def working_limit(memory_limit: float | None, most_needed: float = math.inf) -> float:
    """The bytes that a computation may use, given that it could never want more than so many."""
    limit = math.inf if memory_limit is None else memory_limit
    if most_needed <= _NEGLIGIBLE_BYTES and not _UNMAPPED_BYTES:
        return limit
    return min(limit, core.SAFE_MEMORY_SHARE * available_bytes())


def fits_in_memory(needed: float, memory_limit: float | None) -> bool:
    return needed <= working_limit(memory_limit, needed)


def _in_units(size: float) -> str:
    scale, unit = (1e12, "TB") if size >= 1e12 else (1e9, "GB") if size >= 1e9 else (1e6, "MB")
    return f"{size / scale:.3g} {unit}"


def require_memory(needed: float, what: str, cure: str, memory_limit: float | None = None) -> None:
    limit = working_limit(memory_limit, needed)
    if needed > limit:
        source = "allowed by memory_limit" if limit == memory_limit else "available"
        raise core.MemoryLimitError(
            f"{what} needs {_in_units(needed)} of memory, but only {_in_units(limit)} is "
            f"{source}. {cure}"
        )


def row_slices(rows: int, values_per_row: float, least: int = 1) -> list[slice]:
    """Cuts rows into blocks whose float64 values take about BLOCK_BYTES."""
    step = max(least, int(BLOCK_BYTES / (8 * max(values_per_row, 1))))
    return [slice(start, min(rows, start + step)) for start in range(0, rows, step)]
