"""How much of a spectrum is the rounding of the numbers that it was computed from."""

import numpy as np
from scipy import sparse

from .._runtime.types import Points

EPS, EPS32 = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)
_SAMPLED_VALUES = 4096
# float32 has 24 significant bits, and the mean of two such numbers has one or two more.
_FLOAT32_BITS = range(23, 27)


def was_float32(points: Points) -> bool:
    """Whether the values were rounded to float32 at some time, whatever their type is now.

    Rounded values use all the bits of their type. Exact ones, such as counts, use fewer, and lose
    nothing by being stored in float32.
    """
    values = points.data if sparse.issparse(points) else points.ravel()
    if values.size > _SAMPLED_VALUES:
        values = values[np.random.default_rng(0).integers(values.size, size=_SAMPLED_VALUES)]
    mantissas = (np.frexp(np.abs(values[values != 0]))[0] * 2.0**53).astype(np.int64)
    if not len(mantissas):
        return False
    bits = 53 - np.log2(mantissas & -mantissas)
    return int(np.quantile(bits, 0.9)) in _FLOAT32_BITS
