"""Lets Ctrl-C through while LAPACK, which cannot be stopped, works on a large matrix."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import numpy as np

from .progress import report
from .types import Floats

T = TypeVar("T")

# A decomposition with fewer entries is over before anyone could notice.
_QUICK_ENTRIES = 600**2


def decompose(method: Callable[[Floats], T], matrix: Floats) -> T:
    """Returns method(matrix), for a function of numpy.linalg, which releases the GIL.

    After an interrupt the call runs on in the background, and its result is dropped.
    """
    if matrix.size < _QUICK_ENTRIES:
        return method(matrix)
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(method(matrix))
        except Exception as error:
            outcome.set_exception(error)

    # Not a daemon: OpenBLAS hangs if the interpreter exits while it is working.
    worker = threading.Thread(target=work, daemon=False)
    worker.start()
    while not outcome.done():
        report("decomposing", 0.0)
        worker.join(0.1)
    return outcome.result()


def qr_triangle(matrix: Floats) -> Floats:
    """The R of a QR decomposition. Put heavy rows first, or the light ones lose their digits."""
    return np.asarray(decompose(lambda block: np.linalg.qr(block, mode="r"), matrix))
