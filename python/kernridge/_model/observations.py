"""Values and slopes of one function, as they were observed at the rows of a table."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.lapack import decompose
from .._runtime.memory import require_memory
from .._runtime.types import Floats, Indices, Mask
from ..kernels._settled import SettledKernel
from ..kernels._smooth import Functionals

# A direction whose square is below this share of a row's largest is checked for having no length.
_SUSPECT = 1e-10
# It has none if the row moves along it by no more than rounding would leave.
_NO_LENGTH = 1e-13


@dataclass(frozen=True, eq=False)
class Observations:
    """Each is weights·(f, ∇f) at one row, with ∇ in the table's columns. They go row by row."""

    owners: Indices
    weights: Floats  # observations × (1 + columns). The first is 1 for a value, and 0 for a slope.
    y: Floats
    noise: Floats  # each one's variance, over the alpha of its kind

    @classmethod
    def of(
        cls, y: Floats, slopes: Floats, jacobian: Floats | None, weights: Floats, noise: Floats
    ) -> "Observations":
        """NaN is a gap. `weights` has a value for each row, and `noise` for each of its slopes."""
        columns = slopes.shape[1] if jacobian is None else jacobian.shape[1]
        cure = "Give fewer slopes."
        require_memory(24 * (y.size + slopes.size) * (1 + columns), "This many slopes", cure)
        if jacobian is not None:
            jacobian, slopes = _independent(jacobian, slopes, np.ptp(noise) == 0)
        every = np.column_stack([y, slopes])
        owners, places = np.nonzero(~np.isnan(every) & (weights > 0)[:, None])
        if not len(is_slope := places > 0):
            raise ValueError("y and gradients have no value in any row with weight. Give some.")
        each = np.zeros((len(owners), 1 + columns))
        if jacobian is None:
            each[np.arange(len(owners)), places] = 1
        else:
            each[:, 0] = ~is_slope
            each[is_slope, 1:] = jacobian[owners[is_slope], :, places[is_slope] - 1]
        shares = np.append(1.0, noise)[places] / weights[owners]
        return cls(owners.copy(), each, every[owners, places], shares)

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def is_value(self) -> Mask:
        return np.asarray(self.weights[:, 0] != 0)

    @property
    def values(self) -> Floats:
        return self.y[self.is_value]

    def take(self, chosen: Indices | Mask) -> "Observations":
        return Observations(*(own[chosen] for own in vars(self).values()))

    def at_rows(self, rows: Indices) -> "Observations":
        """For a table of only these rows, which are ascending."""
        own = self.take(np.isin(self.owners, rows))
        return replace(own, owners=np.searchsorted(rows, own.owners))

    def ridge(self, of_values: float, of_slopes: float) -> Floats:
        return np.where(self.is_value, of_values, of_slopes) * self.noise

    def under(self, kernel: SettledKernel, X: Floats) -> Functionals:
        """At the kernel's points for these encoded rows."""
        moves = kernel.by_feature(X, self.owners, self.weights[:, 1:])
        if (moves[:, kernel.smooth.rough] != 0).any():
            raise ValueError(
                f"The kernel {kernel.expression!r} is too rough to learn from gradients: its "
                "functions have no slopes. Use a smooth one, such as 'matern52' or 'rbf'."
            )
        weights = np.column_stack([self.weights[:, 0], moves])
        return Functionals(kernel.points("X", X), weights, self.owners)


def _independent(jacobian: Floats, slopes: Floats, may_mix: bool) -> tuple[Floats, Floats]:
    """Without the directions along which a row does not move, such as a molecule's rotations. They
    say nothing of the function. Slopes of equal noise can be rotated so that those stand apart."""
    jacobian = np.where(np.isnan(slopes)[:, None], 0.0, jacobian)
    slopes = np.where(jacobian.any(axis=1), slopes, np.nan)
    if not may_mix:
        return jacobian, slopes
    known = ~np.isnan(slopes)
    lengths = np.linalg.norm(jacobian, axis=2, keepdims=True)
    unit = jacobian / np.where(lengths > 0, lengths, 1)  # so that no column's units matter
    squares = decompose(np.linalg.eigvalsh, unit.transpose(0, 2, 1) @ unit)
    rows = np.flatnonzero((squares > _SUSPECT * squares[:, -1:]).sum(axis=1) < known.sum(axis=1))
    _, sizes, turns = decompose(lambda own: np.linalg.svd(own, full_matrices=False), unit[rows])
    moves = sizes > _NO_LENGTH * sizes[:, :1]
    turned = (turns @ np.nan_to_num(slopes[rows])[..., None])[..., 0]
    jacobian[rows, :, : sizes.shape[1]] = jacobian[rows] @ turns.transpose(0, 2, 1)
    slopes[rows] = np.nan
    slopes[rows, : sizes.shape[1]] = np.where(moves, turned, np.nan)
    return jacobian, slopes
