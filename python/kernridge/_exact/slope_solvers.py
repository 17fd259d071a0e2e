"""The matrix among values and slopes, and the two ways to solve with it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from .._model.solution import SolverOptions
from .._runtime.loader import core
from .._runtime.memory import fits_in_memory, require_memory, working_limit
from .._runtime.progress import track
from .._runtime.types import Floats
from ..kernels._settled import SettledKernel, require_finite
from ..kernels._smooth import Functionals
from .system import FactoredSystem, Solves

Factor = TypeVar("Factor", bound=Solves)

# Pivots are drawn this many at a time, which is enough for products to run at full speed.
_BLOCK = 192
# What is left of a variance below this share of it is rounding.
_EXHAUSTED = 1e-13
# The steps that are planned for. A molecule's forces take about so many, and most problems fewer.
_USUAL_STEPS = 300
# The largest preconditioner has this share of the full rank, and costs a quarter of a direct solve.
_LARGEST_RANK = 0.2
# Each smaller one may take this share of a direct solve, if that buys as many steps as any needs.
_TRIAL_SHARE, _FEWEST_STEPS = 0.1, 60
# A number that is read from memory takes as long as this many flops of a matrix product.
_FLOPS_FOR_A_READ = 40
# A correction is wanted only for its size, so it is solved to this share.
_ROUGH_GOAL = 0.03
# A true residual within this multiple of the goal is put down to rounding. Corrections judge it.
_FLOOR = 1e6


@dataclass(frozen=True, eq=False)
class SlopeMatrix:
    """Their prior covariance, plus diag(ridge)."""

    kernel: SettledKernel
    functionals: Functionals
    ridge: Floats

    def times(self, columns: Floats) -> Floats:
        return self.kernel.smooth.product(self.functionals, columns) + self.ridge[:, None] * columns

    def diagonal(self) -> Floats:
        """Without the ridge."""
        pairs = self.kernel.smooth.pairs(self.functionals, self.functionals)
        return require_finite(pairs[None]).ravel()

    def factor_if_definite(self) -> "core.Factor | None":
        return self.kernel.smooth.native.factor(self.functionals.parts, self.ridge)

    def factor(self) -> "core.Factor":
        if (found := self.factor_if_definite()) is None:
            self.diagonal()  # says so if the kernel overflows
            raise _singular()
        return found

    def system(self, factor: Factor, fit_intercept: bool) -> FactoredSystem[Factor]:
        system = FactoredSystem(factor, len(self.ridge), fit_intercept)
        system.of_constant = self.functionals.weights[:, :1].copy()
        return system


def _singular() -> Exception:
    return core.ConditioningError(
        "The matrix of these values and slopes is singular to working precision. Raise alpha and "
        "gradient_alpha, or narrow the kernel."
    )


class Direct:
    name, steps = "cholesky", 0

    def __init__(self, matrix: SlopeMatrix) -> None:
        self.solve = matrix.factor().solve

    def solve_roughly_from_now(self) -> None:
        """It has only one accuracy."""


class Iterative:
    """Conjugate gradients, which never store the matrix. The preconditioner is F·Fᵀ plus a
    diagonal, for F from randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber, 2023)."""

    name = "cg"

    def __init__(self, matrix: SlopeMatrix, rank: int, tol: float, most_steps: int) -> None:
        self._matrix, self._most_steps = matrix, most_steps
        self.steps, self._goal = 0, tol
        factor, left = _low_rank(matrix, rank)
        if not (diagonal := matrix.ridge + left).all():
            raise _singular()
        self._scales = diagonal[:, None] ** -0.5
        factor *= self._scales.T
        self._factor, gram = factor, np.eye(len(factor))
        for start in range(0, len(factor), 5 * _BLOCK):  # only its lower triangle is read
            end = start + 5 * _BLOCK
            gram[start:end, :end] += core.matmul(factor[start:end], factor[:end].T)
        if (inner := core.factor_dense(gram, 0.0)) is None:
            raise _singular()
        self._inner = inner

    @staticmethod
    def bytes(size: int, rank: int) -> float:
        return 8 * size * (rank + 4 * min(rank, _BLOCK) + 20) + 12 * rank**2

    def solve_roughly_from_now(self) -> None:
        self._goal = _ROUGH_GOAL

    def _precondition(self, columns: Floats) -> Floats:
        """By Woodbury's identity. numpy's own loops sum in one order on any number of threads."""
        scaled = self._scales * columns
        for own in scaled.T:
            along = self._inner.solve(np.einsum("ij,j->i", self._factor, own.copy())[:, None])
            own -= np.einsum("ij,i->j", self._factor, along[:, 0])
        return np.asarray(self._scales * scaled)

    def solve(self, columns: Floats, /) -> Floats:
        energies = np.abs((columns * self._precondition(columns)).sum(axis=0))
        solved, converged, steps = core.conjugate_gradients(
            self._matrix.times,
            self._precondition,
            columns,
            self._goal * np.sqrt(energies),
            _FLOOR,
            self._most_steps,
            False,
        )
        self.steps += steps
        if not converged:
            raise core.ConvergenceError(
                f"Conjugate gradients did not converge on the slopes in {steps} steps. Raise "
                "max_iter, memory_limit, or alpha and gradient_alpha."
            )
        return solved


def _low_rank(matrix: SlopeMatrix, most: int) -> tuple[Floats, Floats]:
    """Fᵀ, and a diagonal that stands for what F·Fᵀ leaves of the covariance."""
    every, smooth, rng = matrix.functionals, matrix.kernel.smooth, np.random.default_rng(0)
    whole, factor, rank = matrix.diagonal(), np.empty((most, len(every))), 0
    left, floor = whole.copy(), np.maximum(matrix.ridge, _EXHAUSTED * whole)
    for start in track(range(0, most, _BLOCK), "preconditioning"):
        odds = np.where(left > _EXHAUSTED * whole, left, 0) / np.where(floor > 0, floor, 1)
        if odds.sum() < 1:  # the rest is lost in the ridge
            break
        count = min(_BLOCK, most - start, int(np.count_nonzero(odds)))
        chosen = np.sort(rng.choice(len(every), count, replace=False, p=odds / odds.sum()))
        block = smooth.matrix(every[chosen], every)
        if rank:
            block -= core.matmul(factor[:rank, chosen].T, factor[:rank])
        # Pivots may depend on one another. A little more than their rounding keeps them apart.
        corner = block[:, chosen] + np.diag(floor[chosen])
        if (root := core.factor_dense(corner, 0.0)) is None:
            break
        factor[rank : rank + count] = block = root.whiten(block)
        left, rank = np.maximum(left - np.einsum("ij,ij->j", block, block), 0), rank + count
    is_value = every.weights[:, 0] != 0
    for kind in is_value, ~is_value:
        share = left[kind].sum() / (whole[kind].sum() or 1)
        left[kind] = max(share, _EXHAUSTED) * whole[kind]
    return factor[:rank], left


def solvers(matrix: SlopeMatrix, options: SolverOptions) -> list[Callable[[], Direct | Iterative]]:
    """In the order to try them. How fast iteration converges cannot be known beforehand, so small
    preconditioners get a share of what the sure way would cost."""
    size, limit = len(matrix.ridge), options.memory_limit
    what = f"A fit to {size} values and slopes"
    if options.solver == "cholesky":
        require_memory(core.factor_bytes(size), what, "Use solver='auto'.", limit)
        return [partial(Direct, matrix)]
    may_factor = options.solver == "auto" and fits_in_memory(core.factor_bytes(size), limit)
    if may_factor and not matrix.ridge.all():
        return [partial(Direct, matrix)]
    most = int(_LARGEST_RANK * size) + 1
    room = working_limit(limit, Iterative.bytes(size, most))
    while most > 1 and Iterative.bytes(size, most) > room:
        most = int(0.9 * most)
    if not may_factor:
        require_memory(Iterative.bytes(size, most), what, "Fit fewer rows.", limit)
    product = len(matrix.functionals.points) ** 2 * matrix.kernel.smooth.native.flops_per_pair

    def steps_within(flops: float, rank: int) -> float:
        return (flops - 2 * size * rank**2) / (product + 2 * _FLOPS_FOR_A_READ * size * rank)

    def iterative(rank: int, steps: float) -> Callable[[], Iterative]:
        return partial(Iterative, matrix, rank, options.tol, int(min(steps, options.max_iter)))

    direct, ranks = size**3 / 3, [most // 16 + 1, most // 4 + 1]
    trials = [(rank, steps_within(_TRIAL_SHARE * direct, rank)) for rank in ranks]
    found: list[Callable[[], Direct | Iterative]] = [
        iterative(rank, steps) for rank, steps in trials if steps >= _FEWEST_STEPS
    ]
    if not may_factor or steps_within(direct, most) > _USUAL_STEPS:
        found.append(iterative(most, options.max_iter))
    return [*found, partial(Direct, matrix)] if may_factor else found
