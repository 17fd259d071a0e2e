"""Joins the inputs, the function and the answers into one ONNX model."""

from collections.abc import Sequence

from onnx import ModelProto, checker, helper

from .._data.columns import Columns
from .._data.labels import LabelCode
from .._intervals.probabilities import Link
from .._model.fitted import FittedModel
from . import answers, table
from .function import predicted, require_form
from .graph import Graph

# Those of ONNX 1.13, from 2022. No later operator is needed, so older runtimes can load the file.
_OPSETS, _IR_VERSION = {"": 18, "ai.onnx.ml": 3}, 8


def onnx_model(
    model: FittedModel, names: Sequence[str | None], code: LabelCode | None, links: Sequence[Link]
) -> ModelProto:
    """A classifier has a `code`."""
    require_form(model)
    columns, used = model.kernel.columns or Columns.of_numbers(names), model.kernel.used
    if columns.all_numbers:
        columns = Columns.of_numbers(names)
    if model.effects:
        used = used | model.effects.basis.reader.used
    taken = set(table.input_names(columns))
    graph = Graph.beside(taken)
    means = predicted(model, table.encoded(graph, columns, used))
    if code is None:
        width = None if model.flat else model.targets
        found = {"prediction": answers.Answer(means, width)}
    else:
        found = answers.classes(code, links, means)
    outputs = []
    for name, answer in found.items():
        while name in taken:
            name += "_"
        trailing = [] if answer.columns is None else [answer.columns]
        graph.output(name, answer.values.reshape(-1, *trailing))
        outputs.append(
            helper.make_tensor_value_info(name, answer.element_type, ["rows", *trailing])
        )
    result = helper.make_model(
        graph.finished("kernridge", table.inputs(columns), outputs),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="kernridge",
    )
    checker.check_model(result)
    return result
