"""The likelihood of all the rows of a map or a long series, through a sparse inverse factor.

Such data often vary on several scales at once. A block of rows shows only some of them.
"""

from dataclasses import dataclass

import numpy as np

from ..._runtime.loader import core
from ..._runtime.types import Floats, Points
from ...kernels import Kernel
from .. import settings
from ..request import Request
from ..table import Table
from ..trials import Score
from .base import Evaluation, Objective, Reading

_EPS = float(np.finfo(float).eps)


@dataclass(eq=False)
class _SparseEvaluation(Evaluation):
    score: Score
    objective: "Sparse"
    reading: Reading
    points: Points
    alpha: float
    shares: Floats  # the likelihood's derivative in the Gram matrix of the whitened y and ones

    def gradient(self, by_error: bool) -> Floats:
        kernel, own = self.reading.kernel, self.objective
        (native, with_inputs), ridge = kernel.for_derivatives(), self.alpha + kernel.noise
        found, by_log_ridge = own.likelihood.gradient(
            native, self.points, ridge / own.weights, own.y_and_ones, self.shares, with_inputs
        )
        on_ridge = by_log_ridge / ridge
        by_theta = kernel.in_theta(self.reading.blocks[0], found)
        slopes = np.append(self.alpha * on_ridge, by_theta + on_ridge * kernel.noise_derivatives())
        return np.asarray(len(self.score.error) * slopes)


class Sparse(Objective):
    """Each row is scored given its neighbours among the earlier ones. They are found once, in the
    metric of `like`, so that all scores are comparable and smooth in the parameters.

    A score's error is the geometric mean of those rows' predictive variances.
    """

    def __init__(self, table: Table, request: Request, like: Kernel, most_rows: int) -> None:
        rows, kernel = table.rows, table.settle(like)
        super().__init__(table, [np.arange(len(rows))], request)
        points = kernel.features.of(rows.X)
        self.likelihood = core.SparseLikelihood(points, kernel.column_scales(points), most_rows)
        self.count = self.likelihood.count
        self.y_and_ones = np.hstack([rows.y, np.ones((len(rows), int(request.fit_intercept)))])

    def price_of_work(self, kernel: Kernel) -> float:
        return settings.PRICE_OF_A_SPARSE_TERM * self.count * len(kernel.terms)

    def alpha_limits(self, kernel: Kernel) -> tuple[float, float]:
        """No factor is at hand to show rounding, which moves a fit's predictions by about eps·√n
        times the kernel's variance over alpha."""
        low, high = super().alpha_limits(kernel)
        rounding = 2 * _EPS * len(self.weights) ** 0.5 / self.request.most_rounding
        return max(low, self.typical_alpha(kernel) * rounding), high

    def evaluate(self, reading: Reading, alpha: float, rough: bool = False) -> Evaluation | None:
        """The restricted likelihood at its best amplitudes."""
        kernel, targets = reading.kernel, self.table.rows.y.shape[1]
        points, ridges = (
            kernel.features.of(reading.blocks[0]),
            (alpha + kernel.noise) / self.weights,
        )
        volume, gram = self.likelihood.evaluate(kernel.native, points, ridges, self.y_and_ones)
        freedom = self.count - self.request.fit_intercept
        # Each column of this takes one target's best intercept away from it.
        centring, shares = np.eye(len(gram), targets), np.zeros_like(gram)
        with np.errstate(all="ignore"):
            if self.request.fit_intercept:
                centring[-1], shares[-1, -1] = -gram[-1, :-1] / gram[-1, -1], 1 / gram[-1, -1]
                volume += float(np.log(gram[-1, -1]))
            amplitudes = np.maximum(((gram @ centring) * centring).sum(axis=0), _EPS) / freedom
            shares += centring / amplitudes / targets @ centring.T
            deviance = np.log(amplitudes) + volume / freedom
        if not np.isfinite(deviance).all():
            return None
        score = Score(self.count, freedom, np.exp(deviance), deviance, float(amplitudes.mean()))
        return _SparseEvaluation(score, self, reading, points, alpha, shares)
