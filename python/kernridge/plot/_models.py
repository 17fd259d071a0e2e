"""What a picture needs to know of the model that it is given."""

from typing import Any

from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._data.columns import Uses
from .._data.frames import as_table
from .._data.validation import as_targets, target_table
from .._estimators.base import KernelEstimator
from .._runtime.types import Data, Floats


def table_of_model(model: Any, X: Data) -> Data:
    """With its columns where the model has them."""
    table = as_table("X", X)
    return model._by_name(table) if isinstance(model, KernelEstimator) else table


def uses_of_model(model: Any) -> Uses:
    """Has the table read as the model read its own."""
    columns = model._model.kernel.columns if isinstance(model, KernelEstimator) else None
    kinds = enumerate(own.kind for own in (columns.items if columns else ()))
    return {j: kind == "category" for j, kind in kinds if kind in ("category", "date")}


def require_a_function_of_columns(model: Any) -> None:
    check_is_fitted(model)
    if is_classifier(model):
        raise TypeError(
            "This draws a regressor. Pass the classifier's regressor_ to see a class's score, "
            "or use scikit-learn's DecisionBoundaryDisplay."
        )
    if get_tags(model).input_tags.pairwise:
        raise ValueError(
            "A precomputed kernel has no columns to draw along. Use scikit-learn's "
            "PredictionErrorDisplay."
        )


def observed_targets(y: Data, shape: tuple[int, ...]) -> Floats:
    observed = as_targets(target_table(y, shape[0]), whole=True, gaps=True)
    if observed.shape != shape:
        raise ValueError(f"y has {observed.shape[1]} columns, but the model has {shape[1]}.")
    return observed


def has_error_bars(model: Any) -> bool:
    kernel = getattr(getattr(model, "_posterior", None), "kernel", None)
    is_indefinite = kernel is not None and not kernel.is_definite
    return hasattr(model, "predict_interval") and not is_indefinite
