"""Reads a further batch for an exact model, and joins it to the rows that the model holds."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.frames import is_float32
from .._data.points import stored_like
from .._data.rows import Rows, concatenate
from .._data.validation import (
    TrainingData,
    as_points,
    as_targets,
    as_weights,
    match_features,
    target_table,
    weight_table,
)
from .._exact.posterior import ExactPosterior
from .._model.fitted import FittedModel
from .._runtime.types import Data
from ..families._arguments import Observed
from ..kernels import Kernel
from ..kernels._arguments import kernel_name, kernel_of
from ..kernels._mapped import Mapped
from ..kernels._settled import SettledKernel


def with_more_rows(
    estimator: Any, X: Data, y: Data, sample_weight: Data
) -> tuple[SettledKernel, TrainingData]:
    """All the rows so far, and the model's kernel with any levels that the batch has brought."""
    model, table = estimator._fitted, match_features(estimator, X)
    kernel, earlier = model.kernel, _rows_of(model)
    _require_same_kernel(estimator, kernel, earlier)
    if kernel.columns is None:
        encoded = as_points("X", table)
    else:
        columns = kernel.columns.extended(table)
        kernel = kernel if columns == kernel.columns else replace(kernel, columns=columns)
        encoded = columns.encode(table)
    count, y_table = table.shape[0], target_table(y, table.shape[0])
    targets = as_targets(y_table, whole=True)
    if targets.shape[1] != model.targets:
        raise ValueError(
            f"y has {targets.shape[1]} targets, but the model has {model.targets}. Give every "
            "batch the same targets, or call fit to start again."
        )
    weights = as_weights(weight_table(sample_weight, count))
    rows = concatenate([earlier, Rows(stored_like(encoded, earlier.X), targets, weights)])
    float32 = model.float32 and is_float32(table) and is_float32(y_table)
    return kernel, TrainingData(rows.X, rows.y, rows.weights, model.flat, float32, kernel.columns)


def observed_in(model: FittedModel) -> Observed:
    posterior = model.posterior
    assert isinstance(posterior, ExactPosterior)
    assert posterior.y is not None
    return model.observed or Observed(
        posterior.y, posterior.weights, np.zeros((len(posterior.y), 1))
    )


def _rows_of(model: FittedModel) -> Rows:
    observed = observed_in(model)
    return Rows(model.encoded_rows, observed.y, observed.weights)


def _require_same_kernel(estimator: Any, kernel: SettledKernel, rows: Rows) -> None:
    """A change by `set_params` must not be passed over in silence."""
    name = kernel_name(estimator.kernel)
    if isinstance(estimator.gamma, str) and name not in ("expression", "callable"):
        same = name == kernel.name  # its width came from the first rows
    else:
        now = kernel_of(estimator, rows.X, rows.weights, estimator.gamma, kernel.columns)
        if now.function and kernel.function:  # two functions cannot be compared
            same = np.array_equal(now.expression.theta, kernel.expression.theta)
        else:
            same = _without_origins(now.expression) == _without_origins(kernel.expression)
    if not same:
        raise ValueError(
            "The kernel's arguments have changed since the model was fitted, and partial_fit keeps "
            "the kernel. Set them back, or call fit on all the rows."
        )


def _without_origins(expression: Kernel) -> Kernel:
    """A map's origin may have been settled on the first rows."""
    bare = copy.deepcopy(expression)
    for kernel in bare._walk():
        if isinstance(kernel, Mapped):
            kernel.origin = None
    return bare
