"""A tunable parameter of a kernel, and the scale on which a search moves it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from .._runtime.types import Floats

# A value of zero starts the search here, on the scale of theta, where it still has a slope.
_LEAST_THETA = -700.0


@dataclass(frozen=True)
class Parameter:
    """The kernel holds its value as the attribute `name`, and its bounds as `name_bounds`."""

    name: str
    to_theta: Callable[[Any], Any] = np.log
    from_theta: Callable[[Any], Any] = np.exp

    def is_free(self, kernel: Any) -> bool:
        return not isinstance(kernel._argument(f"{self.name}_bounds"), str)

    def theta(self, kernel: Any) -> Floats:
        return self._transformed(kernel._argument(self.name)).ravel()

    def bounds(self, kernel: Any) -> Floats:
        given, size = kernel._argument(f"{self.name}_bounds"), np.size(kernel._argument(self.name))
        ends = [-np.inf, np.inf] if given is None else self._transformed(given)
        return np.broadcast_to(ends, (size, 2))

    def value(self, kernel: Any, theta: Floats) -> Any:
        """In the shape of the present one, and within the bounds despite rounding."""
        values, shape = self.from_theta(theta), np.shape(kernel._argument(self.name))
        if (given := kernel._argument(f"{self.name}_bounds")) is not None:
            values = np.clip(values, *np.asarray(given, float).T)
        return values.reshape(shape) if shape else float(values[0])

    def check_bounds(self, kernel: Any) -> None:
        given = kernel._argument(f"{self.name}_bounds")
        if given is None or (isinstance(given, str) and given == "fixed"):
            return
        size = np.size(kernel._argument(self.name))
        try:
            ends = np.broadcast_to(self._transformed(given), (size, 2))
            sound = np.shape(given)[-1:] == (2,) and (ends[:, 0] <= ends[:, 1]).all()
        except (TypeError, ValueError):
            sound = False
        if not sound:
            raise ValueError(
                f"{self.name}_bounds must be None, 'fixed', a pair (low, high) of possible values "
                f"or one such pair for each value, but it is {given!r}."
            )

    def _transformed(self, values: Any) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            theta: Floats = np.atleast_1d(self.to_theta(np.asarray(values, float)))
        return theta if self.to_theta is np.positive else np.maximum(theta, _LEAST_THETA)


def is_tunable(name: str, value: Any, declared: inspect.Parameter | None) -> bool:
    """Whether an argument of a user's kernel is one or more positive floats. Whole numbers count
    where its default or its annotation is a float."""
    if name == "columns" or name.endswith("_bounds"):
        return False
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, int | float | np.number | np.ndarray) for item in items):
        return False
    is_float = declared is not None and (
        isinstance(declared.default, float) or declared.annotation in (float, "float")
    )
    # A matrix is data, such as a table of similarities, and its entries cannot move one by one.
    if any(np.ndim(item) > (item is value) for item in items):
        return False
    values = np.asarray(value)
    kinds = "fiu" if is_float else "f"
    return bool(values.dtype.kind in kinds and values.size and (values > 0).all())


def share(name: str) -> Parameter:
    """A number between 0 and 1."""
    return Parameter(name, logit, expit)


def unbounded(name: str) -> Parameter:
    return Parameter(name, np.positive, np.positive)
