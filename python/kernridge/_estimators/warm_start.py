"""Whether a search may go on from the kernel that the last one chose."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import parameters as check
from .._data.columns import Columns
from .._search.results import as_start
from .._search.trials import Start
from ..families import Family

# A warm start lasts until the rows have grown or shrunk by this factor.
_GROWTH = 1.5


@dataclass(frozen=True)
class EarlierSearch:
    best: Start
    family: Family
    layout: list[Any]
    rows: int  # how many there were when the whole search last ran

    def suits(self, layout: list[Any], rows: int) -> bool:
        return layout == self.layout and self.rows / _GROWTH <= rows <= self.rows * _GROWTH


def layout_of(model: Any, columns: Columns | None, targets: int) -> list[Any]:
    """The names and kinds of the columns, and the number of targets."""
    kinds = [own.kind for own in columns.items] if columns else ["number"] * model.n_features_in_
    return [list(getattr(model, "feature_names_in_", [])), model._integer_labels, kinds, targets]


def earlier_search(estimator: Any) -> EarlierSearch | None:
    if not (check.flag("warm_start", estimator.warm_start) and estimator.__sklearn_is_fitted__()):
        return None
    kernel, targets = estimator._fitted.kernel, estimator._fitted.targets
    best = as_start(kernel, np.atleast_1d(estimator.alpha_), estimator.kernel is not None)
    return EarlierSearch(
        best,
        estimator.family_,
        layout_of(estimator, kernel.columns, targets),
        estimator._searched_rows,
    )
