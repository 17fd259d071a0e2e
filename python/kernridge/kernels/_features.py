"""Gathers and transforms a table's columns into the points that the core reads.

Each distance in the core reads a run of neighbouring coordinates, so the columns of each kernel in
an expression are laid side by side. This costs n·d once, against n²·d for the kernel itself.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._data.points import dense
from .._runtime.loader import core
from .._runtime.types import Floats, Indices, Points
from ._derived import Derived, Step


@dataclass(frozen=True)
class Output:
    """One output of a linear map."""

    map: int
    row: int


@dataclass(frozen=True, eq=False)
class LinearMap:
    inputs: Sequence[Any]
    matrix: Floats
    origin: Floats


@dataclass(eq=False)
class Features:
    """A feature is a column's position, a linear map's `Output`, or `Derived` from another."""

    columns: int
    # With `keeps_table` the table's own columns come first, and are not listed.
    keeps_table: bool
    listed: list[Any] = field(default_factory=list)
    maps: list[LinearMap] = field(default_factory=list)
    _first_place: dict[Any, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return self._start + len(self.listed)

    @property
    def _start(self) -> int:
        return self.columns * self.keeps_table

    @property
    def every(self) -> list[Any]:
        return [*range(self._start), *self.listed]

    @property
    def is_table(self) -> bool:
        """Whether the points are the table's rows, as they are."""
        return len(self) == self.columns and (
            self.keeps_table or self.listed == [*range(len(self))]
        )

    def place(self, group: Sequence[Any]) -> int:
        """Where these features stand side by side. They are added if they do not yet."""
        if self.keeps_table and isinstance(group, range):
            return group.start
        group = list(group)
        if self.keeps_table and type(first := group[0]) is int:
            run = range(first, first + len(group))
            if group == list(run):
                return first
        start = self._first_place.get(group[0], 0)
        if self.listed[start : start + len(group)] != group:
            start = len(self.listed)
            for offset, feature in enumerate(group):
                self._first_place.setdefault(feature, start + offset)
            self.listed += group
        return self._start + start

    def of(self, X: Points) -> Points:
        """The points of these rows of an encoded table."""
        return X if self._gatherer is None else self._gatherer(X)

    @cached_property
    def _gatherer(self) -> "_Gatherer | None":
        return None if self.is_table else _Gatherer(self.every, self)

    def gather(self, features: Sequence[Any], X: Points) -> Floats:
        return _Gatherer(features, self)(X)

    def centred(self, linear: LinearMap, X: Points) -> Floats:
        return self.gather(linear.inputs, X) - linear.origin

    def _inputs(self, X: Points) -> dict[Any, Floats]:
        """The values of all that some feature is derived from."""
        every = [*self.listed, *(own for linear in self.maps for own in linear.inputs)]
        inputs = list(dict.fromkeys(own for feature in every for own in _beneath(feature)))
        return dict(zip(inputs, self.gather(inputs, X).T, strict=True)) if inputs else {}

    def pull_back(self, X: Points, slopes: Floats) -> tuple[Floats, list[Floats]]:
        """The chain rule. From derivatives in each row's features, to those in its columns and,
        summed over the rows, in each map's matrix."""
        if self.is_table:
            return slopes, []
        by_column, inputs = np.zeros(X.shape), self._inputs(X)
        by_output = [np.zeros((len(slopes), len(linear.matrix))) for linear in self.maps]

        def send(features: Sequence[Any], derivatives: Iterable[Floats]) -> None:
            for feature, slope in zip(features, derivatives, strict=True):
                if isinstance(feature, Derived):
                    values = (inputs[own] for own in feature.inputs)
                    send(feature.inputs, [slope * each for each in feature.partials(*values)])
                elif isinstance(feature, Output):
                    by_output[feature.map][:, feature.row] += slope
                else:
                    by_column[:, feature] += np.nan_to_num(slope)

        send(self.every, slopes.T)
        by_matrix: list[Floats] = []
        for linear, pulled in reversed(list(zip(self.maps, by_output, strict=True))):
            by_matrix.insert(0, core.matmul(pulled.T, self.centred(linear, X)))
            send(linear.inputs, core.matmul(pulled, linear.matrix).T)
        return by_column, by_matrix

    def push_forward(self, X: Points, rows: Indices, moves: Floats) -> Floats:
        """From a move in the columns at each of these rows, to the move in its features."""
        if self.is_table:
            return moves
        inputs, moved = self._inputs(X), dict[int, Floats]()

        def move_of(feature: Any) -> Any:
            if isinstance(feature, Derived):
                values = (inputs[own] for own in feature.inputs)
                pairs = zip(feature.inputs, feature.partials(*values), strict=True)
                rates = ((own, np.broadcast_to(rate, X.shape[0])[rows]) for own, rate in pairs)
                return sum(np.nan_to_num(rate) * move_of(own) for own, rate in rates)
            if not isinstance(feature, Output):
                return moves[:, feature]
            if feature.map not in moved:
                linear = self.maps[feature.map]
                moved[feature.map] = core.matmul(moves_of(linear.inputs), linear.matrix.T)
            return moved[feature.map][:, feature.row]

        def moves_of(features: Sequence[Any]) -> Floats:
            return np.column_stack([move_of(feature) for feature in features])

        return moves_of(self.every)

    def readers(self, feature: Any, reader: Derived | None = None) -> list[tuple[int, Any]]:
        """The table's columns beneath a feature, each with what reads it first, or None."""
        if isinstance(feature, Derived):
            return [pair for own in feature.inputs for pair in self.readers(own, feature)]
        if isinstance(feature, Output):
            return [pair for own in self.maps[feature.map].inputs for pair in self.readers(own)]
        return [(feature, reader)]


def _beneath(feature: Any) -> list[Any]:
    inputs = feature.inputs if isinstance(feature, Derived) else []
    return [*inputs, *(deeper for own in inputs for deeper in _beneath(own))]


class _Gatherer:
    """Gives some features in one call of the core. That starts from the table's columns, and from
    what it cannot work out itself: a map's outputs, and columns that are derived in Python."""

    def __init__(self, features: Sequence[Any], of: Features) -> None:
        columns, sources, fields = dict[int, int](), dict[Any, int](), []
        for feature in features:
            root, steps = _chain(feature)
            if isinstance(root, Output):
                place = sources.setdefault(of.maps[root.map], 1 + len(sources)), root.row
            elif isinstance(root, Derived):
                place = sources.setdefault(root, 1 + len(sources)), 0
            else:
                place = 0, columns.setdefault(root, len(columns))
            fields.append((*place, steps))
        self._columns, self._derivation = np.array([*columns], np.intp), core.Derivation(fields)
        self._sources = [(source, _Gatherer(source.inputs, of)) for source in sources]

    def __call__(self, X: Points) -> Floats:
        read = X.take(self._columns, 1) if type(X) is np.ndarray else dense(X[:, self._columns])
        matrices = [np.asarray(read, float)]
        for source, inputs in self._sources:
            if isinstance(source, LinearMap):
                matrices.append(core.matmul(inputs(X) - source.origin, source.matrix.T))
            else:
                matrices.append(np.array(source.values(*inputs(X).T), float)[:, None])
        return core.derive(self._derivation, matrices)


def _chain(feature: Any) -> tuple[Any, list[Step]]:
    """What the core starts from, and the steps that it takes from there."""
    if not isinstance(feature, Derived) or type(feature).values is not Derived.values:
        return feature, []
    root, steps = _chain(feature.column)
    return root, [*steps, feature.step]
