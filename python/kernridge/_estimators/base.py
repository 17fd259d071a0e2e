"""What every estimator does around its own mathematics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._data import parameters as check
from .._data.points import values_per_row
from .._data.validation import as_points, match_features, take_rows
from .._model.expansion import Expansion
from .._runtime.memory import BLOCK_BYTES, row_slices
from .._runtime.progress import Progress, track
from .._runtime.types import Data, Floats, Points
from ..kernels._settled import Kernel, require_finite


class KernelEstimator(BaseEstimator):  # type: ignore[misc]
    _kernel: Kernel
    _expansion: Expansion
    n_features_in_: int

    def __sklearn_is_fitted__(self) -> bool:
        return "_kernel" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        name = self.kernel if isinstance(self.kernel, str) else None
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = name == "precomputed"
        tags.input_tags.positive_only = name in ("chi2", "additive_chi2")
        return tags

    @contextmanager
    def _fitting(self, *, afresh: bool = True) -> Iterator[None]:
        """Shows progress, and puts the estimator back as it was if the fit fails."""
        before = self.__dict__.copy()
        try:
            if afresh:
                for name in before:
                    if name.endswith("_") and not name.startswith("_"):
                        del self.__dict__[name]
            with Progress(check.verbosity(self.verbose)):
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def _verbosity_after_fit(self) -> bool | None:
        """verbose=True is for fitting: a bar for every quick prediction would be noise."""
        return None if self.verbose is None or self.verbose else False

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _query_table(self, X: Data) -> Data:
        self._require_fitted()
        return match_features(self, X)

    def _query_points(self, table: Data) -> Points:
        points = as_points("X", table)
        self._kernel.check_domain("X", points)
        return points

    def _stays_sparse(self) -> bool:
        """Whether sparse queries are used as they are, and not made dense a block at a time."""
        return self._expansion.primal is not None or sparse.issparse(self._expansion.points)

    def _values(self, X: Points) -> Floats:
        return self._expansion.values(self._kernel, X)

    def _map_rows(
        self,
        table: Data,
        function: Callable[[Points], Floats],
        width: int,
        *,
        scratch: int = 0,
        dtype: type = np.float64,
    ) -> Any:
        """Applies `function`, which gives `width` values a row and holds `scratch` more, to blocks
        of rows, so that memory does not grow with their number."""
        rows, features = table.shape
        with Progress(self._verbosity_after_fit()):
            if 8 * rows * (features + width + scratch) <= BLOCK_BYTES:
                return _narrowed(function(self._query_points(table)), dtype)
            stored = values_per_row(table) if self._stays_sparse() else features
            result: Any = np.empty((rows, width), dtype)
            least = 384 if scratch else 1
            for part in track(row_slices(rows, stored + width + scratch, least), "predicting"):
                result[part] = _narrowed(
                    function(self._query_points(take_rows(table, part))), dtype
                )
            return result


def _narrowed(values: Floats, dtype: type) -> Any:
    if dtype is np.float64:
        return require_finite(values)
    with np.errstate(over="ignore"):
        narrow: Any = values.astype(dtype)
    require_finite(narrow.astype(np.float64))
    return narrow
