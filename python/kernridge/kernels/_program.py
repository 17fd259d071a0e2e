"""Writes an expression in the core's terms, and reads its derivatives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import parameters as check
from .._data.columns import Columns
from .._runtime.loader import core
from .._runtime.types import Floats
from ._derived import Derived, Level, Scored, has_joint, parts_of, per_part
from ._features import Features, LinearMap, Output


@dataclass(frozen=True)
class Derivatives:
    """Of one weighted sum of the kernel matrix's entries, or of one for each row. The rows are
    then the first axis of each metric's and each map's array, and of each node's value."""

    by_log_gamma: Floats  # these three have one value for each node
    by_coef0: Floats
    by_log_shape: Floats
    by_log_scale: list[Floats]  # and these two an array for each metric
    by_log_period: list[Floats]
    by_map: list[Floats]  # with its entries along one axis


# Picks out the derivative in one parameter, on the scale of theta.
Slope = Callable[[Derivatives], Any]
Node = tuple[str, int, float, float, float, float]


class Program:
    """Kernels add their metrics and nodes to it, operands first."""

    def __init__(self, features: Features, columns: Columns | None, share: bool) -> None:
        """With `share`, equal distances are computed once. Their scales' derivatives would then be
        summed, so a program for derivatives shares only distances that have no scales."""
        self.features, self._share = features, share
        self._scope: Sequence[Any] = range(features.columns)
        self._columns = columns.items if columns else ()
        named = (pair for pair in enumerate(self._columns) if pair[1].name is not None)
        self._positions: dict[Any, int] = {column.name: place for place, column in named}
        self.metrics: list[tuple[str, int, int, Floats | None, Floats | None]] = []
        self.nodes: list[Node] = []
        self.in_python: list[tuple[Any, slice]] = []  # each such kernel, and the features it reads
        self.slopes: list[Slope] = []
        self.runs: list[Any] = []  # the features that each free parameter's kernel reads
        self._last_run = slice(0)
        self.shares_scales = False
        self._known: dict[Any, int] = {}

    def add(self, kernel: Any) -> None:
        if kernel._in_python:
            self.node("python", len(self.in_python))
            self.in_python.append((kernel, self._place(self.resolve(kernel.columns))))
            self.runs += kernel._runs(np.arange(self._last_run.start, self._last_run.stop))
            return
        slopes, free = kernel._emit(self), kernel._free()
        self.slopes += [slopes[parameter.name] for parameter in free]
        self.runs += [self._last_run] * len(free)

    def add_mapped(self, kernel: Any, columns: Any, matrix: Any, origin: Any) -> int:
        inputs, matrix = self.resolve(columns), np.ascontiguousarray(matrix, float)
        if matrix.shape[1] != len(inputs):
            raise ValueError(
                f"The matrix of Mapped has {matrix.shape[1]} columns, but is given {len(inputs)}."
            )
        origin = np.zeros(len(inputs)) if origin is None else np.asarray(origin, float)
        index = len(self.features.maps)
        self.features.maps.append(LinearMap(inputs, matrix, origin))
        outer = self._scope, self._positions
        self._scope, self._positions = [Output(index, row) for row in range(len(matrix))], {}
        self.add(kernel)
        self._scope, self._positions = outer
        return index

    def resolve(self, columns: list[Any] | None) -> Sequence[Any]:
        if columns is None:
            return self._scope
        return [self._feature(part) for column in columns for part in parts_of(column)]

    def _feature(self, column: Any) -> Any:
        if isinstance(column, Derived):
            inner, *others = map(self._feature, column.inputs)
            if isinstance(column, Scored) and type(inner) is int and self._columns:
                own = self._columns[inner]
                column = column.on_codes(own.levels) if own.kind == "category" else column
            return column.of(inner, *others)
        if column in self._positions:
            return self._scope[self._positions[column]]
        if isinstance(column, int) and -len(self._scope) <= column < len(self._scope):
            return self._scope[column]
        known = list(self._positions) or f"{len(self._scope)} columns without names"
        raise ValueError(f"The kernel reads the column {column!r}, but it is given {known}.")

    def _place(self, group: Sequence[Any]) -> slice:
        first = self.features.place(group)
        self._last_run = slice(first, first + len(group))
        return self._last_run

    def metric(
        self,
        kind: str,
        columns: list[Any] | None,
        scales: tuple[str, Floats] | None = None,
        periods: Floats | None = None,
    ) -> int:
        """`scales` has the name of the argument that they come from."""
        group = self.resolve(columns)
        if kind in ("mismatch", "periodic", "chi2") and has_joint(columns):
            raise ValueError(
                "Categorical, Periodic and the chi2 kernels have no meaning on a Sphere. Read it "
                "with a kernel of a distance, such as Matern."
            )
        if scales is not None:
            scales = scales[0], per_part(*scales, columns)
        if kind == "mismatch":
            group = [Level(0).of(feature) for feature in group]
        first, count = self._place(group).start, len(group)
        each = None if scales is None else check.one_or_each(*scales, count, "feature")
        if periods is not None:
            periods = check.one_or_each("period", periods, count, "feature")
        key = kind, first, count, *(None if a is None else a.tobytes() for a in (each, periods))
        if key in self._known and (self._share or each is None):
            self.shares_scales |= each is not None
        else:
            self._known[key] = len(self.metrics)
            self.metrics.append((kind, first, count, each, periods))
        return self._known[key]

    def node(
        self,
        operation: str,
        argument: int = 0,
        gamma: float = 1.0,
        degree: float = 3.0,
        coef0: float = 1.0,
        shape: float = 1.0,
    ) -> int:
        self.nodes.append((operation, argument, gamma, degree, coef0, shape))
        return len(self.nodes) - 1

    def native(self, nodes: list[Node] | None = None) -> "core.Kernel":
        """All of it, or the part that these nodes make."""
        width = len(self.features)
        metrics = [
            (kind, first, -1 if count == width else count, scales, periods)
            for kind, first, count, scales, periods in self.metrics
        ]
        if nodes is None:
            return core.Kernel(metrics, self.nodes)
        read: dict[int, int] = {}
        renumbered = [
            node
            if node[0] in ("constant", "sum", "product")
            else (node[0], read.setdefault(node[1], len(read)), *node[2:])
            for node in nodes
        ]
        return core.Kernel([metrics[index] for index in read], renumbered)
