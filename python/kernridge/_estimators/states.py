"""What a model file holds for each estimator. docs/model-files.md describes it."""

import copy
import re
from typing import Any

import numpy as np
from sklearn import config_context

from .._files.assessment_records import ASSESSMENT
from .._files.classifiers import LABEL_CODE, LINKS
from .._files.fields import Array, Each, Either, Field, Plain, Reading, Record
from .._files.records import (
    ANY_EXACT_POSTERIOR,
    COUNT,
    FINITE,
    NUMBER,
    PER_TARGET,
    TEXT,
    TUNING_ROWS,
    TunedModel,
    fitted_model,
)
from .._files.streaming_records import STREAMING, STREAMING_ATTRIBUTES
from .._files.values import Encoder, decode
from ..kernels import Kernel
from .classifier import KernelRidgeClassifier
from .classifier_cv import KernelRidgeClassifierCV
from .kernel_pca import KernelPCA
from .kernel_ridge import KernelRidge
from .kernel_ridge_cv import KernelRidgeCV
from .nystroem import NystroemRidge
from .random_features import RandomFeatureRidge
from .svr import SVR

_LABELS = Either(Each(Plain(int)))


class Model(Field):
    """An estimator of any class in STATES, with its arguments and its fitted state."""

    def __init__(self, only: type | None = None, *, own_sizes: bool = False) -> None:
        self._only, self._own_sizes = only, own_sizes

    def write(self, value: Any, encoder: Encoder) -> Any:
        arguments = {}
        for name, argument in value.get_params(deep=False).items():
            try:
                arguments[name] = encoder.encode(argument)
            except TypeError as error:
                raise TypeError(
                    f"The argument {name} cannot be saved: {error}. The fitted model no longer "
                    f"needs it, so call set_params({name}=None) and save again."
                ) from None
        if isinstance(value, KernelRidgeCV):
            with value._progress():
                value._assessment = value._assessment.for_a_file(value._fitted)
        if isinstance(value, NystroemRidge | RandomFeatureRidge):
            with value._progress():
                value = copy.copy(value)
                vars(value).update(value._without_sample())
        return {
            "estimator": type(value).__name__,
            "arguments": arguments,
            "n_features": int(value.n_features_in_),
            "feature_names": encoder.encode(getattr(value, "feature_names_in_", None)),
            "integer_labels": value._integer_labels,
            "output": getattr(value, "_sklearn_output_config", {}).get("transform"),
            "requests": _metadata_requests(value),
            "state": _state(type(value)).write(value, encoder),
        }

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        kind = {cls.__name__: cls for cls in STATES if self._only in (None, cls)}[
            stored["estimator"]
        ]
        reading = Reading(reading.archive) if self._own_sizes else reading
        model = kind(**decode({"dict": stored["arguments"]}, reading.archive))
        model.n_features_in_ = COUNT.read(stored["n_features"], reading, f"{where}.n_features")
        reading.agree(where, "features", model.n_features_in_)
        if stored["feature_names"] is not None:
            names = Array("features", kind="O")
            model.feature_names_in_ = names.read(
                stored["feature_names"], reading, f"{where}.feature_names"
            )
        model._integer_labels = _LABELS.read(stored["integer_labels"], reading, f"{where}.labels")
        if stored["output"] is not None:
            model.set_output(transform=stored["output"])
        with config_context(enable_metadata_routing=True):
            for method, requests in stored["requests"].items():
                getattr(model, f"set_{method}_request")(**requests)
        vars(model).update(_state(kind).read(stored["state"], reading, where))
        if kind is SVR:
            _check_support(model, reading)
        return model


def _metadata_requests(model: Any) -> dict[str, dict[str, bool | str]]:
    """What `set_fit_request` and its kin were told, for each method."""
    routing = model.get_metadata_routing()
    setters = (re.fullmatch("set_(.+)_request", name) for name in dir(model))
    asked = {found[1]: getattr(routing, found[1]).requests for found in setters if found}
    return {
        method: {name: alias for name, alias in requests.items() if alias is not None}
        for method, requests in asked.items()
        if any(alias is not None for alias in requests.values())
    }


def _check_support(model: SVR, reading: Reading) -> None:
    if not model._model.kernel.is_precomputed:
        reading.agree("the support", "points", len(model.support_))
    elif not np.isin(model.support_, np.arange(model.n_features_in_)).all():
        raise ValueError("its support lies outside its training rows")


_FUNCTION: dict[str, Field] = {"fitted": fitted_model()}
_EXACT: dict[str, Field] = {"fitted": fitted_model(ANY_EXACT_POSTERIOR)}
_SOLVED: dict[str, Field] = {"solver_": TEXT, "n_iter_": COUNT}

STATES: dict[type, dict[str, Field]] = {
    KernelRidge: _EXACT | _SOLVED | {"residual_": NUMBER, "numerical_error_": NUMBER},
    KernelRidgeCV: {
        "fitted": TunedModel(),
        "assessment": ASSESSMENT,
        "tuning_rows": TUNING_ROWS,
        "y_units": Array("tuned targets"),
        "best_estimator_": Model(KernelRidge, own_sizes=True),
        "label": TEXT,
        "searched_rows": COUNT,
        "kernel_": Plain(str | Kernel),
        "alpha_": Either(PER_TARGET, float),
        "length_scale_": Either(Array("features", finite=False), float | None),
        "gamma_": Plain(float | None),
        "degree_": FINITE,
        "cv_results_": Plain(dict),
    },
    KernelRidgeClassifier: _SOLVED | {"regressor_": Model(KernelRidge), "labels": LABEL_CODE},
    KernelRidgeClassifierCV: {
        "regressor_": Model(KernelRidgeCV),
        "labels": LABEL_CODE,
        "links": LINKS,
        "best_score_": NUMBER,
    },
    NystroemRidge: _SOLVED | STREAMING,
    RandomFeatureRidge: _SOLVED | STREAMING,
    KernelPCA: _FUNCTION
    | {
        "eigenvalues_": PER_TARGET,
        "eigenvectors_": Array("points", "targets"),
        "gamma_": FINITE,
        "inverse": Either(Model(KernelRidge, own_sizes=True)),
    },
    SVR: _FUNCTION
    | {
        "support_": Array("support vectors", kind="i"),
        "n_support_": Array("classes", kind="i"),
        "n_iter_": COUNT,
        "fit_status_": COUNT,
        "training_rows": Plain(int | None),
    },
}

_ATTRIBUTES = STREAMING_ATTRIBUTES | {
    "assessment": "_assessment",
    "fitted": "_fitted",
    "inverse": "_inverse",
    "kernel_": "_kernel",
    "label": "_label",
    "searched_rows": "_searched_rows",
    "labels": "_code",
    "links": "_links",
    "training_rows": "_training_rows",
    "tuning_rows": "_tuning_rows",
    "y_units": "_y_units",
}


def _state(estimator: type) -> Record:
    return Record(dict, STATES[estimator], attributes=_ATTRIBUTES)
