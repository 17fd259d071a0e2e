"""Rough kernels on maps and long series: exact fits, error bars, and tuning against GPBoost."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from sklearn import kernel_ridge
from sklearn.gaussian_process.kernels import Matern

from fast_product import clustered
from harness import Result, agreement, measure, race, rmse
from kernridge import KernelRidge, KernelRidgeCV
from kernridge._runtime.loader import core
from kernridge._runtime.types import Floats
from report import duration, size, table
from workloads import satellite, workload

# For each number of columns: the length scale of matern32, and the numbers of rows.
SCALING = {2: (0.03, [10**4, 10**5, 10**6]), 1: (1e-4, [10**5, 10**6, 10**7])}
ALPHA, NOISE = 0.01, 0.1
SATELLITE = {"alpha": 0.003, "kernel": "matern12", "length_scale": 0.3, "fit_intercept": True}
UNIT_ROWS, FACTORED_ROWS = 10_000, 8000
CHECKED_ROWS = 16


@cache
def _unit() -> float:
    data = workload("kin40k", UNIT_ROWS)
    fit = partial(kernel_ridge.KernelRidge(**data.arguments).fit, data.X, data.y)
    return race({"fit": fit}, 1)["fit"].seconds


def _cells(run: Result) -> list[str]:
    return [duration(run.seconds), f"{run.seconds / _unit():.2f}", size(run.megabytes)]


def _by_numpy(model: KernelRidge, X: Floats, Z: Floats) -> Floats:
    kernel = Matern(model.length_scale, nu=int(model.kernel[-2]) / 2)
    sums = [np.sum(kernel(z[None], X)[0] * model.dual_coef_) for z in Z]
    return np.array(sums) + model.intercept_


def _fit(model: KernelRidge, X: Floats, y: Floats) -> tuple[Result, list[str]]:
    """The error is the residual of a few rows of the system, as scikit-learn's kernel gives it."""
    run = measure(partial(model.fit, X, y))
    rows = np.random.default_rng(0).choice(len(X), CHECKED_ROWS)
    fitted = _by_numpy(model, X, X[rows]) + model.alpha * model.dual_coef_[rows]
    error = agreement(fitted, y[rows], 1e-8, y.std())
    return run, [f"{model.solver_}, {model.n_iter_} steps", f"{error:.0e}"]


def _points(columns: int, rows: int, seed: int) -> Floats:
    if columns == 1:
        return np.sort(np.random.default_rng(seed).random((rows, 1)), axis=0)
    return clustered(rows, columns, seed)


@cache
def simulated_fit(columns: int, rows: int) -> tuple[Result, list[str]]:
    """The scaling plot shares these."""
    X, length = _points(columns, rows, 1), SCALING[columns][0]
    y = np.sin(X[:, 0] / length) * np.cos(0.6 * X[:, -1] / length)
    y += NOISE * np.random.default_rng(2).normal(size=rows)
    return _fit(
        KernelRidge(ALPHA, kernel="matern32", length_scale=length, fit_intercept=True), X, y
    )


def _simulated() -> Iterator[list[str]]:
    for columns, (_, sizes) in SCALING.items():
        for rows in sizes:
            run, notes = simulated_fit(columns, rows)
            yield [
                f"{'series' if columns == 1 else 'clusters'}: fit {rows:,}",
                *_cells(run),
                *notes,
            ]
        if columns == 2:
            model, Z = run.value, _points(columns, rows, 3)
            run = measure(partial(model.predict, Z))
            expected = _by_numpy(model, model.X_fit_, Z[:CHECKED_ROWS])
            error = agreement(run.value[:CHECKED_ROWS], expected, 1e-8)
            yield [f"clusters: predict {rows:,} from those", *_cells(run), "", f"{error:.0e}"]


def _over_exact(X: Floats, y: Floats, Z: Floats) -> Floats:
    """Error bars over the exact ones, on a part of the map that has rows and gaps."""
    distances = np.linalg.norm(X - np.median(Z, axis=0), axis=1)
    rows = np.argsort(distances)[:FACTORED_ROWS]
    Z = Z[np.linalg.norm(Z - np.median(Z, axis=0), axis=1) < distances[rows[-1]]]
    nearest, exact = (
        KernelRidge(error_bars=kind, **SATELLITE)
        .fit(X[rows], y[rows])
        .predict(Z[:: len(Z) // 1000 + 1], return_std=True)[1]
        for kind in ("nearest", "exact")
    )
    agreement(np.minimum(nearest / exact, 1), 1, 1e-6)
    return nearest / exact


def _fits() -> Iterator[list[str]]:
    yield ["one unit", duration(_unit()), "1", "", "", ""]
    if data := satellite():
        model = KernelRidge(**SATELLITE)
        run, notes = _fit(model, data.X, data.y)
        yield [f"satellite: fit {len(data.X):,}", *_cells(run), *notes]
        run = measure(partial(model.predict, data.X_test, return_std=True))
        excess = _over_exact(data.X, data.y, data.X_test) - 1
        errors = f"median {np.median(excess):.2%}, worst {excess.max():.1%}"
        yield [
            f"satellite: {len(data.X_test):,} error bars",
            *_cells(run),
            model.error_bars_,
            errors,
        ]
    yield from _simulated()


def _ours(X: Floats, y: Floats, Z: Floats) -> tuple[Floats, ...]:
    model = KernelRidgeCV().fit(X, y)
    return model.predict(Z), *model.predict_interval(Z)


def _gpboost(X: Floats, y: Floats, Z: Floats) -> tuple[Floats, ...]:
    from gpboost import GPModel

    model = GPModel(
        gp_coords=X,
        cov_function="exponential",
        gp_approx="vecchia",
        num_neighbors=20,
        num_parallel_threads=core.max_threads(),
    )
    model.fit(y, X=np.c_[np.ones(len(X)), X])
    found = model.predict(gp_coords_pred=Z, X_pred=np.c_[np.ones(len(Z)), Z], predict_var=True)
    half = 1.96 * np.sqrt(found["var"])
    return found["mu"], found["mu"] - half, found["mu"] + half


def _tuning() -> Iterator[list[str]]:
    if not (data := satellite()):
        return
    y = data.y_test
    for name, work in {"`KernelRidgeCV()`": _ours, "GPBoost": _gpboost}.items():
        run = measure(partial(work, data.X, data.y, data.X_test))
        mean, lower, upper = run.value
        outside = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
        scores = np.abs(mean - y).mean(), rmse(mean, y), (upper - lower + 40 * outside).mean()
        cells = *(f"{score:.2f}" for score in scores), f"{np.mean(outside == 0):.1%}"
        yield [name, duration(run.seconds), size(run.megabytes), *cells]


def main() -> None:
    table("rough fits", ["", "time", "units", "memory", "method", "error"], _fits())
    header = ["", "time", "memory", "MAE", "RMSE", "interval score", "95% coverage"]
    table("rough tuning", header, _tuning())
