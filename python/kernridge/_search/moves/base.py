"""The contract of a move, and what it may look at."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...kernels import Kernel
from .. import settings
from ..far_rows import FarRows
from ..objectives.base import Objective
from ..table import Table
from ..trials import Free, Start, Trial


@dataclass(frozen=True, eq=False)
class Scene:
    objective: Objective
    winners: dict[str, Trial]  # of each contest so far
    far: Sequence[FarRows] = ()

    @property
    def table(self) -> Table:
        return self.objective.table

    @property
    def size(self) -> int:
        """How many values of y are scored."""
        return self.objective.count * len(self.table.rows.y[0])

    def enter(self, trial: Trial | None) -> bool:
        """Whether it wins its contest."""
        holder = trial and self.winners.get(trial.contest)
        if trial is None or not trial.merit < (holder.merit if holder else np.inf):
            return False
        self.winners[trial.contest] = trial
        return True

    def ranked(self, *contests: str) -> list[Trial]:
        """The winners of these, or of all."""
        trials = [self.winners[name] for name in contests or self.winners if name in self.winners]
        return sorted(trials, key=lambda trial: trial.merit)

    def best(self, *contests: str) -> Trial | None:
        return next(iter(self.ranked(*contests)), None)

    def start(
        self, kernel: Kernel, noise: float, free: Free = Free.ALL, choices: float = 0
    ) -> Start:
        """With this ratio of noise to signal."""
        return Start(
            kernel, np.array([noise * self.objective.typical_alpha(kernel)]), free, choices
        )

    def after(self, base: Trial, kernel: Kernel, choices: float = 0.0) -> Start:
        """A start for a richer model. A poorer one may have passed through every row, and from an
        alpha near zero no slope leads back to noise."""
        noise = settings.LEAST_NOISE * base.score.error.mean() * self.objective.typical_weight
        alphas = np.maximum(base.alphas, noise / base.score.amplitude)
        return Start(kernel, alphas, Free.ALL, base.choices + choices)


@dataclass(frozen=True)
class Move:
    words: str  # for the progress bar
    # Of the starts that it proposes, the lowest is tuned.
    propose: Callable[[Scene], Iterable[Start]]
    contest: str = ""  # that the result enters, if not that of the trial which it came from
    repeats: int = 1  # at most, while it wins
    by_error: bool = False  # it descends the held-out error, whatever the criterion
