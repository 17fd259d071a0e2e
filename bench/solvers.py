"""The solvers against each other, and how far the default one reaches."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from harness import agreement, measure, race
from kernridge import KernelRidge
from peers import SciPyRidge
from report import duration, size, table
from workloads import Workload, available, workload

SETS = ("kin40k", "protein", "flights")
FORCED = ("cholesky", "mixed", "cg")


def _choice() -> Iterator[list[str]]:
    for name in available(*SETS):
        for rows in 300, 3000, 10_000:
            data = workload(name, rows)
            models = {s: KernelRidge(solver=s, **data.arguments) for s in (*FORCED, "auto")}
            fits = {label: partial(model.fit, data.X, data.y) for label, model in models.items()}
            runs = race(fits, 1 if rows == 10_000 else 2)
            expected = SciPyRidge(**data.arguments).fit(data.X, data.y).predict(data.X_test)
            error = max(agreement(m.predict(data.X_test), expected, 1e-8) for m in models.values())
            auto = runs["auto"]
            yield [
                f"{name}, {rows:,}",
                *(duration(runs[s].seconds) for s in FORCED),
                f"{duration(auto.seconds)} ({auto.value.solver_}), {size(auto.megabytes)}",
                f"{auto.seconds / min(runs[s].seconds for s in FORCED):.2f}",
                f"{error:.0e}",
            ]


def _sampled_residual(model: KernelRidge, data: Workload) -> float:
    """Checks 512 of the equations with numpy, where no peer can solve them all."""
    peer = SciPyRidge(**data.arguments)
    peer.X, peer.dual = data.X, model.dual_coef_
    rows = np.linspace(0, len(data.y) - 1, 512).astype(int)
    return agreement(peer.predict(data.X[rows]) + peer.alpha * peer.dual[rows], data.y[rows], 1e-8)


def _reach() -> Iterator[list[str]]:
    for name, rows in (
        ("kin40k", 40_000),
        ("protein", 40_000),
        ("flights", 100_000),
        ("flights", 300_000),
    ):
        data = workload(name, rows)
        run = measure(partial(KernelRidge(**data.arguments).fit, data.X, data.y))
        yield [
            f"{data.name}, {rows:,}",
            f"{run.value.solver_}, {run.value.n_iter_} steps",
            duration(run.seconds),
            size(run.megabytes),
            f"{_sampled_residual(run.value, data):.0e}",
        ]


def main() -> None:
    table("solvers", ["workload, n", *FORCED, "auto", "auto / best", "error"], _choice())
    table("reach", ["workload, n", "solver", "time", "memory", "residual"], _reach())
