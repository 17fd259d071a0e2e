"""Rows that are kept from a search, where there are so many that it does not miss them."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.columns import Encoded
from .._exact.posterior import ExactPosterior
from .._exact.routing import solve_exact
from .._intervals.held_out import HeldOutRows
from .._model.fitted import FittedModel
from .._model.posterior import FLAT_PRIOR
from .._runtime.types import Indices


@dataclass(frozen=True, eq=False)
class HeldBack:
    """The final model is fitted on these rows too, so they are predicted by one that is not."""

    rows: Indices
    units: Indices  # for each, its group or its cluster of twins

    def held_out(self, model: FittedModel) -> HeldOutRows:
        """Without variances, which may need a factor that the predictions do not."""
        rest, X = self._posterior_of_the_rest(model), model.encoded_rows[self.rows]
        own, columns = model.linked_rows.take(self.rows), model.kernel.columns
        assert rest.y is not None
        alphas = np.where(rest.alphas > FLAT_PRIOR, rest.alphas, 0)
        found = solve_exact(rest.kernel, rest.points, rest.y, rest.weights, alphas, rest.options)
        predictions = replace(model, expansion=found.expansion(rest.points)).predict(Encoded(X))
        return HeldOutRows(
            X,
            own.y,
            own.weights,
            predictions,
            np.zeros_like(predictions),
            rest.alphas,
            None if columns is None else columns.categorical,
            self.units,
        )

    def without_them(self, model: FittedModel) -> FittedModel:
        """For its error bars alone."""
        return replace(model, posterior=self._posterior_of_the_rest(model))

    def _posterior_of_the_rest(self, model: FittedModel) -> ExactPosterior:
        assert isinstance(model.posterior, ExactPosterior)
        weights = model.posterior.weights.copy()
        weights[self.rows] = 0
        return replace(model.posterior, weights=weights)
