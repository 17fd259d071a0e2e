"""Kernel models of the Hougen-Watson reaction rate, as parity plots.

The rate law and its fitted constants follow Example 6.23 of Zavala's Statistics for Chemical
Engineers. Three fixed widths all fit the training rows well; leaving rows out tells them apart.
"""

import argparse
import csv

import matplotlib.pyplot as plt
import numpy as np

from kernridge import KernelRidge, KernelRidgeCV

COLUMNS = ["x1", "x2", "x3", "rate"]
THETA, NOISE = (1.2526, 0.0628, 0.0400, 0.1124, 1.1914), 0.19


def simulate(rows: int = 13) -> np.ndarray:
    rng = np.random.default_rng(0)
    x1, x2, x3 = rng.uniform([100, 80, 10], [470, 300, 120], (rows, 3)).T
    rate = (THETA[0] * x2 - x3 / THETA[4]) / (1 + THETA[1] * x1 + THETA[2] * x2 + THETA[3] * x3)
    return np.column_stack([x1, x2, x3, rate + NOISE * rng.normal(size=rows)])


def read(path: str) -> np.ndarray:
    import pandas as pd  # only a file needs it

    # Read as text and without a header, so that pandas guesses nothing but the separator.
    cells = pd.read_csv(
        path,
        sep=None,
        engine="python",
        header=None,
        dtype=str,
        na_filter=False,
        encoding="utf-8-sig",
    )
    cells = cells.fillna("").map(str.strip)
    header, rows = list(cells.iloc[0].str.lower()), cells.iloc[1:]
    if any(header.count(name) != 1 for name in COLUMNS):
        raise ValueError(
            f"its first line must name the columns {', '.join(COLUMNS)} once each, between commas, "
            f"semicolons or tabs, but it holds {list(cells.iloc[0])}"
        )
    text = rows[(rows != "").any(axis=1)].set_axis(header, axis=1)[COLUMNS]
    table = text.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    for row, column in np.argwhere(~np.isfinite(table))[:1]:
        raise ValueError(
            f"{COLUMNS[column]} is {text.iat[row, column]!r} in row {text.index[row]} below the "
            "header. Write a plain number with a decimal point, such as 1234.5, or delete the row"
        )
    if len(table) < 2:
        raise ValueError("it must have two or more rows of numbers")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", nargs="?", help="a UTF-8 CSV file with x1, x2, x3 and rate; needs pandas"
    )
    parser.add_argument("--output", default="hougen_watson.png")
    arguments = parser.parse_args()
    try:
        table = read(arguments.data) if arguments.data else simulate()
    except (OSError, ValueError, ImportError, csv.Error) as error:
        parser.error(f"cannot read {arguments.data}: {error}")
    X, y = table[:, :3], table[:, 3]

    panels = {}
    for gamma in 0.1, 0.001, 0.0001:
        fitted = KernelRidge(0.01, kernel="rbf", gamma=gamma).fit(X, y).predict(X)
        scored = KernelRidgeCV(0.01, kernel="rbf", gammas=gamma, fit_intercept=False).fit(X, y)
        panels[f"rbf, gamma = {gamma:g}"] = fitted, scored.loo_predictions_
    tuned = KernelRidgeCV().fit(X, y)
    panels["tuned by KernelRidgeCV"] = tuned.predict(X), tuned.loo_predictions_

    figure, axes = plt.subplots(
        1, 4, figsize=(12, 3.5), sharex=True, sharey=True, layout="constrained"
    )
    for ax, (title, (fitted, left_out)) in zip(axes, panels.items(), strict=True):
        training, held_out = np.linalg.norm(y - fitted), np.linalg.norm(y - left_out)
        print(f"{title}: ‖y − ŷ‖ is {training:.4f} in training and {held_out:.2f} left out")
        ax.axline((y.mean(), y.mean()), slope=1, color="0.7", lw=1, zorder=0)
        ax.scatter(y, fitted, label=f"training: {training:.2f}")
        ax.scatter(y, left_out, marker="x", label=f"left out: {held_out:.2f}")
        ax.set(title=title, xlabel="measured rate" if arguments.data else "simulated rate")
        ax.legend(title="‖y − ŷ‖", loc="upper left")
    axes[0].set_ylabel("predicted rate")
    figure.savefig(arguments.output, dpi=110)


if __name__ == "__main__":
    main()
