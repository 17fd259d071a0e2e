"""One kernel from several that the rows cannot tell apart, which is safer than a choice."""

from dataclasses import replace

import numpy as np

from .._runtime.types import Floats
from ..kernels import Sum
from ..kernels._stationary import Radial
from . import candidates as make
from .trials import Trial
from .tuner import Tuner

_RESAMPLES, _MOST_TERMS, _LEAST_SHARE = 200, 3, 0.1
# Within one resample, merits this close share the win.
_TIE = 0.05
# To choose the best of several flatters it, by about this many fitted numbers more than their mean.
# A kernel that can be told by its name is worth as much.
_CHOICE = 1.5


def _chances(tuner: Tuner, trials: list[Trial]) -> Floats:
    """How often each is best when the rows are reweighted at random (pseudo-BMA+: Yao, Vehtari,
    Simpson and Gelman, Bayesian Analysis 13, 2018)."""
    squares = np.column_stack([trial.score.squares for trial in trials])
    resampled = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(squares))) @ squares
    merits = np.log(resampled / (squares.sum(axis=0) + 1e-300) + 1e-300)
    merits += [tuner.merit(trial) for trial in trials]
    wins = np.exp((merits.min(axis=1, keepdims=True) - merits) / _TIE)
    return np.asarray((wins / wins.sum(axis=1, keepdims=True)).mean(axis=0))


def blended(tuner: Tuner, trials: list[Trial]) -> Trial | None:
    """The mean of the trials' covariances, each weighted by its chance of being the best. Nothing
    is tuned here, so the sum is flattered no more than its terms are."""
    chances = _chances(tuner, trials)
    kept = [k for k in np.argsort(-chances, kind="stable") if chances[k] >= _LEAST_SHARE]
    if len(kept) < 2:
        return None
    terms, shares = [trials[k] for k in kept[:_MOST_TERMS]], chances[kept[:_MOST_TERMS]]
    weights = shares * [term.score.amplitude for term in terms]
    weights /= weights[0]
    others = zip(terms[1:], weights[1:].tolist(), strict=True)
    flattery = np.average([term.learnt for term in terms], weights=shares)
    is_named = isinstance(terms[0].kernel, Radial) and terms[0].label == terms[0].kernel._shorthand
    start = replace(
        terms[0],
        kernel=Sum(terms[0].kernel, *(make.weighted(term.kernel, w) for term, w in others)),
        alphas=weights @ [term.alphas for term in terms],
        label=" + ".join(dict.fromkeys(term.label for term in terms)),
        learnt=max(float(flattery) + _CHOICE * (1 if is_named else -1), 1),
        inherited=max(term.inherited for term in terms),
    )
    alphas = np.clip(start.alphas, *tuner.alpha_limits(start.kernel))
    return tuner.rescored(replace(start, alphas=alphas))
