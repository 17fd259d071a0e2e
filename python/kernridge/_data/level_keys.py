"""A whole number for each level that follows from the level alone.

Its code does not: that is its place among the levels that a sample or the first batches showed.
Whatever must be the same however the rows arrive reads the key.
"""

import zlib
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from .._runtime.types import Floats, Points
from .cells import Level, respelt

if TYPE_CHECKING:
    from .columns import Columns


@lru_cache(16)  # each block of rows asks again
def keys_of(levels: tuple[Level, ...]) -> Floats:
    # As decimals, equal integers and floats are spelt alike.
    names = (own if isinstance(own, str) else str(Decimal(own)) for own in map(respelt, levels))
    return np.array([zlib.crc32(name.encode(errors="surrogatepass")) for name in names], float)


def looked_up(codes: Floats, known: Floats) -> Floats:
    """From the codes of a keyed `Plan` to keys, given those of the known levels. Gaps stay."""
    found = np.where(codes >= 0, codes - len(known), codes)
    is_known = (codes >= 0) & (codes < len(known))
    found[is_known] = known[codes[is_known].astype(np.intp)]
    return found


def with_keys(X: Points, columns: "Columns | None") -> Points:
    """Encoded rows, with keys for codes."""
    if columns is None or not columns.categorical.any():
        return X
    X = X.copy()
    for j in np.flatnonzero(columns.categorical):
        X[:, j] = looked_up(X[:, j], keys_of(columns.items[j].levels))
    return X
