"""Kernel ridge regression over the span of a few centres."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import parameters as check
from .._data.points import best_storage, copy_groups, for_core
from .._data.rows import Rows
from .._data.validation import as_points
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Points
from .._streaming.basis import Basis, pack
from .._streaming.linear import directions_spanning, linear_basis
from ..kernels._arguments import MEDIAN_ROWS, kernel_name, kernel_of
from ..kernels._settled import require_finite
from .streaming import StreamingRegressor

# A centre is dropped when the others express all but this share of it: the rest is rounding.
_DEPENDENT = 1e-12
# Pivoting chooses among this many rows for each centre.
_CANDIDATES_PER_CENTRE = 6


class NystroemRidge(StreamingRegressor):
    """Kernel ridge regression over the span of `n_centers` centres, for millions of rows.

    It minimises the objective of `KernelRidge`, with the same alpha, and equals it when every row
    is a centre. Neither fitting nor the model needs memory that grows with the rows.

    Parameters
    ----------
    alpha : float, array-like of shape (n_targets,) or "auto", default="auto"
        As in `KernelRidge`. "auto" chooses one value on held-out rows.
    n_centers : int, default=1000
        The most centres. Fewer are kept if some depend on the others.
    centers : {"uniform", "pivoted"} or array-like of shape (m, n_features), default="uniform"
        "uniform" draws rows. "pivoted" spreads them by randomly pivoted Cholesky on a sample,
        which also reaches rare rows.
    kernel : str, default="rbf"
        Any named kernel that is positive definite.
    gamma : float, "scale", "median" or None, default="median"
        As in `KernelRidge`. The default gives way to `length_scale`, and means None for a kernel
        that has no length scale.
    length_scale, degree, coef0, kernel_params
        As in `KernelRidge`.
    fit_intercept : bool, default=True
        Whether to add a constant that is not penalised.
    solver : {"auto", "direct", "cg"}, default="auto"
        "direct" makes one pass over the rows, and "cg" a dozen or so much cheaper ones.
    tol : float, default=1e-6
        "cg" stops when predictions are within about this share of std(y) of the direct solve's.
    max_iter : int, default=None
        The most steps of "cg"; None is 1,000. If they do not suffice, "direct" takes over.
    memory_limit, verbose
        As in `KernelRidge`.
    random_state : int, RandomState or Generator, default=None
        Makes the centres repeatable.

    Attributes
    ----------
    centers_ : ndarray or sparse matrix of shape (m, n_features)
        The centres that were kept. The linear kernel may replace them by orthonormal directions.
    dual_coef_ : ndarray of shape (m,) or (m, n_targets)
        Their coefficients.
    alpha_ : float or ndarray of shape (n_targets,)
        The alpha that was used.
    solver_ : str
        "direct" or "cg".
    intercept_, amplitude_, n_iter_, n_features_in_, feature_names_in_
        As in `KernelRidge`.
    """

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        n_centers: int = 1000,
        centers: Any = "uniform",
        kernel: str = "rbf",
        gamma: float | str | None = "median",
        length_scale: Any = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        memory_limit: float | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
    ) -> None:
        self.alpha = alpha
        self.n_centers = n_centers
        self.centers = centers
        self.kernel = kernel
        self.gamma = gamma
        self.length_scale = length_scale
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    @property
    def centers_(self) -> Points:
        return self._model.expansion.points

    def _sample_size(self) -> int:
        count = check.whole("n_centers", self.n_centers, 1)
        if not isinstance(self.centers, str):
            names = list(getattr(self, "feature_names_in_", []))
            if names and list(getattr(self.centers, "columns", names)) != names:
                raise ValueError("centers must have the columns of X, in the same order.")
            return MEDIAN_ROWS
        check.choice("centers, unless it is an array,", self.centers, ("pivoted", "uniform"))
        # Even uniform centres need spares, to stand in for copies.
        return max(
            MEDIAN_ROWS, count * (_CANDIDATES_PER_CENTRE if self.centers == "pivoted" else 2)
        )

    def _rows_to_settle(self) -> int:
        return max(
            super()._rows_to_settle(), self.n_centers if isinstance(self.centers, str) else 0
        )

    def _basis(self, sample: Rows, seed: int) -> Basis:
        X = best_storage(sample.X)
        kernel = kernel_of(self, X, sample.weights, self._gamma())
        kernel.check_domain("X", X)
        if not kernel.is_definite or kernel_name(self.kernel) == "expression":
            raise ValueError(
                f"kernel must be a named one that is positive definite, and this {kernel.name} "
                "kernel is not. Use another, or KernelRidge."
            )
        if (
            kernel.name == "linear"
            and isinstance(self.centers, str)
            and X.shape[1] <= self.n_centers
        ):
            return linear_basis(
                kernel, np.eye(X.shape[1]), replace(sample, X=X), self.fit_intercept
            )
        if isinstance(self.centers, str):
            candidates, most = X[copy_groups(X)[0]], self.n_centers
            if self.centers == "uniform":
                candidates = candidates[
                    np.random.default_rng(seed).permutation(candidates.shape[0])[:most]
                ]
        else:
            candidates = best_storage(as_points("centers", self.centers))
            most = candidates.shape[0]
            if candidates.shape[1] != X.shape[1]:
                raise ValueError(
                    f"centers has {candidates.shape[1]} columns, but X has {X.shape[1]}."
                )
            kernel.check_domain("centers", candidates)
        count = candidates.shape[0]
        most = min(most, count)
        require_memory(
            8 * most * (count + 2 * most),
            f"Choosing {most} centres",
            "Use fewer.",
            self.memory_limit,
        )
        require_finite(kernel.diagonal(candidates)[None])
        pivots, factor = core.pivoted_cholesky(
            kernel.native, for_core(candidates), np.ones(count), most, _DEPENDENT, seed
        )
        if len(pivots) == 0:
            raise ValueError(
                "The kernel is zero at every centre. Use other centers, or another kernel."
            )
        if kernel.name == "linear" and len(pivots) < most and isinstance(candidates, np.ndarray):
            # Rows that differ only in small columns look dependent, until those are scaled up.
            sizes = np.abs(candidates).max(axis=0)
            scaled = candidates / np.where(sizes > 0, sizes, 1)
            pivots = core.pivoted_cholesky(
                kernel.native, scaled, np.ones(count), most, _DEPENDENT, seed
            )[0]
            directions = directions_spanning(candidates[pivots])
            return linear_basis(kernel, directions, replace(sample, X=X), self.fit_intercept)
        return Basis(kernel, candidates[pivots], pack(factor))
