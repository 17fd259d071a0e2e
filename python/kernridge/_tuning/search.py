"""The plan of a search: explore on a sample, tune on blocks of all the rows, then choose."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.columns import Columns
from .._runtime.loader import core
from .._runtime.memory import require_memory, working_limit
from .._runtime.types import Indices
from ..kernels._arguments import kernel_name, settle_kernel
from . import candidates, given
from .all_rows import AllRows
from .budget import Budget
from .coordinates import Coordinates, robust_spreads
from .explorer import Explorer
from .last_alpha import for_wild_targets, from_the_grid, refitted_to_its_alpha
from .prior import FlatPrior, Prior, StandardPrior
from .radial import EUCLIDEAN
from .request import Request
from .rows import TuningRows, patches
from .scoring import Scorer
from .trials import Trial
from .tuner import Moves, Tuner
from .wild import believed, tamed

# The most rows that are explored, and that are in one block afterwards.
EXPLORING_ROWS = 1000
# Up to this many rows, the finalists are scored by leaving out each.
TUNING_ROWS = 3000
# Above that they are scored on a fifth of at most this many.
REFINING_ROWS = 10_000
# A sample is made of patches of at most this many neighbouring rows.
_PATCH_ROWS = 16
# Tuning on blocks plans for this many evaluations, and the last step for this many factors.
_BLOCK_EVALUATIONS, _LAST_FACTORS = 130, 14
# How many n × n matrices, and copies of the table, are alive at once at most.
_MATRICES, _TABLES = 6, 8
_FINALISTS = 2
# A factor of four fifths of n rows costs this many times n³.
_SPLIT_WORK = 0.18


@dataclass(frozen=True, eq=False)
class Outcome:
    best: Trial  # its kernel reads the table's own columns, and so do those of the trials
    trials: list[Trial]
    tuning_rows: TuningRows  # at most TUNING_ROWS of them
    leaves_out_each: bool


def search(
    rows: TuningRows,
    columns: Columns | None,
    request: Request,
    start: Trial | None = None,
    *,
    share: float = 1.0,
) -> Outcome:
    """y is standardised. With `start`, the `best` of an earlier outcome, the search goes on from
    there and tries nothing else. `share` scales the budget."""
    return _Search(rows, columns, request, share).run(start)


@dataclass(frozen=True, eq=False)
class _View:
    """The rows in the coordinates that some trials' kernels read."""

    rows: TuningRows
    prior: Prior
    columns: Columns | None = None
    coordinates: Coordinates | None = None

    def to_table(self, trial: Trial) -> Trial:
        if self.coordinates is None:
            return trial
        return replace(trial, kernel=self.coordinates.to_table(trial.kernel))


class _Search:
    def __init__(
        self, rows: TuningRows, columns: Columns | None, request: Request, share: float
    ) -> None:
        self._real, self._columns, self._request = rows, columns, request
        self._rows = rows if request.labels else replace(rows, y=tamed(rows.y))
        self._budget = Budget(request.effort, len(rows), share)
        self._records: dict[_View, list[Trial]] = {}
        self._finished: set[_View] = set()  # whose finalist has been tuned on all the rows
        tables = _TABLES * rows.X.nbytes + 16 * rows.y.nbytes
        least = 8 * _MATRICES * min(len(rows), EXPLORING_ROWS // 4) ** 2
        cure = "Raise memory_limit, or use fewer columns."
        require_memory(tables + least, "The search", cure, request.memory_limit)
        self._room = (
            working_limit(request.memory_limit, tables + 8 * _MATRICES * len(rows) ** 2) - tables
        )
        self._order = np.arange(len(rows))
        if len(rows) > self._affordable(EXPLORING_ROWS):
            X = np.nan_to_num(
                rows.X - np.nanmedian(np.vstack([rows.X, np.nan_to_num(rows.X[:1])]), axis=0)
            )
            spreads = robust_spreads(X, rows.weights)[1]
            self._order = np.concatenate(
                patches(X / np.where(spreads > 0, spreads, 1), _PATCH_ROWS)
            )

    def _affordable(self, count: float, matrices: float = _MATRICES) -> int:
        return int(min(count, np.sqrt(self._room / (8 * matrices))))

    def _tuner(self, view: _View, rows: TuningRows, blocks: list[Indices] | None = None) -> Tuner:
        request = self._request
        scorer = Scorer(
            rows,
            request.fit_intercept,
            request.most_rounding,
            columns=view.columns,
            blocks=blocks,
            one_amplitude=request.labels,
        )
        return Tuner(scorer, view.prior, request, self._budget, self._records.setdefault(view, []))

    def _all_rows(self, view: _View) -> AllRows:
        record = self._records.setdefault(view, [])
        return AllRows(view.rows, view.columns, view.prior, self._request, self._budget, record)

    def _sample(self, view: _View, count: float, matrices: float = _MATRICES) -> TuningRows:
        return view.rows.sample(self._order, self._affordable(count, matrices))

    def run(self, start: Trial | None) -> Outcome:
        request, rows = self._request, self._rows
        kernels = request.kernels or (list(EUCLIDEAN) if request.gammas else None)
        learnt = [k for k in kernels or [] if given.learns_lengths(request, k)]
        others = [k for k in kernels or [] if not given.learns_lengths(request, k)]
        finalists: list[tuple[_View, list[Trial]]] = []
        with self._budget.share(1.0 if len(rows) <= EXPLORING_ROWS else 0.7):
            if others:
                with self._budget.share(0.5 if learnt else 1.0):
                    finalists.append(self._as_given(others, start))
            if learnt or kernels is None:
                finalists.append(self._by_default(sorted(learnt, key=_tried_first) or None, start))
        ranked = [pair for view, trials in finalists for pair in self._settled(view, trials)]
        if not ranked:
            raise core.ConditioningError(
                "Every candidate is too ill-conditioned for float64, or has no likelihood. Raise "
                "alphas, standardise X (StandardScaler), or use criterion='loo'."
            )
        view, tuner, best = min(ranked, key=lambda entry: entry[1].merit(entry[2]))
        if not np.array_equal(view.rows.y, self._real.y):
            seen = tuner.scorer.rows
            real = replace(seen, y=self._real.y[np.searchsorted(self._real.ids, seen.ids)])
            best = for_wild_targets(self._tuner(view, real), seen, best)
        self._budget.finish("fitting")
        trials = [
            own.to_table(trial)
            for own, record in self._records.items()
            for trial in record
            if request.alphas is None or trial.alphas[0] in request.alphas
        ]
        return Outcome(
            view.to_table(best),
            trials,
            self._real.sample(self._order, self._affordable(TUNING_ROWS)),
            tuner.scorer.rows.splits is None,
        )

    def _as_given(self, kernels: list[Any], start: Trial | None) -> tuple[_View, list[Trial]]:
        view = _View(self._rows, FlatPrior(self._rows.X), self._columns)
        few, many = (
            self._tuner(view, self._sample(view, n)) for n in (EXPLORING_ROWS, TUNING_ROWS)
        )
        found: list[Trial | None] = []
        for kernel in kernels:
            self._budget.label = f"trying {kernel if isinstance(kernel, str) else 'the kernel'}"
            if kernel_name(kernel) != "expression":
                found += given.on_a_grid(many, kernel)
                continue
            params = given.params_for(self._request, "expression")
            settled = settle_kernel(
                self._rows.X, None, kernel, kernel_params=params, columns=self._columns
            )
            settled.points("X", self._rows.X)
            expression = given.with_weights(settled.expression)
            if settled.function or not len(expression.theta) or not settled.is_definite:
                given.warn_if_untuned(kernel, expression)
                trial = given.at_best_alpha(many, expression)
                found.append(trial and replace(trial, written=True))
                continue
            # The user's own kernel is tuned to the end, whatever that costs.
            with self._budget.without_limit():
                resumes = (
                    start and len(kernels) == 1 and given.has_shape_of(start.kernel, expression)
                )
                trial = start if resumes else given.tuned(few, expression)
                held = given.has_free_noise(expression) and self._request.alphas is None
                every = self._all_rows(view)
                if trial and every.suits(trial, int(settled.used.sum()), self._room):
                    trial = every.finished(trial, fixed_alpha=held) or trial
                    self._finished.add(view)
                elif resumes or many.rows > few.rows:
                    trial = many.descend(trial, fixed_alpha=held, patient=True)
            found.append(trial and replace(trial, written=True))
        return view, many.ranked(found)[: _FINALISTS + 1]

    def _by_default(
        self, names: list[str] | None, start: Trial | None
    ) -> tuple[_View, list[Trial]]:
        rows, budget = self._rows, self._budget
        assert self._columns is not None
        coordinates = Coordinates(
            rows.X,
            rows.weights,
            self._columns,
            warps=names is None,
            plain=self._request.has_only_numbers,
        )
        earlier = start and coordinates.from_table(start.kernel)
        view, shape = _View(rows, FlatPrior(rows.X)), given.shape_of(self._request)

        def on_coordinates() -> Tuner:
            nonlocal view
            X = coordinates.of(rows.X)
            prior = StandardPrior(X, coordinates.log_spreads, len(rows))
            view = _View(replace(view.rows, X=X), prior, coordinates=coordinates)
            return self._tuner(view, self._sample(view, EXPLORING_ROWS))

        explorer = Explorer(on_coordinates(), coordinates, names, shape)
        if not np.array_equal(rows.y, self._real.y):
            view = self._with_believed_targets(view, explorer)
            explorer = Explorer(on_coordinates(), coordinates, names, shape)
        is_sample = len(explorer.tuner.scorer.rows) < len(rows)
        usual = Budget(self._request.effort, EXPLORING_ROWS).total
        with budget.share(min(0.7, usual / budget.left) if is_sample else 0.95):
            if start and earlier:
                explorer.resume(replace(start, kernel=earlier))
            else:
                explorer.run(view.rows.X, view.rows.y, on_coordinates)
        every, numbers = self._all_rows(view), coordinates.numbers
        if (
            (best := explorer.found.best())
            and not coordinates.categories
            and every.suits(best, len(numbers), self._room)
            and (best := best if earlier else every.best_shape(explorer.found, numbers, names))
        ):
            self._finished.add(view)
            return view, [every.finished(best) or best]
        if is_sample and (best := explorer.found.best()):
            explorer.move_to(self._on_blocks(view, best))
        ranked = explorer.tuner.ranked(explorer.found.values())
        with budget.share(1.0, "polishing"):
            ranked[:1] = ranked[:1] if earlier else map(explorer.tuner.polished, ranked[:1])
        return view, ranked[: _FINALISTS if is_sample else 1]

    def _on_blocks(self, view: _View, best: Trial) -> Tuner:
        """Blocks of neighbours in the metric found so far, which have all the rows' spacing."""
        rows, work = view.rows, self._budget.left / _BLOCK_EVALUATIONS
        if rows.groups is not None or rows.splits is not None:
            count = np.clip(np.cbrt(work), EXPLORING_ROWS, TUNING_ROWS)
            return self._tuner(view, self._sample(view, count))
        size = self._affordable(
            np.clip(np.sqrt(work / len(rows)), EXPLORING_ROWS * 0.7, TUNING_ROWS)
        )
        rates = np.sqrt(candidates.relevance(best.kernel, rows.X.shape[1]))
        assert view.coordinates is not None
        levels = view.coordinates.categories
        points = rows.X.copy()
        # Levels have no order, so they are dealt to three places, and equal ones stay together.
        points[:, levels] = np.clip(points[:, levels], -1, None) % 3
        blocks = patches(points * rates, size)
        affordable = min(work / size**3, self._room / (16 * size**2), len(blocks))
        if len(blocks) > 2:
            # One block spans the whole table, so that slow changes are seen too, and so that the
            # kernel is not fitted to a few regions alone.
            local = int(affordable) if affordable >= 3 else 1
            blocks = [*blocks[:local], self._order[:size]]
        return self._tuner(view, rows, [np.sort(block) for block in blocks])

    def _settled(self, view: _View, finalists: list[Trial]) -> list[tuple[_View, Tuner, Trial]]:
        """The finalists scored on as many rows as can be, with their last alphas."""
        request, count = self._request, len(view.rows)
        if view in self._finished:
            tuner = self._tuner(view, self._sample(view, TUNING_ROWS).with_held_out_rows())
            return [(view, tuner, tuner.rescored(trial) or trial) for trial in finalists]
        if count <= self._affordable(TUNING_ROWS):
            rows = view.rows
        else:
            work = max(self._budget.left, self._budget.total / 4) / _LAST_FACTORS
            count = np.clip(np.cbrt(work / _SPLIT_WORK), TUNING_ROWS, REFINING_ROWS)
            rows = self._sample(view, count, 1).with_held_out_rows()
        tuner, found = self._tuner(view, rows), []
        self._budget.label = "choosing among the finalists"
        scored = rows is view.rows and (count <= EXPLORING_ROWS or view.coordinates is None)
        ranked = finalists if scored else tuner.ranked(map(tuner.carried, finalists))
        for place, trial in enumerate(ranked[: 1 if view.coordinates else None]):
            was_tuned = trial.gamma is None and trial.learnt > 0
            movable = was_tuned and not given.has_free_noise(trial.kernel)
            wants_a_grid = request.alphas is not None or request.alpha_per_target
            if wants_a_grid if movable else not scored:
                chosen = from_the_grid(tuner, trial, nearby=rows is not view.rows)
                moves = Moves.ALL if scored and trial.learnt > 2 else Moves.WIDTH
                found.append(refitted_to_its_alpha(tuner, chosen, moves) if movable else chosen)
            elif movable and not scored and not place and tuner.affords(3):
                found.append(tuner.best([trial, tuner.descend(trial, Moves.WEIGHTS, 10)]))
            else:
                found.append(trial)
        return [(view, tuner, trial) for trial in tuner.ranked(found)]

    def _with_believed_targets(self, view: _View, explorer: Explorer) -> _View:
        """Far targets that their neighbours predict belong to the function, and are restored."""
        with self._budget.share(0.15, "looking at far targets"):
            explorer.radial.shared_lengths()
        if (found := explorer.found.best()) is None:
            return view
        far = np.flatnonzero((view.rows.y != self._real.y).any(axis=1))[: EXPLORING_ROWS // 2]
        chosen = np.union1d(far, self._order[: self._affordable(EXPLORING_ROWS) - len(far)])
        rows = replace(view.rows, y=self._real.y, splits=None).take(chosen)
        y = view.rows.y.copy()
        if rows.can_be_scored():
            held = Scorer(rows, self._request.fit_intercept).held_out(found.kernel, found.alphas)
            y[chosen] = believed(rows.y, y[chosen], held.predictions)
        self._records.pop(view)
        return replace(view, rows=replace(view.rows, y=y))


def _tried_first(name: str) -> tuple[bool, bool]:
    """The others start from the first, which is best a middling smoothness, and never L1."""
    return name == "laplacian", name != EUCLIDEAN[0]
