"""What a model says of its own parts: effects, terms and variances, each with its uncertainty."""

import math
from collections import Counter
from typing import Any

import numpy as np

from .._data.points import dense
from .._runtime.memory import row_slices
from .._runtime.progress import track
from .._runtime.types import Data, Floats
from ..kernels import Constant, Kernel, Linear, Product, Sum
from ..kernels._derived import column_list, source_of
from ..kernels._settled import SettledKernel
from ..kernels._waves import Waves
from .fitted import FittedModel

# An exact model solves anew for each block of rows, so a block should be worth a factor.
_LEAST_ROWS = 1000


def effects_with_errors(model: FittedModel, intercept: bool) -> dict[str, tuple[Floats, Floats]]:
    """The estimate and the standard error of each, for every target."""
    posterior, effects = model.finite_posterior, model.effects
    names = ["intercept", *(effects.basis.names if effects else [])]
    estimates = np.vstack([model.expansion.intercept, *([effects.coefficients] if effects else [])])
    variances = np.zeros(estimates.shape)
    for place, alpha in enumerate(np.unique(posterior.alphas).tolist()):
        own = np.zeros(len(names))
        own[0] = posterior.intercept_variance(alpha) if intercept else 0
        if effects:
            kriged = effects.kriged[place]
            own += (
                (np.vstack([kriged.expansion.intercept, kriged.whitening]) @ kriged.root) ** 2
            ).sum(1)
        variances[:, posterior.alphas == alpha] = own[:, None]
    errors = np.sqrt(variances * posterior.amplitude)
    return dict(list(zip(names, zip(estimates, errors, strict=True), strict=True))[not intercept :])


def term_variances(model: FittedModel, table: Data, *, centred: bool = False) -> Floats:
    """In the shape of `FittedModel.terms`. A term that is `centred` has its mean over these rows
    taken away, and with it the doubt about its level."""
    posterior, count = model.finite_posterior, model.expansion.dual.shape[0]
    X, kernels = model.filled(table), model.kernel.of_terms()
    own = model.encoded_rows
    waves = model.kernel.expression if isinstance(model.kernel.expression, Waves) else None
    terms = len(waves.counts) if waves and waves.counts else max(len(kernels), 1)
    blocks = list(row_slices(X.shape[0], 4 * count, _LEAST_ROWS))

    def variances(term: int, alpha: float) -> Floats:
        kernel = model.kernel if len(kernels) < 2 else kernels[term]
        new = kernel.points("X", X)
        old = model.expansion.points if len(kernels) < 2 else kernel.points("X", own)
        prior, mean = np.zeros(X.shape[0]) if waves else kernel.diagonal(new), 0.0
        if centred:
            mean = sum(kernel.matrix(new[rows], old).sum(axis=0) for rows in blocks) / len(prior)
        if centred and not waves:
            with_mean = kernel.matrix(new, new).mean(axis=1)
            prior = prior - 2 * with_mean + with_mean.mean()
        found = np.empty(len(prior))
        for rows in track(blocks, "solving"):
            cross = np.ascontiguousarray((kernel.matrix(new[rows], old) - mean).T)
            if waves and waves.counts:
                cross *= (np.arange(terms).repeat(waves.counts) == term)[:, None]
            found[rows] = posterior.variance_of(alpha, cross, prior[rows], 0.0)
        return found

    result = np.zeros((X.shape[0], terms + bool(model.effects), model.targets))
    for alpha in np.unique(posterior.alphas).tolist():
        each = np.zeros(result.shape[:2])
        for term in range(terms):
            each[:, term] = variances(term, alpha)
        if model.effects:
            shortfall, root = model.shortfall(alpha)
            missed = shortfall.terms(table) @ root
            each += ((missed - centred * missed.mean(axis=0)) ** 2).sum(axis=-1)
        result[..., posterior.alphas == alpha] = np.maximum(each, 0)[..., None]
    return result * posterior.amplitude


def variance_given_diagonal(model: FittedModel, table: Data, diagonal: Floats) -> Floats:
    """For a precomputed kernel: rows × targets."""
    posterior, cross = model.finite_posterior, dense(model.points(table))
    result = np.empty((len(cross), model.targets))
    for alpha in np.unique(posterior.alphas).tolist():
        for rows in row_slices(len(cross), 4 * cross.shape[1], _LEAST_ROWS):
            own = posterior.variance_of(alpha, cross[rows].T.copy(), diagonal[rows], 1.0)
            result[rows, posterior.alphas == alpha] = np.maximum(own, 0)[:, None]
    return result * posterior.amplitude


def variance_components(model: FittedModel, kernel: SettledKernel) -> dict[str, Floats]:
    """`kernel` is the one that the model has, or stands for."""
    posterior, found, repeats = model.finite_posterior, {}, Counter[str]()
    for term in kernel.expression.terms:
        words = in_words(term)
        repeats[words] += 1
        name = words if repeats[words] == 1 else f"{words} ({repeats[words]})"
        found[name] = _factor(term) * posterior.amplitude
    return found | {"noise": posterior.alphas * posterior.amplitude}


def _factor(term: Kernel) -> float:
    """Its variance, in which a kernel whose size differs from row to row counts as one."""
    if isinstance(term, Product):
        return math.prod(map(_factor, term.kernels))
    return 1.0 if term._variance is None else term._variance


def in_words(term: Kernel, most: float = math.inf) -> str:
    """Beyond the `most` columns, it gives only their number."""
    if isinstance(term, Product) and not all(isinstance(own, Constant) for own in term.kernels):
        factors = [own for own in term.kernels if not isinstance(own, Constant)]
        each = ((in_words(own, most), isinstance(own, Sum)) for own in factors)
        return " × ".join(f"({words})" if is_sum else words for words, is_sum in each)
    listed: list[Any] = [c for own in term._walk() for c in column_list(own.columns) or []]
    sources = [source_of(c) for own in listed for c in getattr(own, "inputs", [own])]
    names = [f"x{own}" if isinstance(own, int) else own for own in sources]
    words = "linear" if isinstance(term, Linear) else term._words
    names = list(dict.fromkeys(names))
    named = ", ".join(names) if len(names) <= most else f"{len(names)} columns"
    return f"{words} of {named}" if names else words
