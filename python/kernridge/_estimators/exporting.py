"""The public `export_onnx`."""

import os
from pathlib import Path
from typing import Any

from .classifier import IndicatorClassifier
from .regressor import KernelRegressor


def export_onnx(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as an ONNX graph in float64, which runs without Python.

    The graph has one input for each named column. It gives a regressor's mean, or a classifier's
    probabilities and label. It needs the extra `onnx`.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier of this package.
    path : str or path
        Used as given; ".onnx" is the usual ending.

    Raises
    ------
    ValueError
        If a part of the model has no form in ONNX. The message names it, and nothing is written.
    """
    if not isinstance(model, KernelRegressor | IndicatorClassifier):
        raise TypeError(
            f"model must be a regressor or classifier of kernridge, not a {type(model).__name__}."
        )
    try:
        from .._onnx.model import onnx_model
    except ModuleNotFoundError as error:
        raise ImportError("export_onnx needs onnx: pip install onnx.") from error
    fitted, own = model._model, vars(model)
    names = own.get("feature_names_in_", [None] * model.n_features_in_)
    graph = onnx_model(fitted, names, own.get("_code"), own.get("_links", ()))
    Path(path).write_bytes(graph.SerializeToString())
