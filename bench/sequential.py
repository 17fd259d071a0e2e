"""Adding a row to a fitted model, and Bayesian optimisation against scikit-learn's process."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr
from scipy.stats import qmc
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from harness import agreement, measure, race
from kernridge import KernelRidge, KernelRidgeCV
from kernridge._runtime.types import Floats
from report import duration, size, table, times
from workloads import available, workload

# A strip of the factor fills in 64 rows, so the mean over these many counts every kind of step.
ADDED_ROWS = 64
CANDIDATES = 1000


def _updates(rows: int = 5000) -> Iterator[list[str]]:
    for name in available("kin40k", "protein"):
        data = workload(name, rows + 4 * ADDED_ROWS, 500)
        model = KernelRidge(fit_intercept=True, **data.arguments)
        first = measure(partial(model.partial_fit, data.X[:rows], data.y[:rows]))
        unused = iter(range(rows, len(data.y)))

        def add_rows(model: Any = model, data: Any = data, unused: Any = unused) -> None:
            for row in itertools.islice(unused, ADDED_ROWS):
                model.partial_fit(data.X[[row]], data.y[[row]])

        fit = partial(clone(model).fit, data.X[: rows + 1], data.y[: rows + 1])
        fits, updates = [], []
        for _ in range(4):
            fits.append(race({"fit": fit}, 1)["fit"])
            updates.append(measure(add_rows))
        fresh = clone(model).fit(data.X, data.y)
        found, expected = (each.predict(data.X_test, return_std=True) for each in (model, fresh))
        error = agreement(np.array(found), np.array(expected), 1e-8, data.y.std())
        again, one = min(r.seconds for r in fits), min(r.seconds for r in updates) / ADDED_ROWS
        yield [
            name,
            f"{duration(again)}, {size(fits[0].megabytes)}",
            f"{duration(first.seconds)}, {size(first.megabytes)}",
            duration(one),
            f"**{times(again / one)}**",
            f"{error:.0e}",
        ]


def branin(x: Floats) -> float:
    a, b = 15 * x[0] - 5, 15 * x[1]
    valley = b - 5.1 * (a / 2 / np.pi) ** 2 + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / 8 / np.pi) * np.cos(a) + 10


_HARTMANN_RATES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def hartmann(x: Floats) -> float:
    return -np.exp(-(_HARTMANN_RATES * (x - _HARTMANN_CENTRES) ** 2).sum(1)) @ [1, 1.2, 3, 3.2]


# Each on the unit cube, with its dimension and a point near its least value.
FUNCTIONS = {
    "Branin": (branin, [0.5428, 0.1517]),
    "Hartmann-6": (hartmann, [0.2017, 0.15, 0.4769, 0.2753, 0.3117, 0.6573]),
}


def _improvement(mean: Floats, std: Floats, best: float) -> tuple[Floats, Floats, Floats]:
    """The expected improvement, and its derivatives in the mean and the deviation."""
    z = (best - mean) / np.maximum(std, 1e-100)
    below, density = ndtr(z), np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return (best - mean) * below + std * density, -below, density


def _loss(x: Floats, model: Any, best: float, scale: float, analytic: bool) -> Any:
    value, by_mean, by_std = _improvement(*model.predict(x[None], return_std=True), best)
    if not analytic:
        return -value[0] / scale
    slope = by_mean * model.predict_gradient(x[None]) + by_std * model.predict_std_gradient(x[None])
    return -value[0] / scale, -slope[0] / scale


def optimise(
    model: Any, function: Callable[[Floats], float], features: int, seed: int, steps: int
) -> float:
    """The least value found. Each step refits, and climbs from the best of some random points."""
    rng, analytic = np.random.default_rng(seed), hasattr(model, "predict_std_gradient")
    X = qmc.LatinHypercube(features, seed=seed).random(2 * features + 2)
    y = [function(x) for x in X]
    for _ in range(steps):
        model.fit(X, y)
        candidates = rng.random((CANDIDATES, features))
        gains = _improvement(*model.predict(candidates, return_std=True), min(y))[0]
        arguments = model, min(y), max(gains.max(), 1e-12), analytic
        start, bounds = candidates[gains.argmax()], [(0, 1)] * features
        x = minimize(_loss, start, arguments, jac=analytic, bounds=bounds, tol=1e-6).x
        X, y = np.vstack([X, x]), [*y, function(x)]
    return min(y)


def contenders(features: int) -> dict[str, Any]:
    kernel = ConstantKernel() * Matern(np.ones(features), nu=2.5)
    return {
        "`GaussianProcessRegressor`": GaussianProcessRegressor(
            kernel + WhiteKernel(1e-5, (1e-10, 1)), normalize_y=True
        ),
        "`KernelRidgeCV`": KernelRidgeCV(
            kernel="matern52", criterion="likelihood", warm_start=True
        ),
    }


def _optimisation(seeds: int = 10, steps: int = 60) -> Iterator[list[str]]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, (function, near) in FUNCTIONS.items():
        least, models = minimize(function, near, tol=1e-12).fun, contenders(len(near))
        runs: dict[str, list[Any]] = {label: [] for label in models}
        for seed, (label, model) in itertools.product(range(seeds), models.items()):
            work = partial(optimise, clone(model), function, len(near), seed, steps)
            runs[label].append(measure(work))
        for label, each in runs.items():
            regrets = [run.value - least for run in each]
            yield [
                f"{name}: {label}",
                f"{np.median(regrets):.1e}",
                f"{max(regrets):.1e}",
                duration(float(np.median([run.seconds for run in each]))),
                size(max(run.megabytes for run in each)),
            ]


def main() -> None:
    table(
        "adding a row",
        ["5,000 rows", "`fit`", "first `partial_fit`", "each further row", "speed-up", "error"],
        _updates(),
    )
    table(
        "optimisation",
        ["60 steps, 10 seeds", "median regret", "worst regret", "median time", "memory"],
        _optimisation(),
    )
