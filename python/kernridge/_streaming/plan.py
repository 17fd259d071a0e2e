"""The cost model that chooses between one direct pass and iteration."""

from dataclasses import dataclass

import numpy as np

from .._data.points import for_core
from .featurizer import Featurizer
from .passes import sketch_size

# Choosing alpha iterates on this many values at once, a decade apart, until each is within this
# share of the noise at a typical row. Their errors are then far surer than `best_rung` needs.
ALPHAS_AT_ONCE, RANKING_ACCURACY = 7, 1e-4
# Beside its steps, an iteration mixes the rows into sketches, which costs this many passes; takes
# the first residual and checks the last; and anchors the held-out fold.
_MIXING_PASSES, _OTHER_PASSES = 1.5, 2.2
# A pass's flops for each entry and each column of unknowns.
_FLOPS_PER_COLUMN = 8
# Alpha hides a sketch's errors in weak features. About this share are strong enough to matter.
_EFFECTIVE_SHARE = 0.5
_SKETCH_SIZES_TRIED = 40
# Up to this many columns of unknowns, a pass spends most of its time on the kernel's entries.
_FEW_COLUMNS = 8


@dataclass(frozen=True)
class Plan:
    sketched_share: float  # the sketches' rows over the data's
    iteration_pays: bool


def checks_alongside(columns: int) -> bool:
    """Whether the last residual is checked in a step's pass, which then has twice the columns."""
    return columns <= _FEW_COLUMNS


def plan(featurizer: Featurizer, rows: int, tol: float, chooses_alpha: bool) -> Plan:
    """Counts the flops for one row and one feature. Larger sketches cost more, and save steps."""
    basis, targets = featurizer.basis, featurizer.targets
    entry = basis.kernel.native.flops_per_entry(for_core(basis.points))
    summing = len(basis) * (1 if basis.triangle is None else 2)
    least = sketch_size(len(basis))
    sketched = np.geomspace(least, max(least, rows / 2), _SKETCH_SIZES_TRIED)
    # A step multiplies the error by about √(effective features / sketched rows).
    gain = np.log(sketched / (_EFFECTIVE_SHARE * len(basis))) / 2
    passes = _MIXING_PASSES + _OTHER_PASSES + max(0, np.log(np.sqrt(len(basis)) / tol)) / gain
    cost = sketched / rows * summing + passes * (entry + _FLOPS_PER_COLUMN * targets)
    if chooses_alpha:
        ranking = _OTHER_PASSES - np.log(RANKING_ACCURACY) / gain
        cost += ranking * (entry + _FLOPS_PER_COLUMN * targets * ALPHAS_AT_ONCE)
    best = int(np.argmin(cost))
    return Plan(float(sketched[best] / rows), bool(cost[best] < entry + summing + 2 * targets))
