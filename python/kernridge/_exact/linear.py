"""The linear kernel through its d × d system, for more rows than features."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, solve_triangular

from .._data.points import dense, values_per_row
from .._model.solution import Solution, SolverOptions
from .._runtime.lapack import decompose, qr_triangle
from .._runtime.loader import core
from .._runtime.memory import require_memory, row_slices
from .._runtime.progress import track
from .._runtime.types import Floats, Points
from ..kernels._settled import require_finite

# The normal equations square the conditioning. They are trusted only with squared pivots above
# the first of these, on a unit diagonal, and when refining changes the answer by less than the
# second. Otherwise QR takes over.
_SMALLEST_PIVOT = 1e-6
_LARGEST_REFINEMENT = 1e-7

Solver = Callable[[Floats], Floats]


class NormalEquations:
    """(XᵀWX + αI)θ = XᵀWy, with X centred when there is an intercept. X is read in blocks."""

    def __init__(self, X: Points, weights: Floats, options: SolverOptions) -> None:
        features = X.shape[1]
        cure = "Use fewer features, or solver='cg'."
        what = f"The linear kernel with {features} features"
        require_memory(3 * 8 * features**2, what, cure, options.memory_limit)
        self._X, self._weights, self._options = X, weights[:, None], options
        self._share = weights / weights.sum()
        self.origin = np.zeros(features)
        if options.fit_intercept:
            self.origin = self._share @ X
            # A second pass makes a constant column exactly zero.
            self.origin += sum(self._share[rows] @ block for rows, block in self._centred())

    def _centred(self, extra: int = 0) -> Iterator[tuple[slice, Floats]]:
        rows, features = self._X.shape
        for part in track(row_slices(rows, features + extra, least=256), "reading rows"):
            block = dense(self._X[part])
            yield part, block - self.origin if self._options.fit_intercept else block

    def _times(self, theta: Floats) -> Floats:
        if sparse.issparse(self._X):
            return self._X @ theta - self.origin @ theta  # type: ignore[no-any-return]
        return np.concatenate([block @ theta for _, block in self._centred()])

    def _transposed_times(self, values: Floats) -> Floats:
        if sparse.issparse(self._X):
            return self._X.T @ values - np.outer(self.origin, values.sum(axis=0))  # type: ignore[no-any-return]
        return sum(block.T @ values[rows] for rows, block in self._centred())  # type: ignore[return-value]

    @cached_property
    def _gram(self) -> tuple[Floats, Floats]:
        """XᵀWX, and the sizes of its diagonal before any cancellation."""
        X, roots = self._X, np.sqrt(self._weights)
        gram = np.zeros((X.shape[1], X.shape[1]))
        if sparse.issparse(X):
            for rows in row_slices(X.shape[0], values_per_row(X) ** 2 / 100):
                block = sparse.csr_array(X[rows].multiply(roots[rows]))
                gram += (block.T @ block).toarray()
            sizes = gram.diagonal().copy()
            gram -= self._weights.sum() * np.outer(self.origin, self.origin)
            return require_finite(gram), sizes
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, block in self._centred():
                block = block * roots[rows]
                gram += block.T @ block
        return require_finite(gram), gram.diagonal()

    def _cholesky(self, alpha: float) -> Solver | None:
        gram, sizes = self._gram
        if (sizes + alpha).min() == 0:
            return None
        scales = 1 / np.sqrt(sizes + alpha)[:, None]
        matrix = gram * scales * scales.T
        matrix.flat[:: len(matrix) + 1] += alpha * scales[:, 0] ** 2
        factor = core.factor_dense(matrix, _SMALLEST_PIVOT)
        return None if factor is None else lambda right: scales * factor.solve(scales * right)

    def _by_cholesky(self, y: Floats, alpha: float) -> tuple[Floats, Solver] | None:
        solve = self._cholesky(alpha)
        if solve is None:
            return None
        theta = solve(self._transposed_times(self._weights * y))
        step = solve(
            self._transposed_times(self._weights * (y - self._times(theta))) - alpha * theta
        )
        lengths = np.sqrt(self._gram[1] + alpha)[:, None]
        change, size = (np.abs(part * lengths).max(axis=0) for part in (step, theta))
        return (theta + step, solve) if (change <= _LARGEST_REFINEMENT * size).all() else None

    def _by_qr(self, y: Floats, alpha: float) -> tuple[Floats, Solver]:
        features = self._X.shape[1]
        what = f"The ill-conditioned linear kernel with {features} features"
        require_memory(10 * 8 * features**2, what, "Raise alpha.", self._options.memory_limit)
        top = np.zeros((0, features + y.shape[1]))
        for rows, block in self._centred(y.shape[1]):
            stack = np.vstack([top, np.hstack([block, y[rows]]) * np.sqrt(self._weights[rows])])
            order = np.argsort(-np.abs(stack[:, :features]).max(axis=1), kind="stable")
            top = qr_triangle(stack[order])[:features]

        # The rank is judged on columns of equal size, so that units cannot decide it.
        sizes = np.linalg.norm(top[:, :features], axis=0)
        sizes[sizes == 0] = 1
        left, values, right = decompose(np.linalg.svd, top[:, :features] / sizes)
        kept = values > 8 * np.sqrt(self._X.shape[0]) * np.finfo(float).eps * values[0]
        penalty = np.sqrt(alpha) * np.eye(features)
        if alpha == 0:
            # The solution of least norm has no part in the null space.
            penalty = right[~kept] / sizes
            penalty /= np.linalg.norm(penalty / sizes, axis=1, keepdims=True)
        data = np.hstack(
            [values[kept, None] * right[kept] * sizes, left[:, kept].T @ top[:, features:]]
        )
        top = qr_triangle(np.vstack([data, np.pad(penalty, ((0, 0), (0, y.shape[1])))]))[:features]
        triangle = top[:, :features]
        theta = solve_triangular(triangle, top[:, features:])
        return theta, lambda right: cho_solve((triangle, False), right)

    def inverse(self, alpha: float) -> Solver:
        """Multiplies by (XᵀWX + αI)⁻¹."""
        return self._cholesky(alpha) or self._by_qr(np.zeros_like(self._weights), alpha)[1]

    def solve(self, y: Floats, alpha: float) -> Solution:
        level = self._share @ y if self._options.fit_intercept else np.zeros(y.shape[1])
        y = y - level
        found = self._by_cholesky(y, alpha)
        theta, solve = found or self._by_qr(y, alpha)
        misfit = self._weights * (y - self._times(theta))
        right, gradient = self._transposed_times(self._weights * y), self._transposed_times(misfit)
        sizes = np.abs(right).max(axis=0)
        residual = np.abs(gradient - alpha * theta).max(axis=0) / np.where(sizes, sizes, 1)
        # c = W·misfit/α loses digits as α falls, so it is corrected until θ = Xᵀc.
        dual, shortfall = (misfit / alpha, theta - gradient / alpha) if alpha > 0 else (0.0, theta)
        dual = dual + self._weights * self._times(solve(shortfall))
        dual -= self._options.fit_intercept * np.outer(self._share, dual.sum(axis=0))
        solver = "qr" if found is None else "cholesky"
        return Solution(dual, level - self.origin @ theta, solver, 1, float(residual.max()), theta)
