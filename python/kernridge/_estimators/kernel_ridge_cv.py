"""The estimator that tunes itself."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin

from .._data import parameters as check
from .._data.points import column_spreads, dense
from .._data.validation import TrainingData, training_data
from .._runtime.memory import require_memory, working_limit
from .._runtime.threads import serial_blas
from .._runtime.types import Data, Floats, Indices
from .._tuning.calibration import Calibration
from .._tuning.rows import TuningRows, group_labels, merge_copies, user_splits
from .._tuning.search import Outcome, search
from .._tuning.space import Space
from .._tuning.trials import has_lengths, length_scale, results_table
from ..kernels._arguments import NAMES, RADIAL, SHAPE_KEYS, WITHOUT_GAMMA, kernel_name
from ..kernels._settled import Kernel
from .bayesian import BayesianRegressor
from .kernel_ridge import KernelRidge
from .lazy import in_memory

_DEFAULT_KERNELS = ["rbf", "matern52", "matern32", "matern12"]


class KernelRidgeCV(MultiOutputMixin, BayesianRegressor):  # type: ignore[misc]
    """Exact kernel ridge regression that tunes itself and calibrates its intervals.

    Give it raw columns: where it learns length scales, as it does by default, the result does not
    depend on their units or offsets, or on y's.

    Parameters
    ----------
    alphas : float or array-like, default=None
        The values of alpha to choose from. None searches freely.
    kernel : str, callable or list of them, default=None
        The kernels to choose from. None is rbf and the three Matérn kernels.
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
    criterion : {"auto", "loo", "likelihood"}, default="auto"
        "loo" is the held-out squared error, and "likelihood" the marginal likelihood. "auto" fits
        length scales by likelihood and then chooses among candidates by held-out error; with
        `groups` or `cv` it is "loo".
    cv : int, splitter or iterable of splits, default=None
        How to hold rows out, such as `TimeSeriesSplit()`. None leaves out each row with its
        copies, or each group, in closed form.
    alpha_per_target : bool, default=False
        Whether each target gets its own alpha. They always share the kernel.
    memory_limit : float, default=None
        The most working memory, in bytes, as in `KernelRidge`.
    verbose : bool, default=None
        Whether to show a progress bar. None shows one for long work in a terminal or notebook.

    Attributes
    ----------
    best_estimator_ : KernelRidge
        The chosen model, fitted on the raw columns.
    kernel_ : str or callable
        The chosen kernel.
    alpha_ : float or ndarray of shape (n_targets,)
        The chosen alpha.
    length_scale_ : ndarray of shape (n_features,), float or None
        In the units of each column, and 1e100 for a constant one. It is a number when `gammas`
        was given, and None for a kernel that has no length scale.
    gamma_ : float or None
        The chosen gamma, where length scales were not learnt.
    degree_ : float
        The chosen degree, which only "poly" uses.
    best_score_ : float
        Minus the held-out mean squared error of the choice.
    cv_results_ : dict
        What was scored, as columns for a data frame: kernel, alpha, length_scale, gamma, degree,
        n_rows, mean_squared_error and log_likelihood (for each row). Scores are NaN where a fit
        was too ill-conditioned.
    loo_predictions_ : ndarray of the shape of y, or None
        Each row's prediction when it is left out. None with `cv`, or above 3,000 distinct rows.
    dual_coef_, intercept_, amplitude_, n_features_in_, feature_names_in_
        As in `KernelRidge`.
    """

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
        criterion: str = "auto",
        cv: Any = None,
        alpha_per_target: bool = False,
        memory_limit: float | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.alphas = alphas
        self.kernel = kernel
        self.gammas = gammas
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
        self.criterion = criterion
        self.cv = cv
        self.alpha_per_target = alpha_per_target
        self.memory_limit = memory_limit
        self.verbose = verbose

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Tune, fit on all rows, and calibrate. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows. A sparse matrix is made dense for the search.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice, and zero drops it.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same label are left out together. With `cv`, these go to the splitter.

        Returns
        -------
        KernelRidgeCV
            This estimator.
        """
        with self._fitting():
            fit_intercept = check.flag("fit_intercept", self.fit_intercept)
            X, y, sample_weight, groups = in_memory(
                X=X, y=y, sample_weight=sample_weight, groups=groups
            )
            data = training_data(self, X, y, sample_weight, copy=False)
            rows, merged_row = self._rows(data, groups)
            level, units = column_spreads(rows.y, rows.weights)
            if not fit_intercept:
                level, units = np.zeros_like(level), np.hypot(level, units)
            rows = replace(rows, y=(rows.y - level) / np.where(units > 0, units, np.inf))
            units = np.where(units > 0, units, 1)
            limit = working_limit(check.memory_limit(self.memory_limit), 48 * len(rows) ** 2)
            space = self._space(rows, groups is not None)
            with serial_blas():
                found = search(rows, space, fit_intercept, limit)
                self._calibrate(found, data, merged_row, level, units)
            self._refit(found.best.kernel, found.best.alphas, X, y, sample_weight)
            with np.errstate(over="ignore"):
                self.cv_results_ = results_table(found.trials, units)
                self.best_score_ = -float(np.mean(found.best.score.error * units**2))
            if self.loo_predictions_ is not None and (unweighted := merged_row < 0).any():
                self.loo_predictions_[unweighted] = self._model.like_y(
                    self._model.values(data.X[unweighted])
                )
            # What plot_validation scores on.
            self._tuning_rows, self._y_units = found.tuning_rows, units
        return self

    def _rows(self, data: TrainingData, groups: Data) -> tuple[TuningRows, Indices]:
        count, features = data.X.shape
        if sparse.issparse(data.X):
            cure = "Reduce it with TruncatedSVD, or tune KernelRidge with GridSearchCV."
            require_memory(5 * 8 * count * features, "Tuning on this sparse X", cure)
        X = dense(data.X)
        labels = None if groups is None else group_labels(groups, count)
        splits = None if self.cv is None else user_splits(self.cv, X, data.y, groups)
        rows, merged_row = merge_copies(
            X, data.y, data.weights, labels if splits is None else None, splits
        )
        if not rows.can_be_scored():
            raise ValueError(
                "Tuning needs something to hold out, but there is only 1 sample or group with any "
                "weight, or cv gives no split with rows on both sides. Use KernelRidge."
            )
        return rows, merged_row

    def _space(self, rows: TuningRows, grouped: bool) -> Space:
        kernels = _DEFAULT_KERNELS if self.kernel is None else self.kernel
        kernels = list(kernels) if isinstance(kernels, list | tuple | np.ndarray) else [kernels]
        if not kernels or "precomputed" in map(kernel_name, kernels):
            raise ValueError(
                f"kernel must name one or more that can be tuned, but it is {self.kernel!r}. "
                "Tune a precomputed one with GridSearchCV over KernelRidge."
            )
        criterion = check.choice("criterion", self.criterion, ("auto", "loo", "likelihood"))
        if grouped or self.cv is not None:
            if criterion == "likelihood":
                raise ValueError(
                    "criterion='likelihood' holds nothing out, so it would ignore groups and cv. "
                    "Use criterion='loo'."
                )
            criterion = "loo"
        return Space(
            rows.X,
            rows.weights,
            kernels,
            None
            if self.alphas is None
            else np.unique(check.numbers("alphas", self.alphas, strict=True)).tolist(),
            None
            if self.gammas is None
            else check.numbers("gammas", self.gammas, strict=True).tolist(),
            check.numbers("degree", self.degree).tolist(),
            self.coef0,
            self.kernel_params,
            check.flag("alpha_per_target", self.alpha_per_target),
            descend_by_likelihood=criterion != "loo",
            choose_by_likelihood=criterion == "likelihood",
        )

    def _calibrate(
        self, found: Outcome, data: TrainingData, merged_row: Indices, level: Floats, units: Floats
    ) -> None:
        scorer, alphas = found.last_scorer, found.best.alphas
        held = scorer.held_out(found.best.kernel, alphas)
        # Every original row takes the held-out prediction of its merged row.
        place = np.full(merged_row.max() + 2, -1)
        place[scorer.rows.ids[held.rows]] = np.arange(len(held.rows))
        place = place[merged_row]
        predictions, seen = level + units * held.predictions[place], place >= 0
        weights = data.weights[seen]
        self._calibration = Calibration.of(
            (data.y - predictions)[seen],
            held.variance[place[seen]],
            weights,
            alphas / np.median(weights),
        )
        self.loo_predictions_ = None
        if scorer.rows.splits is None:
            self.loo_predictions_ = predictions[:, 0] if data.flat else predictions

    def _refit(self, kernel: Kernel, alphas: Floats, X: Data, y: Data, sample_weight: Data) -> None:
        self.kernel_ = (
            kernel.name
            if kernel.name in NAMES
            and kernel_name(
                self.kernel if self.kernel is not None and np.ndim(self.kernel) == 0 else "rbf"
            )
            != "expression"
            else kernel.function.function
            if kernel.function
            else kernel.expression
        )
        self.alpha_ = alphas if self.alpha_per_target and np.ndim(y) > 1 else float(alphas[0])
        self.length_scale_, self.degree_ = (
            length_scale(kernel) if isinstance(self.kernel_, str) else None,
            getattr(kernel.expression, "degree", 3.0),
        )
        by_gamma = (
            not has_lengths(kernel)
            and isinstance(self.kernel_, str)
            and kernel.name not in WITHOUT_GAMMA
        )
        self.gamma_ = kernel.gamma if by_gamma else None
        best = self.best_estimator_ = KernelRidge(
            self.alpha_,
            kernel=self.kernel_,
            gamma=self.gamma_,
            length_scale=self.length_scale_ if kernel.name in RADIAL and not by_gamma else None,
            degree=self.degree_,
            coef0=self.coef0,
            kernel_params=self.kernel_params if kernel.name in ("callable", *SHAPE_KEYS) else None,
            fit_intercept=self.fit_intercept,
            memory_limit=self.memory_limit,
            verbose=self.verbose,
        ).fit(X, y, sample_weight)
        self._fitted = best._fitted

    def _half_width(self, unit_variance: Floats, level: float) -> Floats:
        return self._calibration.half_width(unit_variance, level)
