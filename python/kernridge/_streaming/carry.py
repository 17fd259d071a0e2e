"""Carries sums over to a new basis, when most of their rows are gone.

On those rows the new features are ψ = T·[φ, 1] + r, for the regression T on the old features. The
first part's sums follow from the old sums, which hold all that was learnt. The rest, r, is
uncorrelated with φ, and its Gram matrix is measured on the sample. Its correlation with y is taken
as zero, so the old rows ask of the new model that it go on predicting as the old one did. With T
from the kernel alone this is the update of Bui, Nguyen and Turner, "Streaming sparse Gaussian
process approximations" (2017).
"""

import numpy as np

from .._data.rows import Rows
from .._runtime.loader import core
from .._runtime.memory import require_memory, row_slices
from .._runtime.progress import track
from .._runtime.types import Floats
from .basis import Basis
from .featurizer import Featurizer
from .footprint import carry_bytes
from .gram import Gram
from .passes import Accumulator
from .sums import Sums

# The regression is damped by this share of all rows' Gram matrix, so that it cannot run wild on
# rare rows that the sample lacks. Each repeat removes most of the bias that this gives elsewhere.
_DAMPING, _REPEATS = 0.01, 3
# The least ridge of the regression, as a share of the old features' total size.
_LEAST_RIDGE = 1e-12
# A sample stands in for other rows if it leaves no more than this share of their features unseen.
_MOST_UNSEEN = 0.02


def spans_the_sums(sample: Rows, sums: Sums, basis: Basis) -> bool:
    """Whether the sample lies wherever the rows in the sums do, as far as the basis can tell.

    For their Gram matrices S and G, and the damping d, tr(d·G·(S + d·G)⁻¹·G) is the part of tr(G)
    that a regression on the sample misses. It is about d·tr(G) if the two are alike."""
    size, own = len(basis), Accumulator(basis, 1)
    seen = sums.total()[: size + 1, : size + 1]
    weights = sample.weights * (seen[size, size] / sample.weights.sum())
    own.add(Rows(basis.kernel.points("X", sample.X), np.zeros((len(sample), 0)), weights))
    damped = Gram(own.finish() + _DAMPING * seen, size, True)
    total = float(np.trace(seen[:size, :size]))
    missed = damped.solver_for(_LEAST_RIDGE * total)(_DAMPING * seen[:, :size])
    return float((seen[:, :size] * missed).sum()) <= (_DAMPING + _MOST_UNSEEN) * total


def carried_over(
    sums: Sums, old: Featurizer, new: Basis, sample: Rows, memory_limit: float | None
) -> Sums:
    """`sample` is a uniform one of the rows in the sums, with X encoded."""
    size, extra = len(old.basis), 1 + old.targets
    what = "Moving to new centres or features"
    needed = carry_bytes(old, len(new), len(sums.grams))
    require_memory(needed, what, "Use fewer, or give the kernel and centers.", memory_limit)
    seen = sums.total()[: size + 1, : size + 1]
    weight = seen[size, size]
    joint, prior = _joint_gram(old.basis, new, sample, weight)
    regression = _regression(joint, seen, old.basis, new, sums.missed_variance / sums.rows)

    # Σ w·r·rᵀ, from the blocks of the joint matrix.
    own, cross, theirs = (
        joint[: size + 1, : size + 1],
        joint[: size + 1, size + 1 :],
        joint[size + 1 :, size + 1 :],
    )
    half = core.matmul(regression.T, core.matmul(own, regression) / 2 - cross)
    rest = theirs + half + half.T

    grams = []
    for gram in sums.grams:
        moved = np.empty((len(new) + extra,) * 2)
        pushed = core.matmul(regression.T, gram[: size + 1])
        features = core.matmul(pushed[:, : size + 1], regression)
        moved[:-extra, :-extra] = (features + features.T) / 2 + gram[size, size] / weight * rest
        moved[:-extra, -extra:], moved[-extra:, :-extra] = pushed[:, size:], pushed[:, size:].T
        moved[-extra:, -extra:] = gram[size:, size:]
        grams.append(moved)
    missed = 0.0 if new.triangle is None else max(0.0, prior - float(np.trace(theirs)))
    return Sums(grams, sums.rows, missed)


def _joint_gram(old: Basis, new: Basis, sample: Rows, weight: float) -> tuple[Floats, float]:
    """Σ w·a·aᵀ for a = [φ, 1, ψ], and Σ w·k(x, x) of the new kernel, scaled to this weight."""
    sums, prior = Accumulator(old, 1 + len(new)), 0.0
    scale = weight / sample.weights.sum()
    for span in track(row_slices(len(sample), 2 * len(new), 500), "moving the basis"):
        block = sample.take(span)
        points, weights = new.kernel.points("X", block.X), block.weights * scale
        sums.add(Rows(old.kernel.points("X", block.X), new.features(points).T, weights))
        prior += 0.0 if new.triangle is None else float(weights @ new.kernel.diagonal(points))
    return sums.finish(), prior


def _regression(joint: Floats, seen: Floats, old: Basis, new: Basis, noise: float) -> Floats:
    """Tᵀ, with the constant's row last. What the old basis misses of a row is its noise."""
    size = len(old)
    regression = np.zeros((size + 1, len(new)))
    if new.triangle is not None and new.kernel.expression is old.kernel.expression:
        # The prior mean: each new feature's projection, in the kernel's norm, on the old centres.
        regression[:size] = old.whiten(new.features(old.points).T)
    own, cross = joint[: size + 1, : size + 1], joint[: size + 1, size + 1 :]
    damped = Gram(own + _DAMPING * seen, size, True)
    solve = damped.solver_for(max(noise, _LEAST_RIDGE * float(np.trace(seen[:size, :size]))))
    for _ in range(_REPEATS):
        regression += solve(cross - core.matmul(own, regression))
    return regression
