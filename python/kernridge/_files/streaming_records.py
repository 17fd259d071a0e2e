"""How a file holds the pieces of NystroemRidge and RandomFeatureRidge."""

from typing import Any

from .._data.rows import Rows
from .._streaming.basis import Basis
from .._streaming.featurizer import Featurizer
from .._streaming.posterior import FeaturePosterior
from .fields import Array, Each, Either, Field, Points, Reading, Record
from .records import COUNT, FINITE, FLAG, KERNEL, PER_TARGET, POSTERIOR, fitted_model


def _check_basis(_: Basis, reading: Reading) -> None:
    points = reading.sizes["points"]
    columns = points + 1 + reading.sizes["targets"]
    reading.agree("the basis", "factor entries", points * (points + 1) // 2)
    reading.agree("the basis", "sums", columns * (columns + 1) // 2)


_BASIS = Record(
    Basis,
    {
        "kernel": KERNEL,
        "points": Points(),
        "triangle": Either(Array("factor entries")),
        "origin": Either(Array("coordinates")),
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
_FEATURIZER = Record(
    Featurizer,
    {"basis": _BASIS, "level": PER_TARGET, "unit": PER_TARGET, "replicated": FLAG},
    attributes={"level": "y_origin", "unit": "y_scale"},
)
_EARLY_ROWS = Record(
    Rows,
    {
        "X": Points("early rows", "features"),
        "y": Array("early rows", "targets"),
        "weights": Array("early rows"),
    },
)

STREAMING: dict[str, Field] = {
    "fitted": fitted_model(_POSTERIOR),
    "design": _FEATURIZER,
    "early_rows": Either(_EARLY_ROWS),
    "alpha_": Either(PER_TARGET, float),
}
STREAMING_ATTRIBUTES = {"design": "_featurizer", "early_rows": "_early_rows"}


def streaming_from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """The stored state of either estimator, with what version 2 added to it."""

    def with_basis(holder: dict[str, Any]) -> dict[str, Any]:
        return holder | {"basis": holder["basis"] | {"origin": None}}

    return state | {key: with_basis(state[key]) for key in ("design", "posterior")}
