"""Prediction, which every regressor here does as Σ cᵢ k(xᵢ, x) + b."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .._data.points import dense
from .._data.validation import is_float32, is_lazy
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Data, Floats, Points
from .base import KernelEstimator


def _require_agreement(summed: Floats, predicted: Floats) -> None:
    """The linear kernel predicts from its weights, which stay accurate when its bumps do not."""
    if (
        np.abs(summed - predicted).max(axis=0) > 1e-6 * np.abs(predicted).max(axis=0) + 1e-12
    ).any():
        raise core.ConditioningError(
            "The contributions are too ill-conditioned for float64: they cancel, and would not sum "
            "to the prediction. Standardise X (StandardScaler), raise alpha, or read coef_."
        )


class KernelRegressor(RegressorMixin, KernelEstimator):  # type: ignore[misc]
    _flat: bool  # y was one-dimensional
    _float32: bool  # X and y were both float32

    def _like_y(self, values: Any) -> Any:
        """Drops the last axis, that of the targets, if y had none."""
        return values[..., 0] if self._flat else values

    def _output_dtype(self, X: Data) -> type:
        return np.float32 if self._float32 and is_float32(X) else np.float64

    def _predict(self, X: Data) -> Any:
        if type(X) is not np.ndarray and is_lazy(X):
            return self._lazily(X, "predict", 1)[0]
        table = self._query_table(X)
        dtype = self._output_dtype(table)
        targets = len(self._expansion.intercept)
        return self._like_y(self._map_rows(table, self._values, targets, dtype=dtype))

    def _lazily(self, X: Data, method: str, outputs: int, **arguments: Any) -> tuple[Any, ...]:
        from .._dask.collections import map_lazily

        self._require_fitted()
        trailing = () if self._flat else self._expansion.intercept.shape
        return map_lazily(self, X, method, arguments, outputs, trailing, self._output_dtype(X))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The coefficient of determination, R², as for any scikit-learn regressor.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. For Dask collections, y and the predictions are gathered.

        Returns
        -------
        float
            1 for a perfect fit, and 0 for one as good as the mean.
        """
        columns = y, self._predict(X), sample_weight
        if any(map(is_lazy, columns)):
            from .._dask.collections import gather

            columns = gather(*columns)
        return float(r2_score(columns[0], columns[1], sample_weight=columns[2]))

    def predict_gradient(self, X: Data) -> Floats:
        """The analytic derivative of the prediction in each feature.

        Where "laplacian" and "matern12" have a kink, this is the mean of the two slopes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Where to differentiate.

        Returns
        -------
        ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_targets)
            In units of y for each unit of the feature.
        """
        table, fitted = self._query_table(X), self._expansion
        if self._kernel.name in ("precomputed", "callable"):
            raise ValueError(
                f"A {self._kernel.name} kernel has no known gradient. Use a named one."
            )
        (rows, features), targets = table.shape, len(fitted.intercept)
        values = features * (
            rows * targets + fitted.points.shape[0] * sparse.issparse(fitted.points)
        )
        require_memory(8 * values, "This gradient", "Pass fewer rows at a time.")
        points = dense(fitted.points) if fitted.primal is None else fitted.points

        def gradient(block: Points) -> Floats:
            if fitted.primal is not None:
                return np.tile(fitted.primal.ravel(), (block.shape[0], 1))
            each = [self._kernel.gradient(block, points, column) for column in fitted.dual.T]
            return np.stack(each, axis=-1).reshape(block.shape[0], -1)

        flat = self._map_rows(table, gradient, features * targets)
        return self._like_y(flat.reshape(rows, features, targets))  # type: ignore[no-any-return]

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
        table, fitted = self._query_table(X), self._expansion
        cure = "Pass fewer rows at a time."
        require_memory(8 * table.shape[0] * fitted.dual.size, "This table of contributions", cure)

        def bumps(block: Points) -> Floats:
            values = self._kernel.matrix(block, fitted.points)[:, :, None] * fitted.dual
            if fitted.primal is not None:
                _require_agreement(values.sum(axis=1) + fitted.intercept, self._values(block))
            return values.reshape(len(values), fitted.dual.size)

        flat = self._map_rows(table, bumps, fitted.dual.size)
        return self._like_y(flat.reshape(len(flat), *fitted.dual.shape))  # type: ignore[no-any-return]

    @property
    def coef_(self) -> Floats:
        """The weight of each feature, for the linear kernel: (n_features,) or (n_targets,
        n_features)."""
        self._require_fitted()
        if self._expansion.primal is None:
            raise AttributeError("coef_ is only available with kernel='linear'.")
        return self._like_y(self._expansion.primal).T  # type: ignore[no-any-return]

    @property
    def dual_coef_(self) -> Floats:
        """The coefficient of each point: (n_points,) or (n_points, n_targets)."""
        self._require_fitted()
        return self._like_y(self._expansion.dual)  # type: ignore[no-any-return]

    @property
    def intercept_(self) -> Any:
        """A number, or one for each target. Zero without `fit_intercept`."""
        self._require_fitted()
        return self._like_y(self._expansion.intercept)[()]
