"""Keeps a model uncertain between the few values of a column, where no row could test it."""

from dataclasses import replace

import numpy as np

from .._data.points import group_means
from ..kernels import Between, Constant, Linear, Scaled
from . import settings
from .table import Table
from .trials import Trial


def with_untested_bends(table: Table, best: Trial) -> Trial:
    """Two values of a column cannot show a curve, nor three a cubic. So each such column gets a
    term that is zero at its values. It changes no prediction, and adds variance between them, in
    proportion to the column's effect."""
    rows, bends, error = table.rows, [], np.sqrt(best.score.error.mean())
    for k in np.flatnonzero(table.early_steps.sum(axis=0) < settings.FEW_VALUES):
        values, codes = np.unique(table.values([table.numbers[k]])[:, 0], return_inverse=True)
        if len(values) <= settings.FEW_VALUES:
            bend = Between(table.numbers[k], values)
            effect = float(np.ptp(group_means(rows.y, rows.weights, codes)[0], axis=0).mean())
            if effect * np.abs(bend.values((values[1:] + values[:-1]) / 2)).max() > error:
                bends.append(Scaled(bend, 0.0, 1 / effect))
    if not bends:
        return best
    weight = Constant(1 / best.score.amplitude, value_bounds="fixed")
    return replace(best, kernel=best.kernel + weight * Linear(columns=bends))
