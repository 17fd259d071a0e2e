"""The estimator that tunes itself."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from .._assessment.assessment import Assessment, Scores, has_variance
from .._assessment.held_back import HeldBack
from .._assessment.record import doubt, far_errors, held_out_rows
from .._assessment.slopes import assess_slopes
from .._data.columns import Encoded
from .._data.stand_ins import StandIns
from .._data.validation import TrainingData, training_data
from .._intervals.held_out import ErrorModel
from .._model.stack import StackedModel
from .._report import outputs as of_outputs
from .._report.summary import lengths_by_column, summary
from .._runtime.threads import serial_blas
from .._runtime.types import Data, Floats, Indices
from .._search.choice import choose
from .._search.families import Problem, Searched, search_for
from .._search.request import Request
from .._search.results import length_scale
from .._search.slopes import SlopeSearch, standard_noise
from .._search.tune import Tuned
from ..families import Gaussian
from ..families._arguments import Observed
from ..kernels import Kernel
from .intervals import IntervalRegressor
from .kernel_ridge import KernelRidge
from .lazy import fit_on_cluster, in_memory, is_on_cluster
from .more_rows import observed_in
from .observing import basis_of, observed_of
from .outputs import fit_outputs, is_stacked
from .search_arguments import asked_family, own_kernels, request_of, uses_in
from .slopes import SlopeData, refuse_with_gradients, slope_data
from .warm_start import earlier_search, layout_of

_ON_FIRST_USE = "best_score_", "target_scores_", "loo_predictions_"


def _copied(kernel: Any) -> Any:
    """`set_params` changes a kernel in place, so no two estimators may hold the same one."""
    return copy.deepcopy(kernel) if isinstance(kernel, Kernel) else kernel


class KernelRidgeCV(MultiOutputMixin, IntervalRegressor):  # type: ignore[misc]
    """Exact kernel ridge regression that tunes itself and calibrates its intervals.

    Give it a table as you hold it: numbers, text, categories, dates and missing values. The result
    does not depend on the columns' offsets, nor on the units of y.

    Parameters
    ----------
    alphas : float or array-like, default=None
        The values of alpha to choose from. None searches freely, and 0 asks for interpolation.
    kernel : Kernel, str, callable or list of them, default=None
        The kernels to choose from. An expression has all its free parameters tuned. None considers
        radial kernels, warped columns, a learnt metric, additive structure, trends and cycles.
    gammas : float or array-like, default=None
        The values of gamma to choose from, on the columns as given. None learns the length
        scale, and one for each feature where the data support that.
    degree : float or array-like, default=3
        The degrees of "poly" to choose from.
    coef0 : float, default=1
        The constant term of "poly" and "sigmoid".
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel, or {"alpha": shape} for "rational_quadratic".
    fit_intercept : bool, default=True
        Whether to add a constant that is not penalised.
    family : "auto", str or Family, default="auto"
        As in `KernelRidge`. "auto" takes Student-t, Box-Cox or a family of counts where y suggests
        it and held-out error confirms it, and predicts nothing negative where y is bounded at zero.
    fixed_effects : list, default=None
        As in `KernelRidge`. The likelihood is then REML.
    outputs : {"auto", "independent", "correlated"}, default="auto"
        "correlated" learns a covariance among the columns of y, and a mean, scale and noise for
        each. "auto" does so where y has gaps. The columns are then fitted as one long table, to
        which `best_estimator_`, `kernel_`, `alpha_`, `dual_coef_` and `amplitude_` belong.
    criterion : {"auto", "loo", "likelihood"}, default="auto"
        "loo" is the held-out squared error, and "likelihood" the marginal likelihood. "auto" fits
        length scales by likelihood, and chooses among candidates mostly by held-out error.
    cv : int, splitter or iterable of splits, default=None
        How to hold rows out, such as `TimeSeriesSplit()`. None leaves out each row with its
        copies, or each group, in closed form.
    alpha_per_target : bool, default=False
        Whether each target gets its own alpha. They always share the kernel.
    effort : {"quick", "default", "thorough"}, default="default"
        How much work the search may do. It is counted and not timed, so results repeat.
    twins : bool, default=True
        Whether to find rows that are copies or repeated readings of one another, and hold them out
        together. False holds out each row by itself.
    warm_start : bool, default=False
        Whether to go on from the last fit's kernel, which is much quicker. The whole search is run
        again whenever the rows have grown by half since it last ran, or the columns differ.
    memory_limit : float, default=None
        The most working memory, in bytes, as in `KernelRidge`.
    error_bars : {"auto", "exact", "nearest"}, default="auto"
        As in `KernelRidge`.
    verbose : bool, default=None
        Whether to show a progress bar. None shows one for long work in a terminal or notebook.

    Attributes
    ----------
    best_estimator_ : KernelRidge
        The chosen model, fitted on the raw columns. Its `gradient_alpha` is the slopes' noise.
    kernel_ : str, Kernel or callable
        The chosen kernel: its name if it is a plain one, and otherwise the expression.
    alpha_ : float or ndarray of shape (n_targets,)
        The chosen alpha.
    length_scale_ : ndarray of shape (n_features,), float or None
        For a named kernel, in the units of each column, and infinite for one that is left out. It
        is a number when `gammas` was given, and None for an expression, which holds its own.
    length_scale_by_column_ : dict
        For any kernel, each column's length scale by name, in its own units, or in days.
    gamma_ : float or None
        The chosen gamma, where length scales were not learnt.
    degree_ : float
        The chosen degree, which only "poly" uses.
    best_score_ : float
        Minus the mean squared error that a new row can expect. It comes from held-out rows, and
        allows for the tuning. Above 3,000 distinct rows it takes one more solve, on first use.
    target_scores_ : ndarray of shape (n_targets,)
        The same for each target.
    output_covariance_ : ndarray of shape (n_outputs, n_outputs)
        The prior covariance of the function's outputs at one row, in the units of y. They are the
        columns of y, or the levels of the kernel's `Coregional`.
    cv_results_ : dict
        What was scored, as columns for a data frame: kernel, alpha, length_scale, gamma, degree,
        n_rows, mean_squared_error and log_likelihood (for each row). Scores are NaN where a fit
        was too ill-conditioned.
    loo_predictions_ : ndarray of the shape of y, or None
        Each row's prediction when it is left out of the fit, with its error enlarged by the price
        of tuning. None with `cv`, or above 3,000 distinct rows.
    family_, effects_, variance_components_, log_likelihood_
        As in `KernelRidge`, which takes `family_` together with `kernel_` and `alpha_`.
    dual_coef_, intercept_, amplitude_, error_bars_, exact_draw_rows_
        As in `KernelRidge`.
    n_features_in_, feature_names_in_
        As in `KernelRidge`.

    Examples
    --------
    >>> import numpy as np
    >>> from kernridge import KernelRidgeCV
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> KernelRidgeCV().fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    _selects_columns = True

    def __init__(
        self,
        alphas: Any = None,
        *,
        kernel: Any = None,
        gammas: Any = None,
        degree: Any = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        family: Any = "auto",
        fixed_effects: Any = None,
        outputs: str = "auto",
        criterion: str = "auto",
        cv: Any = None,
        alpha_per_target: bool = False,
        effort: str = "default",
        twins: bool = True,
        warm_start: bool = False,
        memory_limit: float | None = None,
        error_bars: str = "auto",
        verbose: bool | None = None,
    ) -> None:
        self.alphas = alphas
        self.kernel = kernel
        self.gammas = gammas
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
        self.family = family
        self.fixed_effects = fixed_effects
        self.outputs = outputs
        self.criterion = criterion
        self.cv = cv
        self.alpha_per_target = alpha_per_target
        self.effort = effort
        self.twins = twins
        self.warm_start = warm_start
        self.memory_limit = memory_limit
        self.error_bars = error_bars
        self.verbose = verbose

    def fit(
        self,
        X: Data,
        y: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
        exposure: Data = None,
        *,
        gradients: Data = None,
        jacobian: Data = None,
    ) -> Self:
        """Tune, and then fit on all rows. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, or their kernel matrix if it is precomputed. A sparse matrix is made
            dense for the search.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. Several may have gaps, as NaN.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice, and zero drops it.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same label are left out together. With `cv`, these go to the splitter.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time, area or size over which each is taken. With it, "auto" is the
            negative binomial.
        gradients, jacobian : array-like, default=None
            The slopes of y, as in `KernelRidge.fit`. The search then keeps to smooth kernels, and
            holds each row out together with its slopes.

        Returns
        -------
        KernelRidgeCV
            This estimator.
        """
        if gradients is not None or jacobian is not None:
            refuse_with_gradients({"exposure": exposure is not None, "cv": self.cv is not None})
            refuse_with_gradients({"correlated outputs": self.outputs == "correlated"})
            with self._fitting():
                request = request_of(self, groups is not None)
                uses = uses_in(request, X)
                data = slope_data(self, X, y, sample_weight, gradients, jacobian, uses)
                self._fit_slopes(replace(request, kernels=own_kernels(self, request)), data, groups)
            return self
        if is_on_cluster(X):
            tables = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
            return fit_on_cluster(self, KernelRidgeCV.fit, **tables, exposure=exposure)
        self._fit(X, y, sample_weight, groups, exposure, labels=False)
        return self

    def _fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        groups: Data,
        exposure: Data = None,
        *,
        labels: bool,
    ) -> dict[str, tuple[Indices, Floats]]:
        """Returns what was predicted for each kind of far row."""
        earlier = earlier_search(self)
        with self._fitting():
            request = replace(request_of(self, groups is not None), labels=labels)
            X, y, sample_weight, groups, exposure = in_memory(
                X=X, y=y, sample_weight=sample_weight, groups=groups, exposure=exposure
            )
            data = self._read(request, X, y, sample_weight)
            basis = basis_of(self, data, data.columns)
            request = replace(request, kernels=own_kernels(self, request), basis=basis)
            asked = asked_family(self, exposure is not None)
            if is_stacked(self, data):
                fit_outputs(self, data, y, request, asked, groups)
                return {}
            observed = observed_of(data, asked or Gaussian(), y, exposure)
            problem = Problem(data.X, observed, data.columns, request, groups, self.cv)
            start, self._searched_rows = None, len(data)
            if earlier and earlier.suits(layout_of(self, data.columns, data.y.shape[1]), len(data)):
                start, self._searched_rows = earlier.best, earlier.rows
            with serial_blas():
                before = earlier.family if earlier else None
                searched = (
                    search_for(problem, asked, start) if asked else choose(problem, start, before)
                )
            found = searched.tuned
            self._refit(searched, data, observed)
            self._assessment = self._assess(found, data)
            self._assessment.far = far_errors(found, self.family_, observed)
        return found.far_held_out

    def _fit_slopes(self, request: Request, data: SlopeData, groups: Data) -> None:
        rows, noise = data.rows, standard_noise(data.rows.X, data.jacobian)
        search = SlopeSearch(rows, data.observations(noise), rows.columns, request, groups)
        with serial_blas():
            search.run()
        while True:
            found = search.result()
            chosen = self._choose(found, rows, gradient_alpha=search.best.slope_alpha * noise)
            chosen._take_features(self)
            if chosen._solve_slopes(data, insist=not search.may_be_safer):
                break
            with serial_blas():
                search.make_safer()
        self._adopt(found, rows)
        self._searched_rows = 0  # which rules out a warm start
        self._assessment = assess_slopes(found, rows, self._posterior, search.holds_out_values)

    def summary(self) -> str:
        """What was chosen, how well it does, and which columns matter.

        Returns
        -------
        str
            A few lines to print. A column's effect is the root mean square by which predictions
            vary with that column alone.
        """
        if isinstance(self._model, StackedModel):
            return of_outputs.summary_of_outputs(self, self._label)
        return summary(self, self._label)

    @property
    def kernel_(self) -> Any:
        self._require_fitted()
        return _copied(self._kernel)

    @property
    def amplitude_(self) -> Any:
        self._require_fitted()
        return self.best_estimator_.amplitude_

    @property
    def effects_(self) -> dict[str, tuple[Any, Any]]:
        if isinstance(model := self._model, StackedModel):
            return of_outputs.means_of_outputs(model)
        return self.best_estimator_.effects_

    @property
    def variance_components_(self) -> dict[str, Any]:
        if isinstance(model := self._model, StackedModel):
            return of_outputs.variances_of_outputs(model)
        return self.best_estimator_.variance_components_

    @property
    def log_likelihood_(self) -> Any:
        if isinstance(model := self._model, StackedModel):
            return self.best_estimator_.log_likelihood_ + of_outputs.log_jacobian(model)
        return self.best_estimator_.log_likelihood_

    @property
    def output_covariance_(self) -> Floats:
        return of_outputs.output_covariance(self._model)

    @property
    def best_score_(self) -> float:
        return self._scores().mean

    @property
    def target_scores_(self) -> Floats:
        return self._scores().each

    @property
    def loo_predictions_(self) -> Floats | None:
        return self._scores().left_out

    @property
    def length_scale_by_column_(self) -> dict[Any, float]:
        if isinstance(self._model, StackedModel):
            return of_outputs.lengths_of_outputs(self)
        return lengths_by_column(self)

    def _costly_attributes(self) -> tuple[str, ...]:
        known = self.__sklearn_is_fitted__() and self._assessment.known_scores is not None
        return (*super()._costly_attributes(), "output_covariance_", *_ON_FIRST_USE * (not known))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_gaps
        return tags

    @property
    def _takes_gaps(self) -> bool:
        return self.kernel is None and self.gammas is None

    def _read(self, request: Request, X: Data, y: Data, sample_weight: Data) -> TrainingData:
        uses, copies = uses_in(request, X), not request.is_precomputed
        return training_data(self, X, y, sample_weight, copy=copies, uses=uses, gaps=True)

    def _assess(self, found: Tuned, data: TrainingData) -> Assessment:
        model, back = self._fitted, found.held_back
        if len(back):
            return Assessment(HeldBack(back, found.units[back]))
        assert model.posterior is not None
        # A precomputed matrix is not kept.
        rows = replace(
            model.linked_rows, X=data.X[:, :0] if model.kernel.is_precomputed else data.X
        )
        categorical = None if data.columns is None else data.columns.categorical
        held = held_out_rows(found, rows, categorical, model.posterior.alphas)
        assessment = Assessment(None, held=held, rows=found.held_out[0])
        if self.cv is None and len(held.y) == np.count_nonzero(found.merged_row >= 0):
            assessment.unweighted = np.full_like(data.y, np.nan)
            if len(idle := np.flatnonzero(found.merged_row < 0)):
                assessment.unweighted[idle] = model.family._mean(
                    model.predict(Encoded(data.X[idle])) + observed_in(model).offsets[idle]
                )
        return assessment

    def _refit(self, searched: Searched, data: TrainingData, observed: Observed) -> None:
        chosen = self._choose(searched.tuned, data, family=searched.family)
        observed = observed.checked(searched.family)
        chosen.family = chosen._fit_rows(data, self, observed, searched.eta).family_
        self._adopt(searched.tuned, data, keeps_amplitude=searched.keeps_amplitude)

    def _choose(self, found: Tuned, data: TrainingData, **others: Any) -> KernelRidge:
        """Sets what was chosen, and gives its estimator, which is not yet fitted."""
        self.cv_results_, self._label = found.results, found.best.kernel._words
        # What plot_validation scores on.
        self._tuning_rows, self._y_units = found.sample, found.y_units
        alphas, arguments = found.best.alphas, found.arguments
        self._kernel, self.gamma_ = arguments["kernel"], arguments.get("gamma")
        self.alpha_ = alphas.copy() if self.alpha_per_target and not data.flat else float(alphas[0])
        self.length_scale_ = copy.copy(length_scale(found.best, arguments))
        self.degree_ = float(arguments.get("degree", np.ravel(self.degree)[0]))
        self.best_estimator_ = KernelRidge(
            copy.copy(self.alpha_),
            fit_intercept=self.fit_intercept,
            fixed_effects=copy.copy(self.fixed_effects),
            memory_limit=self.memory_limit,
            error_bars=self.error_bars,
            verbose=self.verbose,
            **arguments | others | {"kernel": _copied(self._kernel)},
        )
        return self.best_estimator_

    def _adopt(self, found: Tuned, data: TrainingData, *, keeps_amplitude: bool = False) -> None:
        posterior = self.best_estimator_._posterior
        amplitude = found.best.score.amplitude * found.y_units**2
        amplitude = amplitude if keeps_amplitude else posterior.amplitude
        posterior = replace(posterior, amplitude=amplitude * doubt(found))
        self._fitted = model = replace(self.best_estimator_._fitted, posterior=posterior)
        if self._takes_gaps:
            rows = model.expansion.points if model.rows is None else model.rows
            stand_ins = StandIns.among(rows, data.weights, model.kernel.ordered)
            self._fitted = replace(model, stand_ins=stand_ins)

    def _scores(self) -> Scores:
        model = self._model
        with self._progress():
            return self._assessment.scores(model)

    def _errors(self) -> ErrorModel | None:
        if self._assessment.has_nothing_to_calibrate:
            return super()._errors()
        return self._assessment.errors(self._fitted)

    def _function_variance(self, table: Data, *, tight: bool) -> Floats:
        if not has_variance(self._fitted.kernel):
            return np.zeros((table.shape[0], self._fitted.targets))
        model = self._fitted if tight else self._assessment.as_calibrated(self._fitted)
        return model.unit_variance_of_readings(table, tight=tight) * self._posterior.amplitude
