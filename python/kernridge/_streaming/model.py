"""From the weights of features to the model that predicts."""

import numpy as np

from .._model.expansion import Expansion
from .._model.fitted import FittedModel
from .._model.posterior import FLAT_PRIOR
from .basis import pack
from .featurizer import Featurizer
from .posterior import FeaturePosterior
from .sums import Fit


def fitted_model(featurizer: Featurizer, found: Fit, fit_intercept: bool) -> FittedModel:
    basis, scale, sums = featurizer.basis, featurizer.y_scale, found.sums
    dual = basis.coefficients(found.beta[:-1]) * scale
    intercept, primal = found.beta[-1] * scale + featurizer.y_origin, None
    if basis.kernel.name == "linear":
        primal = np.asarray(basis.points.T @ dual)
        intercept -= 0 if basis.origin is None else basis.origin @ primal
    alphas = np.maximum(found.alphas, FLAT_PRIOR)
    with np.errstate(over="ignore"):
        amplitude = found.objective * scale**2 / max(1, sums.rows - fit_intercept) / alphas
    triangles = [pack(gram) for gram in sums.grams]
    posterior = FeaturePosterior(
        alphas, amplitude, basis, triangles, sums.rows, sums.missed_variance, fit_intercept
    )
    expansion = Expansion(basis.points, dual, intercept, primal)
    return FittedModel(basis.kernel, expansion, posterior, rows=basis.rows)
