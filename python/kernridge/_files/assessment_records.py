"""How a file holds a tuned model's scores and calibration, or the rows that will give them."""

import numpy as np

from .._assessment.assessment import Assessment, Scores
from .._assessment.held_back import HeldBack
from .._runtime.types import Indices
from .fields import Array, Either, Plain, Reading, Record
from .interval_records import CALIBRATION
from .records import NUMBER


def _check_rows(rows: Indices, reading: Reading, what: str) -> None:
    if not len(rows) or not np.isin(rows, np.arange(reading.sizes["points"])).all():
        raise ValueError(f"the rows {what} lie outside its training rows")


def _check_held_back(held: HeldBack, reading: Reading) -> None:
    _check_rows(held.rows, reading, "that it held back")


def _check_assessment(assessment: Assessment, reading: Reading) -> None:
    if assessment.source is None and assessment.known_scores is None:
        raise ValueError("it has neither scores nor rows that were held back")
    if assessment.sample is not None:
        _check_rows(assessment.sample, reading, "of its sample")


_HELD_BACK = Record(
    HeldBack,
    {
        "rows": Array("rows held back", kind="i"),
        "units": Array("rows held back", kind="i"),
    },
    _check_held_back,
)
_SCORES = Record(
    Scores,
    {"mean": NUMBER, "each": Array("targets", finite=False), "left_out": Plain(np.ndarray | None)},
)
ASSESSMENT = Record(
    Assessment,
    {
        "held_back": Either(_HELD_BACK),
        "scores": Either(_SCORES),
        "calibration": Either(CALIBRATION),
        "sample": Either(Array("sampled rows", kind="i")),
        "far": Plain(dict, lambda errors: all(type(own) is float for own in errors.values())),
    },
    _check_assessment,
    {"held_back": "source", "scores": "known_scores", "calibration": "known_errors"},
)
