"""Where a new observation will fall: intervals and quantiles."""

from typing import Any

import numpy as np

from .._data import parameters as check
from .._data.frames import is_frame, is_lazy, take_rows
from .._data.points import dense
from .._data.validation import as_weights, weight_table
from .._intervals.gaussian import GaussianErrors
from .._intervals.held_out import ErrorModel, Predicted
from .._intervals.missing import offsets_with_gaps
from .._intervals.parametric import family_quantiles
from .._runtime.memory import row_slices
from .._runtime.types import Data, Floats
from .bayesian import BayesianRegressor
from .lazy import require_one_number


class IntervalRegressor(BayesianRegressor):
    def predict_interval(
        self,
        X: Data,
        level: float = 0.95,
        sample_weight: Data = None,
        *,
        exposure: Data = None,
        diagonal: Data = None,
    ) -> tuple[Floats, Floats]:
        """An interval for a new observation at each row, noise included.

        As many observations should fall below it as above. It is calibrated on held-out rows if
        the estimator tunes itself, and is the model's own for `KernelRidge` and for counts. It
        keeps to the family's range.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.
        level : float, default=0.95
            The share of new observations that should fall inside.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The precision of each new observation, in the units of the weights given to `fit`.
            None is a row like those given, or for a Gaussian interval a weight of 1.
        exposure, diagonal
            As in `predict`.

        Returns
        -------
        lower, upper : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The ends of the interval.
        """
        check.level(level)
        if is_lazy(X):
            self._prepare_partitions(sample_weight)
            return self._lazily(
                X,
                "predict_interval",
                2,
                level=level,
                sample_weight=sample_weight,
                exposure=exposure,
                diagonal=diagonal,
            )
        ends = self._quantiles(
            X, np.array([1 - level, 1 + level]) / 2, sample_weight, exposure, diagonal
        )
        return ends[:, 0].copy(), ends[:, 1].copy()

    def predict_quantiles(
        self,
        X: Data,
        quantiles: Any,
        sample_weight: Data = None,
        *,
        exposure: Data = None,
        diagonal: Data = None,
    ) -> Any:
        """Quantiles of a new observation at each row, noise included. They never cross.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows.
        quantiles : float or array-like of shape (n_quantiles,)
            Each is the share of new observations that should fall below, between 0 and 1.
        sample_weight : float or array-like of shape (n_rows,), default=None
            As in `predict_interval`.
        exposure, diagonal
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles) or (n_rows, n_quantiles, n_targets)
            Without the second axis if `quantiles` is a number. A Dask frame gives a frame whose
            columns are the targets of the first quantile, then those of the second, and so on.
        """
        shares = check.numbers("quantiles", quantiles, strict=True)
        if shares.max() >= 1:
            raise ValueError(
                f"quantiles must be between 0 and 1, such as [0.1, 0.9], not {quantiles!r}."
            )
        if not is_lazy(X):
            found = self._quantiles(X, shares, sample_weight, exposure, diagonal)
            return found if np.ndim(quantiles) else found[:, 0]
        self._prepare_partitions(sample_weight)
        require_one_number("exposure", exposure)
        arguments = {"quantiles": quantiles, "sample_weight": sample_weight, "exposure": exposure}
        if not np.ndim(quantiles):
            return self._lazily(X, "predict_quantiles", 1, **arguments)[0]
        from .._dask.prediction import map_lazily

        model = self._model
        arguments |= {"quantiles": shares}
        trailing, dtype = (len(shares) * model.targets,), model.output_dtype(X)
        (found,) = map_lazily(self, X, "_quantiles_side_by_side", arguments, 1, trailing, dtype)
        if model.flat or is_frame(found):
            return found
        return np.stack([found[:, t :: model.targets] for t in range(model.targets)], axis=-1)

    def _errors(self) -> ErrorModel | None:
        """How new observations scatter about the function, or None to ask the family."""
        if self._model.family._is_iterated:
            return None
        return GaussianErrors(self._posterior.amplitude * self._posterior.alphas)

    def _quantiles(
        self, X: Data, shares: Floats, sample_weight: Data, exposure: Data, diagonal: Data = None
    ) -> Any:
        model, features = self._model, self.n_features_in_
        with self._progress():
            # In this order, a factor that calibration needs is freed before the model's is made.
            errors = self._errors()
        used = np.zeros(features, bool) if errors is None else errors.columns(features)
        table = self._query_table(X, used)
        count = table.shape[0]
        weights = None if sample_weight is None else as_weights(weight_table(sample_weight, count))
        if weights is not None and not weights.all():
            raise ValueError(
                "sample_weight must be above zero: a row of no precision could lie anywhere."
            )
        found = np.empty((count, len(shares), model.targets), model.output_dtype(table))
        tight, reads_columns = (
            errors is None or isinstance(errors, GaussianErrors),
            bool(used.any()),
        )
        with self._progress():
            if diagonal is None or not tight:
                variance = self._function_variance(table, tight=tight)
            else:
                variance = self._variance_given(table, diagonal)
            predictions, of_gaps = self._eta(table, exposure), model.variance_of_gaps(table)
            if errors is None:
                found[:] = family_quantiles(
                    model.family, predictions, variance + of_gaps, weights, shares
                )
                return model.like_y(found)
            # Curves hold some twenty values for each row.
            for block in row_slices(
                count, (2 * features if reads_columns else 0) + 4 * found[0].size + 50
            ):
                own = take_rows(table, block)
                encoded = (
                    dense(model.encode(own, used)) if reads_columns else np.empty((own.shape[0], 0))
                )
                known = None if weights is None else weights[block]
                rows = Predicted(encoded, predictions[block], variance[block], known)
                offsets = offsets_with_gaps(errors, rows, shares, of_gaps[block])
                found[block] = model.family._unlinked(predictions[block, None] + offsets)
        return model.like_y(found)

    def _quantiles_side_by_side(
        self, X: Data, quantiles: Floats, sample_weight: Data, exposure: Data
    ) -> Any:
        found = self._quantiles(X, quantiles, sample_weight, exposure)
        return found.reshape(len(found), -1)

    def _prepare_partitions(self, sample_weight: Data) -> None:
        require_one_number("sample_weight", sample_weight)
        with self._progress():
            self._errors()  # calibrates here, once, and not on each worker
