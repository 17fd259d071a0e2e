"""The search on values and slopes: the smooth moves, on few rows and then on more."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from .._data.columns import Columns
from .._data.points import copy_groups
from .._data.rows import Rows
from .._model.observations import Observations
from .._runtime.loader import core
from .._runtime.memory import working_limit
from .._runtime.progress import report_step
from .._runtime.types import Data, Floats, Indices
from ..kernels import Kernel, Sum
from . import settings
from .descent import Descent, usual_gain
from .moves.base import Scene
from .moves.table import smooth_moves
from .objectives.slopes import SlopeNoise, WithSlopes, split_slope_noise
from .request import Request
from .results import as_arguments, results_table
from .rows import TuningRows, group_labels
from .table import Table
from .trials import Free, Start, Trial
from .tune import Tuned


@dataclass(frozen=True, eq=False, kw_only=True)
class SlopeTrial(Trial):
    slope_alpha: float  # for slopes in standard units


def standard_noise(X: Floats, jacobian: Floats | None) -> Floats:
    """For each of a row's slopes: the variance that is 1 when the columns have unit spread. The
    directions of a jacobian share their units, and so their noise."""
    spreads = np.ma.masked_invalid(X).std(axis=0).filled(0)
    rates = 1 / np.where(spreads > 0, spreads, np.inf)
    if jacobian is None:
        return np.where(spreads > 0, rates**2, 1.0)
    squares = np.nan_to_num((jacobian * rates[:, None]) ** 2).sum(axis=1)
    return np.full(jacobian.shape[2], squares[squares > 0].mean() if squares.any() else 1.0)


class SlopeSearch:
    def __init__(
        self,
        data: Rows,
        seen: Observations,
        columns: Columns | None,
        request: Request,
        groups: Data,
    ) -> None:
        """The y of `data` has NaN in its gaps."""
        kept, values = np.unique(seen.owners), seen.values
        self._origin = values.mean() if request.fit_intercept and len(values) else 0.0
        y = seen.y - self._origin * seen.is_value
        self._unit = float(np.linalg.norm(y / np.sqrt(seen.noise * len(y)))) or 1.0
        self._seen = replace(seen, y=y / self._unit).at_rows(kept)
        self._labels = np.arange(len(data))
        if groups is not None or request.twins:
            self._labels = (
                copy_groups(np.nan_to_num(data.X))[1]
                if groups is None
                else group_labels(groups, len(data))
            )
        standard = np.nan_to_num((data.y[kept] - self._origin) / self._unit)
        rows = TuningRows(
            data.X[kept], standard, data.weights[kept], self._labels[kept], None, kept
        )
        rows.require_something_to_hold_out()
        self._request = request.for_table(data.X, columns)
        self._table = Table(rows, columns, np.isnan(data.X).any(axis=0))
        self._record: list[Trial] = []

    def _on(self, observations: float) -> WithSlopes:
        """The objective on as many rows as have about so many values and slopes."""
        rows, matrices = self._table.rows, 8 * settings.MATRICES
        room = working_limit(self._request.memory_limit, matrices * len(self._seen) ** 2)
        if len(self._seen) <= settings.GROWTH * observations:
            observations = len(self._seen)
        count = min(observations, np.sqrt(room / matrices)) * len(rows) // len(self._seen)
        order = np.random.default_rng(0).permutation(len(rows))
        # Rows with a value come early, however few they are.
        valued = order[np.isin(order, self._seen.owners[self._seen.is_value])][: int(count) // 4]
        order = np.append(valued, order[~np.isin(order, valued)])
        chosen = rows.sample(order, max(int(count), 4))
        return WithSlopes(self._table, chosen, self._request, self._seen)

    def run(self) -> None:
        objective = self._objective = self._on(settings.EFFORTS[self._request.effort].block_rows)
        scene, moves = Scene(objective, {}), smooth_moves(self._request, self._table)
        for done, move in enumerate(moves):
            report_step(f"trying {move.words}", done / (len(moves) + 2))
            starts = [replace(s, contest=move.contest or s.contest) for s in move.propose(scene)]
            on_grid = starts and starts[0].free is Free.NOTHING
            for rivals in [[own] for own in starts] if on_grid else [starts]:
                scene.enter(self._tuned(rivals, scene.best()))
        best = scene.best()
        if best and (last := self._on(settings.EXACT_ROWS)).count > objective.count:
            self._objective = last
            best = self._tuned([best], best)
        if best and len(alphas := self._request.alphas or []) > 1:
            nearest = alphas[np.abs(np.log(alphas) - np.log(best.alpha)).argmin()]
            self._objective = self._objective.with_alpha(nearest)
            best = self._tuned([best], best)
        self._keep(best)

    def _keep(self, best: Trial | None) -> None:
        if not isinstance(best, SlopeTrial):
            raise core.ConditioningError(
                "Every candidate is too ill-conditioned for float64. Raise alphas."
            )
        self.best = best

    @property
    def may_be_safer(self) -> bool:
        objective = self._objective
        return not self._request.alphas and objective.floor < objective.typical_alpha(
            self.best.kernel
        )

    def make_safer(self) -> None:
        """Tunes the best again with more noise, once rounding has spoilt its fit."""
        best, objective = self.best, self._objective
        least = min(best.slope_alpha, best.alpha or np.inf)
        objective.floor = settings.SAFER_ALPHA * max(least, objective.floor)
        self._keep(self._tuned([best], best))

    def _with_noise(self, start: Start, leader: Trial | None) -> Iterable[Start]:
        """Beside values, slopes have their own alpha. It starts as theirs, or the leader's."""
        objective, kernel = self._objective, start.kernel
        if start.free is Free.NOTHING:
            kernel = _held(kernel)
        if objective.seen.is_value.all() or not objective.seen.is_value.any():
            return [replace(start, kernel=kernel)]
        free = copy.copy(objective)
        free.request = replace(self._request, alphas=None)
        low, high = free.alpha_limits(kernel)
        bounds = low, low if self._request.interpolates else high
        levels = [start.alpha, *([leader.slope_alpha] if isinstance(leader, SlopeTrial) else [])]
        return (
            replace(start, kernel=Sum(kernel, SlopeNoise(level, value_bounds=bounds)))
            for level in np.unique(np.clip(levels, *bounds)).tolist()
        )

    def _tuned(self, starts: list[Start], leader: Trial | None) -> SlopeTrial | None:
        """The lowest of the starts, once it has been tuned."""
        objective, lowest = self._objective, None
        for start in starts:
            for own in self._with_noise(start, leader):
                height = (descent := Descent(objective, own)).begin()
                if height < (lowest[0] if lowest else np.inf):
                    lowest = height, descent, start
        if lowest is None:
            return None
        gain_factor, start = settings.EFFORTS[self._request.effort].gain_factor, lowest[2]
        found = lowest[1].run(settings.STEPS_WITH_SLOPES, gain_factor * usual_gain(objective.count))
        kernel, own_alpha = split_slope_noise(found.kernel)
        level = found.alpha + kernel._noise if own_alpha is None else own_alpha
        found = replace(found, kernel=start.kernel if start.free is Free.NOTHING else kernel)
        trial = SlopeTrial(**vars(found), slope_alpha=level)
        self._record.append(replace(trial, cross_fit=None))
        return trial

    def result(self) -> Tuned:
        rows, columns, units = self._table.rows, self._table.columns, np.array([self._unit])
        merged: Indices = np.full(len(self._labels), -1)
        merged[rows.ids] = rows.ids
        return Tuned(
            self.best,
            as_arguments(self.best, columns, self._request),
            results_table(self._record, units, columns, self._request),
            rows,
            rows.take(self._objective.blocks[0]),
            np.array([self._origin]),
            units,
            merged,
            self._labels,
            np.zeros(0, np.intp),
            np.zeros((len(merged), 1)),
        )

    @property
    def holds_out_values(self) -> bool:
        return self._objective.holds_out_values


def _held(kernel: Kernel) -> Kernel:
    """With no free parameter."""
    fresh = copy.deepcopy(kernel)
    for own, parameter in list(fresh._free_parameters()):
        setattr(own, f"{parameter.name}_bounds", "fixed")
    return fresh
