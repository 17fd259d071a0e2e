"""Error bars and draws, against scikit-learn's Gaussian process and R's gstat."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from harness import agreement, race
from kernridge import KernelRidge
from kernridge.kernels import Matern
from report import duration, table, times
from workloads import Floats, workload

# No run is added to a turn after this long, which keeps the suite short.
_LONGEST_TURN = 6.0
# An exponential variogram of log(zinc).
_LENGTH, _SILL, _NUGGET = 400.0, 0.6, 0.05

_GSTAT_SCRIPT = """
library(gstat); library(sp); data(meuse); data(meuse.grid); gridded(meuse.grid) <- ~x + y
set.seed(0); nodes <- spsample(meuse.grid, {nodes}, "regular")
write.csv(cbind(meuse[c("x", "y")], log(meuse$zinc)), "rows.csv", row.names = FALSE)
write.csv(coordinates(nodes), "nodes.csv", row.names = FALSE)
coordinates(meuse) <- ~x + y; model <- vgm({sill}, "Exp", {length}, {nugget})
draw <- function() krige(log(zinc) ~ 1, meuse, nodes, model, nmax = 30, nsim = 10, debug.level = 0)
cat(system.time(draw())[["elapsed"]])
"""


def _cells(name: str, peer: float, ours: float, error: str) -> list[str]:
    return [name, duration(peer), duration(ours), f"**{times(peer / ours)}**", error]


def _sampling_error(draws: Floats, mean: Floats, covariance: Floats) -> str:
    """The whitened draws have the covariance I, to within five standard errors."""
    white = np.linalg.solve(np.linalg.cholesky(covariance), draws - mean[:, None])
    count = draws.shape[1]
    return f"{agreement(white @ white.T / count, np.eye(len(white)), 5 * (2 / count) ** 0.5):.2f}"


def _against_scikit_learn(share: float) -> Iterator[list[str]]:
    rows, drawn = int(5000 * share), int(2000 * share)
    data = workload("kin40k", rows, rows)
    length = (2 * data.arguments["gamma"]) ** -0.5
    peer = GaussianProcessRegressor(RBF(length), alpha=data.arguments["alpha"], optimizer=None)
    models = {"peer": peer, "ours": KernelRidge(**data.arguments)}
    for model in models.values():
        model.fit(data.X, data.y)
    work = {n: partial(m.predict, data.X_test, return_std=True) for n, m in models.items()}
    theirs, ours = race(work, 1, _LONGEST_TURN).values()
    error = agreement(ours.value[1] / models["ours"].amplitude_ ** 0.5, theirs.value[1], 1e-8)
    yield _cells(
        f"`return_std`, {rows:,} from {rows:,}", theirs.seconds, ours.seconds, f"{error:.0e}"
    )

    for known in drawn, rows:
        for model in models.values():
            model.fit(data.X[:known], data.y[:known])
        work = {n: partial(m.sample_y, data.X_test[:drawn], 10) for n, m in models.items()}
        theirs, ours = race(work, 1, _LONGEST_TURN).values()
        mean, covariance = peer.predict(data.X_test[:20], return_cov=True)
        many = models["ours"].sample_y(data.X_test[:drawn], 2000)[:20]
        miss = _sampling_error(many, mean, covariance * models["ours"].amplitude_)
        yield _cells(f"10 draws at {drawn:,} from {known:,}", theirs.seconds, ours.seconds, miss)


def _against_gstat(nodes: int) -> Iterator[list[str]]:
    if not shutil.which("Rscript"):
        return
    script = _GSTAT_SCRIPT.format(nodes=nodes, sill=_SILL, length=_LENGTH, nugget=_NUGGET)
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(
            ["Rscript", "-"], input=script, cwd=folder, capture_output=True, text=True
        )
        if run.returncode:
            print(f"gstat was left out: {run.stderr.strip()}")
            return
        rows, grid = (
            np.loadtxt(Path(folder, name), delimiter=",", skiprows=1)
            for name in ("rows.csv", "nodes.csv")
        )
    model = KernelRidge(_NUGGET / _SILL, kernel=Matern(_LENGTH, nu=0.5), fit_intercept=True)
    model.fit(rows[:, :2], rows[:, 2])
    (ours,) = race({"ours": partial(model.sample_y, grid, 10)}, 1).values()
    # Neighbouring nodes show the roughness, and distant ones the trend.
    subset = (np.linspace(0, len(grid) - 2, 10).astype(int)[:, None] + [0, 1]).ravel()
    many = np.hstack([model.sample_y(grid, 200, seed)[subset] for seed in range(5)])
    miss = _sampling_error(many, *model.predict(grid[subset], return_cov=True))
    name = f"10 draws at {len(grid):,} nodes of meuse"
    yield _cells(name, float(run.stdout.split()[-1]), ours.seconds, miss)


def _rows(share: float = 1.0) -> Iterator[list[str]]:
    yield from _against_scikit_learn(share)
    yield from _against_gstat(int(100_000 * share))


def main() -> None:
    table("draws", ["", "peer", "kernridge", "speed-up", "error"], _rows())
