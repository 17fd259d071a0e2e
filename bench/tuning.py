"""KernelRidgeCV against a grid search, a Gaussian process and himalaya."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import kernel_ridge
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.model_selection import GridSearchCV

from harness import agreement, measure, race, rmse
from kernridge import KernelRidgeCV
from report import duration, size, table, times
from workloads import Workload, available, raw, workload

ALPHAS, GAMMAS = np.logspace(-6, 1, 8), np.logspace(-3, 1, 9)


def split(name: str, seed: int, *, standardise: bool) -> Workload:
    total = len(raw(name)[1])
    rows = min(2000, int(0.8 * total))
    return workload(name, rows, min(2000, total - rows), seed, standardise)


def coverage(model: Any, data: Workload) -> float:
    lower, upper = model.predict_interval(data.X_test)
    return float(np.mean((lower <= data.y_test) & (data.y_test <= upper)))


def grid_search() -> Any:
    grid = {"alpha": ALPHAS, "gamma": GAMMAS}
    return GridSearchCV(
        kernel_ridge.KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error"
    )


def gaussian_process(features: int) -> Any:
    return GaussianProcessRegressor(
        ConstantKernel() * Matern(np.ones(features), nu=2.5) + WhiteKernel()
    )


def error_in_units(model: Any, data: Workload) -> float:
    return rmse(model.predict(data.X_test), data.y_test) * data.y_unit


def _speed() -> Iterator[list[str]]:
    from himalaya import kernel_ridge as himalaya

    data, as_given = (split(available("kin40k")[0], 0, standardise=s) for s in (True, False))
    small = workload("kin40k", 1000)
    rng = np.random.default_rng(0)
    X = np.vstack([small.X, small.X_test])
    Y = np.sin(X @ rng.normal(size=(X.shape[1], 200)) / 3)
    Y += rng.normal(size=Y.shape) * np.geomspace(0.01, 1, 200)
    many = Workload(small.name, small.X, Y[:1000], small.X_test, Y[1000:], 1)
    alphas = np.logspace(-4, 2, 20)
    races = {
        "8 alphas × 9 gammas, n = 2,000; `GridSearchCV`": (
            (grid_search(), data),
            (KernelRidgeCV(ALPHAS, kernel="rbf", gammas=GAMMAS), data),
        ),
        "default search, n = 2,000; `GaussianProcessRegressor`": (
            (gaussian_process(data.X.shape[1]), data),
            (KernelRidgeCV(), as_given),
        ),
        "200 targets, 20 alphas, n = 1,000; himalaya": (
            (himalaya.KernelRidgeCV(alphas, kernel="rbf", kernel_params={"gamma": 0.15}), many),
            (KernelRidgeCV(alphas, kernel="rbf", gammas=0.15, alpha_per_target=True), many),
        ),
    }
    for label, pairs in races.items():
        fits = {str(i): partial(model.fit, rows.X, rows.y) for i, (model, rows) in enumerate(pairs)}
        peer, ours = race(fits, 1).values()
        errors = error_in_units(peer.value, pairs[0][1]), error_in_units(ours.value, pairs[1][1])
        agreement(max(errors[1] / errors[0], 1), 1, 0.05)
        cells = [
            f"{duration(r.seconds)}, {size(r.megabytes)}, {e:.4f}"
            for r, e in zip((peer, ours), errors, strict=True)
        ]
        yield [label, *cells, f"**{times(peer.seconds / ours.seconds)}**"]


def _full_size() -> Iterator[list[str]]:
    for name in available("kin40k", "protein"):
        total = len(raw(name)[1])
        data = workload(name, int(0.64 * total), int(0.2 * total))
        run = measure(partial(KernelRidgeCV().fit, data.X, data.y))
        error = rmse(run.value.predict(data.X_test), data.y_test)
        published = {"kin40k": 0.099, "protein": 0.536}.get(name, np.nan)
        cells = duration(run.seconds), size(run.megabytes), f"**{error:.3f}**", str(published)
        yield [f"{name}, {len(data.y):,}", run.value._label, *cells]


def main() -> None:
    with warnings.catch_warnings(action="ignore"):  # the peers warn about their own convergence
        header = ["task; peer", "peer: time, memory, RMSE", "kernridge", "speed-up"]
        table("tuning speed", header, _speed())
    header = ["training rows", "model", "time", "memory", "test RMSE", "published"]
    table("full size", header, _full_size())
