"""Kernel ridge regression over the span of a few centres."""

from typing import Any

from .._data import parameters as check
from .._data.frames import as_table, column_names
from .._data.validation import require_rows
from .._model.solution import SolverOptions
from .._runtime.types import Data
from .._streaming.centres import Centres
from .streaming import StreamingRegressor


class NystroemRidge(StreamingRegressor):
    """Kernel ridge regression over the span of `n_centers` centres, for millions of rows.

    It minimises the objective of `KernelRidge`, with the same alpha, and equals it when every row
    is a centre. Neither fitting nor the model needs memory that grows with the rows. Given no
    kernel or width, it tunes one on a sample, and X may hold text, dates and missing values.

    Parameters
    ----------
    alpha : float, array-like of shape (n_targets,) or "auto", default="auto"
        As in `KernelRidge`. "auto" chooses one value on held-out rows.
    n_centers : int, default=1000
        The most centres. Fewer are kept if some depend on the others.
    centers : {"auto", "uniform", "pivoted"} or array-like of shape (m, n_features), default="auto"
        "uniform" draws rows. "pivoted" spreads them by randomly pivoted Cholesky on a sample,
        which also reaches rare rows. "auto" pivots if the kernel is a sum. Centres that are given
        never move.
    kernel : str, kernel object, callable or None, default=None
        Any kernel that is positive definite. An object or a callable is used as it is. None is
        searched for, or is "rbf" if `gamma` or `length_scale` gives a width.
    gamma : float, "tuned", "scale", "median" or None, default="tuned"
        "tuned" learns a length scale for each column. It gives way to `length_scale`, and means
        None for a kernel that has no length scale. The others are as in `KernelRidge`.
    length_scale, degree, coef0, kernel_params
        As in `KernelRidge`.
    fit_intercept : bool, default=True
        Whether to add a constant that is not penalised.
    family, fixed_effects
        As in `KernelRidge`. They take several passes over the rows, and rule out `partial_fit`.
    solver : {"auto", "direct", "cg"}, default="auto"
        "direct" makes one pass over the rows, and "cg" a dozen or so much cheaper ones.
    tol : float, default=1e-6
        "cg" stops when predictions are within about this share of std(y) of the direct solve's.
    max_iter : int, default=None
        The most steps of "cg"; None is 1,000. If they do not suffice, "direct" takes over.
    memory_limit, verbose
        As in `KernelRidge`.
    random_state : int, RandomState or Generator, default=None
        Makes the sample and the centres repeatable.

    Attributes
    ----------
    centers_ : ndarray or sparse matrix of shape (m, n_features)
        The centres that were kept. The linear kernel may replace them by orthonormal directions.
    dual_coef_ : ndarray of shape (m,) or (m, n_targets)
        Their coefficients.
    kernel_ : kernel object
        The kernel that was used, in the columns and units of X.
    alpha_ : float or ndarray of shape (n_targets,)
        The alpha that was used.
    solver_ : str
        "direct" or "cg".
    family_, effects_, variance_components_
        As in `KernelRidge`.
    intercept_, amplitude_, n_iter_, n_features_in_, feature_names_in_
        As in `KernelRidge`.

    References
    ----------
    Williams and Seeger, "Using the Nyström method to speed up kernel machines", 2001.

    Examples
    --------
    >>> import numpy as np
    >>> from kernridge import NystroemRidge
    >>> X = np.random.default_rng(0).uniform(0, [1000, 1], (5000, 2))
    >>> y = np.sin(X[:, 0] / 200) * X[:, 1]
    >>> model = NystroemRidge(n_centers=50, random_state=0).fit(X, y)
    >>> model.predict([[314.0, 0.5]]).round(2)
    array([0.5])
    """

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        n_centers: int = 1000,
        centers: Any = "auto",
        kernel: Any = None,
        gamma: float | str | None = "tuned",
        length_scale: Any = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        family: Any = "gaussian",
        fixed_effects: Any = None,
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
        self.family = family
        self.fixed_effects = fixed_effects
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    @property
    def centers_(self) -> Data:
        model = self._model
        are_directions = self._featurizer.basis.triangle is None
        return (model.expansion.points if are_directions else model.training_rows).copy()

    def _rule(self, options: SolverOptions) -> Centres:
        count, limit = check.whole("n_centers", self.n_centers, 1), options.memory_limit
        if isinstance(self.centers, str):
            ways = {"auto": None, "pivoted": True, "uniform": False}
            pivoted = ways[check.choice("centers, unless it is an array,", self.centers, ways)]
            return Centres(count, pivoted, None, options.fit_intercept, limit)
        given = as_table("centers", self.centers)
        require_rows("centers", given)
        if given.shape[1] != self.n_features_in_:
            raise ValueError(
                f"centers has {given.shape[1]} columns, but X has {self.n_features_in_}."
            )
        names = list(getattr(self, "feature_names_in_", []))
        if names and (column_names(given) or names) != names:
            raise ValueError("centers must have the columns of X, in the same order.")
        return Centres(given.shape[0], False, given, options.fit_intercept, limit)
