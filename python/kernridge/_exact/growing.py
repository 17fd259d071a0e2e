"""A system in the dual whose factor is kept, so that rows can be added to it."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.points import dense, for_core, natural_origin, shifted
from .._model.posterior import DifferentiableCovariance
from .._model.queries import Query, Values, inner
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.types import Floats, Points
from ..kernels._settled import SettledKernel
from .bordered import BorderedFactor
from .rounding import EPS
from .system import FactoredSystem

# A variance is the prior less what the data explain, and a squared pivot is such a variance. Below
# this share of the prior, float64 would leave it fewer than three digits.
_SMALLEST_PIVOT = 1e3 * EPS
# With fewer new rows, threads do better to share the factor than the rows.
_FEWEST_IN_A_STRIP = 6


def smallest_pivot(diagonal: Floats) -> float:
    return _SMALLEST_PIVOT * float(np.abs(diagonal).mean())


def dual_origin(kernel: SettledKernel, points: Points, fit_intercept: bool) -> Floats:
    """What to shift the points by. It is empty where a shift would change the model."""
    return natural_origin(points) if kernel.name == "linear" and fit_intercept else np.zeros(0)


@dataclass(frozen=True, eq=False)
class GrowingSystem:
    factor: BorderedFactor
    ridge: Floats
    origin: Floats  # of the points that were factored
    # The last right-hand side, and L⁻¹ times it. Their rows stay true as the factor grows.
    whitened: tuple[Floats, Floats] | None = None

    def __len__(self) -> int:
        return len(self.factor)

    @classmethod
    def of(
        cls, kernel: SettledKernel, points: Points, ridge: Floats, options: SolverOptions
    ) -> "GrowingSystem | None":
        """None where float64 cannot factor it well."""
        origin = dual_origin(kernel, points, options.fit_intercept)
        kernel, points = kernel.for_solver(shifted(points, origin), options.memory_limit)
        diagonal = points.diagonal() if kernel.name == "precomputed" else kernel.diagonal(points)
        factor = core.factor_kernel(
            kernel.native, for_core(points), ridge, smallest_pivot(diagonal)
        )
        if factor is None:
            return None
        return cls(BorderedFactor.of(factor, len(ridge)), ridge, origin)

    def begins(self, ridge: Floats) -> bool:
        """Whether its rows are still the first. A row of almost no weight may cease to count."""
        return np.array_equal(self.ridge, ridge[: len(self)])

    def grown(self, kernel: SettledKernel, points: Points, ridge: Floats) -> "GrowingSystem | None":
        """For these points, of which it already holds the first."""
        size = len(self)
        if size == len(ridge):
            return self
        points = shifted(points, self.origin)
        border, corner = np.split(kernel.matrix(points[size:], points).T, [size])
        smallest = smallest_pivot(corner.diagonal())
        factor = self.factor.grown(border, corner + np.diag(ridge[size:]), smallest)
        return None if factor is None else replace(self, factor=factor, ridge=ridge)

    def solved(self, y: Floats, fit_intercept: bool) -> tuple["GrowingSystem", Solution]:
        """In one pass over the factor. With z = L⁻¹·y and v = L⁻¹·1, the intercept is b = vᵀz/vᵀv,
        and c = L⁻ᵀ·(z - b·v). The residual is left for the caller to find."""
        # Taking out any constant changes only b, and y's first row never changes.
        offset = y[0] * fit_intercept
        right, known = np.hstack([y - offset, np.ones((len(y), int(fit_intercept)))]), None
        if self.whitened and np.array_equal(self.whitened[0], right[: len(self.whitened[0])]):
            known = self.whitened[1]
        whitened = self.factor.whiten(right, known)
        z, ones = np.split(whitened, [y.shape[1]], axis=1)
        intercept = np.zeros(y.shape[1])
        if fit_intercept:
            intercept = inner(ones, z, True)[0] / inner(ones, ones, False)
            z = z - ones * intercept
        found = Solution(
            self.factor.whiten_transposed(z), offset + intercept, "cholesky", 1, np.nan
        )
        return replace(self, whitened=(right, whitened)), found


class DualCovariance(DifferentiableCovariance):
    def __init__(
        self, growing: GrowingSystem, kernel: SettledKernel, points: Points, fit_intercept: bool
    ) -> None:
        self._system = FactoredSystem(growing.factor, len(growing), fit_intercept)
        self._kernel, self._points = kernel, shifted(points, growing.origin)
        self._origin = growing.origin

    def __call__(self, query: Query) -> Floats:
        query, kernel = query.about(self._origin), self._kernel
        first, *later = self._system.factor.strips
        is_many = type(query) is Values and query.X.shape[0] >= _FEWEST_IN_A_STRIP
        if is_many and not later and not kernel.function:
            assert isinstance(query, Values)
            return self._system.of_values(first.corner, query, kernel, self._points)
        return self._system.answer(query, kernel, self._points)

    def variance_and_gradient(self, X: Floats) -> tuple[Floats, Floats]:
        """The variance is the least, over weights w, of that of f(x) - Σ wᵢ yᵢ. So w may be held
        still, and the gradient is twice that of k(·, x) - Σ wᵢ k(·, xᵢ) at x."""
        kernel, X = self._kernel, shifted(X, self._origin)
        cross = kernel.matrix(X, self._points).T
        variance, whitened = self._system.variance_and_weights(cross, kernel.diagonal(X))
        weights = np.vstack([-self._system.factor.whiten_transposed(whitened), np.ones(len(X))])
        points, gradient = np.vstack([dense(self._points), X[:1]]), np.empty(X.shape)
        for row, own in enumerate(weights.T):
            points[-1] = X[row]
            gradient[row] = 2 * kernel.gradient(X[row : row + 1], points, own)
        return variance, gradient
