"""Ridge regression on a Gram matrix of rows [φ, 1, y]. Weights β have the intercept last."""

from collections.abc import Callable

import numpy as np

from .._runtime.loader import core
from .._runtime.types import Floats

# alpha = "auto" ranges over these multiples of the features' total variation.
_ALPHA_RANGE = 1e-12, 1e1


class Gram:
    def __init__(self, matrix: Floats, features: int, fit_intercept: bool) -> None:
        self._matrix, self._features, self._fit_intercept = matrix, features, fit_intercept
        self.weight = float(matrix[features, features])
        self.mean = matrix[:features, features : features + 1] / self.weight * fit_intercept
        self.right = matrix[: features + 1, features + 1 :]
        self.y_squares = matrix.diagonal()[features + 1 :]

    def _centred(self) -> Floats:
        centred = -self.weight * self.mean * self.mean.T
        centred += self._matrix[: self._features, : self._features]
        return centred

    def _with_intercept(self, solve: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
        def bordered(right: Floats) -> Floats:
            weights = solve(right[:-1] - self.mean * right[-1])
            intercept = right[-1] / self.weight * self._fit_intercept - self.mean[:, 0] @ weights
            return np.vstack([weights, intercept])

        return bordered

    def factor(self, alpha: float) -> "core.Factor":
        """Of the features' centred Gram matrix plus alpha."""
        matrix = self._centred()
        matrix.flat[:: self._features + 1] += alpha
        # The features' size before centring sets the rounding in each pivot.
        scales = self._matrix.diagonal()[: self._features]
        factor = core.factor_dense(matrix.T, 64 * np.finfo(float).eps * scales.max())
        if factor is None:
            raise core.ConditioningError(
                f"The system is too ill-conditioned for float64 with alpha={alpha:g}. Raise "
                "alpha, or use alpha='auto'."
            )
        return factor

    def solver(self, alphas: Floats) -> Callable[[Floats], Floats]:
        """Solves the normal equations for column j of a right-hand side with alphas[j]."""
        distinct = np.unique(alphas)
        if len(distinct) == 1:
            return self._with_intercept(self.factor(float(distinct[0])).solve)
        values, vectors = core.eigendecompose_in_place(self._centred())
        if distinct[0] + values[0] <= 64 * np.finfo(float).eps * values[-1]:
            self.factor(float(distinct[0]))  # raises if the smallest alpha really is too small
        gains = 1 / (np.maximum(values, 0)[:, None] + alphas)
        return self._with_intercept(
            lambda right: core.matmul(vectors, gains * core.matmul(vectors.T, right))
        )

    def solve(self, alphas: Floats) -> Floats:
        """β for each of these alphas, which run through the targets as many times as they like."""
        return self.solver(alphas)(np.tile(self.right, len(alphas) // self.right.shape[1]))

    def squared_error(self, beta: Floats) -> Floats:
        """Σ w·(y - prediction)² on this matrix's rows, for each column of β."""
        repeats = beta.shape[1] // self.right.shape[1]
        pushed = core.matmul(self._matrix[: len(beta), : len(beta)], beta)
        change = np.einsum("ij,ij->j", beta, pushed - 2 * np.tile(self.right, repeats))
        return np.maximum(np.tile(self.y_squares, repeats) + change, 0)  # type: ignore[no-any-return]

    def y_variance(self) -> Floats:
        variance = self.y_squares / self.weight - (self.right[-1] / self.weight) ** 2
        return np.maximum(variance, 1e-14 * self.y_squares / self.weight + 1e-300)  # type: ignore[no-any-return]

    def alpha_grid(self, steps_per_decade: int) -> Floats:
        """On a fixed ladder, so that rounding in the sums cannot move it."""
        trace = self._matrix.diagonal()[: self._features].sum() or 1.0
        low, high = np.ceil(np.log10(trace * 1.37 * np.array(_ALPHA_RANGE)))
        return 10.0 ** np.arange(low, high, 1 / steps_per_decade)


def best_alpha(grid: Floats, squared_errors: Floats, variances: Floats) -> float:
    """The largest alpha whose error, over all targets, is within a thousandth of the lowest."""
    errors = (squared_errors.reshape(len(grid), -1) / variances).sum(axis=1)
    return float(grid[np.flatnonzero(errors <= errors.min() * (1 + 1e-3))[-1]])
