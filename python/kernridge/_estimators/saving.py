"""The public `save` and `load`."""

import os
from pathlib import Path
from typing import Any

from .._files.archive import Archive, FileArchive, write_archive
from .._files.fields import Reading
from .._files.migrations import migrated
from .._files.records import VERSION
from .._files.values import Encoder
from .._runtime.loader import core
from ..exceptions import ModelFileError
from .states import STATES, Model

_FORMAT = "kernridge"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that every later release can load.

    The file holds no code. If writing fails or is cut short, an earlier file there stays whole.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of this package whose kernel is not a Python callable.
    path : str or path
        Used as given; ".npz" is the usual ending.
    """
    if type(model) not in STATES:
        names = ", ".join(kind.__name__ for kind in STATES)
        raise TypeError(f"model must be one of {names}, but it is a {type(model).__name__}.")
    kernel = model._model.kernel
    if kernel.python_part or getattr(model, "_objects", None):
        part = kernel.python_part or "a Python callable"
        raise ValueError(
            f"A model whose kernel holds {part} cannot be saved, because loading it would have to "
            "run code. Use pickle, or the built-in kernels."
        )
    encoder = Encoder()
    stored = Model().write(model, encoder)
    header = {"format": _FORMAT, "version": VERSION, "model": stored}
    try:
        Model().read(stored, Reading(Archive(encoder.arrays)), "model")
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"This model would not load again, so it was not saved: {error}. If a part of it was "
            "changed after the fit, fit it again."
        ) from error
    write_archive(Path(path), header, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    estimator
        The fitted model.

    Raises
    ------
    ModelFileError
        If the file is damaged, is not a model, or comes from a newer release.
    """
    with Path(path).open("rb") as file:
        try:
            archive = FileArchive(file)
            header = archive.header()
            if header["format"] != _FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] > VERSION:
                raise ModelFileError(
                    f"{path} has format version {header['version']}, which is newer than this "
                    f"release's, {VERSION}. Upgrade kernridge."
                )
            stored = migrated(header["model"], header["version"], archive)
            return Model().read(stored, Reading(archive), "model")
        except (ModelFileError, core.MemoryLimitError):
            raise
        except Exception as error:  # zipfile, numpy and json each fail in many ways on bad bytes
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ModelFileError(
                f"{path} is damaged, or is not a kernridge model file: {reason}. Restore it from a "
                "copy, or save the model again."
            ) from error
