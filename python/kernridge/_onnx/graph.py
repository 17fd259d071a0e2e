"""Writes ONNX nodes as arithmetic on tensors."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

DOUBLE = TensorProto.DOUBLE


def no_form(what: str, cure: str = "Serve it from Python.") -> ValueError:
    return ValueError(f"This model cannot be exported: {what} has no form in ONNX. {cure}")


def _binary(operator: str, *, swapped: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda own, other: own.graph.op(operator, *((other, own) if swapped else (own, other)))


@dataclass(frozen=True, eq=False)
class Tensor:
    graph: "Graph"
    name: str

    __array_ufunc__ = None  # so that an array on the left leaves the operation to the tensor
    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", swapped=True)
    __truediv__, __lt__, __gt__ = _binary("Div"), _binary("Less"), _binary("Greater")
    __and__, equals = _binary("And"), _binary("Equal")

    def op(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(operator, self, *others, **attributes)

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        return self.op("Where", if_true, if_false)

    def as_double(self) -> "Tensor":
        return self.op("Cast", to=DOUBLE)

    def sum(self, axis: int) -> "Tensor":
        """The axis stays."""
        return self.op("ReduceSum", np.array([axis]))

    def take(self, places: Any, axis: int) -> "Tensor":
        return self.op("Gather", np.asarray(places, np.int64), axis=axis)

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", np.array(shape))

    def at_least(self, floor: float) -> "Tensor":
        """NaN stays, which runtimes do not promise of Max."""
        return (self < floor).where(floor, self)

    def log1p(self) -> "Tensor":
        """ONNX has only Log, so what 1 + x rounds away is put back to first order."""
        rounded = self + 1.0
        return rounded.op("Log") + (self - (rounded - 1.0)) / rounded

    def sin_turns(self) -> "Tensor":
        """sin(2πx). Whole turns go first, which is exact."""
        return ((self - self.op("Round")) * (2 * np.pi)).op("Sin")

    def nan_unless_finite(self) -> "Tensor":
        """Zero for each row of finite values, and NaN for any other."""
        return (self - self).sum(1)


class Graph:
    """The model's graph, or the body of a loop in it. Tensors of numbers have two axes."""

    def __init__(self, names: Iterator[str]) -> None:
        self._names = names
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []
        self._known: dict[Any, Tensor] = {}

    @classmethod
    def beside(cls, taken: set[str]) -> "Graph":
        """Its values get none of these names."""
        return cls(name for k in itertools.count() if (name := f"v{k}") not in taken)

    def constant(self, values: Any) -> Tensor:
        """A Python number becomes a 1 × 1 matrix. onnxruntime would fold a true scalar into a
        MatMul beside it, in float32."""
        array = (
            np.full((1, 1), float(values))
            if isinstance(values, float | int)
            else np.asarray(values)
        )
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._known:
            self._known[key] = Tensor(self, next(self._names))
            self._constants.append(numpy_helper.from_array(array, self._known[key].name))
        return self._known[key]

    def _name(self, value: Any) -> str:
        return (value if isinstance(value, Tensor) else self.constant(value)).name

    def node(self, operator: str, inputs: Any, outputs: int, **attributes: Any) -> list[Tensor]:
        names = [next(self._names) for _ in range(outputs)]
        given = [self._name(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, given, names, **attributes))
        return [Tensor(self, name) for name in names]

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        return self.node(operator, inputs, 1, **attributes)[0]

    def side_by_side(self, columns: list[Tensor]) -> Tensor:
        return self.op("Concat", *columns, axis=1)

    def each_row(self, matrix: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """A loop, so that memory does not grow with rows × points. The function is given a row as
        a column vector, and gives a row."""
        body = Graph(self._names)
        row = Tensor(body, next(self._names))
        result = function(row.reshape(-1, 1)).reshape(-1)
        ends = ([helper.make_tensor_value_info(own.name, DOUBLE, [None])] for own in (row, result))
        return self.op("Scan", matrix, body=body.finished("row", *ends), num_scan_inputs=1)

    def output(self, name: str, value: Tensor) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))

    def finished(self, name: str, inputs: list[Any], outputs: list[Any]) -> GraphProto:
        return helper.make_graph(self._nodes, name, inputs, outputs, self._constants)
