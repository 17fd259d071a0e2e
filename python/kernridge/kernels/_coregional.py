"""The kernel for a category whose levels are different outputs."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._runtime.types import Floats
from ._base import Kernel
from ._categorical import Categorical
from ._derived import Scaled, Scored
from ._inner_product import Linear
from ._parameter import Parameter, unbounded
from ._prior import Extents, Prior
from ._program import Program, Slope

# A partial correlation is the tanh of its theta. At this one, a millionth of the standard deviation
# is left unshared.
_MOST_THETA = 14.5
# A scale is probably within a factor of four of where it starts, and may fall to nothing.
_SCALE_WIDTH, _SCALE_REACH = 1.5, 15.0
# Half of the prior lies within a correlation of ±0.46, and a twentieth beyond ±0.99999.
_CORRELATION_WIDTH = 0.5


class Coregional(Kernel):
    """A covariance among a category's levels, such as the metals in a long table of assays.

    Times a kernel on the other columns, it lets each level have its own scale, and borrow from the
    levels that it is correlated with, in either sign. `KernelRidgeCV` learns the covariance, and
    with few rows shrinks it toward independence.

    Parameters
    ----------
    factor : array-like of shape (n_levels, n_levels), default=None
        The Cholesky factor of the covariance: lower triangular, with no negative number on its
        diagonal. None is the identity.
    levels : list, default=None
        The levels, in the order of the factor's rows. None leaves them to `KernelRidgeCV`. All
        other values count as one more level, which is independent and has a middling scale.
    columns : list
        The one column that holds the levels.
    factor_bounds : None, "fixed" or "independent", default=None
        "independent" tunes each level's scale, and keeps the correlations as given.

    Examples
    --------
    >>> import numpy as np
    >>> from kernridge.kernels import Coregional
    >>> factor = np.linalg.cholesky([[1.0, -1.0], [-1.0, 4.0]])
    >>> Coregional(factor, levels=["Cd", "Zn"], columns=[0])([["Zn"], ["Cd"]]).round(4)
    array([[ 4., -1.],
           [-1.,  1.]])
    """

    factor: Any
    levels: Any
    factor_bounds: Any
    # Neither is an argument. They are the factor's rows as lengths and directions, which a search
    # can move freely (Lewandowski, Kurowicka and Joe, J. Multivariate Analysis 100, 2009).
    _parameters = (Parameter("scales"), unbounded("correlations"))
    _words = "correlated outputs"

    def __init__(
        self,
        factor: Any = None,
        *,
        levels: Any = None,
        columns: Any = None,
        factor_bounds: Any = None,
    ) -> None:
        if factor_bounds is not None and str(factor_bounds) not in ("fixed", "independent"):
            raise ValueError(
                f"factor_bounds must be None, 'fixed' or 'independent', not {factor_bounds!r}."
            )
        if levels is not None and not 0 < len(set(levels)) == len(levels):
            raise ValueError(f"levels must be one or more different values, not {levels!r}.")
        if factor is not None:
            root = np.asarray(factor, float)
            if levels is None or root.shape != (len(levels),) * 2:
                raise ValueError("factor needs levels, and one row and one column for each.")
            if not np.isfinite(root).all() or np.triu(root, 1).any() or root.diagonal().min() < 0:
                raise ValueError(
                    "factor must be finite and lower triangular, with no negative number on its "
                    "diagonal. Pass numpy.linalg.cholesky(covariance)."
                )
        self._keep(columns, factor=factor, levels=levels, factor_bounds=factor_bounds)
        if len(self.columns or []) != 1:
            raise ValueError("Coregional reads one column. Name it, as in columns=['metal'].")

    @property
    def covariance(self) -> Floats:
        """Between the `levels`, in their order."""
        return self._root @ self._root.T

    @property
    def _root(self) -> Floats:
        count = 0 if self.levels is None else len(self.levels)
        return np.eye(count) if self.factor is None else np.asarray(self.factor, float)

    @property
    def _has_map(self) -> bool:  # type: ignore[override]
        return self.levels is not None

    def _free(self) -> list[Parameter]:
        most = {None: 2, "independent": 1, "fixed": 0}[self.factor_bounds]
        return [*self._parameters[: min(most, len(self._root))]]

    def _argument(self, name: str) -> Any:
        if name not in ("scales", "correlations"):
            return None
        root = self._root
        tails = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1))[:, ::-1]
        if name == "scales":
            return tails[:, 0]
        rows, cols = np.tril_indices(len(root), -1)
        least = np.abs(root[rows, cols]) / np.sinh(_MOST_THETA) + np.finfo(float).tiny
        return np.arcsinh(root[rows, cols] / np.maximum(tails[rows, cols + 1], least))

    def _with(self, **changes: Any) -> Self:
        scales, thetas = (changes.get(p.name, self._argument(p.name)) for p in self._parameters)
        shares, left = _shares(thetas, len(scales))
        fresh = copy.copy(self)
        fresh.factor = scales[:, None] * shares * left
        return fresh

    def _prior(self, name: str, theta: Floats, extents: Extents) -> Prior:
        if name == "scales":
            ends = theta - _SCALE_REACH, theta + _SCALE_REACH
            return Prior(theta, _SCALE_WIDTH, *ends, step=0.5, role="weight")
        return Prior(0.0, _CORRELATION_WIDTH, -_MOST_THETA, _MOST_THETA, 0.5, "weight")

    def _reading(self, replaced: Callable[[Any], Any]) -> Self:
        """Only the table knows its levels' names, so they are numbered first."""
        if self.levels is None or self.columns is None:
            return super()._reading(replaced)
        fresh = copy.copy(self)
        fresh.levels = [*range(1, len(self.levels) + 1)]
        fresh.columns = [replaced(Scored(self.columns[0], self.levels, fresh.levels))]
        return fresh

    def _emit(self, program: Program) -> dict[str, Slope]:
        """A level's point is its row of the factor, and the kernel their inner product."""
        assert self.columns is not None
        if self.levels is None:
            return Categorical(0.0, columns=self.columns)._emit(program)
        (column,), root, count = self.columns, self._root, len(self.levels)
        indicators: list[Any] = [Scored(column, [level], [1.0]) for level in self.levels]
        indicators.append(Scaled(Scored(column, self.levels, np.ones(count)), 1.0))
        matrix = np.zeros((count + 1, count + 1))
        matrix[:count, :count] = root.T
        matrix[count, count] = other = np.prod(self._argument("scales") ** (1 / count))
        index = program.add_mapped(Linear(), indicators, matrix, None)

        def by_entry(found: Any) -> Floats:
            flat = found.by_map[index]
            return np.asarray(flat.reshape(*flat.shape[:-1], *matrix.shape).swapaxes(-1, -2))

        def by_scales(found: Any) -> Any:
            slopes = by_entry(found)
            own = (slopes[..., :count, :count] * root).sum(axis=-1)
            return own + slopes[..., count, count:] * other / count

        def by_correlations(found: Any) -> Any:
            # One moves its own entry, and shrinks all that lie to the right of it.
            slopes = by_entry(found)[..., :count, :count]
            shares, left = _shares(self._argument("correlations"), count)
            right = np.cumsum((slopes * root)[..., ::-1], axis=-1)[..., ::-1]
            i, j = np.tril_indices(count, -1)
            own = self._argument("scales")[i] * left[i, j + 1] ** 2 / left[i, j]
            return slopes[..., i, j] * own - shares[i, j] * right[..., i, j + 1]

        return {"scales": by_scales, "correlations": by_correlations}


def _shares(thetas: Floats, count: int) -> tuple[Floats, Floats]:
    """Each entry of a row of length one is its share of what the earlier entries have left."""
    angles = np.zeros((count, count))
    angles[np.tril_indices(count, -1)] = thetas
    left = np.cumprod(1 / np.cosh(np.roll(angles, 1, axis=1)), axis=1)
    return np.tanh(angles) + np.eye(count), np.asarray(left, np.float64)
