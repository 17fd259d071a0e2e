"""An exact fit with fixed effects, by any solver."""

from dataclasses import replace

from .._model.effects import Effects, MeanBasis, with_columns
from .._model.solution import Solution, SolverOptions, joined
from .._runtime.loader import core
from .._runtime.types import Floats, Points
from ..kernels._settled import SettledKernel
from .routing import Method, solve_exact


def solve_with_effects(
    kernel: SettledKernel,
    points: Points,
    y: Floats,
    weights: Floats,
    alphas: Floats,
    options: SolverOptions,
    basis: MeanBasis,
    columns: Floats,
    dual_method: Method | None = None,
) -> tuple[Solution, Effects]:
    """`columns` are the basis at the rows. The solution is that for y less the effects."""
    whitening = basis.whitening(columns[weights > 0], options.fit_intercept)
    level = columns[weights > 0].mean(axis=0) * options.fit_intercept
    white, centred = core.matmul(columns, whitening), core.matmul(columns - level, whitening)
    every, each_alpha = with_columns(y, white, alphas)
    found = solve_exact(kernel, points, every, weights, each_alpha, options, dual_method)
    if not alphas.all() and (found.energy is not None or "eigh" in found.solver):
        raise ValueError(
            "Fixed effects need alpha > 0, unless the kernel can pass through every row."
        )
    effects, mix = Effects.estimate(
        basis,
        whitening,
        alphas,
        core.matmul(centred.T, found.dual),
        lambda own: joined([found], own).expansion(points),
    )
    if found.low is None and found.primal is None and found.polynomial is None:
        dual, intercept = core.matmul(found.dual, mix), found.intercept @ mix
        return replace(found, dual=dual, intercept=intercept), effects
    # The others either cost little, or have digits that such a sum would lose.
    rest = y - core.matmul(columns, effects.coefficients)
    return solve_exact(kernel, points, rest, weights, alphas, options, dual_method), effects
