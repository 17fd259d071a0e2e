"""A number for each level of a category, so that levels which act alike lie close together.

`Categorical` alone holds all levels equally far apart, which wastes rows on grades such as those of
a diamond. The number is the level's mean effect in a model that has been tuned without it.
"""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Floats
from .trials import Trial
from .tuner import Tuner

_MOST_LEVELS, _PROBED_ROWS = 200, 32
# Scores are used if they are at least this much signal for a typical row. The rest is the noise of
# the level's own rows, which would leak into their held-out errors.
_LEAST_RELIABILITY = 0.6
# A level's mean flatters a score less than a length scale does, since it is not chosen to.
_PRICE_OF_A_LEVEL = 0.5


@dataclass(frozen=True)
class LevelScores:
    category: int  # its coordinate
    codes: Floats
    scores: Floats  # with a mean of zero and a spread of one over the rows
    learnt: float


def level_scores(tuner: Tuner, trial: Trial, categories: list[int]) -> list[LevelScores]:
    X, found = tuner.scorer.rows.X, []
    probed = X[np.random.default_rng(0).permutation(len(X))[:_PROBED_ROWS]]
    levels = {j: np.unique(X[X[:, j] >= 0, j], return_counts=True) for j in categories}
    levels = {j: pair for j, pair in levels.items() if len(pair[0]) > 2}
    predict = tuner.scorer.predictor(trial.kernel, float(trial.alphas[0])) if levels else None
    if predict is None:
        return []
    for category, (codes, counts) in levels.items():
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        codes, counts = codes[common], counts[common]
        rows = np.tile(probed, (len(codes), 1))
        rows[:, category] = codes.repeat(len(probed))
        effects = predict(rows).reshape(len(codes), len(probed), -1).mean(axis=1)
        effects -= np.average(effects, axis=0, weights=counts)
        # Several targets share the direction in which their effects vary most.
        scores = effects @ np.linalg.svd(effects, full_matrices=False)[2][0]
        variance = float(np.average(scores**2, weights=counts))
        reliability = counts * variance / (counts * variance + trial.score.error.mean() + 1e-300)
        if np.average(reliability, weights=counts) >= _LEAST_RELIABILITY:
            learnt = _PRICE_OF_A_LEVEL * float(reliability.sum() - reliability.max())
            found.append(LevelScores(category, codes, scores / np.sqrt(variance), learnt))
    return found
