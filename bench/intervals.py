"""Whether KernelRidgeCV's intervals hold, how sharp they are, and what they cost."""

import logging
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import TimeSeriesSplit, train_test_split

from default_model import default_fit
from harness import measure, rmse
from kernridge import KernelRidgeCV
from report import duration, save, size, table, times, wanted
from tables import TWELVE, Split, at_hand, data_file, one_hot, split
from workloads import Floats

LEVELS, SPLITS, SEEDS = (0.5, 0.8, 0.95), 3, 100
Ends = tuple[Floats, Floats]


def inside(ends: Ends, y: Floats) -> Any:
    return (ends[0] <= y) & (y <= ends[1])


def interval_score(ends: Ends, y: Floats) -> float:
    """At 95%: the width, plus 40 times the distance by which an observation falls outside."""
    return float(np.mean(ends[1] - ends[0] + 40 * np.abs(y - np.clip(y, *ends))))


def by_fifth(values: Any, predictions: Floats) -> Floats:
    return np.array([part.mean() for part in np.array_split(values[np.argsort(predictions)], 5)])


def quantile_boosting(data: Split) -> Ends:
    from mapie.regression import ConformalizedQuantileRegressor

    logging.disable(logging.INFO)  # it reports each time that its quantiles cross
    X, X_test = one_hot(data)
    X, X_held, y, y_held = train_test_split(X, data.y, test_size=0.25, random_state=0)
    boosting = HistGradientBoostingRegressor(loss="quantile", random_state=0)
    peer = ConformalizedQuantileRegressor(boosting, 0.95).fit(X, y).conformalize(X_held, y_held)
    return tuple(np.sort(peer.predict_interval(X_test)[1][:, :, 0]).T)


def _simulated(rows: int, noise: float, seed: int) -> tuple[float, float]:
    """The coverage on one of three functions, and the first interval's time over the fit's."""
    rng = np.random.default_rng(seed)
    U, N = rng.random((rows + 300, 3)), rng.normal(size=(rows + 300, 3))
    X, y = [
        (U, np.sin(3 * U[:, 0])),
        (N, np.sin(2 * N[:, 0]) + N[:, 2] / 2),
        (U[:, :2], np.sin(5 * U[:, 0]) * np.cos(3 * U[:, 1]) + U[:, 1] ** 2),
    ][seed % 3]
    y = y + noise * rng.normal(size=len(y))
    start = time.perf_counter()
    model = KernelRidgeCV().fit(X[:rows], y[:rows])
    fitted = time.perf_counter()
    share = inside(model.predict_interval(X[rows:]), y[rows:]).mean()
    return share, (time.perf_counter() - fitted) / (fitted - start)


def _few_rows() -> Iterator[list[str]]:
    for rows in 15, 30, 100:
        # So small a search keeps only one core busy.
        runs = [
            np.array(Parallel(-1)(delayed(_simulated)(rows, noise, s) for s in range(SEEDS)))
            for noise in (0.3, 0)
        ]
        cost = np.median(np.vstack(runs)[:, 1])
        yield [str(rows), *(f"{run[:, 0].mean():.1%}" for run in runs), times(cost)]


def _on_split(data: Split) -> Floats:
    fit = default_fit(data)
    model, y = fit.value, data.y_test
    first = measure(partial(model.predict_interval, data.X_test))
    shares = [inside(model.predict_interval(data.X_test, level), y).mean() for level in LEVELS]
    peer = interval_score(quantile_boosting(data), y)
    fifths = by_fifth(inside(first.value, y), model.predict(data.X_test))
    score = interval_score(first.value, y)
    return np.hstack([shares, fifths, score, peer, first.megabytes])


def _real_tables() -> Iterator[list[str]]:
    ratios = []
    for name in at_hand(*TWELVE):
        means = np.mean([_on_split(split(name, seed, 1000)) for seed in range(SPLITS)], axis=0)
        shares, fifths, (score, peer, megabytes) = np.split(means, [3, 8])
        ratios.append(score / peer)
        coverage = [f"{share:.1%}" for share in (*shares, fifths.min())]
        yield [name, *coverage, f"{ratios[-1]:.2f}", size(megabytes)]
    yield ["geometric mean", *[""] * 4, f"**{gmean(ratios):.2f}**", ""]


def _forecast() -> Iterator[list[str]]:
    if not data_file("co2.csv").exists():
        return
    record = pd.read_csv(data_file("co2.csv"), parse_dates=["month"])
    X, y = record[["month"]], record.co2.to_numpy()
    for label, cv in ("default", None), ("`cv=TimeSeriesSplit()`", TimeSeriesSplit()):
        model = KernelRidgeCV(cv=cv).fit(X[:-60], y[:-60])
        first = measure(partial(model.predict_interval, X[-60:]))
        error, width = rmse(model.predict(X[-60:]), y[-60:]), np.diff(first.value, axis=0).mean()
        share = inside(first.value, y[-60:]).mean()
        yield [label, f"{error:.2f}", f"{share:.0%}", f"{width:.1f}", duration(first.seconds)]


def draw_diamonds(predictions: Floats, y: Floats, intervals: dict[str, Ends]) -> Figure:
    figure = Figure((9, 3.9), layout="constrained")
    runs = np.array_split(np.argsort(predictions), 25)
    fifths = [np.median(part) for part in np.array_split(np.sort(predictions), 5)]
    for ax, (title, ends) in zip(
        figure.subplots(1, 2, sharey=True), intervals.items(), strict=True
    ):
        held = inside(ends, y)
        band = [[np.median(values[run]) for run in runs] for values in (predictions, *ends)]
        x, lower, upper = np.array(band)
        ax.fill_between(x, lower - x, upper - x, alpha=0.25, lw=0, label="typical 95% interval")
        for rows, colour, label in (held, "0.45", "inside"), (~held, "C3", "outside"):
            errors = (y - predictions)[rows]
            ax.scatter(predictions[rows], errors, 4, colour, lw=0, label=f"{label} its interval")
        for place, share in zip(fifths, by_fifth(held, predictions), strict=True):
            ax.text(place, 0.94, f"{share:.0%}", ha="center", transform=ax.get_xaxis_transform())
        ax.set(title=title, xlabel="predicted price ($)", xscale="log", ylim=(-6000, 7000))
        ax.set_xticks([500, 1000, 2000, 5000, 10_000], ["500", "1,000", "2,000", "5,000", "10,000"])
        ax.set_xlim(x[0] * 0.8, x[-1] * 1.15)
    figure.axes[0].set_ylabel("price less prediction ($)")
    figure.axes[1].legend(loc="lower left", markerscale=3, frameon=False)
    return figure


def main() -> None:
    header = ["training rows", "with noise", "without noise", "first interval, over the fit"]
    table("few rows", header, _few_rows())
    header = ["", *(f"{level:.0%} covers" for level in LEVELS), "95%, in the worst fifth"]
    header += ["score over MAPIE's", "memory"]
    table("intervals", header, _real_tables())
    header = ["", "RMSE, ppm", "95% covers", "mean width, ppm", "first interval"]
    table("forecast intervals", header, _forecast())
    if wanted("diamonds"):
        data = split("diamonds", 0, 1000)
        model = default_fit(data).value
        intervals = {
            "Gaussian, from KernelRidge": model.best_estimator_.predict_interval(data.X_test),
            "Calibrated, from KernelRidgeCV": model.predict_interval(data.X_test),
        }
        save(draw_diamonds(model.predict(data.X_test), data.y_test, intervals), "diamonds")
