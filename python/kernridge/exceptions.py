"""The package's own errors. Each is also the standard error named beside it.

- `ConditioningError` (`numpy.linalg.LinAlgError`): rounding would decide the answer.
- `ConvergenceError` (`RuntimeError`): an iteration stopped short, and nothing could take over.
- `KernelOverflowError` (`ValueError` and `OverflowError`): the kernel is not finite on the data.
- `MemoryLimitError` (`MemoryError`): refused before allocating.
- `ModelFileError` (`ValueError`): a file is damaged, foreign or too new.
"""

from ._runtime.loader import core

__all__ = [
    "ConditioningError",
    "ConvergenceError",
    "KernelOverflowError",
    "MemoryLimitError",
    "ModelFileError",
]

ConditioningError = core.ConditioningError
ConvergenceError = core.ConvergenceError
KernelOverflowError = core.KernelOverflowError
MemoryLimitError = core.MemoryLimitError

# An error pickled by a worker must not make the client import a variant that it cannot run.
for _error in ConditioningError, ConvergenceError, KernelOverflowError, MemoryLimitError:
    _error.__module__ = __name__


class ModelFileError(ValueError):
    pass
