"""Tries a family in passing: on a sample of the rows, and from the Gaussian search's kernel."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.points import column_spreads, group_means
from .._runtime.loader import core
from .._runtime.types import Floats, Indices
from ..families import BoxCox, Family, Gaussian, Poisson
from ..families._arguments import Observed
from ..families._mode import Step, find_mode
from . import settings
from .descent import Descent
from .families import Problem, with_mean_matched
from .merit import optimism
from .objectives.exact import Exact
from .rows import original_rows, patches
from .table import Table
from .trials import CrossFit, Start
from .tune import Tuned


@dataclass(frozen=True, eq=False)
class Attempt:
    """A family's held-out predictions for some of the table's rows, in the units of y."""

    family: Family
    start: Start
    rows: Indices
    means: Floats


class FamilyTrial:
    """It is also a weighted solver, whose state is the function at its merged rows."""

    def __init__(self, problem: Problem, found: Tuned) -> None:
        self._problem, self._found, self._start = problem, found, found.best

    @cached_property
    def _table(self) -> Table:
        rows, columns = self._found.sample, self._problem.columns
        table = Table(rows, columns)
        if len(rows) <= settings.GROWTH * settings.TRIAL_ROWS:
            return table
        order = np.concatenate(patches(table.positions(self._start.kernel), settings.PATCH_ROWS))
        return Table(rows.take(rows.sample(order, settings.TRIAL_ROWS)), columns)

    @cached_property
    def _members(self) -> tuple[Indices, Indices]:
        """The table's rows, and each one's place among the merged."""
        return original_rows(self._found.merged_row, self._table.rows.ids)

    @cached_property
    def observed(self) -> Observed:
        return self._problem.observed.take(self._members[0])

    def eta(self, state: Floats) -> Floats:
        return state[self._members[1]]

    def solve(self, family: Family, state: Floats | None, tol: float) -> Step[object]:
        working = self.observed.working(family, None if state is None else self.eta(state))
        y, weights = group_means(*working, self._members[1])
        merged = Observed(y, weights, np.zeros_like(y))
        fit = replace(self._problem, X=self._table.rows.X, observed=merged).fit(self._start)
        step = fit.step(y, weights, tol)
        share = len(y) / len(working[1])
        return replace(step, penalty=step.penalty * share, free=step.free * share)

    def _objective(
        self, family: Family, y: Floats, weights: Floats
    ) -> tuple[Exact, Floats, Floats]:
        """For these working targets in standard units, with their origin and unit."""
        y, weights = group_means(y, weights, self._members[1])
        origin, unit = column_spreads(y, weights)
        table = copy.copy(self._table)  # which shares the columns that have been worked out
        table.rows = replace(
            table.rows, y=(y - origin) / np.where(unit > 0, unit, 1), weights=weights
        )
        request = self._problem.request_for(family).in_units(float(unit[0]) or 1)
        return Exact(table, [np.arange(len(y))], request), origin, unit

    def _held_out(self, objective: Exact, fit: CrossFit, margin: float) -> tuple[Indices, Floats]:
        """Places among its own rows, and what is predicted there in standard units."""
        rows, place = original_rows(self._members[1], fit.rows)
        return rows, (objective.table.rows.y[fit.rows] - margin * fit.residuals)[place]

    @cached_property
    def _powers(self) -> list[BoxCox]:
        """In units of y's geometric mean, where their Jacobians are alike."""
        y = self._problem.observed.y[self._problem.observed.weights > 0]
        if y.min() < 0:
            return []
        # Zeros have no Jacobian, so they are given that of half the least other value.
        unit = float(np.exp(np.log(np.maximum(self.observed.y, y[y > 0].min() / 2)).mean()))
        return [BoxCox(power, unit=unit) for power in settings.POWERS if power or y.all()]

    @cached_property
    def _screened(self) -> tuple[Floats, Attempt] | None:
        """One factor gives -2 log likelihood for y and each of its powers, and y's own errors."""
        each = [self.observed.y, *(own._linked(self.observed.y) for own in self._powers)]
        objective, origin, unit = self._objective(
            Gaussian(), np.hstack(each), self.observed.weights
        )
        reading = objective.reader(self._start.kernel)(None)
        found = objective.evaluate(reading, self._start.alpha, rough=True)
        if found is None or not unit.all():
            return None
        rows, eta = self._held_out(objective, found.cross_fit(), optimism(self._found.best))
        family = Gaussian(nonnegative=bool(self._powers))
        plain = Attempt(
            family,
            self._start,
            self._members[0][rows],
            family._mean(origin[0] + unit[0] * eta[:, :1]),
        )
        unit[0] /= (self._powers[0].unit or 1) if self._powers else 1
        return found.score.freedom * (found.score.deviance + 2 * np.log(unit)), plain

    @property
    def plain(self) -> Attempt | None:
        return self._screened[1] if self._screened else None

    def power(self) -> BoxCox | None:
        """The most likely, if it is worth the price of a choice."""
        if self._screened is None:
            return None
        heights = self._screened[0]
        best = self._powers[int(np.argmin(heights[1:]))]
        if not heights[0] - heights[1:].min() > settings.PRICE + 2 * np.log(len(heights)):
            return None
        return best if best.power else BoxCox(0, unit=1.0)

    def attempt(self, asked: Family) -> Attempt | None:
        """None if the family cannot be fitted with this kernel."""
        family, eta = asked, None
        if asked._is_iterated:
            try:
                family, step = find_mode(self, asked, settings.ROUGH_MODE)
            except (core.ConvergenceError, core.ConditioningError):
                return None
            eta = self.eta(step.state)
        objective, origin, unit = self._objective(family, *self.observed.working(family, eta))
        descent = Descent(objective, self._start, self._problem.request.criterion == "loo")
        if not np.isfinite(descent.begin()):
            return None
        trial = descent.run(settings.TRIAL_STEPS, settings.PRICE, np.inf)
        assert trial.cross_fit is not None
        margin = max(optimism(trial), optimism(self._found.best))
        rows, held = self._held_out(objective, trial.cross_fit, margin)
        held, own = origin + unit * held, self.observed.take(rows)
        if isinstance(family, BoxCox):
            family = with_mean_matched(family, self.observed, rows, held)
        elif family._counts:  # a dispersion has its price too
            gains = family._log_density(own.y, held) - Poisson()._log_density(own.y, held)
            asked = (
                asked
                if 2 * own.weights @ gains[:, 0] > settings.PRICE * own.weights.mean()
                else Poisson()
            )
        return Attempt(asked, trial, self._members[0][rows], family._mean(held))
