"""Kernel ridge as a careful user would write it with SciPy: one matrix, changed in place."""

from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from kernridge._runtime.types import Floats


def rbf_in_place(X: Floats, Z: Floats, gamma: float) -> Floats:
    K = (2 * gamma * X) @ Z.T
    K -= gamma * (X**2).sum(axis=1)[:, None]
    K -= gamma * (Z**2).sum(axis=1)
    return np.exp(K, out=K)


class SciPyRidge:
    def __init__(self, alpha: float, gamma: float, kernel: str = "rbf") -> None:
        self.alpha, self.gamma = alpha, gamma

    def fit(self, X: Floats, y: Floats) -> Self:
        K = rbf_in_place(X, X, self.gamma)
        K.flat[:: len(K) + 1] += self.alpha
        factor = cho_factor(K.T, lower=True, overwrite_a=True, check_finite=False)
        self.X, self.dual = X, cho_solve(factor, y, check_finite=False)
        return self

    def predict(self, X: Floats) -> Floats:
        blocks = np.array_split(X, len(X) // 128 + 1)
        return np.concatenate([rbf_in_place(b, self.X, self.gamma) @ self.dual for b in blocks])
