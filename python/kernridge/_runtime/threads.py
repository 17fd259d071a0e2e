"""Keeps numpy's threads out of the core's way, and the core's out of Dask's."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from .loader import core

_changing_blas = threading.Lock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_changing_blas.acquire,
        after_in_parent=_changing_blas.release,
        after_in_child=_changing_blas.release,
    )


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _has_rival_threads(library: Any) -> bool:
    """OpenBLAS built on OpenMP has no threads of its own, and limiting it would limit the core."""
    on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return not on_openmp and (library.num_threads or 1) > 1


@contextmanager
def serial_blas() -> Iterator[None]:
    """For loops that alternate the core with small numpy or SciPy calls. After each such call
    BLAS's idle threads would spin on the cores that OpenMP needs.

    A library that is already on one thread is left alone. Another fit may be holding it there, and
    that count must not be put back after the other fit has ended.
    """
    with _changing_blas:
        rivals = [each.filepath for each in _blas().lib_controllers if _has_rival_threads(each)]
        limit = _blas().select(filepath=rivals).limit(limits=1)
    with limit:
        yield


@contextmanager
def limit_core_threads(threads: int) -> Iterator[None]:
    """Applies to the calling thread alone, which OpenMP's own limit does not on Windows. It may be
    above OMP_NUM_THREADS, which Dask sets to 1 in workers of any size."""
    previous = core.limit_threads(threads)
    try:
        yield
    finally:
        core.limit_threads(previous)
