"""The default's choice of family, which y must suggest and held-out error must confirm."""

from dataclasses import replace

import numpy as np

from .._data.points import column_spreads
from .._runtime.types import Floats, Indices, Mask
from ..families import BoxCox, Family, Gaussian, NegativeBinomial, StudentT
from ..families._arguments import Observed
from . import settings
from .diagnostics import beyond_a_gap, has_two_heavy_tails, is_bounded_at_zero, is_skewed
from .families import Problem, Searched, search_for
from .family_trial import FamilyTrial
from .merit import optimism
from .trials import Start, Trial
from .tune import Tuned


def choose(problem: Problem, earlier: Start | None, before: Family | None) -> Searched:
    """An `earlier` result is for the family `before`, whose link then stays."""
    request, observed = problem.request, problem.observed
    if earlier and before and before._has_link and not before._refuses(observed.y).any():
        again = replace(before, sigma=None) if isinstance(before, BoxCox) else type(before)()
        found = search_for(problem, again, earlier)
    else:
        earlier = None if before and before._has_link else earlier
        found = search_for(problem, Gaussian(), earlier)
        # Whoever fixes the model's other parts, or asks for its effects, means the units of y.
        is_free = request.alphas is None and request.gammas is None and request.basis is None
        is_free &= request.criterion != "likelihood" and not request.is_precomputed
        if is_free and request.fit_intercept and observed.y.shape[1] == 1:
            robust = _without_wild_values(problem, found, earlier)
            found = robust or (None if earlier else _confirmed(problem, found)) or found
    if not isinstance(found.family, Gaussian | StudentT):
        return found
    kept = found.tuned.merged_row >= 0
    if observed.y[kept].min() < 0:
        return found
    rows, eta = found.tuned.held_out
    is_bounded = is_bounded_at_zero(observed.y[kept], eta, observed.y[rows] - eta)
    return replace(found, family=replace(found.family, nonnegative=is_bounded))


def _falls(observed: Observed, rows: Indices, before: Floats, after: Floats) -> Floats:
    """Each row's fall in squared error, as a share of their sum before."""
    y, weights = observed.y[rows], observed.weights[rows]
    unit = np.abs(y - before).max(initial=0) or 1
    with np.errstate(over="ignore", invalid="ignore"):
        old, new = (weights * ((y - own)[:, 0] / unit) ** 2 for own in (before, after))
        return np.asarray(np.nan_to_num((old - new) / (old.sum() or 1), nan=-1.0, neginf=-1.0))


def _pays(falls: Floats) -> bool:
    """Whether they are worth the price of a choice."""
    return bool(len(falls) * falls.sum() > settings.PRICE)


def _falls_between(observed: Observed, first: Searched, second: Searched, kept: Mask) -> Floats:
    """On those of the `kept` rows that both searches held out."""
    (rows, before), (others, after) = first.tuned.held_out, second.tuned.held_out
    both, *places = np.intersect1d(rows, others, return_indices=True)
    own, theirs = (each[kept[both]] for each in places)
    floor = Gaussian(nonnegative=bool(observed.y[kept].min() >= 0))
    means = floor._mean(before[own]), floor._mean(second.family._mean(after[theirs]))
    return _falls(observed, rows[own], *means)


def _wild_rows(observed: Observed, found: Tuned) -> Mask:
    """By their held-out errors, or by y itself where the search did not score them."""
    (rows, eta), counted, y = found.held_out, observed.weights > 0, observed.y[:, 0]
    offsets, wild = np.abs(y - np.median(y[counted])), counted.copy()
    wild[counted] = beyond_a_gap(y[counted])
    if len(rows):
        # A value that the other rows predict is not wild, nor is an error too small to see.
        residuals, spread = y[rows] - eta[:, 0], np.median(offsets[counted])
        is_alone = wild[rows] & (np.abs(residuals) > offsets[rows] / 2)
        is_large = np.abs(residuals) > settings.VISIBLE * (spread or np.inf)
        # A row of little weight is expected to be far off.
        wild[rows] = (is_alone | beyond_a_gap(residuals * observed.weights[rows] ** 0.5)) & is_large
    return wild


def _without_wild_values(
    problem: Problem, gaussian: Searched, earlier: Start | None
) -> Searched | None:
    """They spoil a search, so it is run again without them, which may show lesser ones. The scale
    of Student-t is then that of the other rows. Tuning its tails would discount those too."""
    observed, cleaned, found = problem.observed, problem, gaussian
    for _ in range(settings.WILD_ROUNDS):
        if not (wild := _wild_rows(cleaned.observed, found.tuned)).any():
            break
        y = np.where(wild[:, None], np.median(observed.y), cleaned.observed.y)
        cleaned = replace(
            problem, observed=replace(observed, y=y, weights=cleaned.observed.weights * ~wild)
        )
        found = search_for(cleaned, Gaussian(), earlier)
    if found is gaussian:
        return None
    kept = cleaned.observed.weights > 0
    # A value that the search never fitted could not spoil its errors, but will spoil the model.
    wild_rows = np.flatnonzero(~kept & (observed.weights > 0))
    is_seen = problem.cv is None and np.isin(wild_rows, gaussian.tuned.held_out[0]).all()
    if is_seen and not _pays(_falls_between(observed, gaussian, found, kept)):
        return None
    y, weights = cleaned.observed.y, cleaned.observed.weights
    eta = problem.fit(found.tuned.best).step(y, weights, settings.ROUGH_MODE).state
    rows, held = found.tuned.held_out if len(found.tuned.held_out[0]) else (kept, eta[kept])
    residuals = (y[rows] - held)[:, 0]
    spread = max(
        column_spreads(residuals[:, None], weights[rows])[1][0],
        settings.LEAST_SCALE * np.ptp(y[kept]),
    )
    scale = spread * (settings.WIDER_SCALE if is_skewed(residuals) else 1)
    family = StudentT(settings.WILD_DEGREES, float(scale) or 1.0)
    nearest = float(np.abs(observed.y - eta)[wild_rows].min())
    return Searched(_stiff_enough(found.tuned, family, nearest), family, eta, keeps_amplitude=True)


def _stiff_enough(found: Tuned, family: StudentT, residual: float) -> Tuned:
    """A wild value still pulls the fit by (df + 1) scale² / residual, times the function's variance
    over alpha. Where the other rows have no noise, alpha is raised to keep that within a scale."""
    best, (df, scale) = found.best, family._shape
    if best.cross_fit is None:
        return found
    variance = np.mean(best.cross_fit.variance[:, 0] * found.searched.weights[best.cross_fit.rows])
    least = variance * (df + 1) * scale / max(residual, settings.HARMLESS_SCALES * scale)
    return replace(found, best=replace(best, alphas=np.maximum(best.alphas, least)))


def _confirmed(problem: Problem, gaussian: Searched) -> Searched | None:
    """A family must pass a trial to earn a search of its own, and then pass again."""
    observed, (rows, eta) = problem.observed, gaussian.tuned.held_out
    y, trial = observed.y[observed.weights > 0], FamilyTrial(problem, gaussian.tuned)
    suggested: list[Family] = []
    if y.min() >= 0 and np.ptp(y) > settings.LEAST_RANGE * y.max() and (power := trial.power()):
        are_counts = not y.all() and (y == np.rint(y)).all()
        suggested = [NegativeBinomial(), power] if are_counts else [power]
    elif len(rows) and has_two_heavy_tails((observed.y[rows] - eta)[:, 0]):
        suggested = [StudentT()] if _is_mostly_noise(gaussian.tuned.best) else []
    if not suggested or (plain := trial.plain) is None:
        return None
    tried = [own for own in map(trial.attempt, suggested) if own]
    if not tried:
        return None
    best = tried[0]
    if not _is_supported(_falls(observed, best.rows, tried[-1].means, best.means), best.family):
        best = tried[-1]
    falls = _falls(observed, best.rows, plain.means, best.means)
    # Rows that are predicted closely from their neighbours are so on any scale, and hide what a
    # family would gain beyond them, as in forecasts of seasons that grow.
    is_close = gaussian.tuned.best.score.error.mean() < settings.CLOSE_FIT
    may_matter = is_close or falls.sum() + 2 * np.linalg.norm(falls) > settings.WORTH_A_SEARCH
    # A kernel that was overfitted to a few rows on y's own scale is no fair start on another.
    is_overfitted = best.family._has_link and optimism(gaussian.tuned.best) > settings.OVERFITTED
    if not (is_overfitted or (may_matter and _is_supported(falls, best.family))):
        return None
    found = search_for(problem, best.family, pilot=best.start)
    falls = _falls_between(observed, gaussian, found, observed.weights > 0)
    # Searches on many rows may score different ones, and then the trial decides.
    are_apart = 2 * len(falls) < len(np.unique(best.rows))
    return found if are_apart or _is_supported(falls, best.family) else None


def _is_mostly_noise(best: Trial) -> bool:
    """Otherwise large errors mark where the function is hard, and those rows matter most."""
    fit = best.cross_fit
    return fit is not None and bool(fit.variance.mean() < best.alpha + best.kernel._noise)


def _is_supported(falls: Floats, family: Family) -> bool:
    """Squared errors are mostly noise, which no family removes. A link has paid the price of its
    choice in likelihood, so it stands unless they speak against it. Student-t has not."""
    if not family._has_link:
        return _pays(falls)
    return not (_pays(-falls) and -falls.sum() > settings.SIGNIFICANT_RISE * np.linalg.norm(falls))
