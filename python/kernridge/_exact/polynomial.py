"""A polynomial kernel as ridge regression on its monomials. The linear kernel is of degree one."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._model.monomials import MOST_DEGREE, Monomials, PolynomialFunction, monomial_count
from .._model.posterior import Covariance
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Floats, Points
from ..kernels import Polynomial
from ..kernels._settled import SettledKernel
from .linear import NormalEquations

# A fit reads the features eight times. Up to this size they are made once, and kept.
_KEPT_BYTES = 64e6


def _parameters(kernel: SettledKernel, fit_intercept: bool) -> tuple[float, float, int] | None:
    """gamma, coef0 and the degree, for a kernel that has monomials."""
    own = kernel.expression
    if kernel.name == "linear":
        return 1.0, float(fit_intercept), 1  # an intercept makes coef0 immaterial
    if type(own) is Polynomial and kernel.is_definite and 1 <= own.degree <= MOST_DEGREE:
        return own.gamma, own.coef0, int(own.degree)
    return None


def feature_count(kernel: SettledKernel, X: Points, fit_intercept: bool) -> int | None:
    parameters = _parameters(kernel, fit_intercept)
    return parameters and monomial_count(X.shape[1] + (parameters[1] > 0), parameters[2])


def monomials_of(kernel: SettledKernel, X: Points, options: SolverOptions) -> Monomials:
    parameters = _parameters(kernel, options.fit_intercept)
    count = feature_count(kernel, X, options.fit_intercept)
    assert parameters is not None
    assert count is not None
    # The normal equations with their penalty, and four copies of the rows as they are rotated.
    needed = 8 * (7 * count**2 + 4 * X.shape[0] * (X.shape[1] + 1))
    what, cure = f"A fit on {count} monomials", "Use fewer columns, or a lower degree."
    require_memory(needed, what, cure, options.memory_limit)
    return Monomials.of(X, *parameters, options.fit_intercept)


@dataclass(frozen=True, eq=False)
class _FeatureRows:
    """The matrix of features, made a block of rows at a time."""

    monomials: Monomials
    coordinates: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.coordinates), len(self.monomials)

    def __getitem__(self, rows: slice) -> Floats:
        return self.monomials.at(self.coordinates[rows])


class MonomialEquations:
    """Centring the features would cancel their digits. The constant is one of their combinations,
    so an intercept is the lack of any penalty on that combination."""

    def __init__(
        self, monomials: Monomials, X: Points, weights: Floats, options: SolverOptions
    ) -> None:
        self._monomials, self._share = monomials, weights / weights.sum()
        self._constant = monomials.constant() if options.fit_intercept else None
        free = None if self._constant is None else self._constant / np.linalg.norm(self._constant)
        rows: Any = _FeatureRows(monomials, monomials.coordinates(X))
        if 8 * math.prod(rows.shape) <= min(_KEPT_BYTES, (options.memory_limit or np.inf) / 4):
            rows = rows[:]
        self._equations = NormalEquations(
            rows, weights, replace(options, fit_intercept=False), free
        )

    def solve(self, y: Floats, alpha: float) -> Solution:
        constant = self._constant
        offset = np.zeros(y.shape[1]) if constant is None else self._share @ y
        found = self._equations.solve(y - offset, alpha, core.target_spreads(y))
        assert found.primal is not None
        function = PolynomialFunction(self._monomials, found.primal, offset)
        if constant is not None:
            found = replace(
                found, intercept=offset + constant @ found.primal / (constant @ constant)
            )
        return replace(found, primal=None, polynomial=function)

    def covariance(self, alpha: float) -> Covariance:
        return self._equations.covariance(alpha, self._monomials)
