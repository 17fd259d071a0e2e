"""Chooses the kernel, the basis and the folds on a sample, before the passes over all rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._data.columns import Columns
from .._data.points import values_per_row
from .._data.rows import Rows
from .._data.source import Source
from .._data.validation import as_points, require_some_weight
from .._runtime.memory import require_memory
from .._runtime.types import Indices
from ..kernels._settled import SettledKernel
from .basis import BasisRule
from .featurizer import Featurizer, centring
from .footprint import sample_bytes
from .holdout import HoldOut
from .kernel_rule import KernelRule
from .reservoir import Reservoir, capacity, sample_rows


@dataclass(frozen=True, eq=False)
class Recipe:
    """An estimator's arguments, as far as they make its basis."""

    rule: BasisRule
    kernels: KernelRule
    fit_intercept: bool
    memory_limit: float | None

    def kept_rows(self, source: Source) -> int:
        return capacity(self.rule.size, _values(source))

    def draw(self, source: Source, count: int, rng: np.random.Generator) -> Indices:
        """The ascending positions of a sample."""
        require_some_weight(source.rows)
        count = min(count, source.rows)
        needed = sample_bytes(count, _values(source))
        cure = "Use fewer columns, or a smaller basis."
        require_memory(needed, f"A sample of {count} rows", cure, self.memory_limit)
        return np.sort(rng.choice(source.rows, count, replace=False))


def _values(source: Source) -> float:
    return values_per_row(source.example) + source.targets


def choose_basis(source: Source, recipe: Recipe, seed: int) -> tuple[Featurizer, Reservoir]:
    kept = recipe.kept_rows(source)
    wanted = sample_rows(recipe.kernels.sample_rows, recipe.rule.size, _values(source))
    wanted = max(wanted, recipe.rule.sample_rows)
    positions = recipe.draw(source, kept + wanted, np.random.default_rng([seed, 0]))
    on_sample = partial(_choose_on_raw_rows, recipe, positions, source.rows, seed, wanted, kept)
    return source.on_sample(positions, on_sample)


def _choose_on_raw_rows(
    recipe: Recipe, positions: Indices, rows: int, seed: int, wanted: int, kept: int, raw: Rows
) -> tuple[Featurizer, Reservoir]:
    uses = recipe.kernels.uses
    columns, X = (None, as_points("X", raw.X)) if uses is None else Columns.read(raw.X, uses)
    # Even a selection of a frame's rows may be a view of it, and the sample outlives this call.
    first = last = Rows(X.copy(), raw.y.copy(), raw.weights.copy())
    if rows > kept:
        # Where there are rows enough, those that calibrate had no say in the kernel or the centres.
        order = np.random.default_rng([seed, 1]).permutation(len(raw))
        first, last = first.take(order[:wanted]), first.take(order[-kept:])
        positions = positions[order[-kept:]]
    kernel = recipe.kernels.kernel(first, columns, rows, seed)
    return basis_and_reservoir(recipe, kernel, first, last, positions, rows, seed)


def basis_and_reservoir(
    recipe: Recipe,
    kernel: SettledKernel,
    sample: Rows,
    kept: Rows,
    positions: Indices,
    rows: int,
    seed: int,
) -> tuple[Featurizer, Reservoir]:
    """`sample` makes the basis. The rows that are `kept` stand at these positions among all."""
    basis = recipe.rule.basis(kernel, sample, seed)
    hold_out = HoldOut.judged_on(kept, rows, basis.kernel.columns, basis.kernel.used)
    featurizer = Featurizer(basis, *centring(sample, recipe.fit_intercept), hold_out)
    return featurizer, Reservoir(kept, featurizer.folds(kept.X, positions), seed, rows)
