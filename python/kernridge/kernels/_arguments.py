"""Settles `kernel`, `gamma`, `length_scale`, `degree`, `coef0` and `kernel_params` on the data."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._data import parameters as check
from .._data.points import best_storage, dense
from .._runtime.types import Floats, Points
from ._settled import Kernel, symmetric


@dataclass(frozen=True)
class Width:
    """How a length scale ℓ sets a kernel's gamma: γ = factor / ℓ^power."""

    factor: float
    power: int
    metric: str = "euclidean"

    def gamma(self, length_scale: float) -> float:
        return self.factor / length_scale**self.power

    def length_scale(self, gamma: float) -> float:
        return float((self.factor / gamma) ** (1 / self.power))


WIDTHS = {
    "rbf": Width(0.5, 2),
    "laplacian": Width(1.0, 1, "manhattan"),
    "matern12": Width(1.0, 1),
    "matern32": Width(1.0, 1),
    "matern52": Width(1.0, 1),
    "rational_quadratic": Width(0.5, 2),
}
# The key in kernel_params of a kernel's shape parameter, which is 1 by default.
SHAPE_KEYS = {"rational_quadratic": "alpha"}
WITHOUT_GAMMA = ("linear", "cosine", "additive_chi2", "precomputed")
NAMES = (*WIDTHS, "poly", "polynomial", "sigmoid", "chi2", *WITHOUT_GAMMA)

# The median rule looks at the pairs among at most this many rows.
MEDIAN_ROWS = 1000
# In both rules a row counts at most this many times as much as the median row.
_HEAVIEST_WEIGHT = 20


def kernel_name(kernel: Any) -> str:
    if callable(kernel):
        return "callable"
    name = check.choice("kernel, unless it is a callable,", kernel, NAMES)
    return "poly" if name == "polynomial" else name


def training_points(kernel: Any, points: Points) -> Points:
    """Checked points in the storage that this kernel is best evaluated on."""
    name = kernel_name(kernel)
    if name != "precomputed":
        return points if name == "callable" else best_storage(points)
    return symmetric(dense(points), "With kernel='precomputed', X")


def settle_kernel(
    points: Points,
    weights: Floats | None,
    kernel: Any,
    gamma: Any = None,
    length_scale: Any = None,
    degree: Any = 3,
    coef0: Any = 1,
    kernel_params: Any = None,
) -> Kernel:
    name = kernel_name(kernel)
    degree, coef0 = check.number("degree", degree, 0), check.number("coef0", coef0)
    if isinstance(gamma, str):
        check.choice("gamma, unless it is a number or None,", gamma, ("scale", "median"))
    elif gamma is not None:
        gamma = check.number("gamma", gamma, 0)
    if not isinstance(kernel_params, dict | None):
        raise TypeError(f"kernel_params must be a dict or None, but it is {kernel_params!r}.")
    if length_scale is not None and name not in WIDTHS:
        raise ValueError(f"length_scale is only for the kernels {list(WIDTHS)}, not for {name}.")
    if length_scale is not None and gamma is not None:
        raise ValueError("gamma and length_scale set the same thing. Give only one of them.")
    if name == "callable":
        from sklearn.gaussian_process.kernels import Kernel as KernelObject

        # Unlike a function, a kernel object has parameters that set_params could change later.
        is_object = isinstance(kernel, KernelObject)
        function = copy.deepcopy(kernel) if is_object else kernel
        return Kernel(
            name, function=function, arguments=copy.deepcopy(kernel_params), on_blocks=is_object
        )
    others = dict(kernel_params or {})
    key = SHAPE_KEYS.get(name)
    shape = check.positive(f"kernel_params[{key!r}]", others.pop(key, 1))
    if others:
        only = f", which takes only {key!r} there" if key else ""
        raise ValueError(
            f"kernel_params={others!r} is not used by the {name} kernel{only}. Pass gamma, "
            "length_scale, degree and coef0 as arguments of their own."
        )

    scales = None
    if length_scale is not None:
        gamma, scales = _from_length_scale(WIDTHS[name], length_scale, points.shape[1])
    elif name in WITHOUT_GAMMA:
        gamma = 1.0
    elif gamma is None:
        gamma = 1 / points.shape[1]
    elif isinstance(gamma, str):
        weights = np.ones(points.shape[0]) if weights is None else weights
        # One very heavy row would otherwise shrink the data to a point.
        weights = np.minimum(weights, _HEAVIEST_WEIGHT * np.median(weights[weights > 0]))
        rule = (
            _scale_rule(points, weights)
            if gamma == "scale"
            else _median_rule(name, points, weights)
        )
        gamma = check.positive(f"The value of gamma={gamma!r} on X", rule)
    settled = Kernel(name, float(gamma), degree, coef0, shape, scales)
    settled.check_domain("X", points)
    return settled


def kernel_of(estimator: Any, points: Points, weights: Floats | None, gamma: Any) -> Kernel:
    """Settles an estimator's kernel arguments."""
    return settle_kernel(
        points,
        weights,
        estimator.kernel,
        gamma,
        estimator.length_scale,
        estimator.degree,
        estimator.coef0,
        estimator.kernel_params,
    )


def _from_length_scale(
    width: Width, length_scale: Any, features: int
) -> tuple[float, Floats | None]:
    lengths = check.numbers("length_scale", length_scale, strict=True)
    # Beyond this range the squares of distances or of ℓ itself would leave float64.
    if len(lengths) == 1 and 1e-100 < lengths[0] < 1e100:
        return width.gamma(float(lengths[0])), None
    return width.factor, 1 / check.one_or_each("length_scale", lengths, features, "feature")


def _variance(points: Points, weights: Floats) -> float:
    """Of all entries, with rows counted by their weights."""
    share = weights / weights.sum() / points.shape[1]
    mean = float((share @ points).sum())
    if sparse.issparse(points):
        return float((share @ points.multiply(points)).sum()) - mean**2
    return float((share @ (points - mean) ** 2).sum())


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
    if name not in WIDTHS:
        raise ValueError(f"gamma='median' is only for the kernels {list(WIDTHS)}, not for {name}.")
    rows = np.flatnonzero(weights)
    if len(rows) > MEDIAN_ROWS:
        rows = np.random.default_rng(0).choice(rows, MEDIAN_ROWS, replace=False)
    sample, share = points[rows], weights[rows] / weights[rows].max()
    pairs = np.triu_indices(len(rows), 1)
    distances = Kernel(WIDTHS[name].metric).matrix(sample, sample)[pairs]
    counts = np.outer(share, share)[pairs][distances > 0]
    distances = distances[distances > 0]
    if len(distances) == 0:
        return 1.0
    order = np.argsort(distances)
    below = np.cumsum(counts[order])
    # Where the halfway point falls between two pairs, take their mean as numpy does.
    middle = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return WIDTHS[name].gamma(float(distances[order[middle]].mean()))
