"""Predictions with error bars, for the regressors that have a posterior."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from .._data import parameters as check
from .._data.validation import is_lazy
from .._model.posterior import Posterior
from .._runtime.types import Data, Floats
from .regressor import KernelRegressor


class BayesianRegressor(KernelRegressor):
    @property
    def _posterior(self) -> Posterior:
        posterior = self._model.posterior
        assert posterior is not None
        return posterior

    def predict(self, X: Data, return_std: bool = False, return_cov: bool = False) -> Any:
        """Predict, without storing the kernel between X and the model's points.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows, or their kernel with the training rows if it is precomputed. A Dask
            array gives lazy Dask arrays, and a Dask frame gives series or frames with its index.
        return_std : bool, default=False
            Also return the standard deviation of the fitted function. It leaves out the noise,
            which `predict_interval` includes.
        return_cov : bool, default=False
            Also return the covariance of the fitted function between the rows.

        Returns
        -------
        mean : ndarray of shape (n_rows,) or (n_rows, n_targets)
            In float32 if X and the training X and y all are, and otherwise in float64.
        std : ndarray of the same shape
            Only with `return_std`.
        cov : ndarray of shape (n_rows, n_rows) or (n_rows, n_rows, n_targets)
            Only with `return_cov`.
        """
        if not (return_std or return_cov):
            return self._predict(X)
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both.")
        if return_std and is_lazy(X):
            return self._lazily(X, "predict", 2, return_std=True)
        table = self._query_table(X)
        spread = self._unit_covariance(table, return_cov) * self._posterior.amplitude
        mean = self._predict(table)
        spread = spread if return_cov else np.sqrt(spread)
        return mean, self._model.like_y(spread).astype(mean.dtype, copy=False)

    def predict_interval(self, X: Data, level: float = 0.95) -> tuple[Floats, Floats]:
        """An interval for a new observation at each row, noise included.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.
        level : float, default=0.95
            The share of new observations that should fall inside.

        Returns
        -------
        lower, upper : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The ends of the interval.
        """
        if check.positive("level", level) >= 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, but it is {level!r}.")
        if is_lazy(X):
            return self._lazily(X, "predict_interval", 2, level=level)
        table = self._query_table(X)
        reach = self._model.like_y(self._half_width(self._unit_covariance(table, False), level))
        mean = self._predict(table)
        return (mean - reach).astype(mean.dtype), (mean + reach).astype(mean.dtype)

    @property
    def amplitude_(self) -> Any:
        """The prior variance that multiplies the kernel, for each target."""
        return self._model.like_y(self._posterior.amplitude)[()]

    def _half_width(self, unit_variance: Floats, level: float) -> Floats:
        variance = self._posterior.amplitude * (unit_variance + self._posterior.alphas)
        return -ndtri((1 - level) / 2) * np.sqrt(variance)  # type: ignore[no-any-return]

    def _unit_covariance(self, table: Data, full: bool) -> Floats:
        with self._progress():
            return self._model.unit_covariance(table, full)
