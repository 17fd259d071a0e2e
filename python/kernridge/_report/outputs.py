"""What a model of several outputs says of each, in its own units."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._data.cells import LevelPlaces
from .._data.points import dense
from .._model.fitted import FittedModel
from .._model.inference import effects_with_errors, variance_components
from .._model.stack import NOISE, OUTPUT, StackedModel
from .._runtime.types import Floats
from ..kernels import Coregional, Kernel, Sum
from ..kernels._settled import SettledKernel
from .readers import figure
from .summary import lengths_by_column

# A linear kernel's variance differs from row to row, and this many give its mean to a tenth.
_AVERAGED_ROWS = 200


def _some_rows(model: FittedModel) -> Floats:
    rows = model.encoded_rows
    return np.array(dense(rows[:: rows.shape[0] // _AVERAGED_ROWS + 1]))


def _between_levels(kernel: SettledKernel, X: Floats, place: int, codes: Any) -> Floats:
    rows = X.repeat(len(codes), axis=0)
    rows[:, place] = np.tile(np.array(codes, float), len(X))
    each = np.split(kernel.points("X", rows), len(X))
    return np.asarray(np.mean([kernel.matrix(own, own) for own in each], axis=0))


def _between_outputs(model: StackedModel, kernel: SettledKernel, noise: float) -> Floats:
    X, units = _some_rows(model), model.units
    X[:, NOISE] = noise
    between = _between_levels(kernel, X, OUTPUT, range(len(units)))
    return np.asarray(model.finite_posterior.amplitude * np.outer(units, units) * between)


def output_covariance(model: FittedModel) -> Floats:
    """The prior's, at the same inputs and on average over the training rows."""
    kernel, amplitude = model.kernel, model.finite_posterior.amplitude
    if isinstance(model, StackedModel):
        return _between_outputs(model, kernel, 0.0)
    if kernel.is_precomputed:
        raise AttributeError("output_covariance_ needs the kernel, and this one was precomputed.")
    X, found = _some_rows(model), _with_levels(kernel.expression)
    if not found or model.targets > 1:
        return np.diag(amplitude * kernel.diagonal(kernel.points("X", X)).mean())
    place = int(np.argmax(replace(kernel, expression=found[0]).used))
    known = kernel.columns.items[place].levels if kernel.columns else ()
    codes = LevelPlaces(known).of(found[0].levels) if known else found[0].levels
    terms = [term for term in kernel.expression.terms if _with_levels(term)]
    held = replace(kernel, expression=Sum(*terms) if len(terms) > 1 else terms[0])
    return np.asarray(amplitude * _between_levels(held, X, place, codes))


def _with_levels(kernel: Kernel) -> list[Coregional]:
    return [own for own in kernel._walk() if isinstance(own, Coregional) and own._has_map]


def means_of_outputs(model: StackedModel) -> dict[str, tuple[Floats, Floats]]:
    if not model.effects:
        return {}
    errors = np.concatenate([own for _, own in effects_with_errors(model.long, False).values()])
    return {"intercept": (model.intercept, model.units * errors)}


def variances_of_outputs(model: StackedModel) -> dict[str, Floats]:
    *terms, (_, noise) = variance_components(model.long, model.kernel).items()
    each = (_between_outputs(model, own, 1.0).diagonal().copy() for own in model.kernel.of_terms())
    found = {name: own for (name, _), own in zip(terms, each, strict=True)}
    return found | {"noise": noise * model.units**2}


def log_jacobian(model: StackedModel) -> float:
    """From the long table's likelihood to that of y. Each mean has used up one value."""
    counts = np.bincount(dense(model.encoded_rows)[:, OUTPUT].astype(np.intp))
    return -float((counts - bool(model.effects)) @ np.log(model.units))


def lengths_of_outputs(model: Any) -> dict[Any, float]:
    names = [*getattr(model, "feature_names_in_", range(model.n_features_in_)), *[None] * -OUTPUT]
    long = SimpleNamespace(_model=model._model.long, length_scale_=None)
    long.feature_names_in_, long.n_features_in_ = names, len(names)
    return lengths_by_column(long)


def summary_of_outputs(model: Any, label: str) -> str:
    fitted, covariance = model._model, model.output_covariance_
    spreads = np.sqrt(covariance.diagonal()) + np.finfo(float).tiny
    names = [str(own) for own in fitted.names]
    counts = np.bincount(dense(fitted.encoded_rows)[:, OUTPUT].astype(np.intp))
    table = [["output", "values", "expected error", *names]]
    for name, count, score, row in zip(
        names, counts, model.target_scores_, covariance / spreads / spreads[:, None], strict=True
    ):
        table.append([name, f"{count:,}", figure(np.sqrt(-score)), *(f"{v:.2f}" for v in row)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in table]
    told = "The errors are root mean squares, and the last columns are the outputs' correlations."
    return "\n".join([f"Model: {label}.", told, "", *lines])
