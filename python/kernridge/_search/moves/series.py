"""Models of a series: a slow change, a level that wanders, and cycles whose shape drifts."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from ...kernels import Kernel, Matern, Periodic, Sum
from ...kernels._derived import source_of
from .. import settings
from ..table import Table, is_time
from ..trials import Start
from .base import Scene
from .radial import factors, lengths_of, plain, product, with_lengths, with_profile
from .screening import cycles as cycles_along
from .structure import importance, weighted


def _periods(table: Table, columns: list[Any]) -> list[tuple[Any, float, bool]]:
    """Those that stand out in a column's spectrum, on all of the table's rows: the column, the
    period, and whether it is the calendar's."""
    centres, spreads, _ = table.sizes(columns)
    X, y = (table.values(columns) - centres) / spreads, table.rows.y[:, 0]
    straight = np.column_stack([np.ones(len(X)), X])
    leftover = y - straight @ np.linalg.lstsq(straight, y, rcond=None)[0]
    return [
        (column, period * spread, fixed)
        for column, x, spread in zip(columns, X.T, spreads, strict=True)
        for period, fixed in cycles_along(
            x, leftover, 1 / spread if is_time(column) else None, len(columns) == 1
        )
    ][: settings.MOST_CYCLES]


def cycles(scene: Scene) -> Iterator[Start]:
    """The parts of a structural time series model (Harvey, 1989), each as a term."""
    table, base = scene.table, plain(scene)
    if base is None:
        return
    leading = [column for column in importance(scene, base) if column in table.numbers]
    leading = leading[: settings.MOST_SPECTRA]
    leading += [
        own for own in table.numbers if own not in leading and (is_time(own) or own == table.index)
    ]
    if not (seen := _periods(table, leading)):
        return
    # What followed the cycles at a short scale is now left to follow the slow change.
    columns, spreads, lengths = lengths_of(scene, base)
    own = dict(zip(columns, np.clip(lengths, 0.3, 10) * spreads, strict=True))
    along = [*dict.fromkeys(column for column, _, _ in seen)]
    own = {c: v for c, v in own.items() if source_of(c) not in map(source_of, along)}
    own |= dict(zip(along, 2 * table.spreads(along), strict=True))
    slow = with_profile(with_lengths(base.kernel, own), "matern32", [])
    drift = Matern(20 * table.spreads(leading), 0.5, columns=leading)
    waves: list[Kernel] = [
        Periodic(1.0, period, columns=[column], period_bounds="fixed" if fixed else None)
        for column, period, fixed in seen
    ]
    # The shape of a day may depend on the day of the week.
    waves += [a * b for a, b in combinations(waves, 2) if a.columns == b.columns][:1]
    terms = [product([wave, drift, factors(base.kernel)[1]]) for wave in waves]
    # A period is chosen from about n/2 frequencies along each column.
    alternatives = len(table.rows) / 2 * len(table.numbers)
    price = 2 * np.log(alternatives) * sum(not fixed for _, _, fixed in seen)
    for weight, reach in (0.01, 2.0), (0.3, 2.0), (0.3, 0.1):
        level = Matern(reach * table.spreads(along), 0.5, columns=along)
        kernel = Sum(slow, *(weighted(term, weight) for term in [*terms, 0.3 * level]))
        for noise in weight / 300, weight / 3:
            yield scene.start(kernel, noise, choices=base.choices + price)
