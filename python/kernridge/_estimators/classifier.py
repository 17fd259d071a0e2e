"""Classification as a regression on class indicators."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_sample_weight

from .._data.frames import as_table, is_lazy
from .._data.labels import LabelCode, read_labels
from .._data.validation import as_weights, require_rows, require_some_weight, weight_table
from .._model.fitted import FittedModel
from .._runtime.types import Data, Floats
from .base import KernelEstimator
from .kernel_ridge import KernelRidge
from .lazy import fit_on_cluster, in_memory, is_on_cluster


class IndicatorClassifier(ClassifierMixin, KernelEstimator):  # type: ignore[misc]
    """Holds a regressor whose targets are +1 for a row's class and -1 for the others.

    Least squares estimates E[target | x] = 2 P(class | x) - 1, so the largest fitted value picks
    the most probable class (Rifkin and Klautau, "In defense of one-vs-all classification", JMLR 5,
    2004). All classes share the kernel matrix, and so one factorisation.
    """

    _REGRESSOR: ClassVar[type]
    regressor_: Any
    _code: LabelCode

    def _read(self, X: Data, y: Data, sample_weight: Data) -> tuple[Data, NDArray[Any], Floats]:
        """The table, its labels, and its rows' weights times those of their classes."""
        X = as_table("X", X)
        require_rows("X", X)
        labels = read_labels(y, X.shape[0])
        self._code = LabelCode.of(labels)
        weights = as_weights(weight_table(sample_weight, len(labels)))
        if self.class_weight is not None:
            by_class = compute_sample_weight(self.class_weight, labels)
            if not (np.isfinite(by_class) & (by_class >= 0)).all():
                raise ValueError(
                    f"class_weight must be finite and at least 0, but it is {self.class_weight!r}."
                )
            weights *= by_class
        return X, labels, weights

    def _new_regressor(self, **changes: Any) -> Any:
        arguments = self.get_params(deep=False) | changes
        del arguments["class_weight"]
        return self._REGRESSOR(**arguments)

    def _hold(self, regressor: Any) -> None:
        self.regressor_, self.n_features_in_ = regressor, regressor.n_features_in_
        self._integer_labels = regressor._integer_labels
        if hasattr(regressor, "feature_names_in_"):
            self.feature_names_in_ = regressor.feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return "regressor_" in self.__dict__

    @property
    def _regressor(self) -> Any:
        self._require_fitted()
        return self.regressor_

    @property
    def _fitted(self) -> FittedModel:  # type: ignore[override]
        return self.regressor_._fitted  # type: ignore[no-any-return]

    def _scores(self, X: Data) -> Floats:
        """rows × indicators."""
        table = self._query_table(X)
        with self._progress():
            return self._model.predict(table)  # type: ignore[no-any-return]

    def _decisions(self, scores: Floats) -> Floats:
        return scores

    def _lazily(self, X: Data, method: str, columns: int | None, dtype: DTypeLike) -> Any:
        from .._dask.prediction import map_lazily

        return map_lazily(self, X, method, {}, 1, () if columns is None else (columns,), dtype)[0]

    def decision_function(self, X: Data) -> Any:
        """A score for each class. `predict` gives the class with the highest.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_rows, n_features)
            The rows, or their kernel with the training rows if it is precomputed.

        Returns
        -------
        ndarray of shape (n_rows, n_classes) or (n_rows,)
            With two classes there is one score, which is positive for the second. With several
            labels for each row, a positive score means that the label applies.
        """
        model = self._model
        if is_lazy(X):
            return self._lazily(
                X, "decision_function", None if model.flat else model.targets, float
            )
        return model.like_y(self._decisions(self._scores(X)))

    def predict(self, X: Data) -> Any:
        """The class of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_rows, n_features)
            The rows, or their kernel with the training rows if it is precomputed.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            Values of `classes_`, or zeros and ones if y was a matrix of them.
        """
        if is_lazy(X):
            classes = self.classes_
            dtype = object if classes.dtype.kind == "U" else classes.dtype
            return self._lazily(
                X, "predict", len(classes) if self._code.multilabel else None, dtype
            )
        scores = self.decision_function(X)
        return self._code.labels(scores)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of rows that are classified correctly.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
            From 0 to 1. A row with several labels counts only if all are right.
        """
        predicted, y, weights = in_memory(X=X, y=y, sample_weight=sample_weight, on_X=self.predict)
        weights = as_weights(weight_table(weights, len(predicted)))
        require_some_weight(weights.max())
        labels = read_labels(y, len(predicted))
        return float(accuracy_score(labels, predicted, sample_weight=weights))

    @property
    def classes_(self) -> NDArray[Any]:
        self._require_fitted()
        return self._code.classes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._new_regressor().__sklearn_tags__().input_tags
        tags.classifier_tags.multi_label = True
        return tags


class KernelRidgeClassifier(IndicatorClassifier):
    """Kernel ridge regression on class indicators, with one factorisation for all classes.

    It follows the conventions of scikit-learn's `RidgeClassifier`, and has `SVC`'s default kernel.

    Parameters
    ----------
    alpha : float, default=1
        As in `KernelRidge`. Smaller fits the training rows more closely.
    kernel : str, kernel object or callable, default="rbf"
        As in `KernelRidge`.
    gamma : float, "scale" or "median", default="scale"
        As in `KernelRidge`. The default gives way to `length_scale`.
    length_scale, degree, coef0, kernel_params
        As in `KernelRidge`.
    fit_intercept : bool, default=True
        Whether to add a constant that is not penalised.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each row by that of its class. "balanced" gives all classes the
        same total.
    solver, tol, max_iter, memory_limit, verbose
        As in `KernelRidge`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    regressor_ : KernelRidge
        The regression on the indicators, which has the gradients and error bars of the scores.
    dual_coef_ : ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
        The coefficients.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
        The constant terms.
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The weight of each feature, for the linear kernel only.
    solver_, n_iter_, n_features_in_, feature_names_in_
        As in `KernelRidge`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from kernridge import KernelRidgeClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = KernelRidgeClassifier(alpha=0.1).fit(X[:1000], y[:1000])
    >>> round(model.score(X[1000:], y[1000:]), 2)
    0.98
    """

    _REGRESSOR = KernelRidge

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        kernel: Any = "rbf",
        gamma: float | str | None = "scale",
        length_scale: Any = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        memory_limit: float | None = None,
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
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.memory_limit = memory_limit
        self.verbose = verbose

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their kernel matrix if it is precomputed.
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            Each row's label, as text or a whole number. If a row may have several, this is a
            matrix of zeros and ones.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice, and zero drops it.

        Returns
        -------
        KernelRidgeClassifier
            This estimator.
        """
        if is_on_cluster(X):
            fit = KernelRidgeClassifier.fit
            return fit_on_cluster(self, fit, X=X, y=y, sample_weight=sample_weight)
        with self._fitting():
            X, labels, weights = self._read(*in_memory(X=X, y=y, sample_weight=sample_weight))
            gives_way = self.length_scale is not None and str(self.gamma) == "scale"
            regressor = self._new_regressor(gamma=None if gives_way else self.gamma)
            self._hold(regressor.fit(X, self._code.indicators(labels), weights))
            self.solver_, self.n_iter_ = regressor.solver_, regressor.n_iter_
        return self

    @property
    def dual_coef_(self) -> Floats:
        return self._model.like_y(self._model.expansion.dual)

    @property
    def intercept_(self) -> Floats:
        return self._model.expansion.intercept

    @property
    def coef_(self) -> Floats:
        return np.atleast_2d(self._regressor.coef_)
