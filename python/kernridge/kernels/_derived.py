"""Columns derived from a table's own, which a kernel's `columns` may list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy.interpolate import PchipInterpolator

from .._data import parameters as check
from .._data.cells import LevelPlaces
from .._runtime.loader import core
from .._runtime.types import Floats
from ._printing import printed

SECONDS_PER_DAY = 86400.0
# A function that the core has, as its ColumnStep describes: the name, the knots and the values.
Step: TypeAlias = tuple[str, Sequence[float], Sequence[float]]


@dataclass(frozen=True, repr=False)
class Derived:
    """A function of one column, which is a position, a name or another derived column."""

    column: Any
    # The kinds of column that it gives a meaning to.
    reads: ClassVar[tuple[str, ...]] = ("number",)

    # The fields that hold the columns which it reads.
    _inputs: ClassVar[tuple[str, ...]] = ("column",)

    def __post_init__(self) -> None:
        if any(isinstance(own, Joint) for own in column_list(self.inputs) or []):
            raise ValueError(
                f"{type(self).__name__} takes single columns, and a Sphere is not one. Derive the "
                "longitude and latitude inside it instead."
            )

    @property
    def inputs(self) -> list[Any]:
        return [getattr(self, name) for name in self._inputs]

    @property
    def step(self) -> Step:
        """A subclass gives either this or `values`."""
        raise NotImplementedError

    def values(self, x: Floats) -> Floats:
        column = np.ascontiguousarray(x, float).reshape(-1, 1)
        return core.derive(core.Derivation([(0, 0, [self.step])]), [column]).reshape(np.shape(x))

    def slopes(self, x: Floats) -> Floats | float:
        return 0.0

    def partials(self, *inputs: Floats) -> tuple[Floats | float, ...]:
        """The slope in each of its inputs."""
        return (self.slopes(*inputs),)

    def of(self, *inputs: Any) -> "Derived":
        """The same function of other columns."""
        fresh = object.__new__(type(self))
        # Any that are not given stay.
        vars(fresh).update(vars(self) | dict(zip(self._inputs, inputs, strict=False)))
        return fresh

    def __repr__(self) -> str:
        shown = ", ".join(printed(getattr(self, field.name)) for field in fields(self))
        return f"{type(self).__name__}({shown})"


@dataclass(frozen=True, repr=False)
class Joint(Derived):
    """Several coordinates that count as one column, and so share a length scale."""

    @property
    def parts(self) -> tuple[Any, ...]:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Triple(Joint):
    """Three columns that hold a `Sphere`'s coordinates."""

    second: Any
    third: Any
    _inputs = ("column", "second", "third")

    @property
    def parts(self) -> tuple[Any, ...]:
        return tuple(self.inputs)


def parts_of(column: Any) -> tuple[Any, ...]:
    return column.parts if isinstance(column, Joint) else (column,)


def read_as(column: Any, replaced: Callable[[Any], Any]) -> Any:
    """With each of its coordinates replaced."""
    return Triple(*map(replaced, column.parts)) if isinstance(column, Joint) else replaced(column)


def has_joint(columns: list[Any] | None) -> bool:
    return any(isinstance(column, Joint) for column in columns or [])


def per_part(name: str, values: Floats, columns: list[Any] | None) -> Floats:
    """From one value, or one for each listed column, to the same for their coordinates."""
    if not (columns and has_joint(columns)):
        return values
    each = check.one_or_each(name, values.ravel(), len(columns), "listed column")
    return each.repeat([len(parts_of(column)) for column in columns])


def per_column(values: Floats, columns: list[Any] | None, join: np.ufunc = np.add) -> Floats:
    """From a value for each coordinate, along the last axis, to one for each listed column."""
    if not (columns and has_joint(columns)):
        return values
    starts = np.cumsum([0, *(len(parts_of(column)) for column in columns[:-1])])
    return np.asarray(join.reduceat(values, starts, axis=-1))


_EVERY_KIND = ("number", "category", "date", "duration")


@dataclass(frozen=True, repr=False)
class Days(Derived):
    """A column of dates as days since 1970 in UTC, or one of durations as days.

    Examples
    --------
    >>> from kernridge.kernels import Days, Periodic
    >>> Periodic(period=7.0, columns=[Days("sold")])
    Periodic(1, period=7, columns=[Days('sold')])
    """

    reads = ("date", "duration")

    @property
    def step(self) -> Step:
        return "scaled", (), (0.0, SECONDS_PER_DAY)

    def slopes(self, x: Floats) -> float:
        return 1 / SECONDS_PER_DAY


@dataclass(frozen=True, repr=False)
class Missing(Derived):
    """1 where the column has no value, and 0 elsewhere.

    Examples
    --------
    >>> from kernridge.kernels import Linear, Missing
    >>> Linear(columns=[Missing(0)])([[float("nan")], [5.0]])
    array([[1., 0.],
           [0., 0.]])
    """

    reads = _EVERY_KIND

    @property
    def step(self) -> Step:
        return "missing", (), ()


@dataclass(frozen=True, repr=False)
class Filled(Derived):
    """The column with `value` wherever it has none.

    Examples
    --------
    >>> from kernridge.kernels import Filled, Linear
    >>> Linear(columns=[Filled(0, 3.0)])([[float("nan")]])
    array([[9.]])
    """

    value: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check.number("value", self.value)

    @property
    def step(self) -> Step:
        return "filled", (), (self.value,)

    def slopes(self, x: Floats) -> Floats:
        return 1.0 - np.isnan(x)


@dataclass(frozen=True, repr=False)
class Scaled(Derived):
    """(x − `origin`) / `spread`, for kernels such as `Linear` that have no length scale.

    Examples
    --------
    >>> from kernridge.kernels import Linear, Scaled
    >>> Linear(columns=[Scaled(0, 2000.0, 10.0)])([[2020.0]])
    array([[4.]])
    """

    origin: float
    spread: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check.number("origin", self.origin)
        check.positive("spread", self.spread)

    @property
    def step(self) -> Step:
        return "scaled", (), (self.origin, self.spread)

    def slopes(self, x: Floats) -> float:
        return 1 / self.spread


@lru_cache(maxsize=1024)
def _curve(knots: tuple[float, ...], heights: tuple[float, ...]) -> tuple[float, Any, list[float]]:
    """A unit, which is a power of two near the range so that no cube overflows; the curve of the
    column in that unit; and the slopes beyond the two ends."""
    unit = np.ldexp(1.0, np.frexp(knots[-1] - knots[0])[1])
    ends = (np.diff(heights) / np.diff(knots))[[0, -1]]
    return unit, PchipInterpolator(np.divide(knots, unit), heights), ends.tolist()


@dataclass(frozen=True, repr=False)
class Warped(Derived):
    """A monotone curve of the column, through the points (`knots`, `heights`).

    It is a shape-preserving cubic between the knots. Beyond them it goes on along the line through
    the last two.

    Examples
    --------
    >>> from kernridge.kernels import Linear, Warped
    >>> Linear(columns=[Warped(0, [1, 10, 100], [0, 1, 2])])([[100.0]])
    array([[4.]])
    """

    knots: Any
    heights: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        knots, heights = np.asarray(self.knots, float), np.asarray(self.heights, float)
        paired = knots.ndim == 1 and knots.shape == heights.shape and len(knots) > 1
        if not (
            paired
            and np.isfinite([knots, heights]).all()
            and (np.diff(knots) > 0).all()
            and (np.diff(heights) >= 0).all()
        ):
            raise ValueError(
                "knots and heights must be two or more finite numbers each, equally many. The "
                "knots must rise, and the heights must not fall."
            )
        vars(self).update(knots=tuple(knots.tolist()), heights=tuple(heights.tolist()))

    @property
    def step(self) -> Step:
        unit, curve, ends = _curve(self.knots, self.heights)
        return "warped", self.knots, [unit, *ends, *curve.c[::-1].T.ravel().tolist()]

    def slopes(self, x: Floats) -> Floats:
        unit, curve, ends = _curve(self.knots, self.heights)
        inside = np.clip(x, self.knots[0], self.knots[-1])
        return np.where(x == inside, curve(inside / unit, 1) / unit, np.where(x < inside, *ends))


@dataclass(frozen=True, repr=False)
class Between(Derived):
    """Zero at each of `levels`, and smooth between them: Π tanh((x − level) / their range).

    Its square is the variance that observations at those levels leave in a function of unit
    variance whose kernel is sech((x − z) / range).

    Examples
    --------
    >>> from kernridge.kernels import Between, Linear
    >>> Linear(columns=[Between(0, [0, 1])])([[0.5]]).round(3)
    array([[0.046]])
    """

    levels: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        levels = np.unique(np.asarray(self.levels, float))
        if len(levels) < 2 or not np.isfinite(levels).all():
            raise ValueError("levels must be two or more different, finite numbers.")
        vars(self).update(levels=tuple(levels.tolist()))

    def _factors(self, x: Floats) -> Floats:
        return np.asarray(np.tanh(np.subtract.outer(x, self.levels) / np.ptp(self.levels)))

    def values(self, x: Floats) -> Floats:
        return np.asarray(self._factors(x).prod(axis=-1))

    def slopes(self, x: Floats) -> Floats:
        factors = self._factors(x)[:, None]
        each = np.where(np.eye(len(self.levels), dtype=bool), 1 - factors**2, factors)
        return np.asarray(each.prod(axis=-1).sum(axis=-1) / np.ptp(self.levels))


@dataclass(frozen=True, repr=False)
class Scored(Derived):
    """A category as numbers: each of `levels` has its score, and any other value has zero.

    Examples
    --------
    >>> import pandas as pd
    >>> from kernridge.kernels import Linear, Scored
    >>> grade = Scored("grade", ["poor", "good"], [-1.0, 2.0])
    >>> Linear(columns=[grade])(pd.DataFrame({"grade": ["good", "unheard of"]}))
    array([[4., 0.],
           [0., 0.]])
    """

    levels: Any
    scores: Any
    reads = ("number", "category")

    def __post_init__(self) -> None:
        super().__post_init__()
        levels = tuple(v.item() if isinstance(v, np.generic) else v for v in self.levels)
        scores = np.asarray(self.scores, float)
        if scores.shape != (len(set(levels)),) or len(scores) != len(levels):
            raise ValueError("scores must have one number for each level, and no level may repeat.")
        if not np.isfinite(scores).all():
            raise ValueError("scores must be finite.")
        vars(self).update(levels=levels, scores=tuple(scores.tolist()))

    def on_codes(self, known: Sequence[Any]) -> "Scored":
        """For a column that is encoded as places among the `known` levels."""
        pairs = zip(LevelPlaces(known).of(self.levels), self.scores, strict=True)
        coded = {place: score for place, score in pairs if place is not None}
        return Scored(self.column, list(coded), list(coded.values()))

    @property
    def step(self) -> Step:
        if not all(isinstance(level, Real) for level in self.levels):
            raise ValueError("Scored has levels of text, but its column holds numbers.")
        levels = np.array(self.levels, float)
        order = np.argsort(levels)  # NaN sorts last, and equals nothing
        return "scored", levels[order].tolist(), np.take(self.scores, order).tolist()


@dataclass(frozen=True, repr=False)
class Level(Derived):
    """What `Categorical` compares: the column, with a level of its own for missing values."""

    reads = _EVERY_KIND
    # No code of a category, and no number that would be used as one.
    _MISSING: ClassVar = -(2.0**52) - 0.5

    @property
    def step(self) -> Step:
        return "filled", (), (self._MISSING,)


def source_of(column: Any) -> Any:
    """The position or name beneath any derivations."""
    return source_of(column.column) if isinstance(column, Derived) else column


def renamed(column: Any, sources: dict[Any, Any]) -> Any:
    """The same derivations of other columns."""
    if not isinstance(column, Derived):
        return sources.get(column, column)
    return column.of(*(renamed(own, sources) for own in column.inputs))


class Labels(list[Any]):
    """Columns that were the keys of a dict or Series, so that a whole number is first a label."""


def column_list(columns: Any) -> list[Any] | None:
    if columns is None:
        return None
    listed = [columns] if isinstance(columns, str | Integral | Derived) else columns
    try:
        listed = [item.item() if isinstance(item, np.generic) else item for item in listed]
    except TypeError:
        listed = []
    if not listed or not all(isinstance(c, str | Derived) or type(c) is int for c in listed):
        raise ValueError(
            f"columns must list one or more positions or names, but it is {columns!r}. For a mask, "
            "use numpy.flatnonzero."
        )
    return Labels(listed) if isinstance(columns, Labels) else listed


def by_column(name: str, values: Any, columns: Any) -> tuple[Any, Any]:
    """Values that come as a dict or Series, in the order of the columns; and those columns, which
    are its keys if none were given."""
    if not hasattr(values, "keys"):
        return values, columns
    named = dict(values.items())
    columns = column_list(Labels(named) if columns is None else columns) or []
    wanted = [column if column in named else source_of(column) for column in columns]
    if set(wanted) != set(named) or len(named) != len(values):
        raise ValueError(
            f"{name} is matched to the columns by name, but it has {list(values.keys())} and they "
            f"are {wanted}. Give one value for each, or a plain list in their order."
        )
    return [named[key] for key in wanted], columns
