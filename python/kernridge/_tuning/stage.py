"""The moves of a search on one set of rows: sweep a grid, or descend a gradient."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from .._runtime.progress import report
from .._runtime.types import Floats
from ..kernels._settled import Kernel
from .scoring import Score, Scorer
from .space import Space
from .trials import Trial, length_scale, with_lengths

# The standard deviation of a weak prior on each log length scale about their mean. It only matters
# where the data say little, and there it keeps a handful of rows from inventing structure.
_PRIOR_SPREAD = 3.0
# Descent stops at a step that gains less than this many parameters' worth.
_SMALL_GAIN = 0.02
_MOST_EVALUATIONS = 60
_POLISHING_EVALUATIONS = 12
# A step on the held-out error costs three on the likelihood, which is too much on more rows.
_POLISHING_ROWS = 1500
# What a polish must gain for each number that it moves: twice the price in Akaike's rule.
_POLISHING_PRICE = 4


class Stage:
    def __init__(self, scorer: Scorer, space: Space, record: list[Trial]) -> None:
        self.scorer, self._space, self._record = scorer, space, record
        self._rows, self._targets = scorer.rows.y.shape
        split = scorer.rows.splits is not None
        self._descend_by_likelihood = space.descend_by_likelihood and not split
        self._choose_by_likelihood = space.choose_by_likelihood and not split

    def ranked(self, trials: Sequence[Trial | None], *, as_starts: bool = False) -> list[Trial]:
        by_likelihood = self._descend_by_likelihood if as_starts else self._choose_by_likelihood
        usable = [trial for trial in trials if trial and np.isfinite(trial.merit(by_likelihood))]
        return sorted(usable, key=lambda trial: trial.merit(by_likelihood))

    def sweep(self, kernel: Kernel, alphas: Sequence[float], learnt_scales: int = 0) -> list[Trial]:
        report("tuning", 0)
        scores = self.scorer.sweep(kernel, alphas)
        missing = Score(*np.full((2, self._targets), np.nan))
        trials = [
            Trial(
                kernel, np.full(self._targets, alpha), score or missing, self._rows, learnt_scales
            )
            for alpha, score in zip(alphas, scores, strict=True)
        ]
        self._record += trials
        return [trial for trial in trials if trial.score is not missing]

    def best_alphas(
        self, kernel: Kernel, alphas: Sequence[float], learnt_scales: int = 0
    ) -> Trial | None:
        """The best alpha for this kernel, or the best for each target."""
        trials = self.ranked(self.sweep(kernel, alphas, learnt_scales))
        if not (trials and self._space.alpha_per_target):
            return trials[0] if trials else None
        errors = np.array([trial.score.error for trial in trials])
        deviances = np.array([trial.score.deviance for trial in trials])
        best = np.argmin(deviances if self._choose_by_likelihood else errors, axis=0)
        each = best, np.arange(self._targets)
        chosen = np.array([trial.alphas for trial in trials])[each]
        return replace(trials[0], alphas=chosen, score=Score(errors[each], deviances[each]))

    def polished(self, start: Trial) -> Trial:
        """The likelihood assumes Gaussian noise of one size. Where that is far from true, the
        held-out error can be lowered by more than its own freedom to overfit explains."""
        mixed = self._descend_by_likelihood and not self._choose_by_likelihood
        if not mixed or self._rows > _POLISHING_ROWS:
            return start
        found = self.descend(start, per_feature=start.learnt_scales > 0, polish=True) or start
        gain = start.score.objective(False) - found.score.objective(False)
        return found if gain > _POLISHING_PRICE * (2 + start.learnt_scales) / self._rows else start

    def descend(
        self, start: Trial, *, per_feature: bool, fixed_alpha: bool = False, polish: bool = False
    ) -> Trial | None:
        """Moves alpha and the length scales, together or each by itself, downhill from `start`.

        A polish takes a few steps on the held-out error, whatever the criterion.
        """
        by_likelihood = self._descend_by_likelihood and not polish
        space, kernel = self._space, start.kernel
        scales, varying = 1 / length_scale(kernel), space.varying
        # Each length scale as the logarithm of a multiple of its column's spread.
        logs = -np.log(scales * space.spreads)[varying]
        count = len(logs) if per_feature else 1
        learnt = count - 1 if per_feature else start.learnt_scales
        prior = per_feature / (_PRIOR_SPREAD**2 * self._rows)
        alpha = float(np.exp(np.log(start.alphas).mean()))
        best: tuple[float, Trial | None] = np.inf, None

        def objective(point: Floats) -> tuple[float, Floats]:
            nonlocal best
            report("tuning", 0)
            moved, offsets = scales.copy(), logs + point[1:]
            moved[varying] *= np.exp(-point[1:])
            tried = with_lengths(kernel, 1 / moved)
            ridge = float(start.alphas[0]) if fixed_alpha else alpha * float(np.exp(point[0]))
            score = self.scorer.with_gradient(tried, ridge, by_likelihood)
            if score is None or score.gradient is None:
                # Uphill from the best so far, so that the line search backs away.
                return (best[0] + 1 if best[1] else 0.0), np.zeros_like(point)
            offsets -= offsets.mean()
            value = score.objective(by_likelihood) + prior * offsets @ offsets
            slopes = 2 * prior * offsets - score.gradient[1:][varying]
            if value < best[0]:
                trial = Trial(tried, np.full(self._targets, ridge), score, self._rows, learnt)
                best = value, trial
            return value, np.append(score.gradient[0], slopes if per_feature else slopes.sum())

        def stop_at_a_small_gain(_: Floats) -> None:
            history.append(best[0])
            if len(history) > 2 and history[-3] - history[-1] < 4 * _SMALL_GAIN / self._rows:
                raise StopIteration

        history: list[float] = []
        shortest, longest = np.log(space.length_limits)
        room = np.column_stack([np.minimum(shortest - logs, 0), np.maximum(longest - logs, 0)])
        bounds = room if per_feature else [(room[:, 0].max(), room[:, 1].max())]
        alpha_room = (0, 0) if fixed_alpha else np.log(np.array(space.alpha_limits(kernel)) / alpha)
        minimize(
            objective,
            np.zeros(1 + count),
            jac=True,
            method="L-BFGS-B",
            bounds=[alpha_room, *bounds],
            callback=stop_at_a_small_gain,
            options={
                "maxfun": _POLISHING_EVALUATIONS if polish else _MOST_EVALUATIONS,
                "maxcor": 30,
                "maxls": 6,
                "gtol": 0.02 / self._rows,
            },
        )
        if best[1]:
            self._record.append(best[1])
        return best[1]
