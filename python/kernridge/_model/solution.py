"""What a solver is asked, and what an exact one returns."""

from dataclasses import dataclass
from typing import Any

from .._data import parameters as check
from .._runtime.types import Floats


@dataclass(frozen=True)
class SolverOptions:
    fit_intercept: bool
    solver: str
    tol: float
    max_iter: int
    memory_limit: float | None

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
        )


@dataclass(frozen=True)
class Solution:
    dual: Floats  # rows × targets
    intercept: Floats  # one for each target
    solver: str
    steps: int
    residual: float
    primal: Floats | None = None  # features × targets, for the linear kernel
