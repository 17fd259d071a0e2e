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
from .._runtime.types import Data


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

    def _query_table(self, X: Data) -> Data:
        """New rows for the model's methods, which read them only once."""
        table = self._matched(X)
        return self._fitted.read(table)

    def _matched(self, X: Data) -> Data:
        """X as a table that has the columns of the fit."""
        self._require_fitted()
        table = X if type(X) is np.ndarray else self._by_name(X)
        return table if type(table) is Records else match_features(self, table)

    def _by_name(self, X: Data) -> Data:
        names = self.__dict__.get("feature_names_in_")
        return by_name(X, None if names is None else names.tolist(), selects=self._selects_columns)
