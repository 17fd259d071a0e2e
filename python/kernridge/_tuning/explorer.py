"""The default search on one set of rows: from the simplest model to richer ones.

Each kind of model starts from what the kinds before it have found, and is given up as soon as its
descent shows that it will not come near the best. Nothing here chooses: the caller takes the trial
of best merit, in which every fitted number has paid its price.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._runtime.types import Floats
from ..kernels import Kernel, Sum
from . import candidates as make
from .blend import blended
from .champions import NEAR, Champions
from .coordinates import Coordinates
from .levels import level_scores
from .metric import learnt_metric
from .radial import RadialSearch
from .screening import cycles
from .trials import Trial
from .tuner import Moves, Tuner

_MOST_MAPPED_COLUMNS, _MOST_ADDITIVE_COLUMNS, _MOST_TRENDS, _MOST_CYCLES = 24, 24, 96, 3
# Spectra are taken of this many columns, those that matter most.
_MOST_SPECTRA = 12
# The kinds that are one radial kernel, and those that are made of other kinds.
_RADIAL = "scaled", "scored", "warped"
_COMPOSITE = "blend", "sum", "trend"

# What a step is called, the share of the remaining budget that it may use, and the step.
Step = tuple[str, float, Callable[[], None]]


class Explorer:
    def __init__(
        self, tuner: Tuner, coordinates: Coordinates, names: list[str] | None, shape: list[float]
    ) -> None:
        """With `names`, only those radial kernels are tried. `shape` is rational_quadratic's."""
        self.found, self._coordinates, self._names = Champions(tuner), coordinates, names
        self.radial = RadialSearch(self.found, coordinates, names, shape)

    @property
    def tuner(self) -> Tuner:
        return self.found.tuner

    def _take(self, steps: list[Step]) -> None:
        for label, share, step in steps:
            with self.tuner.budget.share(max(share, 0.6) if self._names else share, label):
                if not self.found or self.tuner.affords(4):
                    step()

    def run(
        self, every_X: Floats, every_y: Floats, on_new_coordinates: Callable[[], Tuner]
    ) -> None:
        """Cycles are looked for in all the rows, of which the tuner may have a sample."""
        steps: list[Step] = [
            ("trying one length scale", 0.3, self.radial.shared_lengths),
            ("trying a length scale for each column", 0.4, self.radial.own_lengths),
            ("trying other smoothness", 0.3, self.radial.smoothness),
            ("trying fewer columns", 0.1, self.radial.fewer_columns),
        ]
        if self._names is None and self._coordinates.items:
            steps += [
                ("placing the levels of categories", 0.3, lambda: self._scores(on_new_coordinates)),
                ("trying cycles", 0.4, lambda: self._cycles(every_X, every_y)),
                ("trying warped columns", 0.25, self._warps),
                ("trying the L1 kernel", 0.3, self.radial.l1),
                ("trying a learnt metric", 0.5, self._metric),
                ("trying additive structure", 0.4, self._additive),
                *self._combinations(),
            ]
        elif "laplacian" in (self._names or [])[1:]:
            steps.append(("trying the L1 kernel", 1.0, self.radial.l1))
        self._take(steps)

    def _combinations(self) -> list[Step]:
        return [
            ("trying sums", 0.5, self._sum),
            ("trying a short scale", 0.6, self._short_scale),
            ("trying a trend", 0.8, self._trend),
        ]

    def resume(self, start: Trial) -> None:
        """Goes on from an earlier result."""
        with self.tuner.budget.share(0.5, "going on from the last result"):
            alphas = start.alphas[:1].repeat(self.tuner.scorer.rows.y.shape[1])
            tuned = self.tuner.descend(replace(start, alphas=alphas), evaluations=12)
            self.found.offer("earlier", tuned)

    def move_to(self, tuner: Tuner) -> None:
        """Carries the best few to more rows, where richer models may pay that did not before."""
        found, earlier = self.found, dict(self.found)
        ranked = sorted(earlier, key=lambda kind: self.tuner.merit(earlier[kind]))
        limit = found.rival(2 * NEAR)
        ranked = [kind for kind in ranked if self.tuner.merit(earlier[kind]) < limit]
        found.clear()
        found.tuner = tuner
        with tuner.budget.share(0.15, "scoring on more rows"):
            for kind in sorted(ranked, key=lambda kind: kind in _COMPOSITE):
                if len(found) < 2 or tuner.affords(1):
                    found.offer(kind, tuner.carried(earlier[kind], rough=True))
        singles = sorted(set(found) - {*_COMPOSITE}, key=lambda kind: tuner.merit(found[kind]))
        steps: list[Step] = [
            (f"tuning {found[kind].label}", share, lambda kind=kind: self._retune(kind))  # type: ignore[misc]
            for kind, share in zip(singles, (0.4, 0.25), strict=False)
        ]
        if self._names is None:
            if "metric" not in singles[:2]:
                steps.append(("trying a learnt metric", 0.5, lambda: self._retune("metric")))
            steps += self._combinations()
        self._take(steps)

    def _retune(self, kind: str) -> None:
        found, start = self.found, self.found.get(kind)
        if kind == "metric":
            start = start or self._with_metric()
        if start is None:
            return
        free = replace(start, kernel=make.with_maps(start.kernel, free=True))
        tuned = self.tuner.descend(free, evaluations=30, rival=found.rival(NEAR / 2))
        if tuned and kind == "metric":
            # The halves of the first rows have said what its entries cost, if they were asked.
            learnt = max(start.learnt, 2 * (tuned.learnt - start.inherited))
            held = make.with_maps(tuned.kernel, free=False)
            tuned = replace(tuned, kernel=held, learnt=learnt, inherited=learnt - 1)
        if found.offer(kind, tuned) is found.best():
            self.radial.swap_profiles(kind, Moves.WIDTH)

    @property
    def _plain(self) -> Trial | None:
        """The best radial kernel on numbers, to build on."""
        shared = self.found.get("shared") if self._coordinates.numbers else None
        return self.found.best(*_RADIAL) or shared

    def _scores(self, on_new_coordinates: Callable[[], Tuner]) -> None:
        found, own = self.found, self._coordinates
        base = self._plain or found["shared"]
        scores = level_scores(self.tuner, base, own.levelled) if own.numbers else []
        if not scores:
            return
        added = [own.add_scores(s.category, s.codes, s.scores) for s in scores]
        found.tuner = on_new_coordinates()
        kernel, learnt = make.with_columns(base.kernel, added), sum(s.learnt for s in scores)
        start = replace(self.tuner.loosened(base), kernel=kernel, inherited=learnt)
        found.offer("scored", self.tuner.descend(start, evaluations=30, rival=found.rival()))

    def _warps(self) -> None:
        if (plain := self._plain) and self._coordinates.warp_of:
            kernel = make.with_warps(plain.kernel, self._coordinates.warp_of)
            label = f"{plain.label} on warped columns"
            start = replace(self.tuner.loosened(plain), kernel=kernel, label=label)
            rival = self.found.rival(NEAR / 2)
            self.found.offer("warped", self.tuner.descend(start, evaluations=30, rival=rival))

    def _with_metric(self) -> Trial | None:
        base = self._plain
        kernel = make.with_metric(base.kernel, _MOST_MAPPED_COLUMNS) if base else None
        if base is None or kernel is None:
            return None
        label = f"{base.label.split()[0]} with a learnt metric"
        return replace(self.tuner.loosened(base), kernel=kernel, label=label)

    def _metric(self) -> None:
        if (start := self._with_metric()) and (base := self._plain):
            tuned = self.found.offer("metric", learnt_metric(self.tuner, base, start))
            if tuned is self.found.best():
                self.radial.swap_profiles("metric", Moves.WIDTH)

    def _importance(self) -> Floats:
        """For each coordinate, with a warp's given to its column; the largest is one."""
        own, base = self._coordinates, self._plain or self.found.best()
        assert base is not None
        rates = make.relevance(base.kernel, len(own.items))
        rates[list(own.warp_of)] += rates[list(own.warp_of.values())]
        rates /= rates.max() or 1
        rates[own.numbers] = np.maximum(rates[own.numbers], self.radial.shares)
        return rates

    def _leading(self, among: list[int], count: int) -> list[int]:
        order = np.argsort(-self._importance()[among], kind="stable")
        return sorted(among[place] for place in order[:count])

    def _additive(self) -> None:
        own, tuner, importance = self._coordinates, self.tuner, self._importance()
        for category, scores in own.scores_of.items():
            importance[category] += importance[scores]
        kept = self._leading(own.numbers + own.categories, _MOST_ADDITIVE_COLUMNS)
        if len(kept) < 2 or importance[kept].sum() < 0.5 * importance[own.numbers].sum():
            return
        weights = np.sqrt(importance) + 0.05
        weights /= weights[kept].sum()
        kernels = [
            make.additive(
                {own.warp_of.get(j, j): total * weights[j] for j in kept if j in own.numbers},
                {j: total * weights[j] for j in kept if j in own.categories},
                rough,
            )
            for total, rough in ((0.3, True), (2.0, True), (0.3, False), (2.0, False))
        ]
        start = tuner.start(kernels, (2e-3, 0.04), "additive")
        self.found.offer("additive", tuner.descend(start, evaluations=40, rival=self.found.rival()))

    def _cycles(self, X: Floats, y: Floats) -> None:
        own, tuner, plain = self._coordinates, self.tuner, self._plain
        if plain is None:
            return
        leading = self._leading(own.numbers, _MOST_SPECTRA)
        leading += sorted(own.dates - set(leading))
        straight = np.column_stack([np.ones(len(X)), X[:, leading]])
        leftover = y[:, 0] - straight @ np.linalg.lstsq(straight, y[:, 0], rcond=None)[0]
        days = {j: 1 / (own.items[j].spread or 1) for j in own.dates}
        seen = [(j, *cycle) for j in leading for cycle in cycles(X[:, j], leftover, days.get(j))]
        if not (seen := seen[:_MOST_CYCLES]):
            return
        # What followed the cycles at a short scale is now left to follow the slow change.
        radial, categorical = make.factors(plain.kernel)
        cyclic = np.isin(radial.columns, [j for j, _, _ in seen])
        lengths = np.where(cyclic, 2.0, np.clip(radial.length_scale, 0.3, 10))
        base = make.product([make.with_lengths(radial, radial.columns, lengths), categorical])
        drift = make.product([make.slow(leading, np.full(len(leading), 10.0)), categorical])
        terms = [make.cycle(j, period, fixed, drift) for j, period, fixed in seen]
        kernels = (Sum(base, *(weight * term for term in terms)) for weight in (0.01, 0.5))
        start = tuner.start(kernels, (1e-3, 0.1), f"{plain.label} and cycles")
        found_periods = sum(not fixed for _, _, fixed in seen)
        chosen = plain.inherited + found_periods * np.log(len(X))  # each from about n frequencies
        start = start and replace(start, inherited=float(chosen))
        self.found.offer("cycles", tuner.descend(start, evaluations=60, rival=self.found.rival()))

    def _joined(self, first: Trial, second: Kernel, weight: float, label: str) -> Trial | None:
        """The first with another term, if tuning only their weights gives that a use."""
        tuner = self.tuner
        start = replace(first, kernel=first.kernel + make.weighted(second, weight), label=label)
        weighted = tuner.descend(start, Moves.WEIGHTS, 8, first_weight=len(first.kernel.theta))
        if weighted is None:
            return None
        gains = [first.score.objective(by) - weighted.score.objective(by) for by in (False, True)]
        found = [replace(weighted, learnt=first.learnt + 2)]
        useful = np.nanmax(gains) > 2 * first.price and tuner.affords(5)
        if useful and (tuned := tuner.descend(weighted, evaluations=30)):
            found.append(replace(tuned, learnt=max(tuned.learnt, first.learnt + 3)))
        return tuner.best(found)

    def _sum(self) -> None:
        """A blend of the best, and the two best of different shapes tuned together."""
        found, tuner = self.found, self.tuner
        kinds = sorted(
            set(found) - {*_COMPOSITE}, key=lambda kind: (tuner.merit(found[kind]), kind)
        )
        if not kinds:  # on the first rows, a sum left all its parts far behind
            return
        found.offer("blend", blended(tuner, [found[kind] for kind in kinds]))
        # A metric or a cycle holds the plain kernel that it started from.
        shapes = ["L1" if "L1" in kind else kind if kind == "additive" else "" for kind in kinds]
        others = [kind for kind, shape in zip(kinds, shapes, strict=True) if shape != shapes[0]]
        if not others or tuner.merit(found[others[0]]) > found.rival(2 * NEAR):
            return
        first, second = found[kinds[0]], found[others[0]]
        weight = second.score.amplitude / first.score.amplitude
        start = replace(
            first,
            alphas=first.alphas + weight * second.alphas,
            inherited=max(first.inherited, second.inherited),
        )
        label = f"{first.label} + {second.label}"
        found.offer("sum", self._joined(start, second.kernel, weight, label))

    def _short_scale(self) -> None:
        if (plain := self._plain) and (first := self.found.best()) and self.tuner.affords(8):
            rough = make.with_profile(make.widened(plain.kernel, 0.1), "matern12", [])
            weight = float(first.alphas[0] / np.median(self.tuner.scorer.rows.weights)) or 1e-6
            label = f"{first.label} + a short scale"
            self.found.offer("sum", self._joined(first, rough, weight, label))

    def _trend(self) -> None:
        own, first = self._coordinates, self.found.best()
        straight = [j for j in own.numbers if j not in own.has_far_values]
        if first and straight and "a trend" not in first.label:
            columns = self._leading(straight, _MOST_TRENDS)
            weight = 0.3 * self.tuner.typical_alpha(first.kernel) / len(columns)
            weight /= float(np.median(self.tuner.scorer.rows.weights))
            label = f"{first.label} + a trend"
            trend = self._joined(first, make.trend(columns), weight, label)
            # Leaving a row out never asks for a forecast, so along time the likelihood decides.
            if trend and (own.dates or "cycles" in first.label):
                gain = (first.score.objective(True) - trend.score.objective(True)) * first.rows
                trend = replace(trend, learnt=first.learnt - 1) if gain > 2 else trend
            self.found.offer("trend", trend)
