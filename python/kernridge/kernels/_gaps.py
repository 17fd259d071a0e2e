"""Gives missing values a meaning in a kernel that was tuned on rows which had none."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.points import dense
from .._runtime.types import Points
from ._base import Kernel
from ._categorical import Categorical
from ._derived import Days, Derived, Filled, source_of
from ._settled import SettledKernel


def with_gaps_filled(kernel: SettledKernel, X: Points) -> SettledKernel:
    """Each column that it lists is read with the median of these encoded rows in its gaps. A row
    without gaps keeps its point."""
    assert kernel.columns is not None
    places = {column.name: place for place, column in enumerate(kernel.columns.items)}

    def filled(column: Any) -> Any:
        if isinstance(column, Derived) and not isinstance(column, Days):
            takes_gaps = isinstance(column, Filled) or "category" in column.reads
            return column if takes_gaps else column.of(*map(filled, column.inputs))
        values = dense(X[:, [places.get(source := source_of(column), source)]])
        values = column.values(values) if isinstance(column, Days) else values
        return Filled(column, float(np.median(values[~np.isnan(values)])))

    def rebuilt(expression: Kernel) -> Kernel:
        if expression.columns is None or isinstance(expression, Categorical):
            return expression._with_children([rebuilt(child) for child in expression._children])
        fresh = copy.copy(expression)
        vars(fresh)["columns"] = [filled(column) for column in expression.columns]
        return fresh

    return replace(kernel, expression=rebuilt(kernel.expression))
