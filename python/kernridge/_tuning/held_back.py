"""Rows that are kept from a search, where there are so many that it does not miss them."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.columns import Encoded
from .._exact.posterior import ExactPosterior
from .._exact.routing import solve_exact
from .._intervals.held_out import HeldOutRows
from .._model.fitted import FittedModel
from .._model.posterior import FLAT_PRIOR
from .._runtime.types import Data, Floats, Indices, Mask, Points
from .rows import TuningRows

# Up to this many distinct rows, the search is repeated instead.
MANY_ROWS = 3750
# A thousand residuals fix a 95% interval's coverage to within a point. With many more rows, a
# tenth of them show more of how the spread varies.
_USUAL_COUNT, _SHARE, _LARGEST_SHARE, _LARGEST_COUNT = 1000, 0.1, 0.2, 3000
# With fewer groups than this to spare, each group is left out of a sample in turn.
_FEWEST_GROUPS = 100


def rows_to_hold_back(rows: TuningRows) -> Mask:
    """Whole groups, or none at all if the rows are few or the user has said how to split them."""
    count = len(rows)
    if count <= MANY_ROWS or rows.splits is not None:
        return np.zeros(count, bool)
    wanted = min(np.clip(_SHARE * count, _USUAL_COUNT, _LARGEST_COUNT), _LARGEST_SHARE * count)
    units = rows.ids if rows.groups is None else rows.groups
    labels, sizes = np.unique(units, return_counts=True)
    order = np.random.default_rng(0).permutation(len(labels))
    chosen = labels[order[np.cumsum(sizes[order]) <= wanted]]
    return np.isin(units, chosen if len(chosen) >= _FEWEST_GROUPS else [])


@dataclass(frozen=True, eq=False)
class HeldBack:
    """The final model is fitted on these rows too, so they are predicted by one that is not."""

    rows: Indices
    units: Indices  # for each, its group or its cluster of twins

    def held_out(self, model: FittedModel) -> HeldOutRows:
        """Without variances, which may need a factor that the predictions do not."""
        rest, (X, table) = self._posterior_of_the_rest(model), self._read(model)
        whole, columns = model.posterior, model.kernel.columns
        assert isinstance(whole, ExactPosterior)
        assert rest.y is not None
        alphas = np.where(rest.alphas > FLAT_PRIOR, rest.alphas, 0)
        found = solve_exact(rest.kernel, rest.points, rest.y, rest.weights, alphas, rest.options)
        predictions = replace(model, expansion=found.expansion(rest.points)).predict(table)
        return HeldOutRows(
            X,
            rest.y[self.rows],
            whole.weights[self.rows],
            predictions,
            np.zeros_like(predictions),
            rest.alphas,
            None if columns is None else columns.categorical,
            self.units,
        )

    def unit_variance(self, model: FittedModel) -> Floats:
        rest = replace(model, posterior=self._posterior_of_the_rest(model))
        return rest.unit_covariance(self._read(model)[1], False)

    def _posterior_of_the_rest(self, model: FittedModel) -> ExactPosterior:
        assert isinstance(model.posterior, ExactPosterior)
        weights = model.posterior.weights.copy()
        weights[self.rows] = 0
        return replace(model.posterior, weights=weights)

    def _read(self, model: FittedModel) -> tuple[Points, Data]:
        """The rows, and the same in the place of a table."""
        X = (model.expansion.points if model.rows is None else model.rows)[self.rows]
        return X, Encoded(X)
