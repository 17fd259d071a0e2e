"""What all kernels share: parameters, comparison, printing and arithmetic."""

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from .._runtime.types import Data, Floats
from ._derived import column_list
from ._parameter import Parameter
from ._prior import Extents, Prior
from ._program import Program, Slope


def _signature(kind: Any) -> dict[str, Any]:
    return {name: entry.default for name, entry in inspect.signature(kind).parameters.items()}


_defaults: Callable[[Any], dict[str, Any]] = cache(_signature)


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return np.array_equal(left, right)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    return bool(left == right)


def printed(value: Any) -> str:
    if isinstance(value, np.ndarray | list | tuple):
        return f"[{', '.join(map(printed, value))}]"
    return f"{value:.4g}" if isinstance(value, float | np.floating) else repr(value)


class Kernel:
    """The base class of kernels.

    Kernels add and multiply, and a positive number is a factor. Each tunable parameter `p` has an
    argument `p_bounds`: None leaves it free, "fixed" keeps it as given, and a pair (low, high), or
    one pair for each value, confines it. `columns` lists the columns that a kernel reads, by
    position, by name or as derived columns such as `Warped`; None means all.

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

    def _emit(self, program: Program) -> dict[str, Slope]:
        """Writes the kernel for the core, and says how to read each parameter's derivative."""
        raise NotImplementedError

    def _prior(self, name: str, theta: Floats, extents: Extents) -> Prior:
        """Of the parameter whose part of theta this is. With nothing else known, it is probably
        within a factor of fifty of where it starts."""
        return Prior(theta, 4.0, theta - 30, theta + 30)

    def _widened(self, factor: float) -> Self:
        """With every length multiplied by this."""
        return self._with_children([child._widened(factor) for child in self._children])

    def _reading(self, replaced: Callable[[Any], Any]) -> Self:
        """With each of the table's columns that it lists replaced."""
        if self.columns is None:
            return self._with_children([child._reading(replaced) for child in self._children])
        fresh = copy.copy(self)
        fresh.columns = [replaced(column) for column in self.columns]
        return fresh

    @property
    def _words(self) -> str:
        """What kind of model it is, for a person."""
        return self._shorthand if self._shorthand != "expression" else type(self).__name__

    def _keep(self, columns: Any = None, **arguments: Any) -> None:
        """Stores a constructor's arguments."""
        vars(self).update(arguments)
        if columns is not None or "columns" in _defaults(type(self)):
            self.columns = column_list(columns)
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

    def _free(self) -> list[Parameter]:
        return [parameter for parameter in self._parameters if parameter.is_free(self)]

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
            for parameter in kernel._free():
                start, used = used, used + np.size(getattr(kernel, parameter.name))
                if used <= len(theta):
                    setattr(fresh, parameter.name, parameter.value(kernel, theta[start:used]))
            return fresh

        result: Self = rebuilt(self)
        if used != len(theta):
            raise ValueError(f"theta must have {used} values, but it has {len(theta)}.")
        return result

    @property
    def terms(self) -> list["Kernel"]:
        """The kernels that this one is the sum of, in the order of `predict_terms`."""
        return [self]

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _defaults(type(self))}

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
        self.__dict__ = vars(self._from_arguments(arguments))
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
        defaults, shown = _defaults(type(self)), []
        for position, (name, value) in enumerate(self._arguments().items()):
            if name != "columns" and (position == 0 or defaults[name] is inspect.Parameter.empty):
                shown.append(printed(value))
            elif not _same(value, defaults[name]):
                shown.append(f"{name}={printed(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def _combined(self, left: Any, right: Any, add: bool) -> "Kernel":
        from ._algebra import Constant, Product, Sum

        if not all(isinstance(side, Kernel | Real) for side in (left, right)):
            return NotImplemented  # type: ignore[no-any-return]
        kind = Sum if add else Product
        sides = [side if isinstance(side, Kernel) else Constant(side) for side in (left, right)]
        return kind(
            *(k for side in sides for k in (side._children if type(side) is kind else [side]))
        )

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return self._combined(self, other, True)

    def __radd__(self, other: float) -> "Kernel":
        # The built-in sum starts from zero.
        return self if other == 0 else self._combined(other, self, True)

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return self._combined(self, other, False)

    def __rmul__(self, other: float) -> "Kernel":
        return self._combined(other, self, False)
