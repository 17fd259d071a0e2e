"""The eigenpairs of a centred kernel matrix, and the projection onto them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from .._data.points import copy_groups, for_core, natural_origin, shifted
from .._model.expansion import Expansion
from .._runtime.lapack import decompose
from .._runtime.loader import core
from .._runtime.memory import fits_in_memory, require_memory
from .._runtime.threads import serial_blas
from .._runtime.types import Floats, Points
from ..kernels._settled import PRECOMPUTED, SettledKernel, require_finite
from .krylov import basis_size, leading_eigenpairs
from .rounding import EPS, EPS32, was_float32

# As in scikit-learn: shares of the largest eigenvalue that count as zero, and as truly negative.
_ZERO_SHARE, _NEGATIVE_SHARE = 1e-12, 1e-5
_NEGATIVE_SHARE_FLOAT32 = 5e-3
# Rows whose means differ from their columns' by less than this share may differ by rounding alone.
_OFFSET_SHARE = 1e-5
# The largest eigenvalue must stand this far above the rounding that centring leaves.
_LEAST_SIGNAL = 1e5
# Entries that cost more flops than this are stored, if they fit, and not computed at every step.
_COSTLY_ENTRY = 250


@dataclass(frozen=True)
class EigenOptions:
    solver: str
    tol: float
    max_iter: int
    rng: np.random.Generator
    memory_limit: float | None


@dataclass(frozen=True)
class Components:
    values: Floats  # descending, and exactly zero where they are rounding
    vectors: Floats
    projection: Expansion


def find_components(
    kernel: SettledKernel, X: Points, count: int, drop_zeros: bool, options: EigenOptions
) -> Components:
    if kernel.name != "linear":
        return _from_kernel(kernel, X, count, drop_zeros, options)
    if not sparse.issparse(X) and min(X.shape) <= 4 * basis_size(count):
        cure = "Set a smaller n_components."
        require_memory(
            4 * X.nbytes + 24 * len(X) * count * (not drop_zeros),
            "The SVD of X",
            cure,
            options.memory_limit,
        )
        return _by_svd(X, count, drop_zeros)
    origin = natural_origin(X)
    moved = shifted(X, origin)
    found = _from_kernel(kernel, moved, count, drop_zeros, options)
    dual, primal = found.projection.dual, moved.T @ found.projection.dual
    return replace(
        found, projection=Expansion(X, dual, found.projection.intercept - origin @ primal, primal)
    )


def without_row_offsets(matrix: Floats) -> Floats:
    """Centring removes a constant from each row, so a matrix that is symmetric but for such
    constants, as one centred on one side is, has the components of its symmetric part."""
    if matrix.shape[0] != matrix.shape[1]:
        return matrix
    offsets = matrix.mean(axis=1) - matrix.mean(axis=0)
    if np.abs(offsets).max() <= _OFFSET_SHARE * max(matrix.max(), -matrix.min()):
        return matrix
    require_memory(matrix.nbytes, "X, made symmetric,", "Pass a symmetric matrix.")
    return matrix - offsets[:, None]  # type: ignore[no-any-return]


def _from_kernel(
    kernel: SettledKernel, X: Points, count: int, drop_zeros: bool, options: EigenOptions
) -> Components:
    rows, crowding = X.shape[0], {"auto": 2, "dense": np.inf}.get(options.solver, 1)
    iterative = crowding * basis_size(count) < rows
    needed = 24 * rows * basis_size(count) if iterative else _dense_bytes(rows, count)
    what = f"Finding {count} components of {rows} rows"
    require_memory(needed, what, "Set a small n_components.", options.memory_limit)
    native, matrix = kernel.for_solver(X, options.memory_limit)
    means = require_finite(_product(native, matrix, np.full((rows, 1), 1 / rows)))[:, 0]
    noise = 4 * EPS * max(np.abs(native.diagonal(matrix)).sum(), np.abs(means).sum(), 1e-280)
    found = _by_iteration(native, matrix, count, noise, options) if iterative else None
    values, vectors = found or _by_dense_solve(native, matrix, count)
    inherited = _inherited_rounding(native, matrix)
    negative_share = _NEGATIVE_SHARE_FLOAT32 if inherited else _NEGATIVE_SHARE
    if values[-1] < -max(negative_share * values[0], 100 * noise, inherited):
        raise ValueError(
            f"There are significant negative eigenvalues, down to {values[-1]:.3g}: this kernel is "
            "indefinite on X. Lower n_components, or use a positive definite kernel."
        )
    if values[0] < _LEAST_SIGNAL * noise and len(copy_groups(X)[0]) > 1:
        raise core.ConditioningError(
            "The problem is too ill-conditioned for float64: the kernel is so nearly constant that "
            "centring leaves only rounding. Standardise X (StandardScaler), or change gamma."
        )
    if noise < values[0] <= inherited and len(copy_groups(X)[0]) > 1:
        raise core.ConditioningError(
            "The kernel matrix was rounded to float32, and is so nearly constant that centring "
            "leaves only that rounding. Compute it in float64, or standardise the rows first."
        )
    zero = max(_ZERO_SHARE * values[0], noise, inherited)
    values, vectors = _tidy(values, vectors, zero, drop_zeros)
    dual = _over_roots(vectors - vectors.mean(axis=0), values)
    points = np.empty((rows, 0)) if kernel.is_precomputed else X
    return Components(values, vectors, Expansion(points, dual, -means @ dual))


def _inherited_rounding(kernel: SettledKernel, X: Points) -> float:
    """How far the eigenvalues of a user's matrix moved when it was rounded to float32. By Weyl's
    inequality that is at most the norm of the error, and each entry is off by about eps of itself.
    """
    if not kernel.is_precomputed or not was_float32(X):
        return 0.0
    return EPS32 * float(np.linalg.norm(X))


def _tidy(values: Floats, vectors: Floats, zero: float, drop_zeros: bool) -> tuple[Floats, Floats]:
    """Zeroes what is rounding, and makes each vector's largest entry positive."""
    values = np.where(values > zero, values, 0)
    if drop_zeros:
        values, vectors = values[values > 0], vectors[:, values > 0]
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
    return values, np.ascontiguousarray(vectors * np.sign(largest))


def _over_roots(vectors: Floats, values: Floats) -> Floats:
    return vectors / np.sqrt(np.where(values > 0, values, np.inf))


def _by_svd(X: Floats, count: int, drop_zeros: bool) -> Components:
    """The linear kernel is plain PCA, which keeps the digits that forming K would lose."""
    origin = natural_origin(X)
    left, singular, right = decompose(partial(np.linalg.svd, full_matrices=False), X - origin)
    with np.errstate(over="ignore"):
        values = require_finite(singular[None, :count] ** 2)[0]
    if was_float32(X):
        # Each column's rounding is in proportion to its size, and reaches a component by its axis.
        rounding = EPS32**2 * right[:count] ** 2 @ np.einsum("ij,ij->j", X, X)
        values[np.flatnonzero(values > rounding).max(initial=0) + 1 :] = 0
    missing = 0 if drop_zeros else count - len(values)
    values, left = np.pad(values, (0, missing)), np.pad(left[:, :count], ((0, 0), (0, missing)))
    values, vectors = _tidy(values, left, (len(X) * EPS) ** 2 * values[0], drop_zeros)
    found = np.count_nonzero(values)
    primal = np.zeros((X.shape[1], len(values)))
    primal[:, :found] = right[:found].T * np.sign(
        (left[:, :found] * vectors[:, :found]).sum(axis=0)
    )
    return Components(
        values, vectors, Expansion(X, _over_roots(vectors, values), -origin @ primal, primal)
    )


def _product(kernel: SettledKernel, X: Points, vectors: Floats) -> Floats:
    return core.symmetric_kernel_product(kernel.native, for_core(X), vectors)


def _dense_bytes(rows: int, count: int) -> float:
    return 8 * rows * (2 * rows + 3 * count)


def _by_iteration(
    kernel: SettledKernel, X: Points, count: int, noise: float, options: EigenOptions
) -> tuple[Floats, Floats] | None:
    """None asks the dense solver to take over."""
    rows = X.shape[0]
    dense_fits = fits_in_memory(_dense_bytes(rows, count), options.memory_limit)
    if dense_fits and kernel.native.flops_per_entry(for_core(X)) > _COSTLY_ENTRY:
        kernel, X = PRECOMPUTED, kernel.matrix(X, X)

    def centred(vectors: Floats) -> Floats:
        product = _product(kernel, X, vectors - vectors.mean(axis=0))
        return product - product.mean(axis=0)  # type: ignore[no-any-return]

    with serial_blas():
        found = leading_eigenpairs(
            centred, rows, count, options.tol, 8 * noise, options.max_iter, options.rng
        )
    if found is None and not dense_fits:
        raise core.ConvergenceError(
            f"The components did not converge in {options.max_iter} steps, which happens when "
            "eigenvalues crowd together, and a dense solve does not fit in memory. Raise "
            "max_iter or tol, or lower gamma."
        )
    return found


def _by_dense_solve(kernel: SettledKernel, X: Points, count: int) -> tuple[Floats, Floats]:
    matrix = kernel.matrix(X, X)
    # Twice, because what the first means round off would add up to a component of its own.
    for axis in 0, 1, 0, 1:
        matrix -= matrix.mean(axis=axis, keepdims=True)
    values, vectors = core.eigendecompose_in_place(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]
