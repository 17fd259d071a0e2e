"""The plain models: one radial kernel on the numbers, times one on the categories."""

from dataclasses import replace

import numpy as np

from .._runtime.types import Floats, Indices
from ..kernels import Kernel
from ..kernels._arguments import RADIAL
from ..kernels._internal import Distance
from ..kernels._settled import SettledKernel
from . import candidates as make
from .champions import NEAR, Champions
from .coordinates import Coordinates
from .screening import marginal_effects
from .trials import Trial
from .tuner import Moves, geometric

EUCLIDEAN = ("matern52", "rbf", "matern32", "matern12")
_BY_SMOOTHNESS: list[str] = ["rational_quadratic", "rbf", "matern52", "matern32", "matern12"]
# The shares of noise in y that a scan starts from.
_NOISE_SHARES = 3e-3, 0.3
_SCANNED_LENGTHS = 7
# The strongest columns that make up these shares of the squared distance are tried alone.
_KEPT_SHARES = 0.9, 0.99
# But only if they are at most this share of the columns.
_FEW = 0.7
# Idle columns are tried again at this length, in spreads, times the root of their number.
_REVIVED_LENGTH = 3.0
# A model that leaves more than this share of y's variance may have missed the signal altogether.
_LITTLE_EXPLAINED = 0.3
# And beyond this share, its optimum has no slope to follow.
_NOTHING_EXPLAINED = 0.85


class RadialSearch:
    def __init__(
        self,
        found: Champions,
        coordinates: Coordinates,
        names: list[str] | None,
        shape: list[float],
    ) -> None:
        """With `names`, all of those kernels are tried. `shape` is rational_quadratic's."""
        self._found, self._coordinates, self._shape = found, coordinates, shape
        self._names, self._is_free = names or list(EUCLIDEAN), names is None
        self._categorical = make.on_categories(coordinates.categories)
        # The share of y's variance that each number explains by itself.
        self.shares = np.zeros(len(coordinates.numbers))

    def _kernel(self, name: str, lengths: Floats) -> Kernel:
        shape, numbers = self._shape_of(name), self._coordinates.numbers
        radial = RADIAL[name](lengths, *shape, columns=numbers, **make.held_shape(shape))
        return make.product([radial, self._categorical])

    def _shape_of(self, name: str) -> list[float]:
        return self._shape if name == "rational_quadratic" else []

    def _scan(self, name: str) -> list[Trial | None]:
        """The best shared length in the columns' spreads, and in their own units."""
        tuner, numbers = self._found.tuner, self._coordinates.numbers
        own_units = np.exp(-self._coordinates.log_spreads[numbers])
        geometries = [np.ones(len(numbers))]
        if np.ptp(np.log(own_units)) > np.log(2):
            geometries.append(own_units / own_units.min())
        X, starts = tuner.scorer.rows.X[:, numbers], []
        metric = SettledKernel(Distance(RADIAL[name]()._metric), len(numbers))
        for geometry in geometries:
            points = np.ascontiguousarray(X / geometry)
            distances = metric.matrix(points[:: len(X) // 100 + 1].copy(), points)
            typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
            nearest = float(np.median(np.where(distances > 0, distances, typical).min(axis=1)))
            low, high = min(nearest, typical / 2), 8 * typical
            lengths = geometric(low, high, max(3.0, (high / low) ** (1 / _SCANNED_LENGTHS)))
            kernels = (self._kernel(name, length * geometry) for length in lengths)
            starts.append(tuner.start(kernels, _NOISE_SHARES, name))
        return starts

    def _shared(self, kind: str, start: Trial | None) -> Trial | None:
        found = self._found
        tuned = found.tuner.descend(start, Moves.WIDTH, 12, rival=found.rival(0))
        return found.offer(kind, tuned or start)

    def shared_lengths(self) -> None:
        tuner = self._found.tuner
        if self._coordinates.numbers:
            for scanned in tuner.ranked(self._scan(self._names[0]), as_starts=True):
                self._shared("shared", scanned)
            return
        start = tuner.start([make.product([self._categorical])], _NOISE_SHARES, "categories")
        self._found.offer("shared", tuner.descend(start) or start)

    def own_lengths(self) -> None:
        found, tuner, numbers = self._found, self._found.tuner, self._coordinates.numbers
        if not numbers or "shared" not in found:
            return
        shared = found["shared"]
        effects = marginal_effects(tuner.scorer.rows.X[:, numbers], tuner.scorer.rows.y)
        self.shares, name = effects.shares, self._names[0]
        if len(numbers) + len(self._coordinates.categories) == 1:
            return
        starts = [tuner.loosened(shared)] if shared.score.error.mean() < _NOTHING_EXPLAINED else []
        if effects.shares.any() and len(numbers) > 1:
            rates = np.sqrt(effects.shares / effects.shares.sum() + 0.02 / len(numbers))
            kernels = (self._kernel(name, np.minimum(k / rates, effects.lengths)) for k in (1, 3))
            starts += tuner.ranked([tuner.start(kernels, (0.03, 0.3), name)])
            self._on_few(np.flatnonzero(effects.shares), np.minimum(2 / rates, effects.lengths))
        for start in tuner.ranked(starts, as_starts=True):
            tuned = found.offer("scaled", tuner.descend(start, rival=found.rival(0.05)))
            if tuned and shared.score.error.mean() > _LITTLE_EXPLAINED and tuner.affords(15):
                found.offer("scaled", self._revived(tuned))
            if (tuned and tuned.score.error.mean() < _LITTLE_EXPLAINED) or not tuner.affords(15):
                return
        if min(trial.score.error.mean() for trial in found.values()) > _NOTHING_EXPLAINED:
            found.offer("scaled", self._from_no_noise())

    def _on_few(self, kept: Indices, lengths: Floats, like: Trial | None = None) -> None:
        """A kernel on some of the numbers alone, if they are few. Each was chosen from all of them,
        which costs the logarithm of their count (Foster and George, Ann. Statist. 22, 1994)."""
        found, numbers = self._found, self._coordinates.numbers
        if len(kept) > len(numbers) * _FEW:
            return
        radial, _ = make.factors(like.kernel if like else self._kernel(self._names[0], lengths))
        radial = make.with_lengths(radial, [numbers[k] for k in kept], lengths[kept])
        kernel = make.product([radial, make.factors(like.kernel)[1] if like else self._categorical])
        start = (
            replace(like, kernel=kernel)
            if like
            else found.tuner.start([kernel], _NOISE_SHARES, radial._shorthand)
        )
        price = min(len(kept), len(numbers) - len(kept)) * np.log(len(numbers)) / 2
        start = start and replace(start, inherited=float(price))
        found.offer("few", found.tuner.descend(start, evaluations=15, rival=found.rival(0)))

    def _revived(self, trial: Trial) -> Trial | None:
        """A column that was given up before the signal was found has no slope to come back by."""
        radial, categorical = make.factors(trial.kernel)
        longest = _REVIVED_LENGTH * np.sqrt(len(radial.columns))
        if radial.length_scale.max() <= longest:
            return None
        radial = make.with_lengths(radial, radial.columns, np.minimum(radial.length_scale, longest))
        start = replace(trial, kernel=make.product([radial, categorical]))
        return self._found.tuner.descend(start, evaluations=25, rival=self._found.rival(0))

    def _from_no_noise(self) -> Trial | None:
        """Columns that matter only together show nothing by themselves. A model that may not call
        y noise has to explain it, and finds them."""
        tuner, count, name = self._found.tuner, len(self._coordinates.numbers), self._names[0]
        start = tuner.start([self._kernel(name, np.full(count, np.sqrt(count)))], [0.1], name)
        forced = tuner.descend(start, evaluations=25, fixed_alpha=True)
        return tuner.descend(forced, rival=self._found.rival(0))

    def smoothness(self) -> None:
        self.swap_profiles("scaled")
        shared = self._found.get("shared")
        if shared and self._found.tuner.merit(shared) < self._found.rival(0.1):
            self.swap_profiles("shared", Moves.WIDTH)

    def fewer_columns(self) -> None:
        """A descent leaves weak columns half in use, where they only fit noise."""
        found, tuner = self._found, self._found.tuner
        if (base := found.get("scaled")) is None:
            return
        lengths = make.factors(base.kernel)[0].length_scale
        order = np.argsort(lengths, kind="stable")
        covered = np.cumsum(lengths[order] ** -2) / np.sum(lengths**-2)
        for count in np.unique(np.searchsorted(covered, _KEPT_SHARES) + 1):
            self._on_few(np.sort(order[:count]), lengths, base)
        # Richer kinds start from all the columns, which they may find a use for, unless those harm.
        if (few := found.get("few")) and tuner.merit(few) < tuner.merit(base) - NEAR / 4:
            found["scaled"] = found.pop("few")
            self.swap_profiles("scaled")

    def swap_profiles(self, kind: str, moves: Moves = Moves.ALL) -> None:
        """Walks from this kind's smoothness to rougher and to smoother, while that gains."""
        tuner, start = self._found.tuner, self._found.get(kind)
        ladder = [name for name in _BY_SMOOTHNESS if name in self._names]
        known = (
            [k._shorthand for k in start.kernel._walk() if k._shorthand in ladder] if start else []
        )
        if start is None or not known:
            return
        place, best = ladder.index(known[0]), start
        for names in ladder[place + 1 :], ladder[:place][::-1]:
            last = start
            for name in names:
                if self._is_free and not (last is best and tuner.affords(3)):
                    break
                kernel = make.with_profile(last.kernel, name, self._shape_of(name))
                swapped = replace(last, kernel=kernel, label=start.label.replace(known[0], name))
                last = self._found.offer(kind, tuner.descend(swapped, Moves.WIDTH, 7)) or swapped
                best = tuner.best([best, last], as_starts=True) or best
        if best is not start and moves is Moves.ALL:
            self._found.offer(kind, tuner.descend(best, evaluations=20))

    def l1(self) -> None:
        found, tuner = self._found, self._found.tuner
        base = found.best("scaled", "scored", "warped") or found.get("shared")
        if base is None or len(self._coordinates.numbers) < (2 if self._is_free else 1):
            return
        kernels = (make.as_l1(base.kernel, stretch) for stretch in (1.0, 4.0))
        start = tuner.start(kernels, (1e-3, 0.05), "laplacian")
        starts = [start and replace(start, inherited=base.inherited)]
        if not self._is_free or tuner.merit(found["shared"]) < found.rival(2 * NEAR):
            scanned = tuner.best(self._scan("laplacian"), as_starts=True)
            starts.append(self._shared("shared L1", scanned))
        start = tuner.best(starts, as_starts=True)
        found.offer("L1", tuner.descend(start, evaluations=35, rival=found.rival()))
