"""Starts for the kernels that a user gave: an expression, or a name on a grid of gammas."""

import copy
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...kernels import Constant, Kernel, Product, Sum, WhiteNoise
from ...kernels._arguments import WITHOUT_GAMMA, kernel_name, settle_kernel
from ...kernels._derived import per_column
from ...kernels._settled import SettledKernel
from ...kernels._stationary import Radial
from .. import settings
from ..ladder import geometric
from ..request import Request
from ..table import Table
from ..trials import Free, Start
from .base import Scene
from .outputs import with_levels


def _settled(kernel: Any, table: Table, request: Request) -> SettledKernel:
    X, params = table.rows.X, request.params_for("expression")
    settled = settle_kernel(X, None, kernel, kernel_params=params, columns=table.columns)
    settled.points("X", X)
    return settled


def tunable(kernel: Any, table: Table, request: Request) -> Kernel | None:
    """The expression to descend on, if this is one."""
    if kernel_name(kernel) != "expression":
        return None
    settled = _settled(kernel, table, request)
    expression = with_weights(with_levels(settled.expression, table))
    if not len(expression.theta):
        return None
    if settled.is_definite:
        return expression
    warnings.warn(
        f"The kernel {kernel!r} is not positive definite, so only alpha is tuned and its own "
        "parameters stay as given. Give them 'fixed' bounds, or use a definite kernel.",
        UserWarning,
        stacklevel=2,
    )
    return None


def on_a_grid(kernel: Any, scene: Scene) -> Iterator[Start]:
    """Every setting of a kernel that is not descended on."""
    request, table, name = scene.objective.request, scene.table, kernel_name(kernel)
    if name == "expression":
        yield Start(
            _settled(kernel, table, request).expression, np.ones(1), Free.NOTHING, written=True
        )
        return
    X, gammas = table.rows.X, list[Any](request.gammas or [])
    if name in (*WITHOUT_GAMMA, "callable"):
        gammas = [None]
    elif not gammas:
        terms = np.abs(X).sum(axis=1) if name == "chi2" else (X**2).sum(axis=1)
        gammas = [
            factor / float(terms.mean() or 1)
            for factor in geometric(1e-3, 1e2, settings.SCAN_RATIO)
        ]
    degrees = request.degrees if name == "poly" else request.degrees[:1]
    for gamma, degree in itertools.product(gammas, degrees):
        settled = settle_kernel(
            X, None, kernel, gamma, None, degree, request.coef0, request.params_for(name)
        )
        settled.check_domain("X", X)
        yield Start(settled.expression, np.ones(1), Free.NOTHING, gamma=gamma)


def with_weights(kernel: Kernel) -> Kernel:
    """Each term of a sum gets a weight, except the first without one. That is the amplitude's."""
    terms = [with_weights(child) for child in kernel._children]
    bare = [term for term in terms if _weight_of(term) is None] if isinstance(kernel, Sum) else []
    return kernel._with_children(
        [1.0 * k if any(k is own for own in bare[1:]) else k for k in terms]
    )


def _weight_of(term: Kernel) -> Kernel | None:
    factors = term.kernels if isinstance(term, Product) else (term,)
    return next((k for k in factors if isinstance(k, Constant | WhiteNoise)), None)


def as_written(kernel: Kernel, scene: Scene) -> Iterator[Start]:
    kernel = kernel.with_theta(kernel.theta)  # which brings it within its bounds
    return (
        replace(scene.start(kernel, noise), flat_prior=True, written=True)
        for noise in settings.WRITTEN_NOISES
    )


def sized_to_data(kernel: Kernel, scene: Scene) -> Iterator[Start]:
    """The given values may lie on a plateau. So lengths also start at shares of the columns'
    spreads, with terms of equal variance."""
    seen = [kernel]
    for share in settings.WRITTEN_LENGTHS:
        if (sized := _sized(kernel, scene, share)) not in seen:
            seen.append(sized)
            yield from as_written(sized, scene)


def _sized(kernel: Kernel, scene: Scene, share: float) -> Kernel:
    fresh = copy.deepcopy(kernel.with_theta(kernel.theta))
    for (own, parameter), extents in zip(
        fresh._free_parameters(), scene.table.extents(fresh), strict=True
    ):
        if isinstance(own, Radial) and parameter.name == "length_scale":
            spreads = per_column(extents.spreads, own.columns, np.maximum)
            shared = np.size(own.length_scale) == 1
            own.length_scale = share * (
                np.linalg.norm(spreads) if shared else spreads * np.sqrt(len(spreads))
            )
            share /= settings.STAGGER
    terms = [term for term in (fresh.kernels if isinstance(fresh, Sum) else ()) if not term._noise]
    sizes = [scene.objective.typical_alpha(term) for term in terms]
    weights = [k if k and k._free() else None for k in map(_weight_of, terms)]
    anchors = [size for size, weight in zip(sizes, weights, strict=True) if weight is None]
    for weight, size in zip(weights, sizes, strict=True):
        if isinstance(weight, Constant):
            weight.value *= (anchors or sizes)[0] / size
    for own, parameter in fresh._free_parameters():
        if isinstance(own, WhiteNoise):
            setattr(own, parameter.name, settings.WRITTEN_NOISES[1] * (fresh._variance or 1))
    return fresh.with_theta(fresh.theta)
