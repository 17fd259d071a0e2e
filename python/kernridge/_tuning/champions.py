"""The best trial so far of each kind of model."""

import numpy as np

from .trials import Trial
from .tuner import Tuner

# A model whose squared error is within this much of the best, as a logarithm, may serve in a sum.
NEAR = 0.25


class Champions(dict[str, Trial]):
    def __init__(self, tuner: Tuner) -> None:
        self.tuner = tuner

    def best(self, *kinds: str) -> Trial | None:
        """Of these kinds, or of all."""
        return self.tuner.best(map(self.get, kinds or self))

    def offer(self, kind: str, trial: Trial | None) -> Trial | None:
        if winner := self.tuner.best([self.get(kind), trial]):
            self[kind] = winner
        return trial

    def rival(self, margin: float = NEAR) -> float:
        """The merit that a descent must come near to be worth its work."""
        best = self.best()
        return self.tuner.merit(best) + margin if best else np.inf
