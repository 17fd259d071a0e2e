"""The exact fit to values and slopes together (Rasmussen and Williams, section 9.4)."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._model.expansion import Expansion, SlopeTerms
from .._model.fitted import FittedModel
from .._model.observations import Observations
from .._model.posterior import Covariance, Posterior
from .._model.queries import Query
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Floats
from ..kernels._settled import SettledKernel, require_finite
from ..kernels._smooth import Functionals
from .rounding import promise
from .slope_solvers import Direct, Iterative, SlopeMatrix, solvers
from .system import FactoredSystem

# A correction's effect is measured near this many observations.
_PROBES = 500
# Corrections end when one is not this many times smaller than the last, and so is rounding.
_LEAST_PROGRESS = 4


@dataclass(eq=False)
class SlopePosterior(Posterior):
    kernel: SettledKernel
    X: Floats  # encoded
    observations: Observations
    ridge: Floats
    options: SolverOptions

    def __getstate__(self) -> dict[str, object]:
        return {k: v for k, v in super().__getstate__().items() if k not in ("matrix", "_system")}

    @cached_property
    def matrix(self) -> SlopeMatrix:
        return SlopeMatrix(self.kernel, self.observations.under(self.kernel, self.X), self.ridge)

    @property
    def has_intercept(self) -> bool:
        """Slopes alone say nothing of a constant."""
        return self.options.fit_intercept and bool(self.observations.is_value.any())

    @property
    def size(self) -> int:
        return len(self.observations)

    @cached_property
    def _system(self) -> "FactoredSystem[core.Factor]":
        what = f"The factor for error bars on {self.size} values and slopes"
        limit = self.options.memory_limit
        require_memory(core.factor_bytes(self.size), what, "Fit fewer rows.", limit)
        return self.matrix.system(self.matrix.factor(), self.has_intercept)

    def _factor(self, alpha: float) -> Covariance:
        system, kernel, seen = self._system, self.kernel, self.matrix.functionals

        def covariance(query: Query) -> Floats:
            cross = kernel.smooth.matrix(seen, query.functionals)
            return system.given_cross(query, cross, query.prior(kernel))

        return covariance

    def variance_of(self, alpha: float, cross: Floats, prior: Floats, of_constant: float) -> Floats:
        raise ValueError(
            "A model fitted to gradients has no error bars for single terms. Use predict_terms "
            "without return_std."
        )

    def intercept_variance(self, alpha: float) -> float:
        return 1 / self._system.intercept_precision

    def log_likelihood(self) -> Floats:
        system = self._system
        with np.errstate(divide="ignore"):
            deviance = system.freedom * (np.log(2 * np.pi * self.amplitude) + 1)
        return np.asarray(-(deviance + system.log_determinant()) / 2)


def fit_to_slopes(
    kernel: SettledKernel,
    X: Floats,
    observations: Observations,
    alpha: float,
    options: SolverOptions,
) -> tuple[FittedModel, Solution]:
    """`alpha` is that of the values. The slopes hold their own, as their noise."""
    if not kernel.smooth.is_definite:
        raise ValueError(
            f"Learning from gradients needs a positive definite kernel, and {kernel.expression!r} "
            "is not one. Use another, such as 'matern52' or 'rbf'."
        )
    alpha += kernel.noise
    ridge = observations.ridge(alpha, 1.0)
    posterior = SlopePosterior(
        np.array([alpha]), np.ones(1), kernel, X, observations, ridge, options
    )
    found = _solved(posterior)
    assert found.energy is not None
    posterior.amplitude = found.energy / max(1, posterior.size - posterior.has_intercept)
    by_column = Functionals(X, observations.weights, observations.owners).combined(found.dual[:, 0])
    terms = posterior.matrix.functionals.combined(found.dual[:, 0])
    slopes = SlopeTerms(by_column.weights[:, 1:].copy(), terms.weights[:, 1:].copy())
    expansion = Expansion(terms.points, terms.weights[:, :1].copy(), found.intercept, slopes=slopes)
    return FittedModel(kernel, expansion, posterior, rows=kernel.rows_beside_points(X)), found


def _solved(posterior: SlopePosterior) -> Solution:
    *hopeful, last = solvers(posterior.matrix, posterior.options)
    for solver in hopeful:
        with suppress(core.ConvergenceError, core.ConditioningError):
            return _refined(posterior, solver())
    return _refined(posterior, last())


def _refined(posterior: SlopePosterior, solver: Direct | Iterative) -> Solution:
    """It solves for the true residual until that no longer changes the function. The last change is
    the estimate of the error, since the residual holds the rounding of the sums too."""
    matrix, options, seen = posterior.matrix, posterior.options, posterior.observations
    system, is_value = matrix.system(solver, posterior.has_intercept), seen.is_value
    origin = seen.values.mean() if posterior.has_intercept else 0.0
    y = (seen.y - origin * is_value)[:, None]
    probes, sizes = _probes(matrix.functionals), _sizes(seen)
    dual, intercept = system.solve(y)
    solver.solve_roughly_from_now()
    error, steps = np.inf, 1
    while True:
        residual = require_finite(y - matrix.times(dual) - intercept * system.of_constant)
        more, shift = system.solve(residual)
        terms = matrix.functionals.combined(more[:, 0])
        change = probes.of_function(posterior.kernel.smooth.sum_at(probes.points, terms, True))
        change += shift * probes.weights[:, 0]
        last, error = error, float(np.abs(change / sizes[(probes.weights[:, 0] != 0) * 1]).max())
        if not promise(options) < error < last / _LEAST_PROGRESS:
            break
        dual, intercept, steps = dual + more, intercept + shift, steps + 1
    relative = float(np.linalg.norm(residual) / (np.linalg.norm(y) or 1))
    found = Solution(dual, intercept + origin, solver.name, steps + solver.steps, relative, error)
    return replace(found, energy=np.maximum((y * dual).sum(axis=0), 0))


def _probes(seen: Functionals) -> Functionals:
    """Quantities like those observed, but halfway to another row, where errors are larger."""
    own = seen[np.unique(np.random.default_rng(0).integers(len(seen), size=_PROBES))]
    points = own.points[own.owners]
    return Functionals.one_each(
        (points + np.roll(points, len(points) // 2, axis=0)) / 2, own.weights
    )


def _sizes(seen: Observations) -> Floats:
    """The size of the slopes, and the spread of the values. Nothing is measured against zero."""
    slopes, values = seen.y[~seen.is_value], seen.values
    sizes = np.zeros(2)
    sizes[0] = np.linalg.norm(slopes) / np.sqrt(len(slopes) or 1)
    sizes[1] = core.target_spreads(values[:, None])[0] if len(values) else 0
    return np.where(sizes > 0, sizes, np.inf)
