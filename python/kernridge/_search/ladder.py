"""Chooses alpha alone, for a kernel that stays as it is."""

from dataclasses import replace

import numpy as np

from .._runtime.types import Floats
from . import settings
from .merit import Tuning, merit
from .objectives.base import Objective
from .trials import Score, Start, Trial


def geometric(low: float, high: float, ratio: float) -> list[float]:
    count = max(1, int(np.ceil(np.log(high / low) / np.log(ratio) - 1e-6))) + 1
    return np.unique(np.geomspace(low, high, count)).tolist()  # type: ignore[no-any-return]


def at_best_alpha(objective: Objective, start: Start, record: list[Trial]) -> Trial | None:
    """The best of the user's alphas or else of all, for all targets or for each."""
    request, reading = objective.request, objective.reader(start.kernel)(None)
    targets, by_error = objective.table.rows.y.shape[1], request.criterion != "likelihood"
    missing = Score(objective.count, 1, *np.full((2, targets), np.nan))
    scores: dict[float, Score] = {}

    def best_of(alphas: list[float]) -> Floats:
        new = [alpha for alpha in alphas if alpha not in scores]
        for alpha, found in zip(new, objective.sweep(reading, new), strict=True):
            # Short of definite, the held-out error has poles, and any dip between them is chance.
            is_fair = found and (request.alphas or np.isfinite(found.score.deviance).all())
            scores[alpha] = found.score if found and is_fair else missing
        heights = np.array([own.error if by_error else own.deviance for own in scores.values()])
        heights = heights if request.alpha_per_target else heights.mean(axis=1, keepdims=True)
        heights = np.nan_to_num(heights, nan=np.inf, posinf=np.inf)
        best = np.array([*scores])[heights.argmin(axis=0)]
        return np.where(np.isfinite(heights.min(axis=0)), best, np.nan) + np.zeros(targets)

    low, high = objective.alpha_limits(start.kernel)
    alphas, rung = best_of(request.alphas or geometric(low, high, settings.RUNG)), settings.RUNG
    # Once is enough for many targets, which would each want rungs of their own.
    # An estimate of greatest likelihood is reported, and needs more digits.
    rounds = 1 if np.ptp(alphas) > 0 else 2 if by_error else 4
    for _ in range(0 if request.alphas or np.isnan(alphas).any() else rounds):
        near = np.outer(np.unique(alphas), rung ** np.linspace(-1, 1, 2 * settings.FINER + 1))
        alphas = best_of(
            np.unique(np.clip(near.astype(np.float32), low, high)).astype(float).tolist()
        )
        rung **= 1 / settings.FINER
    record += [
        start.scored(alphas=np.full(targets, a), score=s, merit=np.nan)
        for a, s in sorted(scores.items())
    ]
    if np.isnan(alphas).any():
        return None

    distinct, own = np.unique(alphas, return_inverse=True)
    fits = [found.cross_fit() for found in objective.sweep(reading, distinct.tolist()) if found]

    def each(by_alpha: list[Floats]) -> Floats:
        return np.stack([by_alpha[k][..., target] for target, k in enumerate(own)], axis=-1)

    chosen = [scores[alpha] for alpha in distinct]
    score = replace(
        chosen[0],
        error=each([s.error for s in chosen]),
        deviance=each([s.deviance for s in chosen]),
    )
    cross_fit = fits[0] and replace(
        fits[0],
        residuals=each([fit.residuals for fit in fits if fit]),
        variance=each([fit.variance for fit in fits if fit]),
    )
    earlier = start.tuned if isinstance(start, Trial) else 0.0
    tuning = Tuning.by_count(earlier, score.rows)
    # An indefinite kernel has no likelihood, and a grid is judged by the criterion alone.
    worth = merit(
        score,
        tuning,
        start.choices,
        replace(request, criterion="loo" if by_error else "likelihood"),
    )
    return start.scored(alphas=alphas, score=score, merit=worth, tuned=earlier, cross_fit=cross_fit)
