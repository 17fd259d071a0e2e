"""The last step for a chosen kernel: the alpha that goes with it."""

from dataclasses import replace

import numpy as np

from .._runtime.types import Floats
from .rows import TuningRows
from .trials import Trial
from .tuner import Moves, Tuner

# A ladder of alphas rises by this power of ten.
_RUNG = 0.5


def from_the_grid(tuner: Tuner, trial: Trial, *, nearby: bool) -> Trial | None:
    """`nearby` tries only those within about a factor of ten of the trial's."""
    grid = np.array(tuner.alpha_grid(trial.kernel))
    if nearby:
        decades = np.abs(np.log10((grid[:, None] + 1e-300) / (trial.alphas + 1e-300))).min(axis=1)
        grid = grid[decades <= decades.min() + 1][:: 1 if tuner.request.alphas else 2]
    return tuner.best_alphas(trial, grid.tolist())


def refitted_to_its_alpha(tuner: Tuner, trial: Trial | None, moves: Moves) -> Trial | None:
    """Lengths that were tuned with a free alpha may not suit the nearest of the user's."""
    alphas = tuner.request.alphas or []
    if len(alphas) < 2 or tuner.request.alpha_per_target:
        return trial
    with tuner.budget.without_limit():
        return tuner.descend(trial, moves, 10, fixed_alpha=True)


def for_wild_targets(real: Tuner, believed: TuningRows, best: Trial) -> Trial:
    """The final fit is least squares on the real targets, where a wild one spreads as noise does.
    So alpha is raised until such a fit best predicts the believed targets."""
    ends = real.alpha_limits(best.kernel)[1] / max(best.alphas.min(), 1e-300)
    factors = 10 ** np.arange(0, np.log10(ends) + _RUNG, _RUNG) if best.alphas.all() else [1.0]
    ladder = [best.alphas * factor for factor in factors]
    if real.request.alphas:
        ladder = [np.maximum(best.alphas, alpha) for alpha in real.request.alphas]
    errors: list[Floats] = []
    mean = np.average(real.scorer.rows.y, axis=0, weights=believed.weights)
    for alphas in ladder:
        held = real.scorer.held_out(best.kernel, alphas)
        weights, y = believed.weights[held.rows], believed.y[held.rows]
        errors.append(weights @ (held.predictions - y) ** 2)
        # The error may rise at first, while the fit is still worse than a constant.
        constant = weights @ (mean - y) ** 2
        if len(errors) > 1 and ((errors[-2] <= errors[-1]) & (errors[-2] < constant)).all():
            break
    if not real.request.alpha_per_target:
        errors = [own.mean(keepdims=True) for own in errors]
    chosen = np.argmin(errors, axis=0), np.arange(len(best.alphas))
    return replace(best, alphas=np.array(ladder)[chosen])
