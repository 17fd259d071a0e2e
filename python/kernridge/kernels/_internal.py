"""Kernels that the package makes for itself, and that users do not combine."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from .._data.points import dense, stored_like
from .._runtime.types import Floats, Points
from ._base import Kernel
from ._inner_product import Parameterless
from ._program import Program, Slope


class Precomputed(Parameterless):
    """A row is its own kernel values with the training rows."""

    _shorthand = _metric = "precomputed"


class Distance(Kernel):
    """The plain distance of a radial kernel's metric, for the rules that choose a width."""

    metric: str

    def __init__(self, metric: str = "squared_distance") -> None:
        self._keep(metric=metric)

    def _emit(self, program: Program) -> dict[str, Slope]:
        profile = "square_root" if self.metric == "squared_distance" else "identity"
        program.node(profile, program.metric(self.metric, None))
        return {}


class Function(Kernel):
    """A Python callable, which takes two rows or, with `on_blocks`, two blocks of them."""

    function: Callable[..., Any]
    arguments: dict[str, Any] | None
    on_blocks: bool
    noise: float
    _shorthand = "callable"

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: dict[str, Any] | None = None,
        on_blocks: bool = False,
        noise: float = 0.0,
    ) -> None:
        self._keep(function=function, arguments=arguments, on_blocks=on_blocks, noise=noise)

    @property
    def _noise(self) -> float:  # type: ignore[override]
        return self.noise

    def block(self, rows: Points, cols: Points) -> Floats:
        arguments = self.arguments or {}
        if cols.shape[0] == 0:
            return np.empty((rows.shape[0], 0))
        if self.on_blocks:
            block = dense(self.function(dense(rows), dense(cols), **arguments))
        else:
            block = pairwise_kernels(stored_like(rows, cols), cols, self.function, **arguments)
        if not np.isfinite(block).all():
            raise ValueError("The callable kernel returned NaN or infinity. It must be finite.")
        return np.asarray(block, np.float64)
