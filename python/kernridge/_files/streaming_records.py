"""How a file holds the pieces of NystroemRidge and RandomFeatureRidge."""

import numpy as np

from .._data.rows import Rows
from .._streaming.basis import Basis
from .._streaming.featurizer import Featurizer
from .._streaming.holdout import FOLDS, HoldOut
from .._streaming.posterior import FeaturePosterior
from .._streaming.reservoir import Forgotten, Reservoir
from .fields import Array, Each, Either, Field, Points, Reading, Record
from .interval_records import CALIBRATION
from .records import COUNT, FINITE, FLAG, KERNEL, PER_TARGET, POSTERIOR, fitted_model


def _check_basis(basis: Basis, reading: Reading) -> None:
    points = reading.sizes["points"]
    if not np.isin(basis.wave_pairs, range(points)).all():
        raise ValueError("its pairs of waves lie outside its basis")
    columns = points + 1 + reading.sizes["targets"]
    reading.agree("the basis", "factor entries", points * (points + 1) // 2)
    reading.agree("the basis", "sums", columns * (columns + 1) // 2)


def _check_reservoir(reservoir: Reservoir, _: Reading) -> None:
    if reservoir.folds is None:
        sound = reservoir.rows_at_choice == 0
    else:
        sound = bool(np.isin(reservoir.folds, range(FOLDS)).all())
    has_rows = len(reservoir.sample) or reservoir.forgotten_rows
    if not (sound and has_rows and (reservoir.sample.weights > 0).all()):
        raise ValueError("its sample has rows without a fold or a weight")


_BASIS = Record(
    Basis,
    {
        "kernel": KERNEL,
        "points": Points(),
        "triangle": Either(Array("factor entries")),
        "origin": Either(Array("coordinates")),
        "rows": Either(Points("points", "features", finite=False)),
    },
    _check_basis,
)
_POSTERIOR = Record(
    FeaturePosterior,
    POSTERIOR
    | {
        "basis": _BASIS,
        "triangles": Each(Array("sums")),
        "rows": COUNT,
        "leftover": FINITE,
        "fit_intercept": FLAG,
    },
    attributes={"leftover": "missed_variance"},
)
_HOLD_OUT = Record(HoldOut, {"replicated": FLAG, "cells": Either(Array("features", finite=False))})
_FEATURIZER = Record(
    Featurizer,
    {"basis": _BASIS, "level": PER_TARGET, "unit": PER_TARGET, "hold_out": _HOLD_OUT},
    attributes={"level": "y_origin", "unit": "y_scale"},
)
_SAMPLE = Record(
    Rows,
    {
        "X": Points("sampled rows", "features", finite=False),
        "y": Array("sampled rows", "targets"),
        "weights": Array("sampled rows"),
    },
)
_FORGOTTEN = Record(
    Forgotten,
    {"rows": COUNT, "means": Array("features"), "constants": Array("features", finite=False)},
)
_RESERVOIR = Record(
    Reservoir,
    {
        "sample": _SAMPLE,
        "folds": Either(Array("sampled rows", kind="i")),
        "seed": COUNT,
        "settled_rows": COUNT,
        "forgotten": Either(_FORGOTTEN),
    },
    _check_reservoir,
    {"settled_rows": "rows_at_choice"},
)

STREAMING: dict[str, Field] = {
    "fitted": fitted_model(_POSTERIOR),
    "design": _FEATURIZER,
    "reservoir": Either(_RESERVOIR),
    "calibration": Either(CALIBRATION),
    "alpha_": Either(PER_TARGET, float),
}
STREAMING_ATTRIBUTES = {
    "design": "_featurizer",
    "reservoir": "_reservoir",
    "calibration": "_calibration",
}
