"""What the user has asked of a search."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Request:
    kernels: list[Any] | None = None  # None considers everything
    alphas: list[float] | None = None  # ascending
    gammas: list[float] | None = None
    degrees: list[float] = field(default_factory=lambda: [3.0])
    coef0: float = 1.0
    kernel_params: dict[str, Any] | None = None
    fit_intercept: bool = True
    alpha_per_target: bool = False
    criterion: str = "auto"
    effort: str = "default"
    twins: bool = True
    memory_limit: float | None = None
    has_only_numbers: bool = True  # finite ones, so that a named kernel can read the table
    # y holds class indicators. They share one scale, so a rare class has a small say in the search,
    # and none of their values is wild.
    labels: bool = False

    @property
    def is_precomputed(self) -> bool:
        return any(isinstance(k, str) and k == "precomputed" for k in self.kernels or [])

    @property
    def interpolates(self) -> bool:
        return self.alphas == [0.0]

    @property
    def most_rounding(self) -> float:
        """Left to itself, the search keeps to models that are exact to many digits."""
        return 1e-8 if self.alphas is None else 1e-5
