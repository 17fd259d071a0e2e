"""Learns a full metric, whose many entries flatter a score far more than their count suggests."""

from dataclasses import replace

import numpy as np

from . import candidates as make
from .trials import Trial
from .tuner import Moves, Tuner

# The shares of the way from the start to a tuned metric that may be kept.
_SHRINKAGES = 1.0, 0.5
# Tuning on half of the rows overfits about twice as much, so the truth lies this far from the
# flattered score toward the one that the halves give.
_TOWARD_HALVES = 0.8
_LEAST_ROWS = 40


def learnt_metric(tuner: Tuner, base: Trial, start: Trial) -> Trial | None:
    """Tunes `start`, which is `base` with a map. Each half of the rows first learns a map of its
    own, which the other half judges. That says whether to go on, how far to shrink the map, and by
    how much the final score flatters."""
    # That check takes the place of the caution that heavy tails call for.
    start = replace(start, score=replace(start.score, squares=np.ones(1)))
    halves = tuner.halves() if tuner.rows >= _LEAST_ROWS else []
    found = []
    for place, (half, _) in enumerate(halves):
        with tuner.budget.share(1 / (4 - place)):
            found.append(half.descend(start, evaluations=40))
    tuned = [trial for trial in found if trial]
    if len(tuned) < 2:
        return None

    def part_way(trials: list[Trial], share: float) -> Trial:
        theta = np.mean([trial.kernel.theta for trial in trials], axis=0)
        kernel = start.kernel.with_theta(share * theta + (1 - share) * start.kernel.theta)
        alphas = np.mean([trial.alphas for trial in trials], axis=0) ** share
        return replace(start, kernel=kernel, alphas=alphas * start.alphas ** (1 - share))

    def unseen_error(share: float) -> float:
        total = 0.0
        for trial, (_, unseen) in zip(tuned, halves, strict=True):
            scored = tuner.rescored(part_way([trial], share), rough=True)
            total += scored.score.squares[unseen].sum() if scored else np.inf
        return float(np.log(total + 1e-300))

    error, share = min((unseen_error(share), share) for share in _SHRINKAGES)
    if error >= base.score.objective(False):
        return None
    final = tuner.descend(part_way(tuned, share))
    if final and share < 1:
        final = tuner.descend(part_way([final], share), Moves.WIDTH, 6)
    if final is None:
        return None
    flattery = _TOWARD_HALVES * max(error - final.score.objective(False), 0)
    learnt = base.learnt + 1 + flattery / final.price
    return replace(
        final, kernel=make.with_maps(final.kernel, free=False), learnt=learnt, inherited=learnt - 1
    )
