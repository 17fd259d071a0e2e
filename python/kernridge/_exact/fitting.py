"""From checked rows to an exact model, of any family and with any fixed effects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._model.effects import Effects, MeanBasis
from .._model.fitted import FittedModel
from .._model.posterior import FLAT_PRIOR
from .._model.solution import Solution, SolverOptions
from .._runtime.types import Floats, Points
from ..families import BoxCox, Family, Gaussian
from ..families._arguments import Observed
from ..families._mode import Step, find_mode, with_power, with_sigma
from ..kernels._arguments import training_points
from ..kernels._settled import SettledKernel
from .effects import solve_with_effects
from .posterior import ExactPosterior, energy_of
from .rounding import EPS
from .routing import Method, solve_exact


@dataclass(frozen=True, eq=False)
class Solved:
    found: Solution
    effects: Effects | None
    y: Floats  # what the kernel fitted: the working targets less the effects
    weights: Floats


@dataclass(frozen=True, eq=False)
class ExactFit:
    """Its state is the function at the rows."""

    kernel: SettledKernel
    X: Points  # encoded
    observed: Observed
    basis: MeanBasis | None
    alphas: Floats
    options: SolverOptions
    dual_method: Method | None = None

    @cached_property
    def points(self) -> Points:
        return training_points(self.kernel, self.X)

    @cached_property
    def _columns(self) -> Floats:
        return np.empty((len(self.observed.y), 0)) if self.basis is None else self.basis.at(self.X)

    def _solved(self, y: Floats, weights: Floats, options: SolverOptions) -> Solved:
        system = self.kernel, self.points, y, weights, np.resize(self.alphas, y.shape[1]), options
        if self.basis is None:
            return Solved(solve_exact(*system, self.dual_method), None, y, weights)
        found, effects = solve_with_effects(*system, self.basis, self._columns, self.dual_method)
        return Solved(found, effects, y - self._columns @ effects.coefficients, weights)

    def eta(self, state: Floats) -> Floats:
        return state

    def solve(self, family: Family, state: Floats | None, tol: float) -> Step[Solved]:
        targets, weights = self.observed.working(family, state)
        if not family._is_iterated:
            return Step(self._solved(targets, weights, self.options), targets, 0.0, 0.0, 0.0)
        step = self.step(targets, weights, tol)
        # The prior's variance is the noise's over alpha. Only a few features can do without one.
        if self.alphas[0] == 0 and step.result.found.energy is None:
            raise ValueError(
                f"The {family._words} family describes noise, for which alpha=0 leaves no room "
                "unless the kernel is linear or polynomial, with fewer features than rows. Raise "
                "alpha, or pass through every row with family='gaussian' or 'lognormal'."
            )
        return step

    def step(self, targets: Floats, weights: Floats, tol: float) -> Step[Solved]:
        solved = self._solved(targets, weights, replace(self.options, tol=tol))
        found, misfits, counted = solved.found, self._misfits(solved), weights > 0
        energy = self.alphas[0] * energy_of(solved.y, weights, found, self.options.fit_intercept)[0]
        free = self.options.fit_intercept + self._columns.shape[1]
        misfit = float(weights @ misfits[:, 0] ** 2)
        penalty, rows = max(float(energy) - misfit, 0), int(counted.sum())
        eta = targets - misfits
        error = np.nan_to_num(found.error) * targets[counted].std() + 8 * EPS * np.abs(eta).max()
        return Step(solved, eta, penalty / rows, free / rows, float(error))

    def _misfits(self, solved: Solved) -> Floats:
        """The system itself gives them, but not for a row whose coefficient is next to nothing."""
        found, weights, alpha = solved.found, solved.weights, self.alphas[0]
        expansion = found.expansion(self._kept_points)
        is_told = (weights > EPS**0.5 * weights.mean()) & (alpha > 0) & expansion.is_plain_sum
        misfits = alpha * found.dual / np.where(is_told, weights, 1)[:, None]
        if len(rows := np.flatnonzero(~is_told & (self.observed.weights > 0))):
            misfits[rows] = solved.y[rows] - expansion.values(self.kernel, self.points[rows])
        return np.asarray(misfits)

    def energies(self, families: list[BoxCox]) -> Floats:
        y = np.hstack([family._linked(self.observed.y) for family in families])
        solved = self._solved(y, self.observed.weights, self.options)
        return energy_of(solved.y, solved.weights, solved.found, self.options.fit_intercept)

    @cached_property
    def _kept_points(self) -> Points:
        return np.empty((len(self.points), 0)) if self.kernel.is_precomputed else self.points

    def model(self, asked: Family, start: Floats | None = None) -> tuple[FittedModel, Solution]:
        """`start` is a function at the rows, from which to seek the mode."""
        if isinstance(asked, BoxCox):
            asked = with_power(asked, self.observed, self.energies)
        family, step = find_mode(self, asked, self.options.tol, start)
        solved, points = step.result, self._kept_points
        system = self.kernel, points, solved.y, solved.weights, self.alphas, self.options
        posterior = ExactPosterior.of(*system, solved.found, self._columns.shape[1])
        if self.kernel.is_precomputed and self.options.error_bars == "exact":
            posterior.matrix = self.points.copy()
        if (dispersion := family._dispersion) is not None:
            posterior.amplitude = dispersion / np.maximum(posterior.alphas, FLAT_PRIOR)
        if isinstance(family, BoxCox):
            family = with_sigma(family, posterior.noise_at(self.observed.weights))
        is_y = isinstance(family, Gaussian) and self.basis is None
        model = FittedModel(
            self.kernel,
            solved.found.expansion(points),
            posterior,
            rows=self.kernel.rows_beside_points(self.X),
            family=family,
            effects=solved.effects,
            observed=None if is_y else self.observed,
        )
        return model, solved.found
