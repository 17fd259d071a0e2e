"""What all kernels share: parameters, comparison, printing and arithmetic."""

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from .._runtime.types import Data, Floats, Indices
from ._blocks import on_blocks
from ._derived import column_list, read_as
from ._features import Features
from ._parameter import Parameter, is_tunable
from ._printing import printed
from ._prior import Extents, Prior
from ._program import Program, Slope
from ._smooth import Unfolded


def _read_signature(kind: Any) -> dict[str, inspect.Parameter]:
    """The constructor's arguments. Its `**kwargs` stand for those of the class above."""
    entries = inspect.signature(kind).parameters
    named = {k: e for k, e in entries.items() if e.kind not in (e.VAR_POSITIONAL, e.VAR_KEYWORD)}
    if any(entry.kind is entry.VAR_KEYWORD for entry in entries.values()):
        above = next(base for base in kind.__bases__ if issubclass(base, Kernel))
        named |= {k: entry for k, entry in _signature(above).items() if k not in named}
    return named


_signature: Callable[[Any], dict[str, inspect.Parameter]] = cache(_read_signature)


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return np.array_equal(left, right)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    return bool(left == right)


class Kernel:
    """The base class of kernels.

    Kernels add and multiply, and a positive number is a factor. Each tunable parameter `p` has an
    argument `p_bounds`: None leaves it free, "fixed" keeps it as given, and a pair (low, high), or
    one pair for each value, confines it. `columns` lists the columns that a kernel reads, by
    position, by name or as derived columns such as `Warped`; None means all.

    To write your own, define `evaluate` in a subclass. Its constructor keeps each argument under
    the same name, as a dataclass does, and those that are positive floats or lists of them are
    tuned. It may also take `columns`, and `p_bounds` for a parameter `p`.

    Examples
    --------
    >>> from kernridge.kernels import RBF, Linear
    >>> kernel = 2 * RBF(1.0) + Linear()
    >>> kernel.set_params(k1__k2__length_scale=3.0)
    2 * RBF(3) + Linear()
    >>> kernel([[1.0]], [[1.0]])
    array([[3.]])
    """

    __array_ufunc__ = None  # so that a numpy number on the left defers to __rmul__

    columns: list[Any] | None = None
    _parameters: ClassVar[tuple[Parameter, ...]] = ()
    # k(x, x), where that is the same everywhere, and the noise that the kernel adds to it.
    _variance: float | None = None
    _noise: float = 0.0
    _has_map: bool = False  # it reads a linear map of its columns, which its theta moves
    _in_python: ClassVar[bool] = False  # it has an `evaluate` of its own
    _takes_rows: ClassVar[bool] = False  # which may be handed sparse rows

    def __init__(self, *, columns: Any = None) -> None:
        self._keep(columns)

    def __init_subclass__(cls) -> None:
        if cls.evaluate is Kernel.evaluate:
            return
        # What a built-in class knows of its own formula does not hold for another. And a dataclass
        # leaves alone the methods that it finds, where its own would fail on arrays.
        known: dict[str, Any] = {"_in_python": True, "_variance": None, "_shorthand": "expression"}
        known |= {"_words": cls.__name__, "__eq__": cls.__eq__, "__repr__": cls.__repr__}
        for name in known.keys() - vars(cls).keys():
            setattr(cls, name, known[name])

    def evaluate(self, X: Floats, Z: Floats) -> Floats:
        """The kernel between two blocks of rows. A kernel of your own defines this.

        Parameters
        ----------
        X, Z : ndarray of shape (n, n_columns) and (m, n_columns)
            They hold only the kernel's `columns`, in that order.

        Returns
        -------
        ndarray of shape (n, m)
        """
        X, Z, bare = np.ascontiguousarray(X, float), np.ascontiguousarray(Z, float), copy.copy(self)
        vars(bare)["columns"] = None
        program = Program(Features(X.shape[1], keeps_table=True), None, share=True)
        bare._emit(program)
        return on_blocks(program).matrix(program.features.of(X), program.features.of(Z))

    @property
    def _is_code(self) -> bool:
        """Whether it runs a user's code, which no file can hold."""
        return self._in_python

    def _runs(self, features: Indices) -> list[Any]:
        """Where `evaluate` is given these features, those that each free parameter bears on."""
        return [features for _ in self._free_parameters()]

    def _unfolded(self, width: int) -> Unfolded:
        """What `evaluate` does on so many columns, in built-in nodes."""
        raise ValueError(
            f"There is no known gradient for the Python callable {self!r}. Use the built-in "
            "kernels."
        )

    def _calls_each_pair(self, points: Any) -> bool:
        return False

    def _emit(self, program: Program) -> dict[str, Slope]:
        """Writes the kernel for the core, and says how to read each parameter's derivative."""
        raise self._lacks_evaluate()

    def _lacks_evaluate(self) -> TypeError:
        return TypeError(
            f"{type(self).__name__} must define evaluate(self, X, Z), which gives the kernel's "
            "matrix between two blocks of rows. Estimators call that, and not __call__."
        )

    def _settle(self) -> None:
        """Checks what a user's constructor has stored."""
        kind = type(self)
        if kind.__call__ is not Kernel.__call__ and not self._in_python:
            raise self._lacks_evaluate()
        if not self._in_python:
            return
        for name in _signature(kind):
            if isinstance(getattr(Kernel, name, None), property):
                raise TypeError(
                    f"Every kernel has {name}. Rename that argument of {kind.__name__}."
                )
        vars(self)["columns"] = column_list(self.columns)
        for parameter in self._tunable():
            parameter.check_bounds(self)

    def _prior(self, name: str, theta: Floats, extents: Extents) -> Prior:
        """Of the parameter whose part of theta this is. With nothing else known, it is probably
        within a factor of fifty of where it starts."""
        return Prior(theta, 4.0, theta - 30, theta + 30)

    def _widened(self, factor: float, levels: bool = False) -> Self:
        """With every length multiplied by this, and with `levels` those of categories too."""
        return self._with_children([child._widened(factor, levels) for child in self._children])

    def _reading(self, replaced: Callable[[Any], Any]) -> Self:
        """With each of the table's columns that it lists replaced, and the same theta. A `Sphere`
        has its three coordinates replaced one by one, and each of those can be listed too."""
        if self.columns is None:
            return self._with_children([child._reading(replaced) for child in self._children])
        fresh = copy.copy(self)
        vars(fresh)["columns"] = [read_as(column, replaced) for column in self.columns]
        return fresh

    @property
    def _words(self) -> str:
        """What kind of model it is, for a person."""
        return self._shorthand if self._shorthand != "expression" else type(self).__name__

    def _keep(self, columns: Any = None, **arguments: Any) -> None:
        """Stores a constructor's arguments."""
        vars(self).update(arguments)
        if columns is not None or "columns" in _signature(type(self)):
            vars(self)["columns"] = column_list(columns)
        for parameter in self._parameters:
            parameter.check_bounds(self)

    @property
    def _shorthand(self) -> str:
        """The name that `kernel=` also takes for this kind of kernel, if there is one."""
        return "expression"

    @property
    def _children(self) -> tuple["Kernel", ...]:
        return ()

    def _with_children(self, children: list["Kernel"]) -> Self:
        return copy.copy(self)

    def _walk(self) -> Iterator["Kernel"]:
        """Every kernel in the expression, operands before what combines them."""
        for child in self._children:
            yield from child._walk()
        yield self

    def _argument(self, name: str) -> Any:
        """A parameter's value or its bounds."""
        return getattr(self, name, None)

    def _with(self, **changes: Any) -> Self:
        """A copy with these values of its parameters."""
        if not self._in_python:
            fresh = copy.copy(self)
            vars(fresh).update(changes)
            return fresh
        # A user's constructor may work out other attributes from them.
        arguments = self._arguments()
        fresh = self._from_arguments(
            {name: changes.get(name, arguments[name]) for name in arguments}
        )
        vars(fresh)["columns"] = self.columns
        return fresh

    def _tunable(self) -> tuple[Parameter, ...]:
        if not self._in_python or isinstance(type(self)._parameters, property):
            return self._parameters
        built_in, declared = {own.name: own for own in self._parameters}, _signature(type(self))
        # The other arguments of a built-in base, such as a degree, stay as they are.
        base = next(own for own in type(self).__mro__ if getattr(own, "_in_python", None) is False)
        return tuple(
            built_in.get(name, Parameter(name))
            for name, value in self._arguments().items()
            if name in built_in
            or (name not in _signature(base) and is_tunable(name, value, declared.get(name)))
        )

    def _free(self) -> list[Parameter]:
        return [parameter for parameter in self._tunable() if parameter.is_free(self)]

    def _free_parameters(self) -> Iterator[tuple["Kernel", Parameter]]:
        """In the order of `theta`."""
        return ((kernel, parameter) for kernel in self._walk() for parameter in kernel._free())

    @property
    def theta(self) -> Floats:
        """The free parameters as one vector: the logarithm of a positive one, the logit of a
        correlation, and the entries of a linear map as they are."""
        return np.concatenate([[], *(p.theta(kernel) for kernel, p in self._free_parameters())])

    @property
    def bounds(self) -> Floats:
        """The lowest and highest value of each entry of `theta`."""
        ends = (parameter.bounds(kernel) for kernel, parameter in self._free_parameters())
        return np.concatenate([np.empty((0, 2)), *ends])

    def with_theta(self, theta: Any) -> Self:
        """A copy whose free parameters are these."""
        theta, used = np.asarray(theta, float), 0

        def rebuilt(kernel: Any) -> Any:
            nonlocal used
            fresh = kernel._with_children([rebuilt(child) for child in kernel._children])
            changes = {}
            for parameter in kernel._free():
                start, used = used, used + np.size(kernel._argument(parameter.name))
                if used <= len(theta):
                    changes[parameter.name] = parameter.value(kernel, theta[start:used])
            return fresh._with(**changes) if changes else fresh

        result: Self = rebuilt(self)
        if used != len(theta):
            raise ValueError(f"theta must have {used} values, but it has {len(theta)}.")
        return result

    @property
    def terms(self) -> list["Kernel"]:
        """The kernels that this one is the sum of, in the order of `predict_terms`."""
        return [self]

    def _arguments(self) -> dict[str, Any]:
        try:
            return {name: getattr(self, name) for name in _signature(type(self))}
        except AttributeError as error:
            raise TypeError(
                f"{type(self).__name__} must keep each argument of its constructor under the same "
                f"name. Set self.{error.name} there."
            ) from None

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(**arguments)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments, and with `deep` those of the operands too, as `k1__length_scale`."""
        arguments = self._arguments()
        for name, value in list(arguments.items()):
            if deep and isinstance(value, Kernel):
                arguments |= {f"{name}__{key}": item for key, item in value.get_params().items()}
        return arguments

    def set_params(self, **params: Any) -> Self:
        """Change arguments in place, by the names that `get_params` gives."""
        arguments = self._arguments()
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, _, rest = key.partition("__")
            if name not in arguments or (rest and not isinstance(arguments[name], Kernel)):
                raise ValueError(
                    f"Invalid parameter {key!r} for {self!r}. Choose from {[*self.get_params()]}."
                )
            if rest:
                nested.setdefault(name, {})[rest] = value
            else:
                arguments[name] = value
        # An operand may also stand in another expression, which must not change.
        for name, own in nested.items():
            arguments[name] = copy.copy(arguments[name]).set_params(**own)
        object.__setattr__(self, "__dict__", vars(self._from_arguments(arguments)))
        return self

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __call__(self, X: Data, Z: Data = None) -> Floats:
        """The same as `kernel_matrix(X, Z, self)`."""
        from ._matrix import kernel_matrix

        return kernel_matrix(X, Z, self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Kernel) or type(other) is not type(self):
            return False
        return _same(list(self._arguments().values()), list(other._arguments().values()))

    def __repr__(self) -> str:
        defaults, shown = {name: own.default for name, own in _signature(type(self)).items()}, []
        for position, (name, value) in enumerate(self._arguments().items()):
            if name != "columns" and (position == 0 or defaults[name] is inspect.Parameter.empty):
                shown.append(printed(value))
            elif not _same(value, defaults[name]):
                shown.append(f"{name}={printed(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def _combined(self, left: Any, right: Any, add: bool) -> "Kernel":
        from ._translation import combined

        return combined(left, right, add)

    def __add__(self, other: "Operand") -> "Kernel":
        return self._combined(self, other, True)

    def __radd__(self, other: "Operand") -> "Kernel":
        # The built-in sum starts from zero.
        return self if other == 0 else self._combined(other, self, True)

    def __mul__(self, other: "Operand") -> "Kernel":
        return self._combined(self, other, False)

    def __rmul__(self, other: "Operand") -> "Kernel":
        return self._combined(other, self, False)


Operand = Kernel | float | Callable[..., Any]
