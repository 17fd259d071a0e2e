"""The classifier that tunes itself and gives probabilities."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from scipy.special import log_expit
from sklearn.model_selection import check_cv

from .._data.frames import is_lazy
from .._intervals.probabilities import Link
from .._runtime.types import Data, Floats, Indices
from .._search.settings import FAR_IN_LINK
from .classifier import IndicatorClassifier
from .kernel_ridge_cv import KernelRidgeCV
from .lazy import fit_on_cluster, in_memory, is_on_cluster


class KernelRidgeClassifierCV(IndicatorClassifier):
    """A classifier that tunes itself on a raw table, and gives calibrated probabilities.

    It runs the search of `KernelRidgeCV` on the class indicators. A curve that is fitted to
    held-out scores then turns scores into probabilities. `decision_function` gives their
    logarithms, or the log odds for a choice between two, and `predict` the most probable class.

    Parameters
    ----------
    alphas, kernel, gammas, degree, coef0, kernel_params, fit_intercept
        As in `KernelRidgeCV`.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each row by that of its class. The probabilities are then those of
        a population in which the classes have these weights.
    cv : int, splitter or iterable of splits, default=None
        As in `KernelRidgeCV`, but a number gives stratified folds.
    criterion, effort, twins, memory_limit, verbose
        As in `KernelRidgeCV`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    regressor_ : KernelRidgeCV
        The regression on the indicators, with its `summary` and `cv_results_`.
    kernel_, alpha_, length_scale_
        What was chosen, as in `KernelRidgeCV`.
    best_score_ : float
        The share of held-out rows that were classified correctly.
    n_features_in_, feature_names_in_
        As in `KernelRidge`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kernridge import KernelRidgeClassifierCV
    >>> iris = load_iris()
    >>> species = iris.target_names[iris.target]
    >>> model = KernelRidgeClassifierCV(effort="quick").fit(iris.data, species)
    >>> model.predict([[5.0, 3.4, 1.5, 0.2]]).tolist()
    ['setosa']
    >>> model.predict_proba([[5.0, 3.4, 1.5, 0.2]]).round(1)
    array([[1., 0., 0.]])
    """

    _REGRESSOR = KernelRidgeCV
    _links: list[Link]  # one for the choice of a class, or one for each label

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
        class_weight: Any = None,
        criterion: str = "auto",
        cv: Any = None,
        effort: str = "default",
        twins: bool = True,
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
        self.class_weight = class_weight
        self.criterion = criterion
        self.cv = cv
        self.effort = effort
        self.twins = twins
        self.memory_limit = memory_limit
        self.verbose = verbose

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Tune, fit on all rows, and calibrate. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training rows, as in `KernelRidgeCV`.
        y, sample_weight
            As in `KernelRidgeClassifier`.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group are left out together. With `cv`, these go to the splitter.

        Returns
        -------
        KernelRidgeClassifierCV
            This estimator.
        """
        if is_on_cluster(X):
            tables = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
            return fit_on_cluster(self, KernelRidgeClassifierCV.fit, **tables)
        with self._fitting():
            X, y, sample_weight, groups = in_memory(
                X=X, y=y, sample_weight=sample_weight, groups=groups
            )
            X, labels, weights = self._read(X, y, sample_weight)
            if len(self._code.classes) < 2:
                raise ValueError(
                    f"y holds only one class, {self._code.classes.item()!r}, so there is nothing "
                    "to tell apart. Give rows of at least two."
                )
            splits = self.cv
            if splits is not None:
                splits = list(check_cv(splits, labels, classifier=True).split(X, labels, groups))
            regressor = self._new_regressor(cv=splits, family="gaussian")
            indicators = self._code.indicators(labels)
            far = regressor._fit(X, indicators, weights, groups, labels=True)
            self._hold(regressor)
            self._calibrate(far.values(), indicators.reshape(len(indicators), -1))
        return self

    def predict_proba(self, X: Data) -> Any:
        """The probability of each class.

        Parameters
        ----------
        X : table or Dask collection of shape (n_rows, n_features)
            The rows, or their kernel with the training rows if it is precomputed.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`. Each row sums to one, unless rows may have several labels.
        """
        if is_lazy(X):
            return self._lazily(X, "predict_proba", len(self.classes_), float)
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Data) -> Any:
        """The logarithm of `predict_proba`, which is finite even where that rounds to zero."""
        if is_lazy(X):
            return self._lazily(X, "predict_log_proba", len(self.classes_), float)
        decisions = self.decision_function(X)
        if decisions.ndim == 1:
            return log_expit(np.column_stack([-decisions, decisions]))
        return log_expit(decisions) if self._code.multilabel else decisions

    @property
    def kernel_(self) -> Any:
        return self._regressor.kernel_

    @property
    def alpha_(self) -> Any:
        return self._regressor.alpha_

    @property
    def length_scale_(self) -> Any:
        return self._regressor.length_scale_

    def _calibrate(self, far: Iterable[tuple[Indices, Floats]], indicators: Floats) -> None:
        held = self.regressor_._assessment.held_out(self._model)
        scores, truth = held.predictions, held.y
        # Neither copies of a row nor the unit of the weights add evidence.
        weights = held.weights * (len(self.regressor_._tuning_rows) / held.weights.sum())
        # A curve that saw only near rows would be as sure of a far one, such as one of a new level.
        parts = [(scores, truth, weights)]
        for rows, predicted in far:
            own = self.regressor_._posterior.weights[rows]
            own = own * (FAR_IN_LINK * weights.sum() / own.sum())
            parts.append((predicted, indicators[rows], own))
        every, true, worth = map(np.concatenate, zip(*parts, strict=True))
        self._links = [Link.fit(every[:, own], true[:, own], worth) for own in self._choices]
        chosen, wanted = (
            self._code.labels(self._model.like_y(s)) for s in (self._decisions(scores), truth)
        )
        right = (chosen == wanted).reshape(len(truth), -1).all(axis=1)
        self.best_score_ = float(np.average(right, weights=weights))

    @property
    def _choices(self) -> list[slice]:
        """The indicators that each link reads."""
        count = self._code.columns
        return [slice(j, j + 1) for j in range(count)] if self._code.multilabel else [slice(count)]

    def _decisions(self, scores: Floats) -> Floats:
        pairs = zip(self._links, self._choices, strict=True)
        logits = [link.logits(scores[:, own]) for link, own in pairs]
        return np.concatenate([_log_odds_or_shares(own) for own in logits], axis=1)


def _log_odds_or_shares(logits: Floats) -> Floats:
    if logits.shape[1] == 2:
        return logits[:, 1:] - logits[:, :1]
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
