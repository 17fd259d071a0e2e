"""The search for a Y with gaps or correlated columns: each output by itself, and then all of them
as one long table."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import gmean

from .._data.columns import Columns
from .._data.points import dense
from .._data.rows import Rows
from .._data.twins import find_twins
from .._model.stack import NOISE, OUTPUT, ROW, long_columns, long_rows
from .._runtime.types import Data, Floats, Indices
from ..kernels import (
    Constant,
    Coregional,
    Kernel,
    Linear,
    Mapped,
    Product,
    Scored,
    Symmetric,
    WhiteNoise,
)
from ..kernels._derived import renamed
from . import settings
from .moves.base import Move
from .moves.outputs import (
    Outputs,
    apart,
    moves_of,
    noise_place,
    shared_noise,
    summands,
    total,
)
from .moves.radial import product, same
from .moves.table import Moves
from .request import Request
from .rows import Split, group_labels, user_splits
from .table import Table
from .trials import Free, Trial
from .tune import Tuned, tune


@dataclass(frozen=True, eq=False)
class Stacked:
    """A search on the long table, and the same model with one alpha for all the outputs."""

    tuned: Tuned
    long: Rows  # as it was searched: y is in `spreads` from `origin`
    columns: Columns
    origin: Floats
    spreads: Floats
    noises: Floats  # the unit of each output, in its spread, in which its own noise is alpha
    kernel: Kernel  # for y in those units, and without the means
    alpha: float
    words: str


def tune_outputs(
    wide: Rows,
    columns: Columns,
    names: list[Any],
    request: Request,
    groups: Data,
    cv: Any,
    *,
    correlated: bool,
) -> Stacked:
    wide, request = replace(wide, X=dense(wide.X)), replace(request, alpha_per_target=False)
    splits = None if cv is None else user_splits(cv, wide.X, wide.y, groups)
    distinct = _without_twins(wide, columns, request)
    bases, origin, spreads = _each_alone(distinct, columns, request, groups, splits)
    long, rows, outputs = long_rows(replace(wide, y=(wide.y - origin) / spreads))
    every = long_columns(columns, names, len(wide))
    output, row, noise = (every.items[place].name for place in (OUTPUT, ROW, NOISE))
    same_row = same([row]) * Linear(columns=[noise]) if request.alphas is None else None
    numbers = Table(wide, columns).numbers  # type: ignore[arg-type]
    known = Outputs(
        output, names, np.ones(len(names)), np.bincount(outputs), bases, same_row, numbers
    )
    is_complete = len(long) == len(names) * np.count_nonzero(wide.weights)
    moves = [] if is_complete else [Move("each output by itself", partial(apart, known), "apart")]
    # Shared noise is hard to tell from a rough term, and may show only on all the rows.
    last = [shared_noise(lambda _: known)] if correlated and not is_complete else []
    if correlated:
        as_given = request.kernels is not None or request.gammas is not None
        moves += moves_of(lambda _: known, one_product=is_complete, as_given=as_given)
    # Outputs differ in how well they can be predicted, which a pooled squared error overlooks.
    by_evidence = request.criterion == "auto" and groups is None and cv is None
    criterion = "likelihood" if by_evidence else request.criterion
    asked = replace(
        request, kernels=[], moves=Moves(moves, last=last), twins=False, criterion=criterion
    )
    # A value is left out as a gap would be. Without gaps, it goes with the rest of its row.
    sets = rows if is_complete else None
    sets = sets if groups is None else group_labels(groups, len(wide))[rows]
    is_scored = _sampled(rows, outputs) & ~np.isnan(distinct.y[rows, outputs])
    found = tune(
        replace(long, weights=long.weights * is_scored),
        every,
        asked,
        sets,
        splits and [tuple(np.flatnonzero(np.isin(rows, side)) for side in s) for s in splits],
    )
    noises, kernel, alpha = _with_one_alpha(found.best, known)
    words = _in_words(kernel, same([row]))
    return Stacked(found, long, every, origin, spreads, noises, kernel, alpha, words)


def _in_words(kernel: Kernel, same_row: Kernel) -> str:
    if not isinstance(summands(kernel)[0]._children[0], Coregional):
        return "independent outputs"
    each = ("shared noise" if same_row in own._children else own._words for own in summands(kernel))
    return " + ".join(dict.fromkeys(each))


def _each_alone(
    wide: Rows, columns: Columns, request: Request, groups: Data, splits: list[Split] | None
) -> tuple[list[Trial], Floats, Floats]:
    """Each output's own model, mean and spread. One that does not vary borrows another's model."""
    found, (origin, spreads) = dict[int, Trial](), np.empty((2, wide.y.shape[1]))
    for output, y in enumerate(wide.y.T):
        own = Rows(wide.X, np.nan_to_num(y)[:, None], wide.weights * ~np.isnan(y))
        values = y[own.weights > 0]
        origin[output], spreads[output] = values[0] * request.fit_intercept, abs(values[0]) or 1
        if np.ptp(values) and _can_hold_out(own.weights > 0, groups, splits):
            tuned = tune(own, columns, request, groups, splits)
            found[output] = replace(tuned.best, kernel=_on_inputs(tuned.best, len(columns)))
            origin[output], spreads[output] = tuned.y_origin[0], tuned.y_units[0]
        elif np.ptp(values):
            origin[output], spreads[output] = values.mean() * request.fit_intercept, values.std()
    if not found:
        raise ValueError(
            "Tuning needs an output whose values differ, with some to hold out, and y has none. "
            "Give it more rows."
        )
    return [found.get(own, found[min(found)]) for own in range(len(origin))], origin, spreads


def _can_hold_out(known: Any, groups: Data, splits: list[Split] | None) -> bool:
    if splits is not None:
        return any(known[train].any() and known[test].any() for train, test in splits)
    return groups is None or bool(np.ptp(group_labels(groups, len(known))[known]))


def _on_inputs(trial: Trial, count: int) -> Kernel:
    """Its kernel on the first so many columns, without noise. What was not tuned stays fixed."""

    def rebuilt(kernel: Kernel) -> Kernel:
        if kernel._children and not isinstance(kernel, Mapped | Symmetric):
            return kernel._with_children([rebuilt(child) for child in kernel._children])
        fresh = copy.copy(kernel)
        if not isinstance(kernel, Constant | WhiteNoise):
            listed = [*range(count)] if kernel.columns is None else kernel.columns
            vars(fresh)["columns"] = [renamed(own, from_the_end) for own in listed]
        if trial.free is Free.NOTHING:
            vars(fresh).update({f"{own.name}_bounds": "fixed" for own in kernel._free()})
        return fresh

    from_the_end = {place - count: place for place in range(count)}
    return rebuilt(total(trial.kernel.terms) if trial.kernel._noise else trial.kernel)


def _without_twins(wide: Rows, columns: Columns, request: Request) -> Rows:
    """Of the rows that are copies of one another, the first is enough for each output. The others
    would pass for outputs without noise."""
    if not request.twins:
        return wide
    twins = find_twins(wide.X, np.nan_to_num(wide.y), wide.weights, columns.categorical)
    y = np.full_like(wide.y, np.nan)
    for output, values in enumerate(wide.y.T):
        known = np.flatnonzero(~np.isnan(values))
        firsts = known[np.unique(twins[known], return_index=True)[1]]
        y[firsts, output] = values[firsts]
    return replace(wide, y=y)


def _sampled(rows: Indices, outputs: Indices) -> Any:
    """As many values as one factor can hold. They are whole rows, and the rarer a row's rarest
    output, the likelier it is taken."""
    rarity = np.full(rows.max() + 1, np.inf)
    np.minimum.at(rarity, rows, np.bincount(outputs)[outputs])
    order = np.argsort(rarity * np.random.default_rng(0).random(len(rarity)), kind="stable")
    return np.isin(rows, order[np.cumsum(np.bincount(rows)[order]) <= settings.EXACT_ROWS])


def _with_one_alpha(best: Trial, known: Outputs) -> tuple[Floats, Kernel, float]:
    """As much of the noise as is independent goes into the outputs' units. Only the rest stays in
    the kernel, which is then quicker to solve."""
    terms = [own for own in summands(best.kernel) if same([known.column]) not in own._children]
    noises, alpha = np.ones(len(known.levels)), best.alpha
    if (place := noise_place(total(terms), known.same_row)) is not None:
        among: Any = terms.pop(place)._children[0]
        covariance = among.covariance + alpha * np.eye(len(noises))
        own = covariance.diagonal()
        if among.factor_bounds is None:
            assert known.same_row
            scaled = covariance / np.sqrt(np.outer(own, own))
            share = settings.OWN_NOISE * np.linalg.eigvalsh(scaled)[0]
            factor = np.sqrt(own)[:, None] * np.linalg.cholesky(scaled - share * np.eye(len(own)))
            shared = Coregional(factor, levels=known.levels, columns=[known.column])
            terms, own = [*terms, Product(shared, known.same_row)], share * own
        alpha = float(gmean(own))
        noises = np.sqrt(own / alpha)
    return noises, total([_in_units(term, known, noises) for term in terms]), alpha


def _in_units(term: Kernel, known: Outputs, units: Floats) -> Kernel:
    first: Any = term._children[0]
    if isinstance(first, Coregional):
        first = first._with(scales=first._argument("scales") / units)
    else:
        (own,) = first.columns
        scores = np.divide(own.scores, units[known.levels.index(own.levels[0])])
        first = Linear(columns=[Scored(known.column, own.levels, scores)])
    return product([first, *term._children[1:]])
