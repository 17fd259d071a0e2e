"""The graph's inputs, their encoding, and stand-ins for their gaps."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from .._data.columns import Column, Columns
from .._data.stand_ins import StandIns
from .._runtime.types import Mask
from .graph import DOUBLE, Graph, Tensor, no_form

_MEANINGS = {"date": "seconds since 1970 in UTC", "duration": "seconds"}


def input_names(columns: Columns) -> list[str]:
    """Numbers without names come as one matrix, and any other table column by column."""
    if _is_matrix(columns):
        return ["X"]
    names = [f"x{j}" if own.name is None else own.name for j, own in enumerate(columns.items)]
    if "" in names or len(set(names)) < len(names):
        raise no_form("a column whose name is empty or repeated", "Rename it, and fit again.")
    return names


def _is_matrix(columns: Columns) -> bool:
    return columns.all_numbers and columns.items[0].name is None


def _is_text(column: Column) -> bool:
    """Levels that are all numbers come as numbers, unless float64 would merge some."""
    return any(isinstance(level, str) or float(level) != level for level in column.levels)


def _gap(column: Column) -> str:
    """The text that stands for a missing value."""
    text = ""
    while text in column.levels:
        text += "?"
    return text


def inputs(columns: Columns) -> list[Any]:
    if _is_matrix(columns):
        return [helper.make_tensor_value_info("X", DOUBLE, ["rows", len(columns)])]
    return [
        helper.make_tensor_value_info(
            name,
            TensorProto.STRING if _is_text(own) else DOUBLE,
            ["rows"],
            f"{_MEANINGS.get(own.kind, own.kind)}; "
            f"{json.dumps(_gap(own)) if _is_text(own) else 'NaN'} where missing",
        )
        for name, own in zip(input_names(columns), columns.items, strict=True)
    ]


def encoded(graph: Graph, columns: Columns, used: Mask) -> Tensor:
    """As `Columns.encode`, but all unseen levels of a column share a code."""
    given = [Tensor(graph, name) for name in input_names(columns)]
    if _is_matrix(columns):
        return given[0]
    each = zip(given, columns.items, used, strict=True)
    return graph.side_by_side([_column(*own) for own in each])


def _column(given: Tensor, column: Column, used: bool) -> Tensor:
    values = given.reshape(-1, 1)
    if not used:  # so the levels of a column of ids stay out of the file
        return values.graph.constant(0.0).op("Expand", values.op("Shape"))
    if column.kind != "category":
        return values
    count = len(column.levels)
    if not _is_text(column):
        levels = np.array([[*column.levels, np.nan]], float)
        codes = values.equals(levels).as_double() @ (np.arange(count + 1.0)[:, None] - count)
        return values.op("IsNaN").where(np.nan, codes + count)
    texts = [*map(str, column.levels), _gap(column)]
    if len(set(texts)) < len(texts):
        raise no_form(f"the column {column.name!r}, with one level as both text and a number,")
    codes = values.op(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=texts,
        values_int64s=[*range(count), -1],
        default_int64=count,
    ).as_double()
    return (codes < 0.0).where(np.nan, codes)


def over_gaps(stand_ins: StandIns, function: Callable[[Tensor], Tensor], X: Tensor) -> Tensor:
    """As `StandIns.mean`. TopK breaks ties by position, as a stable sort does."""
    places, (values, rates) = np.flatnonzero(stand_ins.columns), stand_ins.lent
    values = values[stand_ins.tie_order]
    # Each column's place among the donors' values, with NaN for those whose gaps stay.
    lent = np.vstack([values.T, np.full(len(values), np.nan)])
    sources = np.where(stand_ins.columns, np.cumsum(stand_ins.columns) - 1, -1)

    def mean(row: Tensor) -> Tensor:
        own = row.take(places, 0)
        gaps, donors = own.op("IsNaN"), row.graph.constant(lent)
        steps = gaps.where(0.0, (lent[:-1] - own) * rates[:, None])
        has_gaps = (gaps.as_double().sum(0) > 0.0).reshape(1)
        count = has_gaps.where(np.array([stand_ins.completions]), np.array([1]))
        distances = (steps * steps).sum(0).reshape(-1)
        nearest = row.graph.node("TopK", [distances, count], 2, largest=0)[1]
        completed = row.op("IsNaN").where(
            donors.op("Gather", nearest, axis=1).take(sources, 0), row
        )
        return function(completed.op("Transpose")).op("ReduceMean", np.array([0]))

    return X.graph.each_row(X, mean)
