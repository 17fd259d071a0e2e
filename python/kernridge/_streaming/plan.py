"""The cost model that chooses between one direct pass and iteration."""

from dataclasses import dataclass

import numpy as np

from .._data.points import for_core
from .featurizer import Featurizer
from .passes import sketch_size

# Choosing alpha iterates on this many values at once, a decade apart, until each is within this
# share of the noise at a typical row.
ALPHAS_AT_ONCE, RANKING_ACCURACY = 7, 1e-2
# Mixing a row into a sketch costs about as much as this many passes over it.
_MIXING_PASSES = 2.5


@dataclass(frozen=True)
class Plan:
    period: int  # rows for each sketch
    iteration_pays: bool


def plan(featurizer: Featurizer, rows: int, tol: float, chooses_alpha: bool) -> Plan:
    """Counts the flops for one row and one feature. More sketches cost more, and save steps."""
    basis, targets = featurizer.basis, featurizer.targets
    entry = basis.kernel.native.flops_per_entry(for_core(basis.points))
    summing = len(basis) * (1 if basis.triangle is None else 2)
    size = sketch_size(len(basis))
    sketches = np.arange(1, max(2, rows // (2 * size)))
    # A step multiplies the error by about √(features / sketched rows).
    gain = np.log(sketches * size / len(basis)) / 2
    passes = 2 + _MIXING_PASSES + max(0, np.log(np.sqrt(len(basis)) / tol)) / gain
    cost = sketches * size / rows * summing + passes * (entry + 10 * targets)
    if chooses_alpha:
        ranking = 3 - np.log(RANKING_ACCURACY) / gain
        cost += size / rows * summing + ranking * (entry + 8 * targets * ALPHAS_AT_ONCE)
    best = int(np.argmin(cost))
    return Plan(rows // int(sketches[best]), bool(cost[best] < entry + summing + 2 * targets))
