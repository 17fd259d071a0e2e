"""Series, grids and clustered maps, beside the tool that a specialist would use."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.gaussian_process.kernels import RBF, Matern

from harness import Result, agreement, in_release, race
from kernridge import KernelRidge, KernelRidgeCV
from kernridge._runtime.types import Floats
from report import SELECTION, duration, size, table, times

ALPHA, NOISE, LENGTH = 0.01, 0.1, 100.0
FITTED_TIMES, TUNED_TIMES, SIDE, GRID_LENGTH = (10_000, 1_000_000), 100_000, 500, 10.0
LARGE = {"stations": 300_000, "clusters": 1_000_000}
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


def _large() -> Iterator[list[str]]:
    for name, rows in LARGE.items():
        ours, cells = in_release(None, "structure_fits.py", name, rows), []
        error = agreement(ours["residual"], 0, 1e-8)
        if SELECTION.previous:
            earlier = in_release(SELECTION.previous, "structure_fits.py", name, rows)
            agreement(np.array(ours["answer"]), earlier["answer"], 2e-8)
            cells = [duration(earlier["seconds"]), times(earlier["seconds"] / ours["seconds"])]
        own = duration(ours["seconds"]), size(ours["megabytes"]), ours["solver"], f"{error:.0e}"
        yield [f"{name}, {rows:,}", *own, *cells]


def main() -> None:
    header = ["", "time", "memory", "peer", "its time", "speed-up", "difference"]
    table("structure", header, _beside_peers())
    header = ["", "time", "memory", "method", "residual"]
    header += ["previous release", "speed-up"] * bool(SELECTION.previous)
    table("large structure", header, _large())
