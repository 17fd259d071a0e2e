"""The record of what a search has scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.types import Floats
from ..kernels._arguments import WIDTHS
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


def length_scale(kernel: Kernel) -> Floats | float | None:
    if kernel.scales is not None:
        return 1 / kernel.scales
    if kernel.name not in WIDTHS:
        return None
    return WIDTHS[kernel.name].length_scale(kernel.gamma) if kernel.gamma else np.inf


def results_table(trials: list[Trial], y_units: Floats) -> dict[str, Any]:
    """Columns of equal length, in the user's units."""
    errors = [np.mean(trial.score.error * y_units**2) for trial in trials]
    deviances = [np.mean(trial.score.deviance + 2 * np.log(y_units)) for trial in trials]
    kernels = [trial.kernel for trial in trials]
    return {
        "kernel": [kernel.name for kernel in kernels],
        "alpha": np.array([trial.alphas[0] for trial in trials]),
        "length_scale": [length_scale(kernel) for kernel in kernels],
        "gamma": np.array([k.gamma if k.scales is None else np.nan for k in kernels]),
        "degree": np.array([k.degree if k.name == "poly" else np.nan for k in kernels]),
        "n_rows": np.array([trial.rows for trial in trials]),
        "mean_squared_error": np.array(errors),
        "log_likelihood": -(np.array(deviances) + np.log(2 * np.pi) + 1) / 2,
    }
