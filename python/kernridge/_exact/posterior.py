"""The posterior of an exact model."""

from dataclasses import dataclass

import numpy as np

from .._data.points import copy_groups, dense, for_core, natural_origin, shifted
from .._model.posterior import Covariance, Posterior, inner
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Floats, Points
from ..kernels._settled import Kernel
from .linear import NormalEquations
from .routing import counted_rows
from .system import FactoredSystem


def estimate_amplitude(y: Floats, weights: Floats, found: Solution, fit_intercept: bool) -> Floats:
    """The amplitude of greatest likelihood, restricted if there is an intercept."""
    level = weights @ y / weights.sum() if fit_intercept else 0
    freedom = max(1, np.count_nonzero(weights) - fit_intercept)
    return np.maximum(np.einsum("it,it->t", y - level, found.dual), 0) / freedom  # type: ignore[no-any-return]


@dataclass(eq=False)
class ExactPosterior(Posterior):
    kernel: Kernel
    points: Points
    weights: Floats
    options: SolverOptions

    @property
    def size(self) -> int:
        return int(min(self.points.shape) if self.kernel.name == "linear" else len(self.weights))

    def _factor(self, alpha: float) -> Covariance:
        if self.kernel.name == "precomputed":
            raise ValueError(
                "Error bars need k(x, x) at the new rows, which a precomputed kernel does not "
                "give. Pass the kernel by name or as a callable."
            )
        if self.kernel.function is None and not self.kernel.is_definite:
            raise ValueError(
                f"Error bars need a positive definite kernel, and this {self.kernel.name} kernel "
                "is not one. Use another, such as rbf."
            )
        rows = counted_rows(self.weights, self.alphas)
        points = self.points if rows is None else self.points[rows]
        weights = self.weights if rows is None else self.weights[rows]
        if self.size < len(self.weights) and alpha > 0:
            return self._in_features(points, weights, alpha)

        # Copies of a row are one heavier row.
        firsts, groups = copy_groups(points)
        points, weights = points[firsts], np.bincount(groups, weights).astype(np.float64)
        origin = np.zeros(0)
        if self.kernel.name == "linear" and self.options.fit_intercept:
            origin = natural_origin(points)
        points = shifted(points, origin)
        require_memory(
            core.factor_bytes(len(weights)),
            f"The factor for error bars on {len(weights)} rows",
            "Use NystroemRidge, whose error bars need no n × n matrix, or fit fewer rows.",
            self.options.memory_limit,
        )
        native, matrix = self.kernel.for_solver(points, self.options.memory_limit)
        factor = core.factor_kernel(native.native, for_core(matrix), alpha / weights)
        if factor is None:
            raise core.ConditioningError(
                "Error bars need the kernel matrix plus alpha to be positive definite, but it is "
                "indefinite or too ill-conditioned. Raise alpha."
            )
        system = FactoredSystem(factor, len(weights), self.options.fit_intercept)

        def covariance(X: Points, full: bool) -> Floats:
            X = shifted(X, origin)
            prior = self.kernel.matrix(X, X) if full else self.kernel.diagonal(X)
            return system.covariance(self.kernel.matrix(X, points).T, prior, full)

        return covariance

    def _in_features(self, points: Points, weights: Floats, alpha: float) -> Covariance:
        equations = NormalEquations(points, weights, self.options)
        solve, origin = equations.inverse(alpha), equations.origin
        level = self.options.fit_intercept / weights.sum()

        def covariance(X: Points, full: bool) -> Floats:
            centred = (dense(X) - origin).T
            return alpha * (inner(centred, solve(centred), full) + level)  # type: ignore[no-any-return]

        return covariance
