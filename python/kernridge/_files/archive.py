"""The container: writing it atomically, and reading arrays only once their size is believable."""

import json
import math
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._runtime.memory import require_memory

HEADER = "header"


def write_archive(path: Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """The new file takes the old one's place only when all of it is on the disk."""
    path = path.resolve()
    text = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    members: dict[str, Any] = arrays | {HEADER: text}
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            np.savez(file, **members)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(
            error.errno, f"Could not save the model: {error.strerror}", str(path)
        ) from None
    finally:
        partial.unlink(missing_ok=True)


class Archive:
    """Arrays by name."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self._read = dict(arrays)

    def add(self, array: Any) -> dict[str, str]:
        """Takes in an array that a migration has made, and returns how a header refers to it."""
        name = f"made {len(self._read)}"
        self._read[name] = array
        return {"array": name}

    def array(self, name: str) -> Any:
        return self._read[name]


class FileArchive(Archive):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__({})
        self._zip = zipfile.ZipFile(file)
        declared = sum(member.file_size for member in self._zip.infolist())
        require_memory(declared, "This model file", "If that size is absurd, the file is damaged.")

    def header(self) -> Any:
        return json.loads(self.array(HEADER).tobytes())

    def array(self, name: str) -> Any:
        if name not in self._read:
            member = self._zip.getinfo(f"{name}.npy")
            with self._zip.open(member) as stream:
                if np.lib.format.read_magic(stream) != (1, 0):
                    raise ValueError(f"the array {name} has an unknown layout")
                shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
                if dtype.kind not in "fiub":
                    raise ValueError(f"the array {name} does not hold numbers")
                if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
                    raise ValueError(
                        f"the array {name} declares the shape {shape}, but is not that size"
                    )
                stream.seek(0)
                array = np.lib.format.read_array(stream, allow_pickle=False)
            self._read[name] = array.astype(dtype.newbyteorder("="), order="C", copy=False)
        return self._read[name]
