"""A kernel whose functions stay the same when the columns are permuted."""

import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._runtime.types import Floats, Indices
from ._algebra import Product, Sum
from ._base import Kernel
from ._blocks import on_blocks
from ._derived import Joint, per_part
from ._features import Features
from ._program import Program
from ._smooth import Unfolded
from ._stationary import Radial


@dataclass(frozen=True, repr=False)
class _Orbit(Joint):
    """Columns that the permutations exchange, and that therefore share a length scale."""

    others: tuple[int, ...]

    @property
    def parts(self) -> tuple[int, ...]:
        return self.column, *self.others


class Symmetric(Kernel):
    """The mean of `kernel` over permutations of the columns, which then cannot change a prediction.

    It is the mean of k(x[p], z[q]) over all p and q. If `kernel` treats alike the columns that are
    exchanged, as with one length scale, the mean over q alone is the same, and only that is taken.

    Parameters
    ----------
    kernel : Kernel
        Its columns are those of this kernel, by position. If it has a length scale for each, and
        exchanged columns have equal ones, tuning keeps them equal.
    permutations : array-like of shape (n_permutations, n_columns)
        Each row is an order of the columns' positions. They must form a group: the identity is
        among them, and so is the result of any two in turn.
    columns
        As `Kernel` describes.

    Examples
    --------
    >>> from kernridge.kernels import RBF, Symmetric
    >>> Symmetric(RBF(), [[0, 1], [1, 0]])([[0.0, 9.0]], [[9.0, 0.0], [0.0, 9.0]]).round(4)
    array([[0.5, 0.5]])
    """

    permutations: Any

    def __init__(self, kernel: Kernel, permutations: Any, *, columns: Any = None) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernel must come from kernridge.kernels, but it is {kernel!r}.")
        _require_group(permutations)
        self._keep(columns, permutations=permutations)
        self._operand = _tied(kernel, np.min(permutations, axis=0))

    @property
    def kernel(self) -> Kernel:
        return _untied(self._operand)

    @property
    def _children(self) -> tuple[Kernel, ...]:
        return (self._operand,)

    def _with_children(self, children: list[Kernel]) -> Self:
        fresh = copy.copy(self)
        (fresh._operand,) = children
        return fresh

    @property
    def _is_code(self) -> bool:
        return type(self) is not Symmetric or any(own._is_code for own in self._operand._walk())

    @property
    def _noise(self) -> float:  # type: ignore[override]
        return self._operand._noise

    @property
    def terms(self) -> list[Kernel]:
        return [self._with_children([term]) for term in self._operand.terms]

    @property
    def _words(self) -> str:
        return f"symmetric {self._operand._words}"

    def _reading(self, replaced: Callable[[Any], Any]) -> Self:
        """Its operand reads this kernel's columns, and not the table."""
        return self if self.columns is None else super()._reading(replaced)

    def _program(self, width: int) -> Program:
        if (given := np.shape(self.permutations)[1]) != width:
            raise ValueError(
                f"Symmetric has permutations of {given} columns, but is given {width}. Permute "
                "the columns of X, or list the ones that it reads in columns."
            )
        program = Program(Features(width, keeps_table=True), None, share=True)
        program.add(self._operand)
        return program

    def _runs(self, features: Indices) -> list[Any]:
        program = self._program(len(features))
        read = program.features
        sources = features[[read.readers(feature)[0][0] for feature in read.every]]
        return [sources[run] for run in program.runs]

    def _pairs(self, program: Program) -> list[tuple[Indices, Indices]]:
        """The orders of the two points' columns, in each term of the mean."""
        orders = np.asarray(self.permutations)
        firsts = [np.arange(orders.shape[1])] if _is_invariant(program, orders) else orders
        return list(itertools.product(firsts, orders))

    def evaluate(self, X: Floats, Z: Floats) -> Floats:
        program = self._program(X.shape[1])
        blocks, pairs = on_blocks(program), self._pairs(program)

        def points(rows: Floats, order: Indices) -> Any:
            return program.features.of(np.ascontiguousarray(rows[:, order], float))

        return np.asarray(
            sum(blocks.matrix(points(X, p), points(Z, q)) for p, q in pairs) / len(pairs)
        )

    def _unfolded(self, width: int) -> Unfolded:
        program, whole = self._program(width), Unfolded()
        if type(self) is not Symmetric:
            return super()._unfolded(width)
        if not _reads_plain_columns(program):
            raise ValueError(
                f"There is no known gradient for {self!r}, whose operand derives or maps its "
                "columns. List derived columns in Symmetric's own, and put Mapped or Categorical "
                "outside it."
            )
        read, pairs = np.array(program.features.every), self._pairs(program)
        part = Unfolded.of(program, len(read))
        for left, right in pairs:
            whole.append(part, left[read], right[read])
        if len(pairs) > 1:
            whole.node("sum", len(pairs))
            whole.node("constant", value=1 / len(pairs))
            whole.node("product", 2)
        return whole


def _tied(kernel: Kernel, firsts: Indices) -> Kernel:
    """With one length for each orbit where it has one for each column. `firsts` has the first
    column of each column's orbit."""
    if isinstance(kernel, Sum | Product):
        return kernel._with_children([_tied(own, firsts) for own in kernel.kernels])
    if not isinstance(kernel, Radial) or kernel._in_python or kernel.columns is not None:
        return kernel
    lengths, bounds = np.asarray(kernel.length_scale), kernel._argument("length_scale_bounds")
    if lengths.shape != firsts.shape or (lengths != lengths[firsts]).any() or np.ndim(bounds) > 1:
        return kernel
    members = [np.flatnonzero(firsts == first).tolist() for first in np.unique(firsts)]
    orbits = [_Orbit(own[0], tuple(own[1:])) for own in members]
    return kernel._with(length_scale=lengths[np.unique(firsts)], columns=orbits)


def _untied(kernel: Kernel) -> Kernel:
    if isinstance(kernel, Sum | Product):
        return kernel._with_children([_untied(own) for own in kernel.kernels])
    if not (
        isinstance(kernel, Radial) and kernel.columns and isinstance(kernel.columns[0], _Orbit)
    ):
        return kernel
    order = np.argsort([part for orbit in kernel.columns for part in orbit.parts])
    lengths = per_part("length_scale", np.asarray(kernel.length_scale, float), kernel.columns)
    return kernel._with(length_scale=lengths[order], columns=None)


def _reads_plain_columns(program: Program) -> bool:
    return all(type(feature) is int for feature in program.features.listed)


def _is_invariant(program: Program, orders: Indices) -> bool:
    """Whether k(x[p], z[p]) = k(x, z), because each metric sums the same terms in another order."""
    if program.in_python or not _reads_plain_columns(program):
        return False
    read = np.array(program.features.every)
    for _, first, count, *sizes in program.metrics:
        rest = [own.tolist() for own in sizes if own is not None]
        own = read[first : first + count]
        terms = sorted(zip(own.tolist(), *rest, strict=True))
        if any(sorted(zip(order[own].tolist(), *rest, strict=True)) != terms for order in orders):
            return False
    return True


def _require_group(permutations: Any) -> None:
    try:
        orders = np.asarray(permutations)
    except ValueError:  # the rows differ in length
        orders = np.empty(0)
    is_table = orders.ndim == 2 and orders.size > 0 and orders.dtype.kind in "iu"
    if not (is_table and (np.sort(orders, axis=1) == np.arange(orders.shape[1])).all()):
        raise ValueError(
            "permutations must have one row for each permutation, which holds every column's "
            "position once, as in [[0, 1], [1, 0]]."
        )
    known = {order.tobytes() for order in orders}
    if len(known) < len(orders):
        raise ValueError("permutations has the same row twice. Give each permutation once.")
    for order in orders:
        for result in order[orders]:
            if result.tobytes() not in known:
                raise ValueError(
                    "permutations must form a group, but two of them in turn give "
                    f"{result.tolist()}, which is missing. Add it."
                )
