"""Which kernels in an expression read which of the table's columns, and at what length."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels import Categorical, Kernel, Mapped, Periodic, Warped
from ..kernels._derived import Derived, parts_of
from ..kernels._features import Features
from ..kernels._program import Program
from ..kernels._settled import SettledKernel
from ..kernels._sphere import RADIUS, Axis
from ..kernels._stationary import Radial


def figure(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):,.9g}"


def unit_of(kernel: SettledKernel, column: int) -> str:
    kind = kernel.columns.items[column].kind if kernel.columns else "number"
    return " days" * (kind in ("date", "duration"))


def readers(kernel: SettledKernel) -> list[tuple[Any, int, Any, int]]:
    """Each kernel that reads the table, the place of each of its coordinates, and that coordinate
    as a feature and as a column of the table."""
    if kernel.is_precomputed or kernel.function:
        return []
    features = Features(kernel.width, False)
    program = Program(features, kernel.columns, share=False)
    inner = {
        id(k)
        for own in kernel.expression._walk()
        if isinstance(own, Mapped)
        for k in own.kernel._walk()
    }

    def column_of(feature: Any) -> int:
        """Of a place's three axes, the one that points north stands for the latitude."""
        is_north = isinstance(feature, Axis) and feature.axis == 2
        return features.readers(feature)[-1 if is_north else 0][0]

    return [
        (own, place, feature, column_of(feature))
        for own in kernel.expression._walk()
        if isinstance(own, Radial | Mapped | Periodic | Categorical) and id(own) not in inner
        for place, feature in enumerate(program.resolve(own.columns))
    ]


def periods_of(kernel: SettledKernel) -> Iterator[tuple[Kernel, int, str]]:
    """Each cycle, its column, and its period in words."""
    for own, place, _, column in readers(kernel):
        if isinstance(own, Periodic):
            periods = np.ravel(own.period)
            yield own, column, figure(periods[place % len(periods)], 4) + unit_of(kernel, column)


def rates(kernel: SettledKernel) -> Iterator[tuple[Kernel, int, float]]:
    """Each kernel, a column that it reads, and one over its length there, in the column's units."""
    for own, place, feature, column in readers(kernel):
        if kernel.columns and kernel.columns.categorical[column]:
            continue
        if isinstance(own, Radial):
            lengths = np.ravel(own.length_scale)
            if len(lengths) > 1 and own.columns:
                lengths = lengths.repeat([len(parts_of(listed)) for listed in own.columns])
            rate = 1 / lengths[place % len(lengths)]
        elif (
            isinstance(own, Mapped)
            and isinstance(own.kernel, Radial)
            and own.kernel.columns is None
        ):
            rate = np.linalg.norm(np.asarray(own.matrix)[:, place] / own.kernel.length_scale)
        else:
            continue
        if isinstance(feature, Axis):  # in degrees of a great circle, once for each column
            rate *= np.radians(RADIUS) * (feature.axis > 0)
        while isinstance(feature, Derived):
            if isinstance(feature, Warped):
                middle = len(feature.knots) // 2
                ends = [middle - 1, min(middle + 1, len(feature.knots) - 1)]
                rise, run = (np.ptp(np.take(v, ends)) for v in (feature.heights, feature.knots))
                rate *= rise / run
            rate /= getattr(feature, "spread", 1)
            feature = feature.column
        if rate:
            yield own, column, float(rate)
