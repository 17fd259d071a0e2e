"""Text that stands for something else: ISO 8601 dates are read, and the rest is recognised."""

import datetime
import re
from dataclasses import replace

import numpy as np

from .._runtime.types import Indices
from .cells import Cells, read_cells

# These only recognise. "1,234" and "01/02/2020" each have two meanings, so neither is converted.
_NUMBER = re.compile(
    r"[-+\u2212(<>~$€£¥ ]*(\d+([., '\u00a0\u202f]\d{2,3})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?"
    r"[-)%$€£¥ \u00a0]*"
    r"( [a-zµ°][a-z/²³]{0,4})?",  # a unit; without the space, "12A" could be a seat
    re.IGNORECASE,
)
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|[a-z]{3,4}|[-+][\d:]+))?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"[0-3]?\d", r"(1[6-9]|2\d)\d\d"
_DAYS = (
    rf"{_YEAR}[-/.][01]?\d[-/.]{_DAY}",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d",
    rf"({_DAY}[-/. ]*)?{_MONTH}[-/ ]*\d\d(\d\d)?",
    rf"{_MONTH} {_DAY}(st|nd|rd|th)?,? {_YEAR}",
    rf"{_YEAR}[-/](0[1-9]|1[0-2])|[01]?\d/{_YEAR}",
)
_DATE = re.compile(rf"([a-z]+,? )?({'|'.join(_DAYS)})([t, ]+{_CLOCK})?", re.IGNORECASE)
_NAMED_MONTH = re.compile(rf"{_MONTH}[-/ ]*\d\d(\d\d)?", re.IGNORECASE)
_TIME = re.compile(_CLOCK, re.IGNORECASE)

# Up to this many values are learnt about as well one by one, so their order is not missed.
_FEW_LEVELS = 20


def with_dates_read(cells: Cells, *, expected: bool = False) -> Cells:
    """As dates if all its text is ISO 8601 or blank, and otherwise as it is. Blanks alone are
    missing dates only where dates are `expected`."""
    if cells.declared or not cells.levels:
        return cells
    try:
        dates = read_cells(np.array([iso_date(str(level)) for level in cells.levels]))
    except ValueError:
        return cells
    are_dates = expected or dates.kind == "date"
    return replace(dates, values=cells.by_row(dates.values)) if are_dates else cells


def iso_date(text: str) -> datetime.datetime | None:
    """None if it is blank."""
    text = text.strip()
    if text and text[4:5] != "-":
        raise ValueError("without its hyphens, a date cannot be told from a number or a code")
    first_day = "-01" * (len(text) == len("2024-03"))
    return datetime.datetime.fromisoformat(text + first_day) if text else None


def misreading(cells: Cells) -> tuple[str, str] | None:
    """If this text is mostly numbers or dates, which as categories would lose their order: what
    it holds, and the cure."""
    if cells.declared or not cells.levels:
        return None
    texts = np.array([str(level).strip() for level in cells.levels], object)
    counts = np.bincount(cells.values[~np.isnan(cells.values)].astype(np.intp))
    seldom_repeats, are_many = 2 * len(texts) > counts.sum(), len(texts) > _FEW_LEVELS

    def mostly(pattern: re.Pattern[str]) -> tuple[list[str], list[str]] | None:
        """The texts that match, and the others."""
        matches = np.array([pattern.fullmatch(text) is not None for text in texts])
        found = list(texts[matches]), list(texts[~matches])
        return found if 2 * counts[matches].sum() > counts[texts != ""].sum() else None

    # A few months or times of day that repeat are labels, such as those of cohorts or shifts.
    are_labels = not (seldom_repeats or are_many)
    if (found := mostly(_DATE)) and not (are_labels and mostly(_NAMED_MONTH)):
        cure = 'pd.to_datetime(column, format=..., errors="coerce")'
        return f"dates as text, {_examples(*found)}", f"{cure}, or write all as in ISO 8601"
    if not are_labels and (found := mostly(_TIME)):
        return f"times as text, {_examples(*found)}", "pd.to_timedelta"
    if (found := mostly(_NUMBER)) and not _are_codes(*found, counts, are_many):
        cure = 'pd.to_numeric(column, errors="coerce"), or read_csv\'s thousands and decimal'
        return f"numbers as text, {_examples(*found)}", cure
    return None


def _are_codes(numbers: list[str], others: list[str], counts: Indices, are_many: bool) -> bool:
    whole = all(map(str.isdigit, numbers))
    if whole and any(len(number) > 1 and number[0] == "0" for number in numbers):
        return True
    if 2 * len(counts) > counts.sum():
        # Long measurements hardly ever coincide, as postal codes do even in a few rows.
        widths = set(map(len, numbers))
        return (
            whole
            and len(widths) == 1
            and min(widths) > 3
            and 5 * int(counts[counts > 1].sum()) > int(counts.sum())
        )
    if not are_many or any(re.search(r"\d", other) for other in others):  # such as "V45"
        return True
    # Whole numbers that are text only because of a "?" are counts, unless they have one width.
    return whole and (not others or len(set(map(len, numbers))) == 1)


def _examples(matching: list[str], others: list[str]) -> str:
    return f"such as {matching[0]!r}" + (f" beside {others[0]!r}" if others else "")
