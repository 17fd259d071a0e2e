"""The last part of a search where many rows have few columns, as on a map or in a long series.

Such data often vary on several scales at once. A sample or a block of rows shows only some of
them, and the sparse factor's likelihood shows them all.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._data.columns import Columns
from .._exact.nearest import FEW_COLUMNS, has_nearest_rows
from .._runtime.loader import core
from ..kernels import Kernel, Sum
from ..kernels._settled import SettledKernel
from . import candidates as make
from .budget import Budget
from .given import learns_lengths
from .prior import Prior
from .request import Request
from .rows import TuningRows
from .sparse_scoring import SparseScorer
from .trials import Trial
from .tuner import Moves, Tuner, geometric

# Up to this many rows, exact factors of a sample see nearly all that there is.
MANY_ROWS = 10_000
# How many rows are scored while shapes are compared. The chosen one is tuned on several times more.
_COMPARED_ROWS = {"quick": 10_000, "default": 30_000, "thorough": 100_000}
_FINAL_MULTIPLE = 5
# A sample that is predicted to within this share of y's variance is free of noise. Its best alpha
# is then set by rounding, which only an exact factor shows.
_LEAST_ERROR = 1e-6
# Rounding moves a fit's predictions by about eps·√n times the kernel's variance over alpha.
_ROUNDING_MARGIN = 2
# Each term adds about one plain fit's time, for which it must gain this much deviance a row. A long
# scale decides the predictions in gaps, yet only the few rows that lie far apart gain by it.
_PRICE_OF_A_TERM = 0.001
_MOST_ADDED_SCALES = 2
# A new term starts with one of these shares of what already varies over its length.
_NEW_WEIGHTS = 0.3, 2.0
_SUMS = "sum", "blend", "trend"
_PROFILES = "matern12", "matern32", "matern52", "rbf"


class _SparseTuner(Tuner):
    def alpha_limits(self, kernel: Kernel) -> tuple[float, float]:
        low, high = super().alpha_limits(kernel)
        rounding = _ROUNDING_MARGIN * np.finfo(float).eps * len(self.scorer.rows) ** 0.5
        return max(low, self.typical_alpha(kernel) * rounding / self.request.most_rounding), high

    def merit(self, trial: Trial) -> float:
        return super().merit(trial) + _PRICE_OF_A_TERM * len(trial.kernel.terms)


@dataclass(frozen=True, eq=False)
class AllRows:
    rows: TuningRows
    columns: Columns | None
    prior: Prior
    request: Request
    budget: Budget
    record: list[Trial]

    def suits(self, best: Trial, dimensions: int, room: float) -> bool:
        """`best` is from a sample, and `room` is in bytes."""
        rows, request = self.rows, self.request
        is_free = request.alphas is None and not (request.alpha_per_target or request.labels)
        if not (is_free and request.criterion != "loo" and len(rows) > MANY_ROWS):
            return False
        # Rivals could not be compared, since each would be scored with its own neighbours.
        if len(request.kernels or []) > 1 and not all(
            learns_lengths(request, k) for k in request.kernels or []
        ):
            return False
        if dimensions > FEW_COLUMNS or best.score.error.mean() < _LEAST_ERROR:
            return False
        kernel = self._settle(best.kernel)
        points = kernel.features.of(rows.X[:1])
        if not has_nearest_rows(kernel, points):
            return False
        # Each added scale has features of its own, and the gradient holds a copy of all.
        width = points.shape[1] + _MOST_ADDED_SCALES * dimensions
        needed = core.SparseLikelihood.bytes(len(rows), width, self._final_rows)
        return bool(needed + 16 * len(rows) * width <= room)

    def finished(self, start: Trial, *, fixed_alpha: bool = False) -> Trial | None:
        """With all its numbers tuned once more."""
        tuner = self._tuner(start.kernel, self._final_rows)
        self.budget.label = "tuning on all the rows"
        found = tuner.descend(start, evaluations=20, fixed_alpha=fixed_alpha)
        if found is None or fixed_alpha:
            return found
        return replace(found, alphas=np.maximum(found.alphas, tuner.alpha_limits(found.kernel)[0]))

    def best_shape(
        self, champions: dict[str, Trial], numbers: list[int], names: list[str] | None
    ) -> Trial | None:
        """From the best of each kind on a sample. With `names`, only those profiles are tried."""
        plain = champions.get("scaled") or champions["shared"]
        tuner = self._tuner(plain.kernel, _COMPARED_ROWS[self.request.effort])
        profiles = [name for name in _PROFILES if names is None or name in names]
        with self.budget.share(0.2, "tuning on all the rows"):
            single = tuner.descend(plain, evaluations=15)
            if single is None:
                return None
            single = _with_best_profile(tuner, single, profiles)
            if names is None and (mapped := make.with_metric(single.kernel, len(numbers))):
                single = _better(tuner, single, mapped, f"{single.label} with a learnt metric")
        with self.budget.share(0.2):
            # Sums are left out, since a sample takes long scales for a trend.
            others = [t for kind, t in champions.items() if t is not plain and kind not in _SUMS]
            other = tuner.best(map(tuner.rescored, others))
            other = tuner.descend(other, evaluations=20, rival=tuner.merit(single))
            best = tuner.best([single, other]) or single
        if names is not None:
            return best
        with self.budget.share(0.75, "trying more length scales"):
            for _ in range(_MOST_ADDED_SCALES):
                if not tuner.affords(15):
                    break
                richer = self._with_another_scale(tuner, best, single.kernel, numbers)
                if richer is None or tuner.best([best, richer]) is best:
                    break
                best = richer
        return best

    @property
    def _final_rows(self) -> int:
        return _FINAL_MULTIPLE * _COMPARED_ROWS[self.request.effort]

    def _settle(self, kernel: Kernel) -> SettledKernel:
        return SettledKernel(kernel, self.rows.X.shape[1], self.columns)

    def _tuner(self, like: Kernel, most_rows: int) -> Tuner:
        request = replace(self.request, criterion="likelihood")
        scorer = SparseScorer(self.rows, request.fit_intercept, like, most_rows, self.columns)
        return _SparseTuner(scorer, self.prior, request, self.budget, self.record)

    def _with_another_scale(
        self, tuner: Tuner, base: Trial, template: Kernel, numbers: list[int]
    ) -> Trial | None:
        """Scans the new term's length from the rows' spacing to their extent, in spreads."""
        rows, term = self.rows, make.with_profile(template, "matern32", [])
        rates = np.sqrt(make.relevance(term, rows.X.shape[1]))
        settled, alpha = self._settle(base.kernel), float(base.alphas[0])
        noise, found = alpha / float(np.median(rows.weights)), []
        for length in geometric(4 * len(rows) ** (-1 / len(numbers)), 4, 4):
            ends = np.zeros((2, rows.X.shape[1]))
            ends[1, rates.argmax()] = length
            points = settled.features.of(ends)
            pair = settled.matrix(points, points)
            varying = float(pair.trace() / 2 - pair[0, 1]) + noise
            for share in _NEW_WEIGHTS:
                added = make.weighted(make.widened(term, length * rates.max()), share * varying)
                found += tuner.sweep(base.kernel + added, [alpha], f"{base.label} + another scale")
        start = tuner.descend(tuner.best(found), Moves.WEIGHTS, 6)
        richer = tuner.descend(start, evaluations=20)
        if richer is None or tuner.best([base, richer]) is base:
            return richer
        # What was rough may only have been the sum of these scales.
        return _with_best_profile(tuner, richer, list(_PROFILES))


def _better(tuner: Tuner, trial: Trial, kernel: Kernel, label: str) -> Trial:
    start = replace(trial, kernel=kernel, label=label)
    found = tuner.descend(start, evaluations=15, rival=tuner.merit(trial))
    return tuner.best([trial, found]) or trial


def _with_best_profile(tuner: Tuner, start: Trial, profiles: list[str]) -> Trial:
    """Makes the first term smoother, or else rougher, while that gains."""
    known = [own._shorthand for own in start.kernel.terms[0]._walk() if own._shorthand in profiles]
    if not known:
        return start
    place, best = profiles.index(known[0]), start
    for names in profiles[place + 1 :], profiles[:place][::-1]:
        for name in names if best is start else []:
            first, *others = best.kernel.terms
            first = make.with_profile(first, name, [])
            kernel = Sum(first, *others) if others else first
            last, best = best, _better(tuner, best, kernel, start.label.replace(known[0], name, 1))
            if best is last:
                break
    return best
