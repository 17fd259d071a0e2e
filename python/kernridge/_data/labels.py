"""Class labels, and the indicators of ±1 that stand for them in a regression."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import column_or_1d

from .._runtime.types import Data, Floats, Indices, Mask, Points
from .frames import listed
from .points import copy_groups
from .twins import find_twins
from .validation import target_table


def _is_label(value: object) -> bool:
    return isinstance(value, str | int | np.integer | np.bool_) or (
        isinstance(value, float | np.floating) and bool(np.isfinite(value))
    )


def _plain(labels: NDArray[Any]) -> NDArray[Any]:
    """Objects as text or numbers. Nullable and categorical columns arrive as objects."""
    if bad := {place[0]: value for place, value in np.ndenumerate(labels) if not _is_label(value)}:
        (first, value), *others = bad.items()
        also = f", and has no label in {listed([r for r, _ in others])} either" if others else ""
        raise ValueError(
            f"Unknown label type: y is {value} in row {first}{also}. A label must be text or a "
            "whole number. Drop the rows that have none, or give them a class."
        )
    is_text = [isinstance(value, str) for value in labels.flat]
    if not any(is_text):
        return np.array(labels.tolist())
    if not all(is_text):
        raise ValueError(
            f"y mixes text and numbers, such as {labels.flat[is_text.index(True)]!r} and "
            f"{labels.flat[is_text.index(False)]!r}. Make them all text, as y.astype(str) does."
        )
    return labels


def read_labels(y: Data, rows: int) -> NDArray[Any]:
    """One label for each row, or a matrix of zeros and ones where a row may have several."""
    table = target_table(y, rows)
    if sparse.issparse(table):
        table = table.toarray()
    elif np.ma.isMaskedArray(table) and np.ma.is_masked(table):
        table = table.tolist()  # a masked label becomes None, which is refused by its row
    labels = np.asarray(table)
    if labels.dtype.kind == "T":  # numpy's text of any length, which scikit-learn does not know
        labels = labels.astype(object)
    elif labels.dtype.kind in "Mm" and np.isnat(labels).any():
        labels = np.where(np.isnat(labels), np.nan, 0)
    if labels.dtype == object or (labels.dtype.kind == "f" and not np.isfinite(labels).all()):
        labels = _plain(labels)
    check_classification_targets(labels)
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not is_multilabel(labels) or not np.isin(labels, (-1, 0, 1)).all():
            raise ValueError(
                "A y of several columns must hold only 0 and 1, with one column for each label. "
                "For several targets with classes of their own, use MultiOutputClassifier."
            )
        return (labels > 0).astype(np.int64)
    return column_or_1d(labels, warn=True)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class LabelCode:
    """One column for each class or label, or a single one for the second of two classes."""

    classes: NDArray[Any]
    multilabel: bool

    @classmethod
    def of(cls, labels: NDArray[Any]) -> Self:
        multilabel = labels.ndim == 2
        return cls(np.arange(labels.shape[1]) if multilabel else np.unique(labels), multilabel)

    @property
    def columns(self) -> int:
        return 1 if len(self.classes) == 2 and not self.multilabel else len(self.classes)

    def indicators(self, labels: NDArray[Any]) -> Floats:
        if self.multilabel:
            return np.where(labels > 0, 1.0, -1.0)
        if self.columns == 1:
            return np.where(np.searchsorted(self.classes, labels) == 1, 1.0, -1.0)
        return np.where(labels[:, None] == self.classes, 1.0, -1.0)

    def labels(self, scores: Floats) -> NDArray[Any]:
        if self.multilabel:
            return (scores > 0).astype(np.int64)
        chosen = np.where(scores > 0, -1, 0) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes[chosen]


def twins_within_classes(
    X: Points, indicators: Floats, weights: Floats, categorical: Mask
) -> Indices:
    """`find_twins` for labels, which agree far too often to be evidence of a copy.

    A cluster that holds most of a class is that class, where its new rows will fall too. Of its
    rows only exact copies stay twins.
    """
    twins = find_twins(X, np.zeros((len(weights), 1)), weights, categorical)
    is_class = np.zeros(twins.max() + 1, bool)
    for signs in np.hstack([indicators, -indicators[:, :1]]).T:
        held = np.bincount(twins, weights * (signs > 0))
        is_class |= held > held.sum() / 2
    copies = np.where(is_class[twins], 1 + copy_groups(X)[1], 0)
    return np.unique(twins * (len(twins) + 1) + copies, return_inverse=True)[1]
