"""How a file of the current version holds each piece of a model.

Any change here is a new format version, and needs a migration from the last.
"""

import math
from types import NoneType
from typing import Any

from .._data.columns import Column, Columns
from .._data.stand_ins import StandIns
from .._exact.posterior import ExactPosterior
from .._model.expansion import Expansion, LowParts
from .._model.fitted import FittedModel
from .._model.monomials import MOST_DEGREE, Monomials, PolynomialFunction
from .._model.solution import ERROR_BARS, SolverOptions
from .._tuning.rows import TuningRows
from ..kernels import Kernel
from ..kernels._settled import SettledKernel
from ..kernels._waves import Waves
from .fields import Array, Each, Either, Field, Plain, Points, Reading, Record

VERSION = 3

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
LOW_PARTS = Record(LowParts, {"dual": Array("points", "targets"), "intercept": PER_TARGET})
POLYNOMIAL = Record(
    PolynomialFunction,
    {"monomials": MONOMIALS, "weights": Array("monomials", "targets"), "offset": PER_TARGET},
)
EXPANSION = Record(
    Expansion,
    {
        "points": Points(),
        "dual": Array("points", "targets"),
        "intercept": PER_TARGET,
        "primal": Either(Array("coordinates", "targets")),
        "low": Either(LOW_PARTS),
        "polynomial": Either(POLYNOMIAL),
    },
)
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
    | {"monomials": Either(MONOMIALS), "y": Either(Array("points", "targets"))},
)
TUNING_ROWS = Record(
    TuningRows,
    {
        "X": Array("tuning rows", "tuning columns", finite=False),
        "y": Array("tuning rows", "targets"),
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


def _check_fitted(model: FittedModel, reading: Reading) -> None:
    if model.flat:
        reading.agree("a flat y", "targets", 1)


def fitted_model(posterior: Field | None = None) -> Record:
    return Record(
        FittedModel,
        {
            "kernel": KERNEL,
            "expansion": EXPANSION,
            "posterior": posterior or Plain(NoneType),
            "flat": FLAG,
            "float32": FLAG,
            "rows": Either(Points("points", "features", finite=False)),
            "stand_ins": Either(_STAND_INS),
        },
        _check_fitted,
    )
