"""The held-out error on a grid around a search's choice."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.progress import Progress, track
from .._runtime.threads import serial_blas
from .._runtime.types import Floats
from ..kernels._arguments import RADIAL, named
from ..kernels._settled import Kernel
from .scoring import Scorer
from .space import IGNORED
from .trials import length_scale, with_lengths

_LENGTH_MULTIPLES = np.geomspace(1 / 8, 8, 9)
_ALPHA_MULTIPLES = np.geomspace(1e-3, 1e3, 9)


@dataclass(frozen=True)
class Surface:
    widths: Floats
    alphas: Floats
    errors: Floats  # widths × alphas, in units of y, and NaN where a fit is ill-conditioned
    chosen_width: float
    width_label: str


def _across_widths(model: Any) -> tuple[list[Kernel], Floats, float, str]:
    kernel: Kernel = model._model.kernel
    if model.gamma_ is not None:
        results = model.cv_results_
        gammas = np.unique(results["gamma"][np.array(results["kernel"]) == kernel.name])
        arguments = getattr(kernel.expression, "degree", 3), model.coef0
        shape = [kernel.expression.alpha] if hasattr(kernel.expression, "alpha") else []
        kernels = [Kernel(named(kernel.name, g, *arguments, *shape), kernel.width) for g in gammas]
        if kernel.name not in RADIAL:
            return kernels, gammas, model.gamma_, "gamma"
        kernels = kernels[::-1]
        lengths = np.array([length_scale(own) for own in kernels])
        return kernels, lengths, model.length_scale_, "length scale"
    if model.length_scale_ is None:
        return [kernel], np.ones(1), 1.0, ""
    lengths = model.length_scale_
    kernels = [with_lengths(kernel, m * lengths) for m in _LENGTH_MULTIPLES]
    varying = np.flatnonzero(lengths < IGNORED / 2)
    if len(varying) != 1:
        return kernels, _LENGTH_MULTIPLES, 1.0, "length scales, as a multiple of those chosen"
    names, length = getattr(model, "feature_names_in_", None), float(lengths[varying[0]])
    label = "length scale" if names is None else f"length scale of {names[varying[0]]}"
    return kernels, length * _LENGTH_MULTIPLES, length, label


def validation_surface(model: Any) -> Surface:
    kernels, widths, chosen_width, label = _across_widths(model)
    if model.alphas is not None:
        alphas = np.unique(model.cv_results_["alpha"])
    else:
        ends = (
            np.min(model.alpha_) * _ALPHA_MULTIPLES[0],
            np.max(model.alpha_) * _ALPHA_MULTIPLES[-1],
        )
        alphas = np.geomspace(*ends, len(_ALPHA_MULTIPLES))
    scorer = Scorer(model._tuning_rows, model._posterior.options.fit_intercept)
    with Progress(), serial_blas():
        scores = [scorer.sweep(kernel, alphas.tolist()) for kernel in track(kernels, "scoring")]
    squared = [
        [np.mean(s.error * model._y_units**2) if s else np.nan for s in row] for row in scores
    ]
    return Surface(widths, alphas, np.sqrt(squared), chosen_width, label)
