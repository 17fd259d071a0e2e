"""The products (∂K/∂θ)·c, from which a search gets its curvature."""

import numpy as np

from .._data.points import for_core
from .._runtime.loader import core
from .._runtime.types import Floats, Points
from ._base import Kernel
from ._derived import source_of
from ._features import Output
from ._program import Derivatives
from ._settled import SettledKernel, by_differences


def derivative_products(kernel: SettledKernel, X: Points, points: Points, c: Floats) -> Floats:
    """Rows × theta, on these rows of the table and their points."""
    if kernel.function and (parts := kernel.summands()):
        return np.hstack([derivative_products(own, X, own.features.of(X), c) for own in parts])
    if kernel.function:
        return _by_differences(kernel, X, c)
    program, (native, moves_points) = kernel._unshared, kernel.for_derivatives()
    features, count = program.features, len(c)
    readers = _map_of_each_metric(kernel) if moves_points else [None] * len(program.metrics)
    if readers is None:
        return _by_differences(kernel, X, c)
    inputs = {m: features.centred(features.maps[m], X) for m in readers if m is not None}
    wanted = [
        np.empty((count, 0)) if m is None else inputs[m] if kind == "dot" else _monomials(inputs[m])
        for m, (kind, *_) in zip(readers, program.metrics, strict=True)
    ]
    by_node, by_scale, by_period, sums = core.derivative_products(
        native, for_core(points), c, wanted
    )
    by_map = [np.zeros((count, linear.matrix.size)) for linear in features.maps]
    for m, metric, own in zip(readers, program.metrics, sums, strict=True):
        if m is not None and metric[0] == "dot":
            half = core.matmul(own, features.maps[m].matrix.T)[:, :, None] * inputs[m][:, None]
            half += core.matmul(inputs[m], features.maps[m].matrix.T)[:, :, None] * own[:, None]
            by_map[m] += half.reshape(count, -1)
        elif m is not None:
            scales = np.ones(metric[2]) if metric[3] is None else metric[3]
            by_map[m] += _by_matrix(
                2 * scales[:, None] ** 2 * features.maps[m].matrix, inputs[m], own
            )
    gamma, _, coef0, shape = by_node.T.reshape(-1, 4, count).transpose(1, 0, 2)
    found = Derivatives(gamma, coef0, shape, by_scale, by_period, by_map)
    each = [slope(found) for slope in program.slopes]
    return np.column_stack([np.empty((count, 0)), *(v if np.ndim(v) else c * v for v in each)])


def _map_of_each_metric(kernel: SettledKernel) -> list[int | None] | None:
    """None unless whatever reads a map is a squared distance or dot product of all its outputs."""
    features, found = kernel._unshared.features, list[int | None]()
    every = features.every
    for kind, first, count, _, _ in kernel._unshared.metrics:
        run = every[first : first + count]
        outputs = [feature for feature in map(source_of, run) if isinstance(feature, Output)]
        if outputs:
            linear = features.maps[outputs[0].map]
            whole = [Output(outputs[0].map, row) for row in range(len(linear.matrix))]
            nested = any(isinstance(source_of(own), Output) for own in linear.inputs)
            if kind not in ("squared_distance", "dot") or run != whole or nested:
                return None
        found.append(outputs[0].map if outputs else None)
    return found


def _monomials(x: Floats) -> Floats:
    """1, x, and the products of two columns of x."""
    first, second = np.triu_indices(x.shape[1])
    return np.column_stack([np.ones(len(x)), x, x[:, first] * x[:, second]])


def _by_matrix(slope: Floats, x: Floats, sums: Floats) -> Floats:
    """slope·Σⱼ Wᵢⱼ(xᵢ - xⱼ)(xᵢ - xⱼ)ᵀ for each row i, from the sums of W times the monomials."""
    count, width = x.shape
    places = np.zeros((width, width), np.intp)
    places[np.triu_indices(width)] = 1 + width + np.arange(sums.shape[1] - 1 - width)
    x, sums = np.ascontiguousarray(x.T), np.ascontiguousarray(sums.T)
    half = x[:, None] * (sums[0] * x / 2 - sums[1 : 1 + width])
    moments = sums[np.maximum(places, places.T)] + half + half.transpose(1, 0, 2)
    return core.matmul(slope, moments.reshape(width, -1)).reshape(-1, count).T


def _by_differences(kernel: SettledKernel, X: Points, c: Floats) -> Floats:
    def product(expression: Kernel) -> Floats:
        moved = SettledKernel(expression, kernel.width, kernel.columns)
        points = moved.features.of(X)
        return moved.product(points, points, c[:, None])[:, 0]

    return np.column_stack([np.empty((len(c), 0)), *by_differences(kernel.expression, product)])
