"""Support vector regression."""

import copy
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import column_or_1d

from .._data import parameters as check
from .._data.points import copy_groups, for_core, natural_origin, shifted
from .._data.validation import training_data
from .._model.expansion import Expansion
from .._model.fitted import FittedModel
from .._runtime.loader import core
from .._runtime.memory import working_limit
from .._runtime.types import Data, Floats, Indices, Mask, Points
from ..kernels import Function
from ..kernels._arguments import (
    kernel_name,
    kernel_of,
    refuse_noise,
    training_points,
    uses_of,
)
from ..kernels._settled import PRECOMPUTED, SettledKernel
from .lazy import in_memory
from .regressor import KernelRegressor

# With C=inf the problem may have no solution, and then no step is the last. Unless max_iter
# says otherwise, the search ends after this many steps, or this many for each row if that is more.
_HARD_TUBE_STEPS, _HARD_TUBE_STEPS_PER_ROW = 10_000_000, 1000


def _distinct_rows(X: Points, y: Floats, counted: Indices) -> tuple[Indices, Indices]:
    """Rows equal in X and y are one row with a larger bound. Merged and in a fixed order, they
    give a model that depends on neither their order nor how often each is written."""
    join = sparse.hstack if sparse.issparse(X) else np.hstack
    both: Points = join([X[counted], y[counted, None]])
    firsts, groups = copy_groups(both.tocsr() if sparse.issparse(both) else both)
    return counted[firsts], groups


def _holds_objects(X: Data) -> bool:
    """Whether X is a sequence of things, such as strings or graphs, and not a table."""
    try:
        return bool(np.ndim(X) == 1)
    except ValueError:  # sequences of unequal lengths
        return True


class SVR(KernelRegressor):
    """Epsilon-insensitive support vector regression, with scikit-learn's arguments and defaults.

    Rows that are fitted to within `epsilon` drop out of the model, which makes prediction cheap.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        As in `KernelRidge`. A function may also take two blocks of rows and return their matrix.
        X may then be a list of anything that the function takes, such as strings.
    gamma : float, "scale", "median" or "auto", default="scale"
        As in `KernelRidge`; "auto" is 1 / n_features. The default gives way to `length_scale`.
    length_scale, degree, kernel_params
        As in `KernelRidge`.
    coef0 : float, default=0
        The constant term of "poly" and "sigmoid".
    tol : float, default=1e-3
        The largest violation of the optimality conditions, in the units of y.
    C : float, default=1
        The cost of each unit of error beyond `epsilon`. Larger fits more closely, and infinity
        allows no such error.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    shrinking : bool, default=True
        Whether to set aside rows that seem settled. All are checked at the end.
    cache_size : float, default=200
        The most memory for kernel rows, in MB.
    verbose : bool, default=None
        Whether to show a progress bar. None shows one for long work in a terminal or notebook.
    max_iter : int, default=-1
        The most steps, or -1 for no limit. Stopping there gives a `ConvergenceWarning`.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The rows of X that are support vectors.
    support_vectors_ : ndarray or sparse matrix of shape (n_support, n_features)
        Those rows. It has no columns for a precomputed kernel.
    dual_coef_ : ndarray of shape (1, n_support)
        Their coefficients.
    intercept_ : ndarray of shape (1,)
        The constant term.
    coef_ : ndarray of shape (1, n_features)
        The weight of each feature, for the linear kernel only.
    n_support_ : ndarray of shape (1,)
        The number of support vectors.
    n_iter_ : int
        The steps taken.
    fit_status_ : int
        0, or 1 if `max_iter` stopped the fit.
    shape_fit_ : tuple
        The shape of X.
    n_features_in_, feature_names_in_
        As in `KernelRidge`.

    References
    ----------
    Smola and Schölkopf, "A tutorial on support vector regression", Statistics and Computing 14,
    2004.

    Examples
    --------
    >>> import numpy as np
    >>> from kernridge import SVR
    >>> x = np.linspace(0, 6, 200)[:, None]
    >>> model = SVR(length_scale=1.0, C=10, epsilon=0.05).fit(x, np.sin(x[:, 0]))
    >>> model.predict([[1.5]]).round(1)
    array([1.])
    >>> len(model.support_) < 20
    True
    """

    _objects: Any = None  # the function and the training rows, if those are not a table
    _training_rows: int | None

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: float = 3,
        gamma: float | str | None = "scale",
        length_scale: Any = None,
        coef0: float = 0.0,
        kernel_params: dict[str, Any] | None = None,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | None = None,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.length_scale = length_scale
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their kernel matrix if it is precomputed.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : float or array-like of shape (n_samples,), default=None
            Multiplies `C` for each row. A weight of 2 counts a row twice, and zero drops it.

        Returns
        -------
        SVR
            This estimator.
        """
        with self._fitting():
            self.__dict__.pop("_objects", None)
            if kernel_name(self.kernel) == "callable" and _holds_objects(X):
                self._objects = (partial(self.kernel, **(self.kernel_params or {})), copy.copy(X))
                X = self._matrix_if_objects(X)
            precomputed = self._objects is not None or kernel_name(self.kernel) == "precomputed"
            X, y, sample_weight = in_memory(X=X, y=y, sample_weight=sample_weight)
            uses, packed = uses_of(self.kernel), not precomputed
            data = training_data(self, X, y, sample_weight, copy=False, uses=uses, packed=packed)
            target = data.y[:, 0] if data.flat else column_or_1d(data.y, warn=True)
            # A width that comes from the data is settled on the distinct rows, below.
            reader = (
                PRECOMPUTED if precomputed else kernel_of(self, data.X, None, None, data.columns)
            )
            refuse_noise(reader, "SVR")
            points = training_points(reader, data.X)
            counted, self._training_rows = np.flatnonzero(data.weights), len(target)
            if precomputed:
                rows, groups = counted, np.arange(len(counted))
                distinct = points if len(rows) == len(points) else points[np.ix_(rows, rows)]
            else:
                rows, groups = _distinct_rows(points, target, counted)
                distinct = points[rows]
            totals = np.bincount(groups, data.weights[counted]).astype(np.float64)
            is_object = kernel_name(self.kernel) == "expression"
            kernel = reader if is_object else self._settle_kernel(distinct, totals)
            merged, intercept, primal = self._solve(kernel, distinct, target[rows], totals)

            dual = np.zeros((len(target), 1))
            dual[counted, 0] = merged[groups] * (data.weights[counted] / totals[groups])
            self.support_ = np.flatnonzero(dual).astype(np.int32)
            self.n_support_ = np.array([len(self.support_)], np.int32)
            # A precomputed kernel comes with a column for every training row.
            kept = slice(None) if precomputed else self.support_
            points = np.empty((len(dual), 0)) if precomputed else points[kept]
            expansion = Expansion(points, dual[kept], np.array([intercept]), primal)
            self._fitted = FittedModel(
                kernel, expansion, flat=True, rows=kernel.rows_beside_points(data.X[kept])
            )
        return self

    def predict(self, X: Data) -> Any:
        """Predict from the support vectors.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_rows, n_features)
            The rows, or their kernel with all training rows if it is precomputed.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions, in float64.
        """
        return self._predict(X)

    def contributions(self, X: Data) -> Floats:
        """Each support vector's bump cᵢ k(xᵢ, x). With `intercept_`, they sum to the prediction.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Where to evaluate the bumps.

        Returns
        -------
        ndarray of shape (n_rows, n_support)
            The columns are those of `dual_coef_`, in order.
        """
        return self._supported(super().contributions(X).T).T  # type: ignore[no-any-return]

    def _matrix_if_objects(self, X: Data) -> Data:
        if self._objects is None:
            return X
        function, training = self._objects
        matrix = function(X, training)
        if np.shape(matrix) != (len(X), len(training)):
            raise ValueError(
                f"On {len(X)} and {len(training)} items the kernel must return a matrix of that "
                f"shape, but it returned one of shape {np.shape(matrix)}."
            )
        return matrix

    def _matched(self, X: Data, also: Mask | None = None) -> Data:
        return super()._matched(self._matrix_if_objects(X), also)

    def _settle_kernel(self, points: Points, weights: Floats) -> SettledKernel:
        if self._objects is not None or kernel_name(self.kernel) == "precomputed":
            return replace(PRECOMPUTED, width=self.n_features_in_)
        rule = self.gamma if isinstance(self.gamma, str) else None
        unused = rule == "auto" or (rule == "scale" and self.length_scale is not None)
        kernel = kernel_of(self, points, weights, None if unused else self.gamma)
        if isinstance(function := kernel.expression, Function):
            # scikit-learn's SVR calls a function on two blocks, and its other estimators on two
            # rows. Both kinds are taken.
            function.on_blocks = None
            function.on_blocks = not function._calls_each_pair(points)
        return kernel

    def _solve(
        self, kernel: SettledKernel, X: Points, y: Floats, weights: Floats
    ) -> tuple[Floats, float, Floats | None]:
        """The coefficients, the intercept and, for the linear kernel, the features' weights."""
        tol = check.positive("tol", self.tol)
        cache = min(check.positive("cache_size", self.cache_size) * 2**20, 8 * len(y) ** 2)
        # The coefficients sum to zero, so a shift changes only the linear kernel's intercept.
        origin = natural_origin(X) if kernel.name == "linear" else np.zeros(0)
        X = shifted(X, origin)
        native, matrix = kernel.for_solver(X, None)
        hard = isinstance(self.C, float | np.floating) and bool(np.isposinf(self.C))
        most_steps = check.whole("max_iter", self.max_iter, -1)
        if hard and most_steps < 0:
            most_steps = max(_HARD_TUBE_STEPS, _HARD_TUBE_STEPS_PER_ROW * len(y))
        dual, intercept, self.n_iter_, violation = core.solve_smo(
            native.native,
            for_core(matrix),
            y,
            (np.inf if hard else check.positive("C", self.C)) * weights,
            check.number("epsilon", self.epsilon, 0),
            tol,
            most_steps,
            check.flag("shrinking", self.shrinking),
            min(cache, working_limit(None, cache)),
        )
        self.fit_status_ = int(violation > tol)
        if self.fit_status_ and self.max_iter < 0:
            raise core.ConvergenceError(
                f"C=inf asks for a function within epsilon of every row, and {most_steps:,} steps "
                "found none. With this kernel there may be none. Use a finite C, raise epsilon, "
                "or allow more steps with max_iter."
            )
        if self.fit_status_:
            warnings.warn(
                f"SVR stopped at max_iter={self.max_iter}, with optimality violated by "
                f"{violation:.2g} where tol is {tol:g}. Raise max_iter, or standardise X.",
                ConvergenceWarning,
                stacklevel=3,
            )
        if kernel.name != "linear":
            return dual, intercept, None
        primal = X.T @ dual
        return dual, intercept - origin @ primal, primal[:, None]

    def _supported(self, values: Any) -> Any:
        return values[self.support_] if self._model.kernel.is_precomputed else values

    @property
    def shape_fit_(self) -> tuple[int, ...]:
        self._require_fitted()
        if self._training_rows is None:
            raise AttributeError("The file that this model came from does not hold shape_fit_.")
        columns = (self.n_features_in_,) if self._objects is None else ()
        return (self._training_rows, *columns)

    @property
    def support_vectors_(self) -> Points:
        return self._supported(self._model.training_rows)

    @property
    def dual_coef_(self) -> Floats:
        return self._supported(super().dual_coef_)[None]  # type: ignore[no-any-return]

    @property
    def intercept_(self) -> Floats:
        return np.array([super().intercept_])

    @property
    def coef_(self) -> Floats:
        return super().coef_[None]
