"""What a search may try: the user's restrictions, and ranges taken from the data."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.points import column_spreads
from .._runtime.types import Floats, Mask
from ..kernels._arguments import RADIAL, SHAPE_KEYS, WITHOUT_GAMMA, kernel_name, settle_kernel
from ..kernels._internal import Distance
from ..kernels._settled import Kernel
from .trials import with_lengths

# The length scale of a constant column, which makes the model ignore it.
IGNORED = 1e100
# alpha stays above this share of the kernel matrix's trace, where rounding cannot decide a score,
# and below this multiple, where the model is already constant.
_ALPHA_RANGE = 1e-13, 1e2


def geometric(low: float, high: float, ratio: float) -> list[float]:
    count = max(1, int(np.ceil(np.log(high / low) / np.log(ratio) - 1e-6))) + 1
    return np.geomspace(low, high, count).tolist()  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Space:
    X: Floats
    weights: Floats
    kernels: list[Any]
    alphas: list[float] | None
    gammas: list[float] | None
    degrees: list[float]
    coef0: float
    kernel_params: dict[str, Any] | None
    alpha_per_target: bool
    descend_by_likelihood: bool
    choose_by_likelihood: bool

    @cached_property
    def spreads(self) -> Floats:
        spreads = column_spreads(self.X, self.weights)[1]
        # One wild value must not make the rest of its column look constant.
        bulk = np.subtract(*np.quantile(self.X, [0.975, 0.025], axis=0, method="nearest"))
        return np.where(
            spreads > 0,
            np.where(bulk > 1e-9 * spreads, np.minimum(bulk, spreads), spreads),
            IGNORED,
        )

    @cached_property
    def varying(self) -> Mask:
        return self.spreads != IGNORED  # type: ignore[no-any-return]

    def _params(self, name: str) -> dict[str, Any] | None:
        """In a list of kernels they go to those that take any. If none does, that is an error."""
        takers = {"callable", *SHAPE_KEYS} & set(map(kernel_name, self.kernels))
        return self.kernel_params if name in takers or not takers else None

    def learns_lengths(self, kernel: Any) -> bool:
        return self.gammas is None and kernel_name(kernel) in RADIAL and bool(self.varying.any())

    def scaled(self, name: str, lengths: Floats | float) -> Kernel:
        """The kernel whose length scales are these multiples of the columns' spreads."""
        own = np.where(self.varying, self.spreads * lengths, IGNORED)
        kernel = settle_kernel(
            self.X, None, name, length_scale=own, kernel_params=self._params(name)
        )
        return with_lengths(kernel, own)

    def length_grid(self, sample: Floats) -> list[float]:
        """From the distance between neighbours to well beyond the whole data, in spreads."""
        distances = Kernel(Distance(), sample.shape[1]).matrix(*[sample / self.spreads] * 2)
        farthest = max(min(distances.max(), 10 * np.quantile(distances, 0.9)), 1.0)
        distances[distances == 0] = farthest
        nearest = float(np.median(distances.min(axis=1)))
        nearest = min(nearest, farthest)
        return geometric(nearest / 2, 2 * farthest, max(2.0, (4 * farthest / nearest) ** (1 / 14)))

    @property
    def length_limits(self) -> tuple[float, float]:
        """Descent may leave the grid, up to these multiples of a column's spread."""
        return 1e-15, 1e4 * np.sqrt(self.varying.sum())

    def fixed_kernels(self, kernel: Any) -> list[Kernel]:
        """Every setting of a kernel whose length scales are not learnt."""
        name, gammas = kernel_name(kernel), self.gammas
        if name in RADIAL and gammas is None:
            return [self.scaled(name, 1.0)]
        if name in (*WITHOUT_GAMMA, "callable", "expression"):
            gammas = [None]  # type: ignore[list-item]
        elif gammas is None:
            terms = np.abs(self.X).sum(axis=1) if name == "chi2" else (self.X**2).sum(axis=1)
            gammas = [factor / (terms.mean() or 1) for factor in geometric(1e-3, 1e2, 4)]
        degrees = self.degrees if name == "poly" else self.degrees[:1]
        return [
            settle_kernel(self.X, None, kernel, gamma, None, degree, self.coef0, self._params(name))
            for gamma, degree in itertools.product(gammas, degrees)
        ]

    def alpha_limits(self, kernel: Kernel) -> tuple[float, float]:
        if self.alphas is not None:
            return min(self.alphas), max(self.alphas)
        diagonal = np.abs(kernel.diagonal(self.X[:: len(self.X) // 1000 + 1].copy())).mean()
        trace = (diagonal or 1) * self.weights.sum()
        # A few very heavy rows must not forbid a small alpha for the rest.
        typical = (diagonal or 1) * len(self.weights) * np.median(self.weights)
        return float(_ALPHA_RANGE[0] * min(trace, typical)), float(_ALPHA_RANGE[1] * trace)

    def alpha_grid(self, kernel: Kernel) -> list[float]:
        return self.alphas or geometric(*self.alpha_limits(kernel), 10**0.25)

    def starting_alphas(self, kernel: Kernel) -> list[float]:
        guesses = np.median(self.weights) * np.array([1e-4, 1e-2, 0.5])
        return np.unique(np.clip(guesses, *self.alpha_limits(kernel))).tolist()  # type: ignore[no-any-return]
