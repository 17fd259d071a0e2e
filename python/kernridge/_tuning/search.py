"""The plan of a search: explore on few rows, tune on more, and refine on held-out rows."""

from dataclasses import dataclass

import numpy as np

from .._runtime.loader import core
from .._runtime.progress import track
from ..kernels._settled import Kernel
from .rows import TuningRows, patch_order
from .scoring import Scorer
from .space import Space, geometric
from .stage import Stage
from .trials import Trial, has_lengths

# The most rows at each step. Up to TUNING_ROWS, every row is scored.
EXPLORING_ROWS = 700
TUNING_ROWS = 3000
REFINING_ROWS = 10_000
# How many candidates go on to the next step.
_FINALISTS = 2
# One length scale for each feature is tried with at least this many rows for each.
_ROWS_PER_FEATURE = 3
_MOST_FEATURES_TRIED_ALONE = 32


@dataclass(frozen=True, eq=False)
class Outcome:
    best: Trial
    trials: list[Trial]
    tuning_rows: TuningRows
    last_scorer: Scorer


def search(rows: TuningRows, space: Space, fit_intercept: bool, memory_limit: float) -> Outcome:
    record: list[Trial] = []
    order = (
        patch_order(rows.X, space.spreads) if len(rows) > EXPLORING_ROWS else np.arange(len(rows))
    )

    # Left to itself, the search keeps to models that are exact to many digits.
    rounding = 1e-8 if space.alphas is None else 1e-5

    def stage(count: int, matrices: float, *, hold_out: bool = False) -> Stage:
        affordable = max(EXPLORING_ROWS, np.sqrt(memory_limit / (8 * matrices)))
        sample = rows.sample(order, int(min(count, affordable)))
        sample = sample.with_held_out_rows() if hold_out else sample
        return Stage(Scorer(sample, fit_intercept, rounding), space, record)

    exploring, tuning = stage(EXPLORING_ROWS, 6), stage(TUNING_ROWS, 6)
    names = [kernel for kernel in space.kernels if space.learns_lengths(kernel)]
    fixed = [
        k for kernel in space.kernels if kernel not in names for k in space.fixed_kernels(kernel)
    ]
    found = [tuning.best_alphas(k, space.alpha_grid(k)) for k in track(fixed, "scoring the grid")]
    starts = _explore(exploring, space, names)
    if len(tuning.scorer.rows) > len(exploring.scorer.rows):
        starts = _tune(tuning, starts)
    starts[:1] = [tuning.polished(start) for start in starts[:1]]
    found += [_settle_alphas(tuning, space, start) for start in starts[:_FINALISTS]]

    last, ranked = tuning, tuning.ranked(found)
    if ranked and len(tuning.scorer.rows) < len(rows):
        last = stage(REFINING_ROWS, 1, hold_out=True)
        finalists = ranked[: _FINALISTS + (not names)]
        ranked = last.ranked(
            [_refine(last, space, start) for start in track(finalists, "refining")]
        )
    if not ranked:
        raise core.ConditioningError(
            "Every candidate is too ill-conditioned for float64, or has no likelihood. Raise "
            "alphas, standardise X (StandardScaler), or use criterion='loo'."
        )
    if space.alphas is not None:
        record = [trial for trial in record if trial.alphas[0] in space.alphas]
    return Outcome(ranked[0], record, tuning.scorer.rows, last.scorer)


def _explore(stage: Stage, space: Space, names: list[str]) -> list[Trial]:
    """For each kernel, the best with one length scale and the best with one for each feature."""
    if not names:
        return []
    X, features = stage.scorer.rows.X, int(space.varying.sum())
    lengths = space.length_grid(X)
    found: list[Trial | None] = []
    for name in track(names, "exploring"):
        kernels = [space.scaled(name, length) for length in lengths]
        grid = [trial for k in kernels for trial in stage.sweep(k, space.starting_alphas(k))]
        for start in stage.ranked(grid, as_starts=True)[:1]:
            shared = stage.descend(start, per_feature=False) or start
            found.append(shared)
            if 1 < features <= len(space.X) / _ROWS_PER_FEATURE:
                alone = [
                    t
                    for k in _one_short_feature(space, name)
                    for t in stage.sweep(k, space.starting_alphas(k)[-1:])
                ]
                # Where one length scale finds nothing, its optimum has no slope to follow.
                starts = [shared if shared.score.error.mean() < 0.9 else start, *alone]
                found.append(
                    stage.descend(stage.ranked(starts, as_starts=True)[0], per_feature=True)
                )
    return stage.ranked(found)


def _one_short_feature(space: Space, name: str) -> list[Kernel]:
    """Starts for a fast signal in one column, such as time, which the others would hide."""
    columns, count = np.flatnonzero(space.varying), len(space.varying)
    if len(columns) > _MOST_FEATURES_TRIED_ALONE:
        return []
    long, shortest = 3 * np.sqrt(len(columns)), min(0.1, 8 / len(space.X))
    return [
        space.scaled(name, np.where(np.arange(count) == column, short, long))
        for column in columns
        for short in geometric(shortest, 0.3, 5)
    ]


def _tune(stage: Stage, starts: list[Trial]) -> list[Trial]:
    """Carries the most promising starts to more rows."""
    rescored = [t for s in starts for t in stage.sweep(s.kernel, [s.alphas[0]], s.learnt_scales)]
    ranked = stage.ranked(rescored)
    # More rows may support the length scales that fewer did not.
    finalists = ranked[:_FINALISTS]
    if not any(trial.learnt_scales for trial in finalists):
        finalists += [trial for trial in ranked if trial.learnt_scales][:1]
    tuned = [stage.descend(s, per_feature=s.learnt_scales > 0) for s in track(finalists, "tuning")]
    return stage.ranked(tuned)


def _settle_alphas(stage: Stage, space: Space, start: Trial) -> Trial | None:
    """Moves a descent's alpha onto the user's list, or gives each target its own."""
    if space.alphas is None and not space.alpha_per_target:
        return start
    found = stage.best_alphas(start.kernel, space.alpha_grid(start.kernel), start.learnt_scales)
    if found is None or space.alpha_per_target:
        return found
    return stage.descend(found, per_feature=start.learnt_scales > 0, fixed_alpha=True)


def _refine(stage: Stage, space: Space, start: Trial) -> Trial | None:
    """Adjusts only alpha and the overall length scale, too few numbers to overfit held-out rows."""
    kernel, learnt = start.kernel, start.learnt_scales
    free_lengths = has_lengths(kernel) and space.varying.any()
    if free_lengths and space.alphas is None and not space.alpha_per_target:
        return stage.descend(start, per_feature=False)
    grid = np.array(space.alpha_grid(kernel))
    near = np.abs(np.log10(grid[:, None] / start.alphas)).min(axis=1) <= 1.01
    return stage.best_alphas(kernel, grid[near][:: 1 if space.alphas else 2].tolist(), learnt)
