"""The moves of a search on one set of rows: sweep a grid of alphas, or descend a gradient."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np
from scipy.optimize import minimize

from .._runtime.types import Floats, Mask
from ..kernels import Kernel
from .budget import Budget
from .prior import Prior, Ranges
from .request import Request
from .scoring import Score, Scorer
from .trials import Trial

# alpha stays above this share of the kernel matrix's trace, where rounding cannot decide a score,
# and below this multiple, where the model is already constant.
_ALPHA_RANGE = 1e-13, 1e2
# An alpha that rounding would spoil is raised by this factor at a time.
_SAFER_ALPHA = 3.0
# A label holds only a few bits, so halving an error that is already small proves little: a rich
# kernel can shrink each class to a point. Fitted numbers therefore pay in the error itself, and not
# in its logarithm, as in Mallows's rule with the labels' own variance for the noise.
_PRICE_FOR_LABELS = 3.0
# For the linear kernel, the lower end is this share of its least eigenvalue.
_LINEAR_FLOOR = 1e-7
# Descent stops when its last steps have together gained less than this much deviance for each row,
# plus a small share of one parameter's worth.
_STEPS_JUDGED, _SMALL_GAIN_PER_ROW, _SMALL_GAIN = 3, 6e-4, 0.15
# A patient descent, to the optimum itself, goes on to this share of that gain.
_PATIENCE = 0.01
# It also stops when this many times that gain would not bring it near its rival.
_HOPE = 6
# A descent on the held-out error fits chance this many times as well as one on the likelihood.
_EAGERNESS_OF_ERROR = 3
# A richer model starts with at least this share of the last error as its noise.
_LEAST_NOISE = 0.03
# A polish must gain the price of this many numbers.
_POLISHING_PRICES = 4


class Moves(Enum):
    """What a descent may change besides alpha."""

    WIDTH = auto()  # all lengths by one factor
    WEIGHTS = auto()  # that, and the factors of terms
    ALL = auto()


def geometric(low: float, high: float, ratio: float) -> list[float]:
    count = max(1, int(np.ceil(np.log(high / low) / np.log(ratio) - 1e-6))) + 1
    return np.geomspace(low, high, count).tolist()  # type: ignore[no-any-return]


class Tuner:
    def __init__(
        self, scorer: Scorer, prior: Prior, request: Request, budget: Budget, record: list[Trial]
    ) -> None:
        self.scorer, self.request, self.budget = scorer, request, budget
        self._prior, self._record = prior, record
        self.rows, self._targets = scorer.count, scorer.rows.y.shape[1]
        self._descends_by_likelihood = request.criterion != "loo" and scorer.has_likelihood
        self._chooses_by_likelihood = request.criterion == "likelihood" and scorer.has_likelihood
        self.last_work = 0.0

    def halves(self) -> list[tuple["Tuner", Mask]]:
        """A tuner on each half of the rows, with the scored rows that it does not see."""
        rows, request, found = self.scorer.rows, self.request, []
        units = np.arange(len(rows)) if rows.groups is None else rows.groups
        first = np.isin(units, np.random.default_rng(0).permutation(np.unique(units))[::2])
        for side in first, ~first:
            own = rows.take(np.flatnonzero(side))
            if not own.can_be_scored():
                return []
            scorer = Scorer(
                own, request.fit_intercept, request.most_rounding, one_amplitude=request.labels
            )
            unseen = ~np.isin(self.scorer.scored_ids, own.ids)
            found.append((Tuner(scorer, self._prior, request, self.budget, []), unseen))
        return found

    def merit(self, trial: Trial) -> float:
        if self.request.labels and not self._chooses_by_likelihood:
            price = _PRICE_FOR_LABELS * trial.learnt / trial.rows
            return float(np.logaddexp(trial.score.objective(False), np.log(price + 1e-300)))
        return trial.merit(self._chooses_by_likelihood)

    def height(self, trial: Trial) -> float:
        """What a descent lowers."""
        return trial.score.objective(self._descends_by_likelihood)

    def ranked(self, trials: Iterable[Trial | None], *, as_starts: bool = False) -> list[Trial]:
        key = self.height if as_starts else self.merit
        return sorted((trial for trial in trials if trial and np.isfinite(key(trial))), key=key)

    def best(self, trials: Iterable[Trial | None], *, as_starts: bool = False) -> Trial | None:
        return next(iter(self.ranked(trials, as_starts=as_starts)), None)

    def affords(self, evaluations: float) -> bool:
        return self.budget.left >= evaluations * self.last_work

    def _pay(self, evaluations: int = 1) -> None:
        work, self.scorer.work = self.scorer.work, 0.0
        self.last_work = work / evaluations
        self.budget.spend(work)

    def typical_alpha(self, kernel: Kernel) -> float:
        """The alpha at which noise and signal have one size."""
        rows, variance = self.scorer.rows, kernel._variance
        if variance is None:
            settled = self.scorer.settle(kernel)
            points = settled.features.of(rows.X[:: len(rows) // 1000 + 1].copy())
            variance = float(np.abs(settled.diagonal(points)).mean())
        # A few very heavy rows must not forbid a small alpha for the rest.
        return (variance or 1) * float(min(np.median(rows.weights), rows.weights.mean()))

    def alpha_limits(self, kernel: Kernel) -> tuple[float, float]:
        if self.request.alphas is not None:
            return self.request.alphas[0], self.request.alphas[-1]
        weights, typical = self.scorer.rows.weights, self.typical_alpha(kernel)
        low = _ALPHA_RANGE[0] * typical * min(len(weights), 3000)
        if kernel._shorthand == "linear":
            values = self.scorer.spectrum(self.scorer.settle(kernel)).values
            low = min(low, _LINEAR_FLOOR * values[values > 0].min(initial=np.inf))
        return low, _ALPHA_RANGE[1] * typical * float(weights.sum() / np.median(weights))

    def alpha_grid(self, kernel: Kernel) -> list[float]:
        return self.request.alphas or geometric(*self.alpha_limits(kernel), 10**0.25)

    def sweep(
        self, kernel: Kernel, alphas: Sequence[float], label: str, *, rough: bool = False
    ) -> list[Trial]:
        """A `rough` sweep only looks for a start, and may run in float32."""
        self.scorer.try_single = rough
        scores = self.scorer.sweep(kernel, alphas)
        self._pay(len(alphas))
        missing = Score(*np.full((2, self._targets), np.nan))
        trials = [
            Trial(kernel, np.full(self._targets, alpha), score or missing, self.rows, label)
            for alpha, score in zip(alphas, scores, strict=True)
        ]
        self._record += trials
        return [trial for trial in trials if trial.score is not missing]

    def start(
        self, kernels: Iterable[Kernel], noise_shares: Sequence[float], label: str
    ) -> Trial | None:
        """The best of these kernels, each with alphas that are these shares of its variance."""
        found = []
        for kernel in kernels:
            alphas = np.multiply(noise_shares, self.typical_alpha(kernel))
            alphas = np.unique(np.clip(alphas, *self.alpha_limits(kernel)))
            found += self.sweep(kernel, alphas[::-1].tolist(), label, rough=True)
        return self.best(found, as_starts=True)

    def rescored(self, trial: Trial, *, rough: bool = False) -> Trial | None:
        """A trial from other rows, on these."""
        found = self.sweep(trial.kernel, [self._alpha_of(trial)], trial.label, rough=rough)
        return (
            replace(trial, alphas=found[0].alphas, score=found[0].score, rows=self.rows)
            if found
            else None
        )

    def carried(self, trial: Trial, *, rough: bool = False) -> Trial | None:
        """A trial from fewer rows, on these. Rounding grows with the rows, so an alpha that was
        only just safe there is raised until it is safe here."""
        most = self.alpha_limits(trial.kernel)[1]
        while not (found := self.rescored(trial, rough=rough)) and 0 < self._alpha_of(trial) < most:
            trial = replace(trial, alphas=np.minimum(trial.alphas * _SAFER_ALPHA, most))
        return found

    def best_alphas(self, like: Trial, alphas: Sequence[float]) -> Trial | None:
        """The best alpha for this trial's kernel, or the best for each target."""
        found = self.sweep(like.kernel, alphas, like.label)
        self._record[-len(alphas) :] = [
            replace(trial, gamma=like.gamma, written=like.written)
            for trial in self._record[-len(alphas) :]
        ]
        trials = self.ranked(
            replace(like, alphas=t.alphas, score=t.score, rows=t.rows) for t in found
        )
        if not (trials and self.request.alpha_per_target):
            return trials[0] if trials else None
        errors = np.array([trial.score.error for trial in trials])
        deviances = np.array([trial.score.deviance for trial in trials])
        best = np.argmin(deviances if self._chooses_by_likelihood else errors, axis=0)
        each = best, np.arange(self._targets)
        chosen = np.array([trial.alphas for trial in trials])[each]
        return replace(trials[0], alphas=chosen, score=Score(errors[each], deviances[each]))

    def polished(self, start: Trial) -> Trial:
        """The likelihood assumes Gaussian noise of one size. Where that is far from true, another
        alpha and overall width can lower the held-out error by more than their price."""
        if self._chooses_by_likelihood or not self._descends_by_likelihood or not self.affords(8):
            return start
        found = self.descend(start, Moves.WIDTH, 8, by_error=True) or start
        gain = start.score.objective(False) - found.score.objective(False)
        clear = gain > _POLISHING_PRICES * start.price
        return replace(found, learnt=start.learnt) if clear else start

    def loosened(self, trial: Trial) -> Trial:
        """A start for a richer model. A poorer one may have passed through every row, and from an
        alpha near zero no slope leads back to noise."""
        noise = _LEAST_NOISE * trial.score.error.mean() * np.median(self.scorer.rows.weights)
        alphas = np.maximum(trial.alphas, noise / trial.score.amplitude)
        return replace(trial, alphas=np.minimum(alphas, self.alpha_limits(trial.kernel)[1]))

    def _alpha_of(self, trial: Trial) -> float:
        alphas = trial.alphas
        return float(alphas[0] if alphas.min() == alphas.max() else np.exp(np.log(alphas).mean()))

    def descend(
        self,
        start: Trial | None,
        moves: Moves = Moves.ALL,
        evaluations: int = 50,
        *,
        fixed_alpha: bool = False,
        by_error: bool = False,
        rival: float = np.inf,
        patient: bool = False,
        first_weight: int = 0,
    ) -> Trial | None:
        """Moves downhill from `start`, while the budget lasts. It gives up early if it will not
        come near the merit of `rival`. WEIGHTS moves those from `first_weight` in theta on."""
        if start is None:
            return None
        by_likelihood = self._descends_by_likelihood and not by_error
        ranges = self._prior.ranges(self.scorer.settle(start.kernel))
        ranges.is_weight[:first_weight] = False
        theta, basis = np.clip(start.kernel.theta, *ranges.bounds.T), _basis(ranges, moves)
        low, high = self.alpha_limits(start.kernel)
        alpha = self._alpha_of(start)
        if fixed_alpha or alpha == 0 or low == high:
            alpha_room = 0.0, 0.0
        else:
            alpha = float(np.clip(alpha, low, high))
            alpha_room = np.log(max(low / alpha, 1e-30)), np.log(high / alpha)
        best: tuple[float, Trial | None] = np.inf, None
        history: list[float] = []
        # Heavy tails make the rows worth fewer than the likelihood takes them for.
        caution = max(start.score.kurtosis / 3, 1)
        eagerness = 1 if by_likelihood else _EAGERNESS_OF_ERROR
        calls, self.scorer.try_single, has_weights = 0, True, ranges.is_weight.any()

        def objective(point: Floats) -> tuple[float, Floats]:
            nonlocal best, calls
            if calls >= evaluations or (calls and self.budget.left <= 0):
                raise StopIteration
            if not np.isfinite(point).all():  # L-BFGS-B has overflowed on a nearly perfect fit
                raise StopIteration
            calls += 1
            free = theta + (ranges.steps * point[1:] if basis is None else basis @ point[1:])
            moved, ridge = np.clip(free, *ranges.bounds.T), alpha * float(np.exp(point[0]))
            kernel = start.kernel.with_theta(moved)
            score = None
            # The floor on alpha rises with the weights of the terms.
            if not (has_weights and 0 < ridge < self.alpha_limits(kernel)[0] / 3):
                score = self.scorer.with_gradient(kernel, ridge, by_likelihood)
                self._pay()
            if score is None or score.gradient is None or not np.isfinite(score.gradient).all():
                # Uphill from the best so far, so that the line search backs away.
                return (best[0] + self.rows / 10 if best[1] else 0.0), np.zeros_like(point)
            penalty, slopes, learnt = ranges.penalty(moved)
            penalty, slopes = caution * eagerness * penalty, caution * eagerness * slopes
            learnt = eagerness * learnt + start.inherited
            value = self.rows * score.objective(by_likelihood) + penalty
            if value < best[0]:
                found = replace(start, kernel=kernel, score=score, rows=self.rows, gamma=None)
                alphas = np.full(self._targets, ridge)
                best = value, replace(found, alphas=alphas, learnt=learnt)
            slopes += self.rows * score.gradient[1:]
            slopes = ranges.steps * slopes if basis is None else (slopes * (free == moved)) @ basis
            return value, np.append(self.rows * score.gradient[0], slopes)

        def stop_at_a_small_gain(_: Floats) -> None:
            history.append(best[0])
            judged = _STEPS_JUDGED if basis is None else 1
            if len(history) <= judged or best[1] is None:
                return
            gain = history[-1 - judged] - history[-1]
            hopeless = self.merit(best[1]) - _HOPE * gain / self.rows > rival
            if hopeless or gain < self._small_gain * (_PATIENCE if patient else 1):
                raise StopIteration

        room = (ranges.bounds - theta[:, None]) / ranges.steps[:, None]
        room = room if basis is None else np.tile([-25.0, 25.0], (basis.shape[1], 1))
        # With every variable bounded, L-BFGS-B would take the whole gradient as its first step.
        bounds = [alpha_room, *map(tuple, room), (None, None)]
        with contextlib.suppress(StopIteration):
            minimize(
                lambda point: _padded(*objective(point[:-1])),
                np.zeros(len(bounds)),
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                callback=stop_at_a_small_gain,
                options={"maxcor": 30, "maxls": 6, "gtol": 0.02, "ftol": 0},
            )
        if best[1]:
            self._record.append(best[1])
        return best[1]

    @property
    def _small_gain(self) -> float:
        patience = {"quick": 3.0, "default": 1.0, "thorough": 0.2}[self.request.effort]
        return patience * (_SMALL_GAIN + _SMALL_GAIN_PER_ROW * self.rows)


def _padded(value: float, gradient: Floats) -> tuple[float, Floats]:
    return value, np.append(gradient, 0.0)


def _basis(ranges: Ranges, moves: Moves) -> Floats | None:
    """The directions in theta that may be taken, as columns; or None for all."""
    if moves is Moves.ALL:
        return None
    weights = np.flatnonzero(ranges.is_weight) if moves is Moves.WEIGHTS else np.zeros(0, int)
    basis = np.zeros((len(ranges.steps), 1 + len(weights)))
    basis[:, 0], basis[weights, 1 + np.arange(len(weights))] = ranges.widening, 1
    return basis
