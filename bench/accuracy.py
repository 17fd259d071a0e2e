"""The test error and coverage of KernelRidgeCV's criteria, beside two peers."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from harness import measure
from kernridge import KernelRidgeCV
from report import size, table
from tuning import SETS, SPLITS, coverage, gaussian_process, grid_search, split, test_error
from workloads import available

CRITERIA = ("auto", "loo", "likelihood")


def _rows() -> Iterator[list[str]]:
    ratios = []
    for name in available(*SETS):
        errors, covered, memory = defaultdict(list), [], 0.0
        for seed in range(SPLITS):
            scaled, as_given = (split(name, seed, standardise=s) for s in (True, False))
            for label, peer in (
                ("grid", grid_search()),
                ("process", gaussian_process(scaled.X.shape[1])),
            ):
                errors[label].append(
                    test_error(measure(partial(peer.fit, scaled.X, scaled.y)), scaled)
                )
            for criterion in CRITERIA:
                run = measure(
                    partial(KernelRidgeCV(criterion=criterion).fit, as_given.X, as_given.y)
                )
                errors[criterion].append(test_error(run, as_given))
                if criterion == "auto":
                    covered.append(coverage(run.value, as_given))
                    memory = max(memory, run.megabytes)
        means = {label: float(np.mean(values)) for label, values in errors.items()}
        ratios.append([means[c] / min(means["grid"], means["process"]) for c in CRITERIA])
        ours = [
            f"{means[c]:.4g} ({ratio:.3f})" for c, ratio in zip(CRITERIA, ratios[-1], strict=True)
        ]
        yield [
            name,
            f"{means['grid']:.4g}",
            f"{means['process']:.4g}",
            *ours,
            f"{np.mean(covered):.1%}",
            size(memory),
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
    with warnings.catch_warnings(action="ignore"):  # the peers warn about their own convergence
        table("accuracy", header, _rows())
