"""Draws random features for an expression.

By Bochner's theorem a stationary kernel is the mean of cos 2π ω·(x − z) over its spectrum. The
spectrum of a sum is a mixture, and the frequency of a product is the sum of its factors'.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import trim_mean

from .._data.points import dense
from .._runtime.types import Floats, Points
from ._algebra import Constant, Product, Sum, WhiteNoise
from ._base import Kernel
from ._categorical import Categorical
from ._inner_product import Linear
from ._mapped import Mapped
from ._settled import SettledKernel
from ._stationary import Periodic, Radial
from ._waves import Waves

_ROWS_FOR_AN_ORIGIN = 25


@dataclass(frozen=True, eq=False)
class _Term:
    """A kernel, as the mean over draws of h(x)·h(z)·cos 2π ω·(x − z), with h = a + b·u[linear]."""

    variance: float  # at a typical row
    draw: Callable[[int], tuple[Floats, Floats]]  # so many ω, and as many [a, b]
    is_linear: bool = False  # b is not zero
    exact: Floats | None = None  # the [a, b] of features that give it with no waves

    def times(self, factor: float) -> "_Term":
        def draw(count: int) -> tuple[Floats, Floats]:
            turns, heights = self.draw(count)
            return turns, heights * math.sqrt(factor)

        exact = None if self.exact is None else self.exact * math.sqrt(factor)
        return _Term(self.variance * factor, draw, self.is_linear, exact)


class _Spectrum:
    def __init__(self, kernel: SettledKernel, points: Floats, rng: np.random.Generator) -> None:
        self._points, self._rng, program = points, rng, kernel._program
        runs = [np.arange(first, first + count) for _, first, count, _, _ in program.metrics]
        leaves = [node for node in program.nodes if node[0] not in ("constant", "sum", "product")]
        # The leaves that read features, in the order in which `terms` meets them.
        self._runs: Iterator[np.ndarray] = (runs[node[1]] for node in leaves)
        dots = [
            run for run, metric in zip(runs, program.metrics, strict=True) if metric[0] == "dot"
        ]
        self.linear = np.unique(np.concatenate([np.zeros(0, int), *dots]))

    def terms(self, kernel: Kernel) -> list[_Term]:
        """One for each of the kernel's own `terms`."""
        if isinstance(kernel, Sum | Mapped):
            return [term for child in kernel._children for term in self.terms(child)]
        if isinstance(kernel, Product):
            factor = math.prod(own.value for own in kernel.kernels if isinstance(own, Constant))
            others = [self.terms(own) for own in kernel.kernels if not isinstance(own, Constant)]
            if len(others) != 1:
                mixtures = [self._mixture(terms) for terms in others] or [self._constant()]
                others = [[functools.reduce(functools.partial(_product, kernel), mixtures)]]
            return [term.times(factor) for term in others[0]]
        if isinstance(kernel, WhiteNoise):
            return []
        if isinstance(kernel, Constant):
            return [self._constant().times(kernel.value)]
        if isinstance(kernel, Linear) or kernel._has_map:
            return [self._linear(next(self._runs))]
        if isinstance(kernel, Radial | Periodic | Categorical):
            return [self._stationary(kernel, next(self._runs))]
        raise _without_spectrum(f"{kernel!r} has no spectrum to draw random features from")

    def _blank(self, count: int) -> tuple[Floats, Floats]:
        """Draws of the kernel that is 1 everywhere."""
        heights = np.zeros((count, 1 + len(self.linear)))
        heights[:, 0] = 1
        return np.zeros((count, self._points.shape[1])), heights

    def _constant(self) -> _Term:
        return _Term(1.0, self._blank, exact=self._blank(1)[1])

    def _stationary(self, kernel: Radial | Periodic | Categorical, run: np.ndarray) -> _Term:
        def draw(count: int) -> tuple[Floats, Floats]:
            turns, heights = self._blank(count)
            turns[:, run] = kernel._frequencies(count, len(run), self._rng) / (2 * np.pi)
            return turns, heights

        return _Term(1.0, draw)

    def _linear(self, run: np.ndarray) -> _Term:
        """x·z is the mean of (b·x)(b·z) over random signs b."""
        places = 1 + np.searchsorted(self.linear, run)

        def draw(count: int) -> tuple[Floats, Floats]:
            turns, heights = self._blank(count)
            heights[:, 0], heights[:, places] = 0, self._rng.choice([-1, 1], (count, len(run)))
            return turns, heights

        exact = np.zeros((len(run), 1 + len(self.linear)))
        exact[np.arange(len(run)), places] = 1
        # A kernel that is zero on these few rows must still be drawn.
        return _Term(
            float((self._points[:, run] ** 2).sum(axis=1).mean()) or 1.0, draw, True, exact
        )

    def _mixture(self, terms: list[_Term]) -> _Term:
        if len(terms) < 2:
            return terms[0] if terms else self._constant().times(0)
        variances = np.array([term.variance for term in terms])
        chances = variances / variances.sum()

        def draw(count: int) -> tuple[Floats, Floats]:
            turns, heights = self._blank(count)
            chosen = self._rng.choice(len(terms), count, p=chances)
            for index in np.unique(chosen):
                own = chosen == index
                turns[own], heights[own] = terms[index].times(1 / chances[index]).draw(own.sum())
            return turns, heights

        return _Term(float(variances.sum()), draw, any(term.is_linear for term in terms))


def _product(kernel: Kernel, left: _Term, right: _Term) -> _Term:
    if left.is_linear and right.is_linear:
        raise _without_spectrum(f"{kernel!r} multiplies one Linear kernel by another")
    if right.is_linear:
        left, right = right, left

    def draw(count: int) -> tuple[Floats, Floats]:
        (turns, heights), (more, factors) = left.draw(count), right.draw(count)
        return turns + more, heights * factors[:, :1]

    return _Term(left.variance * right.variance, draw, left.is_linear)


def _without_spectrum(reason: str) -> ValueError:
    return ValueError(
        f"RandomFeatureRidge cannot use this kernel: {reason}. It takes kernels with a length "
        "scale, Categorical and Linear, and their sums and products. NystroemRidge takes any."
    )


def _counts(terms: list[_Term], features: int) -> list[int]:
    """Terms that need few features are exact. The others share the rest equally, in pairs: by
    their variances, a small term that decides the detail would get none."""
    needs = [0 if term.exact is None else len(term.exact) for term in terms]
    if sum(needs) > (features if all(needs) else features // 2):
        needs = [need * (need == 1) for need in needs]
    drawn = [place for place, need in enumerate(needs) if not need]
    left = features - sum(needs)
    if left < len(drawn) or not terms:
        raise ValueError(
            f"n_components={features} cannot serve a kernel of {len(terms)} terms beside its "
            "noise. Each term needs at least one."
        )
    for order, place in enumerate(drawn):
        share = left // (len(drawn) - order)
        needs[place] = share - share % 2 if 1 < share < left else share
        left -= needs[place]
    return needs


def draw_waves(
    kernel: SettledKernel, X: Points, features: int, rng: np.random.Generator
) -> tuple[SettledKernel, Floats]:
    """The kernel between rows and waves, and at most so many waves. X are some encoded rows."""
    if kernel.function:
        raise _without_spectrum(f"{kernel.python_part or kernel.expression} has no known spectrum")
    points = dense(kernel.points("X", X[:_ROWS_FOR_AN_ORIGIN]))
    spectrum = _Spectrum(kernel, points, rng)
    terms = spectrum.terms(kernel.expression)
    # The mean of the middle half, since a median is the value of one row. Levels have no origin.
    origin = trim_mean(points, 0.25)
    origin[list(kernel._known_levels)] = 0
    counts, waves, firsts = _counts(terms, features), [], list[int]()
    for term, count in zip(terms, counts, strict=True):
        if term.exact is not None and len(term.exact) == count:
            waves.append(np.hstack([np.zeros((count, points.shape[1] + 1)), term.exact]))
            continue
        start = sum(counts[: len(waves)])
        firsts += range(start, start + count - 1, 2)
        turns, heights = term.draw((count + 1) // 2)
        # A quarter turn apart, a pair spans the same functions wherever the origin is.
        phases = rng.random((len(turns), 1)) + np.array([0, 0.25])
        if count % 2:  # A wave without its partner must not move with the origin.
            phases[-1] += (turns[-1] * origin).sum() % 1
        pairs = [turns.repeat(2, axis=0), phases.ravel(), heights.repeat(2, axis=0)]
        pairs[2] *= math.sqrt(2 / count)
        waves.append(np.column_stack(pairs)[:count])
    every = np.vstack(waves)
    if len(terms) == 1 and not terms[0].is_linear and terms[0].exact is None:
        amplitude = math.sqrt(2 * terms[0].variance / features)
        every, expression = every[:, :-1].copy(), Waves(amplitude, origin, kernel.expression)
    else:
        expression = Waves(1.0, origin, kernel.expression, spectrum.linear.tolist(), counts)
    expression.pairs, expression.keyed = firsts, True
    return SettledKernel(expression, kernel.width, kernel.columns), every


def estimated_kernel(kernel: SettledKernel) -> SettledKernel:
    """The kernel that these waves were drawn for. Any other stands for itself."""
    if isinstance(kernel.expression, Waves) and kernel.expression.kernel is not None:
        return replace(kernel, expression=kernel.expression.kernel)
    return kernel
