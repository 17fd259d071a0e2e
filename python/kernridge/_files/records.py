"""How a file of the current version holds each piece of a model.

Any change here is a new format version, and needs a migration from the last.
"""

import math
from types import NoneType
from typing import Any

from .._data.columns import Column, Columns
from .._data.stand_ins import StandIns
from .._exact.posterior import ExactPosterior
from .._exact.slopes import SlopePosterior
from .._model.effects import Effects, Kriged, MeanBasis
from .._model.expansion import Expansion, LowParts, SlopeTerms
from .._model.fitted import FittedModel
from .._model.monomials import MOST_DEGREE, Monomials, PolynomialFunction
from .._model.observations import Observations
from .._model.solution import ERROR_BARS, SolverOptions
from .._model.stack import OUTPUT, StackedModel
from .._search.rows import TuningRows
from ..families import Family
from ..families._arguments import Observed
from ..kernels import Kernel
from ..kernels._settled import SettledKernel
from ..kernels._waves import Waves
from .fields import Array, Each, Either, Field, OneOf, Plain, Points, Reading, Record
from .values import Encoder

VERSION = 4

FLAG, TEXT, NUMBER = Plain(bool), Plain(str), Plain(float)
FINITE, COUNT = Plain(float, math.isfinite), Plain(int, lambda count: count >= 0)
PER_TARGET = Array("targets")


def _check_kernel(kernel: SettledKernel, reading: Reading) -> None:
    reading.agree("the kernel", "features", kernel.width)
    kernel.check_columns()
    coordinates = len(kernel.features)
    if isinstance(kernel.expression, Waves):
        reading.agree("the kernel's origin", "kernel's features", len(kernel.expression.origin))
        reading.agree("the kernel", "kernel's features", coordinates)
        if not set(kernel.expression.linear or []) <= set(range(coordinates)):
            raise ValueError("its kernel reads a feature that it lacks")
        coordinates = kernel.expression.coordinates
        if kernel.expression.counts is not None:
            Each(COUNT).read(kernel.expression.counts, reading, "the kernel's terms")
            reading.agree("the kernel's terms", "points", sum(kernel.expression.counts))
    if kernel.is_precomputed:
        reading.agree("the kernel", "points", kernel.width)
        coordinates = 0
    reading.agree("the kernel", "coordinates", coordinates)


def _are_levels(levels: tuple[Any, ...]) -> bool:
    plain = all(isinstance(level, str | int | float) for level in levels)
    return plain and len(set(levels)) == len(levels)


def _check_columns(columns: Columns, reading: Reading) -> None:
    reading.agree("the columns", "features", len(columns))
    if any(column.levels and column.kind != "category" for column in columns.items):
        raise ValueError("a column that is not a category has levels")


_COLUMN = Record(
    Column,
    {
        "name": Plain(str | None),
        "kind": Plain(str, lambda kind: kind in ("number", "category", "date", "duration")),
        "levels": Plain(tuple, _are_levels),
        "zoned": Plain(bool | None),
    },
)
COLUMNS = Record(lambda items: Columns(tuple(items)), {"items": Each(_COLUMN)}, _check_columns)
KERNEL = Record(
    SettledKernel,
    {"expression": Plain(Kernel), "width": COUNT, "columns": Either(COLUMNS)},
    _check_kernel,
)


def _check_monomials(monomials: Monomials, reading: Reading) -> None:
    reading.agree("the monomials", "coordinates", len(monomials.rotation) - 1)
    reading.agree("the monomials", "monomials", len(monomials))


MONOMIALS = Record(
    Monomials,
    {
        "rotation": Array("coordinates and one", "rotated coordinates"),
        "floors": Array("rotated coordinates"),
        "degree": Plain(int, lambda degree: 0 < degree <= MOST_DEGREE),
        "with_ones": FLAG,
    },
    _check_monomials,
)


_SLOPE_TERMS = Record(
    SlopeTerms,
    {"by_column": Array("points", "features"), "by_coordinate": Array("points", "coordinates")},
    lambda _, reading: reading.agree("a model of slopes", "targets", 1),
)


def _expansion(targets: str) -> Record:
    """`targets` names its last axis."""
    sums: dict[str, Field] = {"dual": Array("points", targets), "intercept": Array(targets)}
    polynomial = Record(
        PolynomialFunction,
        {"monomials": MONOMIALS, "weights": Array("monomials", targets), "offset": Array(targets)},
    )
    others: dict[str, Field] = {
        "primal": Either(Array("coordinates", targets)),
        "low": Either(Record(LowParts, sums)),
        "polynomial": Either(polynomial),
        "slopes": Either(_SLOPE_TERMS),
    }
    return Record(Expansion, {"points": Points(), **sums, **others})


OPTIONS = Record(
    SolverOptions,
    {
        "fit_intercept": FLAG,
        "solver": TEXT,
        "tol": FINITE,
        "max_iter": COUNT,
        "memory_limit": Plain(float | None),
        "error_bars": Plain(str, ERROR_BARS.__contains__),
    },
)
POSTERIOR: dict[str, Field] = {"alphas": PER_TARGET, "amplitude": Array("targets", finite=False)}
EXACT_POSTERIOR = Record(
    ExactPosterior,
    POSTERIOR
    | {"kernel": KERNEL, "points": Points(), "weights": Array("points"), "options": OPTIONS}
    | {"monomials": Either(MONOMIALS), "y": Either(Array("points", "targets"))}
    | {"matrix": Either(Array("points", "points"))},
)


def _check_observations(seen: Observations, reading: Reading) -> None:
    reading.agree("the observations", "features", seen.weights.shape[1] - 1)
    if not (len(seen) and 0 <= seen.owners.min() <= seen.owners.max() < reading.sizes["points"]):
        raise ValueError("its observations are not at its rows")


_OBSERVATIONS = Record(
    Observations,
    {
        "owners": Array("observations", kind="i"),
        "weights": Array("observations", "one and features"),
    }
    | {"y": Array("observations"), "noise": Array("observations")},
    _check_observations,
)
_SLOPE_POSTERIOR = Record(
    SlopePosterior,
    POSTERIOR
    | {"kernel": KERNEL, "X": Array("points", "features", finite=False)}
    | {"observations": _OBSERVATIONS, "ridge": Array("observations"), "options": OPTIONS},
)
ANY_EXACT_POSTERIOR = OneOf("observations", _SLOPE_POSTERIOR, EXACT_POSTERIOR)
TUNING_ROWS = Record(
    TuningRows,
    {
        "X": Array("tuning rows", "tuning columns", finite=False),
        "y": Array("tuning rows", "tuned targets"),
        "weights": Array("tuning rows"),
        "groups": Either(Array("tuning rows", kind="i")),
        "splits": Either(Plain(list)),
        "ids": Array("tuning rows", kind="i"),
    },
)


def _check_stand_ins(stand_ins: StandIns, _: Reading) -> None:
    donors = stand_ins.donors
    if not (len(donors) and 0 <= donors.min() <= donors.max() < stand_ins.rows.shape[0]):
        raise ValueError("the rows that stand in for gaps are not among its rows")


_STAND_INS = Record(
    StandIns,
    {
        "rows": Points("rows that stand in", "features", finite=False),
        "donors": Array("donors", kind="i"),
        "columns": Array("features", kind="b"),
    },
    _check_stand_ins,
)


def _check_basis(basis: MeanBasis, reading: Reading) -> None:
    reading.agree("the effects' names", "effects", len(basis))
    reading.agree("the effects' columns", "effects", len(basis.reader.features))
    reading.agree("the effects", "features", basis.reader.width)
    basis.reader.check_columns()
    if not all(place in range(basis.reader.width) for place, _ in basis.seen):
        raise ValueError("its effects read a column that it lacks")


_BASIS = Record(
    MeanBasis,
    {
        "reader": Record(
            SettledKernel, {"expression": Plain(Kernel), "width": COUNT, "columns": COLUMNS}
        ),
        "names": Each(TEXT),
        "seen": Plain(list),
    },
    _check_basis,
)
_SQUARE = Array("effects", "effects")
_KRIGED = Record(
    Kriged,
    {"fit": _expansion("effects"), "whitening": _SQUARE, "root": _SQUARE},
    attributes={"fit": "expansion"},
)
_EFFECTS = Record(
    Effects, {"basis": _BASIS, "coefficients": Array("effects", "targets"), "kriged": Each(_KRIGED)}
)
_OBSERVED = Record(
    Observed,
    {
        "y": Array("points", "targets"),
        "weights": Array("points"),
        "offsets": Array("points", "targets of an offset"),
    },
    lambda _, reading: reading.agree("the exposure", "targets of an offset", 1),
)


def _check_fitted(model: FittedModel, reading: Reading) -> None:
    if model.flat:
        reading.agree("a flat y", "targets", 1)
    if model.effects and model.posterior:
        reading.agree("the effects", "alphas", len(model.effects.kriged))
        reading.agree("the posterior", "alphas", len(set(model.posterior.alphas.tolist())))


def fitted_model(posterior: Field | None = None) -> Record:
    return Record(
        FittedModel,
        {
            "kernel": KERNEL,
            "expansion": _expansion("targets"),
            "posterior": posterior or Plain(NoneType),
            "flat": FLAG,
            "float32": FLAG,
            "rows": Either(Points("points", "features", finite=False)),
            "stand_ins": Either(_STAND_INS),
            "family": Plain(Family, lambda family: not family._open),
            "effects": Either(_EFFECTS),
            "observed": Either(_OBSERVED),
        },
        _check_fitted,
    )


class TunedModel(Field):
    """A fitted model, or that of a long table together with the origin and unit of each output."""

    _plain = fitted_model(ANY_EXACT_POSTERIOR)
    _outputs = Record(dict, {"origin": PER_TARGET, "units": PER_TARGET})

    def write(self, value: Any, encoder: Encoder) -> Any:
        stored = self._plain.write(value, encoder)
        if isinstance(value, StackedModel):
            return {"long": stored, "outputs": self._outputs.write(value, encoder)}
        return stored

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        if "long" not in stored:
            model = self._plain.read(stored, reading, where)
            reading.agree(where, "tuned targets", model.targets)
            return model
        long = self._plain.read(stored["long"], Reading(reading.archive, {"targets": 1}), where)
        model = StackedModel.of(long, **self._outputs.read(stored["outputs"], reading, where))
        reading.agree(where, "features", long.kernel.width + OUTPUT)
        reading.agree(where, "targets", len(model.names))
        reading.agree(where, "tuned targets", 1)
        return model
