"""The likelihood of all the rows through a sparse inverse Cholesky factor, with its gradient."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.columns import Columns
from .._runtime.loader import core
from .._runtime.types import Floats
from ..kernels import Kernel
from ..kernels._settled import SettledKernel
from .rows import TuningRows
from .scoring import Score, Scorer

# A gradient costs about this many evaluations of the likelihood.
_GRADIENT_WORK = 4


class SparseScorer(Scorer):
    """Each row is scored given its neighbours among the earlier ones. They are found once, in the
    metric of `like`, so that all scores are comparable and smooth in the parameters.

    A score's error is the geometric mean of those rows' predictive variances, which ranks kernels
    as its deviance does.
    """

    def __init__(
        self,
        rows: TuningRows,
        fit_intercept: bool,
        like: Kernel,
        most_rows: int,
        columns: Columns | None = None,
    ) -> None:
        super().__init__(rows, fit_intercept, columns=columns, blocks=[])
        kernel = self.settle(like)
        points = kernel.features.of(rows.X)
        scales = core.column_scales(kernel.native, points)
        self._likelihood = core.SparseLikelihood(points, scales, most_rows)
        self._y_and_ones = np.hstack([rows.y, np.ones((len(rows), int(fit_intercept)))])

    @property
    def count(self) -> int:
        return self._likelihood.count

    def sweep(self, expression: Kernel, alphas: Sequence[float]) -> list[Score | None]:
        kernel = self.settle(expression)
        points = kernel.features.of(self.rows.X)
        return [self._evaluate(kernel, points, alpha)[0] for alpha in alphas]

    def with_gradient(self, expression: Kernel, alpha: float, by_likelihood: bool) -> Score | None:
        kernel = self.settle(expression)
        points, ridge = kernel.features.of(self.rows.X), alpha + kernel.noise
        score, shares = self._evaluate(kernel, points, alpha)
        if score is None:
            return None
        self.work += _GRADIENT_WORK * self._likelihood.flops(kernel.native, points)
        native, with_inputs = kernel.for_derivatives()
        found, by_log_ridge = self._likelihood.gradient(
            native, points, ridge / self.rows.weights, self._y_and_ones, shares, with_inputs
        )
        on_ridge = by_log_ridge / ridge
        by_theta = kernel.in_theta(self.rows.X, found) + on_ridge * kernel.noise_derivatives()
        return replace(score, gradient=np.append(alpha * on_ridge, by_theta) / self._freedom)

    @property
    def _freedom(self) -> int:
        return self.count - self._fit_intercept

    def _evaluate(
        self, kernel: SettledKernel, points: Any, alpha: float
    ) -> tuple[Score | None, Floats]:
        """The restricted likelihood at its best amplitudes, and its derivative in the Gram matrix
        of the whitened y and ones."""
        self.work += self._likelihood.flops(kernel.native, points)
        ridges, targets = (alpha + kernel.noise) / self.rows.weights, self.rows.y.shape[1]
        volume, gram = self._likelihood.evaluate(kernel.native, points, ridges, self._y_and_ones)
        # Each column of this takes one target's best intercept away from it.
        centring, shares = np.eye(len(gram), targets), np.zeros_like(gram)
        with np.errstate(all="ignore"):
            if self._fit_intercept:
                centring[-1], shares[-1, -1] = -gram[-1, :-1] / gram[-1, -1], 1 / gram[-1, -1]
                volume += float(np.log(gram[-1, -1]))
            misfits = np.maximum(((gram @ centring) * centring).sum(axis=0), np.finfo(float).eps)
            shares += centring * (self._freedom / misfits / targets) @ centring.T
            deviance = np.log(misfits / self._freedom) + volume / self._freedom
        return Score(np.exp(deviance), deviance) if np.isfinite(deviance).all() else None, shares
