"""From the arguments `family`, y and `exposure` to what a fit works on, and families as records."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from .._data import parameters as check
from .._data.frames import as_table, listed
from .._data.validation import as_points
from .._runtime.types import Data, Floats
from ._amounts import BoxCox, Gamma
from ._base import Family
from ._counts import NegativeBinomial, Poisson
from ._readings import Gaussian, StudentT

NAMED: dict[str, Family] = {
    "gaussian": Gaussian(),
    "student_t": StudentT(),
    "lognormal": BoxCox(0),
    "box_cox": BoxCox(),
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
    "gamma": Gamma(),
}
# The only classes that a file can name. These names and their arguments' are the file format.
_CLASSES = {type(own).__name__: type(own) for own in NAMED.values()}


def family_of(argument: Any, *others: str) -> Family:
    """`others` are further names, which the caller has dealt with."""
    if isinstance(argument, type) and issubclass(argument, Family):
        raise TypeError(f"family is a class. Write {argument.__name__}() for a family.")
    if isinstance(argument, Family) and type(argument) in _CLASSES.values():
        return argument
    return NAMED[check.choice("family, unless it is an object,", argument, [*others, *NAMED])]


def family_to_record(family: Family) -> list[Any]:
    return [type(family).__name__, asdict(family)]


def family_from_record(name: str, arguments: dict[str, Any]) -> Family:
    return _CLASSES[name](**arguments)


def _in_rows(table: Data, places: Any, whole: bool) -> str:
    has_labels = hasattr(table, "iloc")
    labels = (table.index[places] if has_labels else places).tolist()
    return f"row{'s' * (len(labels) > 1)} {listed(labels)}" if whole or has_labels else "some rows"


def log_exposure(exposure: Data, rows: int, family: Family) -> Floats:
    """What it adds to the function, as a column."""
    if exposure is None:
        return np.zeros((rows, 1))
    if not family._counts:
        raise ValueError(
            f"exposure is for counts, but the family is {family._words}. Use family='poisson' or "
            "'negative_binomial', or divide y by it."
        )
    table = as_table("exposure", exposure)
    if table.shape not in ((), (rows,)):
        raise ValueError(
            f"exposure must be a number or have one for each of the {rows} rows, but its shape is "
            f"{table.shape}."
        )
    values = np.broadcast_to(np.asarray(table), rows)[:, None]
    if values.dtype.kind in "fiu" and len(bad := np.flatnonzero(~(values > 0))):
        raise ValueError(
            f"exposure must be above zero, but is not in {_in_rows(table, bad, True)}. Drop the "
            "rows in which nothing could be counted."
        )
    return np.asarray(np.log(as_points("exposure", values)))


@dataclass(frozen=True, eq=False)
class Observed:
    y: Floats  # rows × targets, in its own units
    weights: Floats
    offsets: Floats  # the logarithm of each row's exposure, as a column

    def take(self, rows: Any) -> "Observed":
        return Observed(self.y[rows], self.weights[rows], self.offsets[rows])

    def checked(self, family: Family, table: Data = None, *, whole: bool = True) -> "Observed":
        """`table` is y as it was given. A row without weight may hold anything."""
        if isinstance(family, Gaussian):
            return self
        if self.y.shape[1] > 1:
            raise ValueError(
                f"The {family._words} family takes one target, but y has {self.y.shape[1]}. Fit "
                "one model for each, as MultiOutputRegressor does."
            )
        refused = np.asarray(family._refuses(self.y).any(axis=1))
        if len(bad := np.flatnonzero(refused & (self.weights > 0))):
            raise ValueError(
                f"The {family._words} family takes {family._takes}. But y has values such as "
                f"{self.y[bad[0], 0]:g}, in {_in_rows(table, bad, whole)}. {family._cure}"
            )
        return replace(self, y=np.where(refused[:, None], 1.0, self.y))

    def least_noise(self, family: Family) -> float:
        """The variance of a working target of weight one that tuning may not go below. Many
        near-certain zeros would pass for less, and the fit would then chase the other counts.
        Weights that average below one are shares, and not numbers of rows."""
        return min(float(self.weights[self.weights > 0].mean()), 1) if family._counts else 0.0

    def first_eta(self, family: Family) -> Floats:
        return family._first_eta(self.y, self.weights) - self.offsets

    def working(self, family: Family, eta: Floats | None) -> tuple[Floats, Floats]:
        """The Gaussian targets and weights that stand for y near this function, or at first."""
        if not family._is_iterated:
            return family._linked(self.y), self.weights
        eta = self.first_eta(family) if eta is None else eta
        targets, weights = family._working(self.y, eta + self.offsets)
        return targets - self.offsets, self.weights * weights[:, 0]
