"""Checked training rows: the one form in which fits, streams and searches hold them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.types import Floats, Points
from .points import stack


@dataclass(frozen=True, eq=False)
class Rows:
    X: Points
    y: Floats  # rows × targets
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, chosen: Any) -> "Rows":
        return Rows(self.X[chosen], self.y[chosen], self.weights[chosen])


def concatenate(blocks: list[Rows]) -> Rows:
    """X may also be raw: a masked array, or a pandas frame."""
    X, y, weights = zip(*((block.X, block.y, block.weights) for block in blocks), strict=True)
    return Rows(stack(X), np.vstack(y), np.concatenate(weights))
