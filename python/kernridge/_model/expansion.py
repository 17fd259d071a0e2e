"""A fitted function, Σ cᵢ k(xᵢ, x) + b, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Floats, Points
from ..kernels._settled import Kernel


@dataclass(frozen=True, eq=False)
class Expansion:
    points: Points
    dual: Floats  # points × targets
    intercept: Floats  # one for each target
    primal: Floats | None = None  # features × targets, for the linear kernel

    def values(self, kernel: Kernel, X: Points) -> Floats:
        if self.primal is None:
            values = kernel.product(X, self.points, self.dual)
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.ascontiguousarray(X @ self.primal)
        values += self.intercept
        return values
