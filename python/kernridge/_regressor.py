"""Prediction, which every regressor here does as Σ cᵢ k(xᵢ, x) + b."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin

from ._base import KernelEstimator
from ._kernels import Kernel
from ._types import Data, Floats, Points
from ._validation import is_float32


@dataclass(frozen=True, eq=False)
class Expansion:
    """A fitted function."""

    points: Points
    dual: Floats  # points × targets
    intercept: Floats  # one for each target
    primal: Floats | None = None  # features × targets, for the linear kernel

    def values(self, kernel: Kernel, X: Points) -> Floats:
        if self.primal is None:
            values = kernel.product(X, self.points, self.dual)
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.ascontiguousarray(X @ self.primal)
        values += self.intercept
        return values


class KernelRegressor(RegressorMixin, KernelEstimator):  # type: ignore[misc]
    _expansion: Expansion
    _flat: bool  # y was one-dimensional
    _float32: bool  # X and y were both float32

    def _stays_sparse(self) -> bool:
        return self._expansion.primal is not None or sparse.issparse(self._expansion.points)

    def _like_y(self, values: Any) -> Any:
        """Drops the last axis, that of the targets, if y had none."""
        return values[..., 0] if self._flat else values

    def _values(self, X: Points) -> Floats:
        return self._expansion.values(self._kernel, X)

    def _predict(self, X: Data) -> Any:
        table = self._query_table(X)
        dtype = np.float32 if self._float32 and is_float32(table) else np.float64
        targets = len(self._expansion.intercept)
        return self._like_y(self._map_rows(table, self._values, targets, dtype=dtype))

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
