"""The part of the prior that random features cannot express, from a jackknife over the waves.

Each pair of waves is an independent draw from the prior. So the error at x with which ridge
regression on the other waves predicts it, from the training rows, is a draw of the model's own
error. For P = (G + αI)⁻¹ and the pair's block B of P, that error is B⁻¹·(P·φ(x)) in the pair's two
rows. The posterior on the features already counts α·P·φ(x) of it, which leaves B⁻² - α²I.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._runtime.memory import row_slices
from .._runtime.types import Floats, Indices


@dataclass(frozen=True, eq=False)
class MissedPrior:
    solve: Callable[[Floats], Floats]  # multiplies by P
    pairs: Indices  # pairs × 2: their places among the features
    roots: Floats  # pairs × 2 × 2: each R has RᵀR = B⁻² - α²I
    total: float  # its weighted sum over the training rows

    @classmethod
    def of(
        cls, solve: Callable[[Floats], Floats], size: int, pairs: Indices, alpha: float
    ) -> "MissedPrior":
        blocks, squares = np.empty((2, len(pairs), 2, 2))
        for span in row_slices(len(pairs), 8 * size):
            own = pairs[span]
            columns = solve(1.0 * (np.arange(size)[:, None] == own.ravel())).reshape(size, -1, 2)
            blocks[span] = columns[own, np.arange(len(own))[:, None]]
            squares[span] = np.einsum("fpi,fpj->pij", columns, columns)
        values, vectors = np.linalg.eigh(blocks)
        # Least squares has no inverse along features that the rows leave at zero.
        excess = np.maximum(np.where(values > 0, values, np.inf) ** -2.0 - alpha**2, 0)
        roots = np.sqrt(excess)[:, :, None] * vectors.transpose(0, 2, 1)
        # Over the rows, Σ w·P·φ·φᵀ·P = P·G·P = P - α·P².
        total = np.einsum("pki,pij,pkj->", roots, blocks - alpha * squares, roots)
        return cls(solve, pairs, roots, float(total))

    def columns(self, centred: Floats) -> Floats:
        """From centred features to columns whose inner products are the missed covariances."""
        errors: Floats = np.einsum("pij,pjq->piq", self.roots, self.solve(centred)[self.pairs])
        return errors.reshape(-1, centred.shape[1])
