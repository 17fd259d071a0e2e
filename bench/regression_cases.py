"""One small case of each benchmark, written for the public interface of every release.

As a program, it reads the name of a case from each line of its input, and answers with a line of
JSON that holds the best time of one turn and a sample of the case's predictions.
"""

import json
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

import kernridge
from harness import best_of_turn
from kernridge import SVR, KernelPCA, KernelRidge, KernelRidgeCV, NystroemRidge, RandomFeatureRidge
from workloads import Workload, workload

# The work to time, and a function that gives its answer afterwards.
Case = tuple[Callable[[], Any], Callable[[], Any]]


def _fit(model: Any, data: Workload, X: Any = None, y: Any = None) -> Case:
    answer = model.transform if isinstance(model, KernelPCA) else model.predict
    work = partial(model.fit, data.X if X is None else X, data.y if y is None else y)
    return work, partial(answer, data.X_test[:200])


def _predict(model: Any, data: Workload, count: int) -> Case:
    rows = np.resize(data.X_test, (count, data.X.shape[1]))
    model.fit(data.X, data.y)
    return partial(model.predict, rows), partial(model.predict, data.X_test[:200])


def _exact(name: str, rows: int, predicted: int = 0, **changes: Any) -> Case:
    data = workload(name, rows)
    model = KernelRidge(**data.arguments | changes)
    return _predict(model, data, predicted) if predicted else _fit(model, data)


def _wide(**arguments: Any) -> Case:
    X = np.random.default_rng(0).normal(size=(3200, 500))
    data = Workload("", X[:3000], np.sin(X[:3000, 0]), X[3000:], np.sin(X[3000:, 0]), 1)
    return _fit(KernelRidge(**arguments), data)


def _many_targets(model: Any, rows: int) -> Case:
    data, rng = workload("kin40k", rows), np.random.default_rng(0)
    y = np.sin(data.X @ rng.normal(size=(data.X.shape[1], 200)) / 3)
    return _fit(model, data, y=y + 0.1 * rng.normal(size=y.shape))


def _streaming(kind: type, rows: int, form: str = "array", **arguments: Any) -> Case:
    data = workload("flights", rows)
    model = kind(random_state=0, **arguments)
    if form == "dask":
        import dask.array

        X, y = (dask.array.from_array(a, (rows // 4, *a.shape[1:])) for a in (data.X, data.y))
        return _fit(model, data, X, y)
    return _fit(model, data, data.X.astype(np.float32) if form == "float32" else None)


def _kin40k(model: Any, rows: int, predicted: int = 0) -> Case:
    data = workload("kin40k", rows)
    return _predict(model, data, predicted) if predicted else _fit(model, data)


_FLIGHTS = {"alpha": 0.01, "gamma": 0.03}
_GRID = {"alphas": np.logspace(-6, 1, 8), "kernel": "rbf", "gammas": np.logspace(-3, 1, 9)}
_PER_TARGET = {"alphas": np.logspace(-4, 2, 20), "kernel": "rbf", "gammas": 0.15}
CASES: dict[str, Callable[[], Case]] = {
    "fit, kin40k, 100 rows": lambda: _exact("kin40k", 100),
    "fit, kin40k, 1,000 rows": lambda: _exact("kin40k", 1000),
    "fit, kin40k, 4,000 rows": lambda: _exact("kin40k", 4000),
    "Cholesky, kin40k, 4,000 rows": lambda: _exact("kin40k", 4000, solver="cholesky"),
    "fit, protein, 8,000 rows": lambda: _exact("protein", 8000),
    "fit, flights, 10,000 rows": lambda: _exact("flights", 10_000),
    "predict 1 from 1,000": lambda: _exact("kin40k", 1000, 1),
    "predict 10,000 from 4,000": lambda: _exact("kin40k", 4000, 10_000),
    "predict 300,000 from 1,000": lambda: _exact("kin40k", 1000, 300_000),
    "500 features": lambda: _wide(kernel="rbf", alpha=0.01),
    "linear, 500 features": lambda: _wide(kernel="linear"),
    "200 targets": lambda: _many_targets(KernelRidge(0.01, kernel="rbf", gamma=0.15), 3000),
    "poly": lambda: _exact("kin40k", 3000, kernel="poly", alpha=1),
    "sigmoid": lambda: _exact("kin40k", 2000, kernel="sigmoid", alpha=1),
    "matern32": lambda: _exact("kin40k", 3000, kernel="matern32", alpha=1),
    "tuning on a grid": lambda: _kin40k(KernelRidgeCV(**_GRID), 600),
    "default search": lambda: _kin40k(KernelRidgeCV(), 400),
    "tuning 200 targets": lambda: _many_targets(
        KernelRidgeCV(alpha_per_target=True, **_PER_TARGET), 800
    ),
    "Nyström": lambda: _streaming(NystroemRidge, 20_000, n_centers=1000, **_FLIGHTS),
    "random features": lambda: _streaming(RandomFeatureRidge, 20_000, **_FLIGHTS),
    "Nyström, 300,000 flights on 2,000 given centres": lambda: _streaming(
        NystroemRidge, 300_000, centers=workload("flights", 300_000).X[:2000], **_FLIGHTS
    ),
    "Nyström, median width": lambda: _streaming(NystroemRidge, 10_000, gamma="median"),
    "Nyström, float32 rows by cg": lambda: _streaming(
        NystroemRidge, 100_000, "float32", n_centers=300, solver="cg", **_FLIGHTS
    ),
    "Nyström on Dask's threads": lambda: _streaming(
        NystroemRidge, 40_000, "dask", n_centers=500, **_FLIGHTS
    ),
    "kernel PCA": lambda: _kin40k(KernelPCA(8, kernel="rbf", gamma=0.15), 6000),
    "SVR": lambda: _kin40k(SVR(gamma=0.15, C=10), 3000),
    "SVR, predict 10,000": lambda: _kin40k(SVR(gamma=0.15, C=10), 3000, 10_000),
}


if __name__ == "__main__":
    prepared = lru_cache(maxsize=1)(lambda name: CASES[name]())
    print(json.dumps({"version": kernridge.__version__, "file": kernridge.__file__}), flush=True)
    for line in sys.stdin:
        work, answer = prepared(json.loads(line))
        seconds = best_of_turn(work, runs=2)
        print(
            json.dumps({"seconds": seconds, "answer": answer().ravel()[:200].tolist()}), flush=True
        )
