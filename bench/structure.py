"""Series and grids, beside the tool that a specialist would use."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.gaussian_process.kernels import RBF, Matern

from harness import Result, agreement, measure, race
from kernridge import KernelRidge, KernelRidgeCV, kernels
from kernridge._runtime.types import Floats
from report import duration, size, table, times

ALPHA, NOISE, LENGTH = 0.01, 0.1, 100.0
FITTED_TIMES, TUNED_TIMES, SIDE, GRID_LENGTH = (10_000, 1_000_000), 100_000, 500, 10.0
STATION_LENGTHS = (20.0, [0, 1]), (10.0, [2])
# celerite2 writes Matérn 3/2 as the limit of a damped wave. A higher frequency than this is farther
# from that limit, and a lower one loses more to rounding.
WAVE = 1e-5


def _series(rows: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, rows, rows))
    return t, np.sin(t / LENGTH) + 0.5 * np.sin(t / 37) + NOISE * rng.normal(size=rows)


def _celerite(t: Floats, sigma: float, length: float, noise: float) -> Any:
    from celerite2 import GaussianProcess, terms

    process = GaussianProcess(terms.Matern32Term(sigma=sigma, rho=length, eps=WAVE))
    process.compute(t, diag=noise, quiet=True)
    return process


def _row(name: str, peer: str, runs: dict[str, Result], answer: str) -> list[str]:
    ours, theirs = runs["ours"], runs["peer"]
    cells = duration(ours.seconds), size(ours.megabytes), peer, duration(theirs.seconds)
    return [name, *cells, times(theirs.seconds / ours.seconds), answer]


def _fits(
    name: str, peer: str, ours: Callable[[], Any], theirs: Callable[[], Any], y: Floats, kernel: Any
) -> list[str]:
    """Both give the coefficients, and alpha times their difference is that of the fitted values.
    A few of our equations are also checked with scikit-learn's kernel."""
    runs = race({"ours": ours, "peer": theirs})
    X, c, rows = runs["ours"].value.X_fit_, runs["ours"].value.dual_coef_, np.s_[:: len(y) // 4]
    agreement(kernel(X[rows], X) @ c + ALPHA * c[rows], y[rows], 1e-8)
    return _row(name, peer, runs, f"{agreement(ALPHA * c, ALPHA * runs['peer'].value, 1e-4):.0e}")


def _series_fit(rows: int) -> list[str]:
    t, y = _series(rows)
    model = KernelRidge(ALPHA, kernel="matern32", length_scale=LENGTH)
    return _fits(
        f"fit {rows:,} sorted times",
        "celerite2",
        partial(model.fit, t[:, None], y),
        lambda: _celerite(t, 1, LENGTH, ALPHA).apply_inverse(y),
        y,
        Matern(LENGTH, nu=1.5),
    )


def _series_tuning() -> Iterator[list[str]]:
    t, y = _series(TUNED_TIMES)

    def deviance(logarithms: Floats) -> float:
        return -2 * float(_celerite(t, *np.exp(logarithms)).log_likelihood(y))

    start = np.log([1, LENGTH / 3, 10 * ALPHA])
    for twins in True, False:
        model = KernelRidgeCV(kernel="matern32", fit_intercept=False, twins=twins)
        peer = partial(minimize, deviance, start, method="L-BFGS-B")
        runs = race({"ours": partial(model.fit, t[:, None], y), "peer": peer}, 1)
        variance, length = model.amplitude_, np.ravel(model.length_scale_)[0]
        own = deviance(np.log([variance**0.5, length, model.alpha_ * variance]))
        gap = (own - runs["peer"].value.fun) / len(t)
        agreement(max(gap, 0), 0, 1e-3)
        name = f"tune {len(t):,} times" + ", `twins=False`" * (not twins)
        yield _row(name, "celerite2, L-BFGS-B", runs, f"{gap:.0e}")


def _grid() -> list[str]:
    side = np.arange(SIDE, dtype=float)
    X = np.stack(np.meshgrid(side, side, indexing="ij"), axis=-1).reshape(-1, 2)
    y = np.sin(X[:, 0] / 20) * np.cos(X[:, 1] / 30)
    y += NOISE * np.random.default_rng(0).normal(size=len(y))

    def by_numpy() -> Floats:
        K = np.exp(-0.5 * ((side[:, None] - side) / GRID_LENGTH) ** 2)
        (a, U), (b, V) = np.linalg.eigh(K), np.linalg.eigh(K)
        return (U @ (U.T @ y.reshape(SIDE, SIDE) @ V / (np.outer(a, b) + ALPHA)) @ V.T).ravel()

    model = KernelRidge(ALPHA, kernel="rbf", length_scale=GRID_LENGTH)
    return _fits(
        f"fit a {SIDE} × {SIDE} grid",
        "numpy",
        partial(model.fit, X, y),
        by_numpy,
        y,
        RBF(GRID_LENGTH),
    )


def _beside_peers() -> Iterator[list[str]]:
    yield from map(_series_fit, FITTED_TIMES)
    yield from _series_tuning()
    yield _grid()


def _stations(sites: int = 300, days: int = 1000) -> Iterator[list[str]]:
    """A tenth of the readings are missing."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(0, 100, (sites, 2)).repeat(days, axis=0), np.tile(np.arange(days), sites)]
    X = X[rng.random(len(X)) > 0.1]
    y = np.sin(X[:, 0] / 20) * np.cos(X[:, 2] / 30) + NOISE * rng.normal(size=len(X))
    space, time = (kernels.Matern(length, nu=1.5, columns=c) for length, c in STATION_LENGTHS)
    model = KernelRidge(ALPHA, kernel=space * time, fit_intercept=True)
    rows = np.s_[:: len(X) // 16]
    run = measure(partial(model.fit, X, y))
    K = np.prod([Matern(length)(X[rows][:, c], X[:, c]) for length, c in STATION_LENGTHS], axis=0)
    fitted = K @ model.dual_coef_ + model.intercept_ + ALPHA * model.dual_coef_[rows]
    cells = duration(run.seconds), size(run.megabytes), f"{model.solver_}, {model.n_iter_} steps"
    yield [f"{len(X):,} readings", *cells, f"{agreement(fitted, y[rows], 1e-8, y.std()):.0e}"]


def main() -> None:
    header = ["", "time", "memory", "peer", "its time", "speed-up", "difference"]
    table("structure", header, _beside_peers())
    table("stations", ["", "time", "memory", "method", "residual"], _stations())
