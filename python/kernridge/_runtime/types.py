"""Names for the array types that the package passes around."""

from dataclasses import fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

# Anything a user may pass as data: an array, a list, a data frame or a sparse matrix.
Data: TypeAlias = Any

# Checked points: a C-ordered float64 array, `BytePoints`, or a canonical float64 CSR matrix.
Points: TypeAlias = Any


class WithCaches:
    """A dataclass whose pickles and copies leave out what it has cached."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}
