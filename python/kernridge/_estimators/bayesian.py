"""What a regressor's posterior says of its function: error bars, draws and variances."""

from functools import partial
from typing import Any

import numpy as np

from .._data import parameters as check
from .._data.frames import is_lazy
from .._data.slopes import as_jacobian
from .._exact.draws import draws, most_exact_rows
from .._model.fitted import FittedModel
from .._model.inference import (
    effects_with_errors,
    term_variances,
    variance_components,
    variance_given_diagonal,
)
from .._model.posterior import Posterior
from .._model.uncertainty import along, gradient_std, std_gradient
from .._runtime.types import Data, Floats
from ..families import Family, Gaussian
from ..kernels._settled import require_finite
from ..kernels._spectrum import estimated_kernel
from .regressor import KernelRegressor


def _gradient_of_mean(model: FittedModel, table: Data) -> Floats:
    eta = model.predict(table)
    slopes = require_finite(model.family._slope(eta)) * ~model.family._is_held(eta)
    return np.asarray(model.gradient(table) * slopes[:, None])


class BayesianRegressor(KernelRegressor):
    @property
    def _posterior(self) -> Posterior:
        posterior = self._model.posterior
        assert posterior is not None
        return posterior

    def predict(
        self,
        X: Data,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        exposure: Data = None,
        diagonal: Data = None,
    ) -> Any:
        """Predict the mean of y in its own units. The kernel with X is never stored whole.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows, or their kernel with the training rows if it is precomputed. A Dask
            array gives lazy Dask arrays, and a Dask frame gives series or frames with its index.
        return_std : bool, default=False
            Also return the standard deviation of the fitted function. It leaves out the noise,
            which `predict_interval` includes. Under a link it is in the units of y, to first order.
        return_cov : bool, default=False
            Also return the covariance of the fitted function between the rows.
        exposure : float or array-like of shape (n_rows,), default=None
            For counts: the time, area or size over which each is taken. None is 1.
        diagonal : float or array-like of shape (n_rows,), default=None
            For a precomputed kernel: k(x, x) at each row. The fit needs `error_bars="exact"`.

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
            return self._predict(X, exposure)
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both.")
        if return_std and is_lazy(X):
            return self._lazily(
                X, "predict", 2, return_std=True, exposure=exposure, diagonal=diagonal
            )
        table = self._query_table(X)
        if diagonal is None or return_cov:
            spread = self._unit_covariance(table, return_cov) * self._posterior.amplitude
        else:
            spread = self._variance_given(table, diagonal)
        mean = self._mean_at(table, exposure)
        spread = spread if return_cov else np.sqrt(spread)
        if self._model.family._has_link:
            slopes = self._model.family._slope(self._eta(table, exposure))
            spread = spread * (slopes[:, None] * slopes if return_cov else slopes)
        return mean, self._model.like_y(spread).astype(mean.dtype, copy=False)

    def predict_gradient(self, X: Data, return_std: bool = False, *, jacobian: Data = None) -> Any:
        """The analytic derivative of the prediction in each feature.

        Where "laplacian" and "matern12" have a kink, this is the mean of the two slopes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Where to differentiate.
        return_std : bool, default=False
            Also return the standard deviation of each slope.
        jacobian : array-like of shape (n_rows, n_features, n_directions), default=None
            How each row moves along some directions. The result has the slope along each.

        Returns
        -------
        gradient : ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_targets)
            In units of y for each unit of the feature: a day for dates. A category has zero.
        std : ndarray of the same shape
            Only with `return_std`. It is infinite for a column that "laplacian" or "matern12"
            reads, since the functions that they describe are too rough to have slopes.
        """
        table, model = self._query_table(X), self._model
        directions = None if jacobian is None else as_jacobian(jacobian, table.shape)
        with self._progress():
            is_plain = model.family == Gaussian()
            gradient = (
                model.gradient(table) if is_plain else model.through_link(_gradient_of_mean, table)
            )
            gradient = along(gradient, directions)
            if not return_std:
                return model.like_y(gradient)
            slopes = np.ones(1) if is_plain else model.family._slope(model.predict(table)[:, None])
            std = model.of_each_target(partial(gradient_std, jacobian=directions), table)
            std = np.where(slopes > 0, std[:, : gradient.shape[1]], 0) * slopes
        return model.like_y(gradient), model.like_y(std)

    def predict_terms(self, X: Data, return_std: bool = False) -> Any:
        """The function split into the kernel's additive terms. `intercept_` is the rest.

        They are on the scale of the family's link: under a logarithm they add up to the logarithm
        of the rate or the amount, and not to the prediction.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.
        return_std : bool, default=False
            Also return each term's standard deviation. It includes any doubt about which term, or
            the intercept, a shared level belongs to.

        Returns
        -------
        terms : ndarray of shape (n_rows, n_terms) or (n_rows, n_terms, n_targets)
            Those of the kernel's `terms`, in order, and then one for all the fixed effects if
            there are any. Noise is not one of them.
        std : ndarray of the same shape
            Only with `return_std`.
        """
        if not return_std:
            return super().predict_terms(X)
        table, model = self._query_table(X), self._model
        with self._progress():
            terms = model.like_y(model.terms(table))
            variances = model.of_each_target(term_variances, table, power=2)
        return terms, self._model.like_y(np.sqrt(variances[:, : terms.shape[1]]))

    def predict_std_gradient(self, X: Data) -> Floats:
        """The derivative in each feature of the standard deviation that `predict` returns.

        It is always that of the exact standard deviation, and so needs the factor of 4n² bytes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Where to differentiate.

        Returns
        -------
        ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_targets)
            In the units of `predict_gradient`. It is zero where the standard deviation is.
        """
        table, model = self._query_table(X), self._model
        with self._progress():
            gradient = model.of_each_target(std_gradient, table)[:, : table.shape[1]]
            if model.family._has_link:
                eta, std = (
                    model.predict(table)[:, None],
                    np.sqrt(self._function_variance(table, tight=True)),
                )
                bent = std[:, None] * model.family._bend(eta) * model.gradient(table)
                gradient = model.family._slope(eta) * gradient + bent
        return model.like_y(gradient)

    def sample_y(
        self, X: Data, n_samples: int = 1, random_state: Any = 0, *, method: str = "auto"
    ) -> Floats:
        """Draw functions from the posterior, and evaluate them at these rows.

        The draws have the mean and the covariance that `predict` returns, so they leave out the
        noise. Exact draws take time that grows as the cube of the number of rows, and those from
        nearest neighbours in proportion to it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.
        n_samples : int, default=1
            How many functions to draw.
        random_state : int, RandomState, Generator or None, default=0
            The same number gives the same draws. None gives new ones each time.
        method : {"auto", "exact", "nearest"}, default="auto"
            "auto" is exact on up to `exact_draw_rows_` rows. On more it draws from nearest
            neighbours, if a check finds their covariance within 5% of the exact one, and otherwise
            exactly. "nearest" takes the best that they give, and needs an exact model of dense X.

        Returns
        -------
        ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
            The targets are drawn independently, unless they are correlated outputs.
        """
        count, rng = check.whole("n_samples", n_samples, 1), check.generator(random_state)
        check.choice("method", method, ("auto", "exact", "nearest"))
        with self._progress():
            draw = partial(draws, count=count, rng=rng, method=method)
            found = self._model.drawn(draw, self._query_table(X))
            found = self._model.family._mean(found)
        return np.ascontiguousarray(found[:, 0] if self._model.flat else found)

    @property
    def exact_draw_rows_(self) -> float:
        """The most rows at which `sample_y` is sure to draw exactly. It may be 0 or infinite."""
        with self._progress():
            return most_exact_rows(self._model)

    @property
    def amplitude_(self) -> Any:
        """The prior variance that multiplies the kernel, for each target."""
        return self._model.like_y(self._posterior.amplitude)[()]

    @property
    def family_(self) -> Family:
        """The family with all its parameters, as `KernelRidge` takes it."""
        return self._model.family

    @property
    def effects_(self) -> dict[str, tuple[Any, Any]]:
        """The estimate and the standard error of the intercept and of each fixed effect."""
        model, posterior = self._model, self._posterior
        with self._progress():
            found = effects_with_errors(model, posterior.has_intercept)
        return {name: (self._per_target(a), self._per_target(b)) for name, (a, b) in found.items()}

    @property
    def variance_components_(self) -> dict[str, Any]:
        """The variance that multiplies each of the kernel's terms, and that of the noise."""
        found = variance_components(self._model, estimated_kernel(self._model.kernel))
        return {name: self._per_target(variance) for name, variance in found.items()}

    def _per_target(self, values: Floats) -> Any:
        return float(values[0]) if self._model.flat else values

    def __dir__(self) -> list[str]:
        """scikit-learn's reads every attribute, and a notebook's display calls it."""
        costly = self._costly_attributes()
        return [name for name in object.__dir__(self) if name not in costly and hasattr(self, name)]

    def _costly_attributes(self) -> tuple[str, ...]:
        return "effects_", "log_likelihood_", "variance_components_"

    @property
    def error_bars_(self) -> str:
        """Either "exact", or "nearest" if some target's error bars come from the nearest rows."""
        posterior = self._posterior
        with self._progress():
            exact = all(map(posterior.has_exact_variance, set(posterior.alphas.tolist())))
        return "exact" if exact else "nearest"

    def _function_variance(self, table: Data, *, tight: bool) -> Floats:
        variance = self._model.unit_variance_of_readings(table, tight=tight)
        return variance * self._posterior.amplitude

    def _variance_given(self, table: Data, diagonal: Data) -> Floats:
        if not self._model.kernel.is_precomputed:
            raise ValueError("diagonal is only for kernel='precomputed'. Leave it out.")
        values = check.one_or_each(
            "diagonal", check.numbers("diagonal", diagonal), table.shape[0], "row"
        )
        with self._progress():
            return variance_given_diagonal(self._model, table, values)

    def _unit_covariance(self, table: Data, full: bool) -> Floats:
        with self._progress():
            return self._model.unit_covariance(table, full, tight=True)
