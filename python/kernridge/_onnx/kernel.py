"""The form of each metric and profile. Every built-in kernel is a program of these."""

from collections.abc import Callable
from functools import cache, reduce
from operator import add, mul

import numpy as np

from .._runtime.types import Floats
from ..kernels._settled import SettledKernel
from .graph import Tensor, no_form

# As in the core: a profile is zero long before this, and beyond it could be ∞·0.
_LARGEST_RADIUS = 1000.0


def _metric(kind: str, x: Tensor, Z: Floats, scales: Floats, periods: Floats | None) -> Tensor:
    """Between a column vector and each column of Z, as a row."""
    if kind in ("dot", "cosine", "tanimoto"):
        dot: Tensor = x.op("Transpose") @ Z
        if kind == "dot":
            return dot
        own, theirs = (x * x).sum(0), (Z * Z).sum(axis=0, keepdims=True)
        size: Tensor = own.op("Sqrt") * np.sqrt(theirs) if kind == "cosine" else own + theirs - dot
        return (size > 0.0).where(dot / size, float(kind == "tanimoto"))
    match kind:
        case "squared_distance":
            steps = (x - Z) * scales[:, None]
            terms, scales = steps * steps, np.ones(len(Z))
        case "manhattan":
            terms = (x - Z).op("Abs")
        case "mismatch":
            terms = x.equals(Z).op("Not").as_double()
        case "periodic":
            assert periods is not None
            sines = ((x - Z) / (2 * periods[:, None])).sin_turns()
            terms, scales = sines * sines, scales**2
        case "chi2":
            steps, both = (x < 0.0).where(np.nan, x) - Z, x + Z
            terms = steps * steps / (both > 0.0).where(both, 1.0)
        case _:
            raise no_form(f"the metric {kind!r}")
    return scales[None] @ terms


def _matern(metric: Tensor, rate: float, factor: Callable[[Tensor], Tensor]) -> Tensor:
    radius = metric.op("Sqrt") * rate
    radius = (radius > _LARGEST_RADIUS).where(_LARGEST_RADIUS, radius)
    return factor(radius) * radius.op("Neg").op("Exp")


def _profile(
    name: str, m: Tensor, gamma: float, degree: float, coef0: float, shape: float
) -> Tensor:
    match name:
        case "identity":
            return m
        case "negation":
            return m.op("Neg")
        case "square_root":
            return m.op("Sqrt")
        case "exponential":
            return (m * -gamma).op("Exp")
        case "matern12":
            return (m.op("Sqrt") * -gamma).op("Exp")
        case "matern32":
            return _matern(m, gamma * 3**0.5, lambda r: 1 + r)
        case "matern52":
            return _matern(m, gamma * 5**0.5, lambda r: 1 + r * (1 + r / 3))
        case "rational_quadratic":
            return ((m * (gamma / shape)).log1p() * -shape).op("Exp")
        case "polynomial":
            return (m * gamma + coef0).op("Pow", degree)
        case "sigmoid":
            return (m * gamma + coef0).op("Tanh")
        case "wave":
            return (m + 0.25).sin_turns() * gamma
    raise no_form(f"the profile {name!r}")


def kernel_row(kernel: SettledKernel, x: Tensor, points: Floats) -> Tensor:
    """k(x, points), where x is one point as a column vector."""
    program = kernel._program

    @cache
    def metric(index: int) -> Tensor:
        kind, first, count, scales, periods = program.metrics[index]
        # A count of the features stands for all coordinates from the first on.
        run = np.arange(first, points.shape[1] if count == len(kernel.features) else first + count)
        scales = np.ones(len(run)) if scales is None else scales
        return _metric(kind, x.take(run, 0), points[:, run].T, scales, periods)

    stack: list[Tensor] = []
    for operation, argument, *parameters in program.nodes:
        if operation in ("sum", "product"):
            stack[-argument:] = [reduce(add if operation == "sum" else mul, stack[-argument:])]
        elif operation == "constant":
            stack.append(x.graph.constant(parameters[0]))
        else:
            stack.append(_profile(operation, metric(argument), *parameters))
    return stack[0].op("Expand", np.array([1, len(points)]))  # it may be only a constant
