"""Prediction, which every regressor here does as Σ cᵢ k(xᵢ, x) + b."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .._data.frames import is_lazy
from .._data.slopes import as_jacobian
from .._data.validation import as_table, as_targets, as_weights, require_some_weight, weight_table
from .._model.fitted import FittedModel
from .._model.uncertainty import along
from .._runtime.types import Data, Floats
from ..families._arguments import log_exposure
from ..kernels._settled import require_finite
from .base import KernelEstimator
from .lazy import in_memory, require_one_number


def _score_with_gaps(y: Floats, predictions: Floats, weights: Floats | None) -> float:
    """R² has no meaning for a target with fewer than two values."""
    weights = np.ones(len(y)) if weights is None else weights
    each = [
        r2_score(values[known], found[known], sample_weight=weights[known])
        for values, found, known in zip(y.T, predictions.T, ~np.isnan(y.T), strict=True)
        if known.sum() > 1
    ]
    return float(np.mean(each))


class KernelRegressor(RegressorMixin, KernelEstimator):  # type: ignore[misc]
    def _predict(self, X: Data, exposure: Data = None) -> Any:
        if type(X) is not np.ndarray and is_lazy(X):
            return self._lazily(X, "predict", 1, exposure=exposure)[0]
        return self._mean_at(self._query_table(X), exposure)

    def _mean_at(self, table: Data, exposure: Data) -> Any:
        model = self._fitted
        dtype = model.output_dtype(table)
        with self._progress():
            if exposure is None and not model.family._has_link:
                return model.like_y(model.family._mean(model.predict(table, dtype)))
            means = model.through_link(FittedModel.mean, table)
        if exposure is not None:
            means *= np.exp(log_exposure(exposure, len(means), model.family))
        return model.like_y(require_finite(means)).astype(dtype, copy=False)

    def _eta(self, table: Data, exposure: Data) -> Floats:
        """The function on the scale of the link, with the exposure in it."""
        model = self._fitted
        offsets = log_exposure(exposure, table.shape[0], model.family)
        return np.asarray(model.predict(table) + offsets)

    def _lazily(self, X: Data, method: str, outputs: int, **arguments: Any) -> tuple[Any, ...]:
        from .._dask.prediction import map_lazily

        for name in {"exposure", "diagonal"} & set(arguments):
            require_one_number(name, arguments[name])
            arguments = {
                key: own for key, own in arguments.items() if key != name or own is not None
            }
        model = self._model
        trailing = () if model.flat else (model.targets,)
        return map_lazily(self, X, method, arguments, outputs, trailing, model.output_dtype(X))

    def score(self, X: Data, y: Data, sample_weight: Data = None, exposure: Data = None) -> float:
        """The coefficient of determination, R², as for any scikit-learn regressor.

        Parameters
        ----------
        X, y, sample_weight, exposure
            As in `fit`. For Dask collections, y and the predictions are gathered. Where y
            has gaps, each target is scored on the rows that have it.

        Returns
        -------
        float
            1 for a perfect fit, and 0 for one as good as the mean.
        """
        predictions, y, weights, exposure = in_memory(
            X=X, y=y, sample_weight=sample_weight, exposure=exposure, on_X=self._predict
        )
        if exposure is not None:
            offsets = log_exposure(exposure, len(predictions), self._model.family)
            predictions = np.ravel(predictions) * np.exp(offsets[:, 0])
        if weights is not None:
            weights = as_weights(weight_table(weights, len(predictions)))
            require_some_weight(weights.max())
        if np.ndim(y) == 2 and np.isnan(values := as_targets(as_table("y", y), gaps=True)).any():
            return _score_with_gaps(values, predictions, weights)
        return float(r2_score(y, predictions, sample_weight=weights))

    def predict_gradient(self, X: Data, *, jacobian: Data = None) -> Floats:
        """The analytic derivative of the prediction in each feature.

        Where "laplacian" and "matern12" have a kink, this is the mean of the two slopes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Where to differentiate.
        jacobian : array-like of shape (n_rows, n_features, n_directions), default=None
            How each row moves along some directions. The result has the slope along each.

        Returns
        -------
        ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_targets)
            In units of y for each unit of the feature: a day for dates. A category has zero.
        """
        table, model = self._query_table(X), self._model
        directions = None if jacobian is None else as_jacobian(jacobian, table.shape)
        with self._progress():
            return model.like_y(along(model.gradient(table), directions))

    def predict_terms(self, X: Data) -> Floats:
        """The prediction split into the kernel's additive terms. `intercept_` is the rest.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_rows, n_terms) or (n_rows, n_terms, n_targets)
            The terms are those of the kernel's `terms`, in order. Noise is not one of them.
        """
        with self._progress():
            return self._model.like_y(self._model.terms(self._query_table(X)))

    def contributions(self, X: Data) -> Floats:
        """Each point's bump cᵢ k(xᵢ, x). With `intercept_`, they sum to the prediction.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Where to evaluate the bumps.

        Returns
        -------
        ndarray of shape (n_rows, n_points) or (n_rows, n_points, n_targets)
            The points are those of `dual_coef_`, in order.
        """
        with self._progress():
            return self._model.like_y(self._model.contributions(self._query_table(X)))

    @property
    def coef_(self) -> Floats:
        """The weight of each feature, for the linear kernel: (n_features,) or (n_targets,
        n_features)."""
        if self._model.expansion.primal is None:
            raise AttributeError("coef_ is only available with kernel='linear'.")
        weights = self._model.like_y(self._model.expansion.primal).T
        # Writing would change the predictions, and leave dual_coef_ and the error bars behind.
        weights.flags.writeable = False
        return weights

    @property
    def dual_coef_(self) -> Floats:
        """The coefficient of each point: (n_points,) or (n_points, n_targets)."""
        return self._model.like_y(self._model.expansion.dual)

    @property
    def intercept_(self) -> Any:
        """A number, or one for each target. Zero without `fit_intercept`."""
        return self._model.like_y(self._model.intercept)[()]
