"""NystroemRidge on millions of rows from a memory map."""

import tempfile
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harness import agreement, measure, rmse, status
from kernridge import NystroemRidge
from kernridge._runtime.types import Floats
from report import duration, size, table, times

NOISE, FEATURES, CENTRES = 0.1, 8, 1000


def simulate(rows: int, seed: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, FEATURES))
    return X, np.sin(X[:, :4].sum(axis=1)) + X[:, 4] * X[:, 5] + NOISE * rng.normal(size=rows)


def model(solver: str = "auto") -> NystroemRidge:
    return NystroemRidge(0.01, n_centers=CENTRES, gamma=0.15, solver=solver, random_state=0)


def _with_private_peak(work: Any) -> tuple[Any, float]:
    """Samples anonymous memory, because the resident size also counts the file's cached pages."""
    done, samples = threading.Event(), [status("RssAnon")]

    def watch() -> None:
        while not done.wait(0.02):
            samples.append(status("RssAnon"))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return work(), max(samples) - samples[0]
    finally:
        done.set()
        watcher.join()


def _memory_mapped() -> Iterator[list[str]]:
    X_test, y_test = simulate(20_000, 99)
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(Path(folder) / "X.npy", "w+", np.float32, (10**7, FEATURES))
        y = np.lib.format.open_memmap(Path(folder) / "y.npy", "w+", np.float32, (10**7,))
        for seed, start in enumerate(range(0, 10**7, 10**6)):
            X[start : start + 10**6], y[start : start + 10**6] = simulate(10**6, seed)
        X.flush(), y.flush()
        first = None
        for rows in 10**6, 10**7:
            run = measure(partial(_with_private_peak, partial(model().fit, X[:rows], y[:rows])))
            (fitted, megabytes), first = run.value, first or run.seconds
            error = rmse(fitted.predict(X_test), y_test)
            agreement(error, NOISE, 0.1, NOISE)
            cells = duration(run.seconds), times(run.seconds / first), size(megabytes)
            yield [f"{rows:,}", f"{fitted.solver_}, {fitted.n_iter_} steps", *cells, f"{error:.4f}"]


def main() -> None:
    header = ["memory-mapped rows", "solver", "time", "growth", "working memory", "test RMSE"]
    table("memory map", header, _memory_mapped())
