"""The two passes over the rows. Both are sums, so blocks, batches and workers simply add up."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data.points import for_core
from .._data.rows import Rows
from .._data.source import LocalSource
from .._runtime.loader import core
from .._runtime.types import Floats, Indices, Points
from .basis import Basis

FOLDS = 5
# A sketched pass measures what the basis misses on this many rows of each block.
_LEFTOVER_ROWS = 96


def fold_of(X: Points) -> Indices:
    """A hash of each row's values, so that folds keep copies together and ignore the order."""
    values = X.data if sparse.issparse(X) else X
    # Rounding joins the copies that a float32 export makes, but would also join timestamps.
    small = np.abs(values) < 1e4
    bits = (np.where(small, (values * small).astype(np.float32), values) + 0.0).view(np.uint64)
    columns = X.indices if sparse.issparse(X) else np.arange(X.shape[1])
    # Zero stays zero, so sparse and dense rows agree.
    mixed = _scramble(_scramble(bits) * (2 * columns.astype(np.uint64) + np.uint64(1)))
    if sparse.issparse(X):
        sums = np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(mixed)])[X.indptr])
    else:
        sums = mixed.sum(axis=1)
    return (_scramble(sums) % np.uint64(FOLDS)).astype(np.intp)  # type: ignore[no-any-return]


def _scramble(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Design:
    """What every pass shares. A row becomes a = [φ(x), 1, (y - level) / unit]."""

    basis: Basis
    level: Floats
    unit: Floats
    replicated: bool  # rows with equal X are separate measurements

    def accumulator(self, sketch_rows: int) -> "core.FeatureGram":
        basis, extra = self.basis, 1 + len(self.level)
        return core.FeatureGram(
            basis.kernel.native, for_core(basis.points), basis.factor, extra, sketch_rows
        )

    def _folds(self, block: Rows) -> Indices:
        return fold_of(np.arange(len(block.y))[:, None] * 1.0 if self.replicated else block.X)

    def parts(
        self, source: LocalSource, count: int, only: int | None = None
    ) -> Iterator[tuple[int, Rows]]:
        """Blocks ready for the core, each within one of `count` parts. The last part takes the
        folds that are left over."""
        kernel = self.basis.kernel
        for block in source.blocks():
            kernel.check_domain("X", block.X)
            if block.y.shape[1] != len(self.level):
                raise ValueError(f"y has {block.y.shape[1]} targets, but it had {len(self.level)}.")
            labels = np.minimum(self._folds(block), count - 1) if count > 1 else None
            for part in range(count) if only is None else [only]:
                own = block if labels is None else block.take(labels == part)
                if len(own.y):
                    X = kernel.prepare(own.X, self.basis.points)
                    yield part, Rows(X, (own.y - self.level) / self.unit, own.weights)


@dataclass(frozen=True, eq=False)
class Sums:
    grams: list[Floats]  # Σ w·a·aᵀ over each part of the rows
    rows: int
    leftover: float  # Σ w·(k(x, x) - ‖φ(x)‖²): the prior variance that the basis misses

    def __add__(self, other: "Sums") -> "Sums":
        grams = [mine + theirs for mine, theirs in zip(self.grams, other.grams, strict=True)]
        return Sums(grams, self.rows + other.rows, self.leftover + other.leftover)

    def __sizeof__(self) -> int:
        """Dask places tasks and counts memory by this."""
        return sum(gram.nbytes for gram in self.grams)

    def total(self) -> Floats:
        return sum(self.grams[1:], self.grams[0])


def sketch_size(features: int) -> int:
    """Enough rows that each step of the iteration at least halves the error."""
    return 4 * features + 200


def exact_pass(source: LocalSource, design: Design, parts: int) -> Sums:
    basis, rows, prior = design.basis, 0, 0.0
    sums = [design.accumulator(0) for _ in range(parts)]
    for part, block in design.parts(source, parts):
        _add(sums[part], block)
        rows += len(block.y)
        prior += float(block.weights @ basis.kernel.diagonal(block.X))
    grams = [sums.pop(0).finish() for _ in range(parts)]
    leftover = prior - sum(gram.diagonal()[: len(basis)].sum() for gram in grams)
    return Sums(grams, rows, 0.0 if basis.triangle is None else float(leftover))


def sketched_pass(source: LocalSource, design: Design, parts: int, period: int) -> Sums:
    """An estimate of `exact_pass`, which mixes about `period` rows at a time into one sketch."""
    size = sketch_size(len(design.basis))
    if source.rows <= 2 * size:
        return exact_pass(source, design, parts)
    period = source.rows // max(1, round(source.rows / period))
    grams, rows, leftover = [], 0, 0.0
    # Sketches are large, so the parts take turns.
    for part in range(parts):
        sums, waiting = design.accumulator(size), 0
        for _, block in design.parts(source, parts, part):
            _add(sums, block)
            rows, waiting = rows + len(block.y), waiting + len(block.y)
            if waiting >= period:
                sums.flush()
                waiting %= period
            if design.basis.triangle is not None:
                leftover += _sampled_leftover(design.basis, block)
        grams.append(sums.finish())
        del sums
    return Sums(grams, rows, leftover)


def _add(sums: "core.FeatureGram", block: Rows) -> None:
    sums.add(for_core(block.X), np.column_stack([np.ones(len(block.y)), block.y]), block.weights)


def _sampled_leftover(basis: Basis, block: Rows) -> float:
    sample = block.take(np.arange(0, len(block.y), len(block.y) // _LEFTOVER_ROWS + 1))
    missed = basis.kernel.diagonal(sample.X) - (basis.features(sample.X) ** 2).sum(axis=0)
    return float(block.weights.sum() * np.average(missed, weights=sample.weights))


def misfit_pass(
    source: LocalSource,
    design: Design,
    coefficients: Floats,
    with_y: bool,
    parts: int = 1,
    part: int = 0,
) -> Floats:
    """For misfits e = k(x)·c + b - y, the sums Σ w·k(x)·e, Σ w·e and Σ w·e², stacked.

    `coefficients` has c above b. Its columns run through the targets, as many times as they like.
    """
    basis, columns = design.basis, coefficients.shape[1]
    total = np.zeros((len(basis) + 2, columns))
    for _, block in design.parts(source, parts, part):
        offsets = np.broadcast_to(coefficients[-1], (len(block.y), columns))
        if with_y:
            offsets = offsets - np.tile(block.y, columns // block.y.shape[1])
        points = for_core(block.X), for_core(basis.points)
        total += core.misfit_product(
            basis.kernel.native, *points, coefficients[:-1], offsets, block.weights
        )
    return total
