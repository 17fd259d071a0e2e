"""Checks of scalar arguments. Each error names the argument."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._runtime.types import Floats


def number(name: str, value: Any, least: float = -math.inf, *, strict: bool = False) -> float:
    """A finite number that is at least `least`, or above it if `strict`."""
    if not isinstance(value, float | int | Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, but it is {value!r}.")
    result = float(value)
    if not math.isfinite(result) or result < least or (strict and result == least):
        bound = "" if least == -math.inf else f" and {'above' if strict else 'at least'} {least:g}"
        raise ValueError(f"{name} must be finite{bound}, but it is {value!r}.")
    return result


def positive(name: str, value: Any) -> float:
    return number(name, value, 0, strict=True)


def level(value: Any) -> None:
    if positive("level", value) >= 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, but it is {value!r}.")


def whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, but it is {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but it is {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, but it is {value!r}.")
    return bool(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {list(options)}, but it is {value!r}.")
    return value


def numbers(name: str, value: Any, *, strict: bool = False) -> Floats:
    """A number or a flat sequence of them, none negative, and none zero if `strict`."""
    if isinstance(value, float | int):
        return np.array([number(name, value, 0, strict=strict)])
    values = np.atleast_1d(np.asarray(value, dtype=object))
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"{name} must be a number or a flat list of numbers, but it is {value!r}.")
    return np.array([number(name, item, 0, strict=strict) for item in values])


def one_or_each(name: str, values: Floats, count: int, noun: str) -> Floats:
    if len(values) not in (1, count):
        raise ValueError(
            f"{name} has {len(values)} values, but there are {count} {noun}s. "
            f"Give one value, or one for each {noun}."
        )
    return values.repeat(count // len(values))


def memory_limit(value: Any) -> float | None:
    return None if value is None or value == math.inf else positive("memory_limit", value)


def generator(random_state: Any) -> np.random.Generator:
    """None is fresh entropy, and never numpy's global state."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(whole("random_state", random_state, 0))


def verbosity(value: Any) -> bool | None:
    if value is None:
        return None
    if not isinstance(value, Integral | np.bool_):
        raise TypeError(f"verbose must be True, False or None, but it is {value!r}.")
    return bool(value)
