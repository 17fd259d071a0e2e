"""What a move proposes, and what becomes of it."""

from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Any

import numpy as np

from .._runtime.types import Floats, Indices
from ..kernels import Kernel

# It keeps the logarithm of a perfect fit's error finite, and a ratio of such errors.
TINY = 1e-300


class Free(Enum):
    """What is tuned besides alpha."""

    NOTHING = auto()
    WIDTH = auto()  # all lengths by one factor, and the weights of terms
    ALL = auto()


@dataclass(frozen=True, eq=False)
class Start:
    kernel: Kernel
    alphas: Floats  # one for all targets, or one for each
    free: Free = Free.ALL
    # The price of what was chosen by looking at y and is not in theta, such as a period or some of
    # the columns. It is twice the logarithm of the number of alternatives.
    choices: float = 0.0
    # How many numbers earlier descents tuned. They are paid for if too many to be tuned again.
    inherited: float = 0.0
    contest: str = ""  # a search keeps the best of each
    flat_prior: bool = False
    stays: bool = False  # it is scored as it is, with no descent
    resumes: bool = False  # it is an earlier search's result
    written: bool = False  # the kernel is the user's own expression
    gamma: float | None = None  # if it was one of a grid

    @property
    def alpha(self) -> float:
        """One for all targets."""
        alphas = self.alphas
        return float(alphas[0] if alphas.min() == alphas.max() else np.exp(np.log(alphas).mean()))

    def scored(self, **found: Any) -> "Trial":
        return Trial(**{own.name: getattr(self, own.name) for own in fields(Start)} | found)


@dataclass(frozen=True, eq=False)
class Score:
    """Of y in its standard units. Arrays have one value for each target."""

    rows: int
    freedom: int  # the rows, less one for each intercept
    error: Floats  # the mean squared held-out residual, before any price
    deviance: Floats  # -2 log likelihood for each degree of freedom, less a constant
    amplitude: float = 1.0  # the kernel's most likely factor
    # How many held-out rows are worth one independent row. It is above 1 where the rows of a set
    # are alike, and is the same for every kernel.
    design_effect: float = 1.0
    least_error: float = 0.0  # what the noise alone should give, where its variance is known

    @property
    def size(self) -> int:
        """How many values of y were free to disagree with the model."""
        return self.freedom * len(self.error)

    def height(self, by_error: bool) -> float:
        """-2 log likelihood, or the same for the held-out residuals as if they were Gaussian."""
        if not by_error:
            return self.size * float(self.deviance.mean())
        error = self.error.mean() + TINY
        variance = max(error, self.least_error)
        return self.size * float(np.log(variance) + (error / variance - 1))


@dataclass(frozen=True, eq=False)
class CrossFit:
    """What was predicted for rows that were left out of the fit."""

    rows: Indices  # of the table. A row that several splits test comes once for each.
    sets: Indices  # for each, the number of the set that it was left out with
    residuals: Floats  # rows × targets
    variance: Floats  # likewise: of the function there, for an amplitude of one


@dataclass(frozen=True, eq=False)
class FarFit:
    """The same for one kind of row that lies far from the others."""

    words: str
    error: Floats
    cross_fit: CrossFit


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial(Start):
    score: Score
    merit: float  # lower is better, in the units of -2 log likelihood
    tuned: float = 0.0  # how many of its numbers the rows determined, and not the prior
    rivals: int = 0  # how many others came within reach of it
    cross_fit: CrossFit | None = None
    far: tuple[FarFit, ...] = ()
