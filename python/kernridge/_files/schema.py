"""What a file of the current version holds for each estimator. docs/model-files.md describes it.

Any change here is a new format version, and needs a migration from the last.
"""

import math
from typing import Any

import numpy as np

from .._expansion import Expansion
from .._kernel_pca import KernelPCA
from .._kernel_ridge import KernelRidge
from .._kernel_ridge_cv import KernelRidgeCV
from .._kernels import Kernel
from .._nystroem import NystroemRidge
from .._posterior import ExactPosterior
from .._random_features import RandomFeatureRidge
from .._solution import SolverOptions
from .._streaming.basis import Basis
from .._streaming.passes import Design
from .._streaming.posterior import FeaturePosterior
from .._streaming.source import Block
from .._svr import SVR
from .._tuning.calibration import Calibration
from .._tuning.rows import Rows
from .fields import Array, Each, Either, Field, Plain, Points, Reading, Record
from .values import Encoder, decode

VERSION = 1

FLAG, TEXT, NUMBER = Plain(bool), Plain(str), Plain(float)
FINITE, COUNT = Plain(float, math.isfinite), Plain(int, lambda count: count >= 0)
PER_TARGET = Array("targets")


def _check_kernel(kernel: Kernel, reading: Reading) -> None:
    features = reading.sizes["features"]
    kernel.native  # noqa: B018 - refuses a name that the core does not know
    if (kernel.name == "fourier") != (kernel.origin is not None):
        raise ValueError("its kernel's origin does not go with its name")
    coordinates = {"precomputed": 0, "fourier": features + 1}.get(kernel.name, features)
    reading.agree("the kernel", "coordinates", coordinates)
    if kernel.name == "precomputed":
        reading.agree("the kernel", "points", features)


def _check_basis(_: Basis, reading: Reading) -> None:
    points = reading.sizes["points"]
    columns = points + 1 + reading.sizes["targets"]
    reading.agree("the basis", "factor entries", points * (points + 1) // 2)
    reading.agree("the basis", "sums", columns * (columns + 1) // 2)


KERNEL = Record(
    Kernel,
    {"name": TEXT}
    | dict.fromkeys(("gamma", "degree", "coef0", "shape"), FINITE)
    | dict.fromkeys(("scales", "origin"), Either(Array("features"))),
    _check_kernel,
)
EXPANSION = Record(
    Expansion,
    {
        "points": Points(),
        "dual": Array("points", "targets"),
        "intercept": PER_TARGET,
        "primal": Either(Array("features", "targets")),
    },
)
OPTIONS = Record(
    SolverOptions,
    {
        "fit_intercept": FLAG,
        "solver": TEXT,
        "tol": FINITE,
        "max_iter": COUNT,
        "memory_limit": Plain(float | None),
    },
)
POSTERIOR: dict[str, Field] = {"alphas": PER_TARGET, "amplitude": Array("targets", finite=False)}
EXACT_POSTERIOR = Record(
    ExactPosterior,
    POSTERIOR
    | {"kernel": KERNEL, "points": Points(), "weights": Array("points"), "options": OPTIONS},
)
BASIS = Record(
    Basis,
    {"kernel": KERNEL, "points": Points(), "triangle": Either(Array("factor entries"))},
    _check_basis,
)
FEATURE_POSTERIOR = Record(
    FeaturePosterior,
    POSTERIOR
    | {
        "basis": BASIS,
        "triangles": Each(Array("sums")),
        "rows": COUNT,
        "leftover": FINITE,
        "fit_intercept": FLAG,
    },
)
CALIBRATION = Record(
    Calibration,
    {
        "ratios": Array("held-out rows", "targets"),
        "weights": Array("held-out rows"),
        "noise": PER_TARGET,
    },
)
TUNING_ROWS = Record(
    Rows,
    {
        "X": Array("tuning rows", "features"),
        "y": Array("tuning rows", "targets"),
        "weights": Array("tuning rows"),
        "groups": Either(Array("tuning rows", kind="i")),
        "splits": Either(Plain(list)),
        "ids": Array("tuning rows", kind="i"),
    },
)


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
        return {
            "estimator": type(value).__name__,
            "arguments": arguments,
            "n_features": int(value.n_features_in_),
            "feature_names": encoder.encode(getattr(value, "feature_names_in_", None)),
            "output": getattr(value, "_sklearn_output_config", {}).get("transform"),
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
        if stored["output"] is not None:
            model.set_output(transform=stored["output"])
        vars(model).update(_state(kind).read(stored["state"], reading, where))
        if getattr(model, "_flat", False):
            reading.agree(f"{where}.flat", "targets", 1)
        if kind is SVR:
            _check_support(model, reading)
        return model


def _check_support(model: SVR, reading: Reading) -> None:
    if model._kernel.name != "precomputed":
        reading.agree("the support", "points", len(model.support_))
    elif not np.isin(model.support_, np.arange(model.n_features_in_)).all():
        raise ValueError("its support lies outside its training rows")


_FUNCTION: dict[str, Field] = {"kernel": KERNEL, "expansion": EXPANSION}
_REGRESSOR = _FUNCTION | {"flat": FLAG, "float32": FLAG}
_SOLVED: dict[str, Field] = {"solver_": TEXT, "n_iter_": COUNT}
_STREAMING = (
    _REGRESSOR
    | _SOLVED
    | {
        "design": Record(
            Design, {"basis": BASIS, "level": PER_TARGET, "unit": PER_TARGET, "replicated": FLAG}
        ),
        "early_rows": Either(
            Record(
                Block,
                {
                    "X": Points("early rows", "features"),
                    "y": Array("early rows", "targets"),
                    "weights": Array("early rows"),
                },
            )
        ),
        "posterior": FEATURE_POSTERIOR,
        "alpha_": Either(PER_TARGET, float),
    }
)

STATES: dict[type, dict[str, Field]] = {
    KernelRidge: _REGRESSOR | _SOLVED | {"posterior": EXACT_POSTERIOR, "residual_": NUMBER},
    KernelRidgeCV: _REGRESSOR
    | {
        "posterior": EXACT_POSTERIOR,
        "calibration": CALIBRATION,
        "tuning_rows": TUNING_ROWS,
        "y_units": PER_TARGET,
        "best_estimator_": Model(KernelRidge),
        "kernel_": TEXT,
        "alpha_": Either(PER_TARGET, float),
        "length_scale_": Either(Array("features"), float | None),
        "gamma_": Plain(float | None),
        "degree_": FINITE,
        "best_score_": NUMBER,
        "cv_results_": Plain(dict),
        "loo_predictions_": Plain(np.ndarray | None),
    },
    NystroemRidge: _STREAMING,
    RandomFeatureRidge: _STREAMING,
    KernelPCA: _FUNCTION
    | {
        "eigenvalues_": PER_TARGET,
        "eigenvectors_": Array("points", "targets"),
        "gamma_": FINITE,
        "inverse": Either(Model(KernelRidge, own_sizes=True)),
    },
    SVR: _REGRESSOR
    | {
        "support_": Array("support vectors", kind="i"),
        "n_support_": Array("classes", kind="i"),
        "n_iter_": COUNT,
        "fit_status_": COUNT,
    },
}

_ATTRIBUTES = {
    "calibration": "_calibration",
    "design": "_design",
    "early_rows": "_early_rows",
    "expansion": "_expansion",
    "flat": "_flat",
    "float32": "_float32",
    "inverse": "_inverse",
    "kernel": "_kernel",
    "posterior": "_posterior",
    "tuning_rows": "_tuning_rows",
    "y_units": "_y_units",
}


def _state(estimator: type) -> Record:
    return Record(dict, STATES[estimator], attributes=_ATTRIBUTES)
