"""Trials in the user's terms: arguments for an estimator, and a table of what was scored."""

from typing import Any

import numpy as np

from .._data.columns import Columns
from .._runtime.types import Floats
from ..kernels import RBF, Constant, Missing, RationalQuadratic
from ..kernels._derived import Derived
from ..kernels._function import Function
from ..kernels._settled import SettledKernel
from ..kernels._stationary import Radial
from .moves.radial import with_lengths
from .request import Request
from .trials import Start, Trial


def as_arguments(trial: Trial, columns: Columns | None, request: Request) -> dict[str, Any]:
    """A name and its lengths where that says it all, and otherwise the expression."""
    kernel = trial.kernel
    if request.is_precomputed:
        return {"kernel": "precomputed"}
    if isinstance(kernel, Function) and kernel._shorthand == "callable":
        return {"kernel": kernel.function, "kernel_params": kernel.arguments or None}
    if trial.written:
        return {"kernel": kernel}
    if isinstance(kernel, Constant):  # no column varies
        assert columns is not None
        nothing = {"kernel": "rbf", "length_scale": np.full(len(columns), np.inf)}
        return (
            nothing if request.has_only_numbers else {"kernel": RBF(np.inf, columns=[Missing(0)])}
        )
    named: dict[str, Any] = {"kernel": kernel._shorthand}
    if isinstance(kernel, RationalQuadratic):
        named["kernel_params"] = {"alpha": kernel.alpha}
    if not any(own.columns for own in kernel._walk()):
        degree = getattr(kernel, "degree", request.degrees[0])
        return named | {"gamma": trial.gamma, "degree": degree, "coef0": request.coef0}
    if not (isinstance(kernel, Radial) and request.has_only_numbers) or any(
        isinstance(c, Derived) for c in kernel.columns or []
    ):
        return {"kernel": kernel}
    assert columns is not None
    assert kernel.columns is not None
    places = {column.name: place for place, column in enumerate(columns.items)}
    lengths = np.full(len(columns), np.inf)
    lengths[[places.get(column, column) for column in kernel.columns]] = kernel.length_scale
    return named | {"length_scale": lengths}


def as_start(fitted: SettledKernel, alphas: Floats, given: bool) -> Start:
    """From the kernel of a model that had those arguments."""
    kernel = fitted.expression
    if not (isinstance(kernel, Radial) and kernel.columns is None and np.ndim(kernel.length_scale)):
        return Start(kernel, alphas, flat_prior=given, written=given)
    lengths = {j: own for j, own in enumerate(kernel.length_scale) if np.isfinite(own)}
    if not lengths:
        return Start(Constant(), alphas)
    return Start(with_lengths(kernel, lengths), alphas)


def length_scale(trial: Trial, arguments: dict[str, Any]) -> Floats | float | None:
    if arguments.get("gamma") is not None:
        return getattr(trial.kernel, "length_scale", None)
    return arguments.get("length_scale")


def results_table(
    trials: list[Trial], y_units: Floats, columns: Columns | None, request: Request
) -> dict[str, Any]:
    """Columns of equal length, in the user's units."""
    errors = [np.mean(trial.score.error * y_units**2) for trial in trials]
    deviances = [np.mean(trial.score.deviance + 2 * np.log(y_units)) for trial in trials]
    arguments = [as_arguments(trial, columns, request) for trial in trials]
    pairs = list(zip(trials, arguments, strict=True))
    return {
        "kernel": [
            own["kernel"] if isinstance(own["kernel"], str) else t.kernel._words for t, own in pairs
        ],
        "alpha": np.array([trial.alphas[0] for trial in trials]),
        "length_scale": [length_scale(*pair) for pair in pairs],
        "gamma": np.array([trial.gamma for trial in trials], float),
        "degree": np.array([getattr(trial.kernel, "degree", np.nan) for trial in trials]),
        "n_rows": np.array([trial.score.rows for trial in trials]),
        "mean_squared_error": np.array(errors),
        "log_likelihood": -(np.array(deviances) + np.log(2 * np.pi) + 1) / 2,
    }
