"""The user's names for columns: finding one, and showing it as written."""

from typing import Any

from .._data import parameters as check
from .._data.frames import column_labels, is_frame
from .._runtime.types import Data

# Otherwise matplotlib would read whatever stands between two dollar signs as mathematics.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def position(argument: str, wanted: int | str, names: list[Any]) -> int:
    if isinstance(wanted, str) and wanted in names:
        return names.index(wanted)
    if isinstance(wanted, str) or check.whole(argument, wanted, 0) >= len(names):
        raise ValueError(f"{argument}={wanted!r} is neither a position nor a name in {names}.")
    return wanted


def names_of(table: Data, count: int, letter: str) -> list[Any]:
    if is_frame(table):
        return column_labels(table)
    if count == 1:
        return [getattr(table, "name", None) or letter]
    return [f"{letter}{i}" for i in range(count)]
