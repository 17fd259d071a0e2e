"""The posterior of an exact model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.points import copy_groups, for_core, shifted
from .._model.monomials import Monomials
from .._model.posterior import FLAT_PRIOR, Bound, Covariance, Posterior
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Floats, Points
from ..kernels._settled import SettledKernel
from .growing import DualCovariance, GrowingSystem, dual_origin, smallest_pivot
from .linear import Coordinates, NormalEquations
from .nearest import NearestVariance, has_nearest_rows, nearest_if_better
from .polynomial import MonomialEquations
from .routing import counted_rows
from .system import ExtendedFactor, FactoredSystem, Whitens


def _amplitude(y: Floats, weights: Floats, found: Solution, fit_intercept: bool) -> Floats:
    """The amplitude of greatest likelihood, restricted if there is an intercept."""
    energy = found.energy
    if energy is None:
        mean = weights @ y / weights.sum() if fit_intercept else 0
        energy = np.maximum(np.einsum("it,it->t", y - mean, found.dual), 0)
    return energy / max(1, int(np.count_nonzero(weights)) - fit_intercept)


@dataclass(eq=False)
class ExactPosterior(Posterior):
    kernel: SettledKernel
    points: Points
    weights: Floats
    options: SolverOptions
    monomials: Monomials | None  # if the fit was on them
    y: Floats | None  # which the oldest files do not hold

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
            found = nearest_if_better(
                self.kernel, self.points, self.weights, kept, alpha, self.options
            )
            # Each holds a copy of the rows, so only the last is kept.
            bounds = self._bounds = {a: b for a, b in bounds.items() if not b} | {alpha: found}
        return bounds[alpha]

    def is_bound_loose(self, alpha: float) -> bool:
        bound = self.variance_bound(alpha) if self.options.error_bars == "auto" else None
        return bound is not None and not bound.is_tight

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
    ) -> "ExactPosterior":
        if found.energy is not None:
            alphas = np.where(alphas > 0, alphas, FLAT_PRIOR)
        amplitude = _amplitude(y, weights, found, options.fit_intercept)
        monomials = found.polynomial.monomials if found.polynomial else None
        return cls(alphas, amplitude, kernel, points, weights, options, monomials, y)

    @property
    def size(self) -> int:
        if self.monomials is not None:
            return len(self.monomials)
        return int(min(self.points.shape) if self.kernel.name == "linear" else len(self.weights))

    def _factor(self, alpha: float) -> Covariance:
        if self.kernel.name == "precomputed":
            raise ValueError(
                "Error bars need k(x, x) at the new rows, which a precomputed kernel does not "
                "give. Pass the kernel by name or as a callable."
            )
        if not self.kernel.is_definite:
            raise ValueError(
                f"Error bars need a positive definite kernel, and this {self.kernel.name} kernel "
                "is not one. Use another, such as rbf."
            )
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
        firsts, groups = copy_groups(points)
        if has_copies := len(firsts) < len(weights):
            # They are one heavier row.
            points, weights = points[firsts], np.bincount(groups, weights).astype(np.float64)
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
