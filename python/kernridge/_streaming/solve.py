"""The two ways to the weights: one pass and a direct solve, or a sketch and conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.source import Source
from .._model.solution import SolverOptions
from .._runtime.loader import core
from .._runtime.memory import fits_in_memory, require_memory
from .._runtime.types import Floats
from .gram import Gram, best_alpha
from .passes import FOLDS, Design, Sums, exact_pass, misfit_pass, sketch_size, sketched_pass
from .plan import plan

# With at most this many features every fold is held out in turn, and with more only the first.
_FEW_FEATURES = 400
# An iteration that rounding stops within this multiple of its goal has converged.
_ROUNDING_ALLOWANCE = 100
# To rank alphas it is enough to be within this share of the noise, at a typical row.
_RANKING_ACCURACY = 0.01


@dataclass(frozen=True, eq=False)
class Fit:
    beta: Floats  # the features' weights, and the intercept last
    alphas: Floats  # one for each target
    objective: Floats  # Σ w·(y - prediction)² + α‖β‖², for each target
    sums: Sums  # exact after a direct solve, and sketched after conjugate gradients
    solver: str
    steps: int


def _parts(features: int, alphas: Floats | None) -> int:
    return 1 if alphas is not None else FOLDS if features <= _FEW_FEATURES else 2


def _gram_bytes(design: Design, parts: int) -> float:
    return 8 * (len(design.basis) + len(design.level) + 500) ** 2 * (1.5 * parts + 3)


def exact_sums(
    source: Source, design: Design, alphas: Floats | None, options: SolverOptions, parts: int = 0
) -> Sums:
    parts = parts or _parts(len(design.basis), alphas)
    what = f"A model with {len(design.basis)} centres or features"
    require_memory(_gram_bytes(design, parts), what, "Use fewer.", options.memory_limit)
    return source.total(exact_pass, design, parts)


def solve_sums(sums: Sums, features: int, alphas: Floats | None, fit_intercept: bool) -> Fit:
    total = sums.total()
    whole = Gram(total, features, fit_intercept)
    targets = whole.right.shape[1]
    if alphas is None:
        grid = whole.alpha_grid(2 if len(sums.grams) == FOLDS else 1)  # the latter as in iteration
        errors = np.zeros(len(grid) * targets)
        weights = [gram[features, features] for gram in sums.grams]
        for held in range(len(weights) if len(weights) == FOLDS else 1):
            if 0 < weights[held] < whole.weight:
                others = [gram for part, gram in enumerate(sums.grams) if part != held]
                beta = Gram(sum(others[1:], others[0]), features, fit_intercept).solve(
                    grid.repeat(targets)
                )
                errors += Gram(sums.grams[held], features, fit_intercept).squared_error(beta)
        # With nothing to hold out, scikit-learn's default stands.
        alphas = np.full(
            targets, best_alpha(grid, errors, whole.y_variance()) if errors.any() else 1.0
        )
    beta = whole.solve(alphas)
    objective = whole.squared_error(beta) + alphas * (beta[:-1] ** 2).sum(axis=0)
    return Fit(beta, alphas, objective, sums, "direct", 1)


def solve(source: Source, design: Design, alphas: Floats | None, options: SolverOptions) -> Fit:
    """`alphas` has one value for each target, or is None to choose one on held-out rows."""
    features = len(design.basis)
    needed = _gram_bytes(design, 1 if alphas is not None else 2)
    needed += 8 * sketch_size(features) * features
    affordable = fits_in_memory(needed, options.memory_limit)
    if options.solver == "cg":
        require_memory(needed, "solver='cg'", "Use solver='direct'.", options.memory_limit)
    chosen = plan(design, source.rows, options.tol, alphas is None)
    pays = affordable and source.cheap_to_reread and chosen.iteration_pays
    if options.solver == "cg" or (options.solver == "auto" and pays):
        found = _Iteration(source, design, options).run(alphas, chosen.period)
        if found is not None:
            return found
    return solve_sums(
        exact_sums(source, design, alphas, options), features, alphas, options.fit_intercept
    )


class _Iteration:
    def __init__(self, source: Source, design: Design, options: SolverOptions) -> None:
        self._source, self._design, self._options = source, design, options
        self._steps = 0

    def run(self, alphas: Floats | None, period: int) -> Fit | None:
        """Returns None if it did not converge."""
        sums = self._source.total(sketched_pass, self._design, 2 if alphas is None else 1, period)
        features, targets = len(self._design.basis), len(self._design.level)
        if alphas is None:
            if not all(gram[features, features] for gram in sums.grams):
                return None
            alpha = self._choose_alpha(self._gram(sums.grams[1]))
            if alpha is None:
                return None
            alphas, sums = np.full(targets, alpha), Sums([sums.total()], sums.rows, sums.leftover)
        gram = self._gram(sums.grams[0])
        # A prediction errs by at most the error in this norm, at a row of average weight.
        goal = self._options.tol * np.sqrt(gram.y_variance() * gram.weight / sums.rows)
        found = self._descend(gram, alphas, lambda _: goal, 1)
        return found and Fit(found[0], alphas, found[1], sums, "cg", max(1, self._steps))

    def _gram(self, matrix: Floats) -> Gram:
        return Gram(matrix, len(self._design.basis), self._options.fit_intercept)

    def _choose_alpha(self, training: Gram) -> float | None:
        """All alphas share each pass over the rows that are not held out."""
        grid, targets = training.alpha_grid(1), len(self._design.level)
        least = 1e-12 * np.tile(training.y_variance(), len(grid)) * training.weight
        found = self._descend(
            training,
            grid.repeat(targets),
            lambda objective: _RANKING_ACCURACY * np.sqrt(objective + least),
            2,
        )
        if found is None:
            return None
        return best_alpha(grid, self._pass(found[0], True, 2, 0)[1], training.y_variance())

    def _pass(self, beta: Floats, with_y: bool, parts: int, part: int) -> tuple[Floats, Floats]:
        """Half the gradient of the squared error in β, and that error."""
        basis = self._design.basis
        coefficients = np.vstack([basis.coefficients(beta[:-1]), beta[-1]])
        sums = self._source.total(misfit_pass, self._design, coefficients, with_y, parts, part)
        return np.vstack([basis.whiten(sums[:-2]), sums[-2] * self._options.fit_intercept]), sums[
            -1
        ]

    def _descend(
        self, sketch: Gram, alphas: Floats, goal: Callable[[Floats], Floats], parts: int
    ) -> tuple[Floats, Floats] | None:
        """β and its objective on the last part of the rows, from the sketch's own solution."""
        precondition = sketch.solver(alphas)
        start = precondition(np.tile(sketch.right, len(alphas) // sketch.right.shape[1]))
        penalty = np.append(np.ones(len(start) - 1), 0)[:, None] * alphas
        gradient, squared_error = self._pass(start, True, parts, parts - 1)
        downhill = -gradient - penalty * start
        objective = squared_error + (penalty * start**2).sum(axis=0)
        step, converged, steps = core.conjugate_gradients(
            lambda beta: self._pass(beta, False, parts, parts - 1)[0] + penalty * beta,
            precondition,
            downhill,
            goal(objective),
            _ROUNDING_ALLOWANCE if parts == 1 else 1,
            self._options.max_iter,
        )
        self._steps += steps
        return (
            (start + step, np.maximum(objective - (step * downhill).sum(axis=0), 0))
            if converged
            else None
        )
