"""Places rows in a space without units, in which no far or missing value outweighs the rest."""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Floats, Indices

# A random projection to this many dimensions keeps a tenfold ratio of distances in sight
# (Johnson and Lindenstrauss), and is few enough for a k-d tree.
_DIMENSIONS = 12
_DIMENSIONS_OF_A_CATEGORY = 4
# Values closer than these shares of their size, or of their column's spread, differ only by the
# rounding of the arithmetic that made them.
_ROUNDING_OF_SIZE = 16 * np.finfo(float).eps
_ROUNDING_OF_SPREAD = 1e-9


@dataclass(frozen=True, eq=False)
class Axis:
    """One column, in units of its spread."""

    codes: Indices  # each row's place among the distinct values
    positions: Floats  # of the distinct values; a category's are all one apart
    steps: Floats  # how finely the column is recorded at each
    categorical: bool

    @classmethod
    def of(cls, column: Floats, categorical: bool = False) -> "Axis":
        values, codes = np.unique(column, return_inverse=True)
        known = values[~np.isnan(values)] / 2  # halved, so that no gap overflows
        if categorical or len(known) < 2:
            return cls(codes, np.arange(len(values), dtype=float), np.ones(len(values)), True)
        # The shortest half of the distinct values is a spread that neither far values nor a heap
        # of equal ones can move.
        half = len(known) // 2
        spread = (known[half:] - known[:-half]).min()
        gaps = np.diff(known)
        gaps[gaps <= _ROUNDING_OF_SIZE * np.abs(known[1:]) + _ROUNDING_OF_SPREAD * spread] = 0
        gaps = np.minimum(gaps, spread) / spread
        gaps = np.append(gaps, np.ones(len(values) - len(known)))
        codes, gaps = np.append(0, np.cumsum(gaps > 0))[codes], gaps[gaps > 0]
        # A value that stands alone, as a code for "missing" does, is a category of its own.
        sides = np.concatenate([[1], gaps, [1]])
        steps = np.where(np.minimum(sides[1:], sides[:-1]) == 1, 1, sides.min())
        return cls(codes, np.append(0, np.cumsum(gaps)), steps, False)

    @property
    def counts_rows(self) -> bool:
        """Whether every row has its own value, in even steps, as a row number does."""
        return len(self.positions) == len(self.codes) and self.is_even

    @property
    def is_even(self) -> bool:
        """Whether its values are whole steps apart, as levels or their codes are."""
        return bool(np.median(np.diff(self.positions)) < 1.5 * self.steps.min())

    def distances(self, rows: Indices, others: Indices) -> Floats:
        apart = np.abs(self.positions[self.codes[rows]] - self.positions[self.codes[others]])
        return np.minimum(apart, 1) if self.categorical else apart

    def resolution(self, rows: Indices) -> Floats:
        """The width that the value of each of these distinct rows stands for: the column's step,
        or the share of the others that have this very value, if that is more."""
        codes = self.codes[rows]
        shared = (np.bincount(codes)[codes] - 1) / len(rows)
        return np.maximum(self.steps[codes], shared)


def embed(axes: list[Axis]) -> Floats:
    """Coordinates for each row, a dozen at most. Equal rows get equal bits."""
    rng = np.random.default_rng(0)
    needed = sum(_DIMENSIONS_OF_A_CATEGORY if axis.categorical else 1 for axis in axes)
    width = min(needed, _DIMENSIONS)
    coordinates = np.zeros((len(axes[0].codes), width))
    for j, axis in enumerate(axes):
        if axis.categorical:
            places = rng.normal(size=(len(axis.positions), width)) / np.sqrt(2 * width)
        elif needed == width:
            places = np.outer(axis.positions, np.eye(width)[j])
        else:
            places = np.outer(axis.positions, rng.normal(size=width) / np.sqrt(width))
        coordinates += places[axis.codes]
    return coordinates


def distinct_rows(coordinates: Floats) -> tuple[Indices, Indices]:
    """One row of each set of equal ones, and the set of each row, in sorted order."""
    order = np.lexsort(coordinates.T)
    starts = np.append(True, np.diff(coordinates[order], axis=0).any(axis=1))
    sets = np.empty_like(order)
    sets[order] = np.cumsum(starts) - 1
    return order[starts], sets
