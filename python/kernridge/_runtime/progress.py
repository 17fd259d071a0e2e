"""One progress bar for each public call, fed by the core and by loops in Python."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from .loader import core

T = TypeVar("T")

_QUIET_SECONDS = 2.0
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"

_current: ContextVar["Progress | None"] = ContextVar("kernridge_progress", default=None)


def _has_audience() -> bool:
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, OSError, ValueError):  # it is a logger, or has been closed
        return False


class Progress:
    """Shows the work done inside it. Where these nest, the outermost decides and draws.

    With `verbose=None` the bar appears after a wait, and only in a terminal or notebook.
    """

    def __init__(self, verbose: bool | int | None = None) -> None:
        self._verbose = verbose
        self._bar: Any = None
        # The label of the outermost running loop, where it has come to, and the size of its step.
        self.loop: tuple[str, float, float] | None = None

    def __enter__(self) -> None:
        self._token = None if _current.get() else _current.set(self)
        self._start = time.monotonic()
        if self._verbose and self._token:
            self.show("kernridge", 0.0)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._token:
            _current.reset(self._token)
        if self._bar is not None:
            if failure is None:
                self._bar.n = 1.0
            self._bar.close()

    def show(self, label: str, fraction: float) -> None:
        if self._bar is None:
            if sys.stderr is None:  # as in a program with no console
                return
            waited = time.monotonic() - self._start > _QUIET_SECONDS
            if not (self._verbose or (self._verbose is None and waited and _has_audience())):
                return
            from tqdm.auto import tqdm

            self._bar = tqdm(
                total=1.0, desc=label, bar_format=_FORMAT, miniters=0, leave=bool(self._verbose)
            )
        self._bar.set_description_str(label, refresh=False)
        # Within a step, each call into the core counts from zero again.
        least = self._bar.n if self.loop else 0.0
        self._bar.update(min(max(fraction, least), 1.0) - self._bar.n)


def report(label: str, fraction: float) -> None:
    """Says how far the current piece of work has come."""
    progress = _current.get()
    if progress is not None:
        label, start, step = progress.loop or (label, 0.0, 1.0)
        progress.show(label, start + step * fraction)


def report_step(label: str, start: float, size: float = 0.0) -> None:
    """Names the next step of a call, and gives it this part of the bar. The bar never goes back."""
    if progress := _current.get():
        start = max(start, progress.loop[1] if progress.loop else 0.0)
        progress.loop = label, start, min(size, 1 - start)
        report(label, 0.0)


def end_steps() -> None:
    """After the last `report_step`: the work that follows has the whole bar again."""
    if progress := _current.get():
        progress.loop = None


def track(items: Sequence[T], label: str) -> Iterator[T]:
    """Yields the items as equal steps of the bar. Work inside a step moves it within that step."""
    progress = _current.get()
    if progress is None or progress.loop or len(items) < 2:
        yield from items
        return
    try:
        for done, item in enumerate(items):
            progress.loop = (label, done / len(items), 1 / len(items))
            report(label, 0.0)
            yield item
    finally:
        progress.loop = None


core.set_progress_hook(report)
