"""A kernel as plain data and back: the name of its class, and its constructor's arguments."""

from dataclasses import fields
from typing import Any

from .. import kernels
from ._base import Kernel
from ._derived import Derived
from ._internal import Precomputed
from ._translation import is_foreign, translate
from ._waves import Waves

# The only classes that a file can name. These names and their arguments' are the file format.
_CLASSES: dict[str, Any] = {name: getattr(kernels, name) for name in kernels.__all__}
del _CLASSES["Function"]  # it is code
_CLASSES |= {"Precomputed": Precomputed, "Waves": Waves}


def to_record(value: Any) -> tuple[str, dict[str, Any]] | None:
    """None for what is no kernel or derived column. Arguments may be either in their turn."""
    value = translate(value, 1) if is_foreign(value) else value
    name = type(value).__name__
    if _CLASSES.get(name) is not type(value):
        return None
    if isinstance(value, Kernel):
        return name, value._arguments()
    return name, {field.name: getattr(value, field.name) for field in fields(value)}


def from_record(name: str, arguments: dict[str, Any]) -> Any:
    kind = _CLASSES[name]
    return kind(**arguments) if issubclass(kind, Derived) else kind._from_arguments(arguments)
