"""Random Fourier features, as a kernel between a row and a wave."""

import copy
from typing import Self

import numpy as np

from .._data.level_keys import looked_up
from .._data.points import dense, scramble
from .._runtime.types import Floats, Points
from ._base import Kernel
from ._program import Program, Slope

# A level becomes a whole number: itself if it is one below this, and otherwise a hash above it.
# More would cost the phases digits, and fewer would let levels collide.
CODES = 2**19


class Waves(Kernel):
    """amplitude·cos 2π(ω·(u − origin) + φ), where u are the features of `kernel`.

    The other point is [ω, φ]. With `linear`, a list of features, it is [ω, φ, a, b], and the wave
    is multiplied by a + b·u[linear]. That gives terms their own sizes, and `Linear` its features.
    """

    amplitude: float
    origin: Floats
    kernel: Kernel | None  # the one that is estimated; a file of version 1 does not say
    linear: list[int] | None
    counts: list[int] | None  # how many of the waves belong to each of its terms
    pairs: list[int] | None  # the first wave of each random pair, if that was recorded
    keyed: bool  # levels meet the waves as their keys, and not as their places
    _shorthand = "fourier"

    def __init__(
        self,
        amplitude: float,
        origin: Floats,
        kernel: Kernel | None = None,
        linear: list[int] | None = None,
        counts: list[int] | None = None,
        pairs: list[int] | None = None,
        keyed: bool = False,
    ) -> None:
        self._keep(amplitude=amplitude, origin=origin, kernel=kernel, linear=linear, counts=counts)
        self.pairs, self.keyed = pairs, keyed

    @property
    def _children(self) -> tuple[Kernel, ...]:
        return () if self.kernel is None else (self.kernel,)

    def _with_children(self, children: list[Kernel]) -> Self:
        fresh = copy.copy(self)
        fresh.kernel = children[0] if children else None
        return fresh

    @property
    def coordinates(self) -> int:
        """The length of a wave."""
        return len(self.origin) + 1 + (0 if self.linear is None else 1 + len(self.linear))

    def _emit(self, program: Program) -> dict[str, Slope]:
        if self.kernel is not None:
            program.add(self.kernel)  # for its features alone
            program.nodes.clear()
        phase_end = len(self.origin) + 1
        # A count of the features stands for all coordinates from the first on.
        count = len(self.origin) if self.linear is None else phase_end
        program.metrics[:] = [("dot", 0, count, None, None)]
        program.node("wave", 0, gamma=self.amplitude)
        if self.linear is not None:
            program.metrics.append(("dot", phase_end, 1 + len(self.linear), None, None))
            program.node("identity", 1)
            program.node("product", 2)
        return {}

    def lifted(self, rows: Points, levels: dict[int, Floats | None]) -> Floats:
        """The rows as they meet the waves. `levels` has each feature that is compared for equality,
        with the keys of its known levels unless it holds numbers."""
        rows, width = dense(rows), len(self.origin)
        lifted = np.ones((len(rows), self.coordinates))
        # Subtracting first keeps the digits of large offsets.
        np.subtract(rows, self.origin, out=lifted[:, :width])
        for feature, keys in levels.items():
            values = rows[:, feature]
            if keys is not None and self.keyed:
                values = _short_keys(values, keys)
            elif keys is not None:
                values = np.where(values < len(keys), values, -1.0)
            lifted[:, feature] = _codes(values)
        if self.linear is not None:
            lifted[:, width + 2 :] = rows[:, self.linear]
        return lifted

    def lifted_moves(self, moves: Floats) -> Floats:
        """Changes in the features, as those in the lifted coordinates."""
        lifted, width = np.zeros((len(moves), self.coordinates)), len(self.origin)
        lifted[:, :width] = moves
        if self.linear is not None:
            lifted[:, width + 2 :] = moves[:, self.linear]
        return lifted

    def lowered(self, slopes: Floats) -> Floats:
        """Derivatives in the lifted coordinates, as those in the features."""
        width = len(self.origin)
        if self.linear is not None:
            slopes[:, self.linear] += slopes[:, width + 2 :]
        return slopes[:, :width]


def _short_keys(codes: Floats, keys: Floats) -> Floats:
    """Keys below CODES. Of known levels that would then be alike, the later ones go by place."""
    short = -np.arange(1, len(keys) + 1, dtype=np.float64)
    distinct, first = np.unique(keys % CODES, return_index=True)
    short[first] = distinct
    found = looked_up(codes, short)
    return np.where(found >= 0, found % CODES, found)


def _codes(values: Floats) -> Floats:
    is_code = (values >= 0) & (values < CODES) & (values == np.floor(values))
    hashed = scramble(scramble(values.view(np.uint64))) % np.uint64(CODES)
    return np.where(is_code, values, CODES + hashed)
