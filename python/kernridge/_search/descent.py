"""Tunes one start by damped Newton steps."""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Floats, Mask
from ..kernels import WhiteNoise
from . import settings
from .merit import Tuning, merit
from .objectives.base import Evaluation, Objective
from .prior import JointPrior
from .trials import TINY, Start, Trial


@dataclass(frozen=True, eq=False)
class _Point:
    place: Floats  # log alpha, and then theta
    evaluation: Evaluation
    penalty: float  # -2 log prior
    pull: Floats  # its gradient
    stiffness: Floats  # and its curvature


def usual_gain(size: int) -> float:
    """The least for which a descent on so many values of y goes on."""
    return settings.LEAST_GAIN + settings.GAIN_PER_ROW * size


class Descent:
    """It lowers -2 log likelihood, or with `by_error` the held-out error, plus -2 log prior."""

    def __init__(self, objective: Objective, start: Start, by_error: bool = False) -> None:
        self._objective, self._start, self._by_error = objective, start, by_error
        self._read = objective.reader(start.kernel)
        self._limits = objective.alpha_limits(start.kernel)
        # A free WhiteNoise does alpha's job, and keeps it.
        has_noise = any(isinstance(own, WhiteNoise) for own, _ in start.kernel._free_parameters())
        if has_noise and objective.request.alphas is None:
            self._limits = 0.0, 0.0
        self._temperature = 1.0

    def begin(self) -> float:
        """The height at the start, or infinity. Rounding grows with the rows, so an alpha that it
        would spoil is raised until it is safe."""
        alpha, reading = float(np.clip(self._start.alpha, *self._limits)), self._read(None)
        while not (found := self._objective.evaluate(reading, alpha, rough=True)):
            if alpha >= self._limits[1]:
                return np.inf
            alpha = min(alpha * settings.SAFER_ALPHA, self._limits[1])
        self._first = [(found, alpha)]
        return float(np.nan_to_num(found.height(self._by_error), nan=np.inf, posinf=np.inf))

    def run(self, steps: int, least_gain: float, rival: float = np.inf) -> Trial:
        """It ends when a step would gain less than `least_gain`, or when the steps that are left
        could not bring the held-out error's height down to `rival`."""
        start = self._start
        self._prior = prior = JointPrior(start, self._objective, self._limits)
        self._radius = settings.RADIUS
        point = self._first_point()
        information, curvature, last = None, np.empty(0), None
        for step in range(steps + 1):
            found = point.evaluation
            # A poor start's residuals say little of the tails, so they are read once more.
            if step < 2 and not start.flat_prior:
                # With heavy tails the log likelihood varies by more than a Gaussian's does, by this
                # factor, so the rows are worth fewer beside the prior.
                # The held-out error counts every pair of rows twice.
                self._temperature = max((found.kurtosis() - 1) / 2, 1) * (1 + self._by_error)
            # After a short move the last curvature still holds, and costs as much as a factor.
            is_far = last is None or np.abs(last[0] / prior.units).max() > settings.FRESH_CURVATURE
            if is_fresh := step == 0 or (is_far and information is not None and not self._by_error):
                information = found.information(prior.directions)
            if step == steps:
                break
            slope = prior.along(found.gradient(self._by_error))
            if information is not None and is_fresh:
                curvature = information
            elif last is not None:
                curvature = _updated(curvature, last[0], slope - last[1])
            else:
                curvature = np.diag(np.abs(slope) / prior.units)
            enough = least_gain / np.sqrt(self._temperature)
            if not np.isfinite(slope).all():
                break
            if (moved := self._step(point, slope, curvature, enough)) is None:
                break
            gain = self._height(point) - self._height(moved[0])
            point, last = moved[0], (moved[1], slope)
            to_come = settings.GAIN_TO_COME * gain * self._temperature
            if (
                gain * np.sqrt(self._temperature) < 2 * least_gain
                or point.evaluation.height(True) - to_come > rival
            ):
                break
        return self._trial(point, information)

    def _first_point(self) -> _Point:
        found, alpha = self._first.pop()  # so that its inverse is freed after the first step
        place = np.append(np.log(max(alpha, TINY)), self._start.kernel.theta)
        return _Point(place, found, *self._prior.penalty(place))

    def _alpha(self, place: Floats) -> float:
        return float(np.clip(np.exp(place[0]), *self._limits))

    def _height(self, point: _Point) -> float:
        return point.evaluation.height(self._by_error) / self._temperature + point.penalty

    def _step(
        self, point: _Point, slope: Floats, curvature: Floats, least_gain: float
    ) -> tuple[_Point, Floats] | None:
        """A lower point and the move to it. The radius of trust follows how well the parabola held
        (Nocedal and Wright, Numerical Optimization, 2006, algorithm 4.1)."""
        prior = self._prior
        gradient = slope / self._temperature + prior.along(point.pull)
        hessian = curvature / self._temperature + prior.along(point.stiffness)
        free = prior.may_move(point.place, gradient)
        for _ in range(settings.RETREATS):
            move = _newton(gradient, hessian, self._radius * prior.units, free)
            promised = -move @ (gradient + hessian @ move / 2)
            if not promised >= least_gain:
                return None
            place = prior.moved(point.place, move)
            found = self._objective.evaluate(self._read(place[1:]), self._alpha(place), rough=True)
            tried = found and _Point(place, found, *prior.penalty(place))
            gain = self._height(point) - self._height(tried) if tried else -np.inf
            if gain > 0.75 * promised:
                self._radius = min(2 * self._radius, settings.MOST_RADIUS)
            elif not gain > 0.25 * promised:
                self._radius = float(np.abs(move / prior.units).max()) / 2
            if tried and gain > 0:
                return tried, move
        return None

    def _trial(self, point: _Point, information: Floats | None) -> Trial:
        start, score, prior = self._start, point.evaluation.score, self._prior
        tuning = Tuning.by_count(len(prior.units), score.rows)
        if information is not None:
            kept = np.ix_(*[prior.may_move(point.place, np.zeros(len(prior.units)))] * 2)
            stiffness = prior.along(point.stiffness) * self._temperature
            laplace = Tuning.by_laplace(information[kept], stiffness[kept])
            occam = laplace.occam + point.penalty * (prior.directions is None)
            tuning = (
                Tuning.by_count(laplace.count, score.rows)
                if start.flat_prior
                else Tuning(laplace.count, occam)
            )
            # Two descents of one written kernel then differ by their likelihood alone.
            if start.written and self._objective.request.criterion == "likelihood":
                tuning = Tuning(laplace.count, Tuning.by_count(len(prior.units), score.rows).occam)
        if self._by_error:  # which is a noisier guide than the likelihood, and fits more by chance
            tuning = Tuning(2 * tuning.count, tuning.occam)
        choices = start.choices + self._objective.price_of_work(start.kernel)
        paid = settings.PRICE * start.inherited * prior.is_crowded
        return start.scored(
            choices=start.choices + paid,
            inherited=0.0,
            kernel=start.kernel.with_theta(point.place[1:]),
            alphas=np.full(len(score.error), self._alpha(point.place)),
            score=score,
            merit=merit(score, tuning, choices + paid, self._objective.request),
            tuned=tuning.count,
            cross_fit=point.evaluation.cross_fit(),
        )


def _newton(gradient: Floats, hessian: Floats, most: Floats, free: Mask) -> Floats:
    """Each direction is damped by its own slope, which holds its move to about `most` and fades
    near the optimum."""
    move, damped = np.zeros_like(gradient), hessian + np.diag(np.abs(gradient) / most)
    move[free] = -np.linalg.solve(damped[np.ix_(free, free)], gradient[free])
    return np.asarray(move / max(np.abs(move / most).max(), 1))


def _updated(curvature: Floats, move: Floats, change: Floats) -> Floats:
    """BFGS with Powell's damping (Nocedal and Wright, procedure 18.2)."""
    expected = curvature @ move
    promised, seen = move @ expected, move @ change
    if promised <= 0:
        return curvature
    if seen < 0.2 * promised:
        change = expected + 0.8 * promised / (promised - seen) * (change - expected)
    gained = np.outer(change, change / (move @ change))
    return np.asarray(curvature - np.outer(expected, expected / promised) + gained)
