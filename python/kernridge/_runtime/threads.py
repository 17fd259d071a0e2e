"""Keeps numpy's threads out of the core's way."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> Any:
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[Any]:
    """For loops that alternate the core with small numpy or SciPy calls. After each such call
    BLAS's idle threads would spin on the cores that OpenMP needs."""
    return _controller().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]


def limit_core_threads(threads: int) -> AbstractContextManager[Any]:
    """Applies to the calling thread alone."""
    return _controller().select(user_api="openmp").limit(limits=threads)  # type: ignore[no-any-return]
