"""How much work a search may do. It is counted and never timed, so that reruns choose alike."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._runtime.progress import report_step

# Work is in the flops that a float64 matrix product does in the same time. Two cores of a recent
# processor do about this many in a second.
_SECOND = 1e11
# The seconds that each effort may spend on so many rows. Between these, a power law.
_ROWS = 100, 1000, 10_000, 30_000
EFFORTS = {
    "quick": (0.12, 1.1, 2.2, 4.0),
    "default": (0.6, 6.5, 28.0, 55.0),
    "thorough": (4.0, 40.0, 170.0, 330.0),
}
_SHARE_OF_THE_BAR = 0.85


class Budget:
    def __init__(self, effort: str, rows: int, share: float = 1.0) -> None:
        seconds = np.exp(np.interp(np.log(rows), np.log(_ROWS), np.log(EFFORTS[effort])))
        self.total = self._limit = float(share * seconds * _SECOND)
        self.spent = 0.0
        self.label = "tuning"

    @property
    def left(self) -> float:
        return self._limit - self.spent

    def spend(self, work: float) -> None:
        self.spent += work
        # A search without a limit comes ever nearer to the end of its part of the bar.
        report_step(self.label, _SHARE_OF_THE_BAR * float(np.tanh(1.5 * self.spent / self.total)))

    def finish(self, label: str) -> None:
        """Gives the rest of the bar to the work that follows."""
        report_step(label, _SHARE_OF_THE_BAR, 1 - _SHARE_OF_THE_BAR)

    @contextmanager
    def without_limit(self) -> Iterator[None]:
        outer, self._limit = self._limit, np.inf
        try:
            yield
        finally:
            self._limit = outer

    @contextmanager
    def share(self, fraction: float, label: str | None = None) -> Iterator[None]:
        """Work inside may use this fraction of what is left. What it does not use is kept."""
        outer = self._limit, self.label
        self._limit, self.label = self.spent + fraction * max(self.left, 0), label or self.label
        try:
            yield
        finally:
            self._limit, self.label = outer
