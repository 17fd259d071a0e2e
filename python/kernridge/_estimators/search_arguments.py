"""Reads the arguments of `KernelRidgeCV` into what its search takes."""

import copy
from typing import Any

import numpy as np

from .._data import parameters as check
from .._data.columns import ANY_USE, Uses
from .._data.validation import as_points
from .._model.solution import ERROR_BARS
from .._runtime.types import Data
from .._search.request import Request
from .._search.settings import EFFORTS
from ..families import Family, NegativeBinomial
from ..families._arguments import family_of
from ..kernels import Kernel
from ..kernels._arguments import kernel_name, own_copy, uses_of


def asked_family(estimator: Any, has_exposure: bool) -> Family | None:
    """None leaves it to be chosen."""
    if isinstance(estimator.family, str) and estimator.family == "auto":
        return NegativeBinomial() if has_exposure else None
    return family_of(estimator.family, "auto")


def request_of(estimator: Any, grouped: bool) -> Request:
    kernels = estimator.kernel
    if kernels is not None:
        kernels = list(kernels) if isinstance(kernels, list | tuple | np.ndarray) else [kernels]
        if not kernels or (len(kernels) > 1 and "precomputed" in map(kernel_name, kernels)):
            raise ValueError(
                f"kernel must be one or more kernels, or 'precomputed' alone, but it is "
                f"{estimator.kernel!r}."
            )
    check.choice("error_bars", estimator.error_bars, ERROR_BARS)
    criterion = check.choice("criterion", estimator.criterion, ("auto", "loo", "likelihood"))
    if criterion == "likelihood" and (grouped or estimator.cv is not None):
        raise ValueError(
            "criterion='likelihood' holds nothing out, so it would ignore groups and cv. "
            "Use criterion='auto'."
        )
    alphas = (
        None if estimator.alphas is None else np.unique(check.numbers("alphas", estimator.alphas))
    )
    if alphas is not None and len(alphas) > 1 and alphas[0] == 0:
        raise ValueError("alphas may be 0, which asks for interpolation, or all above 0.")
    gammas = (
        None if estimator.gammas is None else check.numbers("gammas", estimator.gammas, strict=True)
    )
    return Request(
        kernels and [copy.deepcopy(k) if hasattr(k, "theta") else k for k in kernels],
        None if alphas is None else alphas.tolist(),
        None if gammas is None else gammas.tolist(),
        check.numbers("degree", estimator.degree).tolist(),
        estimator.coef0,
        copy.copy(estimator.kernel_params),
        check.flag("fit_intercept", estimator.fit_intercept),
        check.flag("alpha_per_target", estimator.alpha_per_target),
        criterion,
        check.choice("effort", estimator.effort, EFFORTS),
        check.flag("twins", estimator.twins),
        check.memory_limit(estimator.memory_limit),
    )


def own_kernels(estimator: Any, request: Request) -> list[Any] | None:
    labels = estimator._integer_labels
    return request.kernels and [
        own_copy(k, labels) if isinstance(k, Kernel) else k for k in request.kernels
    ]


def uses_in(request: Request, X: Data) -> Uses | None:
    kernels = request.kernels or ["rbf"]
    learnt = [request.learns_lengths(kernel) for kernel in kernels]
    uses = ANY_USE if any(learnt) else uses_of(*kernels)
    if uses and not all(own or uses_of(k) for own, k in zip(learnt, kernels, strict=True)):
        as_points("X", X)  # some kernel takes only numbers
    return uses
