"""Fixed effects in a search, where the likelihood that integrates them out is REML."""

from typing import Any

import numpy as np

from ..._data.rows import Rows
from ..._exact.system import FactoredSystem
from ..._model.queries import inner
from ..._runtime.loader import core
from ..._runtime.types import Floats
from .. import settings
from ..request import Request

# Columns of one size are dependent where a singular value is below this share of the largest.
_DEPENDENT = 1e-9


def effects_of(rows: Rows, request: Request) -> Floats:
    """An orthonormal basis of their columns, which a few of the rows may not tell apart."""
    if request.basis is None:
        return np.empty((len(rows), 0))
    columns = request.basis.at(rows.X)
    columns = columns - columns[0] * request.fit_intercept  # so that a constant is exactly zero
    columns -= columns.mean(axis=0) * request.fit_intercept
    sizes = np.linalg.norm(columns, axis=0)
    vectors, values, _ = np.linalg.svd(columns / np.where(sizes > 0, sizes, 1), full_matrices=False)
    return np.ascontiguousarray(vectors[:, values > _DEPENDENT * values[0]])


def inverse_information(information: Floats, intercept: bool) -> tuple[Floats, float]:
    """And its log determinant, with the effects' faint prior. Any intercept comes first."""
    prior = settings.EFFECTS_PRIOR * information.diagonal()
    prior[: int(intercept)] = 0
    information = information + np.diag(prior)
    inverse = np.linalg.pinv(information, hermitian=True)
    return np.asarray(inverse, np.float64), float(np.linalg.slogdet(information)[1])


class _Eliminated:
    """A⁻¹ - A⁻¹E·(EᵀA⁻¹E)⁻¹·EᵀA⁻¹, in the place of A⁻¹."""

    def __init__(self, factor: Any, first: Floats, effects: Floats) -> None:
        """A factor solves its `first` columns, with the effects after them, more accurately."""
        solved, self._solved = np.split(
            factor.solve(np.hstack([first, effects])), [first.shape[1]], axis=1
        )
        self._factor, self._effects, self._first = factor, effects, (first, solved)
        inverse, self._volume = inverse_information(inner(effects, self._solved, True), False)
        self._shares = core.matmul(self._solved, inverse)

    def solve(self, columns: Floats) -> Floats:
        is_first = np.array_equal(columns, self._first[0])
        solved = self._first[1] if is_first else self._factor.solve(columns)
        return np.asarray(solved - core.matmul(self._shares, inner(self._effects, solved, True)))

    def log_determinant(self) -> float:
        return float(self._factor.log_determinant()) + self._volume

    def inverse_diagonal(self) -> Floats:
        return np.asarray(
            self._factor.inverse_diagonal() - (self._shares * self._solved).sum(axis=1)
        )

    def inverse(self) -> Floats:
        return np.asarray(self._factor.inverse() - core.matmul(self._shares, self._solved.T))


class SystemWithEffects(FactoredSystem[_Eliminated]):
    def __init__(self, factor: Any, first: Floats, effects: Floats, fit_intercept: bool) -> None:
        super().__init__(_Eliminated(factor, first, effects), len(effects), fit_intercept)
        self._count = int(effects.shape[1])

    @property
    def freedom(self) -> int:
        return max(1, super().freedom - self._count)
