"""How a file holds a calibration."""

import math
from typing import Any

import numpy as np

from .._intervals.calibration import Calibration, Errors
from .._intervals.curves import Curve
from .._intervals.held_out import Clock
from .._intervals.spread import FIRST_COLUMN, Spread
from .._intervals.symmetric import SymmetricCalibration
from .._intervals.tails import Tails
from .fields import Array, Each, Either, Field, Plain, Reading, Record
from .records import COUNT, FINITE, FLAG, PER_TARGET
from .values import Encoder

_POSITIVE = Plain(float, lambda value: 0 < value < math.inf)
_VARIANCE = Plain(float, lambda value: 0 <= value < math.inf)
_SHARE = Plain(float, lambda value: 0 <= value <= 1)


class _Numbers(Field):
    """A few, which go in the header: a member of the archive for each curve would outweigh it."""

    def write(self, value: Any, encoder: Encoder) -> Any:
        return encoder.encode(value.tolist())

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        return np.array([FINITE.read(number, reading, where) for number in stored])


def _check_curve(curve: Curve, _: Reading) -> None:
    count = len(curve.knots)
    ascending = (np.diff(curve.knots) > 0).all() and (count or curve.categorical)
    if len(curve.values) != count + 1 or not ascending:
        raise ValueError("a curve of its calibration has knots that do not fit its values")


def _check_spread(spread: Spread, reading: Reading) -> None:
    inputs = FIRST_COLUMN + reading.sizes["features"]
    if len(spread.inputs) != len(spread.curves) or max(spread.inputs) >= inputs:
        raise ValueError("its calibration has curves that do not fit its columns")


def _check_tails(tails: Tails, _: Reading) -> None:
    if not len(tails.errors) or (np.diff(tails.errors) < 0).any():
        raise ValueError("its calibration's errors are not in order")


def _check_calibration(calibration: Calibration, reading: Reading) -> None:
    for errors in filter(None, (calibration.typical, calibration.weighted)):
        reading.agree("the calibration", "targets", len(errors))
    if calibration.clock is not None and calibration.clock.column >= reading.sizes["features"]:
        raise ValueError("its calibration's clock is not one of its columns")


_CURVE = Record(
    Curve, {"knots": _Numbers(), "values": _Numbers(), "categorical": FLAG}, _check_curve
)
_SPREAD = Record(
    Spread,
    {"inputs": Each(COUNT), "curves": Each(_CURVE), "below": _CURVE, "above": _CURVE},
    _check_spread,
)
# Each target has as many as it has values.
_OWN_ERRORS = Plain(
    np.ndarray, lambda own: own.ndim == 1 and own.dtype == float and bool(np.isfinite(own).all())
)
_TAILS = Record(
    Tails,
    {"errors": _OWN_ERRORS, "freedom": _POSITIVE, "correlation": _SHARE},
    _check_tails,
)
_ERRORS = Record(
    Errors,
    dict.fromkeys(("noise", "least_variance", "usual_variance"), _VARIANCE)
    | {"spread": _SPREAD, "tails": _TAILS},
)
_LEARNT = Record(
    Calibration,
    {
        "typical": Each(_ERRORS),
        "weighted": Either(Each(_ERRORS)),
        "weight": _POSITIVE,
        "clock": Either(Record(Clock, {"column": COUNT, "end": FINITE})),
    },
    _check_calibration,
)
_SYMMETRIC = Record(
    SymmetricCalibration,
    {
        "ratios": Array("held-out rows", "targets"),
        "weights": Array("held-out rows"),
        "noise": PER_TARGET,
        "amplitude": Array("targets", finite=False),
    },
)


class _AnyCalibration(Field):
    def write(self, value: Any, encoder: Encoder) -> Any:
        return (_LEARNT if isinstance(value, Calibration) else _SYMMETRIC).write(value, encoder)

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        return (_SYMMETRIC if "ratios" in stored else _LEARNT).read(stored, reading, where)


CALIBRATION = _AnyCalibration()
