"""Kernels for counts and histograms, which take no negative values."""

from typing import Any

from .._data import parameters as check
from ._base import Kernel
from ._inner_product import Parameterless
from ._parameter import Parameter
from ._program import Program, Slope


class Chi2(Kernel):
    """exp(−gamma Σ (xₖ − zₖ)² / (xₖ + zₖ)).

    Examples
    --------
    >>> from kernridge.kernels import Chi2
    >>> Chi2(1.0)([[3.0]], [[1.0]]).round(4)
    array([[0.3679]])
    """

    gamma: float
    _parameters = (Parameter("gamma"),)
    _shorthand, _variance = "chi2", 1.0

    def __init__(
        self, gamma: float = 1.0, *, columns: Any = None, gamma_bounds: Any = None
    ) -> None:
        self._keep(columns, gamma=check.number("gamma", gamma, 0), gamma_bounds=gamma_bounds)

    def _emit(self, program: Program) -> dict[str, Slope]:
        node = program.node("exponential", program.metric("chi2", self.columns), self.gamma)
        return {"gamma": lambda found: found.by_log_gamma[node]}


class AdditiveChi2(Parameterless):
    """−Σ (xₖ − zₖ)² / (xₖ + zₖ). It is not positive definite, so it has no error bars.

    Examples
    --------
    >>> from kernridge.kernels import AdditiveChi2
    >>> AdditiveChi2()([[3.0]], [[1.0]])
    array([[-1.]])
    """

    _shorthand, _metric, _profile = "additive_chi2", "chi2", "negation"
