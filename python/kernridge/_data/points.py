"""Operations on checked points that are the same for dense and sparse storage."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._runtime.types import Floats, Indices, Points
from .byte_points import BytePoints, widened

# Sparse points stay sparse only when they are this wide and this empty. Otherwise dense is faster.
_NARROW_FEATURES = 64
_DENSE_SHARE = 0.2


def for_core(points: Points) -> Any:
    if isinstance(points, np.ndarray):
        return points
    indices = np.asarray(points.indices, np.int64), np.asarray(points.indptr, np.int64)
    return (points.data, *indices, points.shape[1])


def dense(points: Points) -> Floats:
    values: Floats = widened(points) if isinstance(points, np.ndarray) else points.toarray("C")
    return values


def best_storage(points: Points) -> Points:
    if isinstance(points, np.ndarray):
        return points
    rows, features = points.shape
    wide = features > _NARROW_FEATURES and points.nnz < _DENSE_SHARE * rows * features
    return points if wide else dense(points)


def stored_like(points: Points, model: Points) -> Points:
    if isinstance(model, np.ndarray):
        return points if isinstance(points, np.ndarray) else dense(points)
    return points if sparse.issparse(points) else sparse.csr_array(dense(points))


def stack(blocks: Sequence[Any]) -> Any:
    """One above the other, stored like the first. They may also be masked, or pandas frames."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if sparse.issparse(first):
        return sparse.vstack([stored_like(block, first) for block in blocks], "csr")
    if hasattr(first, "iloc"):
        joined = nw.get_native_namespace(first).concat(blocks, ignore_index=True)
        # Where their levels differ, categories that are numbers would come back as plain numbers.
        declared = [label for label, dtype in first.dtypes.items() if dtype == "category"]
        return joined.astype(dict.fromkeys(declared, "category"))
    join = np.ma.concatenate if any(map(np.ma.is_masked, blocks)) else np.concatenate
    return join([dense(block) for block in blocks])


def scramble(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A hash of each value, which leaves zero as it is."""
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


def values_per_row(table: Any) -> float:
    return float(3 * table.nnz / table.shape[0] if sparse.issparse(table) else table.shape[1])


def copy_groups(points: Points) -> tuple[Indices, Indices]:
    """The first row of each set of equal rows, and the set of each row. The order of the sets does
    not depend on that of the rows."""
    if sparse.issparse(points):
        points = points.copy()
        points.eliminate_zeros()
        spans = map(slice, points.indptr[:-1], points.indptr[1:])
        keys = (points.indices[span].tobytes() + points.data[span].tobytes() for span in spans)
    elif isinstance(points, BytePoints):
        keys = (row.tobytes() for row in np.asarray(points))
    else:
        keys = (row.tobytes() for row in points + 0.0)  # the sum makes -0.0 equal to 0.0
    rows = list(keys)
    labels = {key: label for label, key in enumerate(sorted(set(rows)))}
    groups = np.array([labels[key] for key in rows])
    return np.unique(groups, return_index=True)[1], groups


def merged_copies(
    points: Points, weights: Floats, column: int | None = None
) -> tuple[Points, Floats]:
    """Copies of a row as one heavier row. With a `column`, no other is compared."""
    if column is None:
        firsts, groups = copy_groups(points)
    else:
        _, firsts, groups = np.unique(points[:, column], return_index=True, return_inverse=True)
    return points[firsts], np.bincount(groups, weights).astype(np.float64)


def group_means(values: Floats, weights: Floats, groups: Indices) -> tuple[Floats, Floats]:
    """The weighted mean of each group's rows, and each group's total weight."""
    totals = np.bincount(groups, weights).astype(np.float64)
    means = np.empty((len(totals), values.shape[1]))
    # Starting from one member makes the mean of equal values exact.
    means[groups] = values
    if len(totals) < len(groups):
        np.add.at(means, groups, (values - means[groups]) * (weights / totals[groups])[:, None])
    return means, totals


def column_spreads(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's weighted mean and standard deviation, which is zero if only rounding varies."""
    share, sizes = weights / weights.sum(), np.abs(values).max(axis=0)
    sizes[sizes == 0] = 1
    shifted = (values - values[0]) / sizes
    mean = share @ shifted
    spreads = np.sqrt(share @ (shifted - mean) ** 2)
    constant = np.abs(shifted).max(axis=0) <= 4 * np.finfo(float).eps
    return values[0] + mean * sizes, np.where(constant, 0, spreads * sizes)


def natural_origin(points: Points) -> Floats:
    """A point amid the data, which sparse points can be shifted by without filling in.

    A linear model with an intercept is the same about any origin, and about this one the kernel
    keeps its digits. That of bytes is exact anyway, so where it is the smaller they stay bytes.
    """
    if isinstance(points, BytePoints) and points.shape[1] >= len(points):
        return np.zeros(points.shape[1])
    if isinstance(points, np.ndarray):
        return column_spreads(points, np.ones(len(points)))[0]
    full = np.flatnonzero(np.bincount(points.indices, minlength=1) == points.shape[0])
    origin = np.zeros(points.shape[1])
    origin[full] = natural_origin(dense(points[:, full]))
    return origin


def shifted(points: Points, origin: Floats) -> Points:
    if not np.count_nonzero(origin):
        return points
    if isinstance(points, np.ndarray):
        return points - origin
    moved = sparse.csr_array(
        points - sparse.csr_array(origin[None])[np.zeros(points.shape[0], int)]
    )
    moved.sort_indices()
    return moved
