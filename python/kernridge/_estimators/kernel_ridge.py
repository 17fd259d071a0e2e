"""The exact estimator."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils.metaestimators import available_if

from .._data import parameters as check
from .._data.validation import TrainingData, training_data
from .._exact.fitting import ExactFit
from .._exact.likelihood import log_likelihood
from .._exact.posterior import ExactPosterior
from .._exact.rounding import promise, vouch_for
from .._exact.sequential import Growth
from .._exact.slopes import fit_to_slopes
from .._model.fitted import FittedModel
from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core
from .._runtime.types import Data, Floats, Points
from ..families._arguments import Observed, family_of
from ..kernels._arguments import kernel_name, kernel_of, uses_of
from ..kernels._settled import SettledKernel
from .intervals import IntervalRegressor
from .lazy import fit_on_cluster, in_memory, is_on_cluster
from .more_rows import observed_in, with_more_rows
from .observing import basis_of, observed_of
from .slopes import SlopeData, refuse_with_gradients, slope_data

_SOLVERS = "auto", "cholesky", "mixed", "sparse", "cg", "crossed", "state_space"


def _holds_its_rows(estimator: "KernelRidge") -> bool:
    if isinstance(estimator.kernel, str) and estimator.kernel == "precomputed":
        raise AttributeError(
            "partial_fit needs the earlier rows, and a precomputed kernel's matrix is not kept. "
            "Pass the kernel by name or as a callable, or call fit on the whole matrix."
        )
    return True


class KernelRidge(MultiOutputMixin, IntervalRegressor):  # type: ignore[misc]
    """Exact kernel ridge regression: solve (K + αI)c = y, and predict Σ cᵢ k(xᵢ, x).

    It takes the arguments of scikit-learn's `KernelRidge`, with the same defaults.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
        The α above, never multiplied by the number of rows. Zero interpolates, or gives the
        minimum-norm least-squares fit where K is singular.
    kernel : Kernel, str or callable, default="linear"
        An expression from `kernridge.kernels`, or one of the names
        "rbf", "laplacian", "matern12", "matern32", "matern52", "rational_quadratic", "linear",
        "poly", "sigmoid", "cosine", "chi2", "additive_chi2" or "precomputed"; a function of two
        rows; or a kernel object from `sklearn.gaussian_process`.
    gamma : float, "scale" or "median", default=None
        The kernel's coefficient. None is 1 / n_features, "scale" is 1 / (n_features × X.var()),
        and "median" makes the length scale the median distance between rows.
    length_scale : float or array-like of shape (n_features,), default=None
        The width of a distance kernel in the units of X, given in place of `gamma`.
    degree : float, default=3
        The degree of "poly".
    coef0 : float, default=1
        The constant term of "poly" and "sigmoid".
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel, or {"alpha": shape} for "rational_quadratic".
    fit_intercept : bool, default=False
        Whether to add a constant that is not penalised.
    family : str or Family, default="gaussian"
        What y is: "gaussian", "student_t", "lognormal", "box_cox", "poisson", "negative_binomial",
        "gamma", or an object from `kernridge.families`. The others take one target, and all but
        Box-Cox replace the squared error by their deviance.
    fixed_effects : list, default=None
        Columns that enter the mean without a penalty: numbers, dates, categories or derived
        columns, by name or position.
    gradient_alpha : float or array-like of shape (n_directions,), default=None
        What `alpha` is for y, for the slopes in `gradients`: one value, or one for each of their
        columns. None is `alpha`.
    solver : {"auto", "cholesky", "mixed", "sparse", "cg", "crossed", "state_space"}, default="auto"
        How to reach the answer, which is the same for all. "auto" takes the cheapest that fits.
    tol : float, default=1e-10
        Predictions are held within 100 × `tol` × std(y) of the exact ones. Iteration also goes on
        until the relative residual is below `tol`.
    max_iter : int, default=None
        The most steps of an iterative solver; None is 1,000. If they do not suffice, a direct
        solver takes over where memory allows, and otherwise `fit` raises an error.
    memory_limit : float, default=None
        The most working memory, in bytes. It never exceeds 85% of what is available.
    error_bars : {"auto", "exact", "nearest"}, default="auto"
        "exact" needs a factor of 4n² bytes. "nearest" uses each point's nearest rows, works at any
        size, and never understates the exact value. "auto" takes it where it is nearly exact and
        the factor is large. Otherwise it factors or, if memory is short, solves for each row.
        With a precomputed kernel, "exact" keeps a copy of the matrix, which its error bars need.
    verbose : bool, default=None
        Whether to show a progress bar. None shows one for long work in a terminal or notebook.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The coefficients c.
    intercept_ : float or ndarray of shape (n_targets,)
        Zero without `fit_intercept`.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The weights Xᵀc, for the linear kernel only.
    amplitude_ : float or ndarray of shape (n_targets,)
        The prior variance that multiplies the kernel. The noise variance is alpha times it.
    family_ : Family
        The family, with the parameters that were tuned.
    effects_ : dict
        For the intercept and each fixed effect, its estimate and standard error, on the scale of
        the family's link. A category's levels are named as in "soil[sand]".
    variance_components_ : dict
        The variance that multiplies each of the kernel's terms, by its words, and the "noise".
    log_likelihood_ : float or ndarray of shape (n_targets,)
        The restricted log likelihood, by Laplace's approximation where y is not Gaussian. It is
        worked out on use, from a factor of 4n² bytes.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        A float64 copy of the training rows. It has no columns for a precomputed kernel.
    solver_ : str
        What gave the answer: a `solver` other than "auto"; "lu" for an indefinite matrix; "eigh"
        for a singular one; "qr" for ill-conditioned features of a linear or polynomial kernel;
        "extended" for a matrix that float64 cannot factor. After a fit on a Dask cluster it also
        says where, as in "cg on 8 workers" or "cholesky on one worker".
    error_bars_ : str
        "exact" or "nearest": how `return_std` and the intervals are computed.
    exact_draw_rows_ : float
        The most rows at which `sample_y` is sure to draw exactly, and not from nearest neighbours.
    n_iter_ : int
        The steps taken. A direct solve counts as one, and so does each refinement.
    residual_ : float
        The true relative residual of the system, in float64; the largest among the targets.
        After `partial_fit` it may be judged from a sample of the rows.
    numerical_error_ : float
        A cautious estimate of how far predictions are from the exact ones, as a share of std(y);
        the largest among the targets. It is NaN where alpha is zero and rounding decides the rank.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from kernridge import KernelRidge
    >>> model = KernelRidge(1e-6, kernel="rbf").fit([[0.0], [1.0]], [0.0, 1.0])
    >>> model.partial_fit([[2.0]], [4.0]).predict([[1.0], [2.0]]).round(3)
    array([1., 4.])
    """

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        length_scale: Any = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        family: Any = "gaussian",
        fixed_effects: Any = None,
        gradient_alpha: Any = None,
        solver: str = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        memory_limit: float | None = None,
        error_bars: str = "auto",
        verbose: bool | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.length_scale = length_scale
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
        self.family = family
        self.fixed_effects = fixed_effects
        self.gradient_alpha = gradient_alpha
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.memory_limit = memory_limit
        self.error_bars = error_bars
        self.verbose = verbose

    def fit(
        self,
        X: Data,
        y: Data = None,
        sample_weight: Data = None,
        exposure: Data = None,
        *,
        gradients: Data = None,
        jacobian: Data = None,
    ) -> Self:
        """Fit the model. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their kernel matrix if it is precomputed.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. With `gradients` there is one, which may have gaps or be None.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice, and zero drops it.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time, area or size over which each is taken. None is 1.
        gradients : array-like of shape (n_samples, n_features), default=None
            The slope of y in each feature, with NaN where it is not known. With `jacobian`, it has
            a column for each direction instead.
        jacobian : array-like of shape (n_samples, n_features, n_directions), default=None
            How each row moves along the directions in which the slopes were taken.

        Returns
        -------
        KernelRidge
            This estimator.
        """
        if gradients is not None or jacobian is not None:
            refuse_with_gradients({"exposure": exposure is not None})
            with self._fitting():
                uses = uses_of(self.kernel)
                self._solve_slopes(slope_data(self, X, y, sample_weight, gradients, jacobian, uses))
            return self
        if is_on_cluster(X):
            return fit_on_cluster(
                self, KernelRidge.fit, X=X, y=y, sample_weight=sample_weight, exposure=exposure
            )
        with self._fitting():
            options, alphas = self._solver_arguments()
            X, y, sample_weight, exposure = in_memory(
                X=X, y=y, sample_weight=sample_weight, exposure=exposure
            )
            kernel, data = self._first_rows(X, y, sample_weight)
            observed = observed_of(data, family_of(self.family), y, exposure)
            self._solve(kernel, data, observed, alphas, options)
        return self

    @available_if(_holds_its_rows)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, exposure: Data = None
    ) -> Self:
        """Add rows, and get the model that `fit` would give on all rows so far.

        Each row extends a Cholesky factor, in time that grows as n² and not n³. The model keeps
        that factor, of 4n² bytes; after `fit` or `load`, the first call makes it. The kernel stays
        as first settled, even if its width came from the data. If this fails, the estimator stays
        as it was. A family that reweights its rows is solved afresh.

        Parameters
        ----------
        X, y, sample_weight, exposure
            The new rows, as in `fit`.

        Returns
        -------
        KernelRidge
            This estimator.
        """
        first = not self.__sklearn_is_fitted__()
        refuse_with_gradients({"partial_fit": not first and bool(self._fitted.expansion.slopes)})
        with self._fitting(afresh=first):
            options, alphas = self._solver_arguments()
            X, y, sample_weight, exposure = in_memory(
                X=X, y=y, sample_weight=sample_weight, exposure=exposure
            )
            family, offsets = family_of(self.family), np.zeros((0, 1))
            if first:
                kernel, data = self._first_rows(X, y, sample_weight)
                growth = Growth(len(set(alphas)))
            else:
                kernel, data = with_more_rows(self, X, y, sample_weight)
                offsets = observed_in(self._fitted).offsets
                solver = self.solver_.partition(" on ")[0]
                growth = Growth.following(self._posterior, solver, alphas, options)
            batch = observed_of(data.take(slice(len(offsets), None)), family, y, exposure)
            observed = Observed(data.y, data.weights, np.vstack([offsets, batch.offsets]))
            grows = None if family._is_iterated else growth
            posterior = self._solve(kernel, data, observed.checked(family), alphas, options, grows)
            posterior.systems = growth.after
        return self

    def _fit_rows(
        self,
        data: TrainingData,
        reader: Any,
        observed: Observed | None = None,
        start: Floats | None = None,
    ) -> Self:
        """Fits rows that another estimator has read, and that nothing will change. `start` is a
        function at them that is near the mode."""
        with self._fitting():
            self._take_features(reader)
            options, alphas = self._solver_arguments()
            columns = None if uses_of(self.kernel) is None else data.columns
            kernel = kernel_of(self, data.X, data.weights, self.gamma, columns)
            observed = observed or observed_of(data, family_of(self.family), None, None)
            self._solve(kernel, data, observed, alphas, options, start=start)
        return self

    def _take_features(self, reader: Any) -> None:
        for name in "n_features_in_", "feature_names_in_", "_integer_labels":
            if name in vars(reader):
                setattr(self, name, deepcopy(getattr(reader, name)))

    def _solve_slopes(self, data: SlopeData, *, insist: bool = True) -> bool:
        """Unless it must `insist`, it gives False for a fit that misses the promise."""
        (options, alphas), rows = self._solver_arguments(), data.rows
        is_known = options.solver in ("auto", "cholesky", "cg")
        refuse_with_gradients({f"solver={options.solver!r}": not is_known})
        (alpha,) = check.one_or_each("alpha", alphas, 1, "target").tolist()
        given = alpha if self.gradient_alpha is None else self.gradient_alpha
        noise = check.numbers("gradient_alpha", given)
        noise = check.one_or_each("gradient_alpha", noise, data.slopes.shape[1], "slope")
        columns = None if uses_of(self.kernel) is None else rows.columns
        kernel = kernel_of(self, rows.X, rows.weights, self.gamma, columns)
        try:
            model, found = fit_to_slopes(kernel, rows.X, data.observations(noise), alpha, options)
        except (core.ConditioningError, core.ConvergenceError):
            if insist:
                raise
            return False
        if insist or found.error <= promise(options):
            vouch_for(found, options)
            self._keep(model, found, rows)
            return True
        return False

    def _keep(self, model: FittedModel, found: Solution, data: TrainingData) -> None:
        self._fitted = replace(model, flat=data.flat, float32=data.float32)
        self.solver_, self.n_iter_, self.residual_ = found.solver, found.steps, found.residual
        self.numerical_error_ = found.error

    def _solver_arguments(self) -> tuple[SolverOptions, Floats]:
        options = SolverOptions.of(self, _SOLVERS)
        return options, check.numbers("alpha", self.alpha)

    def _first_rows(
        self, X: Data, y: Data, sample_weight: Data
    ) -> tuple[SettledKernel, TrainingData]:
        copy, uses = kernel_name(self.kernel) != "precomputed", uses_of(self.kernel)
        data = training_data(self, X, y, sample_weight, copy=copy, uses=uses, packed=copy)
        return kernel_of(self, data.X, data.weights, self.gamma, data.columns), data

    def _solve(
        self,
        kernel: SettledKernel,
        data: TrainingData,
        observed: Observed,
        alphas: Floats,
        options: SolverOptions,
        growth: Growth | None = None,
        start: Floats | None = None,
    ) -> ExactPosterior:
        alphas = check.one_or_each("alpha", alphas, data.y.shape[1], "target") + kernel.noise
        basis, family = basis_of(self, data, data.columns), family_of(self.family)
        fit = ExactFit(kernel, data.X, observed, basis, alphas, options, growth)
        model, found = fit.model(family, start)
        self._keep(model, found, data)
        assert isinstance(model.posterior, ExactPosterior)
        return model.posterior

    @property
    def log_likelihood_(self) -> Any:
        with self._progress():
            return self._per_target(log_likelihood(self._model))

    @property
    def X_fit_(self) -> Points:
        return self._model.training_rows
