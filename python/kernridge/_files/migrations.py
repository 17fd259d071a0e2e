"""Rewrites the header of an older file as the current version would have written it.

A migration works on the stored JSON alone, so that it does not change when the classes do.
"""

from typing import Any

from .streaming_records import streaming_from_version_1

_FITTED_KEYS = ("kernel", "expansion", "posterior", "flat", "float32")


def from_version_1(model: dict[str, Any]) -> dict[str, Any]:
    state = dict(model["state"])
    if "design" in state:
        state = streaming_from_version_1(state)
    held = {key: state.pop(key) for key in _FITTED_KEYS if key in state}
    state["fitted"] = {"posterior": None, "flat": False, "float32": False} | held
    for nested in "best_estimator_", "inverse":
        if state.get(nested) is not None:
            state[nested] = from_version_1(state[nested])
    if model["estimator"] == "SVR":
        state["training_rows"] = None
    return model | {"state": state, "requests": {}}
