"""The shapes of kernel that the default search tries, on standardised coordinates."""

import copy
import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._runtime.types import Floats
from ..kernels import (
    RBF,
    Categorical,
    Constant,
    Kernel,
    Laplacian,
    Linear,
    Mapped,
    Matern,
    Periodic,
    Scaled,
    Sum,
)
from ..kernels._arguments import RADIAL
from ..kernels._stationary import Radial

# The lengths at which the Euclidean kernels fit about alike, since rougher ones need longer.
_EQUIVALENT_LENGTH = {"rbf": 1.0, "matern52": 1.6, "matern32": 2.4, "matern12": 6.0}
# A column this many times longer than the shortest changes the kernel by under a millionth.
_IDLE = 1e3


def product(kernels: Iterable[Kernel | None]) -> Kernel:
    return functools.reduce(operator.mul, [k for k in kernels if k is not None] or [Constant()])


def factors(kernel: Kernel) -> tuple[Any, Any]:
    """The kernel on numbers and the one on categories, of a product of the two. Either may be
    None."""
    both = kernel._children if kernel.columns is None else (kernel,)
    numbers = next((k for k in both if isinstance(k, Radial | Mapped)), None)
    return numbers, next((k for k in both if isinstance(k, Categorical)), None)


def on_categories(categories: list[int]) -> Categorical | None:
    """At first they may all differ and still leave some correlation."""
    if not categories:
        return None
    correlation = np.exp(-min(0.2, 1 / len(categories)))
    return Categorical(np.full(len(categories), correlation), columns=categories)


def with_profile(kernel: Kernel, name: str, shape: list[float]) -> Kernel:
    """With its Euclidean kernels replaced by the named one."""
    if isinstance(kernel, Radial) and kernel._shorthand != "laplacian":
        ratio = _EQUIVALENT_LENGTH.get(name, 1) / _EQUIVALENT_LENGTH.get(kernel._shorthand, 1)
        return RADIAL[name](
            kernel.length_scale * ratio, *shape, columns=kernel.columns, **held_shape(shape)
        )
    return kernel._with_children([with_profile(child, name, shape) for child in kernel._children])


def held_shape(shape: list[float]) -> dict[str, str]:
    return {"alpha_bounds": "fixed"} if shape else {}


def with_lengths(radial: Radial, columns: list[int], lengths: Floats) -> Radial:
    fresh = copy.copy(radial)
    fresh.columns, fresh.length_scale = columns, lengths
    return fresh


def with_warps(kernel: Kernel, warp_of: dict[int, int]) -> Kernel:
    """Each column's warp joins it with a length of its own, so that either may take over."""
    radial, categorical = factors(kernel)
    lengths = dict(zip(radial.columns, radial.length_scale, strict=True))
    for column, warp in warp_of.items():
        if column in lengths:
            # One that was idle may matter once it is warped.
            lengths[warp] = min(lengths[column], 10 * radial.length_scale.min()) * np.sqrt(2)
            lengths[column] *= np.sqrt(2)
    return product([with_lengths(radial, [*lengths], np.array([*lengths.values()])), categorical])


def with_columns(kernel: Kernel, added: list[int]) -> Kernel:
    """With more columns, each at first as long as a middling one."""
    radial, categorical = factors(kernel)
    length = np.clip(np.median(radial.length_scale), 3, 10 * radial.length_scale.min() + 3)
    lengths = np.append(radial.length_scale, np.full(len(added), length))
    return product([with_lengths(radial, radial.columns + added, lengths), categorical])


def with_maps(kernel: Kernel, *, free: bool) -> Kernel:
    """With the entries of its maps open to tuning, or held."""
    if isinstance(kernel, Mapped):
        return copy.copy(kernel).set_params(matrix_bounds=None if free else "fixed")
    return kernel._with_children([with_maps(child, free=free) for child in kernel._children])


def as_l1(kernel: Kernel, stretch: float) -> Kernel:
    radial, categorical = factors(kernel)
    rates = 1 / radial.length_scale
    # Under L1 a weak column counts in proportion, where before it counted by its square.
    lengths = stretch * rates.sum() / np.linalg.norm(rates) / (rates * np.sqrt(rates / rates.max()))
    return product([Laplacian(lengths, columns=radial.columns), categorical])


def with_metric(kernel: Kernel, most: int) -> Kernel | None:
    """A full linear map of the columns that matter most, starting as their length scales."""
    radial, categorical = factors(kernel)
    lengths, order = radial.length_scale, np.argsort(radial.length_scale, kind="stable")
    kept = np.sort(order[:most][lengths[order[:most]] < lengths.min() * _IDLE / 10])
    if len(kept) < 2 or (lengths[kept] ** -2).sum() < 0.9 * (lengths**-2).sum():
        return None
    # Weak columns start a little stronger, so that the map can still find a use for them.
    common = float(np.exp(np.log(lengths[kept]).min())) * 2
    spreads = np.minimum(lengths[kept] / common, 30)
    columns = [Scaled(radial.columns[k], 0.0, s) for k, s in zip(kept, spreads, strict=True)]
    inner = with_lengths(radial, None, common)  # type: ignore[arg-type]
    return product([Mapped(inner, np.eye(len(kept)), columns=columns), categorical])


def additive(numbers: dict[int, float], categories: dict[int, float], rough: bool) -> Kernel:
    """Π (1 + wⱼ·kⱼ) over single columns, which holds every order of interaction, each weaker than
    the last (Duvenaud, Nickisch and Rasmussen, Additive Gaussian processes, 2011)."""
    one = Constant(value_bounds="fixed")
    singles = [
        one + w * (Laplacian(6.0, columns=[j]) if rough else Matern(3.0, columns=[j]))
        for j, w in numbers.items()
    ]
    singles += [
        one + w / 4 * Categorical(0.0, columns=[j], correlation_bounds="fixed")
        for j, w in categories.items()
    ]
    return product(singles) if len(singles) > 1 else singles[0].k2.k2  # type: ignore[attr-defined]


def trend(columns: list[int]) -> Kernel:
    return Linear(columns=columns)


def cycle(column: int, period: float, fixed: bool, drift: Kernel) -> Kernel:
    bounds = "fixed" if fixed else None
    return Periodic(1.5, period, columns=[column], period_bounds=bounds) * drift


def slow(columns: list[int], lengths: Floats) -> Kernel:
    return RBF(lengths, columns=columns)


def widened(kernel: Kernel, factor: float) -> Kernel:
    if isinstance(kernel, Radial):
        return with_lengths(kernel, kernel.columns, np.multiply(kernel.length_scale, factor))  # type: ignore[arg-type]
    return kernel._with_children([widened(child, factor) for child in kernel._children])


def weighted(kernel: Kernel, weight: float) -> Kernel:
    """With the factor taken into each term, so that a sum stays flat."""
    if isinstance(kernel, Sum):
        return Sum(*(weighted(term, weight) for term in kernel.kernels))
    first, *others = kernel._children if kernel.columns is None else (kernel,)
    if isinstance(first, Constant) and others:
        return product([Constant(first.value * weight), *others])
    return weight * kernel


def relevance(kernel: Kernel, count: int) -> Floats:
    """For each coordinate, about how fast the kernel falls along it: the squared inverse length."""
    rates = np.zeros(count)
    for own in kernel._walk():
        if isinstance(own, Mapped):
            matrix = own.matrix / [column.spread for column in own.columns or []]
            sources = [column.column for column in own.columns or []]
            rates[sources] += (matrix**2).sum(axis=0) / own.kernel.length_scale**2  # type: ignore[attr-defined]
        elif isinstance(own, Radial) and own.columns:
            rates[own.columns] += np.asarray(own.length_scale, float) ** -2
        elif isinstance(own, Categorical):
            rates[own.columns] += 1 - own.correlation
    return rates
