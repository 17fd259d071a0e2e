"""Rewrites the header of an older file as the current version would have written it.

A migration works on the stored JSON alone, so that it does not change when the classes do.
"""

from typing import Any

import numpy as np

from .archive import Archive
from .assessment_records import assessment_from_version_1
from .streaming_records import streaming_from_version_1
from .values import Encoder, decode

_FITTED_KEYS = ("kernel", "expansion", "posterior", "flat", "float32")
# For each distance kernel of version 1: its class, further arguments, and the f and p of its
# gamma = f / length_scale ** p.
_RADIAL: dict[str, tuple[str, dict[str, float], float, int]] = {
    "rbf": ("RBF", {}, 0.5, 2),
    "laplacian": ("Laplacian", {}, 1.0, 1),
    "matern12": ("Matern", {"nu": 0.5}, 1.0, 1),
    "matern32": ("Matern", {"nu": 1.5}, 1.0, 1),
    "matern52": ("Matern", {"nu": 2.5}, 1.0, 1),
    "rational_quadratic": ("RationalQuadratic", {}, 0.5, 2),
}
# For the others: the class, and the old key of each of its arguments.
_OTHERS: dict[str, tuple[str, dict[str, str]]] = {
    "linear": ("Linear", {}),
    "cosine": ("Cosine", {}),
    "additive_chi2": ("AdditiveChi2", {}),
    "precomputed": ("Precomputed", {}),
    "chi2": ("Chi2", {"gamma": "gamma"}),
    "sigmoid": ("Sigmoid", {"gamma": "gamma", "coef0": "coef0"}),
    "poly": ("Polynomial", {"degree": "degree", "gamma": "gamma", "coef0": "coef0"}),
    "fourier": ("Waves", {"amplitude": "gamma", "origin": "origin"}),
}


def _expression(kernel: dict[str, Any], archive: Archive) -> Any:
    if kernel["name"] in _OTHERS:
        kind, keys = _OTHERS[kernel["name"]]
        return {"kernel": [kind, {"dict": {name: kernel[key] for name, key in keys.items()}}]}
    kind, others, factor, power = _RADIAL[kernel["name"]]
    scales = 1.0 if kernel["scales"] is None else decode(kernel["scales"], archive)
    with np.errstate(divide="ignore"):
        lengths = (factor / np.float64(kernel["gamma"])) ** (1 / power) / scales
    arguments = {"length_scale": Encoder().encode(lengths.tolist())} | others
    if kind == "RationalQuadratic":
        arguments["alpha"] = kernel["shape"]
    return {"kernel": [kind, {"dict": arguments}]}


def _with_expressions(stored: Any, width: int, archive: Archive) -> Any:
    """Every kernel in a state, other than those of the models nested in it."""
    if not isinstance(stored, dict) or "estimator" in stored:
        return stored
    if "coef0" in stored and "scales" in stored:
        return {"expression": _expression(stored, archive), "width": width, "columns": None}
    return {key: _with_expressions(value, width, archive) for key, value in stored.items()}


def from_version_1(model: dict[str, Any], archive: Archive) -> dict[str, Any]:
    state = _with_expressions(model["state"], model["n_features"], archive)
    if "design" in state:
        state = streaming_from_version_1(state)
    held = {key: state.pop(key) for key in _FITTED_KEYS if key in state}
    state["fitted"] = {"posterior": None, "flat": False, "float32": False, "rows": None} | held
    held["expansion"] |= {"low": None, "polynomial": None}
    if "options" in (held.get("posterior") or {}):
        held["posterior"]["options"]["error_bars"] = "auto"
        held["posterior"] |= {"monomials": None, "y": None}
    if model["estimator"] == "KernelRidge":
        state["numerical_error_"] = Encoder().encode(float("nan"))
    for nested in "best_estimator_", "inverse":
        if state.get(nested) is not None:
            state[nested] = from_version_1(state[nested], archive)
    if model["estimator"] == "KernelRidgeCV":
        state = assessment_from_version_1(state, archive)
        # A count of 0 rules out a warm start.
        state |= {"label": state["kernel_"], "searched_rows": 0}
    if model["estimator"] == "SVR":
        state["training_rows"] = None
    return model | {"state": state, "requests": {}}
