"""The restricted log likelihood of an exact model."""

import numpy as np

from .._model.fitted import FittedModel
from .._runtime.types import Floats
from ..families import BoxCox
from .posterior import ExactPosterior


def log_likelihood(model: FittedModel) -> Floats:
    """For each target, with the intercept and the effects integrated out, as lme4 and nlme have it.

    An iterated family's is Laplace's: that of its working targets, with their own density at the
    mode exchanged for that of y.
    """
    posterior, effects, family = model.finite_posterior, model.effects, model.family
    if (known := posterior.log_likelihood()) is not None:
        return known
    assert isinstance(posterior, ExactPosterior)
    counted, volumes = posterior.weights > 0, np.empty(model.targets)
    for place, alpha in enumerate(np.unique(posterior.alphas).tolist()):
        volume = posterior.log_determinant(alpha)
        if effects:
            kriged = effects.kriged[place]
            volume -= 2 * np.linalg.slogdet(kriged.whitening @ kriged.root)[1]
        volumes[posterior.alphas == alpha] = volume
    free = posterior.options.fit_intercept + (len(effects.basis) if effects else 0)
    freedom, amplitude = max(1, np.count_nonzero(counted) - free), posterior.amplitude
    with np.errstate(divide="ignore"):
        height = freedom * np.log(2 * np.pi * amplitude) + volumes
    if model.observed is None or not (family._has_link or family._is_iterated):
        return np.asarray(-(height + freedom) / 2)
    observed = model.observed.take(counted)
    if isinstance(family, BoxCox):
        return np.asarray(family._log_jacobian(observed.y).sum() - (height + freedom) / 2)
    assert posterior.y is not None
    ridge = (posterior.alphas / posterior.weights[counted])[:, None]
    dual, targets = model.expansion.dual[counted], posterior.y[counted]
    function = targets - ridge * dual
    height += (dual * function).sum() / amplitude - np.log(2 * np.pi * amplitude * ridge).sum()
    if effects:
        function = function + effects.at(model.encoded_rows[counted])
    densities = family._log_density(observed.y, function + observed.offsets)
    return np.asarray(observed.weights @ densities - height / 2)
