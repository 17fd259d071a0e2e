"""KernelRidge against scikit-learn and hand-written SciPy."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.linalg.lapack import dpotrf
from sklearn import kernel_ridge
from sklearn.gaussian_process.kernels import Matern

from harness import Result, agreement, measure, race
from kernridge import KernelRidge
from kernridge._runtime.loader import core
from labels import FASHION, fashion
from peers import SciPyRidge, rbf_in_place
from report import duration, save, size, table, times
from rough import SCALING, simulated_fit
from workloads import Floats, available, workload


def _cells(results: dict[str, Result]) -> list[str]:
    peer = results["scikit-learn"].seconds
    return [
        f"{duration(r.seconds)}, {size(r.megabytes)}"
        + ("" if name == "scikit-learn" else f", **{times(peer / r.seconds)}**")
        for name, r in results.items()
    ]


def _plot(curves: dict[int, dict[str, Result]]) -> None:
    figure = Figure(figsize=(8, 3.7), layout="constrained")
    time_axes, memory_axes = figure.subplots(1, 2)
    rows = [count for count in curves if count >= 1000]
    for name, colour in {"scikit-learn": "C1", "SciPy": "C7", "auto": "C0"}.items():
        style = {"color": colour, "marker": "o", "label": "kernridge" if name == "auto" else name}
        time_axes.loglog(rows, [curves[count][name].seconds for count in rows], **style)
        memory_axes.loglog(rows, [max(1, curves[count][name].megabytes) for count in rows], **style)
    for columns, (_, counts) in SCALING.items():
        runs = [simulated_fit(columns, count)[0] for count in counts]
        label = f"kernridge, Matérn on {'a line' if columns == 1 else 'a map'}"
        style = {"color": f"C{1 + columns}", "marker": "s", "label": label}
        time_axes.loglog(counts, [run.seconds for run in runs], **style)
        memory_axes.loglog(counts, [max(1, run.megabytes) for run in runs], **style)
    for axes, label in (time_axes, "time of an exact fit (s)"), (memory_axes, "peak memory (MB)"):
        axes.set(xlabel="training rows", ylabel=label)
        axes.grid(alpha=0.3)
    figure.legend(*time_axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    save(figure, "scaling")


def _fit_and_predict() -> Iterator[list[str]]:
    curves = {}
    for rows in 100, 1000, 4000, 10_000:
        data = workload("kin40k", rows, 10_000)
        models = {
            "scikit-learn": kernel_ridge.KernelRidge(**data.arguments),
            "SciPy": SciPyRidge(**data.arguments),
            "cholesky": KernelRidge(solver="cholesky", **data.arguments),
            "auto": KernelRidge(**data.arguments),
        }
        fits = curves[rows] = race({n: partial(m.fit, data.X, data.y) for n, m in models.items()})
        expected = models["SciPy"].predict(data.X_test)
        error = max(
            agreement(m.predict(data.X_test), expected, 1e-9) for m in list(models.values())[2:]
        )
        yield [f"{data.name}: fit, n = {rows:,}", *_cells(fits), f"{error:.0e}"]
        if count := {1000: 1, 10_000: 10_000}.get(rows):
            runs = race({n: partial(m.predict, data.X_test[:count]) for n, m in models.items()})
            error = agreement(runs["auto"].value, expected[:count], 1e-9)
            yield [f"predict {count:,} from n = {rows:,}", *_cells(runs), f"{error:.0e}"]
    _plot(curves)


def _against_scikit_learn(
    name: str, X: Floats, y: Floats, X_test: Floats, arguments: dict[str, Any]
) -> Iterator[list[str]]:
    models = {
        "scikit-learn": kernel_ridge.KernelRidge(**arguments),
        "auto": KernelRidge(**arguments),
    }
    fits = race({n: partial(m.fit, X, y) for n, m in models.items()}, 1, math.inf)
    runs = race({n: partial(m.predict, X_test) for n, m in models.items()}, 1)
    error = agreement(runs["auto"].value, runs["scikit-learn"].value, 1e-8, float(y.std()))
    yield [f"{name}: fit", *_cells(fits), models["auto"].solver_, f"{error:.0e}"]
    yield [f"predict {len(X_test):,}", *_cells(runs), "", ""]


def _other_workloads(rows: int = 10_000) -> Iterator[list[str]]:
    for name in available("protein", "flights"):
        data = workload(name, rows, rows)
        yield from _against_scikit_learn(name, data.X, data.y, data.X_test, data.arguments)


def _wide(rows: int = 10_000) -> Iterator[list[str]]:
    (X, labels), (X_test, _) = fashion("train", rows), fashion("t10k", rows)
    arguments = {"kernel": "rbf", "gamma": 1 / (X.shape[1] * X.var()), "alpha": 0.1}
    y = 2 * np.eye(10)[labels] - 1
    yield from _against_scikit_learn("Fashion-MNIST", X, y, X_test, arguments)


def _factorisation() -> Iterator[list[str]]:
    for rows in 1000, 4000:
        data = workload("kin40k", rows)
        A = rbf_in_place(data.X, data.X, data.arguments["gamma"]) + 0.01 * np.eye(rows)
        contenders = {
            "theirs": partial(dpotrf, A.T, lower=1, clean=0),
            "ours": partial(core.factor_dense, A.T, 0),
        }
        peer, ours = race(contenders).values()
        expected = 2 * np.log(np.diag(peer.value[0])).sum()
        error = agreement(ours.value.log_determinant(), expected, 1e-12, abs(expected))
        yield [
            f"{rows:,}",
            duration(peer.seconds),
            duration(ours.seconds),
            size(ours.megabytes),
            times(peer.seconds / ours.seconds),
            f"{error:.0e}",
        ]


def _other_shapes() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    data = workload("kin40k", 3000, 3000)
    X, y, Z, gamma = data.X, data.y, data.X_test, data.arguments["gamma"]
    wide = rng.normal(size=(6000, 2000))
    cases: dict[str, tuple[Any, Any, Any, dict[str, Any]]] = {
        "1 feature": (X[:, :1].copy(), y, Z[:, :1].copy(), {}),
        "500 features": (wide[:3000, :500].copy(), y, wide[3000:, :500].copy(), {"gamma": None}),
        "2,000 features": (wide[:3000], y, wide[3000:], {"gamma": None}),
        "200 targets": (X, np.sin(X @ rng.normal(size=(X.shape[1], 200))), Z, {}),
        "linear, 500 features": (
            wide[:3000, :500].copy(),
            y,
            wide[3000:, :500].copy(),
            {"kernel": "linear", "alpha": 1},
        ),
    }
    for name in "linear", "poly", "sigmoid", "cosine", "laplacian", "matern12", "matern52":
        cases[name] = (X, y, Z, {"kernel": name, "alpha": 1})
    cases["chi2"] = (np.abs(X), y, np.abs(Z), {"kernel": "chi2", "alpha": 1})
    for name, (train, targets, test, changes) in cases.items():
        arguments = data.arguments | changes
        models = [kernel_ridge.KernelRidge(**arguments), KernelRidge(**arguments)]
        if name.startswith("matern"):
            models[0].set_params(kernel=Matern(1 / gamma, nu=int(name[-2]) / 2))
        # scikit-learn calls an indefinite matrix singular.
        with warnings.catch_warnings(action="ignore"):
            fits = race(
                {str(i): partial(m.fit, train, targets) for i, m in enumerate(models)}, 1, 5
            )
        runs = race({str(i): partial(m.predict, test) for i, m in enumerate(models)}, 1)
        error = agreement(runs["1"].value, runs["0"].value, 1e-7 if name == "sigmoid" else 1e-9)
        cells = [_cells({"scikit-learn": pair["0"], "ours": pair["1"]})[1] for pair in (fits, runs)]
        yield [name, *cells, f"{error:.0e}"]


def _many_rows() -> Iterator[list[str]]:
    data = workload("kin40k", 1000)
    model, peer = KernelRidge(**data.arguments), SciPyRidge(**data.arguments)
    model.fit(data.X, data.y), peer.fit(data.X, data.y)
    for count in 1_000_000, 10_000_000:
        rows = np.tile(data.X_test, (count // len(data.X_test), 1))
        run = measure(partial(model.predict, rows))
        error = agreement(run.value[-2000:], peer.predict(data.X_test), 1e-9)
        yield [
            f"{count:,}",
            duration(run.seconds),
            size(run.megabytes - 8e-6 * count),
            f"{error:.0e}",
        ]


def main() -> None:
    ours = ['`solver="cholesky"`', "default"]
    table("exact", ["", "scikit-learn", "SciPy in place", *ours, "error"], _fit_and_predict())
    header = ["n = 10,000", "scikit-learn", "kernridge", "solver", "error"]
    table("workloads", header, _other_workloads())
    if FASHION.exists():
        table("wide", header, _wide())
    table(
        "factorisation",
        ["n", "`dpotrf`", "kernridge", "memory", "speed-up", "error"],
        _factorisation(),
    )
    table("shapes", ["n = 3,000", "fit", "predict 3,000 rows", "error"], _other_shapes())
    table(
        "many rows", ["rows predicted", "time", "memory beyond the output", "error"], _many_rows()
    )
