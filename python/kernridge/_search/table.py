"""The table as a search sees it: what may be read as numbers or as levels, and in what sizes."""

import copy
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._data.columns import Columns
from .._data.spreads import robust_spreads
from .._runtime.types import Floats, Indices, Mask
from ..kernels import Days, Filled, Kernel, Linear, Missing, Scaled, Sphere, Warped
from ..kernels._derived import Derived, Joint, Level, source_of
from ..kernels._prior import Extents
from ..kernels._settled import SettledKernel
from . import settings
from .rows import TuningRows

_LONGITUDE, _LATITUDE = (
    re.compile(rf"(.*[^a-z])?({own})([^a-z].*)?")
    for own in ("lon|long|lng|longitude", "lat|latitude")
)


class Table:
    """A column is named as a kernel's `columns` would list it, and is worked out only once."""

    def __init__(self, rows: TuningRows, columns: Columns | None, gaps: Mask | None = None) -> None:
        """`gaps` marks the columns that have any in the whole table, beyond these rows too."""
        self.rows, self.columns, self._gaps = rows, columns, gaps
        self._values: dict[Any, Floats] = {}
        self._sizes: dict[Any, tuple[float, float, float]] = {}

    def with_rows(self, rows: TuningRows) -> "Table":
        """The same rows, left out in other sets."""
        other = copy.copy(self)
        other.rows = rows
        return other

    def settle(self, kernel: Kernel) -> SettledKernel:
        return SettledKernel(kernel, self.rows.X.shape[1], self.columns)

    def values(self, listed: Sequence[Any], chosen: Indices | slice = slice(None)) -> Floats:
        if new := [column for column in dict.fromkeys(listed) if column not in self._values]:
            features = self.settle(Linear(columns=new)).features
            self._values.update(zip(new, features.of(self.rows.X).T, strict=True))
        return np.array([self._values[column][chosen] for column in listed], order="F").T

    def sizes(self, listed: Sequence[Any]) -> Floats:
        """The medians, spreads and ranges. A few far values set none of them."""
        for place in (own for own in listed if isinstance(own, Joint)):
            self._sizes[place] = tuple(self.sizes(place.parts).max(axis=1))
        if new := [column for column in dict.fromkeys(listed) if column not in self._sizes]:
            found = robust_spreads(np.nan_to_num(self.values(new)), self.rows.weights)
            self._sizes.update(zip(new, zip(*found, strict=True), strict=True))
        return np.array([self._sizes[column] for column in listed]).reshape(-1, 3).T

    def spreads(self, listed: Sequence[Any]) -> Floats:
        return np.asarray(self.sizes(listed)[1])

    def standardised(self, listed: Sequence[Any]) -> list[Scaled]:
        centres, spreads, _ = self.sizes(listed).tolist()
        return [Scaled(*each) for each in zip(listed, centres, spreads, strict=True)]

    def on_own_columns(self, kernel: Kernel) -> tuple[Kernel, list[Any]]:
        """The same kernel, with the same theta, on the values of the columns that are returned."""
        places: dict[Any, int] = {}
        if self.settle(kernel).features.keeps_table:
            return kernel, []
        return kernel._reading(lambda column: places.setdefault(column, len(places))), [*places]

    def extents(self, kernel: Kernel) -> list[Extents]:
        """For each free parameter, those of the columns that its kernel reads."""
        if not len(kernel.theta):
            return []
        own, listed = self.on_own_columns(kernel)
        settled = SettledKernel(own, len(listed)) if listed else self.settle(own)
        every = settled.features.every
        plain = [place for place, feature in enumerate(every) if type(feature) is int]
        sizes = np.ones((3, len(every)))
        sizes[:, plain] = self.sizes([listed[every[k]] if listed else every[k] for k in plain])
        if settled.features.maps:
            few = slice(None, None, len(self.rows) // settings.PROBED_ROWS + 1)
            points = settled.features.of(self.values(listed, few) if listed else self.rows.X[few])
            others = np.setdiff1d(np.arange(len(every)), plain)
            sizes[1:, others] = points[:, others].std(axis=0), np.ptp(points[:, others], axis=0)
        sizes[sizes == 0] = 1
        return [Extents(sizes[1, run], sizes[2, run]) for run in settled.parameter_runs]

    def name(self, source: int) -> Any:
        assert self.columns is not None
        name = self.columns.items[source].name
        return source if name is None else name

    @cached_property
    def _ordered(self) -> list[Any]:
        """The columns that vary and have an order, as finite numbers."""
        assert self.columns is not None
        gaps = np.isnan(self.rows.X)
        sources = np.flatnonzero(~self.columns.categorical & ~gaps.all(axis=0)).tolist()
        kinds = [self.columns.items[source].kind for source in sources]
        listed = [
            self.name(source) if kind == "number" else Days(self.name(source))
            for source, kind in zip(sources, kinds, strict=True)
        ]
        has_gaps = gaps.any(axis=0) if self._gaps is None else self._gaps
        for k in np.flatnonzero(has_gaps[sources]):
            listed[k] = Filled(listed[k], float(np.nanmedian(self.values([listed[k]]))))
        return [own for own, spread in zip(listed, self.spreads(listed), strict=True) if spread]

    @cached_property
    def sphere(self) -> Sphere | None:
        """Of two columns that are named and ranged as a longitude and a latitude."""

        def find(name: re.Pattern[str], most: float, span: float) -> Any:
            named = (own for own in self._ordered if name.fullmatch(str(source_of(own)).lower()))
            return next(
                (
                    own
                    for own in named
                    if np.abs(x := self.values([own])).max() <= most and np.ptp(x) <= span
                ),
                None,
            )

        # A map may be cut at any meridian, as ocean data often are at 20° east.
        pair = find(_LONGITUDE, 720, 360), find(_LATITUDE, 90, 180)
        return None if None in pair else Sphere(*pair)

    @cached_property
    def places(self) -> list[Sphere]:
        """The sphere, if the rows reach so far around it that the longitude has a seam."""
        sphere = self.sphere
        return [sphere] if sphere and np.ptp(self.values([sphere.column])) > 180 else []

    @cached_property
    def numbers(self) -> list[Any]:
        """The columns that are read as numbers."""
        return [own for own in self._ordered if own not in [place.column for place in self.places]]

    @property
    def early_steps(self) -> Mask:
        """For each number, whether each sorted value of its first rows differs from the last. That
        rules most columns out of a test for which they would be sorted whole."""
        if not self.numbers:
            return np.zeros((0, 0), bool)
        first = np.sort(self.values(self.numbers, slice(settings.PROBED_ROWS)), axis=0)
        return np.asarray(np.diff(first, axis=0) != 0)

    @cached_property
    def index(self) -> Any:
        """A number that counts the rows in even steps, so that new rows will lie beyond it."""
        for k in np.flatnonzero(self.early_steps.all(axis=0)):
            steps = np.diff(np.sort(self.values([self.numbers[k]])[:, 0]))
            # Months differ by a tenth, and rows may have been held back or lost.
            if steps.min() > 0 and np.mean(steps < 1.2 * steps.min()) > 0.5:
                return self.numbers[k]
        return None

    def index_readers(self, kernel: Kernel) -> list[Kernel]:
        """The kernels in this one that read a running index, if that is one of several columns."""
        if self.index is None or len(self.numbers + self.categories) == 1:
            return []
        source = source_of(self.index)
        return [own for own in kernel._walk() if source in map(source_of, own.columns or [])]

    @cached_property
    def clock(self) -> Any:
        """The column along which new rows are likely to lie ahead, if there is one."""
        return next((own for own in self.numbers if is_time(own)), self.index)

    @cached_property
    def open_category(self) -> Any:
        """The category with the most levels, if it has so many that new ones will come."""
        counts = [len(np.unique(self.values([own]))) for own in self.categories]
        return (
            self.categories[np.argmax(counts)]
            if max(counts, default=0) >= settings.MANY_LEVELS
            else None
        )

    @cached_property
    def categories(self) -> list[Any]:
        """The categories in which some level repeats, and each pattern of gaps."""
        assert self.columns is not None
        X, found = self.rows.X, {}
        gaps = np.isnan(X)
        for j in np.flatnonzero(self.columns.categorical | gaps.any(axis=0)).tolist():
            counts = np.unique(X[~gaps[:, j], j], return_counts=True)[1]
            if self.columns.categorical[j] and 1 < counts.max(initial=0) < len(X):
                found[j] = self.name(j)
            elif 0 < gaps[:, j].sum() < len(X):
                found.setdefault(gaps[:, j].tobytes(), Missing(self.name(j)))
        return [*found.values()]

    def warp(self, column: Any) -> Warped | None:
        """A curve that spreads the column's values evenly, unless they are so already."""
        ordered = np.sort(self.values([column])[:, 0])
        knots = np.unique(
            ordered[np.rint(np.multiply(settings.KNOTS, len(ordered) - 1)).astype(int)]
        )
        if len(knots) < 3:
            return None
        ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
        shape = (ordered - knots[0]) / (knots[-1] - knots[0])
        if np.corrcoef(shape, np.interp(ordered, knots, ranks))[0, 1] > settings.SAME_SHAPE:
            return None
        return Warped(column, knots, ranks / len(ordered))

    def positions(self, kernel: Kernel | None) -> Floats:
        """The rows, placed so that those which the kernel finds alike lie close together. Without
        a kernel, every number counts the same."""
        if kernel is None:
            listed = (
                self.numbers + [own for place in self.places for own in place.parts]
                if self.columns
                else [*range(self.rows.X.shape[1])]
            )
            centres, spreads, _ = self.sizes(listed)
            values = self.values(listed) if listed else np.zeros((len(self.rows), 0))
            return np.asarray((values - centres) / np.where(spreads > 0, spreads, 1))
        settled = self.settle(kernel)
        points = np.array(settled.features.of(self.rows.X))
        for place, feature in enumerate(settled.features.every):
            if isinstance(feature, Level):
                # Levels have no order. They are dealt to three places as they first appear.
                _, firsts, codes = np.unique(points[:, place], True, True)
                points[:, place] = np.argsort(np.argsort(firsts))[codes] % 3
        return np.asarray((points - points[0]) * settled.column_scales(points))


def is_time(column: Any) -> bool:
    return isinstance(column, Derived) and (isinstance(column, Days) or is_time(column.column))
