"""What a solver is asked, and what an exact one returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import parameters as check
from .._runtime.types import Floats, Indices, Points
from .expansion import Expansion, LowParts
from .monomials import PolynomialFunction

ERROR_BARS = ("auto", "exact", "nearest")


@dataclass(frozen=True)
class SolverOptions:
    fit_intercept: bool
    solver: str
    tol: float
    max_iter: int
    memory_limit: float | None
    error_bars: str = "auto"

    @classmethod
    def of(cls, estimator: Any, solvers: tuple[str, ...]) -> "SolverOptions":
        return cls(
            check.flag("fit_intercept", estimator.fit_intercept),
            check.choice("solver", estimator.solver, solvers),
            check.positive("tol", estimator.tol),
            1000
            if estimator.max_iter is None
            else min(check.whole("max_iter", estimator.max_iter, 1), 2**31),
            check.memory_limit(estimator.memory_limit),
            check.choice("error_bars", getattr(estimator, "error_bars", "auto"), ERROR_BARS),
        )


@dataclass(frozen=True)
class Solution:
    dual: Floats  # rows × targets
    intercept: Floats  # one for each target
    solver: str
    steps: int
    residual: float
    error: float = math.nan  # the largest in any prediction, as a share of std(y)
    primal: Floats | None = None  # features × targets, for the linear kernel
    low: LowParts | None = None
    polynomial: PolynomialFunction | None = None
    energy: Floats | None = None  # yᵀc for each target, where that sum would cancel

    def expansion(self, points: Points) -> Expansion:
        return Expansion(points, self.dual, self.intercept, self.primal, self.low, self.polynomial)

    def with_rows(self, move: Callable[[Floats], Floats]) -> "Solution":
        """With each part of c moved to other rows."""
        low = self.low and replace(self.low, dual=move(self.low.dual))
        return replace(self, dual=move(self.dual), low=low)


def joined(solutions: list[Solution], order: Indices) -> Solution:
    """One method's solutions for several sets of targets, with those targets put in this order."""

    def columns(read: Callable[[Any], Floats]) -> Floats:
        return np.ascontiguousarray(np.concatenate(list(map(read, solutions)), axis=-1)[..., order])

    first, low = solutions[0], None
    if any(each.low for each in solutions):
        low = LowParts(
            columns(lambda each: each.low.dual if each.low else 0 * each.dual),
            columns(lambda each: each.low.intercept if each.low else 0 * each.intercept),
        )
    polynomial = first.polynomial and replace(
        first.polynomial,
        weights=columns(lambda each: each.polynomial.weights),
        offset=columns(lambda each: each.polynomial.offset),
    )
    return Solution(
        columns(lambda each: each.dual),
        columns(lambda each: each.intercept),
        "+".join(sorted({each.solver for each in solutions})),
        max(each.steps for each in solutions),
        max(each.residual for each in solutions),
        float(np.fmax.reduce([each.error for each in solutions])),
        None if first.primal is None else columns(lambda each: each.primal),
        low,
        polynomial,
        None if first.energy is None else columns(lambda each: each.energy),
    )
