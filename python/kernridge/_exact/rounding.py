"""How far rounding moves the predictions of a fit in the dual, and what follows from that.

The kernel's entries, the factorisation and the sum Σ cᵢ k(xᵢ, x) all round. Together they act as
noise in y of about eps·k·‖c‖ a row. The prediction at x is wᵀy for the weights w = A⁻¹kₓ, so it
takes ‖w‖ times that noise. No x has ‖w‖² above k(x, x) times the largest λ/(λ + α)² over K's
eigenvalues, which is at most 1/4α, and at most one over A's least eigenvalue.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgWarning

from .._model import extended
from .._model.extended import Extended
from .._model.queries import inner
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.types import Floats, Indices
from .problem import DualProblem

EPS = float(np.finfo(float).eps)

# As in the core, predictions are held to this multiple of tol, as a share of y's spread.
_ERROR_PER_TOLERANCE = 100
# A stricter tol makes a fit try harder, but only an error above this is worth a warning.
DEFAULT_PROMISE = 1e-8
# Below this, the rounding of y itself would count as a miss.
_STRICTEST_PROMISE = 1e-13
# With an error that could be seen in a plot, it is rounding that decides the predictions.
_LARGEST_ERROR = 1e-2

# The noise, in units of eps·k·‖c‖, before it is measured. It is seldom above 2.
_ASSUMED_NOISE = 8
# Iteration may stop with a residual of this many such units.
_ITERATIVE_FLOOR = 8
# The largest of many errors, over their root mean square.
_PEAK = 5
# As many rows as the core evaluates at once, on any processor.
_SAMPLED_ROWS = 24


def promise(options: SolverOptions) -> float:
    """The largest error in a prediction that a fit aims for, as a share of y's spread."""
    return max(_ERROR_PER_TOLERANCE * options.tol, _STRICTEST_PROMISE)


def _lengths(columns: Floats) -> Floats:
    return np.sqrt(inner(columns, columns, False))


def target_spreads(y: Floats) -> Floats:
    """std(y), or its size where it is constant. It is never so small that y's own last digit would
    break the default promise."""
    return core.column_spreads(y, 16 * EPS / DEFAULT_PROMISE)


def vouch_for(found: Solution, options: SolverOptions) -> None:
    """Refuses a fit that rounding decides, and warns of one that misses the promise."""
    cure = "Raise alpha, standardise X (StandardScaler), or narrow the kernel."
    if found.error > max(_LARGEST_ERROR, promise(options)):
        raise core.ConditioningError(
            "The system is too ill-conditioned: rounding would decide the predictions, in the "
            f"highest precision that time and memory allow. {cure}"
        )
    if found.error > max(DEFAULT_PROMISE, promise(options)):
        warnings.warn(
            f"The system is so ill-conditioned that rounding may move predictions by "
            f"{found.error:.1g} of std(y), which is more than tol asks for. {cure}",
            LinAlgWarning,
            stacklevel=5,
        )


class Rounding:
    """The estimate for one system. It starts cautious and cheap, and can be sharpened twice."""

    def __init__(self, problem: DualProblem) -> None:
        kernel, points, ridge, y = problem.kernel, problem.points, problem.ridge, problem.y
        self._kernel, self._points, self._ridge, self._y = kernel, points, ridge, y
        self.spreads = target_spreads(y)
        sizes = np.abs(kernel.diagonal(points))
        if not kernel.is_definite:
            # Its diagonal need not bound its other entries.
            sizes = np.maximum(sizes, np.abs(kernel.matrix(points[self.sample], points)).max())
        self._roots = np.sqrt(sizes)
        self._largest_root = float(self._roots.max())
        self._in_sums = self._in_solve = float(_ASSUMED_NOISE)
        self._least_eigenvalue = 4 * float(ridge.min())

    @property
    def sample(self) -> Indices:
        rows = len(self._ridge)
        return np.linspace(0, rows - 1, min(rows, _SAMPLED_ROWS)).astype(np.intp)

    def _largest_unit(self, dual: Floats) -> float:
        """eps·k·‖c‖ as a share of the spread, for the target where that is largest."""
        return EPS * self._largest_root * core.longest_column(dual, self.spreads, self._roots)

    def of_sums(self, dual: Floats) -> float:
        """What predicting in float64 would add to the error."""
        return _PEAK * self._in_sums * self._largest_unit(dual)

    @property
    def gain(self) -> float:
        """The largest ‖w‖."""
        least = self._least_eigenvalue
        return self._largest_root / least**0.5 if least > 0 else np.inf

    def of_solve(self, dual: Floats) -> float:
        """The error of a solve in float64 that gave these coefficients."""
        noise = self._in_solve * self._largest_unit(dual)
        error = noise * (_PEAK + self.gain) if noise != 0 else 0.0
        return np.inf if math.isnan(error) else error

    def of_residual(self, found: Solution) -> float:
        """The most that the residual can move a prediction, whatever its direction."""
        size = float(_lengths(self._y / self.spreads).max())
        return self.gain * found.residual * size

    def allow_for_indefinite(self, dual: Floats) -> None:
        """A ridge no longer bounds the eigenvalues, but large coefficients betray a small one."""
        with np.errstate(over="ignore"):
            growth = _lengths(dual / self.spreads).max()
        if growth > 0:
            self._least_eigenvalue = min(self._least_eigenvalue or np.inf, float(1 / growth))

    def measure_noise(self, found: Solution, iterated: bool) -> None:
        """Compares a few rows of the system with their values in extended precision."""
        sample, dual = self.sample, found.dual
        rows = self._points[sample]
        sums = extended.product(self._kernel, rows, self._points, Extended.of(dual))
        rounded = self._kernel.product(rows, self._points, dual)
        residual = (
            sums + found.intercept - self._y[sample] + self._ridge[sample, None] * dual[sample]
        )

        def in_units(errors: Extended) -> float:
            terms = _lengths(dual / self.spreads * self._roots[:, None])
            units = self._roots[sample, None] * EPS * terms * self.spreads
            ratios = np.divide(errors.high, units, out=np.zeros_like(units), where=units > 0)
            return float(np.sqrt((ratios**2).mean(axis=0)).max())

        with np.errstate(over="ignore", invalid="ignore"):
            in_sums, in_solve = in_units(sums - rounded), in_units(residual)
        # What an iteration leaves beyond that is not noise, and its own stopping rule bounds it.
        in_solve = min(in_solve, _ITERATIVE_FLOOR) if iterated else in_solve
        # Both are doubled, since few rows were seen.
        self._in_sums, self._in_solve = 2 * in_sums, 2 * max(in_solve, in_sums)

    def measure_gain(self, solve: Callable[[Floats], Floats]) -> bool:
        """Finds the least eigenvalue by inverse iteration. Returns whether it stands clear of the
        rounding in the matrix, without which `solve` cannot refine."""
        vector = np.random.default_rng(0).standard_normal((len(self._ridge), 1))
        with np.errstate(all="ignore"):
            for _ in range(2):
                vector = solve(vector / np.linalg.norm(vector))
            least = float(1 / np.linalg.norm(vector))
        # The norm of a matrix of independent errors grows as the root of its order.
        clear = least > 2 * EPS * len(vector) ** 0.5 * float(np.mean(self._roots**2))
        if clear:
            self._least_eigenvalue = max(self._least_eigenvalue, least / 2)
        return bool(clear)
