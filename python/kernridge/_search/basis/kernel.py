"""The kernel of an approximate model that was given none.

The quick search finds the kernel that suits an exact model of a few rows. A basis of m functions on
many rows may want another overall scale, or a smoother profile, so those are then chosen by the
error of such a basis on held-out rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._data import parameters as check
from ..._data.columns import ANY_USE, Columns
from ..._data.points import column_spreads, copy_groups, dense
from ..._data.rows import Rows
from ..._runtime.progress import end_steps, track
from ..._runtime.threads import serial_blas
from ..._runtime.types import Floats
from ..._streaming.basis import BasisRule
from ..._streaming.holdout import HoldOut
from ..._streaming.judge import MOST_FEATURES, ROWS_PER_FEATURE, Judge, Verdict
from ...kernels import RBF, Categorical, Constant, Kernel, Linear, Missing, Sum
from ...kernels._arguments import settle_kernel
from ...kernels._gaps import with_gaps_filled
from ...kernels._settled import SettledKernel
from ...kernels._waves import Waves
from ..descent import Descent
from ..merit import optimism
from ..moves.radial import named, on_categories, product, with_profile
from ..objectives.exact import Exact
from ..request import Request
from ..rows import TuningRows
from ..table import Table
from ..trials import Start
from ..tune import tune
from .coarse import coarsened
from .details import fine_terms

# The search sees this many rows for each feature, which show more detail than the basis can hold.
_SEARCH_ROWS_PER_FEATURE, _LEAST_SEARCH_ROWS = 5, 400
_LEAST_JUDGED_ROWS = 2000
# About as many kernels are compared, by the search and then on the basis.
_RIVALS = 30
# Fewer distinct rows than this cannot tell kernels apart.
_LEAST_DISTINCT_ROWS = 3
# A wider sparse table is not made dense. Its columns are counts or indicators, in one unit.
_MOST_SPARSE_COLUMNS = 256
# The overall scale moves by this factor, at most so many times.
_SCALE_STEP, _MOST_SCALE_STEPS = 1.6, 5
# Alpha is small where the basis itself does the smoothing, so it understates the noise. Terms for
# detail are tried at these multiples of the weight that it implies.
_DETAIL_BOOSTS = 30.0, 1000.0
_WITHIN_REACH = 1.25
_MAIN_EFFECT, _MOST_MAIN_EFFECTS = 0.1, 8
_USUAL_CORRELATION, _COMPARED_ROWS, _MOST_HALVINGS = 0.85, 50, 16


@dataclass(frozen=True, eq=False)
class SearchedKernel:
    name: str | None  # a kernel with a length scale, or None for any
    kernel_params: dict[str, Any] | None
    alphas: Floats | None  # if they were given
    rule: BasisRule
    fit_intercept: bool
    memory_limit: float | None
    least_noise: float = 0.0
    uses = ANY_USE

    @property
    def _features(self) -> int:
        return min(self.rule.size, MOST_FEATURES)

    @property
    def sample_rows(self) -> int:
        return max(_LEAST_JUDGED_ROWS, ROWS_PER_FEATURE * self._features)

    def kernel(self, sample: Rows, columns: Columns | None, rows: int, seed: int) -> SettledKernel:
        return coarsened(self._chosen(sample, columns, rows, seed, None), sample.X)

    def better(
        self, current: SettledKernel, sample: Rows, rows: int, seed: int
    ) -> SettledKernel | None:
        chosen = self._chosen(sample, current.columns, rows, seed, current)
        return None if chosen is current else coarsened(chosen, sample.X)

    def _chosen(
        self,
        sample: Rows,
        columns: Columns | None,
        rows: int,
        seed: int,
        current: SettledKernel | None,
    ) -> SettledKernel:
        alphas = self.alphas
        if alphas is not None:
            alphas = check.one_or_each("alpha", alphas, sample.y.shape[1], "target")
        hold_out = HoldOut.judged_on(sample, rows, columns, np.ones(sample.X.shape[1], bool))
        judge = Judge(sample, rows, hold_out, self.rule, alphas, self.fit_intercept, seed)
        with serial_blas():
            starts = self._starts(sample, columns, hold_out, seed)
            if current is None and self.rule.follows_rows and rows <= self.rule.size:
                # Every row is a centre, so the model is the exact one that the search tuned.
                return _settled(starts[0], sample, columns)
            each = track(starts, "trying the basis")
            own, *others = (judge.verdict(_settled(start, sample, columns)) for start in each)
            leader = _preferring(own, others, judge.margin)
            best = _rescaled(judge, leader)
            if self.name is None and not _stays_sparse(sample, columns):
                best = _with_details(judge, best)
                # A rough kernel may lead only by detail that a smooth one lacks so far.
                smooth = min(others, key=lambda verdict: verdict.error, default=leader)
                if smooth is not leader and smooth.error < leader.error * _WITHIN_REACH:
                    best = _preferring(best, [_with_details(judge, smooth)], 0)
            if current is not None:
                # A change of kernel loses some of what the old rows taught.
                best = _preferring(judge.verdict(current), [best], 2 * judge.margin)
        return best.kernel

    def _starts(
        self, sample: Rows, columns: Columns | None, hold_out: HoldOut, seed: int
    ) -> list[Kernel]:
        """The search's own choice comes first."""
        count = max(_LEAST_SEARCH_ROWS, _SEARCH_ROWS_PER_FEATURE * self._features)
        few = sample.take(np.sort(np.random.default_rng(seed).permutation(len(sample))[:count]))
        name = self.name or "rbf"
        if columns is None or _stays_sparse(few, columns):
            median = settle_kernel(
                few.X, few.weights, name, "median", kernel_params=self.kernel_params
            )
            return [median.expression]
        few = replace(few, X=dense(few.X))
        alphas = [] if self.alphas is None else np.unique(self.alphas).tolist()
        request = Request(
            kernels=[self.name] if self.name else None,
            alphas=alphas if len(alphas) == 1 and alphas[0] else None,
            kernel_params=self.kernel_params,
            fit_intercept=self.fit_intercept,
            effort="quick",
            twins=not hold_out.replicated,
            memory_limit=self.memory_limit,
            least_noise=self.least_noise,
        )
        plain = _standardised(few, columns, name, request.shape)
        if len(copy_groups(np.nan_to_num(few.X))[0]) < _LEAST_DISTINCT_ROWS:
            return [plain]
        best = tune(few, columns, request).best.kernel
        smooth = best if self.name else _smooth(best)
        end_steps()
        smooth = _no_flatter_than_usual(_settled(smooth, sample, columns), few)
        starts = [best, plain] if smooth == best else [best, plain, smooth]
        if self.name or self.rule.follows_rows:
            return starts
        return [*starts, _with_main_effects(smooth, few, columns)]


def _table(rows: Rows, columns: Columns | None) -> Table:
    return Table(
        TuningRows(dense(rows.X), rows.y, rows.weights, None, None, np.arange(len(rows))), columns
    )


def tuning_optimism(kernel: SettledKernel, sample: Rows, rows: int, alpha: float) -> float:
    """The factor by which the search has made the held-out residuals of so many rows too small. Its
    price is found again from the kernel's curvature on a few of them."""
    expression = (
        kernel.expression.kernel if isinstance(kernel.expression, Waves) else kernel.expression
    )
    few = sample.take(np.flatnonzero(sample.weights)[:_LEAST_SEARCH_ROWS])
    if expression is None or _stays_sparse(few, kernel.columns) or len(few) < _LEAST_DISTINCT_ROWS:
        return 1.0
    origin, units = column_spreads(few.y, few.weights)
    table = _table(
        replace(few, y=(few.y - origin) / np.where(units > 0, units, np.inf)), kernel.columns
    )
    descent = Descent(
        Exact(table, [np.arange(len(few))], Request()), Start(expression, np.array([alpha]))
    )
    if descent.begin() == np.inf:
        return 1.0
    trial = descent.run(0, 0.0)
    return optimism(
        replace(trial, rivals=_RIVALS, score=replace(trial.score, freedom=max(rows - 1, 1)))
    )


def _smooth(kernel: Kernel) -> Kernel:
    return (
        Sum(*map(_smooth, kernel.kernels))
        if isinstance(kernel, Sum)
        else with_profile(kernel, "rbf", [])
    )


def _no_flatter_than_usual(kernel: SettledKernel, rows: Rows) -> Kernel:
    """An exact model can work in the far tail of a very flat kernel's spectrum, which a few random
    features never draw from. So this shortens it until typical rows are told apart."""
    X = rows.X[:: len(rows) // _COMPARED_ROWS + 1].copy()
    for step in range(_MOST_HALVINGS):
        shorter = replace(kernel, expression=kernel.expression._widened(0.5**step, levels=True))
        matrix = shorter.matrix(*[shorter.points("X", X)] * 2)
        if np.median(matrix) < _USUAL_CORRELATION * np.median(matrix.diagonal()):
            return shorter.expression
    return kernel.expression


def _with_main_effects(kernel: Kernel, rows: Rows, columns: Columns) -> Kernel:
    """An exact model follows a straight line with a very long length scale, which random features
    cannot resolve. So they are given the lines, and the levels of categories, as terms."""
    table = _table(rows, columns)
    terms: list[Kernel] = (
        [Linear(columns=table.standardised(table.numbers))] if table.numbers else []
    )
    terms += [Categorical(0.0, columns=[own]) for own in table.categories[:_MOST_MAIN_EFFECTS]]
    return sum((_MAIN_EFFECT * term for term in terms), kernel)


def _standardised(rows: Rows, columns: Columns, name: str, shape: list[float]) -> Kernel:
    """One length for all standardised columns: about the distance between two typical rows."""
    table = _table(rows, columns)
    numbers, radial = table.numbers, None
    if numbers:
        length = len(numbers) if name == "laplacian" else np.sqrt(2 * len(numbers))
        radial = named(name, length * table.spreads(numbers), numbers, shape)
    return product([radial, on_categories(table.categories)])


def _stays_sparse(rows: Rows, columns: Columns | None) -> bool:
    return columns is None or (sparse.issparse(rows.X) and len(columns) > _MOST_SPARSE_COLUMNS)


def _settled(expression: Kernel, sample: Rows, columns: Columns | None) -> SettledKernel:
    if isinstance(expression, Constant):  # no column varies
        expression = RBF(columns=[Missing(0)])
    kernel = settle_kernel(sample.X, None, expression, columns=columns)
    has_gaps = not sparse.issparse(sample.X) and np.isnan(sample.X).any()
    return with_gaps_filled(kernel, sample.X) if has_gaps else kernel


def _preferring(first: Verdict, others: list[Verdict], margin: float) -> Verdict:
    """The first, unless another is better by more than this share."""
    best = min(others, key=lambda verdict: verdict.error, default=first)
    return best if best.error * (1 + margin) < first.error else first


def _rescaled(judge: Judge, start: Verdict) -> Verdict:
    best = start
    for factor in 1 / _SCALE_STEP, _SCALE_STEP:
        for _ in range(_MOST_SCALE_STEPS):
            expression = best.kernel.expression._widened(factor, levels=True)
            moved = judge.verdict(replace(best.kernel, expression=expression))
            if _preferring(best, [moved], judge.margin / 2) is best:
                break
            best = moved
        if best is not start:
            break
    return best


def _with_details(judge: Judge, smooth: Verdict) -> Verdict:
    sample, columns = judge.sample, smooth.kernel.columns
    if columns is None or smooth.beta is None:
        return smooth
    terms = fine_terms(_table(sample, columns), smooth.residuals(sample), judge.features)
    # Alpha is the variance of the noise, in the kernel's units.
    noise, best = smooth.alpha / float(sample.weights.mean()), smooth
    for boost in _DETAIL_BOOSTS if terms and noise else ():
        added = (boost * noise * share * term for share, term in terms)
        found = judge.verdict(_settled(sum(added, smooth.kernel.expression), sample, columns))
        best = _preferring(best, [found], judge.margin * (best is smooth))
    return best
