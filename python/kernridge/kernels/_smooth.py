"""A kernel between any values and slopes of its function."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._runtime.loader import core
from .._runtime.types import Floats, Indices, Mask
from ._program import Node, Program


class Reader(NamedTuple):
    """A metric that may read other coordinates of its second point than of its first."""

    kind: str
    left: Indices
    right: Indices
    scales: Floats | None
    periods: Floats | None


@dataclass(eq=False)
class Unfolded:
    """A tree of built-in nodes, in which each `Symmetric` has been written out as its sum."""

    metrics: list[Reader] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    @classmethod
    def of(cls, program: Program, dimension: int) -> "Unfolded":
        whole, every = cls(), np.arange(dimension)
        for kind, first, count, scales, periods in program.metrics:
            own = every[first : None if count == len(program.features) else first + count]
            whole.metrics.append(Reader(kind, own, own, scales, periods))
        for node in program.nodes:
            if node[0] == "python":
                kernel, run = program.in_python[node[1]]
                whole.append(kernel._unfolded(len(every[run])), every[run], every[run])
            else:
                whole.nodes.append(node)
        return whole

    def append(self, part: "Unfolded", left: Indices, right: Indices) -> None:
        """One more operand, on these coordinates of the two points."""
        first = len(self.metrics)
        self.metrics += [m._replace(left=left[m.left], right=right[m.right]) for m in part.metrics]
        self.nodes += [
            node
            if node[0] in ("constant", "sum", "product")
            else (node[0], first + node[1], *node[2:])
            for node in part.nodes
        ]

    def node(self, operation: str, operands: int = 0, value: float = 1.0) -> None:
        self.nodes.append((operation, operands, value, 3.0, 1.0, 1.0))


@dataclass(frozen=True, eq=False)
class Functionals:
    """Quantities that are each weights·(f, ∇f) at one of the points."""

    points: Floats
    weights: Floats  # quantities × (1 + coordinates)
    owners: Indices  # each one's point

    @classmethod
    def of_values(cls, points: Floats) -> "Functionals":
        weights = np.zeros((len(points), 1 + points.shape[1]))
        weights[:, 0] = 1
        return cls.one_each(points, weights)

    @classmethod
    def one_each(cls, points: Floats, weights: Floats) -> "Functionals":
        return cls(points, weights, np.arange(len(points)))

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, chosen: Indices | slice) -> "Functionals":
        return replace(self, weights=self.weights[chosen], owners=self.owners[chosen].copy())

    @cached_property
    def parts(self) -> tuple[Floats, Floats, Indices]:
        """As the core takes them."""
        return np.ascontiguousarray(self.points, float), self.weights, self.owners

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        width = self.weights.shape[1]
        rows, places = np.nonzero(self.weights)
        entries = self.weights[rows, places], (rows, self.owners[rows] * width + places)
        return sparse.csr_array(entries, shape=(len(self), len(self.points) * width))

    def combined(self, coefficients: Floats) -> "Functionals":
        """Their sum with these coefficients, as one quantity at each point."""
        weights = self._matrix.T @ coefficients
        return Functionals.one_each(self.points, weights.reshape(len(self.points), -1))

    def of_function(self, values_and_gradients: Floats) -> Floats:
        """What they are for a function that has these at the points."""
        return np.asarray(self._matrix @ values_and_gradients.ravel())


class Smooth:
    def __init__(self, kernel: Unfolded, dimension: int) -> None:
        metrics, left, right = [], list[int](), list[int]()
        for own in kernel.metrics:
            metrics.append((own.kind, len(left), len(own.left), own.scales, own.periods))
            left, right = left + own.left.tolist(), right + own.right.tolist()
        tree = core.Kernel(metrics, kernel.nodes)
        self.is_definite = tree.is_definite
        self.native = core.SmoothKernel(tree, left, right, dimension)
        # The coordinates along which its functions have no slope.
        self.rough: Mask = np.zeros(dimension, bool)
        for operation, metric, gamma, *_ in kernel.nodes:
            if operation in ("matern12", "exponential") and gamma > 0:
                own = kernel.metrics[metric]
                if operation == "matern12" or own.kind == "manhattan":
                    read = ... if own.scales is None else own.scales > 0
                    self.rough[own.left[read]] = self.rough[own.right[read]] = True

    def matrix(self, rows: Functionals, cols: Functionals) -> Floats:
        return self.native.matrix(rows.parts, cols.parts)

    def pairs(self, rows: Functionals, cols: Functionals) -> Floats:
        return self.native.pairs(rows.parts, cols.parts)

    def sum_at(self, points: Floats, terms: Functionals, with_gradient: bool) -> Floats:
        """Σ cov(f(x), term) at each point, and then its gradient."""
        return self.native.sum_at(np.ascontiguousarray(points, float), terms.parts, with_gradient)

    def product(self, every: Functionals, columns: Floats) -> Floats:
        """matrix(every, every) @ columns, in a time that grows as points² × coordinates."""
        sums = (self.sum_at(every.points, every.combined(own), True) for own in columns.T)
        return np.column_stack([every.of_function(own) for own in sums])
