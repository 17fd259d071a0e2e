"""Wide tables of small whole numbers, such as fingerprints, genotypes and images, kept as bytes."""

from typing import Any

import numpy as np

from .._runtime.loader import core

# On fewer columns a float64 copy is small beside a kernel matrix. The core still packs it.
_FEWEST_COLUMNS = 65
# A product widens this many numbers at a time, which stay in the second cache level.
_WIDENED_AT_ONCE = 1 << 16


class BytePoints(np.ndarray[Any, Any]):
    """Reads as the float64 matrix that it stands for, so no arithmetic on it can wrap around.

    Its parts that are matrices stay bytes, as do its products, and the core reads it as it is. All
    else, a copy included, is float64.
    """

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        return part.view(BytePoints) if part.ndim == 2 else part.astype(np.float64)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("Points that are kept as bytes cannot be changed. Change a copy.")

    def copy(self, order: Any = "C") -> Any:
        return np.array(self, np.float64, order=order)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return function(*widened(args), **{key: widened(value) for key, value in kwargs.items()})

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(out, BytePoints) for out in kwargs.get("out", ())):
            return NotImplemented
        if method == "reduce" and ufunc in (np.maximum, np.minimum):
            return ufunc.reduce(np.asarray(self), **kwargs).astype(np.float64)
        if ufunc is np.matmul and not kwargs and max(own.ndim for own in inputs) == 2:
            left, right = inputs
            return _product(self, right) if left is self else _product(self.T, left.T).T
        return getattr(ufunc, method)(*widened(inputs), **kwargs)


def widened(value: Any) -> Any:
    """With plain float64 in place of any bytes, also within lists and tuples."""
    if type(value) in (list, tuple):
        return type(value)(map(widened, value))
    return np.asarray(value, np.float64) if isinstance(value, BytePoints) else value


def _product(points: BytePoints, right: Any) -> Any:
    by_rows = points.flags.c_contiguous
    count, length = points.shape if by_rows else points.T.shape
    # Thinner blocks would spend their time reading `right`, or adding up its products.
    step = max(_WIDENED_AT_ONCE // max(length, 1), right[0].size)
    parts = (slice(start, start + step) for start in range(0, max(count, 1), step))
    if by_rows:
        return np.concatenate([widened(points[part]) @ right for part in parts])
    return sum(widened(points[:, part]) @ right[part] for part in parts)


def in_bytes(table: Any, *, copy: bool = False) -> BytePoints | None:
    """None unless it is a wide dense table that bytes hold exactly."""
    if not isinstance(table, np.ndarray) or table.shape[1] < _FEWEST_COLUMNS:
        return None
    if table.dtype.kind not in "fiub" or not table.size:
        return None
    if table.dtype.itemsize == 1:
        dtype = np.uint8 if table.dtype == bool else table.dtype
        return np.asarray(table).astype(dtype, order="C", copy=copy).view(BytePoints)
    # The first row saves converting most tables that are not.
    found = None if core.as_bytes(table[:1]) is None else core.as_bytes(table)
    return None if found is None else found.view(BytePoints)
