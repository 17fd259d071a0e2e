"""Rounds the medians and quantiles in a tuned kernel, which are values of single rows.

If columns rise together, those of each column come from the same rows, and would give them away.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ..._runtime.types import Floats, Points
from ...kernels import Filled, Kernel, Mapped, Scaled, Warped
from ...kernels._derived import Derived
from ...kernels._features import Features
from ...kernels._program import Program
from ...kernels._settled import SettledKernel

# A value is rounded to about this share of its column's spread, or of the way to the next knot.
_STEP = 1 / 8


def _rounded(values: Any, spreads: Any) -> Floats:
    """To a power of two, so that small whole numbers stay as they are."""
    steps = np.ldexp(1.0, np.frexp(_STEP * spreads)[1])
    return np.asarray(np.where(spreads > 0, np.round(values / steps) * steps, values))


def coarsened(kernel: SettledKernel, X: Points) -> SettledKernel:
    """X are the encoded rows that it was tuned on."""
    if kernel.columns is None:
        return kernel
    program = Program(Features(X.shape[1], keeps_table=False), kernel.columns, share=False)

    def near(value: float, column: Any) -> float:
        values = program.features.gather(program.resolve([column]), X)
        lower, upper = np.nanquantile(values, [0.25, 0.75])
        return float(_rounded(value, upper - lower))

    def coarse(column: Any) -> Any:
        if not isinstance(column, Derived) or "category" in column.reads:
            return column
        inner = coarse(column.column)
        if isinstance(column, Filled):
            return Filled(inner, near(column.value, inner))
        if isinstance(column, Scaled):
            return Scaled(inner, near(column.origin, inner), column.spread)
        if isinstance(column, Warped):
            gaps = np.diff(column.knots)
            knots = _rounded(np.array(column.knots), np.fmin([np.nan, *gaps], [*gaps, np.nan]))
            return Warped(inner, knots, np.maximum.accumulate(column.values(knots)))
        return column.of(inner)

    def rebuilt(expression: Kernel) -> Kernel:
        if expression.columns is None:
            return expression._with_children([rebuilt(child) for child in expression._children])
        fresh = copy.copy(expression)
        fresh.columns = [coarse(column) for column in expression.columns]
        if isinstance(fresh, Mapped) and fresh.origin is not None:
            fresh.origin = np.array(list(map(near, fresh.origin, fresh.columns)))
        return fresh

    return replace(kernel, expression=rebuilt(kernel.expression))
