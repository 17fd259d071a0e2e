"""The one rule by which trials are compared: how well each does, plus what its tuning cost.

Laplace's approximation gives both prices from one curvature. With the likelihood's curvature F and
the prior's Λ, the rows have determined tr((F + Λ)⁻¹·F) numbers, and have shrunk the volume of
plausible values by the root of det(I + Λ⁻¹·F) (MacKay, Bayesian interpolation, 1992).
"""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Floats
from . import settings
from .request import Request
from .trials import TINY, Score, Trial


@dataclass(frozen=True)
class Tuning:
    count: float  # how many numbers the rows determined
    occam: float  # -2 log of the share of the prior that they left plausible

    @classmethod
    def by_laplace(cls, information: Floats, stiffness: Floats) -> "Tuning":
        root, prior = np.linalg.cholesky(information + stiffness), np.linalg.cholesky(stiffness)
        count = len(root) - np.trace(np.linalg.solve(information + stiffness, stiffness))
        return cls(
            max(float(count), 0), 2 * float(np.log(root.diagonal() / prior.diagonal()).sum())
        )

    @classmethod
    def by_count(cls, count: float, rows: int) -> "Tuning":
        """Where there is no curvature or no prior, this is Schwarz's criterion."""
        return cls(count, count * float(np.log(rows)))


def price_of(count: float, score: Score) -> float:
    """It grows without bound as the tuned numbers use up the rows (Hurvich and Tsai, Biometrika 76,
    1989)."""
    return settings.PRICE * count * score.size / max(score.size - count - 1, 1)


def merit(score: Score, tuning: Tuning, choices: float, request: Request) -> float:
    price, share = price_of(tuning.count, score), settings.EVIDENCE_SHARE[request.criterion]
    if request.labels and share < 1:
        # A label holds only a few bits, so halving an error that is already small proves little: a
        # rich kernel can shrink each class to a point. The price is therefore paid in the error
        # itself, as in Mallows's rule with the labels' own variance for the noise.
        error = score.error.mean() + (price + choices) / score.freedom
        return score.size * float(np.log(error + TINY))
    held_out, evidence = score.height(True) + price, score.height(False) + tuning.occam
    # The likelihood knows nothing of the user's sets, and has less say where their rows are alike.
    share /= score.design_effect**0.5
    return float(choices + (1 - share) * held_out + (share * evidence if share else 0))


def optimism(trial: Trial) -> float:
    """The factor by which tuning, and picking it from its rivals, has made the trial's held-out
    residuals too small. Only the pick was made by those residuals, in which a set may count as one
    row."""
    price, score = price_of(trial.tuned, trial.score) + trial.choices, trial.score
    picked = 2 * np.log(trial.rivals + 1) * score.design_effect
    return float(np.exp(price / score.size / 2) * np.sqrt(1 + picked / score.size))
