"""Several outputs: cokriging, a trial of wheat in four environments, and two fidelities."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import qmc

from harness import rmse
from kernridge import KernelRidgeCV
from report import duration, table
from workloads import Floats

_DATA = Path(os.environ.get("KERNRIDGE_DATA", ""))
_BOREHOLE = np.array(
    [
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 5e4, 115600, 1110, 116, 820, 1680, 12045],
    ]
)


def _row(name: str, X: Any, Y: Any, judge: Callable[[Any], str], peer: str) -> list[str]:
    apart = KernelRidgeCV(outputs="independent").fit(X, Y)
    start = time.perf_counter()
    model = KernelRidgeCV().fit(X, Y)
    seconds = time.perf_counter() - start
    return [name, peer, judge(apart), f"**{judge(model)}**", duration(seconds)]


def _jura() -> list[str]:
    soil = pd.read_csv(_DATA / "jura.csv")
    X, Y = soil[["Xloc", "Yloc"]], soil[["Cd", "Ni", "Zn"]].assign(Cd=soil.Cd.where(soil.train))

    def judge(model: Any) -> str:
        return f"{np.abs(model.predict(X)[:, 0] - soil.Cd)[~soil.train].mean():.3f}"

    return _row("jura, mean absolute error of cadmium", X, Y, judge, "0.48 (gstat)")


def _mixed_model(markers: Floats, whole: Floats, known: Any) -> Floats:
    """Fills the gaps from unstructured covariances of genes and of noise. Those are estimated on
    the whole table, hidden values included, which can only favour it."""
    scaled = (markers - markers.mean(axis=0)) / markers.std(axis=0)
    kinship, count = scaled @ scaled.T / scaled.shape[1], whole.shape[1]
    values, vectors = np.linalg.eigh(kinship)
    rotated = vectors.T @ (whole - whole.mean(axis=0))

    def covariances(flat: Floats) -> Any:
        roots = np.tril(flat.reshape(2, count, count))
        return roots @ roots.transpose(0, 2, 1)

    def deviance(flat: Floats) -> float:
        genes, noise = covariances(flat)
        each = values[:, None, None] * genes + noise
        misfit = np.vdot(rotated, np.linalg.solve(each, rotated[..., None]))
        return float(misfit + np.linalg.slogdet(each)[1].sum())

    genes, noise = covariances(minimize(deviance, np.tile(0.7 * np.eye(count).ravel(), 2)).x)
    K, seen = np.kron(kinship, genes) + np.kron(np.eye(len(whole)), noise), known.ravel()
    dual = np.linalg.solve(K[np.ix_(seen, seen)], (whole - whole.mean(axis=0))[known])
    return np.asarray(K[:, seen] @ dual).reshape(whole.shape)


def _wheat() -> list[str]:
    data = np.load(_DATA / "wheat599.npz")
    X, whole = data["X"].astype(float), data["Y"]
    hidden = np.random.default_rng(0).integers(4, size=(len(X), 1)) == np.arange(4)

    def accuracies(found: Floats) -> str:
        each = zip(found.T, whole.T, hidden.T, strict=True)
        return ", ".join(f"{np.corrcoef(a[own], b[own])[0, 1]:.2f}" for a, b, own in each)

    peer = f"{accuracies(_mixed_model(X, whole, ~hidden))} (mixed model)"
    name, Y = "wheat, correlation in each environment", np.where(hidden, np.nan, whole)
    return _row(name, X, Y, lambda model: accuracies(model.predict(X)), peer)


def _forrester(X: Floats) -> Floats:
    x = X[:, 0]
    costly = (6 * x - 2) ** 2 * np.sin(12 * x - 4)
    return np.column_stack([costly / 2 + 10 * x - 10, costly])


def _borehole(X: Floats) -> Floats:
    well, reach, upper, high, lower, low, length, soil = (_BOREHOLE[0] + X * np.ptp(_BOREHOLE, 0)).T
    spread = np.log(reach / well)
    drag = 2 * length * upper / (spread * well**2 * soil) + upper / lower
    flow = upper * (high - low) / spread
    return np.column_stack([5 * flow / (1.5 + drag), 2 * np.pi * flow / (1 + drag)])


def _fidelities(name: str, both: Callable[[Floats], Floats], X: Floats, costly: Any) -> list[str]:
    Y, Z = both(X), np.random.default_rng(1).random((1000, X.shape[1]))
    Y[np.delete(np.arange(len(X)), costly), 1] = np.nan
    truth = both(Z)[:, 1]

    def judge(model: Any) -> str:
        return f"{rmse(model.predict(Z)[:, 1], truth) / truth.std():.1%}"

    return _row(f"{name}, error over std(y)", X, Y, judge, "1.2% (SMT)")


def _rows() -> Iterator[list[str]]:
    if (_DATA / "jura.csv").exists():
        yield _jura()
        yield _wheat()
    yield _fidelities("Forrester", _forrester, np.linspace(0, 1, 11)[:, None], [0, 4, 6, 10])
    yield _fidelities("borehole", _borehole, qmc.LatinHypercube(8, seed=0).random(60), range(8))


def main() -> None:
    table("outputs", ["", "peer", "independent", "default", "its time"], _rows())
