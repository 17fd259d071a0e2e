"""Settles `kernel`, `gamma`, `length_scale`, `degree`, `coef0` and `kernel_params` on the data."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._data import parameters as check
from .._data.byte_points import in_bytes
from .._data.columns import Columns, Uses
from .._data.points import best_storage, dense
from .._runtime.memory import row_slices
from .._runtime.types import Floats, Points
from ._algebra import Constant, WhiteNoise
from ._base import Kernel
from ._categorical import Categorical
from ._coregional import Coregional
from ._derived import Derived, Labels, Missing, Scored, by_column, column_list, renamed, source_of
from ._foreign import Foreign
from ._function import Function
from ._histogram import AdditiveChi2, Chi2
from ._inner_product import Cosine, Linear, Polynomial, Sigmoid
from ._internal import Distance, Precomputed
from ._mapped import Mapped, with_origins
from ._settled import SettledKernel, symmetric
from ._stationary import RBF, Laplacian, Matern, Radial, RationalQuadratic, checked_lengths
from ._translation import is_foreign, translate

# Each name is shorthand for a kernel object. These take a length scale, and then a shape.
RADIAL: dict[str, Callable[..., Radial]] = {
    "rbf": RBF,
    "laplacian": Laplacian,
    "matern12": partial(Matern, nu=0.5),
    "matern32": partial(Matern, nu=1.5),
    "matern52": partial(Matern, nu=2.5),
    "rational_quadratic": RationalQuadratic,
}
# These take gamma, degree and coef0.
WITH_GAMMA: dict[str, Callable[[float, float, float], Kernel]] = {
    "poly": lambda gamma, degree, coef0: Polynomial(degree, gamma, coef0),
    "sigmoid": lambda gamma, _, coef0: Sigmoid(gamma, coef0),
    "chi2": lambda gamma, *_: Chi2(gamma),
}
WITHOUT_GAMMA: dict[str, Callable[[], Kernel]] = {
    "linear": Linear,
    "cosine": Cosine,
    "additive_chi2": AdditiveChi2,
    "precomputed": Precomputed,
}
NAMES = (*RADIAL, *WITH_GAMMA, "polynomial", *WITHOUT_GAMMA)
# The key in kernel_params of a kernel's shape parameter.
SHAPE_KEYS = {"rational_quadratic": "alpha"}

# The median rule looks at the pairs among at most this many rows.
MEDIAN_ROWS = 1000
# In both rules a row counts at most this many times as much as the median row.
_HEAVIEST_WEIGHT = 20
# Enough rows to show whether a scikit-learn kernel's noise differs between them.
_PROBED_ROWS = 8


def kernel_name(kernel: Any) -> str:
    """For the argument `kernel`: a name, "expression" for a kernel object, or "callable"."""
    if isinstance(kernel, Kernel) or is_foreign(kernel):
        return "expression"
    if callable(kernel):
        return "callable"
    name = check.choice("kernel, unless it is an object or a callable,", kernel, NAMES)
    return "poly" if name == "polynomial" else name


def _reads_raw_table(kernel: Any) -> bool:
    """Whether this argument could give a meaning to text, dates or missing values, or leave them
    unread."""
    return isinstance(kernel, Kernel) and any(
        own.columns is not None or isinstance(own, Categorical) for own in kernel._walk()
    )


def uses_of(*kernels: Any) -> Uses | None:
    """What these arguments ask of a table's columns, or None if they take only finite numbers."""
    kernels = tuple(translate(kernel, None) if is_foreign(kernel) else kernel for kernel in kernels)
    if not any(map(_reads_raw_table, kernels)):
        return None
    uses: dict[Any, bool] = {}
    for kernel in kernels:
        for column, compared in (
            _readings(kernel) if isinstance(kernel, Kernel) else [(None, False)]
        ):
            uses[column] = compared and uses.get(column, True)
    return uses


def _readings(kernel: Kernel) -> Iterator[tuple[Any, bool]]:
    if kernel._children and not (isinstance(kernel, Mapped) or kernel._in_python):
        for child in kernel._children:
            yield from _readings(child)
    elif not isinstance(kernel, Constant | WhiteNoise):
        for column in column_list(kernel.columns) or [None]:
            yield from _beneath(column, isinstance(kernel, Categorical | Coregional))


def _beneath(column: Any, compared: bool) -> Iterator[tuple[Any, bool]]:
    if isinstance(column, Derived):
        for own in column.inputs:
            yield from _beneath(own, isinstance(column, Scored | Missing))
    else:
        yield column, compared


def own_copy(kernel: Kernel, labels: Any) -> Kernel:
    """Where a dict or Series gave it columns by a frame's integer labels, they become positions."""
    kernel, places = copy.deepcopy(kernel), {label: j for j, label in enumerate(labels or [])}
    for own in kernel._walk():
        own._settle()
        if isinstance(own.columns, Labels) and all(source_of(c) in places for c in own.columns):
            own.columns = [renamed(column, places) for column in own.columns]
    return kernel


def training_points(kernel: SettledKernel, X: Points) -> Points:
    """The kernel's points for encoded rows, in the storage that it is best evaluated on."""
    if kernel.is_precomputed:
        return symmetric(dense(X), "With kernel='precomputed', X")
    points = kernel.points("X", X)
    if kernel.function:
        return points
    packed = in_bytes(points := best_storage(points))
    return points if packed is None else packed


def settle_kernel(
    X: Points,
    weights: Floats | None,
    kernel: Any,
    gamma: Any = None,
    length_scale: Any = None,
    degree: Any = 3,
    coef0: Any = 1,
    kernel_params: Any = None,
    *,
    columns: Columns | None = None,
    names: Any = None,
    labels: list[int] | None = None,
) -> SettledKernel:
    """X is encoded by `columns`, if there are any. `names` are those of its columns, and
    `labels` are their integer labels, if it has those instead."""
    name, width = kernel_name(kernel), X.shape[1]
    degree, coef0 = check.number("degree", degree, 0), check.number("coef0", coef0)
    if isinstance(gamma, str):
        check.choice("gamma, unless it is a number or None,", gamma, ("scale", "median"))
    elif gamma is not None:
        gamma = check.number("gamma", gamma, 0)
    if not isinstance(kernel_params, dict | None):
        raise TypeError(f"kernel_params must be a dict or None, but it is {kernel_params!r}.")
    if length_scale is not None and name not in RADIAL:
        raise ValueError(
            f"length_scale is only for the kernels {list(RADIAL)}, not for {kernel!r}. A kernel "
            "object takes its own."
        )
    if length_scale is not None and gamma is not None:
        raise ValueError("gamma and length_scale set the same thing. Give only one of them.")
    if name == "callable":
        if isinstance(kernel, type) and issubclass(kernel, Kernel):
            raise TypeError(f"kernel is a class. Write {kernel.__name__}() for a kernel.")
        function = Function(kernel, on_blocks=False)._with(**copy.deepcopy(kernel_params or {}))
        return SettledKernel(function, width)
    if is_foreign(kernel):
        ours = Foreign(kernel, kernel_params) if kernel_params else translate(kernel, width)
        return _settled(own_copy(ours, labels), X, columns)

    others = dict(kernel_params or {})
    key = SHAPE_KEYS.get(name)
    shape = [check.positive(f"kernel_params[{key!r}]", others.pop(key))] if key in others else []
    if others:
        only = f", which takes only {key!r} there" if key else ""
        raise ValueError(
            f"kernel_params={others!r} is not used by the {name} kernel{only}. Pass gamma, "
            "length_scale, degree and coef0 as arguments of their own."
        )
    if name == "expression":
        if isinstance(gamma, float):
            raise ValueError(
                "gamma is only for named kernels. A kernel object takes its own width."
            )
        return _settled(own_copy(kernel, labels), X, columns)
    if length_scale is not None:
        lengths = _lengths_in_order(length_scale, width, labels, names)
        radial = RADIAL[name](lengths, *shape)
        return SettledKernel(radial, width, gamma=radial._gamma)
    if name in WITHOUT_GAMMA:
        return SettledKernel(WITHOUT_GAMMA[name](), width)
    gamma = _gamma(name, gamma, X, weights)
    return SettledKernel(named(name, gamma, degree, coef0, *shape), width, gamma=gamma)


def _settled(expression: Kernel, X: Points, columns: Columns | None) -> SettledKernel:
    """It writes to the expression."""
    settled = SettledKernel(expression, X.shape[1], columns)
    settled.check_columns()
    for own, run in settled._program.in_python:
        if isinstance(own, Foreign):
            own.probe = dense(settled.points("X", X[:: X.shape[0] // _PROBED_ROWS + 1]))[:, run]
            vars(own).pop("_noise", None)
    if settled.features.maps:
        return SettledKernel(with_origins(settled, X), X.shape[1], columns)
    return settled


def named(name: str, gamma: float, degree: float, coef0: float, *shape: float) -> Kernel:
    """The object that a name with a gamma stands for."""
    if name in WITH_GAMMA:
        return WITH_GAMMA[name](gamma, degree, coef0)
    return RADIAL[name](RADIAL[name]()._length_for(gamma), *shape)


def kernel_of(
    estimator: Any, X: Points, weights: Floats | None, gamma: Any, columns: Columns | None = None
) -> SettledKernel:
    """Settles an estimator's kernel arguments."""
    return settle_kernel(
        X,
        weights,
        estimator.kernel,
        gamma,
        estimator.length_scale,
        estimator.degree,
        estimator.coef0,
        estimator.kernel_params,
        columns=columns,
        names=vars(estimator).get("feature_names_in_"),
        labels=estimator._integer_labels,
    )


def refuse_noise(kernel: SettledKernel, estimator: str) -> None:
    if kernel.noise:
        raise ValueError(
            f"{estimator} has no model of noise for a WhiteNoise or WhiteKernel term to set. Leave "
            "that term out of the kernel."
        )


def _lengths_in_order(length_scale: Any, width: int, labels: Any, names: Any) -> float | Floats:
    keys = None
    if hasattr(length_scale, "keys"):
        ways = [list(way) for way in (labels, names, range(width)) if way is not None]
        keys = next((way for way in ways if set(way) == set(length_scale.keys())), ways[0])
    lengths = by_column("length_scale", length_scale, keys)[0]
    if isinstance(lengths, float):  # only one of a list may be infinite, to leave its column out
        return check.positive("length_scale", lengths)
    lengths = np.asarray(checked_lengths("length_scale", lengths), float).ravel()
    if len(lengths) == 1:
        return float(lengths[0])
    return check.one_or_each("length_scale", lengths, width, "feature")


def _gamma(name: str, gamma: float | str | None, X: Points, weights: Floats | None) -> float:
    if not isinstance(gamma, str):
        return 1 / X.shape[1] if gamma is None else gamma
    X, weights = best_storage(X), np.ones(X.shape[0]) if weights is None else weights
    # One very heavy row would otherwise shrink the data to a point.
    weights = np.minimum(weights, _HEAVIEST_WEIGHT * np.median(weights[weights > 0]))
    rule = _scale_rule(X, weights) if gamma == "scale" else _median_rule(name, X, weights)
    return check.positive(f"The value of gamma={gamma!r} on X", rule)


def _variance(points: Points, weights: Floats) -> float:
    """Of all entries, with rows counted by their weights."""
    share = weights / weights.sum() / points.shape[1]
    mean = float((share @ points).sum())
    if sparse.issparse(points):
        return float((share @ points.multiply(points)).sum()) - mean**2
    blocks = row_slices(*points.shape)
    return sum(float((share[rows] @ (points[rows] - mean) ** 2).sum()) for rows in blocks)


def _scale_rule(points: Points, weights: Floats) -> float:
    """1 / (features × variance), as in scikit-learn, unless constant columns make up nearly all of
    that variance. They add nothing to a distance, and are then left out."""
    if not weights.all():
        points, weights = points[weights > 0], weights[weights > 0]
    varying = np.flatnonzero(dense(points.max(axis=0) - points.min(axis=0)))
    variance = _variance(points, weights)
    if 0 < len(varying) < points.shape[1]:
        without = _variance(points[:, varying], weights)
        if variance > 100 * without > 0:
            return 1 / (len(varying) * without)
    return 1 / (points.shape[1] * variance) if variance > 0 and points.min() < points.max() else 1.0


def _median_rule(name: str, points: Points, weights: Floats) -> float:
    """The gamma whose length scale is the median distance between distinct points."""
    if name not in RADIAL:
        raise ValueError(f"gamma='median' is only for the kernels {list(RADIAL)}, not for {name}.")
    rows = np.flatnonzero(weights)
    if len(rows) > MEDIAN_ROWS:
        rows = np.random.default_rng(0).choice(rows, MEDIAN_ROWS, replace=False)
    sample, share = points[rows], weights[rows] / weights[rows].max()
    pairs = np.triu_indices(len(rows), 1)
    radial = RADIAL[name]()
    distances = SettledKernel(Distance(radial._metric), points.shape[1]).matrix(sample, sample)[
        pairs
    ]
    counts = np.outer(share, share)[pairs][distances > 0]
    distances = distances[distances > 0]
    if len(distances) == 0:
        return 1.0
    order = np.argsort(distances)
    below = np.cumsum(counts[order])
    # Where the halfway point falls between two pairs, take their mean as numpy does.
    middle = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return radial._gamma_for(float(distances[order[middle]].mean()))
