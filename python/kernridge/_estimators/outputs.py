"""Reads the argument `outputs`, and fits a Y with gaps or correlated columns as one long table."""

import copy
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.stats import gmean

from .._assessment.outputs import assess_outputs
from .._assessment.record import doubt
from .._data import parameters as check
from .._data.columns import Columns
from .._data.frames import as_table, column_names, describe_columns
from .._data.stand_ins import StandIns
from .._data.validation import TrainingData
from .._model.stack import OUTPUT, StackedModel
from .._runtime.threads import serial_blas
from .._runtime.types import Data
from .._search.outputs import Stacked, tune_outputs
from .._search.request import Request
from .._search.settings import MOST_OUTPUTS
from ..families import Family, Gaussian
from .kernel_ridge import KernelRidge


def is_stacked(estimator: Any, data: TrainingData) -> bool:
    asked = check.choice("outputs", estimator.outputs, ("auto", "independent", "correlated"))
    return data.y.shape[1] > 1 and (asked == "correlated" or bool(np.isnan(data.y).any()))


def _require_support(data: TrainingData, y: Data, request: Request, family: Family | None) -> None:
    if len(empty := np.flatnonzero(np.isnan(data.y[data.weights > 0]).all(axis=0))):
        raise ValueError(
            f"There are no values in {describe_columns('y', y, empty.tolist())}, in any row that "
            "has weight, so nothing can be learnt of it. Leave it out of y."
        )
    for is_refused, what, cure in (
        (family not in (None, Gaussian()), "family or exposure", "Transform y first"),
        (request.basis is not None, "fixed_effects", "Add a Linear term to the kernel"),
        (request.is_precomputed, "precomputed kernel", "Pass the table and a kernel"),
        (
            data.y.shape[1] > MOST_OUTPUTS,
            f"more than {MOST_OUTPUTS} columns",
            "Fit related columns together",
        ),
    ):
        if is_refused:
            raise ValueError(
                f"A y with NaN or with correlated outputs takes no {what}. {cure}, or fit each "
                "output by itself on the rows that have it."
            )


def fit_outputs(
    estimator: Any,
    data: TrainingData,
    y: Data,
    request: Request,
    family: Family | None,
    groups: Data,
) -> None:
    """Gives a `KernelRidgeCV` all its fitted attributes."""
    _require_support(data, y := as_table("y", y), request, family)
    names: Any = column_names(y) or []
    names = names if len(set(names)) == data.y.shape[1] else [*range(data.y.shape[1])]
    inputs = vars(estimator).get("feature_names_in_", [None] * data.X.shape[1])
    columns, correlated = (
        data.columns or Columns.of_numbers(inputs),
        estimator.outputs != "independent",
    )
    with serial_blas():
        found = tune_outputs(
            data, columns, names, request, groups, estimator.cv, correlated=correlated
        )
    tuned, best = found.tuned, _long_estimator(estimator, found, data.float32)
    posterior = replace(best._posterior, amplitude=best._posterior.amplitude * doubt(tuned))
    model = replace(best._fitted, posterior=posterior, flat=False)
    if estimator._takes_gaps:
        stand_ins = StandIns.among(model.encoded_rows, found.long.weights, model.kernel.ordered)
        model = replace(model, stand_ins=stand_ins)
    units, sample = found.spreads * found.noises, tuned.sample
    own = found.noises[sample.X[:, OUTPUT, None].astype(np.intp)]
    vars(estimator).update(
        best_estimator_=best,
        alpha_=found.alpha,
        length_scale_=None,
        gamma_=None,
        degree_=float(request.degrees[0]),
        cv_results_=tuned.results,
        _kernel=found.kernel,
        _label=found.words,
        _fitted=StackedModel.of(model, found.origin, units),
        _assessment=assess_outputs(
            found, float(posterior.amplitude[0]), data.y.shape if estimator.cv is None else None
        ),
        _tuning_rows=replace(sample, y=(tuned.y_origin + tuned.y_units * sample.y) / own),
        _y_units=np.array([gmean(units)]),
        _searched_rows=0,  # which rules out a warm start
    )


def _long_estimator(estimator: Any, found: Stacked, float32: bool) -> KernelRidge:
    long, names = found.long, [own.name for own in found.columns.items]
    y = long.y / found.noises[long.X[:, OUTPUT, None].astype(np.intp)]
    reader = SimpleNamespace(n_features_in_=len(names), _integer_labels=None)
    if None not in names:
        reader.feature_names_in_ = np.array(names, object)
    return KernelRidge(
        found.alpha,
        kernel=copy.deepcopy(found.kernel),
        fixed_effects=[len(names) + OUTPUT] if estimator.fit_intercept else None,
        memory_limit=estimator.memory_limit,
        error_bars=estimator.error_bars,
        verbose=estimator.verbose,
    )._fit_rows(TrainingData(long.X, y, long.weights, True, float32, found.columns), reader)
