"""The test error and coverage of KernelRidgeCV's criteria, beside two peers."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from harness import measure
from kernridge import KernelRidgeCV
from report import size, table
from tuning import coverage, error_in_units, gaussian_process, grid_search, split
from workloads import available

SETS = ("concrete", "energy", "airfoil", "kin40k", "protein")
SPLITS = 5
CRITERIA = ("auto", "loo", "likelihood")


def _one_split(name: str, seed: int) -> dict[str, float]:
    scaled, as_given = (split(name, seed, standardise=s) for s in (True, False))
    found = {}
    with warnings.catch_warnings(action="ignore"):  # the peers warn about their own convergence
        for label, peer in (
            ("grid", grid_search()),
            ("process", gaussian_process(scaled.X.shape[1])),
        ):
            found[label] = error_in_units(peer.fit(scaled.X, scaled.y), scaled)
    for criterion in CRITERIA:
        run = measure(partial(KernelRidgeCV(criterion=criterion).fit, as_given.X, as_given.y))
        found[criterion] = error_in_units(run.value, as_given)
        if criterion == "auto":
            found |= {"covered": coverage(run.value, as_given), "memory": run.megabytes}
    return found


def _rows() -> Iterator[list[str]]:
    ratios, names = [], available(*SETS)
    # Nothing here is timed, so the splits share the cores.
    results = Parallel(n_jobs=-1, return_as="generator")(
        delayed(_one_split)(name, seed) for name in names for seed in range(SPLITS)
    )
    for name in names:
        splits = [next(results) for _ in range(SPLITS)]
        means = {label: float(np.mean([one[label] for one in splits])) for label in splits[0]}
        ratios.append([means[c] / min(means["grid"], means["process"]) for c in CRITERIA])
        ours = [
            f"{means[c]:.4g} ({ratio:.3f})" for c, ratio in zip(CRITERIA, ratios[-1], strict=True)
        ]
        yield [
            name,
            f"{means['grid']:.4g}",
            f"{means['process']:.4g}",
            *ours,
            f"{means['covered']:.1%}",
            size(means["memory"]),
        ]
    yield [
        "geometric mean",
        "",
        "",
        *(f"({r:.3f})" for r in np.exp(np.log(ratios).mean(axis=0))),
        "",
        "",
    ]


def main() -> None:
    header = [
        "",
        "`GridSearchCV`",
        "Gaussian process",
        *(f'`"{c}"`' for c in CRITERIA),
        "95% interval covers",
        "memory",
    ]
    table("accuracy", header, _rows())
