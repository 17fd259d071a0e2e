"""One cold fit for the suite `structure`, as a script, so that any release can run it.

It prints its time, its memory, its solver and a few predictions as JSON.
"""

import json
import sys
from functools import partial

import numpy as np

import kernridge
from fast_product import clustered
from harness import measure
from kernridge.kernels import Matern

NOISE, ALPHA = 0.1, 0.01


def stations(rows: int) -> tuple[np.ndarray, np.ndarray, Matern]:
    """Sites by days, with 0.3 sites for each day and a tenth of the readings missing."""
    rng, days = np.random.default_rng(0), round((rows / 0.3) ** 0.5)
    sites = rng.uniform(0, 100, (round(0.3 * days), 2))
    X = np.c_[sites.repeat(days, axis=0), np.tile(np.arange(days), len(sites))]
    X = X[rng.random(len(X)) > 0.1]
    kernel = Matern(20.0, nu=1.5, columns=[0, 1]) * Matern(10.0, nu=1.5, columns=[2])
    return X, np.sin(X[:, 0] / 20) * np.cos(X[:, 2] / 30), kernel


def clusters(rows: int) -> tuple[np.ndarray, np.ndarray, Matern]:
    X = clustered(rows, 2, 1)
    return X, np.sin(X[:, 0] / 0.03) * np.cos(20 * X[:, 1]), Matern(0.03, nu=1.5)


if __name__ == "__main__":
    X, y, kernel = {"stations": stations, "clusters": clusters}[sys.argv[1]](int(sys.argv[2]))
    y += NOISE * np.random.default_rng(2).normal(size=len(y))
    model = kernridge.KernelRidge(ALPHA, kernel=kernel, fit_intercept=True)
    run = measure(partial(model.fit, X, y))
    answer, rows = model.predict(X[:: len(X) // 16]), np.s_[:: len(X) // 16]
    residual = answer + ALPHA * model.dual_coef_[rows] - y[rows]
    found = {
        "file": kernridge.__file__,
        "seconds": run.seconds,
        "megabytes": run.megabytes,
        "solver": f"{model.solver_}, {model.n_iter_} steps",
        "answer": (answer / y.std()).tolist(),
        "residual": np.abs(residual).max() / y.std(),
    }
    print(json.dumps(found))
