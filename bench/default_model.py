"""KernelRidgeCV() on raw tables, beside default boosting."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

import tables
from harness import agreement, measure, rmse
from kernridge import KernelRidgeCV
from report import duration, size, table

_HEADER = ["table", "rows × columns", "RMSE", "over CatBoost", "over HistGradientBoosting"]
_HEADER += ["time, memory", "CatBoost's time", '`"quick"`: over CatBoost, time']


def _one_split(data: tables.Split) -> list[float]:
    found = []
    for effort in "default", "quick":
        run = measure(partial(KernelRidgeCV(effort=effort).fit, data.X, data.y))
        found += [rmse(run.value.predict(data.X_test), data.y_test), run.seconds, run.megabytes]
    peer = measure(partial(tables.catboost, data))
    found += [rmse(peer.value, data.y_test), peer.seconds]
    return [*found, rmse(tables.histogram_boosting(data), data.y_test)]


def _rows(names: Sequence[str], rows: int, splits: int) -> Iterator[list[str]]:
    ratios = []
    for name in tables.at_hand(*names):
        each = [tables.split(name, seed, rows) for seed in range(splits)]
        means = np.mean([_one_split(data) for data in each], axis=0)
        ours, seconds, megabytes, quick, quick_seconds, _, catboost, peer_seconds, histogram = means
        agreement(max(ours / catboost, 1), 1, 0.25)
        ratios.append([ours / catboost, ours / histogram, quick / catboost])
        yield [
            name,
            "{:,} × {}".format(*each[0].X.shape),
            f"{ours:.4g}",
            *(f"{ratio:.3f}" for ratio in ratios[-1][:2]),
            f"{duration(seconds)}, {size(megabytes)}",
            duration(peer_seconds),
            f"{quick / catboost:.3f}, {duration(quick_seconds)}",
        ]
    ours, histogram, quick = (f"{ratio:.3f}" for ratio in np.exp(np.log(ratios).mean(axis=0)))
    yield ["geometric mean", "", "", f"**{ours}**", f"**{histogram}**", "", "", quick]


def _task(
    name: str, X: object, y: np.ndarray, X_test: object, y_test: np.ndarray, metric: str
) -> list[str]:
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
