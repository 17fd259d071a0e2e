"""How an approximate model comes by its kernel."""

from dataclasses import dataclass
from typing import Any, Protocol

from .._data.columns import Columns, Uses
from .._data.rows import Rows
from ..kernels._arguments import MEDIAN_ROWS, settle_kernel, uses_of
from ..kernels._settled import SettledKernel


class KernelRule(Protocol):
    """It travels to the sample, which has X encoded and is a uniform one of so many `rows`."""

    @property
    def uses(self) -> Uses | None: ...

    @property
    def sample_rows(self) -> int:
        """How many rows it would like to see."""

    def kernel(
        self, sample: Rows, columns: Columns | None, rows: int, seed: int
    ) -> SettledKernel: ...

    def better(
        self, current: SettledKernel, sample: Rows, rows: int, seed: int
    ) -> SettledKernel | None:
        """One that is worth leaving the current one for, now that there are more rows."""


@dataclass(frozen=True, eq=False)
class GivenKernel:
    arguments: dict[str, Any]  # of settle_kernel
    sample_rows = MEDIAN_ROWS

    @property
    def uses(self) -> Uses | None:
        return uses_of(self.arguments["kernel"])

    def kernel(self, sample: Rows, columns: Columns | None, rows: int, seed: int) -> SettledKernel:
        return settle_kernel(sample.X, sample.weights, columns=columns, **self.arguments)

    def better(self, current: SettledKernel, sample: Rows, rows: int, seed: int) -> None:
        return None
