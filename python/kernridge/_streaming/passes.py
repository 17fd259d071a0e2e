"""The passes over the rows. All are sums, so blocks, batches and workers simply add up."""

import math

import numpy as np

from .._data.points import for_core
from .._data.rows import Rows
from .._data.source import LocalSource
from .._runtime.loader import core
from .._runtime.types import Floats
from .basis import Basis
from .featurizer import Featurizer
from .holdout import FOLDS
from .sums import Sums

# A sketched pass measures what the basis misses on about this many rows.
_PROBED_ROWS = 400
# With this many rows for each feature, each step of the iteration at least halves the error. The
# extra rows keep that so for the smallest bases, whose sketches vary most.
_SKETCH_ROWS_PER_FEATURE, _EXTRA_SKETCH_ROWS = 4, 200


def sketch_size(features: int) -> int:
    """The most rows that one sketch has."""
    return _SKETCH_ROWS_PER_FEATURE * features + _EXTRA_SKETCH_ROWS


def _accumulator(featurizer: Featurizer, sketch_rows: int) -> "core.FeatureGram":
    basis, extra = featurizer.basis, 1 + featurizer.targets
    return core.FeatureGram(
        basis.kernel.native, for_core(basis.points), basis.factor, extra, sketch_rows
    )


def _add(sums: "core.FeatureGram", block: Rows) -> None:
    sums.add(for_core(block.X), np.column_stack([np.ones(len(block)), block.y]), block.weights)


def exact_pass(source: LocalSource, featurizer: Featurizer, folds: int) -> Sums:
    basis, rows, prior = featurizer.basis, 0, 0.0
    sums = [_accumulator(featurizer, 0) for _ in range(folds)]
    for fold, block in featurizer.blocks(source, folds):
        _add(sums[fold], block)
        rows += len(block)
        prior += float(block.weights @ basis.kernel.diagonal(block.X))
    grams = [sums.pop(0).finish() for _ in range(folds)]
    missed = prior - sum(gram.diagonal()[: len(basis)].sum() for gram in grams)
    return Sums(grams, rows, 0.0 if basis.triangle is None else float(missed))


def sketched_pass(source: LocalSource, featurizer: Featurizer, share: float) -> Sums:
    """An estimate of `exact_pass` for two folds, from sketches with this share of the rows."""
    basis = featurizer.basis
    largest = sketch_size(len(basis))
    if source.rows <= 2 * largest:
        return exact_pass(source, featurizer, 2)
    mixed = max(largest, share * source.rows)
    sketches = math.ceil(mixed / largest)
    held_out = math.ceil(mixed / sketches / FOLDS)
    sums = [_accumulator(featurizer, size) for size in (held_out, held_out * (FOLDS - 1))]
    rows, missed, flushed = 0, 0.0, 0
    for fold, block in featurizer.blocks(source, 2):
        _add(sums[fold], block)
        rows += len(block)
        if basis.triangle is not None:
            missed += _probe_missed_variance(basis, block, source.rows)
        if fold and rows * sketches // source.rows > flushed:
            flushed = rows * sketches // source.rows
            for own in sums:
                own.flush()
    return Sums([sums.pop(0).finish() for _ in range(2)], rows, missed)


def _probe_missed_variance(basis: Basis, block: Rows, rows: int) -> float:
    sample = block.take(np.arange(0, len(block), rows // _PROBED_ROWS + 1))
    missed = basis.kernel.diagonal(sample.X) - (basis.features(sample.X) ** 2).sum(axis=0)
    return float(block.weights.sum() * np.average(missed, weights=sample.weights))


def misfit_pass(
    source: LocalSource,
    featurizer: Featurizer,
    coefficients: Floats,
    with_y: bool,
    fold: int | None,
) -> Floats:
    """For misfits e = k(x)·c + b - y, the sums Σ w·k(x)·e, Σ w·e and Σ w·e², stacked. They are
    over all rows, or over one of two folds.

    `coefficients` has c above b. Its columns run through the targets, as many times as they like.
    """
    basis, columns = featurizer.basis, coefficients.shape[1]
    total = np.zeros((len(basis) + 2, columns))
    for _, block in featurizer.blocks(source, 1 if fold is None else 2, fold):
        offsets = np.broadcast_to(coefficients[-1], (len(block), columns))
        if with_y:
            offsets = offsets - np.tile(block.y, columns // block.y.shape[1])
        points = for_core(block.X), for_core(basis.points)
        total += core.misfit_product(
            basis.kernel.native, *points, coefficients[:-1], offsets, block.weights
        )
    return total
