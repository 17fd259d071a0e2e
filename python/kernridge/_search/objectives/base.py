"""The contract of an objective: it scores a kernel on its rows, and gives slopes to descend by."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._runtime.types import Floats, Indices
from ...kernels import Kernel
from ...kernels._settled import SettledKernel
from .. import settings
from ..request import Request
from ..table import Table
from ..trials import CrossFit, Score


@dataclass(frozen=True, eq=False)
class Reading:
    """A kernel, and for each block of rows the values of the columns that it reads."""

    kernel: SettledKernel
    blocks: list[Floats]


class Evaluation(ABC):
    """One kernel and alpha. Slopes are in log alpha and then in theta."""

    score: Score

    def height(self, by_error: bool) -> float:
        return self.score.height(by_error)

    @abstractmethod
    def gradient(self, by_error: bool) -> Floats:
        """Of `height`."""

    def information(self, directions: Floats | None) -> Floats | None:
        """The curvature of -2 log likelihood along these, or along all, if it can be had."""
        return None

    def kurtosis(self) -> float:
        """Of the held-out residuals."""
        return 3.0

    def cross_fit(self) -> CrossFit | None:
        return None


def semidefinite(matrix: Floats) -> Floats:
    """Rounding can leave a curvature a little indefinite, or on a perfect fit not finite."""
    matrix = np.nan_to_num(matrix, posinf=0, neginf=0)
    matrix += np.diag(1e-9 * np.abs(matrix.diagonal()) + 1e-9)
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        return np.asarray(vectors * (np.abs(values) + 1e-12 * np.abs(values).max()) @ vectors.T)
    return matrix


class Objective(ABC):
    has_curvature = False

    def __init__(self, table: Table, blocks: list[Indices], request: Request) -> None:
        """Each block of the table's rows is fitted by itself, and their likelihoods multiply."""
        self.table, self.blocks, self.request = table, blocks, request
        self.weights = table.rows.weights[np.concatenate(blocks)]
        self.count = len(self.weights)  # of the rows that are scored
        # A few very heavy rows must not forbid a small alpha for the rest.
        self.typical_weight = float(min(np.median(self.weights), self.weights.mean()))

    def with_alpha(self, alpha: float) -> Self:
        held = copy.copy(self)
        held.request = replace(self.request, alphas=[alpha])
        return held

    def amplitudes(self, likeliest: Floats, ridge: float) -> tuple[Floats, Floats]:
        """The likeliest that leave the noise its least variance, and how far the misfit of each
        degree of freedom then falls short of one. That is a term of the deviance, and also what a
        held amplitude adds to its slope in the logarithm of the ridge."""
        allowed = np.maximum(likeliest, self.request.least_noise / ridge if ridge else 0)
        return allowed, likeliest / allowed - 1

    def price_of_work(self, kernel: Kernel) -> float:
        """What the time of the final fit adds to a merit."""
        return 0.0

    def reader(self, kernel: Kernel) -> Callable[[Floats | None], Reading]:
        """For this kernel with any theta. Its derived columns are worked out once."""
        table = self.table
        own, listed = table.on_own_columns(kernel)
        blocks = [table.values(listed, b) if listed else table.rows.X[b] for b in self.blocks]

        def read(theta: Floats | None) -> Reading:
            moved = own if theta is None else own.with_theta(theta)
            settled = SettledKernel(moved, len(listed)) if listed else table.settle(moved)
            return Reading(settled, blocks)

        return read

    @abstractmethod
    def evaluate(self, reading: Reading, alpha: float, rough: bool = False) -> Evaluation | None:
        """None stands for a fit that rounding would spoil. A `rough` one may run in float32."""

    def sweep(self, reading: Reading, alphas: Sequence[float]) -> Iterator[Evaluation | None]:
        return (self.evaluate(reading, alpha) for alpha in alphas)

    def typical_alpha(self, kernel: Kernel) -> float:
        """The alpha at which noise and signal have one size."""
        if (variance := kernel._variance) is None:
            settled, X = self.table.settle(kernel), self.table.rows.X
            points = settled.features.of(X[:: len(X) // settings.PROBED_ROWS + 1].copy())
            variance = float(np.abs(settled.diagonal(points)).mean())
        return (variance or 1) * self.typical_weight

    def alpha_limits(self, kernel: Kernel) -> tuple[float, float]:
        if (alphas := self.request.alphas) is not None:
            return alphas[0], alphas[-1]
        size = self.typical_alpha(kernel) * min(max(map(len, self.blocks)), settings.EXACT_ROWS)
        heavy = float(self.weights.mean()) / self.typical_weight
        return settings.ALPHA_RANGE[0] * size, settings.ALPHA_RANGE[1] * size * heavy
