"""Turns plain values into JSON and back. Arrays go beside it, each stored once."""

import inspect
import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import model_selection

from .._data.byte_points import BytePoints
from ..families import Family
from ..families._arguments import family_from_record, family_to_record
from ..kernels._record import from_record, to_record
from .archive import Archive

# The only classes that a file can name. Their constructors just store their arguments.
_SPLITTERS = {
    name: getattr(model_selection, name)
    for name in (
        *("KFold", "GroupKFold", "RepeatedKFold", "ShuffleSplit", "GroupShuffleSplit"),
        *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
        *("StratifiedKFold", "StratifiedGroupKFold", "StratifiedShuffleSplit"),
        *("RepeatedStratifiedKFold", "TimeSeriesSplit", "PredefinedSplit"),
    )
}
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = float(value) if isinstance(value, np.floating) else value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | range):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.encode(item) for key, item in value.items()}}
        if isinstance(value, Family):
            return {"family": self.encode(family_to_record(value))}
        if record := to_record(value):
            return {"kernel": [record[0], self.encode(record[1])]}
        if hasattr(value, "to_dict") and np.ndim(value) == 1:  # a Series, whose labels matter
            value = value.to_dict()
        if isinstance(value, dict):
            return {"pairs": self.encode(list(map(list, value.items())))}
        if sparse.issparse(value):
            rows = value.tocsr()
            return {"csr": self.encode([rows.data, rows.indices, rows.indptr, list(rows.shape)])}
        if hasattr(value, "__array__"):
            return self._array(value if isinstance(value, BytePoints) else np.asarray(value))
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(legacy=False))}
        if isinstance(value, np.random.Generator):
            return {"generator": self.encode(dict(value.bit_generator.state))}
        if type(value) in _SPLITTERS.values():
            held = vars(value) | getattr(value, "cvargs", {})
            arguments = {name: held[name] for name in inspect.signature(type(value)).parameters}
            return {"splitter": [type(value).__name__, self.encode(arguments)]}
        raise TypeError(f"{value!r} is not plain data")

    def _array(self, array: Any) -> Any:
        if array.dtype.kind not in "fiub":
            return {"objects": self.encode(array.tolist())}
        name = self._names.setdefault(id(array), f"a{len(self._names)}")
        self.arrays[name] = np.asarray(array)
        return {"array": name}


def decode(stored: Any, archive: Archive) -> Any:
    if isinstance(stored, list):
        return [decode(item, archive) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((tag, content),) = stored.items()
    if tag == "dict":
        return {key: decode(item, archive) for key, item in content.items()}
    content = decode(content, archive)
    match tag:
        case "float":
            return float(content)
        case "tuple":
            return tuple(content)
        case "array":
            return archive.array(content)
        case "objects":
            return np.array(content, dtype=object)
        case "csr":
            rows = sparse.csr_array(tuple(content[:3]), shape=tuple(content[3]))
            rows.check_format()
            return rows
        case "random_state" | "generator":
            bits = _BIT_GENERATORS[content["bit_generator"]](0)
            if tag == "generator":
                bits.state = content
                return np.random.Generator(bits)
            legacy = np.random.RandomState(bits)
            legacy.set_state(content)
            return legacy
        case "pairs":
            return dict(content)
        case "kernel":
            return from_record(*content)
        case "family":
            return family_from_record(*content)
        case "splitter":
            return _SPLITTERS[content[0]](**content[1])
    raise ValueError(f"it has a value of the unknown kind {tag!r}")
