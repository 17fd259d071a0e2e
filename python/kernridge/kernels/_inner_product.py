"""Kernels that depend on the inner product of two rows."""

from typing import Any, ClassVar

import numpy as np

from .._data import parameters as check
from ._base import Kernel
from ._parameter import Parameter
from ._program import Program, Slope


class Parameterless(Kernel):
    _metric: ClassVar[str]
    _profile: ClassVar[str] = "identity"

    def _emit(self, program: Program) -> dict[str, Slope]:
        program.node(self._profile, program.metric(self._metric, self.columns))
        return {}


class Linear(Parameterless):
    """x·z, for a straight line or plane. A factor before it is the variance of the slopes.

    Examples
    --------
    >>> from kernridge.kernels import Linear
    >>> Linear(columns=[1])([[1.0, 2.0]], [[3.0, 4.0]])
    array([[8.]])
    """

    _shorthand, _metric, _words = "linear", "dot", "a trend"


class Cosine(Parameterless):
    """x·z / (‖x‖‖z‖), and zero at a row of zeros.

    Examples
    --------
    >>> from kernridge.kernels import Cosine
    >>> Cosine()([[3.0, 4.0]], [[1.0, 0.0]]).round(4)
    array([[0.6]])
    """

    _shorthand = _metric = "cosine"


class Tanimoto(Parameterless):
    """x·z / (x·x + z·z − x·z): for fingerprints, the share of their bits that two have in common.

    Examples
    --------
    >>> from kernridge.kernels import Tanimoto
    >>> Tanimoto()([[1, 1, 0]], [[1, 0, 0]])
    array([[0.5]])
    """

    _metric, _variance = "tanimoto", 1.0


class _Affine(Kernel):
    """A function of gamma·x·z + coef0."""

    gamma: float
    coef0: float
    _parameters = (Parameter("gamma"), Parameter("coef0"))

    def _free(self) -> list[Parameter]:
        # Only a positive number has a logarithm to move.
        return [
            parameter for parameter in super()._free() if np.min(getattr(self, parameter.name)) > 0
        ]

    def _slopes(self, node: int) -> dict[str, Slope]:
        return {
            "gamma": lambda found: found.by_log_gamma[node],
            "coef0": lambda found: self.coef0 * found.by_coef0[node],
        }


class Polynomial(_Affine):
    """(gamma·x·z + coef0) ** degree.

    Parameters
    ----------
    degree : float, default=3
        It is never tuned. The kernel is positive definite if it is whole and `coef0` ≥ 0.
    gamma, coef0 : float, default=1
        Each is tuned if it is positive.
    columns, gamma_bounds, coef0_bounds
        As `Kernel` describes.

    Examples
    --------
    >>> from kernridge.kernels import Polynomial
    >>> Polynomial(2)([[1.0]], [[2.0]])
    array([[9.]])
    """

    degree: float
    _shorthand = "poly"

    def __init__(
        self,
        degree: float = 3,
        gamma: float = 1.0,
        coef0: float = 1.0,
        *,
        columns: Any = None,
        gamma_bounds: Any = None,
        coef0_bounds: Any = None,
    ) -> None:
        self._keep(
            columns,
            degree=check.number("degree", degree, 0),
            gamma=check.number("gamma", gamma, 0),
            coef0=check.number("coef0", coef0),
            gamma_bounds=gamma_bounds,
            coef0_bounds=coef0_bounds,
        )

    def _emit(self, program: Program) -> dict[str, Slope]:
        metric = program.metric("dot", self.columns)
        return self._slopes(program.node("polynomial", metric, self.gamma, self.degree, self.coef0))


class Sigmoid(_Affine):
    """tanh(gamma·x·z + coef0). It is not positive definite, so it has no error bars.

    Examples
    --------
    >>> from kernridge.kernels import Sigmoid
    >>> Sigmoid(0.5, coef0=0.0)([[1.0]], [[2.0]]).round(4)
    array([[0.7616]])
    """

    _shorthand = "sigmoid"

    def __init__(
        self,
        gamma: float = 1.0,
        coef0: float = 1.0,
        *,
        columns: Any = None,
        gamma_bounds: Any = None,
        coef0_bounds: Any = None,
    ) -> None:
        self._keep(
            columns,
            gamma=check.number("gamma", gamma, 0),
            coef0=check.number("coef0", coef0),
            gamma_bounds=gamma_bounds,
            coef0_bounds=coef0_bounds,
        )

    def _emit(self, program: Program) -> dict[str, Slope]:
        metric = program.metric("dot", self.columns)
        return self._slopes(program.node("sigmoid", metric, self.gamma, coef0=self.coef0))
