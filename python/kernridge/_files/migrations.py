"""Rewrites the header of an older file as the current version would have written it.

A migration works on the stored JSON wherever it can, so that it outlasts the classes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .archive import Archive
from .fields import Reading
from .records import EXACT_POSTERIOR, VERSION, fitted_model
from .values import Encoder, decode

_Step = Callable[[dict[str, Any], Archive], dict[str, Any]]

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
# The length scale that stood for infinity before version 3.
_LEFT_OUT = 1e100
# Under a key that only one kind of record has: what that record gained.
_ADDED_IN_VERSION_3: dict[str, dict[str, Any]] = {
    "estimator": {"integer_labels": None},
    "expansion": {"stand_ins": None, "effects": None, "observed": None}
    | {"family": {"family": ["Gaussian", {"dict": {}}]}},
    "dual": {"slopes": None},
    "held_back": {"far": {"dict": {}}},
    "options": {"matrix": None},
    "levels": {"zoned": None},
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


def _assessment_from_version_1(state: dict[str, Any], archive: Archive) -> dict[str, Any]:
    """Its residuals have lost their signs and their rows, so it keeps its symmetric intervals. The
    scores of single targets were not kept."""
    amplitude, mean = state["fitted"]["posterior"]["amplitude"], state["best_score_"]
    targets = len(decode(amplitude, archive))
    each = archive.add(np.full(targets, decode(mean, archive) if targets == 1 else np.nan))
    scores = {"mean": mean, "each": each, "left_out": state["loo_predictions_"]}
    calibration = state["calibration"] | {"amplitude": amplitude}
    return state | {"assessment": {"held_back": None, "scores": scores, "calibration": calibration}}


def _streaming_from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """The stored state of an approximate model, with what version 2 added to it."""

    def with_basis(holder: dict[str, Any]) -> dict[str, Any]:
        return holder | {"basis": holder["basis"] | {"origin": None, "rows": None}}

    design, early = with_basis(state["design"]), state["early_rows"]
    design["hold_out"] = {"replicated": design["replicated"], "cells": None}
    # Its early rows are all that it has seen, and the next batch chooses the basis again.
    unknown = {"folds": None, "seed": 0, "settled_rows": 0, "forgotten": None}
    reservoir = early and {"sample": early} | unknown
    posterior = with_basis(state["posterior"])
    added = {"reservoir": reservoir, "calibration": None}
    return state | {"design": design, "posterior": posterior} | added


def _from_version_1(model: dict[str, Any], archive: Archive) -> dict[str, Any]:
    state = _with_expressions(model["state"], model["n_features"], archive)
    if "design" in state:
        state = _streaming_from_version_1(state)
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
            state[nested] = _from_version_1(state[nested], archive)
    if model["estimator"] == "KernelRidgeCV":
        state = _assessment_from_version_1(state, archive)
        # A count of 0 rules out a warm start.
        state |= {"label": state["kernel_"], "searched_rows": 0}
    if model["estimator"] == "SVR":
        state["training_rows"] = None
    return model | {"state": state, "requests": {}}


def _in_each_record(change: _Step, stored: Any, archive: Archive) -> Any:
    """However deep it lies, and the innermost first."""
    if isinstance(stored, list):
        return [_in_each_record(change, item, archive) for item in stored]
    if not isinstance(stored, dict) or (len(stored) == 1 and "items" not in stored):
        return stored  # a plain value
    return change({k: _in_each_record(change, own, archive) for k, own in stored.items()}, archive)


def _from_version_2(stored: dict[str, Any], archive: Archive) -> dict[str, Any]:
    for known, added in _ADDED_IN_VERSION_3.items():
        stored = added | stored if known in stored else stored
    if "searched_rows" in stored and isinstance(
        lengths := decode(stored["length_scale_"], archive), np.ndarray
    ):
        stored["length_scale_"] = archive.add(np.where(lengths < _LEFT_OUT, lengths, np.inf))
    if "expansion" in stored and (stored["posterior"] or {}).get("y", "") is None:
        stored["posterior"]["y"] = _targets(stored, archive)
    return stored


def _targets(stored: dict[str, Any], archive: Archive) -> Any:
    """Version 1 did not hold y, but the system gives it back, unless its matrix was precomputed."""
    model = fitted_model(EXACT_POSTERIOR).read(stored, Reading(archive), "model.fitted")
    if model.kernel.is_precomputed:
        return None
    points, dual, weights = model.expansion.points, model.expansion.dual, model.posterior.weights
    counted, y = weights > 0, np.zeros_like(dual)
    misfit = model.posterior.alphas * dual[counted] / weights[counted, None]
    y[counted] = model.values(points[counted]) + misfit
    return archive.add(y)


def _from_version_3(stored: dict[str, Any], _: Archive) -> dict[str, Any]:
    return stored | {"sample": None} if "held_back" in stored else stored


def migrated(model: dict[str, Any], version: Any, archive: Archive) -> dict[str, Any]:
    if version not in range(1, VERSION + 1):
        raise ValueError(f"there is no format version {version!r}")
    later = [partial(_in_each_record, change) for change in (_from_version_2, _from_version_3)]
    steps: list[_Step] = [_from_version_1, *later]
    for step in steps[version - 1 :]:
        model = step(model, archive)
    return model
