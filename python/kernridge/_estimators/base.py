"""What every estimator does around its own mathematics."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._data import parameters as check
from .._data.records import Records, by_name
from .._data.validation import match_features
from .._model.fitted import FittedModel
from .._runtime.progress import Progress
from .._runtime.types import Data, Mask


class KernelEstimator(BaseEstimator):  # type: ignore[misc]
    _fitted: FittedModel
    n_features_in_: int
    _integer_labels: list[int] | None = None  # of the columns at fit, unless they are positions
    # Whether new rows may have their columns in any order, and others beside them. An estimator
    # that stands in for one of scikit-learn's keeps its rule.
    _selects_columns: ClassVar[bool] = False

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in self.__dict__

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

    def _progress(self) -> Progress:
        """For work after the fit. verbose=True is for fitting: a bar for every quick prediction
        would be noise."""
        return Progress(None if self.verbose is None or self.verbose else False)

    @property
    def _model(self) -> FittedModel:
        self._require_fitted()
        return self._fitted

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _query_table(self, X: Data, also: Mask | None = None) -> Data:
        """New rows, read once for all of the model's methods. Beside the columns that it uses,
        the caller may need `also` these."""
        table = self._matched(X, also)
        return self._fitted.read(table, also)

    def _matched(self, X: Data, also: Mask | None = None) -> Data:
        """X as a table that has the columns of the fit."""
        self._require_fitted()
        table = X if type(X) is np.ndarray else self._by_name(X, also)
        return table if type(table) is Records else match_features(self, table)

    def _by_name(self, X: Data, also: Mask | None = None) -> Data:
        names = self.__dict__.get("feature_names_in_")
        optional = (lambda: self._optional_columns(also)) if self._selects_columns else None
        return by_name(X, None if names is None else names.tolist(), optional)

    def _optional_columns(self, also: Mask | None) -> set[str | None]:
        """Text that nothing reads, such as an id. A number that one search drops may serve the
        next, so a service must always send it."""
        model = self._fitted
        columns, used = model.reader.columns, model.used | (also is not None and also)
        pairs = zip(columns.items if columns else (), used, strict=False)
        return {own.name for own, is_used in pairs if own.kind == "category" and not is_used}
