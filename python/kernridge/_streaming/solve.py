"""From rows to weights: one pass and a direct solve, unless iteration is quicker."""

import numpy as np

from .._data.source import Source
from .._model.solution import SolverOptions
from .._runtime.loader import core
from .._runtime.memory import fits_in_memory, require_memory
from .._runtime.types import Floats
from .featurizer import Featurizer
from .footprint import direct_bytes, iteration_bytes
from .gram import Gram
from .holdout import fold_count
from .iteration import iterate
from .passes import exact_pass
from .plan import ALPHAS_AT_ONCE, plan
from .sums import Fit, Sums, choose_alpha


def _is_least_squares(alphas: Floats | None) -> bool:
    return alphas is not None and not alphas.all()


def exact_sums(
    source: Source, featurizer: Featurizer, folds: int, alphas: Floats | None, limit: float | None
) -> Sums:
    features, targets = len(featurizer.basis), featurizer.targets
    what = f"A model with {features} centres or features"
    what += f" and {targets} targets" if targets > 1 else ""
    needed = direct_bytes(featurizer, folds, _is_least_squares(alphas))
    require_memory(needed, what, "Use fewer.", limit)
    return source.total(exact_pass, featurizer, folds)


def _at_least(whole: Gram, alpha: float) -> tuple[Floats, Floats]:
    """The alphas and β. One that the folds could just solve with may fail on their sum."""
    try:
        return np.full(len(whole.y_squares), alpha), whole.solve(alpha)
    except core.ConditioningError:
        if not alpha < whole.alpha_ladder(1)[-1]:
            raise
        return _at_least(whole, 10 * alpha)


def solve_sums(sums: Sums, features: int, alphas: Floats | None, fit_intercept: bool) -> Fit:
    alpha = choose_alpha(sums, features, fit_intercept)[0] if alphas is None else 0.0
    whole = Gram(sums.total(), features, fit_intercept)
    if alphas is None:
        alphas, beta = _at_least(whole, alpha)
    else:
        beta = whole.solve(alphas)
    objective = whole.squared_error(beta) + alphas * (beta[:-1] ** 2).sum(axis=0)
    return Fit(beta, alphas, objective, sums, "direct", 1)


def solve(
    source: Source, featurizer: Featurizer, alphas: Floats | None, options: SolverOptions
) -> Fit:
    """`alphas` has one value for each target, or is None to choose one on held-out rows."""
    # Every pass would call a Python kernel again.
    if options.solver != "direct" and not featurizer.basis.kernel.function:
        found = _iterate_if_wanted(source, featurizer, alphas, options)
        if found is not None:
            return found
    features = len(featurizer.basis)
    folds = fold_count(features, source.rows)
    sums = exact_sums(source, featurizer, folds, alphas, options.memory_limit)
    return solve_sums(sums, features, alphas, options.fit_intercept)


def _iterate_if_wanted(
    source: Source, featurizer: Featurizer, alphas: Floats | None, options: SolverOptions
) -> Fit | None:
    distinct = ALPHAS_AT_ONCE if alphas is None else len(np.unique(alphas))
    columns = featurizer.targets * (ALPHAS_AT_ONCE if alphas is None else 1)
    needed = iteration_bytes(featurizer, distinct, columns, _is_least_squares(alphas))
    chosen, limit = plan(featurizer, source.rows, options.tol, alphas is None), options.memory_limit
    if options.solver == "cg":
        require_memory(needed, "solver='cg'", "Use solver='direct'.", limit)
    elif not (source.cheap_to_reread and chosen.iteration_pays and fits_in_memory(needed, limit)):
        return None
    return iterate(source, featurizer, alphas, options, chosen.sketched_share)
