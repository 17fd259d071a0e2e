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
from ..kernels._arguments import RADIAL
from ..kernels._internal import Distance
from ..kernels._settled import Kernel as SettledKernel
from . import candidates as make
from .coordinates import Coordinates
from .screening import cycles, marginal_effects
from .trials import Trial
from .tuner import Moves, Tuner, geometric

EUCLIDEAN = ("matern52", "rbf", "matern32", "matern12")
_BY_SMOOTHNESS: list[str] = ["rational_quadratic", "rbf", "matern52", "matern32", "matern12"]
# The shares of noise in y that a scan starts from.
_NOISE_SHARES = 3e-3, 0.3
_SCANNED_LENGTHS = 7
# A model whose squared error is within this much of the best, as a logarithm, may serve in a sum.
_NEAR = 0.25
# A model that leaves more than this share of y's variance may have missed the signal altogether.
_LITTLE_EXPLAINED = 0.3
_MOST_MAPPED_COLUMNS, _MOST_ADDITIVE_COLUMNS, _MOST_CYCLES = 24, 24, 3
# Spectra are taken of this many columns, those that matter most.
_MOST_SPECTRA = 12


class Explorer:
    def __init__(
        self, tuner: Tuner, coordinates: Coordinates, names: list[str] | None, shape: list[float]
    ) -> None:
        """With `names`, only those radial kernels are tried. `shape` is rational_quadratic's."""
        self.tuner, self._coordinates, self._shape = tuner, coordinates, shape
        self._names, self._is_free = names or list(EUCLIDEAN), names is None
        self._categorical = make.on_categories(coordinates.categories)
        self.champions: dict[str, Trial] = {}
        self._starts: list[Trial] = []
        self._shares = np.zeros(len(coordinates.numbers))

    @property
    def best(self) -> Trial | None:
        return self.tuner.best(self.champions.values())

    def offer(self, kind: str, trial: Trial | None) -> Trial | None:
        """Keeps the best trial of each kind."""
        if winner := self.tuner.best([self.champions.get(kind), trial]):
            self.champions[kind] = winner
        return trial

    def _rival(self, margin: float = _NEAR) -> float:
        return self.tuner.merit(self.best) + margin if self.best else np.inf

    def _best_of(self, *kinds: str) -> Trial | None:
        return self.tuner.best(map(self.champions.get, kinds))

    def _near(self, kernel: Kernel, like: Trial, label: str) -> Trial:
        """A start, which has not been scored."""
        return replace(like, kernel=kernel, label=label)

    def run(self, every_X: Floats, every_y: Floats) -> None:
        """Cycles are looked for in all the rows, of which the tuner may have a sample."""
        steps: list[tuple[str, float, Callable[[], None]]] = [
            ("one length scale", 0.4, self.shared_lengths),
            ("a length scale for each column", 0.45, self._own_lengths),
            ("smoothness", 0.4, self._profiles),
        ]
        if self._is_free and self._coordinates.items:
            steps += [
                ("cycles", 0.5, lambda: self._cycles(every_X, every_y)),
                ("warped columns", 0.25, self._warps),
                ("the L1 kernel", 0.3, self._l1),
                ("a learnt metric", 0.4, self._metric),
                ("additive structure", 0.4, self._additive),
                ("sums", 0.8, self.sums),
                ("a trend", 0.8, self._trend),
            ]
        elif "laplacian" in self._names[1:]:
            steps.append(("the L1 kernel", 1.0, self._l1))
        for label, share, step in steps:
            with self.tuner.budget.share(
                share if self._is_free else max(share, 0.6), f"trying {label}"
            ):
                if not self.champions or self.tuner.affords(4):
                    step()

    def resume(self, start: Trial) -> None:
        """Goes on from an earlier result."""
        with self.tuner.budget.share(0.5, "going on from the last result"):
            alphas = start.alphas[:1].repeat(self.tuner.scorer.rows.y.shape[1])
            self.offer("earlier", self.tuner.descend(replace(start, alphas=alphas), evaluations=12))

    def improve(self, tuner: Tuner) -> None:
        """Carries the best few to more rows, where richer models may pay that did not before."""
        earlier, self.tuner, self.champions = self.champions, tuner, {}
        budget, limit = tuner.budget, self._limit(earlier)
        with budget.share(0.2, "scoring on more rows"):
            for kind, trial in sorted(
                earlier.items(), key=lambda pair: pair[1].score.objective(False)
            ):
                if trial.score.objective(False) < limit and (
                    len(self.champions) < 2 or tuner.affords(1)
                ):
                    self.offer(kind, tuner.rescored(trial, rough=True))
        singles = [kind for kind in self.champions if kind not in ("sum", "trend")]
        for kind in sorted(singles, key=lambda kind: tuner.merit(self.champions[kind]))[:2]:
            with budget.share(0.4, f"tuning {self.champions[kind].label}"):
                rival = self._rival(_NEAR / 2)
                self.offer(kind, tuner.descend(self.champions[kind], evaluations=25, rival=rival))
                if self.champions[kind] is self._best_of(*singles):
                    self.swap_profiles(kind, Moves.WIDTH)
        with budget.share(0.8, "tuning sums"):
            if self._is_free and tuner.affords(10):
                kept = {
                    kind: self.champions.pop(kind)
                    for kind in ("sum", "trend")
                    if kind in self.champions and singles
                }
                self.sums()
                for kind, trial in kept.items():
                    self.offer(kind, trial)
                if (best := self.best) in kept.values():
                    self.offer("sum", tuner.descend(best))

    def _limit(self, trials: dict[str, Trial]) -> float:
        return min(trial.score.objective(False) for trial in trials.values()) + 2 * _NEAR

    def _radial(self, name: str, lengths: Floats) -> Kernel:
        shape = self._shape if name == "rational_quadratic" else []
        radial = RADIAL[name](
            lengths, *shape, columns=self._coordinates.numbers, **make.held_shape(shape)
        )
        return make.product([radial, self._categorical])

    def _scan(self, name: str) -> list[Trial | None]:
        """The best shared length in the columns' spreads, and in their own units."""
        tuner, numbers = self.tuner, self._coordinates.numbers
        own_units = np.exp(-self._coordinates.log_spreads[numbers])
        geometries = [np.ones(len(numbers))]
        if np.ptp(np.log(own_units)) > np.log(2):
            geometries.append(own_units / own_units.min())
        X, found = tuner.scorer.rows.X[:, numbers], []
        metric = SettledKernel(Distance(RADIAL[name]()._metric), len(numbers))
        for geometry in geometries:
            points = np.ascontiguousarray(X / geometry)
            distances = metric.matrix(points[:: len(X) // 100 + 1].copy(), points)
            typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
            nearest = float(np.median(np.where(distances > 0, distances, typical).min(axis=1)))
            low, high = min(nearest, typical / 2), 8 * typical
            lengths = geometric(low, high, max(3.0, (high / low) ** (1 / _SCANNED_LENGTHS)))
            kernels = (self._radial(name, length * geometry) for length in lengths)
            found.append(tuner.start(kernels, _NOISE_SHARES, name))
        return found

    def shared_lengths(self) -> None:
        tuner = self.tuner
        if not self._coordinates.numbers:
            start = tuner.start([make.product([self._categorical])], _NOISE_SHARES, "categories")
            self.offer("shared", tuner.descend(start) or start)
            return
        self._starts = tuner.ranked(self._scan(self._names[0]), as_starts=True)
        for start in self._starts:
            self.offer("shared", self._shared(start, self._rival(0)))

    def _shared(self, start: Trial | None, rival: float = np.inf) -> Trial | None:
        return self.tuner.descend(start, Moves.WIDTH, 12, rival=rival) or start

    def _own_lengths(self) -> None:
        tuner, numbers, shared = self.tuner, self._coordinates.numbers, self.champions.get("shared")
        if not numbers or shared is None:
            return
        effects = marginal_effects(tuner.scorer.rows.X[:, numbers], tuner.scorer.rows.y)
        self._shares = effects.shares
        if len(numbers) + len(self._coordinates.categories) == 1:
            return
        # Where one length scale finds nothing, its optimum has no slope to follow.
        found_nothing = shared.score.error.mean() > 0.9
        starts = [self._starts[0] if found_nothing else shared]
        if effects.shares.any() and len(numbers) > 1:
            rates = np.sqrt(effects.shares / effects.shares.sum() + 0.02 / len(numbers))
            kernels = [
                self._radial(self._names[0], np.minimum(length / rates, effects.lengths))
                for length in (1.0, 3.0)
            ]
            starts.append(tuner.start(kernels, (0.03, 0.3), self._names[0]) or shared)
        for start in tuner.ranked(starts, as_starts=True):
            found = self.offer("scaled", tuner.descend(start, rival=self._rival(0.05)))
            if (found and found.score.error.mean() < _LITTLE_EXPLAINED) or not tuner.affords(15):
                break

    def swap_profiles(self, kind: str, moves: Moves = Moves.ALL) -> None:
        """Walks from this kind's smoothness to smoother and to rougher, while that gains."""
        tuner, start = self.tuner, self.champions.get(kind)
        known = (
            [k._shorthand for k in start.kernel._walk() if k._shorthand in self._names]
            if start
            else []
        )
        if start is None or not known or known[0] == "laplacian":
            return
        ladder = [name for name in _BY_SMOOTHNESS if name in self._names]
        place, found = ladder.index(known[0]), start
        for names in ladder[place + 1 :], ladder[:place][::-1]:
            last = start
            for name in names if found is start or not self._is_free else []:
                if self._is_free and not tuner.affords(3):
                    break
                shape = self._shape if name == "rational_quadratic" else []
                kernel = make.with_profile(last.kernel, name, shape)
                label = start.label.replace(known[0], name)
                trial = tuner.descend(self._near(kernel, last, label), Moves.WIDTH, 7)
                if trial and tuner.best([last, trial], as_starts=True) is trial:
                    last = trial
                elif self._is_free:
                    self.offer(kind, trial)
                    break
                self.offer(kind, trial)
                found = tuner.best([found, last], as_starts=True) or found
        if found is not start and moves is Moves.ALL:
            self.offer(kind, tuner.descend(found, evaluations=20))

    def _profiles(self) -> None:
        self.swap_profiles("scaled")
        shared = self.champions.get("shared")
        if shared and self.tuner.merit(shared) < self._rival(0.1):
            self.swap_profiles("shared", Moves.WIDTH)

    @property
    def _plain(self) -> Trial | None:
        """The best radial kernel on numbers, to build on."""
        found = self.champions.get("scaled") or self.champions.get("shared")
        return found if self._coordinates.numbers else None

    def _warps(self) -> None:
        if (plain := self._plain) and self._coordinates.warp_of:
            kernel = make.with_warps(plain.kernel, self._coordinates.warp_of)
            start = self._near(kernel, plain, f"{plain.label} on warped columns")
            self.offer("warped", self.tuner.descend(start, evaluations=30, rival=self._rival(0)))

    def _l1(self) -> None:
        tuner, base = self.tuner, self._best_of("scaled", "warped") or self._plain
        if base is None or (self._is_free and len(self._coordinates.numbers) == 1):
            return
        kernels = (make.as_l1(base.kernel, stretch) for stretch in (1.0, 4.0))
        starts = [tuner.start(kernels, (1e-3, 0.05), "laplacian")]
        shared = self.champions["shared"]
        if not self._is_free or tuner.merit(shared) < self._rival(2 * _NEAR):
            found = tuner.best(self._scan("laplacian"), as_starts=True)
            starts.append(self.offer("shared L1", self._shared(found, self._rival(0))))
        start = tuner.best(starts, as_starts=True)
        self.offer("L1", tuner.descend(start, evaluations=35, rival=self._rival()))

    def _metric(self) -> None:
        base = self._best_of("scaled", "warped") or self._plain
        if base and (kernel := make.with_metric(base.kernel, _MOST_MAPPED_COLUMNS)):
            start = self._near(kernel, base, f"{base.label.split()[0]} with a learnt metric")
            found = self.offer("metric", self.tuner.descend(start, rival=self._rival(0.05)))
            if found is self.best:
                self.swap_profiles("metric")

    def _importance(self) -> Floats:
        """For each coordinate, with a warp's given to its column; the largest is one."""
        own = self._coordinates
        base = self._best_of("scaled", "warped") or self.champions["shared"]
        rates = make.relevance(base.kernel, len(own.items))
        rates[list(own.warp_of)] += rates[list(own.warp_of.values())]
        rates /= rates.max() or 1
        if own.numbers:
            rates[own.numbers] = np.maximum(rates[own.numbers], self._shares)
        return rates

    def _leading(self, among: list[int], count: int) -> list[int]:
        order = np.argsort(-self._importance()[among], kind="stable")
        return sorted(among[place] for place in order[:count])

    def _additive(self) -> None:
        own, tuner = self._coordinates, self.tuner
        kept = self._leading(own.numbers + own.categories, _MOST_ADDITIVE_COLUMNS)
        importance = self._importance()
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
        self.offer("additive", tuner.descend(start, evaluations=40, rival=self._rival()))

    def _cycles(self, X: Floats, y: Floats) -> None:
        own, tuner, plain = self._coordinates, self.tuner, self._plain
        if plain is None:
            return
        leading = self._leading(own.numbers, _MOST_SPECTRA)
        leading += sorted(own.dates - set(leading))
        straight = np.column_stack([np.ones(len(X)), X[:, leading]])
        leftover = y[:, 0] - straight @ np.linalg.lstsq(straight, y[:, 0], rcond=None)[0]
        found = [
            (j, *cycle)
            for j in leading
            for cycle in cycles(
                X[:, j], leftover, 1 / (own.items[j].spread or 1) if j in own.dates else None
            )
        ][:_MOST_CYCLES]
        if not found:
            return
        # What followed the cycles at a short scale is now left to follow the slow change.
        radial, categorical = make.factors(plain.kernel)
        cyclic = np.isin(radial.columns, [j for j, _, _ in found])
        lengths = np.where(cyclic, 2.0, np.clip(radial.length_scale, 0.3, 10))
        base = make.product([make.with_lengths(radial, radial.columns, lengths), categorical])
        drift = make.product([make.slow(leading, np.full(len(leading), 10.0)), categorical])
        terms = [make.cycle(j, period, fixed, drift) for j, period, fixed in found]
        kernels = (Sum(base, *(weight * term for term in terms)) for weight in (0.01, 0.5))
        start = tuner.start(kernels, (1e-3, 0.1), f"{plain.label} and cycles")
        self.offer("cycles", tuner.descend(start, evaluations=60, rival=self._rival()))

    def _joined(self, first: Trial, second: Kernel, weight: float, label: str) -> Trial | None:
        """The first with another term, if tuning only their weights gives that a use."""
        tuner = self.tuner
        start = self._near(first.kernel + make.weighted(second, weight), first, label)
        found = tuner.descend(start, Moves.WEIGHTS, 8)
        if found is None:
            return None
        gain = first.score.objective(False) - found.score.objective(False)
        gain = max(gain, first.score.objective(True) - found.score.objective(True))
        if gain * tuner.rows > 2 and tuner.affords(5):
            return tuner.best([found, tuner.descend(found, evaluations=30)])
        return found

    def sums(self) -> None:
        """Of the best and the next of another shape; and of the best and a shorter scale."""
        tuner, alike = self.tuner, {"shared": "scaled", "warped": "scaled", "shared L1": "L1"}
        if (first := self.best) is None:
            return
        kinds = {id(trial): alike.get(kind, kind) for kind, trial in self.champions.items()}
        others = [
            t for t in tuner.ranked(self.champions.values()) if kinds[id(t)] != kinds[id(first)]
        ]
        # A metric or a cycle holds the plain kernel that it started from.
        others = [
            t
            for t in others
            if kinds[id(first)] not in ("metric", "cycles") or kinds[id(t)] != "scaled"
        ]
        for second in others[:1]:
            # Equal weights on the two, each in units of its own noise.
            weight = float(first.alphas[0] / second.alphas[0]) if second.alphas[0] else 1.0
            weight = float(np.clip(weight, 1e-4, 1e4))
            start = replace(first, alphas=2 * first.alphas)
            with tuner.budget.share(0.7):
                self.offer(
                    "sum",
                    self._joined(start, second.kernel, weight, f"{first.label} + {second.label}"),
                )
        if (plain := self._plain) and (first := self.best) and tuner.affords(8):
            rough = make.with_profile(make.widened(plain.kernel, 0.1), "matern12", [])
            weight = float(first.alphas[0] / np.median(tuner.scorer.rows.weights)) or 1e-6
            self.offer("sum", self._joined(first, rough, weight, f"{first.label} + a short scale"))

    def _trend(self) -> None:
        own, first = self._coordinates, self.best
        straight = [j for j in own.numbers if j not in own.has_far_values]
        if first and straight:
            columns = self._leading(straight, _MOST_ADDITIVE_COLUMNS * 4)
            weight = 0.3 * self.tuner.typical_alpha(first.kernel) / len(columns)
            weight /= float(np.median(self.tuner.scorer.rows.weights))
            self.offer(
                "trend",
                self._joined(first, make.trend(columns), weight, f"{first.label} + a trend"),
            )
