"""Ridge regression on a kernel's features, through their d × d system."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, solve_triangular

from .._data.points import dense, values_per_row
from .._model.posterior import FLAT_PRIOR, Covariance
from .._model.queries import FeatureMap, Query, inner
from .._model.solution import Solution, SolverOptions
from .._runtime.lapack import decompose, qr_triangle
from .._runtime.loader import core
from .._runtime.memory import require_memory, row_slices
from .._runtime.progress import track
from .._runtime.types import Floats, Points
from ..kernels._settled import require_finite
from .rounding import EPS

# The normal equations square the conditioning. They are trusted only with squared pivots above
# the first of these, on a unit diagonal, and when refining changes the answer by less than the
# second. Otherwise QR takes over.
_SMALLEST_PIVOT = 1e-6
_LARGEST_REFINEMENT = 1e-7

# New rows may have this many times the leverage of the average training row.
_NEW_ROWS_LEVERAGE = 100
# A row that leaves the span of the training rows by less than this share is in it.
_OUTSIDE_SPAN = 1e-8


@dataclass(frozen=True, eq=False)
class _Factor:
    whiten: Callable[[Floats], Floats]
    solve: Callable[[Floats], Floats]
    scales: Floats  # a column, which makes the features of one size
    null: Floats  # orthonormal rows: the scaled directions in which the features are dependent

    def within_rank(self, columns: Floats) -> Floats:
        return columns - self.null.T @ (self.null @ (self.scales * columns)) / self.scales

    def undetermined(self, columns: Floats) -> Floats:
        """The part of each column of features about which the data say nothing."""
        scaled = self.scales * columns
        shares = np.linalg.norm(self.null @ scaled, axis=0)
        outside = shares > _OUTSIDE_SPAN * np.linalg.norm(scaled, axis=0)
        return np.linalg.qr(self.null.T * self.scales)[0].T @ (columns * outside)  # type: ignore[no-any-return]


class Coordinates:
    """The linear kernel's features."""

    def values(self, X: Points) -> Floats:
        return dense(X)

    def slopes(self, X: Points, directions: Floats) -> Floats:
        return directions


class NormalEquations:
    """(XᵀWX + αI)θ = XᵀWy, with X centred when there is an intercept. X is read in blocks.

    In place of an intercept there may be a `free` unit vector, along which θ is not penalised.
    """

    def __init__(
        self, X: Points, weights: Floats, options: SolverOptions, free: Floats | None = None
    ) -> None:
        features, self._free = X.shape[1], free
        what, cure = f"The linear kernel with {features} features", "Use fewer, or solver='cg'."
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

    @cached_property
    def _penalty(self) -> Floats | None:
        """I - e·eᵀ, for the free direction e."""
        if self._free is None:
            return None
        matrix = np.eye(len(self._free)) - np.outer(self._free, self._free)
        largest = np.abs(self._free).argmax()
        matrix[largest, largest] = np.square(np.delete(self._free, largest)).sum()  # not 1 - 1
        return matrix

    @cached_property
    def _reflection(self) -> Floats | None:
        """A root of that: the other rows of the reflection that takes e to an axis."""
        if self._free is None:
            return None
        identity, largest = np.eye(len(self._free)), np.abs(self._free).argmax()
        mirror = self._free + np.sign(self._free[largest]) * identity[largest]
        reflection = identity - np.outer(mirror, mirror) / abs(mirror[largest])
        return np.asarray(np.delete(reflection, largest, axis=0))

    def _penalised(self, theta: Floats) -> Floats:
        root = self._reflection
        return theta if root is None else root.T @ (root @ theta)

    def _cholesky(self, alpha: float) -> _Factor | None:
        gram, sizes = self._gram
        sizes = sizes + alpha * (1 if self._penalty is None else self._penalty.diagonal())
        if sizes.min() == 0:
            return None
        scales = 1 / np.sqrt(sizes)[:, None]
        matrix = gram * scales * scales.T
        if self._penalty is None:
            matrix.flat[:: len(matrix) + 1] += alpha * scales[:, 0] ** 2
        else:
            matrix += alpha * self._penalty * scales * scales.T
        factor = core.factor_dense(matrix, _SMALLEST_PIVOT)
        if factor is None:
            return None
        return _Factor(
            lambda right: factor.whiten(scales * right),
            lambda right: scales * factor.solve(scales * right),
            scales,
            np.empty((0, len(scales))),
        )

    def _by_cholesky(self, y: Floats, alpha: float) -> tuple[Floats, _Factor] | None:
        factor = self._cholesky(alpha)
        if factor is None:
            return None
        theta = factor.solve(self._transposed_times(self._weights * y))
        gradient = self._transposed_times(self._weights * (y - self._times(theta)))
        step = factor.solve(gradient - alpha * self._penalised(theta))
        change, size = (np.abs(part / factor.scales).max(axis=0) for part in (step, theta))
        return (theta + step, factor) if (change <= _LARGEST_REFINEMENT * size).all() else None

    def _by_qr(self, y: Floats, alpha: float) -> tuple[Floats, _Factor]:
        features = self._X.shape[1]
        what = f"The ill-conditioned linear kernel with {features} features"
        require_memory(10 * 8 * features**2, what, "Raise alpha.", self._options.memory_limit)
        top = np.zeros((features, features + y.shape[1]))
        for rows, block in self._centred(y.shape[1]):
            stack = np.vstack([top, np.hstack([block, y[rows]]) * np.sqrt(self._weights[rows])])
            order = np.argsort(-np.abs(stack[:, :features]).max(axis=1), kind="stable")
            top = qr_triangle(stack[order])[:features]

        # The rank is judged on columns of equal size, so that units cannot decide it.
        sizes = np.linalg.norm(top[:, :features], axis=0)
        sizes[sizes == 0] = 1
        left, values, right = decompose(np.linalg.svd, top[:, :features] / sizes)
        kept = values > 8 * np.sqrt(self._X.shape[0]) * EPS * values[0]
        if alpha > 0:
            root = np.eye(features) if self._reflection is None else self._reflection
            penalty = np.sqrt(alpha) * root
        else:
            # The solution of least norm has no part in the null space.
            penalty = self._penalised((right[~kept] / sizes).T).T
            penalty /= np.linalg.norm(penalty / sizes, axis=1, keepdims=True)
        data = np.hstack(
            [values[kept, None] * right[kept] * sizes, left[:, kept].T @ top[:, features:]]
        )
        top = qr_triangle(np.vstack([data, np.pad(penalty, ((0, 0), (0, y.shape[1])))]))[:features]
        triangle = top[:, :features]
        factor = _Factor(
            lambda columns: solve_triangular(triangle, columns, "T", check_finite=False),
            lambda columns: cho_solve((triangle, False), columns),
            1 / sizes[:, None],
            right[~kept],
        )
        return solve_triangular(triangle, top[:, features:]), factor

    def covariance(self, alpha: float, features: FeatureMap) -> Covariance:
        """α·φᵀ(XᵀWX + αI)⁻¹φ, where X holds these features φ of the training rows."""
        is_flat = alpha == FLAT_PRIOR
        own = 0 if is_flat else alpha
        # Large pivots do not prove good conditioning, but a fit to noise puts it to the test.
        noise = np.random.default_rng(0).standard_normal(self._weights.shape)
        _, factor = self._by_cholesky(noise, own) or self._by_qr(noise, own)
        origin = self.origin[:, None]
        of_mean = self._options.fit_intercept / np.sqrt(self._weights.sum())

        def covariance(query: Query) -> Floats:
            centred = query.of_features(features) - origin * query.of_constant
            mean = np.full((1, centred.shape[1]), of_mean) * query.of_constant
            result = alpha * (query.pair(factor.whiten(centred)) + query.pair(mean))
            return result + query.pair(factor.undetermined(centred)) if is_flat else result

        return covariance

    def _error(self, theta: Floats, shortfall: Floats, factor: _Factor, spreads: Floats) -> float:
        """One more step would move a prediction by at most √leverage times its own length."""
        rows, features = self._X.shape
        shortfall = shortfall / spreads
        if self._free is None and not len(factor.null):
            length = np.linalg.norm(factor.whiten(shortfall), axis=0)
        else:
            # That length would count huge moves in a free or null direction, which change nothing.
            moves = np.sqrt(self._weights) * self._times(factor.solve(shortfall))
            length = np.linalg.norm(moves, axis=0)
        leverage = _NEW_ROWS_LEVERAGE * min(1, features / rows) / self._weights.mean()
        sizes = np.abs(self.origin) + 4 * np.sqrt(np.abs(self._gram[1]) / self._weights.sum())
        in_sums = 4 * EPS * np.linalg.norm(sizes[:, None] * (theta / spreads), axis=0)
        return float((np.sqrt(leverage) * length + in_sums).max())

    def solve(self, y: Floats, alpha: float, spreads: Floats) -> Solution:
        """Its error is a share of these `spreads`."""
        mean = self._share @ y if self._options.fit_intercept else np.zeros(y.shape[1])
        y = y - mean
        found = self._by_cholesky(y, alpha)
        theta, factor = found or self._by_qr(y, alpha)
        errors, pull = y - self._times(theta), self._penalised(theta)
        misfit = self._weights * errors
        right, gradient = self._transposed_times(self._weights * y), self._transposed_times(misfit)
        sizes = np.abs(right).max(axis=0)
        residual = np.abs(gradient - alpha * pull).max(axis=0) / np.where(sizes, sizes, 1)
        # c = W·misfit/α loses digits as α falls, so it is corrected until θ = Xᵀc.
        dual, shortfall = (misfit / alpha, pull - gradient / alpha) if alpha > 0 else (0.0, pull)
        dual = dual + self._weights * self._times(factor.solve(shortfall))
        has_intercept = self._options.fit_intercept or self._free is not None
        dual -= has_intercept * np.outer(self._share, dual.sum(axis=0))
        error = self._error(theta, factor.within_rank(gradient) - alpha * pull, factor, spreads)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = inner(errors, misfit, False)
            # What is only rounding would swamp the rest when it is divided by a small alpha.
            squares[np.abs(errors).max(axis=0) <= error * spreads] = 0
            penalised = theta if self._reflection is None else self._reflection @ theta
            energy = squares / (alpha or FLAT_PRIOR) + inner(penalised, penalised, False)
        return Solution(
            dual,
            mean - self.origin @ theta,
            "qr" if found is None else "cholesky",
            1,
            float(residual.max()),
            error,
            theta,
            energy=energy,
        )
