"""The posterior of an exact model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.points import for_core, merged_copies, shifted
from .._model.monomials import Monomials
from .._model.posterior import FLAT_PRIOR, Bound, Covariance, Posterior
from .._model.queries import Values, inner
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Floats, Points
from ..kernels._settled import SettledKernel
from .growing import DualCovariance, GrowingSystem, dual_origin, smallest_pivot
from .linear import Coordinates, NormalEquations
from .nearest import NearestVariance, has_nearest_rows, nearest_if_better
from .polynomial import MonomialEquations
from .routing import counted_rows, solve_exact
from .series import series_cost, series_if_better, series_log_determinant
from .system import ExtendedFactor, FactoredSystem, Whitens


def energy_of(y: Floats, weights: Floats, found: Solution, fit_intercept: bool) -> Floats:
    """yᵀc. Over the degrees of freedom, it is the amplitude of greatest restricted likelihood."""
    if found.energy is not None:
        return found.energy
    mean = weights @ y / weights.sum() if fit_intercept else 0
    return np.asarray(np.maximum(np.einsum("it,it->t", y - mean, found.dual), 0))


@dataclass(eq=False)
class ExactPosterior(Posterior):
    kernel: SettledKernel
    points: Points
    weights: Floats
    options: SolverOptions
    monomials: Monomials | None  # if the fit was on them
    y: Floats | None  # which the oldest files do not hold
    matrix: Floats | None = None  # a precomputed kernel's, if error bars were asked for

    def __post_init__(self) -> None:
        super().__post_init__()
        # For each alpha, a factor of the counted rows in their order, to which more can be added.
        self.systems: dict[float, GrowingSystem] = {}
        self._bounds: dict[float, NearestVariance | None] = {}
        if self.options.error_bars == "nearest" and not has_nearest_rows(self.kernel, self.points):
            raise ValueError(
                "error_bars='nearest' needs dense X and a positive definite kernel with a length "
                "scale. Use error_bars='auto'."
            )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"systems": {}, "_bounds": {}}

    def variance_bound(self, alpha: float) -> NearestVariance | None:
        bounds = self._bounds
        if alpha not in bounds:
            rows = counted_rows(self.weights, self.alphas)
            kept = slice(None) if rows is None else rows
            system = self.kernel, self.points, self.weights, kept, alpha, self.options
            found = series_if_better(*system) or nearest_if_better(*system)
            # Each holds a copy of the rows, so only the last is kept.
            bounds = self._bounds = {a: b for a, b in bounds.items() if not b} | {alpha: found}
        return bounds[alpha]

    def is_bound_loose(self, alpha: float) -> bool:
        bound = self.variance_bound(alpha) if self.options.error_bars == "auto" else None
        return bound is not None and not (bound.is_exact or bound.is_tight)

    def has_exact_variance(self, alpha: float) -> bool:
        bound = self.variance_bound(alpha)
        return bound is None or bound.is_exact or self.is_bound_loose(alpha)

    def variance_without_factor(self, alpha: float, rows: int) -> Bound:
        bound = self.variance_bound(alpha)
        assert bound is not None
        bound.exact.require_time_for(rows)
        return bound.exact

    @classmethod
    def of(
        cls,
        kernel: SettledKernel,
        points: Points,
        y: Floats,
        weights: Floats,
        alphas: Floats,
        options: SolverOptions,
        found: Solution,
        effects: int = 0,
    ) -> "ExactPosterior":
        if found.energy is not None:
            alphas = np.where(alphas > 0, alphas, FLAT_PRIOR)
        freedom = max(1, int(np.count_nonzero(weights)) - options.fit_intercept - effects)
        amplitude = energy_of(y, weights, found, options.fit_intercept) / freedom
        monomials = found.polynomial.monomials if found.polynomial else None
        return cls(alphas, amplitude, kernel, points, weights, options, monomials, y)

    @property
    def has_intercept(self) -> bool:
        return self.options.fit_intercept

    @property
    def size(self) -> int:
        if self.monomials is not None:
            return len(self.monomials)
        return int(min(self.points.shape) if self.kernel.name == "linear" else len(self.weights))

    @property
    def _system_points(self) -> Points:
        if not self.kernel.is_precomputed:
            self._require_definite()
            return self.points
        if self.matrix is None:
            raise ValueError(
                "This needs the precomputed kernel's training matrix, which is kept only on "
                "request. Fit with error_bars='exact'."
            )
        return self.matrix

    def solved(self, alpha: float, y: Floats, *, intercept: bool = True) -> Solution:
        """The model's own system, for other targets."""
        options = replace(self.options, fit_intercept=intercept and self.options.fit_intercept)
        alphas = np.full(y.shape[1], alpha if alpha > FLAT_PRIOR else 0.0)
        return solve_exact(self.kernel, self._system_points, y, self.weights, alphas, options)

    def variance_of(self, alpha: float, cross: Floats, prior: Floats, of_constant: float) -> Floats:
        """By a solve for each, which any solver can give."""
        found = self.solved(alpha, cross)
        variance = prior - inner(cross, found.dual, False) - 2 * of_constant * found.intercept
        if of_constant and self.options.fit_intercept:
            variance += of_constant**2 * self.intercept_variance(alpha)
        return variance

    def intercept_variance(self, alpha: float) -> float:
        if self.kernel.name == "linear":  # it is the function at zero
            return float(
                self.covariance(alpha)(Values(np.zeros((1, self.points.shape[1])), False))[0]
            )
        ones = np.ones((len(self.weights), 1))
        found = self.solved(alpha, ones, intercept=False)
        return float(1 / energy_of(ones, self.weights, found, False)[0])

    def log_determinant(self, alpha: float) -> float:
        """The determinants' part in the restricted likelihood, for the intercept alone."""
        rows, points = np.flatnonzero(self.weights), self._system_points
        cost = series_cost(self.kernel, points, len(rows), 1)
        if alpha > 0 and cost and cost[0] < len(rows) ** 3 / 3:
            ridge = alpha / self.weights[rows]
            return series_log_determinant(self.kernel, points[rows], ridge, self.has_intercept)
        what, cure = f"The likelihood of {len(rows)} rows", "Fit fewer rows."
        require_memory(core.factor_bytes(len(rows)), what, cure, self.options.memory_limit)
        points = self.kernel.subset(points, rows)
        points = shifted(points, dual_origin(self.kernel, points, self.options.fit_intercept))
        kernel, points = self.kernel.for_solver(points, self.options.memory_limit)
        factor = core.factor_kernel(kernel.native, for_core(points), alpha / self.weights[rows])
        if factor is None:
            raise core.ConditioningError("The likelihood is too ill-conditioned. Raise alpha.")
        return FactoredSystem(factor, len(rows), self.options.fit_intercept).log_determinant()

    def _require_definite(self) -> None:
        if not self.kernel.is_definite:
            raise ValueError(
                f"Error bars need a positive definite kernel, and this {self.kernel.name} kernel "
                "is not one. Use another, such as rbf."
            )

    def _factor(self, alpha: float) -> Covariance:
        if self.kernel.is_precomputed:
            raise ValueError(
                "Error bars need k(x, x) at the new rows, which a precomputed kernel does not "
                "give. Pass it as diagonal to predict or predict_interval, after a fit with "
                "error_bars='exact'. Or pass the kernel by name or as a callable."
            )
        self._require_definite()
        rows = counted_rows(self.weights, self.alphas)
        points = self.points if rows is None else self.points[rows]
        weights = self.weights if rows is None else self.weights[rows]
        if self.monomials is not None:
            equations = MonomialEquations(self.monomials, points, weights, self.options)
            return equations.covariance(alpha)
        if self.size < len(self.weights) and alpha > 0:
            return NormalEquations(points, weights, self.options).covariance(alpha, Coordinates())

        if alpha in self.systems:
            return DualCovariance(
                self.systems[alpha], self.kernel, points, self.options.fit_intercept
            )
        return self._in_dual(points, weights, alpha)

    def _in_dual(self, points: Points, weights: Floats, alpha: float) -> Covariance:
        kernel, fit_intercept = self.kernel, self.options.fit_intercept
        merged = merged_copies(points, weights)
        if has_copies := len(merged[1]) < len(weights):  # otherwise the rows keep their order
            points, weights = merged
        del merged  # the factor may need its memory
        ridge = alpha / weights
        self._require_memory(core.factor_bytes(len(ridge)))
        # The variance at a row is below its ridge. That matters where copies disagree, since the
        # amplitude is then as large as the ridge is small.
        too_fine = has_copies and 0 < ridge.min() < smallest_pivot(kernel.diagonal(points))
        if not too_fine and (growing := GrowingSystem.of(kernel, points, ridge, self.options)):
            # With several alphas, it is the base class that decides how many factors to keep.
            if not has_copies and (self.alphas == alpha).all():
                self.systems[alpha] = growing
            return DualCovariance(growing, kernel, points, fit_intercept)
        origin = dual_origin(kernel, points, fit_intercept)
        points = shifted(points, origin)
        system = FactoredSystem(self._with_tiny_pivots(points, ridge), len(ridge), fit_intercept)
        return lambda query: system.answer(query.about(origin), kernel, points)

    def _require_memory(self, needed: float, first_cure: str = "") -> None:
        what = f"The factor for error bars on {len(self.weights)} rows"
        cure = "Use NystroemRidge, whose error bars need no n × n matrix, or fit fewer rows."
        if has_nearest_rows(self.kernel, self.points):
            cure += " With error_bars='auto', return_std and intervals need no such matrix either."
        require_memory(needed, what, first_cure + cure, self.options.memory_limit)

    def _with_tiny_pivots(self, points: Points, ridge: Floats) -> Whitens:
        kernel, matrix = self.kernel.for_solver(points, self.options.memory_limit)
        # Extended precision cannot mend a callable's own rounding, nor a singular matrix.
        if self.kernel.function is None and ridge.any():
            self._require_memory(core.extended_factor_bytes(len(ridge)), "Raise alpha. ")
            wide = core.extended_factor(kernel.native, for_core(matrix), ridge)
            if wide is not None and wide.is_definite:
                return ExtendedFactor(wide)
        elif (factor := core.factor_kernel(kernel.native, for_core(matrix), ridge)) is not None:
            return factor
        raise core.ConditioningError(
            "Error bars need the kernel matrix plus alpha to be positive definite, but it is "
            "indefinite or too ill-conditioned. Raise alpha."
        )
