"""KernelRidge against scikit-learn and hand-written SciPy."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf
from sklearn import kernel_ridge
from sklearn.gaussian_process.kernels import Matern

from harness import Result, agreement, measure, race
from kernridge import KernelRidge
from kernridge._runtime.loader import core
from peers import SciPyRidge, rbf_in_place
from report import duration, size, table, times
from workloads import workload


def _cells(results: dict[str, Result]) -> list[str]:
    peer = results["scikit-learn"].seconds
    return [
        f"{duration(r.seconds)}, {size(r.megabytes)}"
        + ("" if name == "scikit-learn" else f", **{times(peer / r.seconds)}**")
        for name, r in results.items()
    ]


def _fit_and_predict() -> Iterator[list[str]]:
    for rows in 100, 1000, 4000, 10_000:
        data = workload("kin40k", rows, 10_000)
        models = {
            "scikit-learn": kernel_ridge.KernelRidge(**data.arguments),
            "SciPy": SciPyRidge(**data.arguments),
            "cholesky": KernelRidge(solver="cholesky", **data.arguments),
            "auto": KernelRidge(**data.arguments),
        }
        fits = race(
            {n: partial(m.fit, data.X, data.y) for n, m in models.items()}, 3 if rows > 4000 else 5
        )
        expected = models["SciPy"].predict(data.X_test)
        error = max(
            agreement(m.predict(data.X_test), expected, 1e-9) for m in list(models.values())[2:]
        )
        yield [f"{data.name}: fit, n = {rows:,}", *_cells(fits), f"{error:.0e}"]
        if count := {1000: 1, 10_000: 10_000}.get(rows):
            runs = race({n: partial(m.predict, data.X_test[:count]) for n, m in models.items()})
            error = agreement(runs["auto"].value, expected[:count], 1e-9)
            yield [f"predict {count:,} from n = {rows:,}", *_cells(runs), f"{error:.0e}"]


def _factorisation() -> Iterator[list[str]]:
    for rows in 1000, 4000, 10_000:
        data = workload("kin40k", rows)
        A = rbf_in_place(data.X, data.X, data.arguments["gamma"]) + 0.01 * np.eye(rows)
        ours, theirs = [], []
        for _ in range(3 if rows > 4000 else 7):
            copy = A.copy().T
            theirs.append(measure(partial(dpotrf, copy, lower=1, overwrite_a=1, clean=0)).seconds)
            run = measure(partial(core.factor_dense, A.T, 0))
            ours.append(run.seconds)
            expected = 2 * np.log(np.diag(copy)).sum()
            error = agreement(run.value.log_determinant(), expected, 1e-12, abs(expected))
        peer, own = float(np.median(theirs)), float(np.median(ours))
        yield [
            f"{rows:,}",
            duration(peer),
            duration(own),
            size(run.megabytes),
            times(peer / own),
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
    for name in (
        "linear",
        "poly",
        "sigmoid",
        "cosine",
        "laplacian",
        "matern12",
        "matern32",
        "matern52",
    ):
        cases[name] = (X, y, Z, {"kernel": name, "alpha": 1})
    for name in "chi2", "additive_chi2":
        cases[name] = (np.abs(X), y, np.abs(Z), {"kernel": name, "alpha": 1})
    for name, (train, targets, test, changes) in cases.items():
        arguments = data.arguments | changes
        models = [kernel_ridge.KernelRidge(**arguments), KernelRidge(**arguments)]
        if name.startswith("matern"):
            models[0].set_params(kernel=Matern(1 / gamma, nu=int(name[-2]) / 2))
        slow = name in ("sigmoid", "additive_chi2")
        with warnings.catch_warnings(
            action="ignore"
        ):  # scikit-learn calls an indefinite matrix singular
            fits = race(
                {str(i): partial(m.fit, train, targets) for i, m in enumerate(models)},
                1 if slow else 3,
            )
        runs = race({str(i): partial(m.predict, test) for i, m in enumerate(models)}, 3)
        error = agreement(runs["1"].value, runs["0"].value, 1e-7 if slow else 1e-9)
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
    table(
        "factorisation",
        ["n", "`dpotrf`", "kernridge", "memory", "speed-up", "error"],
        _factorisation(),
    )
    table("shapes", ["n = 3,000", "fit", "predict 3,000 rows", "error"], _other_shapes())
    table(
        "many rows", ["rows predicted", "time", "memory beyond the output", "error"], _many_rows()
    )
