"""The records that only the classifiers have."""

from typing import Any

import numpy as np

from .._data.labels import LabelCode
from .._intervals.probabilities import Link
from .fields import Array, Each, Field, Reading, Record
from .records import FLAG
from .values import Encoder, decode


class _Classes(Field):
    """Sorted labels. Text is stored as a list and dates as counts, so their type is noted too."""

    def write(self, value: Any, encoder: Encoder) -> Any:
        plain = value.astype(np.int64) if value.dtype.kind in "Mm" else value
        return {"labels": encoder.encode(plain), "dtype": value.dtype.str}

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        classes = decode(stored["labels"], reading.archive)
        if not np.array_equal(classes, np.unique(classes)):
            raise ValueError(f"{where} is not a sorted list of distinct labels")
        dtype = np.dtype(stored["dtype"])
        # Text is only as wide as it needs to be, whatever a file declares.
        return (
            classes.astype(str if dtype.kind == "U" else dtype) if dtype.kind in "UMm" else classes
        )


LABEL_CODE = Record(
    LabelCode,
    {"classes": _Classes(), "multilabel": FLAG},
    lambda code, reading: reading.agree("the classes", "targets", code.columns),
)
LINKS = Each(
    Record(
        Link,
        {"shape": Array("shape parameters"), "offsets": Array("choices")},
        lambda _, reading: reading.agree("a link", "shape parameters", 3),
    )
)
