"""The kinds of field that the schema is written in. Each checks what it reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import NoneType
from typing import Any

import numpy as np
from scipy import sparse

from .._data.byte_points import BytePoints
from .archive import Archive
from .values import Encoder, decode


@dataclass
class Reading:
    """A file being read, and the named sizes that it has shown so far."""

    archive: Archive
    sizes: dict[str, int] = field(default_factory=dict)

    def agree(self, where: str, name: str, size: int) -> None:
        if self.sizes.setdefault(name, size) != size:
            raise ValueError(
                f"its shapes disagree: {where} has {size} {name}, not {self.sizes[name]}"
            )


class Field:
    def write(self, value: Any, encoder: Encoder) -> Any:
        return encoder.encode(value)

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        value = decode(stored, reading.archive)
        if not self.accepts(value, reading, where):
            raise ValueError(f"{where} has the wrong type or value")
        return value

    def accepts(self, value: Any, reading: Reading, where: str) -> bool:
        raise NotImplementedError


@dataclass
class Plain(Field):
    """A value of this type that passes the test."""

    kind: Any
    test: Callable[[Any], bool] = lambda _: True

    def accepts(self, value: Any, reading: Reading, where: str) -> bool:
        return isinstance(value, self.kind) and self.test(value)


class Array(Field):
    """Its axes are named, and every axis of one name in a model has one size."""

    def __init__(self, *axes: str, kind: str = "f", finite: bool = True) -> None:
        self._axes, self._kind, self._finite = axes, kind, finite

    def _agree(self, value: Any, reading: Reading, where: str) -> None:
        for axis, size in zip(self._axes, value.shape, strict=True):
            reading.agree(where, axis, size)

    def accepts(self, value: Any, reading: Reading, where: str) -> bool:
        if not isinstance(value, np.ndarray) or value.ndim != len(self._axes):
            return False
        self._agree(value, reading, where)
        if self._kind != "f":
            return bool(value.dtype.kind == self._kind)
        return value.dtype == np.float64 and (not self._finite or bool(np.isfinite(value).all()))


class Points(Array):
    """Dense or sparse rows. Dense ones may be bytes."""

    def __init__(
        self, rows: str = "points", columns: str = "coordinates", finite: bool = True
    ) -> None:
        super().__init__(rows, columns, finite=finite)

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        value = super().read(stored, reading, where)
        return value if value.dtype == np.float64 else value.view(BytePoints)

    def accepts(self, value: Any, reading: Reading, where: str) -> bool:
        if isinstance(value, np.ndarray) and value.dtype in (np.int8, np.uint8) and value.ndim == 2:
            self._agree(value, reading, where)
            return True
        if not sparse.issparse(value):
            return super().accepts(value, reading, where)
        self._agree(value, reading, where)
        return bool(
            value.dtype == np.float64
            and np.isfinite(value.data).all()
            and value.has_canonical_format
        )


@dataclass
class Either(Field):
    """An array or a record if the value is one, and otherwise a plain value of this type."""

    main: Field
    other: Any = NoneType

    def write(self, value: Any, encoder: Encoder) -> Any:
        return (
            encoder.encode(value)
            if isinstance(value, self.other)
            else self.main.write(value, encoder)
        )

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        plain = not isinstance(stored, dict | list) or "float" in stored
        return (Plain(self.other) if plain else self.main).read(stored, reading, where)


@dataclass
class OneOf(Field):
    """The first record if it has this key or attribute, and otherwise the second."""

    key: str
    first: Field
    second: Field

    def write(self, value: Any, encoder: Encoder) -> Any:
        return (self.first if hasattr(value, self.key) else self.second).write(value, encoder)

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        return (self.first if self.key in stored else self.second).read(stored, reading, where)


@dataclass
class Each(Field):
    """A list that is not empty."""

    item: Field

    def write(self, value: Any, encoder: Encoder) -> Any:
        return [self.item.write(item, encoder) for item in value]

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        if not isinstance(stored, list) or not stored:
            raise ValueError(f"{where} is not a list of values")
        return [self.item.read(item, reading, where) for item in stored]


@dataclass
class Record(Field):
    """An object built from these fields, which `check` then sees as a whole.

    The keys of `fields` are the file format. `attributes` names the attribute that holds a key,
    wherever the two differ, so that the code's names can change and the file's cannot.
    """

    build: Callable[..., Any]
    fields: dict[str, Field]
    check: Callable[[Any, Reading], None] = lambda *_: None
    attributes: dict[str, str] = field(default_factory=dict)

    def write(self, value: Any, encoder: Encoder) -> Any:
        return {
            key: kind.write(getattr(value, self.attributes.get(key, key)), encoder)
            for key, kind in self.fields.items()
        }

    def read(self, stored: Any, reading: Reading, where: str) -> Any:
        values = {
            self.attributes.get(key, key): kind.read(stored[key], reading, f"{where}.{key}")
            for key, kind in self.fields.items()
        }
        built = self.build(**values)
        self.check(built, reading)
        return built
