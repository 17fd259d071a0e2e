"""The record of what a search has scored."""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Floats
from ..kernels import Kernel
from .scoring import Score

# Above Akaike's 2, so that the simpler model wins a tie.
_PRICE = 3.0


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
    inherited: float = 0.0  # the part of `learnt` that is held fixed in the kernel

    @classmethod
    def unscored(cls, kernel: Kernel, alphas: Floats, label: str) -> "Trial":
        return cls(kernel, alphas, Score(*np.full((2, len(alphas)), np.nan)), 1, label)

    @property
    def price(self) -> float:
        """By about how much each fitted number flatters the score. Akaike's rule gives 2/n for
        Gaussian errors. With heavy tails a few rows make the score, and are easier to please."""
        return _PRICE / self.rows * float(np.cbrt(max(self.score.kurtosis / 3, 1)))

    def merit(self, by_likelihood: bool) -> float:
        """Lower is better. Each number that was fitted must earn its price."""
        return self.score.objective(by_likelihood) + self.price * self.learnt
