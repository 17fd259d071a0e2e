"""The search: at each stage, tune the survivors again, and then make the stage's moves."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from .._runtime.loader import core
from .._runtime.progress import report_step
from .._runtime.types import Indices
from . import settings
from .descent import Descent, usual_gain
from .far_rows import with_far_errors
from .ladder import at_best_alpha
from .moves.base import Scene
from .moves.radial import PLAIN
from .moves.table import moves_for
from .request import Request
from .schedule import Schedule
from .table import Table
from .trials import Free, Start, Trial

# The rest of the progress bar is for the final fit.
_SHARE_OF_THE_BAR = 0.85
_USUAL_MOVES = 20


@dataclass(frozen=True, eq=False)
class Outcome:
    best: Trial
    trials: list[Trial]  # all that were scored
    sample: Indices  # as many of the rows as one factor can hold


def search(table: Table, request: Request, earlier: Start | None = None) -> Outcome:
    """y is standardised. With an `earlier` result, the search goes on from there and tries nothing
    else."""
    schedule = Schedule(table, request, moves_for(request, table, earlier))
    winners, record, done = dict[str, Trial](), list[Trial](), 0
    for stage in schedule.stages(winners):
        scene = Scene(stage.objective, winners, stage.far)
        survivors = _survivors(scene, stage.survivors, bool(stage.moves))
        winners.clear()
        for survivor in survivors:
            scene.enter(_tuned(scene, [survivor], record, is_last=stage.survivors == 1))
        for move in stage.moves:
            done += 1
            report_step(
                f"trying {move.words}", _SHARE_OF_THE_BAR * float(np.tanh(done / _USUAL_MOVES))
            )
            for _ in range(move.repeats):
                starts = (
                    replace(s, contest=move.contest or s.contest) for s in move.propose(scene)
                )
                if not scene.enter(_tuned(scene, starts, record, move.by_error)):
                    break
    if (best := _with_last_alpha(scene, record)) is None:
        raise core.ConditioningError(
            "Every candidate is too ill-conditioned for float64, or has no likelihood. Raise "
            "alphas, standardise X (StandardScaler), or use criterion='loo'."
        )
    report_step("fitting", _SHARE_OF_THE_BAR, 1 - _SHARE_OF_THE_BAR)
    trials = [own for own in record if request.alphas is None or own.alpha in request.alphas]
    reach = (
        best.score.height(True)
        + settings.OUT_OF_REACH * scene.size
        + 2 * settings.PRICE * best.score.design_effect
    )
    near = sum(
        own.score.rows == best.score.rows and own.score.height(True) < reach for own in trials
    )
    best = replace(best, rivals=max(near - 1, 0))
    return Outcome(best, trials, schedule.sample(settings.EXACT_ROWS))


def _survivors(scene: Scene, count: int, builds_on: bool) -> list[Trial]:
    """Of the plain models, which differ little, only the best goes on. Further moves need it."""
    plain = scene.best(*PLAIN)
    ranked = [own for own in scene.ranked() if own.contest not in PLAIN or own is plain]
    reach = ranked[0].merit + settings.OUT_OF_REACH * ranked[0].score.size if ranked else 0
    near = [own for own in ranked[:count] if own.merit <= reach]
    return [*near, plain] if plain and builds_on and plain not in near else near


def _tuned(
    scene: Scene,
    starts: Iterable[Start],
    record: list[Trial],
    by_error: bool = False,
    is_last: bool = False,
) -> Trial | None:
    """The lowest of the starts, once it has been tuned."""
    objective, request = scene.objective, scene.objective.request
    by_error |= request.criterion == "loo"
    lowest: tuple[float, Descent, Start] | None = None
    ladders = []
    for start in starts:
        if start.free is Free.NOTHING:
            ladders.append(at_best_alpha(objective, start, record))
            continue
        descent = Descent(objective, start, by_error)
        if (height := descent.begin()) < (lowest[0] if lowest else np.inf):
            lowest = height, descent, start
    if lowest is None:
        return min(filter(None, ladders), key=lambda trial: trial.merit, default=None)
    _, descent, start = lowest
    trial = descent.run(*_stopping_rule(scene, start, by_error, is_last))
    record.append(replace(trial, cross_fit=None))
    if request.is_default and (readers := scene.table.index_readers(trial.kernel)):
        # Any order of the rows gives a running index, so one may show an effect by chance. A curve
        # along it has one more way to do so than a line has.
        ways = 1 + any(own._variance is not None for own in readers)
        trial = replace(trial, merit=trial.merit + ways * np.log(scene.size))
    return with_far_errors(trial, scene.far)


def _stopping_rule(
    scene: Scene, start: Start, by_error: bool, is_last: bool
) -> tuple[int, float, float]:
    """The arguments of `Descent.run`."""
    request, has_curvature = scene.objective.request, scene.objective.has_curvature
    if start.stays:
        return 0, 0.0, np.inf
    gain = settings.EFFORTS[request.effort].gain_factor * usual_gain(scene.size)
    gain *= settings.LAST_GAIN if is_last and has_curvature else 1
    if start.flat_prior and has_curvature:
        is_reml = request.criterion == "likelihood"
        gain = settings.REML_GAIN if is_reml else settings.FLAT_GAIN * gain
        return settings.FLAT_STEPS, gain, np.inf
    steps = settings.STEPS if has_curvature and not by_error else settings.STEPS_WITHOUT_CURVATURE
    steps = min(steps, settings.WARM_STEPS) if start.resumes and not by_error else steps
    # Moves build on these two, so they are tuned whether or not they could win.
    if start.contest in ("shared", "own") or scene.far or (leader := scene.best()) is None:
        return steps, gain, np.inf
    return steps, gain, leader.score.height(True) + settings.OUT_OF_REACH * scene.size


def _with_last_alpha(scene: Scene, record: list[Trial]) -> Trial | None:
    """A descent moves one alpha freely, but the user may want a grid's, or one for each target."""
    objective, request, best = scene.objective, scene.objective.request, scene.best()
    on_a_grid = len(request.alphas or []) > 1
    if best is None or best.free is Free.NOTHING or not (on_a_grid or request.alpha_per_target):
        return best
    best = at_best_alpha(objective, best, record)
    if best is None or request.alpha_per_target:
        return best
    # Lengths that were tuned with a free alpha may not suit the nearest of the user's.
    held = Scene(objective.with_alpha(best.alpha), {})
    return _tuned(held, [best], record) or best
