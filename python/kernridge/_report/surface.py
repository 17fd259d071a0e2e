"""The held-out error on a grid around a search's choice."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.progress import Progress, track
from .._runtime.threads import serial_blas
from .._runtime.types import Floats
from .._search.objectives.exact import Exact
from .._search.request import Request
from .._search.table import Table
from ..kernels import Kernel, RationalQuadratic
from ..kernels._arguments import RADIAL, named
from ..kernels._stationary import Radial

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
    kernel, name = model._model.kernel.expression, model._model.kernel.name
    if model.gamma_ is not None:
        results = model.cv_results_
        gammas = np.unique(results["gamma"][np.array(results["kernel"]) == name])
        shape = [kernel.alpha] if isinstance(kernel, RationalQuadratic) else []
        kernels = [named(name, gamma, model.degree_, model.coef0, *shape) for gamma in gammas]
        if name not in RADIAL:
            return kernels, gammas, model.gamma_, "gamma"
        lengths = np.array([own.get_params()["length_scale"] for own in kernels[::-1]])
        return kernels[::-1], lengths, model.length_scale_, "length scale"
    if not any(isinstance(own, Radial) for own in kernel._walk()):
        return [kernel], np.ones(1), 1.0, ""
    kernels = [kernel._widened(multiple) for multiple in _LENGTH_MULTIPLES]
    lengths = np.zeros(0) if model.length_scale_ is None else model.length_scale_
    varying = np.flatnonzero(np.isfinite(lengths))
    if len(varying) != 1:
        return kernels, _LENGTH_MULTIPLES, 1.0, "length scales, as a multiple of those chosen"
    names, length = getattr(model, "feature_names_in_", None), float(lengths[varying[0]])
    label = "length scale" if names is None else f"length scale of {names[varying[0]]}"
    return kernels, length * _LENGTH_MULTIPLES, length, label


def validation_surface(model: Any) -> Surface:
    settled, results = model._model.kernel, model.cv_results_
    if model._model.expansion.slopes:
        raise ValueError(
            "plot_validation scores values alone, and this model was fitted to gradients too. "
            "cv_results_ has what the search scored."
        )
    if settled.name == "precomputed":  # the matrix is not kept, and every alpha was scored
        most = results["n_rows"] == results["n_rows"].max()
        alphas, firsts = np.unique(results["alpha"][most], return_index=True)
        errors = np.sqrt(results["mean_squared_error"][most][firsts])
        return Surface(np.ones(1), alphas, errors[None], 1.0, "")
    kernels, widths, chosen_width, label = _across_widths(model)
    if model.alphas is not None:
        alphas = np.unique(results["alpha"])
    else:
        ends = (
            np.min(model.alpha_) * _ALPHA_MULTIPLES[0],
            np.max(model.alpha_) * _ALPHA_MULTIPLES[-1],
        )
        alphas = np.geomspace(*ends, len(_ALPHA_MULTIPLES))
    fit_intercept = model._posterior.options.fit_intercept
    table = Table(model._tuning_rows, settled.columns)
    basis = model._model.effects.basis if model._model.effects else None
    request = Request(alphas=alphas.tolist(), fit_intercept=fit_intercept, basis=basis)
    objective, squared = Exact(table, [np.arange(len(table.rows))], request), []
    with Progress(), serial_blas():
        for kernel in track(kernels, "scoring"):
            each = objective.sweep(objective.reader(kernel)(None), alphas.tolist())
            squared.append(
                [np.mean(e.score.error * model._y_units**2) if e else np.nan for e in each]
            )
    return Surface(widths, alphas, np.sqrt(squared), chosen_width, label)
