"""The form of each derived column, and the points that they make."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from ..kernels import Between, Days, Filled, Missing, Scaled, Scored, Warped
from ..kernels._derived import SECONDS_PER_DAY, Derived, Level
from ..kernels._features import Features, Output
from ..kernels._settled import SettledKernel
from ..kernels._sphere import RADIUS, Axis
from ..kernels._waves import CODES, Waves
from .graph import Tensor, no_form


def _warped(own: Warped, x: Tensor) -> Tensor:
    """A cubic about the start of each piece. The first and last pieces are the lines beyond."""
    knots, heights = np.array(own.knots), np.array(own.heights)
    widths, rises, slopes = np.diff(knots), np.diff(heights), own.slopes(knots)
    left, right = slopes[:-1] * widths, slopes[1:] * widths
    cubics = [heights[:-1], left, 3 * rises - 2 * left - right, left + right - 2 * rises]
    before, after = ([knots[j], widths[j], heights[j], rises[j], 0, 0] for j in (0, -1))
    pieces = np.vstack([before, np.column_stack([knots[:-1], widths, *cubics]), after])
    piece = (x > knots[None]).as_double().sum(1).op("Cast", to=TensorProto.INT64)
    start, width, a, b, c, d = (x.graph.op("Gather", column, piece) for column in pieces.T)
    t = (x - start) / width
    return a + t * (b + t * (c + t * d))


def _between(own: Between, x: Tensor) -> Tensor:
    span = max(own.levels) - min(own.levels)
    factors: list[Tensor] = [((x - level) / span).op("Tanh") for level in own.levels]
    return reduce(Tensor.__mul__, factors)


def _looked_up(x: Tensor, keys: Any, values: Any) -> Tensor:
    """Zero for any other key. The key NaN equals nothing, and keeps the table from being empty."""
    return x.equals(np.append(keys, np.nan)[None]).as_double() @ np.append(values, 0.0)[:, None]


def _axis(own: Axis, longitude: Tensor, latitude: Tensor) -> Tensor:
    north = (latitude.op("Abs") > 90.0).where(np.nan, latitude) / 360
    if own.axis == 2:
        return RADIUS * north.sin_turns()
    return RADIUS * (north + 0.25).sin_turns() * (longitude / 360 + (1 - own.axis) / 4).sin_turns()


_FORMS: dict[type, Callable[..., Tensor]] = {
    Days: lambda _, x: x / SECONDS_PER_DAY,
    Missing: lambda _, x: x.op("IsNaN").as_double(),
    Filled: lambda own, x: x.op("IsNaN").where(own.value, x),
    Level: lambda own, x: x.op("IsNaN").where(own._MISSING, x),
    Scaled: lambda own, x: (x - own.origin) / own.spread,
    Scored: lambda own, x: _looked_up(x, own.levels, own.scores),
    Warped: _warped,
    Between: _between,
    Axis: _axis,
}


def points(features: Features, X: Tensor) -> Tensor:
    """As `Features.of`."""
    known: dict[Any, Tensor] = {}
    outputs: dict[int, Tensor] = {}

    def gathered(wanted: Sequence[Any]) -> Tensor:
        if all(type(feature) is int for feature in wanted):
            return X.take(list(wanted), 1)
        return X.graph.side_by_side([values(feature) for feature in wanted])

    def values(feature: Any) -> Tensor:
        if feature not in known:
            known[feature] = computed(feature)
        return known[feature]

    def computed(feature: Any) -> Tensor:
        if isinstance(feature, Derived):
            if type(feature) not in _FORMS:
                raise no_form(f"the derived column {type(feature).__name__}")
            return _FORMS[type(feature)](feature, *map(values, feature.inputs))
        if not isinstance(feature, Output):
            return X.take([feature], 1)
        if feature.map not in outputs:
            linear = features.maps[feature.map]
            outputs[feature.map] = (gathered(linear.inputs) - linear.origin[None]) @ linear.matrix.T
        return outputs[feature.map].take([feature.row], 1)

    return X if features.is_table else gathered(features.every)


def lifted(kernel: SettledKernel, waves: Waves, rows: Tensor) -> Tensor:
    """As `Waves.lifted`. A level that fit did not see is hashed there, and is NaN here."""
    levels, width = kernel._known_levels, len(waves.origin)
    phases = rows - waves.origin[None]
    for feature, keys in levels.items():
        known = np.append(np.arange(0 if keys is None else len(keys)), Level._MISSING)
        probes = np.zeros((len(known), width))
        probes[:, feature] = known
        x, other = rows.take([feature], 1), rows.graph.constant(np.nan)
        if keys is None:
            other = (x.equals(x.op("Round")) & (x > -1.0) & (x < CODES)).where(x, other)
        codes = _looked_up(x, known, waves.lifted(probes, levels)[:, feature])
        codes = (_looked_up(x, known, np.ones(len(known))) > 0.0).where(codes, other)
        phases = rows.graph.op("Where", np.arange(width)[None] == feature, codes, phases)
    ones = rows.take([0], 1) * 0.0 + 1.0
    linear = [] if waves.linear is None else [ones, *(rows.take([j], 1) for j in waves.linear)]
    return rows.graph.side_by_side([phases, ones, *linear])
