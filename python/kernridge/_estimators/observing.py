"""Reads the arguments `family`, `fixed_effects` and `exposure`, alike for every regressor."""

from typing import Any

import numpy as np

from .._data.columns import Columns
from .._data.frames import as_table, is_lazy
from .._data.rows import Rows
from .._data.source import Source
from .._data.validation import as_targets, as_weights, weight_table
from .._model.effects import MeanBasis
from .._model.solution import SolverOptions
from .._runtime.types import Data
from ..families import Family
from ..families._arguments import Observed, log_exposure
from .lazy import in_memory, source_of


def observed_of(rows: Rows, family: Family, y: Data, exposure: Data) -> Observed:
    """`y` is as it was given, for its labels."""
    offsets = log_exposure(exposure, len(rows), family)
    return Observed(rows.y, rows.weights, offsets).checked(family, y)


def basis_of(estimator: Any, rows: Rows, columns: Columns | None) -> MeanBasis | None:
    if (asked := estimator.fixed_effects) is None:
        return None
    if isinstance(estimator.kernel, str) and estimator.kernel == "precomputed":
        raise ValueError(
            "fixed_effects names columns of X, and a precomputed kernel has none. Pass the table, "
            "with a kernel object that reads its other columns."
        )
    names = vars(estimator).get("feature_names_in_", [None] * rows.X.shape[1])
    columns = columns or Columns.of_numbers(names)
    return MeanBasis.of(asked, rows.X, rows.weights, columns, estimator.fit_intercept)


def source_for(
    family: Family, X: Data, y: Data, sample_weight: Data, exposure: Data, options: SolverOptions
) -> tuple[Source, bool]:
    """Rows in which counts have the logarithm of their exposure beside them, and whether y is
    one-dimensional. Counts are gathered for that."""
    source = source_of(X, y, sample_weight, options.memory_limit)
    if exposure is None and not family._counts and (is_lazy(y) or is_lazy(sample_weight)):
        return source, source.flat
    tables = {"y": y, "sample_weight": sample_weight, "exposure": exposure}
    _, y, weights, exposure = in_memory(X=X, **tables, on_X=_no_columns)
    y = as_table("y", y)
    weights = as_weights(weight_table(weights, y.shape[0]))
    observed = observed_of(
        Rows(np.empty((len(weights), 0)), as_targets(y, whole=True), weights), family, y, exposure
    )
    if not family._counts:
        return source, source.flat
    paired = np.hstack([observed.y, observed.offsets])
    return source_of(X, paired, weights, options.memory_limit), source.flat


def _no_columns(X: Data) -> Data:
    return np.empty((as_table("X", X).shape[0], 0))
