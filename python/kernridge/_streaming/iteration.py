"""Conjugate gradients on the exact normal equations, preconditioned by a sketch of them.

This is the scheme of Rokhlin and Tygert, "A fast randomized algorithm for overdetermined linear
least-squares regression" (2008): a sketch with s rows of m features has every eigenvalue right to
about √(m/s), which is then the factor that each step leaves of the error.
"""

from collections.abc import Callable

import numpy as np

from .._data.source import Source
from .._model.solution import SolverOptions
from .._runtime.loader import core
from .._runtime.types import Floats
from .featurizer import Featurizer
from .gram import Gram, best_rung, rounded
from .passes import misfit_pass, sketched_pass
from .plan import ALPHAS_AT_ONCE, RANKING_ACCURACY, checks_alongside
from .sums import Fit, Sums, anchor, choose_alpha

_HELD_OUT, _TRAINING = 0, 1
# An iteration that rounding stops within this multiple of its goal has converged.
_ROUNDING_ALLOWANCE = 100
# Ranking needs no more accuracy than if the noise had this share of the variance of y.
_LEAST_NOISE = 1e-12


def iterate(
    source: Source,
    featurizer: Featurizer,
    alphas: Floats | None,
    options: SolverOptions,
    sketched_share: float,
) -> Fit | None:
    """None if it does not converge."""
    sums = source.total(sketched_pass, featurizer, sketched_share)
    iteration, features = _Iteration(source, featurizer, options), len(featurizer.basis)
    if alphas is None:
        alphas = iteration.choose_alphas(sums, sketched_share)
        if alphas is None:
            return None
    whole = iteration.gram(sums.total())
    # A prediction errs by at most the error in this norm, at a row of average weight.
    goal = options.tol * np.sqrt(whole.y_variance() * whole.weight / sums.rows)
    found = iteration.descend(whole, alphas, lambda _: goal, None)
    if found is None:
        return None
    beta, objective = found
    # At the optimum the two folds' gradients and the penalty's cancel.
    pull = _penalty(features, alphas) * beta
    gradient, error = iteration.misfit(beta, True, _HELD_OUT)
    anchor(sums.grams[_HELD_OUT], beta, gradient, error)
    other_error = np.maximum(objective - (pull * beta).sum(axis=0) - error, 0)
    anchor(sums.grams[_TRAINING], beta, -pull - gradient, other_error)
    return Fit(beta, alphas, objective, sums, "cg", max(1, iteration.steps))


def _penalty(features: int, alphas: Floats) -> Floats:
    return np.outer(np.append(np.ones(features), 0), alphas)


class _Iteration:
    def __init__(self, source: Source, featurizer: Featurizer, options: SolverOptions) -> None:
        self._source, self._featurizer, self._options = source, featurizer, options
        self._features = len(featurizer.basis)
        self.steps = 0

    def gram(self, matrix: Floats) -> Gram:
        return Gram(matrix, self._features, self._options.fit_intercept)

    def choose_alphas(self, sums: Sums, sketched_share: float) -> Floats | None:
        """All candidates share each pass over the rows that are not held out."""
        guess, error = choose_alpha(sums, self._features, self._options.fit_intercept)
        if not np.isfinite(error):
            return None
        # A sketch has the signal of all rows and the noise of a few, so it overstates alpha by up
        # to their ratio.
        middle = np.round(np.log10(min(1, sketched_share)))
        ladder = rounded(guess * 10.0 ** (middle + np.arange(ALPHAS_AT_ONCE) - ALPHAS_AT_ONCE // 2))
        training, targets = self.gram(sums.grams[_TRAINING]), self._featurizer.targets
        ends, variances = np.append(training.alpha_ladder(1), guess), training.y_variance()
        alphas, errors = np.zeros(0), np.zeros((0, targets))
        # The guess depends on how the rows are cut, and the choice must not. So the ladder goes on
        # past an end that has the least error, or that would be chosen.
        while len(ladder := ladder[(ends.min() <= ladder) & (ladder <= ends.max())]):
            if (found := self._held_out_errors(training, ladder)) is None:
                break
            alphas, errors = np.append(alphas, ladder), np.vstack([errors, found])
            alphas, errors = np.sort(alphas), errors[np.argsort(alphas)]
            onward = 10.0 ** np.arange(1, ALPHAS_AT_ONCE + 1)
            if best_rung(errors, variances) == len(alphas) - 1 and alphas[-1] < ends.max():
                ladder = rounded(alphas[-1] * onward)
            elif (errors / variances).sum(axis=1).argmin() == 0:
                ladder = rounded(alphas[0] / onward)
            else:
                break
        return np.full(targets, alphas[best_rung(errors, variances)]) if len(alphas) else None

    def _held_out_errors(self, training: Gram, ladder: Floats) -> Floats | None:
        targets = self._featurizer.targets
        least = _LEAST_NOISE * np.tile(training.y_variance(), len(ladder)) * training.weight
        found = self.descend(
            training,
            ladder.repeat(targets),
            lambda objective: RANKING_ACCURACY * np.sqrt(objective + least),
            _TRAINING,
        )
        if found is None:
            return None
        return self.misfit(found[0], True, _HELD_OUT)[1].reshape(len(ladder), targets)

    def misfit(self, beta: Floats, with_y: bool, fold: int | None) -> tuple[Floats, Floats]:
        """Half the gradient of the squared error in β, and that error."""
        basis = self._featurizer.basis
        coefficients = np.vstack([basis.coefficients(beta[:-1]), beta[-1]])
        sums = self._source.total(misfit_pass, self._featurizer, coefficients, with_y, fold)
        gradient = np.vstack([basis.whiten(sums[:-2]), sums[-2] * self._options.fit_intercept])
        return gradient, sums[-1]

    def descend(
        self, sketch: Gram, alphas: Floats, goal: Callable[[Floats], Floats], fold: int | None
    ) -> tuple[Floats, Floats] | None:
        """β and its objective on these rows, from the sketch's own solution."""
        try:
            precondition = sketch.solver(alphas)
        except core.ConditioningError:
            precondition = None
        if precondition is None:
            return None
        start = precondition(np.tile(sketch.right, len(alphas) // sketch.right.shape[1]))
        penalty = _penalty(self._features, alphas)
        gradient, squared_error = self.misfit(start, True, fold)
        downhill = -gradient - penalty * start
        objective = squared_error + (penalty * start**2).sum(axis=0)

        def apply(beta: Floats) -> Floats:
            pull = np.tile(penalty, beta.shape[1] // len(alphas)) * beta
            return self.misfit(beta, False, fold)[0] + pull

        step, converged, steps = core.conjugate_gradients(
            apply,
            precondition,
            downhill,
            goal(objective),
            _ROUNDING_ALLOWANCE if fold is None else 1,
            self._options.max_iter,
            checks_alongside(len(alphas)),
        )
        self.steps += steps
        if not converged:
            return None
        return start + step, np.maximum(objective - (step * downhill).sum(axis=0), 0)
