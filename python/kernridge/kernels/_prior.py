"""What a search believes of one parameter before it sees y, on the scale of theta."""

from dataclasses import dataclass
from typing import Any, Literal

from .._runtime.types import Floats


@dataclass(frozen=True)
class Extents:
    """For each column that a kernel reads, two sizes in that column's units. Neither is zero."""

    spreads: Floats
    ranges: Floats


@dataclass(frozen=True)
class Prior:
    """A Cauchy distribution for each entry, whose heavy tails let the data overrule it cheaply.
    Each field is a number, or has one for each entry."""

    centre: Any
    width: float
    low: Any  # beyond these two, the data can tell no values apart
    high: Any
    step: Any = 1.0  # a move that matters about as much as a factor of e in a length scale
    role: Literal["length", "weight"] | None = None
    # With these, the entries lie about any common multiple of one of them, and not about `centre`.
    proportions: tuple[Floats, ...] = ()
