"""Adds a batch to the sums, and moves the basis when the rows have outgrown it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._data.rows import Rows, concatenate
from .._data.source import EncodedSource, Source
from .._data.validation import as_points
from .._runtime.types import Floats, Mask
from ..kernels._spectrum import estimated_kernel
from .basis import Basis
from .carry import carried_over, spans_the_sums
from .featurizer import Featurizer
from .holdout import HoldOut, fold_count
from .model import fitted_model
from .recipe import Recipe, basis_and_reservoir
from .reservoir import Reservoir, constants_of
from .solve import exact_sums, solve_sums
from .sums import Sums

# The kernel is chosen again each time the rows have grown by this factor, so that all the
# searches of a stream cost a few times the first.
_GROWTH = 2
# A batch is on new ground if the centres miss this many times as much of it as of the rows before,
# or express this many times less. It is judged on so many rows, and above this share of rounding.
_UNCOVERED, _PROBED_ROWS, _ROUNDING = 1.5, 256, 1e-10


@dataclass(frozen=True, eq=False)
class Stream:
    featurizer: Featurizer
    sums: Sums
    reservoir: Reservoir | None  # a file of version 1 may have none, and then its basis stays


def add_batch(stream: Stream, source: Source, recipe: Recipe, alphas: Floats | None) -> Stream:
    if source.rows and stream.reservoir is not None:
        stream = _make_room(stream, stream.reservoir, source, recipe, alphas)
    featurizer, before = stream.featurizer, stream.sums.rows
    sums = stream.sums.merged(fold_count(len(featurizer.basis), before + source.rows))
    batch = replace(featurizer, rows_before=before)
    sums += exact_sums(source, batch, len(sums.grams), alphas, recipe.memory_limit)
    return replace(stream, sums=sums)


def _as_drawn(rows: Rows) -> Rows:
    return rows


def _make_room(
    stream: Stream, reservoir: Reservoir, source: Source, recipe: Recipe, alphas: Floats | None
) -> Stream:
    """The sums of the rows so far, in a basis that suits the batch too, and a sample of both."""
    featurizer, sums, seed = stream.featurizer, stream.sums, reservoir.seed
    before, after, most = sums.rows, sums.rows + source.rows, recipe.kept_rows(source)
    positions = recipe.draw(source, most, np.random.default_rng([seed, before, 1]))
    featurizer, batch = _encoded(featurizer, source.on_sample(positions, _as_drawn))
    old, basis = reservoir.sample, featurizer.basis
    is_due = after >= _GROWTH * reservoir.rows_at_choice
    is_uncovered = recipe.rule.follows_rows and _is_uncovered(featurizer, sums, batch)

    # Until the folds are known, each row's position stands in for its fold.
    placed = replace(reservoir, folds=-1 - np.arange(len(old)))
    forgotten = reservoir.forgotten_rows
    placed = placed.joined(before - forgotten, batch, before + positions, source.rows, most)
    assert placed.folds is not None
    sample, is_new, old_places = placed.sample, placed.folds >= 0, -1 - placed.folds

    current = estimated_kernel(basis.kernel)
    is_due |= _starts_to_vary(reservoir, batch, current.used)
    rows_at_choice = after if is_due else reservoir.rows_at_choice
    if len(old) == before and (is_due or is_uncovered):
        # Every earlier row is at hand, so the model starts afresh and loses nothing.
        kernel = recipe.kernels.kernel(sample, current.columns, after, seed) if is_due else current
        places = np.where(is_new, placed.folds, old_places)
        featurizer, fresh = basis_and_reservoir(recipe, kernel, sample, sample, places, after, seed)
        count = fold_count(len(featurizer.basis), after)
        sums = exact_sums(EncodedSource(old), featurizer, count, alphas, recipe.memory_limit)
        return Stream(featurizer, sums, replace(fresh, rows_at_choice=rows_at_choice))

    if is_due and not reservoir.speaks_for_all(after):
        is_due, rows_at_choice = False, 0  # which leaves it due
    better = None
    if is_due:
        judged = _with_earlier_values(sample, stream, reservoir, recipe, alphas)
        better = recipe.kernels.better(current, judged, after, seed)
    if better and forgotten:
        # The later rows must stand in for those that are gone. If they cannot, the kernel stays.
        old = _as_if_earlier(sample, reservoir)
        better = better if spans_the_sums(old, sums, basis) else None
    if is_uncovered and forgotten and not better:
        old = _with_centres(reservoir, basis, before)
    if better or is_uncovered:
        growth = source.rows / before if is_uncovered else 0.0
        basis = recipe.rule.following(
            basis, better or current, batch, sample, growth, seed + before
        )
        sums = carried_over(sums, featurizer, basis, old, recipe.memory_limit)
        featurizer = replace(featurizer, basis=basis)
    if is_due:
        hold_out = HoldOut.judged_on(sample, after - forgotten, current.columns, basis.kernel.used)
        featurizer = replace(featurizer, hold_out=hold_out)
    assert reservoir.folds is not None
    folds = featurizer.folds(sample.X, placed.folds)
    folds[~is_new] = reservoir.folds[old_places[~is_new]]
    kept = replace(reservoir, sample=sample, folds=folds, rows_at_choice=rows_at_choice)
    return Stream(featurizer, sums, kept)


def _as_if_earlier(sample: Rows, reservoir: Reservoir) -> Rows:
    """With the value that each constant column had in the forgotten rows."""
    assert reservoir.forgotten is not None
    constants = reservoir.forgotten.constants
    if sparse.issparse(sample.X):
        X = sample.X @ sparse.diags(np.isnan(constants) * 1.0)
        values = sparse.csr_matrix(np.nan_to_num(constants)[None])
        return replace(
            sample, X=(X + values[np.zeros(len(sample), np.intp)]).tocsr().sorted_indices()
        )
    return replace(sample, X=np.where(np.isnan(constants), sample.X, constants))


def _with_earlier_values(
    sample: Rows, stream: Stream, reservoir: Reservoir, recipe: Recipe, alphas: Floats | None
) -> Rows:
    """A column that was constant in the forgotten rows may have another value in all later ones.
    To show its effect, every other row gets the old value, and a target drawn from the model."""
    if reservoir.forgotten is None or len(sample) < 2:
        return sample
    constants = reservoir.forgotten.constants
    if (np.isnan(constants) | (constants == constants_of(sample.X))).all():
        return sample
    featurizer, is_odd = stream.featurizer, np.arange(len(sample)) % 2 == 1
    earlier, kernel = _as_if_earlier(sample.take(is_odd), reservoir), featurizer.basis.kernel
    found = solve_sums(stream.sums, len(featurizer.basis), alphas, recipe.fit_intercept)
    function = fitted_model(featurizer, found, recipe.fit_intercept).expansion
    variance = np.maximum(found.objective, 0) / stream.sums.rows / earlier.weights[:, None]
    noise = np.random.default_rng(reservoir.seed).normal(0, np.sqrt(variance)) * featurizer.y_scale
    y = function.values(kernel, kernel.points("X", earlier.X)) + noise
    return concatenate([sample.take(~is_odd), replace(earlier, y=y)])


def _with_centres(reservoir: Reservoir, basis: Basis, rows: int) -> Rows:
    """The sample, with the centres in place of the forgotten ones among so many rows."""
    sample, count = reservoir.sample, len(basis)
    share = reservoir.forgotten_rows / rows
    centres = Rows(basis.centre_rows, np.zeros((count, sample.y.shape[1])), np.ones(count) / count)
    if not len(sample):
        return centres
    weights = sample.weights / sample.weights.sum() * (1 - share) / share
    return concatenate([centres, replace(sample, weights=weights)])


def _encoded(featurizer: Featurizer, raw: Rows) -> tuple[Featurizer, Rows]:
    """The featurizer learns the batch's new levels."""
    featurizer.check_targets(raw)
    basis, columns = featurizer.basis, featurizer.basis.kernel.columns
    if columns is None:
        return featurizer, replace(raw, X=as_points("X", raw.X))
    columns = columns.extended(raw.X)
    basis = replace(basis, kernel=replace(basis.kernel, columns=columns))
    return replace(featurizer, basis=basis), replace(raw, X=columns.encode(raw.X))


def _starts_to_vary(reservoir: Reservoir, batch: Rows, used: Mask) -> bool:
    """Whether a column that the kernel leaves out has changed for the first time."""
    if used.all():
        return False
    before = reservoir.constants()
    return bool((~used & ~np.isnan(before) & (constants_of(batch.X) != before)).any())


def _is_uncovered(featurizer: Featurizer, sums: Sums, batch: Rows) -> bool:
    basis, size = featurizer.basis, len(featurizer.basis)
    if basis.triangle is None:
        return False
    probe = batch.take(np.arange(0, len(batch), len(batch) // _PROBED_ROWS + 1))
    prior, expressed = basis.variances(basis.kernel.points("X", probe.X)) @ probe.weights
    diagonal = np.sum([gram.diagonal() for gram in sums.grams], axis=0)
    scale = probe.weights.sum() / diagonal[size]
    usual_missed, usual_expressed = scale * sums.missed_variance, scale * diagonal[:size].sum()
    misses_more = prior - expressed > _UNCOVERED * usual_missed + _ROUNDING * prior
    # Rows far smaller than those before have little to express, and are not missed.
    return bool(misses_more or _UNCOVERED * expressed < min(usual_expressed, prior))
