"""A search for a family's working targets: a loop around `tune`, which knows only Gaussians."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from .._data.columns import Columns
from .._data.rows import Rows
from .._exact.fitting import ExactFit
from .._model.solution import SolverOptions
from .._runtime.types import Data, Floats, Indices, Points
from ..families import BoxCox, Family
from ..families._arguments import Observed
from ..families._mode import find_mode, first_guess, with_power
from ..kernels._settled import PRECOMPUTED, SettledKernel
from . import settings
from .request import Request
from .trials import Start
from .tune import Tuned, tune


@dataclass(frozen=True, eq=False)
class Searched:
    """A search, and the family that it was for."""

    tuned: Tuned
    family: Family  # the final fit tunes what is open in it
    eta: Floats | None = None  # a function at the rows that is near the mode
    # Whether error bars take the search's amplitude, and not the family's noise over alpha.
    keeps_amplitude: bool = False


@dataclass(frozen=True, eq=False)
class Problem:
    X: Points  # encoded by `columns`
    observed: Observed
    columns: Columns | None
    request: Request
    groups: Data
    cv: Data

    def request_for(self, family: Family) -> Request:
        return replace(self.request, least_noise=self.observed.least_noise(family))

    def tuned(self, family: Family, eta: Floats | None, earlier: Start | None) -> Tuned:
        rows = Rows(self.X, *self.observed.working(family, eta))
        return tune(rows, self.columns, self.request_for(family), self.groups, self.cv, earlier)

    def fit(self, start: Start) -> ExactFit:
        request, kernel = self.request, SettledKernel(start.kernel, self.X.shape[1], self.columns)
        kernel = PRECOMPUTED if request.is_precomputed else kernel
        tol, steps = settings.ROUGH_MODE, settings.SOLVER_STEPS
        options = SolverOptions(request.fit_intercept, "auto", tol, steps, request.memory_limit)
        alphas = np.array([start.alpha + kernel.noise])
        return ExactFit(kernel, self.X, self.observed, request.basis, alphas, options)


def search_for(
    problem: Problem, asked: Family, earlier: Start | None = None, pilot: Start | None = None
) -> Searched:
    """Where the working targets depend on the fit, a plain kernel finds them first, so that the
    whole search runs once. A `pilot` is such a kernel. With an `earlier` result nothing new is
    tried."""
    problem = replace(problem, observed=problem.observed.checked(asked))
    observed, request = problem.observed, problem.request
    family, eta, start = first_guess(asked, observed), None, pilot or earlier
    depends_on_fit = asked._is_iterated or "power" in asked._open
    if start is None and depends_on_fit:
        kernels = request.kernels or (None if request.gammas else ["matern32"])
        plain = replace(problem, request=replace(request, kernels=kernels, effort="quick"))
        start = plain.tuned(family, None, None).best
    for count in range(settings.REWEIGHTINGS if depends_on_fit else 0):
        assert start is not None
        if count:
            before, start = start.alpha, problem.tuned(family, eta, start).best
            if abs(start.alpha - before) <= settings.CONVERGED_ALPHA * before:
                break
        if isinstance(asked, BoxCox):
            family = with_power(asked, observed, problem.fit(start).energies)
        else:
            family, step = find_mode(problem.fit(start), asked, settings.ROUGH_MODE, eta)
            eta = step.state
    found = problem.tuned(family, eta, earlier)
    if isinstance(family, BoxCox):
        return Searched(found, with_mean_matched(family, observed, *found.held_out))
    return Searched(found, asked, eta, asked._counts)


def with_mean_matched(family: BoxCox, observed: Observed, rows: Indices, eta: Floats) -> BoxCox:
    """With the sigma at which these held-out predictions average to y. Unlike the residuals' own
    spread, that is right where they are skewed, or smaller for large y."""
    if family.sigma is not None or not len(rows):
        return family
    own = observed.take(rows)
    squares = np.average((family._linked(own.y) - eta)[:, 0] ** 2, weights=own.weights)

    def excess(sigma: float) -> float:
        return float(
            own.weights @ (replace(family, sigma=sigma)._mean(eta) - own.y)[:, 0] / own.y.max()
        )

    most = settings.MOST_SIGMA * float(np.sqrt(squares))
    if excess(0) >= 0 or excess(most) <= 0:
        return replace(family, sigma=0.0 if excess(0) >= 0 else most)
    return replace(family, sigma=brentq(excess, 0, most, xtol=1e-12 * most))
