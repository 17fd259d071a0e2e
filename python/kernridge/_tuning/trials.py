"""The record of what a search has scored."""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Floats
from ..kernels import Kernel
from .scoring import Score


@dataclass(frozen=True, eq=False)
class Trial:
    kernel: Kernel
    alphas: Floats  # one for each target
    score: Score
    rows: int
    label: str  # what kind of model it is, in words
    learnt: float = 0.0  # how many numbers were in effect fitted, besides alpha
    gamma: float | None = None  # if it was one of a grid
    written: bool = False  # the kernel is the user's own object, and not one that a name stands for

    @classmethod
    def unscored(cls, kernel: Kernel, alphas: Floats, label: str) -> "Trial":
        return cls(kernel, alphas, Score(*np.full((2, len(alphas)), np.nan)), 1, label)

    def merit(self, by_likelihood: bool) -> float:
        """Lower is better. Each number that was fitted must earn its place, as in Akaike's rule,
        because a score flatters the model that was tuned on it by about that much."""
        return self.score.objective(by_likelihood) + 2 * self.learnt / self.rows
