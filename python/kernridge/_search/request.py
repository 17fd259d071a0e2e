"""What the user has asked of a search."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data.columns import Columns
from .._model.effects import MeanBasis
from .._runtime.types import Floats
from ..kernels import RationalQuadratic
from ..kernels._arguments import RADIAL, SHAPE_KEYS, kernel_name, settle_kernel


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
    # y holds class indicators. They share one scale, so a rare class has a small say.
    labels: bool = False
    basis: MeanBasis | None = None  # the fixed effects
    # The least variance of the noise at a weight of one, where the family knows it.
    least_noise: float = 0.0
    moves: Any = None  # a `Moves`, to be made in the place of those that the kernels call for

    @property
    def is_precomputed(self) -> bool:
        return any(isinstance(k, str) and k == "precomputed" for k in self.kernels or [])

    @property
    def is_default(self) -> bool:
        """Whether the kernel and alpha are the search's to choose."""
        return self.kernels is None and self.gammas is None and self.alphas is None

    def for_table(self, X: Floats, columns: Columns | None) -> "Request":
        is_numeric = columns is None or columns.all_numbers
        return replace(self, has_only_numbers=is_numeric and not np.isnan(X).any())

    def in_units(self, unit: float) -> "Request":
        """For y divided by this."""
        return replace(self, least_noise=self.least_noise / unit / unit)

    def learns_lengths(self, kernel: Any) -> bool:
        return self.gammas is None and kernel_name(kernel) in RADIAL

    def params_for(self, name: str) -> dict[str, Any] | None:
        """In a list of kernels they go to those that take any. If none does, that is an error."""
        takers = {"callable", *SHAPE_KEYS} & set(map(kernel_name, self.kernels or []))
        return self.kernel_params if name in takers or not takers else None

    @cached_property
    def shape(self) -> list[float]:
        """That of rational_quadratic, once kernel_params is known to be of use."""
        names, X = [k for k in self.kernels or ["rbf"] if self.learns_lengths(k)], np.zeros((1, 1))
        each = [
            settle_kernel(X, None, k, kernel_params=self.params_for(k)).expression for k in names
        ]
        return [own.alpha for own in each if isinstance(own, RationalQuadratic)][:1]

    @property
    def interpolates(self) -> bool:
        return self.alphas == [0.0]

    @property
    def most_rounding(self) -> float:
        """Left to itself, the search keeps to models that are exact to many digits."""
        return 1e-8 if self.alphas is None else 1e-5
