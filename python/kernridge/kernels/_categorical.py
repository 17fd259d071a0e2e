"""The kernel for columns whose values have no order."""

from typing import Any, Self

import numpy as np

from .._data import parameters as check
from .._runtime.types import Floats
from ._base import Kernel
from ._derived import by_column
from ._parameter import share
from ._prior import Extents, Prior
from ._program import Program, Slope

# Stands in for a correlation of zero, which has no logarithm: the core rounds exp(-this) to zero.
_UNRELATED = 800.0


class Categorical(Kernel):
    """1 for equal levels and `correlation` otherwise; on several columns, the product.

    The columns may hold text, categories or numbers. A missing value is a level of its own, and so
    is a level that training never saw.

    Parameters
    ----------
    correlation : float, array-like or dict, default=0.5
        From 0, where levels share nothing, to 1, where the column is ignored.
    columns, correlation_bounds
        As `Kernel` describes.

    Examples
    --------
    >>> from kernridge.kernels import Categorical
    >>> Categorical(0.25)([["clay"], ["sand"]]).round(4)
    array([[1.  , 0.25],
           [0.25, 1.  ]])
    """

    correlation: Any
    _parameters = (share("correlation"),)
    _variance = 1.0
    _words = "categories"

    def __init__(
        self, correlation: Any = 0.5, *, columns: Any = None, correlation_bounds: Any = None
    ) -> None:
        correlation, columns = by_column("correlation", correlation, columns)
        if check.numbers("correlation", correlation).max() > 1:
            raise ValueError(f"correlation must be from 0 to 1, but it is {correlation!r}.")
        self._keep(columns, correlation=correlation, correlation_bounds=correlation_bounds)

    def _prior(self, name: str, theta: Floats, extents: Extents) -> Prior:
        """Most categories change little: the centre is a correlation of 0.95."""
        return Prior(3.0, 2.5, -8.0, 14.0, role="length")

    def _widened(self, factor: float, levels: bool = False) -> Self:
        """Two levels are a distance apart too, whose square is -log(correlation)."""
        return self._with(correlation=np.power(self.correlation, factor**-2.0 if levels else 1))

    def _frequencies(self, count: int, columns: int, rng: np.random.Generator) -> Floats:
        """With the chance `correlation` the levels share a phase. Otherwise a uniform frequency
        gives whole-numbered codes phases that are uncorrelated."""
        apart = rng.random((count, columns)) >= np.asarray(self.correlation, float)
        return apart * rng.uniform(-np.pi, np.pi, (count, columns))

    def _emit(self, program: Program) -> dict[str, Slope]:
        correlations = np.asarray(self.correlation, float).ravel()
        with np.errstate(divide="ignore"):
            rates = np.minimum(np.abs(np.log(correlations)), _UNRELATED)
        metric = program.metric("mismatch", self.columns, ("correlation", rates))
        program.node("exponential", metric)

        def by_logit(found: Any) -> Any:
            # The rate is -log ρ, and dρ = ρ(1 - ρ)·d(logit ρ).
            slopes = found.by_log_scale[metric] * (correlations - 1) / np.where(rates, rates, 1)
            return slopes.sum(axis=-1) if len(rates) == 1 else slopes

        return {"correlation": by_logit}
