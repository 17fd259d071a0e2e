"""A line through a table, along one column with the others at typical values, and its axis."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from .._data.columns import Columns, Uses
from .._data.frames import is_frame
from .._data.points import dense
from .._runtime.types import Data, Floats
from ..kernels._derived import SECONDS_PER_DAY
from ._names import AS_TEXT, names_of

# A curve has three points for each value in the column, within these limits, so that it can follow
# any cycle that the data can show.
_LEAST_POINTS, _MOST_POINTS = 600, 2400
_MOST_LEVELS, _MOST_LEVEL_LETTERS_IN_A_LINE = 30, 50
# Missing values stand this share of the column's range to the right of it.
_GAP = 0.1


def _typical(values: Floats, categorical: bool) -> float:
    present = values[~np.isnan(values)]
    if not len(present):
        return np.nan
    return float(
        np.bincount(present.astype(np.intp)).argmax() if categorical else np.median(present)
    )


class Slice:
    """Values are those of `Columns`' encoding, and places are where the axis shows them."""

    def __init__(self, table: Data, column: int, uses: Uses) -> None:
        self._table, self.column = table, column
        self._columns, encoded = Columns.read(table, uses)
        matrix = dense(encoded)
        self._own, self.values = self._columns.items[column], matrix[:, column]
        self._typical = list(map(_typical, matrix.T, self._columns.categorical))
        self._present = self.values[~np.isnan(self.values)]
        self.is_categorical = self._own.kind == "category"

    @cached_property
    def curve(self) -> Floats:
        """The values to draw a line through."""
        if self.is_categorical or not len(self._present):
            return np.empty(0)
        count = np.clip(3 * len(np.unique(self._present)), _LEAST_POINTS, _MOST_POINTS)
        return np.linspace(self._present.min(), self._present.max(), count)

    @cached_property
    def marks(self) -> Floats:
        """The values that stand by themselves: the commonest levels, and a missing value."""
        counts = np.bincount(self._present.astype(np.intp) if self.is_categorical else [])
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        return np.append(common, [np.nan] if len(self._present) < len(self.values) else [])

    def rows(self, values: Floats, others: dict[int, Floats] | None = None) -> Data:
        """A table like the user's, with one typical row for each of these values, and of
        those of any `others` of its columns."""
        matrix = np.tile(self._typical, (len(values), 1))
        for column, own in ({self.column: values} | (others or {})).items():
            matrix[:, column] = own
        cells = self._columns.decode(matrix)
        if not is_frame(self._table):
            return cells
        names = names_of(self._table, cells.shape[1], "x")
        columns = dict(zip(names, cells.T.tolist(), strict=True))
        for name, item in zip(names, self._columns.items, strict=True):
            if item.kind == "duration":
                columns[name] = np.array(columns[name], "m8[ns]")
        return nw.from_dict(columns, backend=nw.get_native_namespace(self._table)).to_native()

    def places(self, values: Floats) -> Floats:
        """NaN for a level too rare to be shown."""
        if self.is_categorical:
            found = np.searchsorted(self.marks, values)
            shown = np.isin(values, self.marks) | np.isnan(values)
            return np.where(shown, found, np.nan)
        low, high = self.curve[[0, -1]] if len(self.curve) else (0.0, 0.0)
        values = np.where(np.isnan(values), high + (_GAP * (high - low) or 1), values)
        if self._own.kind == "number":
            return values
        days: Any = values / SECONDS_PER_DAY
        return days + (dates.date2num(np.datetime64(0, "s")) if self._own.kind == "date" else 0)  # type: ignore[no-any-return,no-untyped-call]

    def label_axis(self, ax: Axes, drawn: int = 1) -> None:
        """The picture runs along `drawn` columns, and holds the rest."""
        notes = []
        if self.is_categorical:
            self._label_levels(ax)
            if len(self._own.levels) > _MOST_LEVELS:
                notes.append(f"the commonest {_MOST_LEVELS} of {len(self._own.levels)}")
        elif len(self.marks) and drawn == 1:
            place, top = self.places(self.marks)[0], ax.get_xaxis_transform()
            ax.text(place, 1.01, "missing", transform=top, ha="center", va="bottom")
        if len(self._columns) > drawn:
            typical = "typical values" if self._columns.categorical.any() else "their medians"
            notes.append(f"other columns at {typical}")
        self.label_scale(ax.xaxis, notes)

    def label_scale(self, axis: Axis, notes: Sequence[str] = ()) -> None:
        if self._own.kind == "date":
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        notes = ["days", *notes] if self._own.kind == "duration" else notes
        suffix = f" ({'; '.join(notes)})" if notes else ""
        name = names_of(self._table, len(self._columns), "x")[self.column]
        axis.set_label_text(f"{name}{suffix}", **AS_TEXT)

    def _label_levels(self, ax: Axes) -> None:
        labels = ["(missing)" if np.isnan(v) else str(self._own.levels[int(v)]) for v in self.marks]
        crowded = len(labels) * max(map(len, labels)) > _MOST_LEVEL_LETTERS_IN_A_LINE
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(np.arange(len(labels)), labels, **(slant if crowded else {}), **AS_TEXT)
