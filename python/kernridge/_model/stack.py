"""Several outputs as one model of a long table, which has a row for each value of Y.

That table has three more columns: the output, the row of Y, and the size of the row's noise. A term
on the last two is noise that a row's outputs share, and it is what fills a gap from its own row.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data.columns import Column, Columns, Encoded
from .._data.points import dense
from .._data.rows import Rows
from .._runtime.types import Data, Floats, Indices
from ..kernels import Linear
from ..kernels._settled import SettledKernel
from .fitted import FittedModel

OUTPUT, ROW, NOISE = -3, -2, -1


def long_columns(columns: Columns, names: list[Any], rows: int) -> Columns:
    output = Column("(output)", "category", tuple(names))
    row = Column("(row)", "category", tuple(range(rows)))
    return Columns((*columns.items, output, row, Column("(noise)", "number")))


def long_rows(wide: Rows) -> tuple[Rows, Indices, Indices]:
    """For the values that are known and have weight. Also the row and the output of each."""
    rows, outputs = np.nonzero(~np.isnan(wide.y) & (wide.weights[:, None] > 0))
    X = np.column_stack([dense(wide.X)[rows], outputs, rows, wide.weights[rows] ** -0.5])
    return Rows(X, wide.y[rows, outputs, None], wide.weights[rows]), rows, outputs


def _keys(X: Floats) -> Any:
    """Equal for equal rows, and sortable."""
    same = np.ascontiguousarray(np.where(np.isnan(X), np.nan, X + 0.0))
    return same.view(np.dtype((np.void, 8 * X.shape[1])))[:, 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class StackedModel(FittedModel):
    """Its fields are those of the long table's model, and its methods take the user's table."""

    origin: Floats  # for each output: y is this, plus its unit times what was fitted
    units: Floats

    @classmethod
    def of(cls, long: FittedModel, origin: Floats, units: Floats) -> "StackedModel":
        held = {own.name: getattr(long, own.name) for own in fields(FittedModel)}
        return cls(**held, origin=origin, units=units)

    @cached_property
    def long(self) -> FittedModel:
        return FittedModel(**{own.name: getattr(self, own.name) for own in fields(FittedModel)})

    @cached_property
    def targets(self) -> int:
        return len(self.units)

    @property
    def names(self) -> list[Any]:
        assert self.kernel.columns
        return [*self.kernel.columns.items[OUTPUT].levels]

    @cached_property
    def reader(self) -> SettledKernel:
        assert self.kernel.columns
        columns = Columns(self.kernel.columns.items[:OUTPUT])
        return SettledKernel(Linear(), len(columns), columns)

    @cached_property
    def _own_rows(self) -> tuple[Any, Floats, Any]:
        """The sorted keys of the training rows; the row and noise of each; and which outputs it
        lacks. Of several rows with one X, a new row cannot be told to be either."""
        X = dense(self.encoded_rows)
        _, firsts, rows = np.unique(X[:, ROW], return_index=True, return_inverse=True)
        lacks = np.ones((len(firsts), self.targets), bool)
        lacks[rows, X[:, OUTPUT].astype(np.intp)] = False
        keys, places, counts = np.unique(_keys(X[firsts, :OUTPUT]), True, False, True)
        return keys, X[firsts[places], ROW:], lacks[places] & (counts == 1)[:, None]

    def _long_tables(self, table: Data, noise: float = 0.0) -> list[Encoded]:
        """One for each output. A gap in a training row keeps that row, and any other has this much
        of the shared noise."""
        X, (keys, known, lacks) = dense(self.reader.encode("X", table)), self._own_rows
        places = np.minimum(np.searchsorted(keys, own := _keys(X)), len(keys) - 1)
        is_gap = lacks[places] & (keys[places] == own)[:, None]
        tables = []
        for output in range(self.targets):
            added = np.where(is_gap[:, [output]], known[places], [-1, noise])
            tables.append(Encoded(np.column_stack([X, np.full(len(X), output), added])))
        return tables

    def _each(self, read: Callable[[Data], Floats], table: Data, noise: float = 0.0) -> Floats:
        return np.concatenate([read(own) for own in self._long_tables(table, noise)], axis=-1)

    def of_each_target(
        self, read: Callable[[FittedModel, Data], Floats], table: Data, *, power: int = 1
    ) -> Floats:
        return self._each(lambda own: read(self.long, own), table) * self.units**power

    def drawn(self, draw: Callable[[FittedModel, Data], Floats], table: Data) -> Floats:
        """All outputs together, so that the draws have their correlations."""
        every = np.stack([own.matrix for own in self._long_tables(table)], axis=1)
        found = draw(self.long, Encoded(every.reshape(-1, self.kernel.width)))
        found = found.reshape(len(every), self.targets, -1)
        return self.origin[:, None] + self.units[:, None] * found

    def predict(self, table: Data, dtype: type = np.float64) -> Any:
        return (self.origin + self.of_each_target(FittedModel.predict, table)).astype(dtype)

    def gradient(self, table: Data) -> Floats:
        return self.of_each_target(FittedModel.gradient, table)[:, :OUTPUT]

    def terms(self, table: Data) -> Floats:
        return replace(self, effects=None).of_each_target(FittedModel.terms, table)

    def contributions(self, table: Data) -> Floats:
        return self.of_each_target(FittedModel.contributions, table)

    @property
    def intercept(self) -> Floats:
        means = self.effects.coefficients[:, 0] if self.effects else 0
        return np.asarray(self.origin + self.units * means)

    def unit_covariance(
        self, table: Data, full: bool, *, with_gaps: bool = True, tight: bool = False
    ) -> Floats:
        def covariance(own: Data) -> Floats:
            return self.long.unit_covariance(own, full, with_gaps=with_gaps, tight=tight)

        return self._each(covariance, table) * self.units**2

    def unit_variance_of_readings(self, table: Data, *, tight: bool) -> Floats:
        def variance(own: Data) -> Floats:
            return self.long.unit_covariance(own, False, with_gaps=False, tight=tight)

        return (
            self._each(variance, table, float(np.median(self._own_rows[1][:, 1]))) * self.units**2
        )

    def variance_of_gaps(self, table: Data) -> Floats:
        return self.of_each_target(FittedModel.variance_of_gaps, table, power=2)
