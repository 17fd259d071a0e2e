"""Why a model has left a column out, as far as the column itself shows it."""

import numpy as np

from .._runtime.types import Floats


def why_unused(values: Floats, categorical: bool) -> str:
    """From the column's encoded training values."""
    present = values[~np.isnan(values)]
    distinct = len(np.unique(present))
    if distinct < 2:
        return "one value throughout" if distinct else "no values"
    if categorical and distinct == len(present):
        return "a different label in every row"
    return "no use to the chosen kernel"
