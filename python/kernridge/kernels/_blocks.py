"""Evaluates a program that holds kernels written in Python, on blocks of points.

Its built-in parts stay in the core, in as few calls as the sums and products allow.
"""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np

from .._data.points import dense, for_core, stored_like
from .._runtime.loader import core
from .._runtime.types import Floats, Points
from ._program import Node, Program

# The diagonal is read off squares of this side: smaller ones cost more in calls than they save.
_DIAGONAL_ROWS = 64


class Blocks(Protocol):
    @property
    def is_definite(self) -> bool: ...
    def matrix(self, rows: Points, cols: Points) -> Floats: ...
    def diagonal(self, points: Points) -> Floats: ...
    def column_scales(self, points: Points) -> Floats: ...


@dataclass(frozen=True)
class _InCore:
    native: "core.Kernel"

    @property
    def is_definite(self) -> bool:
        return self.native.is_definite

    def matrix(self, rows: Points, cols: Points) -> Floats:
        return core.kernel_matrix(self.native, for_core(stored_like(rows, cols)), for_core(cols))

    def diagonal(self, points: Points) -> Floats:
        return core.kernel_diagonal(self.native, for_core(points))

    def column_scales(self, points: Points) -> Floats:
        return core.column_scales(self.native, for_core(points))


@dataclass(frozen=True)
class _InPython:
    kernel: Any
    run: slice  # the features that it reads
    is_definite = True  # on its author's word; the factorisations find out if it is not

    def _own(self, points: Points) -> Points:
        """A copy, which the kernel may write to."""
        own = points[:, self.run].copy()
        return own if self.kernel._takes_rows else dense(own)

    def _values(self, X: Points, Z: Points) -> Floats:
        shape = X.shape[0], Z.shape[0]
        if 0 in shape:
            return np.empty(shape)
        values = self.kernel.evaluate(X, Z)
        if np.shape(values) != shape:
            raise ValueError(
                f"On blocks of {shape[0]} and {shape[1]} rows, {self.kernel!r} must give a matrix "
                f"of shape {shape}, but it gave one of shape {np.shape(values)}."
            )
        values = np.ascontiguousarray(
            dense(values) if hasattr(values, "toarray") else values, float
        )
        if not np.isfinite(values).all():
            raise core.KernelOverflowError(
                f"The kernel {self.kernel!r} returned NaN or infinity. It must be finite."
            )
        return values

    def matrix(self, rows: Points, cols: Points) -> Floats:
        X = self._own(rows)
        # A function of two rows is then called for only one triangle.
        return self._values(X, X if rows is cols and self.kernel._takes_rows else self._own(cols))

    def diagonal(self, points: Points) -> Floats:
        step = 1 if self.kernel._calls_each_pair(self._own(points[:1])) else _DIAGONAL_ROWS
        blocks = (points[start : start + step] for start in range(0, points.shape[0], step))
        return np.concatenate([[], *(self.matrix(block, block).diagonal() for block in blocks)])

    def column_scales(self, points: Points) -> Floats:
        """Found by trial. One row takes other rows' values, a coordinate at a time. The move that
        comes nearest to a correlation of 1/e gives the scale, as if the kernel were Gaussian."""
        points, scales = dense(points), np.zeros(points.shape[1])
        row = points[[len(points) // 2]]
        ranks = np.unique(np.geomspace(1, len(points), len(points).bit_length()).astype(int)) - 1
        for k in range(len(scales))[self.run]:
            moved = row.repeat(len(ranks), axis=0)
            moved[:, k] = points[np.argsort(np.abs(points[:, k] - row[0, k]))[ranks], k]
            with np.errstate(divide="ignore", invalid="ignore"):
                sizes = np.sqrt(self.diagonal(moved) * self.diagonal(row))
                falls = -np.log(np.maximum(self.matrix(moved, row)[:, 0] / sizes, 1e-300))
            steps = np.abs(moved[:, k] - row[0, k])
            if (seen := (falls > 0) & (steps > 0)).any():
                best = np.argmin(np.abs(np.log(falls[seen])))
                scales[k] = np.sqrt(falls[seen][best]) / steps[seen][best]
        return scales


@dataclass(frozen=True)
class _Combined:
    operation: Any
    parts: list[Blocks]

    @property
    def is_definite(self) -> bool:
        return all(part.is_definite for part in self.parts)

    def matrix(self, rows: Points, cols: Points) -> Floats:
        return reduce(self.operation, (part.matrix(rows, cols) for part in self.parts))

    def diagonal(self, points: Points) -> Floats:
        return reduce(self.operation, (part.diagonal(points) for part in self.parts))

    def column_scales(self, points: Points) -> Floats:
        return reduce(np.maximum, (part.column_scales(points) for part in self.parts))


def on_blocks(program: Program) -> Blocks:
    """An operand stays a list of nodes for as long as the core can evaluate all of it."""
    stack: list[list[Node] | Blocks] = []
    for node in program.nodes:
        operation, argument = node[:2]
        if operation not in ("sum", "product"):
            stack.append(
                _InPython(*program.in_python[argument]) if operation == "python" else [node]
            )
            continue
        stack, operands = stack[:-argument], stack[-argument:]
        built_in = [own for own in operands if isinstance(own, list)]
        parts = [own for own in operands if not isinstance(own, list)]
        nodes = [each for own in built_in for each in own]
        if len(built_in) > 1:
            nodes.append((operation, len(built_in), *node[2:]))
        if parts and nodes:
            parts.append(_InCore(program.native(nodes)))
        combine = operator.add if operation == "sum" else operator.mul
        stack.append(_Combined(combine, parts) if parts else nodes)
    return _InCore(program.native()) if isinstance(stack[0], list) else stack[0]
