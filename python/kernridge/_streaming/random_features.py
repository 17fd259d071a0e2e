"""The basis of random Fourier features (Rahimi and Recht, 2007)."""

from dataclasses import dataclass

import numpy as np

from .._data.rows import Rows
from .._runtime.memory import require_memory
from ..kernels._settled import SettledKernel
from ..kernels._spectrum import draw_waves
from .basis import Basis


@dataclass(frozen=True, eq=False)
class RandomFeatures:
    """A rule for drawing them."""

    size: int
    memory_limit: float | None
    sample_rows = 0
    follows_rows = False

    def basis(self, kernel: SettledKernel, sample: Rows, seed: int) -> Basis:
        needed = 8 * self.size * (6 * len(kernel.features) + self.size)
        what = f"A model with {self.size} features"
        require_memory(needed, what, "Use fewer.", self.memory_limit)
        return Basis(*draw_waves(kernel, sample.X, self.size, np.random.default_rng(seed)), None)

    def following(
        self, old: Basis, kernel: SettledKernel, batch: Rows, sample: Rows, growth: float, seed: int
    ) -> Basis:
        return self.basis(kernel, sample, seed)
