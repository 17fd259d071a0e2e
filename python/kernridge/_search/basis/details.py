"""Finds fine detail in one or two columns, which many rows show and the search's few do not.

Examples are the effect of each day in the columns month and day, or of each route in a column of
distances. Rows are put in the cells of a grid on those columns, and the variance between the cells
is estimated from the residuals as in a one-way analysis of variance with random effects.
"""

from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np

from ..._runtime.types import Floats, Indices
from ...kernels import Categorical, Kernel, Laplacian
from ..moves.radial import product
from ..table import Table

# A grid has at most so many cells along each column.
_CELLS_ALONG = 8, 32, 256
# Neighbouring cells of a number share some of their effect.
_CELLS_IN_A_LENGTH = 2.0
# The cells of all terms may use this share of the basis, and need so many rows each.
_SHARE_OF_THE_BASIS, _LEAST_ROWS_PER_CELL = 0.75, 4
# A term must pass chance by so many standard errors, and hold this share of the residual variance.
_SIGNIFICANT, _LEAST_SHARE = 6.0, 0.005
_MOST_TERMS, _MOST_PAIRED_COLUMNS, _MOST_TARGETS = 4, 16, 8
# Residuals are cut off at this quantile of their sizes, so that no single row makes a term.
_BULK = 0.99


@dataclass(frozen=True, eq=False)
class _Grid:
    cells: Indices  # each row's
    widths: dict[int, float]  # of a cell along each coordinate

    def crossed(self, other: "_Grid") -> "_Grid":
        cells = self.cells * (other.cells.max() + 1) + other.cells
        return _Grid(cells, self.widths | other.widths)


def _along(X: Floats, column: int, count: int, is_category: bool) -> _Grid:
    """Cells with about equally many rows."""
    values = X[:, column]
    edges = np.unique(values)
    if len(edges) > count and not is_category:
        edges = np.unique(np.quantile(values, np.arange(count) / count, method="lower"))
    width = float(np.median(np.diff(edges))) if len(edges) > 1 else 1.0
    return _Grid(np.searchsorted(edges, values, "right") - 1, {column: width})


def _effects(cells: Indices, residuals: Floats, most: float) -> tuple[float, float, Floats]:
    """What the cells gain once each has paid its price, their share of the variance, and their
    shrunken means."""
    counts, rows = np.bincount(cells), len(cells)
    occupied = np.count_nonzero(counts)
    if not 1 < occupied <= most:
        return 0.0, 0.0, np.zeros(0)
    sums = np.column_stack([np.bincount(cells, column) for column in residuals.T])
    between = float((sums**2 / np.maximum(counts, 1)[:, None]).sum())
    total = float((residuals**2).sum())
    within = max(total - between, 1e-9 * total) / (rows - occupied)
    excess = between - occupied * within
    if excess < max(_SIGNIFICANT * np.sqrt(2 * occupied) * within, _LEAST_SHARE * total):
        return 0.0, 0.0, np.zeros(0)
    means = sums / (counts[:, None] + within * rows / excess)
    return excess / (1 + occupied / most), excess / total, means


def fine_terms(table: Table, residuals: Floats, features: int) -> list[tuple[float, Kernel]]:
    """Kernels on the table's columns, each with its share of the residuals' variance."""
    listed, weights = table.numbers + table.categories, table.rows.weights
    if not listed:
        return []
    X, categories = (
        np.nan_to_num(table.values(listed), nan=-1),
        range(len(table.numbers), len(listed)),
    )
    residuals = residuals[:, :_MOST_TARGETS] * np.sqrt(weights / weights.mean())[:, None]
    limit = np.quantile(np.abs(residuals), _BULK, axis=0)
    residuals = np.clip(residuals, -limit, limit)
    residuals -= residuals.mean(axis=0)
    most = min(_SHARE_OF_THE_BASIS * features, len(X) / _LEAST_ROWS_PER_CELL)
    if not residuals.any():
        return []
    singles = [
        [_along(X, j, count, j in categories) for count in _CELLS_ALONG] for j in range(len(listed))
    ]
    grids = [grid for own in singles for grid in own]
    # Columns of few values are the likeliest to name something together.
    paired = sorted(singles, key=lambda own: int(own[-1].cells.max()))[:_MOST_PAIRED_COLUMNS]
    pairs = [(a[k], b[k]) for a, b in combinations(paired, 2) for k in range(len(_CELLS_ALONG) - 1)]

    terms: list[tuple[float, Kernel]] = []
    while grids and len(terms) < _MOST_TERMS:
        every = chain(grids, (first.crossed(second) for first, second in pairs))
        scored = ((grid, *_effects(grid.cells, residuals, most)) for grid in every)
        grid, gain, share, means = max(scored, key=lambda entry: entry[1])
        if not gain:
            break
        residuals, most = residuals - means[grid.cells], most - len(np.unique(grid.cells))
        terms.append((share, _kernel_on(grid, categories)._reading(listed.__getitem__)))
    return terms


def _kernel_on(grid: _Grid, categories: range) -> Kernel:
    numbers = [j for j in grid.widths if j not in categories]
    levels = [j for j in grid.widths if j in categories]
    lengths = np.array([grid.widths[j] for j in numbers]) * _CELLS_IN_A_LENGTH
    rough = Laplacian(lengths, columns=numbers) if numbers else None
    return product([rough, Categorical(0.0, columns=levels) if levels else None])
