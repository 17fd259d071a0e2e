"""The accuracy that an exact fit promises, and what becomes of one that misses it."""

import warnings

import numpy as np
from scipy.linalg import LinAlgWarning

from .._model.solution import Solution, SolverOptions
from .._runtime.loader import core

EPS = float(np.finfo(float).eps)

# A stricter tol makes a fit try harder, but only an error above this is worth a warning.
DEFAULT_PROMISE = 1e-8
# With an error that could be seen in a plot, it is rounding that decides the predictions.
_LARGEST_ERROR = 1e-2


def promise(options: SolverOptions) -> float:
    """The largest error in a prediction that a fit aims for, as a share of y's spread."""
    return core.promised_error(options.tol)


def vouch_for(found: Solution, options: SolverOptions) -> None:
    """Refuses a fit that rounding decides, and warns of one that misses the promise."""
    cure = "Raise alpha, standardise X (StandardScaler), or narrow the kernel."
    if found.error > max(_LARGEST_ERROR, promise(options)):
        raise core.ConditioningError(
            "The system is too ill-conditioned: rounding would decide the predictions, in the "
            f"highest precision that memory allows. {cure}"
        )
    if found.error > max(DEFAULT_PROMISE, promise(options)):
        warnings.warn(
            f"The system is so ill-conditioned that rounding may move predictions by "
            f"{found.error:.1g} of std(y), which is more than tol asks for. {cure}",
            LinAlgWarning,
            stacklevel=5,
        )
