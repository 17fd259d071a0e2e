"""What the likelihoods of all the rows share, where no dense factor could hold them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..._exact.rounding import EPS
from ..._runtime.loader import core
from ..._runtime.types import Floats, Indices
from ...kernels import Kernel
from ..request import Request
from ..table import Table
from ..trials import Score
from .base import Evaluation, Objective, Reading
from .effects import effects_of


class Likelihood(Protocol):
    def evaluate(
        self, kernel: "core.Kernel", points: Floats, ridge: Floats, columns: Floats, /
    ) -> tuple[float, Floats]: ...

    def gradient(
        self,
        kernel: "core.Kernel",
        points: Floats,
        ridge: Floats,
        columns: Floats,
        shares: Floats,
        with_inputs: bool,
        /,
    ) -> tuple["core._Derivatives", float]:
        """Of log |A| + tr(shares·Gram): in the kernel, and in the logarithm of the ridge."""


@dataclass(eq=False)
class GramEvaluation(Evaluation):
    score: Score
    objective: "AllRows"
    reading: Reading
    points: Floats
    alpha: float
    shares: Floats  # the likelihood's derivative in the Gram matrix of the whitened y and basis
    held: float  # its derivative in the logarithm of the ridge, through an amplitude that is held

    def gradient(self, by_error: bool) -> Floats:
        kernel, own = self.reading.kernel, self.objective
        (native, with_inputs), ridge = kernel.for_derivatives(), self.alpha + kernel.noise
        found, by_log_ridge = own.likelihood.gradient(
            native, self.points, ridge / own.weights, own.y_and_basis, self.shares, with_inputs
        )
        on_ridge = (by_log_ridge + self.held) / ridge
        by_theta = kernel.in_theta(self.reading.blocks[0], found)
        slopes = np.append(self.alpha * on_ridge, by_theta + on_ridge * kernel.noise_derivatives())
        return np.asarray(len(self.score.error) * slopes)


class AllRows(Objective):
    """A likelihood that gives log |A| and the Gram matrix of some whitened columns.

    A score's error is the geometric mean of the rows' predictive variances.
    """

    evaluation = GramEvaluation

    def __init__(
        self, table: Table, order: Indices, request: Request, likelihood: Likelihood
    ) -> None:
        super().__init__(table, [order], request)
        self.likelihood, ones = likelihood, np.ones((len(order), int(request.fit_intercept)))
        self.y_and_basis = np.hstack(
            [table.rows.y[order], ones, effects_of(table.rows, request)[order]]
        )

    def alpha_limits(self, kernel: Kernel) -> tuple[float, float]:
        """No factor is at hand to show rounding, which moves a fit's predictions by about eps·√n
        times the kernel's variance over alpha."""
        low, high = super().alpha_limits(kernel)
        rounding = 2 * EPS * len(self.weights) ** 0.5 / self.request.most_rounding
        return max(low, self.typical_alpha(kernel) * rounding), high

    def evaluate(self, reading: Reading, alpha: float, rough: bool = False) -> Evaluation | None:
        """The restricted likelihood at its best amplitudes."""
        kernel, targets = reading.kernel, self.table.rows.y.shape[1]
        points, ridges = (
            kernel.features.of(reading.blocks[0]),
            (alpha + kernel.noise) / self.weights,
        )
        volume, gram = self.likelihood.evaluate(kernel.native, points, ridges, self.y_and_basis)
        freedom = self.count - (len(gram) - targets)
        # Each column of this takes one target's best intercept and effects away from it.
        centring, shares = np.eye(len(gram), targets), np.zeros_like(gram)
        with np.errstate(all="ignore"):
            if len(own := gram[targets:, targets:]) and 0 < np.trace(own) < np.inf:
                # The rows that are scored may lack a rare level.
                own = own + EPS * np.trace(own) * np.eye(len(own))
                shares[targets:, targets:] = np.linalg.inv(own)
                centring[targets:] = -shares[targets:, targets:] @ gram[targets:, :targets]
                volume += float(np.linalg.slogdet(own)[1])
            amplitudes = np.maximum(((gram @ centring) * centring).sum(axis=0), EPS) / freedom
            amplitudes, held = self.amplitudes(amplitudes, alpha + kernel.noise)
            shares += centring / amplitudes / targets @ centring.T
            deviance = np.log(amplitudes) + held + volume / freedom
        if not np.isfinite(deviance).all():
            return None
        score = Score(self.count, freedom, np.exp(deviance), deviance, float(amplitudes.mean()))
        return self.evaluation(score, self, reading, points, alpha, shares, freedom * held.mean())
