"""A tunable parameter of a kernel, and the scale on which a search moves it."""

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
        return not isinstance(getattr(kernel, f"{self.name}_bounds"), str)

    def theta(self, kernel: Any) -> Floats:
        return self._transformed(getattr(kernel, self.name)).ravel()

    def bounds(self, kernel: Any) -> Floats:
        given, size = getattr(kernel, f"{self.name}_bounds"), np.size(getattr(kernel, self.name))
        ends = [-np.inf, np.inf] if given is None else self._transformed(given)
        return np.broadcast_to(ends, (size, 2))

    def value(self, kernel: Any, theta: Floats) -> Any:
        """In the shape of the present one, and within the bounds despite rounding."""
        values, shape = self.from_theta(theta), np.shape(getattr(kernel, self.name))
        if (given := getattr(kernel, f"{self.name}_bounds")) is not None:
            values = np.clip(values, *np.asarray(given, float).T)
        return values.reshape(shape) if shape else float(values[0])

    def check_bounds(self, kernel: Any) -> None:
        given = getattr(kernel, f"{self.name}_bounds")
        if given is None or (isinstance(given, str) and given == "fixed"):
            return
        size = np.size(getattr(kernel, self.name))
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


def share(name: str) -> Parameter:
    """A number between 0 and 1."""
    return Parameter(name, logit, expit)


def unbounded(name: str) -> Parameter:
    return Parameter(name, np.positive, np.positive)
