"""The solvers against each other and the peers, and how far the default one reaches."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from sklearn import kernel_ridge

from harness import Result, agreement, measure, race
from kernridge import KernelRidge
from peers import SciPyRidge
from report import duration, save, size, table, times
from workloads import Workload, available, workload

SETS = ("kin40k", "protein", "flights")
FORCED = ("cholesky", "mixed", "cg")

# Workload, then contender, then rows.
Curves = dict[str, dict[str, dict[int, Result]]]


def _choice(curves: Curves) -> Iterator[list[str]]:
    for name in available(*SETS):
        for rows in 100, 300, 1000, 3000, 10_000:
            data = workload(name, rows)
            models = {s: KernelRidge(solver=s, **data.arguments) for s in (*FORCED, "auto")}
            models["scikit-learn"] = kernel_ridge.KernelRidge(**data.arguments)
            models["SciPy in place"] = SciPyRidge(**data.arguments)  # type: ignore[assignment]
            fits = {label: partial(model.fit, data.X, data.y) for label, model in models.items()}
            runs = race(fits, 5 if rows == 10_000 else 9)
            expected = models["SciPy in place"].predict(data.X_test)
            error = max(
                agreement(models[s].predict(data.X_test), expected, 1e-8) for s in (*FORCED, "auto")
            )
            for label, run in runs.items():
                curves[name][label][rows] = run
            auto = runs["auto"]
            yield [
                f"{name}, {rows:,}",
                *(duration(runs[s].seconds) for s in ("scikit-learn", *FORCED)),
                f"{duration(auto.seconds)} ({auto.value.solver_}), {size(auto.megabytes)}",
                f"**{times(runs['scikit-learn'].seconds / auto.seconds)}**",
                f"{auto.seconds / min(runs[s].seconds for s in FORCED):.2f}",
                f"{error:.0e}",
            ]


def _sampled_residual(model: KernelRidge, data: Workload) -> float:
    """Checks 512 of the equations with numpy, where no peer can solve them all."""
    peer = SciPyRidge(**data.arguments)
    peer.X, peer.dual = data.X, model.dual_coef_
    rows = np.linspace(0, len(data.y) - 1, 512).astype(int)
    return agreement(peer.predict(data.X[rows]) + peer.alpha * peer.dual[rows], data.y[rows], 1e-8)


def _reach(curves: Curves) -> Iterator[list[str]]:
    for name, rows in (
        ("kin40k", 40_000),
        ("protein", 40_000),
        ("flights", 100_000),
        ("flights", 300_000),
    ):
        data = workload(name, rows)
        run = measure(partial(KernelRidge(**data.arguments).fit, data.X, data.y))
        curves[data.name]["auto"][rows] = run
        yield [
            f"{data.name}, {rows:,}",
            f"{run.value.solver_}, {run.value.n_iter_} steps",
            duration(run.seconds),
            times(run.seconds / curves[data.name]["scikit-learn"][10_000].seconds),
            size(run.megabytes),
            f"{_sampled_residual(run.value, data):.0e}",
        ]


def _plot(curves: Curves) -> None:
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    axes = figure.subplots(2, len(curves), sharex=True, sharey="row", squeeze=False)
    styles = {"scikit-learn": "C1", "SciPy in place": "C7", "auto": "C0"}
    for (time_axes, memory_axes), (name, runs) in zip(axes.T, curves.items(), strict=True):
        for label, colour in styles.items():
            rows = [n for n in runs[label] if n >= 1000]
            style = {
                "color": colour,
                "marker": "o",
                "label": "kernridge" if label == "auto" else label,
            }
            time_axes.loglog(rows, [runs[label][n].seconds for n in rows], **style)
            memory_axes.loglog(rows, [max(1, runs[label][n].megabytes) for n in rows], **style)
        time_axes.set_title(name)
        memory_axes.set_xlabel("training rows")
        time_axes.grid(alpha=0.3), memory_axes.grid(alpha=0.3)
    axes[0, 0].set_ylabel("time of an exact fit (s)")
    axes[1, 0].set_ylabel("peak memory (MB)")
    axes[0, 0].legend()
    save(figure, "scaling")


def main() -> None:
    curves: Curves = defaultdict(lambda: defaultdict(dict))
    header = ["workload, n", "scikit-learn", *FORCED, "auto", "speed-up", "auto / best", "error"]
    table("solvers", header, _choice(curves))
    header = [
        "workload, n",
        "solver",
        "time",
        "over scikit-learn's at 10,000",
        "memory",
        "residual",
    ]
    table("reach", header, _reach(curves))
    _plot(curves)
