"""A Python function as a kernel."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from .._data.points import dense, stored_like
from .._runtime.types import Points
from ._base import Kernel
from ._parameter import Parameter, is_tunable
from ._printing import printed


class Function(Kernel):
    """A Python function as a kernel. One that is added to a kernel, or multiplies it, becomes this.

    Parameters
    ----------
    function : callable
        It takes two rows and gives a number, or two blocks of rows and gives their matrix.
    on_blocks : bool, default=None
        Which of the two it does. None finds out, by trying it on two small blocks.
    columns
        As `Kernel` describes.
    **arguments
        The function's keyword arguments. These and its defaults are tuned where they are positive
        floats, within any `<name>_bounds` that is given here.

    Examples
    --------
    >>> from kernridge.kernels import Function
    >>> def brownian(x, z, start=1.0):
    ...     return start + min(x[0], z[0])
    >>> Function(brownian, columns=[1], start=0.5)([[0.0, 2.0]], [[0.0, 3.0]])
    array([[2.5]])
    """

    function: Callable[..., Any]
    on_blocks: bool | None
    arguments: dict[str, Any]
    _takes_rows = True

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        on_blocks: bool | None = None,
        columns: Any = None,
        **arguments: Any,
    ) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, but it is {function!r}.")
        self._keep(columns, function=function, on_blocks=on_blocks, arguments=arguments)

    @property
    def _shorthand(self) -> str:
        return "callable" if self.on_blocks is False and self.columns is None else "expression"

    @property
    def _words(self) -> str:
        return str(getattr(self.function, "__name__", "a function"))

    @property
    def _declared(self) -> dict[str, inspect.Parameter]:
        """The function's parameters after the two rows."""
        try:
            return dict(list(inspect.signature(self.function).parameters.items())[2:])
        except ValueError:  # a compiled function need not have a signature
            return {}

    def _argument(self, name: str) -> Any:
        if name in self.arguments:
            return self.arguments[name]
        return getattr(self._declared.get(name), "default", None)

    @property
    def _parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        declared = self._declared
        # In an order that does not depend on which of them have been given.
        names = [*declared, *sorted(set(self.arguments) - set(declared))]
        return tuple(
            Parameter(name)
            for name in names
            if is_tunable(name, self._argument(name), declared.get(name))
        )

    def _with(self, **changes: Any) -> Self:
        fresh = copy.copy(self)
        fresh.arguments = self.arguments | changes
        return fresh

    def _arguments(self) -> dict[str, Any]:
        own = {"function": self.function, "on_blocks": self.on_blocks, "columns": self.columns}
        return own | {p.name: self._argument(p.name) for p in self._parameters} | self.arguments

    @property
    def _bound(self) -> Callable[..., Any]:
        bounds = {f"{p.name}_bounds" for p in self._parameters} - set(self._declared)
        return partial(
            self.function, **{k: v for k, v in self.arguments.items() if k not in bounds}
        )

    def _calls_each_pair(self, points: Points) -> bool:
        """The two kinds of function are told apart by whether two blocks give their matrix."""
        if self.on_blocks is not None or points.shape[0] == 0:
            return not self.on_blocks
        count = 4 if points.shape[1] == 3 else 3  # so that a @ b cannot pass by luck
        left, right = (dense(points[np.zeros(rows, int)]) for rows in (2, count))
        try:
            shape = np.shape(self._bound(left, right))
            if shape == (2, count) or np.ndim(self._bound(left[0], right[0])) == 0:
                return bool(shape != (2, count))
        except (ValueError, TypeError, IndexError):
            return True
        raise ValueError(
            "The kernel must return a number for two rows, or their matrix for two blocks of rows. "
            f"For blocks of 2 and {count} rows it returned an array of shape {shape}."
        )

    def evaluate(self, X: Any, Z: Any) -> Any:
        if self._calls_each_pair(X):
            return pairwise_kernels(stored_like(X, Z), Z, self._bound)
        return self._bound(dense(X), dense(Z))

    def __repr__(self) -> str:
        shown = self.arguments | ({"columns": self.columns} if self.columns else {})
        listed = "".join(f", {name}={printed(value)}" for name, value in shown.items())
        return f"Function({getattr(self.function, '__name__', self.function)}{listed})"
