"""The posterior of an exact model, read as a Gaussian process with covariance amplitude × k."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._exact import counted_rows
from ._kernels import Kernel
from ._linear import NormalEquations
from ._loader import core
from ._memory import require_memory
from ._points import copy_groups, dense, for_core, natural_origin, shifted
from ._solution import Solution, SolverOptions
from ._types import Floats, Points

# Takes rows and a flag, and gives the function's variance at each row or, with the flag, its
# covariance between them. Both are for an amplitude of one.
Covariance = Callable[[Points, bool], Floats]

# With one alpha for each target, factors are kept only up to this size in all.
_KEPT_BYTES = 1e9


def estimate_amplitude(y: Floats, weights: Floats, found: Solution, fit_intercept: bool) -> Floats:
    """The amplitude of greatest likelihood, restricted if there is an intercept."""
    level = weights @ y / weights.sum() if fit_intercept else 0
    freedom = max(1, np.count_nonzero(weights) - fit_intercept)
    return np.maximum(np.einsum("it,it->t", y - level, found.dual), 0) / freedom  # type: ignore[no-any-return]


def inner(left: Floats, right: Floats, full: bool) -> Floats:
    """leftᵀ·right, or only its diagonal."""
    return core.matmul(left.T, right) if full else np.einsum("ij,ij->j", left, right)


def kernel_covariance(
    kernel: Kernel, points: Points, whiten: Callable[[Floats], Floats], fit_intercept: bool
) -> Covariance:
    """`whiten` multiplies by L⁻¹, where L·Lᵀ is the matrix that was solved."""
    ones = whiten(np.ones((points.shape[0], 1)))

    def covariance(X: Points, full: bool) -> Floats:
        explained = whiten(kernel.matrix(X, points).T)
        result = kernel.matrix(X, X) if full else kernel.diagonal(X)
        result -= inner(explained, explained, full)
        if fit_intercept:
            # The intercept has a flat prior, and matters where the weights do not sum to one.
            shortfall = (1 - core.matmul(ones.T, explained)) / np.linalg.norm(ones)
            result += inner(shortfall, shortfall, full)
        return result

    return covariance


@dataclass(eq=False)
class Posterior:
    """Makes its factors on first use. They are neither pickled nor saved."""

    alphas: Floats  # one for each target
    amplitude: Floats

    def __post_init__(self) -> None:
        self._made: dict[float, Covariance] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_made": {}}

    def covariance(self, alpha: float) -> Covariance:
        found = self._made.get(alpha)
        if found is None:
            if len(self._made) * 4 * self.size**2 > _KEPT_BYTES:
                self._made = {}
            found = self._made[alpha] = self._factor(alpha)
        return found

    @property
    def size(self) -> int:
        """The order of the matrix that is factored."""
        raise NotImplementedError

    def _factor(self, alpha: float) -> Covariance:
        raise NotImplementedError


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
            4.2 * len(weights) ** 2,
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
        covariance = kernel_covariance(
            self.kernel, points, factor.whiten, self.options.fit_intercept
        )
        return lambda X, full: covariance(shifted(X, origin), full)

    def _in_features(self, points: Points, weights: Floats, alpha: float) -> Covariance:
        equations = NormalEquations(points, weights, self.options)
        solve, origin = equations.inverse(alpha), equations.origin
        level = self.options.fit_intercept / weights.sum()

        def covariance(X: Points, full: bool) -> Floats:
            centred = (dense(X) - origin).T
            return alpha * (inner(centred, solve(centred), full) + level)  # type: ignore[no-any-return]

        return covariance
