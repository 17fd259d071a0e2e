"""From rows to weights: one pass and a direct solve, unless iteration is quicker."""

import numpy as np

from .._data.source import Source
from .._model.solution import SolverOptions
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
    what += f" and {targets} targets" * (targets > 1)
    needed = direct_bytes(featurizer, folds, _is_least_squares(alphas))
    require_memory(needed, what, "Use fewer.", limit)
    return source.total(exact_pass, featurizer, folds)


def solve_sums(sums: Sums, features: int, alphas: Floats | None, fit_intercept: bool) -> Fit:
    if alphas is None:
        targets = len(sums.grams[0]) - features - 1
        alphas = np.full(targets, choose_alpha(sums, features, fit_intercept)[0])
    whole = Gram(sums.total(), features, fit_intercept)
    beta = whole.solve(alphas)
    objective = whole.squared_error(beta) + alphas * (beta[:-1] ** 2).sum(axis=0)
    return Fit(beta, alphas, objective, sums, "direct", 1)


def solve(
    source: Source, featurizer: Featurizer, alphas: Floats | None, options: SolverOptions
) -> Fit:
    """`alphas` has one value for each target, or is None to choose one on held-out rows."""
    features, limit = len(featurizer.basis), options.memory_limit
    distinct = ALPHAS_AT_ONCE if alphas is None else len(np.unique(alphas))
    columns = featurizer.targets * (ALPHAS_AT_ONCE if alphas is None else 1)
    needed = iteration_bytes(featurizer, distinct, columns, _is_least_squares(alphas))
    if options.solver == "cg":
        require_memory(needed, "solver='cg'", "Use solver='direct'.", limit)
    chosen = plan(featurizer, source.rows, options.tol, alphas is None)
    pays = source.cheap_to_reread and chosen.iteration_pays and fits_in_memory(needed, limit)
    if options.solver == "cg" or (options.solver == "auto" and pays):
        found = iterate(source, featurizer, alphas, options, chosen.sketched_share)
        if found is not None:
            return found
    sums = exact_sums(source, featurizer, fold_count(features, source.rows), alphas, limit)
    return solve_sums(sums, features, alphas, options.fit_intercept)
