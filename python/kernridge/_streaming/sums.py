"""All that a model keeps of its rows: the Gram matrix of each fold. And what is read from them."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.loader import core
from .._runtime.types import Floats
from .gram import Gram, best_rung
from .holdout import FOLDS, held_out_folds


@dataclass(frozen=True, eq=False)
class Sums:
    grams: list[Floats]  # Σ w·a·aᵀ over each fold
    rows: int
    missed_variance: float  # Σ w·(k(x, x) - ‖φ(x)‖²): the prior that the basis cannot express

    def __add__(self, other: "Sums") -> "Sums":
        grams = [mine + theirs for mine, theirs in zip(self.grams, other.grams, strict=True)]
        return Sums(grams, self.rows + other.rows, self.missed_variance + other.missed_variance)

    def __sizeof__(self) -> int:
        """Dask places tasks and counts memory by this."""
        return sum(gram.nbytes for gram in self.grams)

    def total(self, without: int | None = None) -> Floats:
        """It may be one of `grams`, and must not be written to."""
        first, *others = (gram for fold, gram in enumerate(self.grams) if fold != without)
        total = first.copy() if others else first
        for gram in others:
            total += gram
        return total

    def held_folds(self, features: int) -> list[int]:
        """Those to hold out in turn that have rows, and leave some."""
        weights = [gram[features, features] for gram in self.grams]
        return [fold for fold in held_out_folds(len(weights)) if 0 < weights[fold] < sum(weights)]

    def merged(self, count: int) -> "Sums":
        """With at most so many folds: the last takes in those beyond it."""
        rest = replace(self, grams=self.grams[count - 1 :])
        return replace(self, grams=[*self.grams[: count - 1], rest.total()]) if rest.grams else self


def anchor(sketch: Floats, beta: Floats, gradient: Floats, squared_error: Floats) -> None:
    """Corrects a sketched Gram matrix, in place, so that at β its squared error and half the
    gradient of that error are these true ones. Only the curvature is then an estimate.

    With G the block of [φ, 1] and b its products with y, the half gradient is Gβ - b and the error
    is yᵀy - 2βᵀb + βᵀGβ. These two fix b and yᵀy.
    """
    size = len(beta)
    right = core.matmul(sketch[:size, :size], beta) - gradient
    sketch[:size, size:], sketch[size:, :size] = right, right.T
    np.fill_diagonal(sketch[size:, size:], squared_error + (beta * (right - gradient)).sum(axis=0))


def choose_alpha(sums: Sums, features: int, fit_intercept: bool) -> tuple[float, float]:
    """The alpha that best predicts each held-out fold from the others, and its error as a share of
    the variance of y. With nothing to hold out, scikit-learn's default stands."""
    weights = np.array([gram[features, features] for gram in sums.grams])
    held = sums.held_folds(features)
    if not held:
        return 1.0, np.inf
    whole = Gram(sums.total(), features, fit_intercept)
    # One fold is too noisy to tell alphas apart that are closer than a decade.
    ladder, variances = whole.alpha_ladder(2 if len(weights) == FOLDS else 1), whole.y_variance()
    del whole
    errors = np.zeros((len(ladder), len(variances)))
    for fold in held:
        held_out = Gram(sums.grams[fold], features, fit_intercept)
        errors += Gram(sums.total(fold), features, fit_intercept).held_out_errors(held_out, ladder)
    rung = best_rung(errors, variances)
    return float(ladder[rung]), float(np.mean(errors[rung] / variances) / weights[held].sum())


@dataclass(frozen=True, eq=False)
class Fit:
    beta: Floats  # the features' weights, and the intercept last
    alphas: Floats  # one for each target
    objective: Floats  # Σ w·(y - prediction)² + α‖β‖², for each target
    sums: Sums  # exact after a direct solve, and an anchored sketch after conjugate gradients
    solver: str
    steps: int
