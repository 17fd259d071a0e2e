"""What a posterior says beyond an error bar: draws of the function, and slopes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.points import dense
from .._runtime.loader import core
from .._runtime.memory import require_memory, row_slices
from .._runtime.progress import track
from .._runtime.types import Data, Floats, Mask, Points
from ..kernels._settled import require_finite
from .fitted import FittedModel
from .posterior import Covariance, DifferentiableCovariance
from .queries import Slopes, Values

# A difference in extended precision holds about this many arrays of its size at once.
_ARRAYS_IN_A_DIFFERENCE = 12
# A triangular solve on fewer slopes at a time would spend its time reading the factor.
_LEAST_SLOPES = 96


def exact_deviations(
    model: FittedModel, table: Data, count: int, rng: np.random.Generator
) -> Floats:
    """Draws less the mean, for an amplitude of one: rows × targets × count."""
    posterior, rows = model.finite_posterior, table.shape[0]
    what, cure = f"Drawing {count} samples exactly at {rows} rows", "Use fewer rows or samples."
    require_memory(
        8 * rows * (rows * (3 + model.targets) + count * (3 + model.targets)), what, cure
    )
    covariances = model.unit_covariance(table, True)
    result = standard_normals(rng, rows, model.targets, count)
    for alpha in np.unique(posterior.alphas):
        targets = posterior.alphas == alpha
        normals = result[:, targets].reshape(rows, -1)
        own = core.root_product(covariances[..., targets.argmax()], normals)
        result[:, targets] = own.reshape(rows, -1, count)
    return result


def standard_normals(rng: np.random.Generator, rows: int, targets: int, count: int) -> Floats:
    """Samples are drawn first, so that asking for more leaves the earlier ones as they were."""
    return rng.standard_normal((count, targets, rows)).T


def along(gradient: Floats, jacobian: Floats | None) -> Floats:
    """From rows × features × targets, to the same for the jacobian's directions."""
    return gradient if jacobian is None else np.einsum("ijt,ijk->ikt", gradient, jacobian)


def gradient_std(model: FittedModel, table: Data, jacobian: Floats | None = None) -> Floats:
    """The standard deviation of each slope: rows × features or directions × targets."""
    if jacobian is not None:  # the columns that a long table adds do not move
        jacobian = np.pad(jacobian, [(0, 0), (0, table.shape[1] - jacobian.shape[1]), (0, 0)])

    def spreads(covariance: Covariance, X: Points, rows: slice) -> Floats:
        slopes = _slopes(model, X, False, None if jacobian is None else jacobian[rows])
        variance = np.maximum(require_finite(covariance(slopes).reshape(X.shape[0], -1)), 0)
        unbounded = slopes.are_unbounded(model.kernel).reshape(variance.shape)
        return np.where(unbounded, np.inf, np.sqrt(variance))

    std = _for_each_slope(
        model, table, spreads, (table if jacobian is None else jacobian).shape[-1]
    )
    for targets, shortfall, root in _shortfalls(model):
        added = np.linalg.norm(along(shortfall.gradient(table), jacobian) @ root, axis=-1)[
            ..., None
        ]
        added = added * np.sqrt(model.finite_posterior.amplitude[targets])
        std[..., targets] = np.hypot(std[..., targets], added)
    return std


def _shortfalls(model: FittedModel) -> list[tuple[Mask, FittedModel, Floats]]:
    """With fixed effects: for each alpha, its targets and `FittedModel.shortfall`."""
    alphas = model.finite_posterior.alphas
    distinct = np.unique(alphas).tolist() if model.effects else []
    return [(alphas == alpha, *model.shortfall(alpha)) for alpha in distinct]


def std_gradient(model: FittedModel, table: Data) -> Floats:
    """The slope of the standard deviation: rows × features × targets."""

    def slopes(covariance: Covariance, X: Points, _: slice) -> Floats:
        points = model.kernel.points("X", X)
        if isinstance(covariance, DifferentiableCovariance):
            variance, gradient = covariance.variance_and_gradient(dense(points))
            gradient = model.kernel.by_column(X, gradient)
        else:
            # The variance's slope is twice the covariance of the value with the slope.
            variance = covariance(Values(points, False))
            gradient = 2 * covariance(_slopes(model, X, True)).reshape(X.shape)
        std = np.sqrt(np.maximum(require_finite(variance[:, None]), 0))
        return require_finite(gradient) / np.where(std > 0, 2 * std, np.inf)

    gradient = _for_each_slope(model, table, slopes, table.shape[1])
    for targets, shortfall, root in _shortfalls(model):
        own = replace(model, effects=None).unit_covariance(
            table, False, with_gaps=False, tight=True
        )
        own, roots = own[:, None, targets], shortfall.predict(table) @ root
        added = np.einsum("ijk,ik->ij", shortfall.gradient(table) @ root, roots)[..., None]
        added = added * np.sqrt(model.finite_posterior.amplitude[targets])
        whole = np.sqrt(own + (roots**2).sum(axis=1)[:, None, None])
        both = gradient[..., targets] * np.sqrt(own) + added
        gradient[..., targets] = both / np.where(whole > 0, whole, np.inf)
    return gradient


def _for_each_slope(
    model: FittedModel,
    table: Data,
    function: Callable[[Covariance, Points, slice], Floats],
    features: int,
) -> Floats:
    """`function` gives so many values for each of some encoded rows, for an amplitude of one."""
    model.require_gradient()
    posterior, rows = model.finite_posterior, table.shape[0]
    count, coordinates = model.expansion.points.shape
    per_row = _ARRAYS_IN_A_DIFFERENCE * (features + 1) * (posterior.size + coordinates)
    least = -(-_LEAST_SLOPES // features)
    needed = min(rows, least) * per_row + rows * features * model.targets + count * coordinates
    require_memory(8 * needed, "The error bars of this gradient", "Use fewer rows or columns.")

    encoded, result = model.filled(table), np.empty((rows, features, model.targets))
    for alpha in np.unique(posterior.alphas):
        covariance, targets = posterior.covariance(float(alpha)), posterior.alphas == alpha
        for block in track(row_slices(rows, per_row, least), "differentiating"):
            result[block, :, targets] = function(covariance, encoded[block], block)[..., None]
    # An amplitude of zero leaves the function no room to vary, however rough the kernel.
    return np.where(posterior.amplitude > 0, result, 0) * np.sqrt(posterior.amplitude)


def _slopes(
    model: FittedModel, X: Points, with_values: bool, jacobian: Floats | None = None
) -> Slopes:
    """The query for the slope in each column of these encoded rows, or along each direction."""
    kernel, (rows, columns) = model.kernel, X.shape
    moves = np.tile(np.eye(columns), (rows, 1, 1)) if jacobian is None else jacobian.swapaxes(1, 2)
    owners = np.arange(rows).repeat(moves.shape[1])
    directions = kernel.by_feature(X, owners, moves.reshape(-1, columns))
    return Slopes.of(kernel, model.expansion.points, kernel.points("X", X), directions, with_values)
