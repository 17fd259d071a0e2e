"""KernelRidgeCV() on raw tables, beside default boosting."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

import tables
from harness import Result, agreement, measure, rmse
from kernridge import KernelRidgeCV
from report import duration, size, table, times
from workloads import Floats

_HEADER = ["table", "rows × columns", "RMSE", "over CatBoost's", "time, memory"]
_HEADER += ["over CatBoost's", "with the first interval"]


@cache
def default_fit(data: tables.Split) -> Result:
    """The suite on intervals shares these."""
    return measure(partial(KernelRidgeCV().fit, data.X, data.y))


def _one_split(data: tables.Split) -> list[float]:
    """Our error, CatBoost's, our time, our first interval's, CatBoost's time, and our memory."""
    ours, peer = default_fit(data), measure(partial(tables.catboost, data))
    first = measure(partial(ours.value.predict_interval, data.X_test[:1]))
    errors = [rmse(found, data.y_test) for found in (ours.value.predict(data.X_test), peer.value)]
    agreement(max(errors[0] / errors[1], 1), 1, 0.5)
    return [*errors, ours.seconds, first.seconds, peer.seconds, ours.megabytes]


def _ratios(figures: Floats) -> Floats:
    """Of the error, the time, and the time with the first interval."""
    error, peer_error, fit, first, peer_time, _ = figures.T
    return np.array([error / peer_error, fit / peer_time, (fit + first) / peer_time])


def _rows(names: Sequence[str], rows: int, splits: int) -> Iterator[list[str]]:
    every = []
    for name in tables.at_hand(*names):
        each = [tables.split(name, seed, rows) for seed in range(splits)]
        every.append(figures := np.mean([_one_split(data) for data in each], axis=0))
        error, *costs = _ratios(figures)
        cells = "{:,} × {}".format(*each[0].X.shape), f"{figures[0]:.4g}", f"{error:.3f}"
        yield [name, *cells, f"{duration(figures[2])}, {size(figures[-1])}", *map(times, costs)]
    error, *costs = gmean(_ratios(np.array(every)), axis=1)
    seconds = duration(gmean(np.array(every)[:, 2]))
    yield ["geometric mean", "", "", f"**{error:.3f}**", seconds, *map(times, costs)]


def _by_rule() -> Iterator[list[str]]:
    if not (names := tables.by_rule()):
        return
    both = [[_one_split(tables.from_an_end(name, end)) for end in (False, True)] for name in names]
    ratios, aside = gmean(_ratios(np.array(both)), axis=1), np.isin(names, tables.set_aside())
    for label, chosen in ("all", aside | True), ("developed on", ~aside), ("set aside", aside):
        errors, *costs = ratios[:, chosen]
        worst = f"{errors.max():.3f}, {np.array(names)[chosen][errors.argmax()]}"
        cells = f"**{gmean(errors):.3f}**", f"{np.median(errors):.3f}", worst
        yield [f"{label}: {chosen.sum()}", *cells, *map(times, gmean(costs, axis=1))]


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
    header = ["tables", "RMSE over CatBoost's", "in the median", "at worst", "time over CatBoost's"]
    table("tables by rule", [*header, _HEADER[-1]], _by_rule())
    table("twelve tables", _HEADER, _rows(tables.TWELVE, 1000, 3))
    table("mixed tables", _HEADER, _rows(tables.MIXED, 1000, 3))
    table("large tables", _HEADER, _rows(tables.LARGE, 10_000, 1))
    table("special tables", ["task", "test error", "time", "memory"], _special())
