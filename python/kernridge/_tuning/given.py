"""Tunes the kernel that a user wrote: an expression, or a name on a grid of gammas."""

import copy
import itertools
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime.types import Floats
from ..kernels import Constant, Kernel, Linear, Product, RationalQuadratic, Sum, WhiteNoise
from ..kernels._arguments import (
    RADIAL,
    SHAPE_KEYS,
    WITHOUT_GAMMA,
    kernel_name,
    settle_kernel,
)
from ..kernels._derived import per_column
from ..kernels._stationary import Radial
from .request import Request
from .trials import Trial
from .tuner import Tuner, geometric

# The starts besides the given one have lengths that are these shares of the data's spread, and each
# further term's is this many times shorter, so that terms of one kind do not start alike.
_LENGTH_SHARES, _STAGGER = (2.0, 0.4, 0.05), 4.0
_NOISE_SHARES = 1e-4, 1e-2, 0.5
# One of those starts is followed if it lies above the first optimum by less than this multiple of
# what the given start did, plus this much deviance for each row.
_REACH, _NEAR = 3.0, 0.5


def params_for(request: Request, name: str) -> dict[str, Any] | None:
    """In a list of kernels they go to those that take any. If none does, that is an error."""
    takers = {"callable", *SHAPE_KEYS} & set(map(kernel_name, request.kernels or []))
    return request.kernel_params if name in takers or not takers else None


def on_a_grid(tuner: Tuner, kernel: Any) -> list[Trial | None]:
    """The best alpha for every setting of a kernel whose lengths are not learnt."""
    request, X = tuner.request, tuner.scorer.rows.X
    name, gammas = kernel_name(kernel), list[Any](request.gammas or [])
    if name in (*WITHOUT_GAMMA, "callable", "expression"):
        gammas = [None]
    elif not gammas:
        terms = np.abs(X).sum(axis=1) if name == "chi2" else (X**2).sum(axis=1)
        gammas = [factor / float(terms.mean() or 1) for factor in geometric(1e-3, 1e2, 4)]
    found, degrees = [], request.degrees if name == "poly" else request.degrees[:1]
    for gamma, degree in itertools.product(gammas, degrees):
        params = params_for(request, name)
        settled = settle_kernel(X, None, kernel, gamma, None, degree, request.coef0, params)
        settled.check_domain("X", X)
        found.append(at_best_alpha(tuner, settled.expression, gamma))
    return found


def at_best_alpha(tuner: Tuner, kernel: Kernel, gamma: float | None = None) -> Trial | None:
    unscored = replace(Trial.unscored(kernel, np.ones(1), kernel._shorthand), gamma=gamma)
    return tuner.best_alphas(unscored, tuner.alpha_grid(kernel))


def learns_lengths(request: Request, kernel: Any) -> bool:
    return request.gammas is None and kernel_name(kernel) in RADIAL


def with_weights(kernel: Kernel) -> Kernel:
    """A `Linear` term has no scale of its own, so it gets a weight, unless it is the only term
    without one. That term's weight is the amplitude."""
    if not isinstance(kernel, Sum):
        return kernel
    bare = [term for term in kernel.kernels if _weight_of(term) is None]
    lines = [term for term in bare if isinstance(term, Linear)]
    lines = lines[1:] if len(lines) == len(bare) else lines
    return Sum(*(1.0 * k if any(k is line for line in lines) else k for k in kernel.kernels))


def _weight_of(term: Kernel) -> Kernel | None:
    factors = term.kernels if isinstance(term, Product) else (term,)
    return next((k for k in factors if isinstance(k, Constant | WhiteNoise)), None)


def _fitted_to_data(tuner: Tuner, kernel: Kernel, share: float) -> Kernel:
    """With free lengths at this share of the columns' spreads, and terms of equal variance."""
    fresh, rows = copy.deepcopy(kernel.with_theta(kernel.theta)), tuner.scorer.rows
    settled = tuner.scorer.settle(fresh)
    points, earlier = settled.features.of(rows.X), 0
    for (own, parameter), run in zip(fresh._free_parameters(), settled.parameter_runs, strict=True):
        if isinstance(own, Radial) and parameter.name == "length_scale":
            spreads: Floats = per_column(points[:, run].std(axis=0), own.columns, np.maximum)
            spreads = np.where(spreads > 0, spreads, spreads.max() or 1)
            shared = np.size(own.length_scale) == 1
            lengths = np.linalg.norm(spreads) if shared else spreads * np.sqrt(len(spreads))
            own.length_scale = lengths * share / _STAGGER**earlier
            earlier += 1
    terms = fresh.kernels if isinstance(fresh, Sum) else ()
    weights = [_weight_of(term) for term in terms]
    movable = [isinstance(weight, Constant) and bool(weight._free()) for weight in weights]
    sizes = [tuner.typical_alpha(term) for term in terms]
    anchors = [
        s for s, term, free in zip(sizes, terms, movable, strict=True) if not (free or term._noise)
    ]
    for weight, size, free in zip(weights, sizes, movable, strict=True):
        if free and isinstance(weight, Constant):
            weight.value *= (anchors or sizes)[0] / size
    for own, parameter in fresh._free_parameters():
        if isinstance(own, WhiteNoise):
            setattr(own, parameter.name, _NOISE_SHARES[1] * (fresh._variance or 1))
    return fresh.with_theta(fresh.theta)


def has_free_noise(kernel: Kernel) -> bool:
    return any(isinstance(own, WhiteNoise) for own, _ in kernel._free_parameters())


def tuned(tuner: Tuner, kernel: Kernel) -> Trial | None:
    """From the given start, and from those that suit the data if they look as good."""
    label = kernel._shorthand
    # A free WhiteNoise does alpha's job, and keeps it.
    holds_noise = has_free_noise(kernel) and tuner.request.alphas is None
    shares = (0.0,) if holds_noise else _NOISE_SHARES
    given = tuner.start([kernel.with_theta(kernel.theta)], shares, label)
    others = [_fitted_to_data(tuner, kernel, share) for share in _LENGTH_SHARES]
    others = [k for place, k in enumerate(others) if k != kernel and k not in others[:place]]
    starts = tuner.ranked((tuner.start([k], shares, label) for k in others), as_starts=True)
    first = tuner.descend(given, evaluations=150, fixed_alpha=holds_noise, patient=True)
    found = [first]
    if tuner.request.effort != "thorough":
        starts = [start for start in starts[:1] if _is_within_reach(tuner, start, given, first)]
    for start in starts:
        best = tuner.best(found, as_starts=True)
        # A start that was worse than the given one is followed only while it gains fast.
        ahead = tuner.best([given, start], as_starts=True) is start
        rival = np.inf if ahead or best is None else tuner.merit(best)
        found.append(
            tuner.descend(
                start, evaluations=100, fixed_alpha=holds_noise, rival=rival, patient=True
            )
        )
    return tuner.best(found, as_starts=True)


def _is_within_reach(tuner: Tuner, start: Trial, given: Trial | None, end: Trial | None) -> bool:
    """A given start that is far nearer to its optimum than our own starts are holds knowledge of
    the data, such as the size of each term, which those would only have to find again."""
    if given is None or end is None:
        return True
    ours, theirs = (tuner.height(trial) - tuner.height(end) for trial in (start, given))
    return ours < _REACH * theirs + _NEAR


def shape_of(request: Request) -> list[float]:
    """The shape of rational_quadratic, once kernel_params is known to be of use."""
    names = [k for k in request.kernels or ["rbf"] if learns_lengths(request, k)]
    X = np.zeros((1, 1))
    settled = [settle_kernel(X, None, k, kernel_params=params_for(request, k)) for k in names]
    return [k.expression.alpha for k in settled if isinstance(k.expression, RationalQuadratic)][:1]


def has_shape_of(tuned: Kernel, kernel: Kernel) -> bool:
    """Whether the two differ only in their free parameters."""
    theta = tuned.theta
    return len(theta) == len(kernel.theta) and kernel.with_theta(theta) == tuned.with_theta(theta)


def warn_if_untuned(argument: Any, kernel: Kernel) -> None:
    if len(argument.theta):
        why = (
            "has no translation"
            if any(own._in_python for own in kernel._walk())
            else "is not positive definite"
        )
        warnings.warn(
            f"The kernel {argument!r} {why}, so only alpha is tuned and its own parameters stay as "
            "given. Write it with kernridge.kernels to have them tuned, or give it 'fixed' bounds.",
            UserWarning,
            stacklevel=2,
        )
