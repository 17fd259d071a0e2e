"""Reweight, solve and repeat: the one loop that every family and every solver shares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize

from .._runtime.loader import core
from .._runtime.types import Floats
from ._amounts import BoxCox
from ._arguments import Observed
from ._base import Family

Result_co = TypeVar("Result_co", covariant=True)

# Newton's method needs about 6 steps, and the EM algorithm of Student-t 10 to 100.
_MOST_STEPS = 400
# No row's logarithm moves by more in one step, which keeps Newton's method from overshooting.
_LONGEST_STEP = 2.0
# Anderson's extrapolation looks back over this many steps.
_MEMORY = 6
# Where it cannot be used, a step is made at most this many times as long.
_LONGEST_STRIDE = 8.0
# A family's parameters are held once a step moves them by less than this share, far below their
# standard errors, or after this many steps.
_CONVERGED, _MOST_TUNING_STEPS = 1e-3, 30
# So many rows fix them to about a hundredth.
_TUNING_ROWS = 20_000
# A solve's tolerance is this share of the next step, which keeps its error to a tenth of that.
_SLACK = 1e-3
# A pilot fit is only a start, and this finds its mode to a hundredth.
_PILOT_TOL = 1e-3
# Box and Cox's likelihood is smooth in the power, so a spline through these finds its peak.
POWERS = np.linspace(0, 2, 9)


@dataclass(frozen=True, eq=False)
class Step(Generic[Result_co]):
    """One weighted solve."""

    result: Result_co
    state: Floats  # any vector in which the function is linear
    penalty: float  # alpha times the function's squared norm, for each row
    free: float  # the coefficients without a penalty, for each row
    error: float  # how far rounding may have moved the function


class Reweighted(Protocol[Result_co]):
    """A weighted solver, and the rows on which its progress is judged."""

    @property
    def observed(self) -> Observed: ...

    def eta(self, state: Floats) -> Floats:
        """The function at those rows."""

    def solve(self, family: Family, state: Floats | None, tol: float) -> Step[Result_co]:
        """For the family's working targets at this state."""


def find_mode(
    solver: Reweighted[Result_co],
    asked: Family,
    tol: float,
    state: Floats | None = None,
) -> tuple[Family, Step[Result_co]]:
    """The family, with any open parameters tuned if it is iterated, and the last solve."""
    observed = solver.observed
    if not asked._is_iterated:
        return asked, solver.solve(asked, None, tol)
    if asked._counts and not observed.y[observed.weights > 0].any():
        raise ValueError("Every count in y is zero, so the rate has no logarithm to fit.")
    counted = np.flatnonzero(observed.weights)
    if state is None and (pilot := asked._pilot(observed.y[counted])):
        state = find_mode(solver, pilot, max(tol, _PILOT_TOL))[1].state
    family = first_guess(asked, observed)
    if state is not None and asked._open:
        family = _retuned(asked, family, observed, solver.eta(state), None)
    eta = observed.first_eta(family) if state is None else solver.eta(state)
    is_tuning, expected, history = bool(asked._open), 1.0, _History()
    for count in range(_MOST_STEPS):
        own_tol = tol if _is_close(family, 0.1 * expected, tol) else max(tol, _SLACK * expected)
        try:
            step = solver.solve(family if state is None else family._stepping, state, own_tol)
        except core.ConditioningError as error:
            if count == 0:
                raise
            raise _no_mode(family, count) from error
        unit = _unit(family, eta[counted])
        moves = (solver.eta(step.state) - eta)[counted, 0] / unit
        size = float(np.abs(moves).max())
        is_there = size * unit <= 2 * step.error or _is_close(family, size, tol)
        if is_there and own_tol == tol and not is_tuning:
            is_last = family._stepping is family
            return family, step if is_last else solver.solve(family, step.state, tol)
        expected = min(size**2 if family._has_link else size / 10, 1)
        if state is None:
            state = step.state
        elif family._has_link:
            state = state + (step.state - state) * _LONGEST_STEP / max(size, _LONGEST_STEP)
        else:
            state = history.extrapolated(state, step.state, moves)
        eta = solver.eta(state)
        if is_tuning:
            before, family = family, _retuned(asked, family, observed, eta, step)
            changes = [abs(getattr(family, n) / getattr(before, n) - 1) for n in asked._open]
            is_tuning = (
                max(*changes, size / 10) > max(_CONVERGED, 10 * tol) and count < _MOST_TUNING_STEPS
            )
            history = _History() if family != before else history
    raise _no_mode(family, _MOST_STEPS)


def _no_mode(family: Family, steps: int) -> Exception:
    cause = (
        "There is none if the function is free to fall without end, as where a fixed effect's rows "
        "all count zero. Merge such levels, or raise alpha."
        if family._has_link
        else "That happens where the scale is far below the fit's errors. Give the family a larger "
        "scale, or raise alpha."
    )
    return core.ConvergenceError(
        f"The {family._words} fit did not reach its mode in {steps} steps. {cause}"
    )


def _is_close(family: Family, step: float, tol: float) -> bool:
    """Whether the error after a step of this size is a tenth of what a solver promises."""
    return (step**2 if family._has_link else step) <= core.promised_error(tol) / 10


def _unit(family: Family, eta: Floats) -> float:
    return 1.0 if family._has_link else float(np.hypot(eta.std(), np.sqrt(family._dispersion or 0)))


class _History:
    """Extrapolates the EM algorithm from its last steps (Walker and Ni, SIAM Journal on Numerical
    Analysis 49, 2011)."""

    def __init__(self) -> None:
        self._states: list[Floats] = []
        self._moves: list[Floats] = []
        self._stride = 1.0

    def extrapolated(self, old: Floats, new: Floats, moves: Floats) -> Floats:
        last = self._moves[-1] if self._moves else 0 * moves
        if last.any() and moves @ moves > last @ last:
            # Steps grow on the way off a saddle, to which extrapolation would lead back.
            self._stride = min(2 * self._stride, _LONGEST_STRIDE) if moves @ last > 0 else 1.0
            self._states, self._moves = [new], [moves]
            return old + self._stride * (new - old)
        self._states = [*self._states, new][-_MEMORY:]
        self._moves, self._stride = [*self._moves, moves][-_MEMORY:], 1.0
        if len(self._moves) == 1:
            return new
        shares = np.linalg.lstsq(np.diff(self._moves, axis=0).T, moves, rcond=1e-10)[0]
        leap = -np.tensordot(shares, np.diff(self._states, axis=0), 1)
        is_ahead = np.vdot(leap + new - old, new - old) > 0
        return new + leap if is_ahead else new


def first_guess(asked: Family, observed: Observed) -> Family:
    if isinstance(asked, BoxCox):  # as if the function were constant
        return with_power(
            asked, observed, lambda each: np.array([own._linked(observed.y).var() for own in each])
        )
    ranges = asked._ranges(observed.y[observed.weights > 0])
    return replace(asked, **{name: ranges[name][0] for name in asked._open if name in ranges})


def _retuned(
    asked: Family, now: Family, observed: Observed, eta: Floats, step: Step[object] | None
) -> Family:
    """Maximises Laplace's approximation to the likelihood, with the function held still. Its
    determinant gives back what the fit took from the residuals (Cox and Reid, 1987)."""
    rows = np.flatnonzero(observed.weights)
    rows = rows[:: len(rows) // _TUNING_ROWS + 1]
    own, names = observed.take(rows), asked._open
    eta, shares, ranges = (
        eta[rows] + own.offsets,
        own.weights / own.weights.sum(),
        now._ranges(own.y),
    )
    # Under the prior, the penalty's share of yᵀc is the share of the freedom that the kernel uses.
    targets, weights = own.working(now, eta - own.offsets)
    misfit, spent = float(np.mean(weights * (targets + own.offsets - eta)[:, 0] ** 2)), 0.0
    if step and misfit > 0:
        spent = min(1 - (1 - step.free) * misfit / (misfit + step.penalty), 1 - 1 / (len(rows) + 1))
    values = np.array([getattr(now, name) for name in names])

    def moved(logs: Floats) -> Family:
        return replace(now, **dict(zip(names, (values * np.exp(logs)).tolist(), strict=True)))

    def height(logs: Floats) -> float:
        family = moved(logs)
        each = spent / 2 * np.log(family._information(eta)) - family._log_density(own.y, eta)
        return float(shares @ each[:, 0])

    bounds = np.log(np.array([ranges[name][1:] for name in names]) / values[:, None])
    found = minimize(
        height, np.zeros(len(names)), method="L-BFGS-B", jac="3-point", bounds=bounds, tol=1e-8
    )
    return moved(found.x)


def with_power(
    asked: BoxCox, observed: Observed, energies: Callable[[list[BoxCox]], Floats]
) -> BoxCox:
    """That of greatest likelihood. In units of y's geometric mean the Jacobian is constant.
    `energies` gives yᵀc for the working targets of each family."""
    if asked.power is not None:
        return replace(asked, unit=asked.unit or 1.0)
    middle = float(np.exp(np.log(observed.y[observed.weights > 0]).mean()))
    found = energies([BoxCox(power, unit=middle) for power in POWERS])
    fine = np.linspace(POWERS[0], POWERS[-1], 201)
    heights = CubicSpline(POWERS, np.log(np.maximum(found, np.finfo(float).tiny)))(fine)
    return replace(asked, power=round(float(fine[heights.argmin()]), 2), unit=asked.unit or middle)


def with_sigma(family: Family, noise: float) -> Family:
    """With Box-Cox's sigma, if that is open, from the variance of the noise."""
    is_open = isinstance(family, BoxCox) and family.sigma is None
    return replace(family, sigma=float(np.sqrt(noise))) if is_open else family  # type: ignore[call-arg]
