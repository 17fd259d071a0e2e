"""KernelRidgeCV() on raw tables, beside default boosting."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tables
from harness import Result, agreement, measure, rmse
from kernridge import KernelRidgeCV
from report import SELECTION, duration, size, table
from workloads import Floats

_ON_THE_PREVIOUS_RELEASE = """
import sys, time, numpy as np, kernridge
data, start = dict(np.load(sys.argv[1])), time.perf_counter()
model = kernridge.KernelRidgeCV().fit(data["X"], data["y"])
print(time.perf_counter() - start)
np.save(sys.argv[2], [model.predict(data["X_test"]), *model.predict_interval(data["X_test"])])
"""
_HEADER = ["table", "rows × columns", "RMSE", "over CatBoost", "over HistGradientBoosting"]
_HEADER += ["time, memory", "CatBoost's time", '`"quick"`: over CatBoost, time', "0.1.0: the same"]
# The previous release takes minutes on each of the other large tables.
_LARGE_ON_THE_PREVIOUS_RELEASE = "flights"


@cache
def default_fit(data: tables.Split) -> Result:
    """The suite on intervals shares these."""
    return measure(partial(KernelRidgeCV().fit, data.X, data.y))


@cache
def previous_release(data: tables.Split) -> tuple[Floats, float]:
    """Its predictions and the ends of its intervals, on one-hot columns; and its fit's time."""
    if SELECTION.previous is None:
        return np.full((3, len(data.y_test)), np.nan), np.nan
    X, X_test = tables.one_hot(data)
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given.npz"), Path(folder, "found.npy")
        np.savez(given, X=X, y=data.y, X_test=X_test)
        seconds = subprocess.check_output(
            [sys.executable, "-c", _ON_THE_PREVIOUS_RELEASE, given, found],
            env=os.environ | {"PYTHONPATH": str(SELECTION.previous.resolve())},
        )
        return np.load(found), float(seconds)


def _one_split(data: tables.Split, with_previous: bool) -> list[list[float]]:
    """For each contender, its test error and its time."""
    quick = measure(partial(KernelRidgeCV(effort="quick").fit, data.X, data.y))
    runs = [(run.value.predict(data.X_test), run.seconds) for run in (default_fit(data), quick)]
    for peer in tables.catboost, tables.histogram_boosting:
        run = measure(partial(peer, data))
        runs.append((run.value, run.seconds))
    answers, seconds = previous_release(data) if with_previous else ([np.nan], np.nan)
    return [[rmse(found, data.y_test), time] for found, time in [*runs, (answers[0], seconds)]]


def _cell(ratio: float, seconds: float) -> str:
    return "not run" if np.isnan(ratio) else f"{ratio:.3f}, {duration(seconds)}"


def _rows(names: Sequence[str], rows: int, splits: int) -> Iterator[list[str]]:
    ratios, every_time = [], []
    for name in tables.at_hand(*names):
        each = [tables.split(name, seed, rows) for seed in range(splits)]
        with_previous = name in (tables.TWELVE if splits > 1 else [_LARGE_ON_THE_PREVIOUS_RELEASE])
        errors, seconds = np.mean([_one_split(data, with_previous) for data in each], axis=0).T
        ours, quick, catboost, histogram, previous = errors
        agreement(max(ours / catboost, 1), 1, 0.25)
        ratios.append([ours / catboost, ours / histogram, quick / catboost, previous / catboost])
        every_time.append(seconds)
        yield [
            name,
            "{:,} × {}".format(*each[0].X.shape),
            f"{ours:.4g}",
            *(f"{ratio:.3f}" for ratio in ratios[-1][:2]),
            f"{duration(seconds[0])}, {size(max(default_fit(data).megabytes for data in each))}",
            duration(seconds[2]),
            _cell(ratios[-1][2], seconds[1]),
            _cell(ratios[-1][3], seconds[4]),
        ]
    means, seconds = (np.exp(np.log(values).mean(axis=0)) for values in (ratios, every_time))
    cells = [f"**{means[0]:.3f}**", f"**{means[1]:.3f}**", *map(duration, seconds[[0, 2]])]
    yield [
        "geometric mean",
        "",
        "",
        *cells,
        _cell(means[2], seconds[1]),
        _cell(means[3], seconds[4]),
    ]


def _task(name: str, X: Any, y: Floats, X_test: Any, y_test: Floats, metric: str) -> list[str]:
    run = measure(partial(KernelRidgeCV().fit, X, y))
    predicted = run.value.predict(X_test)
    agreement(rmse(predicted, y_test), 0, rmse(y.mean(), y_test))
    error = np.abs(predicted - y_test).mean() if metric == "MAE" else rmse(predicted, y_test)
    return [name, f"{metric} {error:.3g}", duration(run.seconds), size(run.megabytes)]


def _special() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    for rows, columns in (100, 10), (1000, 300):
        X = rng.normal(size=(rows + 1000, columns))
        y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=len(X))
        name = f"3 of {columns} columns matter, noise 0.1, {rows:,} rows"
        yield _task(name, X[:rows], y[:rows], X[rows:], y[rows:], "RMSE")
    for rows in (1000, 3000) if tables.at_hand("qm7") else ():
        data = tables.split("qm7", 0, rows)
        yield _task(f"QM7 in kcal/mol, {rows:,} rows", *vars(data).values(), "MAE")
    if (path := tables.data_file("co2.csv")).exists():
        months = pd.read_csv(path, parse_dates=["month"])
        X, y = months[["month"]], months.co2.to_numpy()
        yield _task("CO₂ in ppm, last 60 months", X[:-60], y[:-60], X[-60:], y[-60:], "RMSE")


def main() -> None:
    table("twelve tables", _HEADER, _rows(tables.TWELVE, 1000, 3))
    table("mixed tables", _HEADER, _rows(tables.MIXED, 1000, 3))
    table("large tables", _HEADER, _rows(tables.LARGE, 10_000, 1))
    table("special tables", ["task", "test error", "time", "memory"], _special())
