"""Ridge regression on a Gram matrix of rows [φ, 1, y]. Weights β have the intercept last."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._runtime.loader import core
from .._runtime.types import Floats

# A pivot or an eigenvalue below this share of its features' size is rounding.
_ROUNDING = 64 * np.finfo(float).eps
# alpha = "auto" ranges over these multiples of the features' total size,
_ALPHA_RANGE = 1e-12, 1e1
# and on down to this share of the weakest feature's variation, which such an alpha hardly shrinks.
_NO_SHRINKAGE = 1e-3
# Totals are often round numbers, which rounding would send to either side of a power of ten.
_OFF_ROUND_NUMBERS = 1.37
# The order of a sum of weights does not change so many of its digits.
_WEIGHT_DIGITS = 10
# A larger alpha is safer, so a step down the ladder must lower the error by this share.
_TIE = 1e-3


@dataclass(frozen=True, eq=False)
class _Cholesky:
    """The inverse of D·L·Lᵀ·D, for the diagonal D of `sizes`."""

    factor: "core.Factor"
    sizes: Floats
    is_singular = False

    def whiten(self, columns: Floats) -> Floats:
        return self.factor.whiten(columns / self.sizes)

    def solve(self, columns: Floats) -> Floats:
        return self.factor.solve(columns / self.sizes) / self.sizes


@dataclass(frozen=True, eq=False)
class _Pseudoinverse:
    """The matrix root·rootᵀ."""

    root: Floats

    @property
    def is_singular(self) -> bool:
        return bool(self.root.shape[1] < len(self.root))

    def whiten(self, columns: Floats) -> Floats:
        return core.matmul(self.root.T, columns)

    def solve(self, columns: Floats) -> Floats:
        return core.matmul(self.root, self.whiten(columns))


class Gram:
    def __init__(self, matrix: Floats, features: int, fit_intercept: bool) -> None:
        self._matrix, self._features, self._fit_intercept = matrix, features, fit_intercept
        self.weight = float(matrix[features, features])
        self.mean = matrix[:features, features : features + 1] / self.weight * fit_intercept
        self.right = matrix[: features + 1, features + 1 :]
        self.y_squares = matrix.diagonal()[features + 1 :]
        self._squares = matrix.diagonal()[:features]

    def _equilibrated(self, alpha: float) -> tuple[Floats, Floats]:
        """The centred matrix plus alpha, with each feature divided by its size, and those sizes.

        A feature's size before centring sets its own rounding, whatever the units of the others.
        """
        sizes = np.sqrt(self._squares + alpha)[:, None]
        sizes[sizes == 0] = 1
        matrix = -self.weight * self.mean * self.mean.T
        matrix += self._matrix[: self._features, : self._features]
        matrix.flat[:: self._features + 1] += alpha
        matrix *= 1 / sizes
        matrix *= 1 / sizes.T
        return matrix, sizes

    def inverse(self, alpha: float) -> _Cholesky | _Pseudoinverse:
        """Of the features' centred Gram matrix plus alpha."""
        if alpha == 0:
            return self._pseudoinverse()
        matrix, sizes = self._equilibrated(alpha)
        factor = core.factor_dense(matrix.T, _ROUNDING)
        if factor is None:
            raise core.ConditioningError(
                f"The system is too ill-conditioned for float64 with alpha={alpha:g}. Raise "
                "alpha, or use alpha='auto', or alpha=0 for least squares."
            )
        return _Cholesky(factor, sizes)

    def _pseudoinverse(self) -> _Pseudoinverse:
        """It gives the least-squares weights of least norm: the limit as alpha falls to zero."""
        matrix, sizes = self._equilibrated(0.0)
        values, vectors = core.eigendecompose_in_place(matrix)
        nullity = int(np.count_nonzero(values <= _ROUNDING * max(values[-1], 1)))
        vectors /= sizes
        null, root = vectors[:, :nullity], vectors[:, nullity:]
        root /= np.sqrt(values[nullity:])
        if 0 < nullity < len(values):
            # Scaled back, the directions are no longer orthogonal to the null space.
            null = np.linalg.qr(null)[0]
            root -= core.matmul(null, core.matmul(null.T, root))
        return _Pseudoinverse(root)

    def _bordered(self, solve: Callable[[Floats], Floats], right: Floats) -> Floats:
        """Eliminates the intercept, which is not penalised."""
        weights = solve(right[:-1] - self.mean * right[-1])
        intercept = right[-1] / self.weight * self._fit_intercept - self.mean[:, 0] @ weights
        return np.vstack([weights, intercept])

    def solver_for(self, alpha: float) -> Callable[[Floats], Floats]:
        """Solves the normal equations for any right-hand sides."""
        return partial(self._bordered, self.inverse(alpha).solve)

    def solver(self, alphas: Floats) -> Callable[[Floats], Floats] | None:
        """Solves the normal equations for column j of a right-hand side with alphas[j]. It holds a
        factor for each distinct alpha. None if they have more than one solution."""
        inverses = {alpha: self.inverse(alpha) for alpha in np.unique(alphas).tolist()}
        if any(inverse.is_singular for inverse in inverses.values()):
            return None

        def solve(right: Floats) -> Floats:
            beta = np.empty(right.shape)
            for alpha, inverse in inverses.items():
                beta[:, alphas == alpha] = self._bordered(inverse.solve, right[:, alphas == alpha])
            return beta

        return solve

    def solve(self, alphas: Floats | float) -> Floats:
        """β for one alpha, or for one for each target."""
        beta, each = np.empty(self.right.shape), np.broadcast_to(alphas, len(self.y_squares))
        for alpha in np.unique(each).tolist():
            own = each == alpha
            beta[:, own] = self.solver_for(alpha)(self.right[:, own])
        return beta

    def squared_error(self, beta: Floats) -> Floats:
        """Σ w·(y - prediction)² on this matrix's rows, for each target."""
        pushed = core.matmul(self._matrix[: len(beta), : len(beta)], beta)
        change = np.einsum("ij,ij->j", beta, pushed - 2 * self.right)
        return np.maximum(self.y_squares + change, 0)  # type: ignore[no-any-return]

    def y_variance(self) -> Floats:
        """Never zero, so that it can divide."""
        squares = self.y_squares / self.weight
        variance = squares - (self.right[-1] / self.weight) ** 2
        return np.maximum(variance, _ROUNDING * squares + 1e-300)  # type: ignore[no-any-return]

    def alpha_ladder(self, steps_per_decade: int) -> Floats:
        """Ascending. Its rungs are powers of ten times the rows' weight, so that scaling the
        weights scales them alike, and rounding in the other sums cannot move them."""
        low, high = (self._squares.sum() or self.weight) * np.array(_ALPHA_RANGE)
        variation = self._squares - self.weight * self.mean[:, 0] ** 2
        varying = variation[variation > _ROUNDING * self._squares]
        low = min(low, _NO_SHRINKAGE * varying.min(initial=np.inf))
        weight = rounded(np.array([self.weight]))[0]
        low, high = np.ceil(np.log10(_OFF_ROUND_NUMBERS * np.array([low, high]) / weight))
        return rounded(weight * 10.0 ** np.arange(low, high, 1 / steps_per_decade))

    def held_out_errors(self, held_out: "Gram", ladder: Floats) -> Floats:
        """The squared error on other rows, for each alpha and target. It is infinite for the
        alphas that are too small to solve with."""
        errors = np.full((len(ladder), len(self.y_squares)), np.inf)
        for rung in reversed(range(len(ladder))):
            try:
                errors[rung] = held_out.squared_error(self.solve(ladder[rung]))
            except core.ConditioningError:
                break
        return errors


def rounded(values: Floats) -> Floats:
    return np.array([float(f"{value:.{_WEIGHT_DIGITS}g}") for value in values])


def best_rung(squared_errors: Floats, variances: Floats) -> int:
    """Each target counts in units of its own variance. The price of the steps adds up, or on a
    long plateau the rounding at its foot would decide."""
    errors = (squared_errors / variances).sum(axis=1)[::-1]
    return len(errors) - 1 - int(np.argmin(errors * (1 + _TIE) ** np.arange(len(errors))))
