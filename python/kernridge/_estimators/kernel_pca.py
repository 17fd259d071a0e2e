"""Kernel principal component analysis."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from .._data import parameters as check
from .._data.points import dense
from .._data.validation import as_points, as_table, is_float32, read_table
from .._model.fitted import FittedModel
from .._runtime.memory import require_memory
from .._runtime.types import Data, Floats, Points
from .._spectral.components import EigenOptions, find_components, without_row_offsets
from ..kernels._arguments import (
    kernel_name,
    kernel_of,
    refuse_noise,
    training_points,
    uses_of,
)
from ..kernels._stationary import Radial
from .base import KernelEstimator
from .kernel_ridge import KernelRidge


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):  # type: ignore[misc]
    """Kernel PCA, with scikit-learn's results. A few components need no n × n matrix.

    Parameters
    ----------
    n_components : int, default=None
        How many to keep. None keeps all whose eigenvalue is not zero.
    kernel, gamma, length_scale, degree, coef0, kernel_params
        As in `KernelRidge`.
    alpha : float, default=1
        The alpha of the `KernelRidge` that `inverse_transform` uses.
    fit_inverse_transform : bool, default=False
        Whether to learn the map back from components to rows.
    eigen_solver : {"auto", "dense", "krylov"}, default="auto"
        "auto" is "krylov" for few components. scikit-learn's "arpack" and "randomized" are
        accepted, and mean "krylov".
    tol : float, default=0
        The largest relative residual of an eigenpair from "krylov". Zero means 1e-10.
    max_iter : int, default=None
        The most steps of "krylov"; None is 300. If they do not suffice, "dense" takes over where
        memory allows, and otherwise `fit` raises an error.
    remove_zero_eig : bool, default=False
        Whether to drop components whose eigenvalue is zero.
    random_state : int, RandomState or Generator, default=None
        Seeds the start of "krylov". None is a fixed seed, so results always repeat.
    copy_X : bool, default=True
        False lets the model share X's memory, which must then not change.
    iterated_power, n_jobs
        Accepted for scikit-learn's sake, and without effect: "krylov" iterates until it has
        converged, and the kernels run on all threads.
    memory_limit, verbose
        As in `KernelRidge`.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Of the centred kernel matrix, descending.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
        Each has its largest entry positive.
    gamma_ : float
        The gamma that was used.
    X_transformed_fit_, dual_coef_ : ndarray
        The points and coefficients of the inverse map, with `fit_inverse_transform`.
    X_fit_, n_features_in_, feature_names_in_
        As in `KernelRidge`.

    References
    ----------
    Schölkopf, Smola and Müller, "Nonlinear component analysis as a kernel eigenvalue problem",
    Neural Computation 10, 1998. The inverse map is that of Bakır, Weston and Schölkopf, "Learning
    to find pre-images", NeurIPS 16, 2004.

    Examples
    --------
    The first component tells two concentric rings apart, which no straight line can.

    >>> from sklearn.datasets import make_circles
    >>> from kernridge import KernelPCA
    >>> X, ring = make_circles(200, factor=0.2, noise=0.02, random_state=0)
    >>> scores = KernelPCA(2, kernel="rbf", gamma=4).fit_transform(X)
    >>> scores.shape
    (200, 2)
    >>> bool(scores[ring == 1, 0].max() * scores[ring == 0, 0].max() < 0)
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        length_scale: Any = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        memory_limit: float | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.length_scale = length_scale
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.verbose = verbose

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the components. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their kernel matrix if it is precomputed.
        y : None
            Ignored.

        Returns
        -------
        KernelPCA
            This estimator.
        """
        with self._fitting():
            options, precomputed = self._options(), kernel_name(self.kernel) == "precomputed"
            invertible = check.flag("fit_inverse_transform", self.fit_inverse_transform)
            if invertible and precomputed:
                raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
            X = as_table("X", X)
            copy = check.flag("copy_X", self.copy_X) and not precomputed
            columns, rows = read_table(self, X, uses_of(self.kernel), copy=copy, packed=copy)
            kernel = kernel_of(self, rows, None, self.gamma, columns)
            refuse_noise(kernel, "KernelPCA")
            points = training_points(
                kernel, without_row_offsets(dense(rows)) if precomputed else rows
            )
            count, drop_zeros = points.shape[0], check.flag("remove_zero_eig", self.remove_zero_eig)
            if self.n_components is not None:
                count = min(count, check.whole("n_components", self.n_components, 1))
            found = find_components(
                kernel, points, count, drop_zeros or self.n_components is None, options
            )
            self.eigenvalues_, self.eigenvectors_ = found.values, found.vectors
            self._fitted = FittedModel(
                kernel, found.projection, rows=kernel.rows_beside_points(rows)
            )
            self.gamma_ = kernel.gamma
            self._inverse = self._fit_inverse(as_points("X", X)) if invertible else None
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Any:
        """Fit, and return the components of the training rows.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In float32 if X is.
        """
        return self.fit(X)._training_scores().astype(np.float32 if is_float32(X) else np.float64)

    def transform(self, X: Data) -> Any:
        """Project rows onto the components.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows, or their kernel with the training rows if it is precomputed.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            In float32 if X is.
        """
        table = self._matched(X)
        dtype = np.float32 if is_float32(table) else np.float64
        with self._progress():
            return self._model.predict(table, dtype)

    def inverse_transform(self, X: Data) -> Any:
        """Map components back to approximate rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_components)
            As `transform` returns.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The pre-images.
        """
        inverse, scores = self._inverse_map(), as_points("X", X)
        if scores.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {scores.shape[1]} columns, but there are {self._n_features_out} components."
            )
        return inverse.predict(scores)

    @property
    def X_fit_(self) -> Points:
        return self._model.training_rows

    @property
    def X_transformed_fit_(self) -> Points:
        return self._inverse_map().X_fit_

    @property
    def dual_coef_(self) -> Floats:
        return self._inverse_map().dual_coef_

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _options(self) -> EigenOptions:
        check.number("alpha", self.alpha, 0)
        solvers = "auto", "dense", "krylov", "arpack", "randomized"
        return EigenOptions(
            check.choice("eigen_solver", self.eigen_solver, solvers),
            min(check.number("tol", self.tol, 0) or 1e-10, 0.5),
            300 if self.max_iter is None else check.whole("max_iter", self.max_iter, 1),
            check.generator(0 if self.random_state is None else self.random_state),
            check.memory_limit(self.memory_limit),
        )

    def _training_scores(self) -> Floats:
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def _fit_inverse(self, points: Points) -> KernelRidge:
        kernel = self._model.kernel
        if kernel.name in ("chi2", "additive_chi2"):
            raise ValueError(
                f"fit_inverse_transform applies the kernel to the components, which have both "
                f"signs, and the {kernel.name} kernel takes no negative values. Use another."
            )
        require_memory(
            24 * np.prod(points.shape, dtype=float), "fit_inverse_transform", "Turn it off."
        )
        expression, gamma, own = kernel.expression, kernel.gamma, self.kernel
        # Components are not columns, so they share the mean length scale, or take one of their own.
        if (
            isinstance(own, str)
            and isinstance(expression, Radial)
            and self.length_scale is not None
        ):
            gamma = expression._gamma_for(float(np.exp(np.log(expression.length_scale).mean())))
        by_column = not isinstance(own, str) and any(
            k.columns or any(np.size(k._argument(p.name)) > 1 for p in k._tunable())
            for k in expression._walk()
        )
        return KernelRidge(
            self.alpha,
            kernel="rbf" if by_column else own,
            gamma="median" if by_column else gamma if isinstance(own, str) else None,
            degree=self.degree,
            coef0=self.coef0,
            kernel_params=self.kernel_params,
            fit_intercept=True,  # the components are centred, so they cannot carry the rows' mean
            memory_limit=self.memory_limit,
        ).fit(self._training_scores(), dense(points))

    def _inverse_map(self) -> KernelRidge:
        self._require_fitted()
        if self._inverse is None:
            raise NotFittedError("There is no inverse map. Fit with fit_inverse_transform=True.")
        return self._inverse
