"""The record of what a search has scored."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.types import Floats
from ..kernels._settled import Kernel
from .scoring import Score


@dataclass(frozen=True, eq=False)
class Trial:
    kernel: Kernel
    alphas: Floats  # one for each target
    score: Score
    rows: int
    learnt_scales: int = 0  # how many length scales were fitted beyond the first

    def merit(self, by_likelihood: bool) -> float:
        """Lower is better. Further length scales must earn their place, as in Akaike's rule."""
        return self.score.objective(by_likelihood) + 2 * self.learnt_scales / self.rows


def length_scale(kernel: Kernel) -> Any:
    return getattr(kernel.expression, "length_scale", None)


def has_lengths(kernel: Kernel) -> bool:
    return isinstance(length_scale(kernel), np.ndarray)


def with_lengths(kernel: Kernel, lengths: Any) -> Kernel:
    return Kernel(copy.copy(kernel.expression).set_params(length_scale=lengths), kernel.width)


def results_table(trials: list[Trial], y_units: Floats) -> dict[str, Any]:
    """Columns of equal length, in the user's units."""
    errors = [np.mean(trial.score.error * y_units**2) for trial in trials]
    deviances = [np.mean(trial.score.deviance + 2 * np.log(y_units)) for trial in trials]
    kernels = [trial.kernel for trial in trials]
    return {
        "kernel": [kernel.name for kernel in kernels],
        "alpha": np.array([trial.alphas[0] for trial in trials]),
        "length_scale": [length_scale(kernel) for kernel in kernels],
        "gamma": np.array([np.nan if has_lengths(k) else k.gamma for k in kernels]),
        "degree": np.array([getattr(k.expression, "degree", np.nan) for k in kernels]),
        "n_rows": np.array([trial.rows for trial in trials]),
        "mean_squared_error": np.array(errors),
        "log_likelihood": -(np.array(deviances) + np.log(2 * np.pi) + 1) / 2,
    }
