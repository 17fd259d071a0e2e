"""The passes over the rows. All are sums, so blocks, batches and workers simply add up."""

import math

import numpy as np

from .._data.points import for_core
from .._data.rows import Rows
from .._data.source import LocalSource
from .._runtime.loader import core
from .._runtime.memory import row_slices
from .._runtime.types import Floats
from ..kernels._settled import PRECOMPUTED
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


class Accumulator:
    """Sums w·a·aᵀ for a = [φ(x), 1, y], exactly or through a sketch with so many rows."""

    def __init__(self, basis: Basis, extra: int, sketch_rows: int = 0) -> None:
        """`extra` counts the values after φ."""
        self._basis, self._weight = basis, 0.0
        # The core is handed a callable's values, as a precomputed kernel's.
        kernel, points = basis.kernel, for_core(basis.points)
        if kernel.function:
            kernel, points = PRECOMPUTED, np.empty((len(basis), 0))
        self._sums = core.FeatureGram(kernel.native, points, basis.factor, extra, sketch_rows)
        self._is_sketch = sketch_rows > 0

    def add(self, block: Rows) -> None:
        basis, extra = self._basis, np.column_stack([np.ones(len(block)), block.y])
        self._weight += float(block.weights.sum())
        if not basis.kernel.function:
            self._sums.add(for_core(basis.prepare(block.X)), extra, block.weights)
            return
        for span in row_slices(len(block), len(basis)):
            values = basis.kernel.matrix(block.X[span], basis.points)
            self._sums.add(values, extra[span], block.weights[span])

    def flush(self) -> None:
        self._sums.flush()

    def finish(self) -> Floats:
        gram, size = self._sums.finish(), len(self._basis)
        if self._is_sketch and gram[size, size] > 0:
            gram *= self._weight / gram[size, size]  # the one entry that is known
        return gram


def exact_pass(source: LocalSource, featurizer: Featurizer, folds: int) -> Sums:
    basis, rows, prior = featurizer.basis, 0, 0.0
    sums = [Accumulator(basis, 1 + featurizer.targets) for _ in range(folds)]
    for fold, block in featurizer.blocks(source, folds):
        sums[fold].add(block)
        rows += len(block)
        if basis.triangle is not None:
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
    sizes = held_out, held_out * (FOLDS - 1)
    sums = [Accumulator(basis, 1 + featurizer.targets, size) for size in sizes]
    rows, missed, flushed = 0, 0.0, 0
    for fold, block in featurizer.blocks(source, 2):
        sums[fold].add(block)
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
    prior, expressed = basis.variances(sample.X)
    return float(block.weights.sum() * np.average(prior - expressed, weights=sample.weights))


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
        points = for_core(basis.prepare(block.X)), for_core(basis.points)
        total += core.misfit_product(
            basis.kernel.native, *points, coefficients[:-1], offsets, block.weights
        )
    return total
