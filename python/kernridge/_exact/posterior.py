"""The posterior of an exact model."""

from dataclasses import dataclass

import numpy as np

from .._data.points import copy_groups, for_core, natural_origin, shifted
from .._model.monomials import Monomials
from .._model.posterior import FLAT_PRIOR, Covariance, Posterior
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Floats, Points
from ..kernels._settled import Kernel
from .linear import Coordinates, NormalEquations
from .polynomial import MonomialEquations
from .rounding import EPS
from .routing import counted_rows
from .system import ExtendedFactor, FactoredSystem, Whitens

# A variance is the prior less what the data explain, and a squared pivot is such a variance. Below
# this share of the prior, float64 would leave it fewer than three digits.
SMALLEST_PIVOT = 1e3 * EPS


def _amplitude(y: Floats, weights: Floats, found: Solution, fit_intercept: bool) -> Floats:
    """The amplitude of greatest likelihood, restricted if there is an intercept."""
    energy = found.energy
    if energy is None:
        level = weights @ y / weights.sum() if fit_intercept else 0
        energy = np.maximum(np.einsum("it,it->t", y - level, found.dual), 0)
    return energy / max(1, int(np.count_nonzero(weights)) - fit_intercept)


@dataclass(eq=False)
class ExactPosterior(Posterior):
    kernel: Kernel
    points: Points
    weights: Floats
    options: SolverOptions
    monomials: Monomials | None  # if the fit was on them
    y: Floats | None  # which the oldest files do not hold

    @classmethod
    def of(
        cls,
        kernel: Kernel,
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
        if self.kernel.function is None and not self.kernel.is_definite:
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

        # Copies of a row are one heavier row.
        firsts, groups = copy_groups(points)
        points, weights = points[firsts], np.bincount(groups, weights).astype(np.float64)
        origin = np.zeros(0)
        if self.kernel.name == "linear" and self.options.fit_intercept:
            origin = natural_origin(points)
        points, kernel = shifted(points, origin), self.kernel
        factor = self._factor_in_dual(points, alpha / weights)
        system = FactoredSystem(factor, len(weights), self.options.fit_intercept)
        return lambda query: system.answer(query.about(origin), kernel, points)

    def _factor_in_dual(self, points: Points, ridge: Floats) -> Whitens:
        rows, limit = len(ridge), self.options.memory_limit
        what = f"The factor for error bars on {rows} rows"
        cure = "Use NystroemRidge, whose error bars need no n × n matrix, or fit fewer rows."
        require_memory(core.factor_bytes(rows), what, cure, limit)
        kernel, matrix = self.kernel.for_solver(points, limit)
        # Extended precision cannot mend a callable's own rounding, nor a singular matrix.
        can_extend = self.kernel.function is None and ridge.any()
        smallest = SMALLEST_PIVOT * kernel.diagonal(matrix).mean() if can_extend else 0.0
        factor = core.factor_kernel(kernel.native, for_core(matrix), ridge, smallest)
        if factor is not None:
            return factor
        if can_extend:
            require_memory(core.extended_factor_bytes(rows), what, f"Raise alpha. {cure}", limit)
            wide = core.extended_factor(kernel.native, for_core(matrix), ridge)
            if wide is not None and wide.is_definite:
                return ExtendedFactor(wide)
        raise core.ConditioningError(
            "Error bars need the kernel matrix plus alpha to be positive definite, but it is "
            "indefinite or too ill-conditioned. Raise alpha."
        )
