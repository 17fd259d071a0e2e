"""The product with K on one to three columns, against the plain product."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from harness import agreement, measure
from kernridge._runtime.loader import core
from kernridge._runtime.types import Floats
from report import duration, size, table, times

CLUSTERS, CHECKED_ROWS = 50, 480
# The profile, the length scale, the columns and the numbers of rows.
CASES = [
    ("matern32", 1e-4, 1, [10**5, 10**6, 10**7]),
    ("matern32", 0.03, 2, [10**4, 10**5, 10**6]),
    ("matern12", 0.03, 2, [10**6]),
    ("matern32", 0.1, 3, [10**6]),
]


def clustered(rows: int, columns: int, seed: int) -> Floats:
    """Normal clusters in the unit cube, whose widths run from 0.001 to 0.1."""
    centres = np.random.default_rng(0).uniform(size=(CLUSTERS, columns))
    widths, rng = np.geomspace(1e-3, 0.1, CLUSTERS), np.random.default_rng(seed)
    which = rng.integers(CLUSTERS, size=rows)
    points: Floats = centres[which] + widths[which, None] * rng.normal(size=(rows, columns))
    return points


def _row(profile: str, length_scale: float, columns: int, rows: int) -> list[str]:
    metric = ("squared_distance", 0, -1, None, None)
    kernel = core.Kernel([metric], [(profile, 0, 1 / length_scale, 3.0, 1.0, 1.0)])
    X, Z = clustered(rows, columns, 1), clustered(rows, columns, 2)
    v = np.random.default_rng(3).normal(size=(rows, 1))
    fast = measure(partial(core.kernel_product, kernel, X, Z, v))
    # With no memory to spend, it is the plain product.
    plain = measure(partial(core.FastProduct(kernel, X[:CHECKED_ROWS], Z, 1, 1, 0).apply, v))
    error = agreement(fast.value[:CHECKED_ROWS], plain.value, 1e-14, float(np.linalg.norm(v)))
    gain = times(plain.seconds * rows / CHECKED_ROWS / fast.seconds)
    cells = duration(fast.seconds), size(fast.megabytes), gain, f"{error:.0e}"
    return [profile, str(columns), f"{rows:,}", *cells]


def _rows() -> Iterator[list[str]]:
    for profile, length_scale, columns, sizes in CASES:
        for rows in sizes:
            yield _row(profile, length_scale, columns, rows)


def main() -> None:
    header = ["kernel", "columns", "rows", "time", "memory", "over the plain product", "difference"]
    table("fast product", header, _rows())
