"""What an exact solve is asked, and what it returns."""

from dataclasses import dataclass

from ._types import Floats


@dataclass(frozen=True)
class SolverOptions:
    fit_intercept: bool
    solver: str = "auto"
    tol: float = 1e-10
    max_iter: int = 1000
    memory_limit: float | None = None


@dataclass(frozen=True)
class Solution:
    dual: Floats  # rows × targets
    intercept: Floats  # one for each target
    solver: str
    steps: int
    residual: float
    primal: Floats | None = None  # features × targets, for the linear kernel
