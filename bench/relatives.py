"""KernelPCA and SVR against scikit-learn's."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn import decomposition, svm

from harness import agreement, measure, race, rmse
from kernridge import SVR, KernelPCA, KernelRidge, NystroemRidge
from kernridge._runtime.loader import core
from kernridge._runtime.threads import serial_blas
from kernridge._runtime.types import Floats
from peers import SciPyRidge
from report import duration, size, table, times
from workloads import Workload, workload

GAMMA = 0.15


def arpack_on_our_product(X: Floats, components: int = 8, gamma: float = GAMMA) -> Floats:
    kernel = core.Kernel(
        [("squared_distance", 0, -1, None, None)], [("exponential", 0, gamma, 3, 1, 1)]
    )

    def centred(vector: Floats) -> Floats:
        product = core.symmetric_kernel_product(kernel, X, (vector - vector.mean()).reshape(-1, 1))
        return product - product.mean()

    with serial_blas():
        operator = LinearOperator((len(X), len(X)), centred, dtype=float)
        start = np.random.default_rng(0).normal(size=len(X))
        return eigsh(operator, components, which="LA", tol=1e-10, v0=start)[0][::-1]


def times_kernel(X: Floats, rows: Floats, vectors: Floats) -> Floats:
    peer = SciPyRidge(0, GAMMA)
    peer.X, peer.dual = X, vectors
    return peer.predict(rows)


def _repeated_eigenvalues() -> Iterator[list[str]]:
    def lattice(levels: int, features: int) -> Floats:
        return np.indices([levels] * features, float).reshape(features, -1).T.copy()

    def ours(X: Floats, components: int, gamma: float) -> Floats:
        return KernelPCA(components, kernel="rbf", gamma=gamma).fit(X).eigenvalues_

    cases = []
    for X, gamma in product((lattice(2, 9), lattice(8, 3)), (0.03, 0.1, 0.3, 1)):
        dense = decomposition.KernelPCA(12, kernel="rbf", gamma=gamma, eigen_solver="dense").fit(X)
        cases += [(X, dense.eigenvalues_[:count], gamma) for count in range(1, 13)]
    for label, solve, allowed in (
        ("SciPy's ARPACK on our product", arpack_on_our_product, 1),
        ("kernridge", ours, 1e-8),
    ):
        errors = [
            agreement(solve(X, len(expected), gamma) / expected, 1, allowed)
            for X, expected, gamma in cases
        ]
        yield [label, f"{sum(e > 1e-8 for e in errors)} of {len(errors)}", f"{max(errors):.0e}"]


def _pca() -> Iterator[list[str]]:
    X, arguments = (
        workload("kin40k", 10_000).X,
        {"n_components": 8, "kernel": "rbf", "gamma": GAMMA},
    )

    def eigenvalues(model: Any) -> Floats:
        return model.fit(X).eigenvalues_

    contenders = {
        f'scikit-learn, `"{solver}"`': partial(
            eigenvalues, decomposition.KernelPCA(eigen_solver=solver, random_state=0, **arguments)
        )
        for solver in ("arpack", "randomized")
    }
    contenders["SciPy's ARPACK on our product"] = partial(arpack_on_our_product, X)
    contenders["kernridge"] = partial(eigenvalues, KernelPCA(**arguments))
    runs = race(contenders, 1)
    exact, rough = list(runs.values())[:2]
    for label, run in runs.items():
        error = agreement(run.value / exact.value, 1, 1 if run is rough else 1e-8)
        speed = times(min(exact.seconds, rough.seconds) / run.seconds)
        yield [
            f"10,000: {label}",
            duration(run.seconds),
            size(run.megabytes),
            speed,
            f"{error:.0e}",
        ]

    X = workload("kin40k", 40_000).X
    run = measure(partial(KernelPCA(**arguments).fit, X))
    image = times_kernel(X, X, run.value.eigenvectors_)
    error = agreement(
        (image - image.mean(axis=0)) / run.value.eigenvalues_, run.value.eigenvectors_, 1e-10
    )
    yield [
        "40,000: kernridge",
        duration(run.seconds),
        size(run.megabytes),
        "",
        f"{error:.0e} (residual)",
    ]


def dual_objective(model: Any, data: Workload) -> float:
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    return (
        beta @ (data.y[model.support_] - times_kernel(vectors, vectors, beta) / 2)
        - model.epsilon * np.abs(beta).sum()
    )


def _svr() -> Iterator[list[str]]:
    data = workload("kin40k", 10_000, 10_000)
    models = [cls(gamma=GAMMA, C=10, epsilon=0.1) for cls in (svm.SVR, SVR)]
    fits = race({str(i): partial(m.fit, data.X, data.y) for i, m in enumerate(models)}, 1)
    theirs, ours = (dual_objective(model, data) for model in models)
    predictions = race({str(i): partial(m.predict, data.X_test) for i, m in enumerate(models)}, 1)
    difference = agreement(predictions["1"].value, predictions["0"].value, 1e-2)
    checks = (
        f"dual objectives differ by {agreement(ours, theirs, 1e-4, theirs):.0e}",
        f"predictions differ by {difference:.0e}",
    )
    for label, runs, check in zip(
        ("fit", "predict 10,000 rows"), (fits, predictions), checks, strict=True
    ):
        cells = [f"{duration(run.seconds)}, {size(run.megabytes)}" for run in runs.values()]
        yield [label, *cells, f"**{times(runs['0'].seconds / runs['1'].seconds)}**", check]


def _sparse_models() -> Iterator[list[str]]:
    data = workload("kin40k", 10_000, 10_000)
    models: dict[str, Any] = {"`KernelRidge`": KernelRidge(fit_intercept=True, **data.arguments)}
    for epsilon in 0.1, 0.3:
        models[f"`SVR(C=10, epsilon={epsilon})`"] = SVR(gamma=GAMMA, C=10, epsilon=epsilon)
    for count in 4000, 2000:
        models[f"`NystroemRidge(n_centers={count})`"] = NystroemRidge(
            n_centers=count, random_state=0, **data.arguments
        )
    fits = race({label: partial(model.fit, data.X, data.y) for label, model in models.items()}, 1)
    runs = race({label: partial(model.predict, data.X_test) for label, model in models.items()})
    for label, model in models.items():
        cells = f"{rmse(runs[label].value, data.y_test):.3f}", duration(runs[label].seconds)
        yield [
            label,
            f"{model.dual_coef_.size:,}",
            *cells,
            f"{duration(fits[label].seconds)}, {size(fits[label].megabytes)}",
        ]


def main() -> None:
    table("pca", ["rows, 8 components", "time", "memory", "speed-up", "eigenvalue error"], _pca())
    table("repeated eigenvalues", ["solver", "wrong", "largest error"], _repeated_eigenvalues())
    table("svr", ["n = 10,000", "scikit-learn", "kernridge", "speed-up", "check"], _svr())
    table(
        "sparse models",
        ["", "points kept", "test RMSE", "predict 10,000 rows", "fit"],
        _sparse_models(),
    )
