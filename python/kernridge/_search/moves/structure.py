"""Models with more structure than a distance: scored levels, additive effects and sums."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...kernels import (
    Constant,
    Kernel,
    Laplacian,
    Linear,
    Matern,
    Product,
    Scored,
    Sum,
)
from ...kernels._derived import source_of
from .. import settings
from ..descent import Descent, usual_gain
from ..ladder import geometric
from ..objectives.exact import Exact
from ..trials import TINY, Free, Start, Trial
from .base import Scene
from .radial import (
    PLAIN,
    factors,
    lengths_by_number,
    lengths_of,
    numbers_of,
    on_categories,
    plain,
    price_of_choosing,
    product,
    same,
    with_lengths,
    with_profile,
)


def scored_levels(scene: Scene) -> Iterator[Start]:
    """A number for each level, its mean effect so far, so that levels which act alike lie close
    together. `Categorical` alone holds them all equally far apart, which wastes rows on grades."""
    table, objective = scene.table, scene.objective
    if (base := plain(scene)) is None or table.columns is None or not isinstance(objective, Exact):
        return
    lengths = lengths_of(scene, base)[2]
    own = {c: v for c, v in lengths_by_number(scene, base).items() if not isinstance(c, Scored)}
    X, price, scored = table.rows.X[objective.blocks[-1]], 0.0, []
    probed, probes = X[:: len(X) // settings.LEVEL_PROBES + 1], []
    for j in np.flatnonzero(table.columns.categorical).tolist():
        codes, counts = np.unique(X[X[:, j] >= 0, j], return_counts=True)
        if table.name(j) in table.categories and 2 < len(codes) <= settings.MOST_LEVELS:
            probes.append(np.tile(probed, (len(codes), 1)))
            probes[-1][:, j] = codes.repeat(len(probed))
            scored.append((j, codes, counts))
    predicted = objective.predict(base.kernel, base.alpha, np.vstack(probes)) if probes else None
    if predicted is None:
        return
    parts = np.split(predicted, np.cumsum([len(rows) for rows in probes]))
    for (j, codes, counts), part in zip(scored, parts, strict=False):
        effects = part.reshape(len(codes), len(probed), -1).mean(axis=1)
        effects -= np.average(effects, axis=0, weights=counts)
        # Several targets share the direction in which their effects vary most.
        scores = effects @ np.linalg.svd(effects, full_matrices=False)[2][0]
        variance = float(np.average(scores**2, weights=counts))
        # The rest of a score is the noise of the level's own rows.
        reliability = counts * variance / (counts * variance + base.score.error.mean() + TINY)
        if np.average(reliability, weights=counts) >= settings.LEAST_RELIABILITY:
            levels = [table.columns.items[j].levels[int(code)] for code in codes]
            column = Scored(table.name(j), levels, scores / np.sqrt(variance))
            own[column] = float(np.clip(np.median(lengths), 3, 10 * lengths.min() + 3))
            price += settings.PRICE * float(reliability.sum() - reliability.max())  # for each mean
    if price:
        # New scores take the place of any from fewer rows, and of their price.
        yield scene.after(base, with_lengths(base.kernel, own), max(price - base.choices, 0))


def importance(scene: Scene, base: Trial) -> dict[Any, float]:
    """For each number and category, how fast the kernel falls along what is derived from it."""
    rates = dict[Any, float]()
    radial, categorical = factors(base.kernel)
    if radial:
        columns, _, lengths = lengths_of(scene, base)
        for column, length in zip(columns, lengths, strict=True):
            rates[source_of(column)] = rates.get(source_of(column), 0) + length**-2
    found = {column: rates.get(source_of(column), 0.0) for column in numbers_of(scene, base)}
    if categorical:
        for column, correlation in zip(categorical.columns, categorical.correlation, strict=True):
            found[column] = 1 - correlation + rates.get(column, 0.0)
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


def additive(scene: Scene) -> Iterator[Start]:
    """Π (1 + wⱼ·kⱼ) over single columns, which holds every order of interaction, each weaker than
    the last (Duvenaud, Nickisch and Rasmussen, Additive Gaussian processes, 2011)."""
    table, base = scene.table, plain(scene) or scene.best("shared")
    rates = importance(scene, base) if base else {}
    kept = [*rates][: settings.MOST_ADDITIVE]
    if base is None or len(kept) < 2 or sum(rates[c] for c in kept) < sum(rates.values()) / 2:
        return
    weights = np.sqrt([rates[column] / (rates[kept[0]] or 1) for column in kept]) + 0.05
    read = {c: table.warp(c) or c for c in kept if c in table.numbers}
    one, noise = Constant(value_bounds="fixed"), base.score.error.mean() / 2
    price = price_of_choosing(len(kept), len(rates))
    for total, rough in settings.ADDITIVE_STARTS:
        singles = []
        for column, weight in zip(kept, total * weights / weights.sum(), strict=True):
            if column not in read:
                single = weight / 4 * same([column])
            else:
                spread, own = table.spreads([read[column]])[0], [read[column]]
                single = weight * (
                    Laplacian(6 * spread, columns=own) if rough else Matern(3 * spread, columns=own)
                )
            singles.append(one + single)
        yield scene.start(product(singles), noise / 2 * total / (1 + total), choices=price)


def weighted(kernel: Kernel, weight: float) -> Kernel:
    """With the factor taken into each term, so that a sum stays flat."""
    if isinstance(kernel, Sum):
        return Sum(*(weighted(term, weight) for term in kernel.kernels))
    first, *others = kernel.kernels if isinstance(kernel, Product) else (kernel,)
    if isinstance(first, Constant):
        return product([Constant(first.value * weight), *others])
    return weight * kernel


def pair(scene: Scene) -> Iterator[Start]:
    """The mean of the best model's covariance and that of the best of another shape."""
    shapes = [scene.best(*PLAIN, "metric", "cycles"), scene.best("l1"), scene.best("additive")]
    ranked = sorted((trial for trial in shapes if trial), key=lambda trial: trial.merit)
    if len(ranked) > 1 and ranked[1].merit - ranked[0].merit < settings.OUT_OF_REACH * scene.size:
        first, second = ranked[:2]
        weight = second.score.amplitude / first.score.amplitude
        kernel, alphas = (
            first.kernel + weighted(second.kernel, weight),
            first.alphas + weight * second.alphas,
        )
        price = max(first.choices, second.choices)
        yield Start(kernel, alphas, choices=price, inherited=first.tuned + second.tuned)


def short_scale(scene: Scene) -> Iterator[Start]:
    """A rough term that takes over half of the noise."""
    if (base := plain(scene)) and (best := scene.best()):
        rough = with_profile(base.kernel._widened(0.1), "matern12", [])
        weight = best.alpha / scene.objective.typical_weight / 2 or 1e-6
        kernel = best.kernel + weighted(rough, weight)
        yield Start(kernel, best.alphas / 2, choices=best.choices, inherited=best.tuned)


def another_scale(scene: Scene) -> Iterator[Start]:
    """One more term, whose length is scanned from the rows' spacing to their extent."""
    table, base, best = scene.table, plain(scene), scene.best()
    if base is None or best is None:
        return
    term, settled = with_profile(base.kernel, "matern32", []), table.settle(best.kernel)
    columns, spreads, _ = lengths_of(scene, base)
    shortest = float((factors(term)[0].length_scale / spreads).min())
    X = table.rows.X[:: len(table.rows) // settings.PROBED_ROWS + 1].copy()
    here, noise = settled.features.of(X), best.alpha / scene.objective.typical_weight
    for length in geometric(
        4 * len(table.rows) ** (-1 / len(table.numbers)), 4, settings.SCAN_RATIO
    ):
        # It starts with the variance that the model already has over that length.
        there = here + length * here.std(axis=0) / np.sqrt(len(columns))
        varying = np.mean(settled.diagonal(here) - settled.matrix(here, there).diagonal())
        added = weighted(term._widened(length / shortest), abs(float(varying)) / 2 + noise)
        yield Start(best.kernel + added, best.alphas, choices=best.choices)


def trend(scene: Scene) -> Iterator[Start]:
    table, best = scene.table, scene.best()
    if best and table.numbers and not any(isinstance(own, Linear) for own in best.kernel._walk()):
        numbers = numbers_of(scene, best)
        weight = 0.3 * (best.kernel._variance or 1) / len(numbers)
        line = Linear(columns=table.standardised(numbers))
        # A forecast follows a line for ever, so there its slope pays as a tuned number does.
        price = best.choices + settings.PRICE * (table.clock is not None)
        yield Start(best.kernel + weight * line, best.alphas, best.free, price, best.tuned)


def for_new_levels(scene: Scene) -> Iterator[Start]:
    """Where a level all but fixes y, the likelihood has no use for the other columns, though they
    are all that a new level has. So they are tuned with whole levels left out, and the level's own
    effect is added with the weight of what they leave."""
    table, column = scene.table, scene.table.open_category
    if column is None or not scene.far or not table.numbers or (best := scene.best()) is None:
        return
    if not best.far or best.far[-1].error.mean() < settings.LEVELS_DECIDE * best.score.error.mean():
        return
    lengths = table.spreads(table.numbers) * np.sqrt(len(table.numbers)) * 2
    others = on_categories([own for own in table.categories if own != column])
    start = scene.start(product([Matern(lengths, 2.5, columns=table.numbers), others]), 1.0)
    descent = Descent(scene.far[-1].objective, start, by_error=True)
    if descent.begin() < np.inf:
        found = descent.run(settings.STEPS, usual_gain(scene.size))
        # The rows of a level were counted as independent, so alpha holds its effect once for each.
        rows = len(table.rows) / len(np.unique(table.values([column])))
        weight = found.alpha / scene.objective.typical_weight / rows
        yield Start(found.kernel + weight * same([column]), found.alphas / rows, stays=True)


def polish(scene: Scene) -> Iterator[Start]:
    """The likelihood knows nothing of the user's groups or splits. For those, another alpha, width
    and weights may do better."""
    if (best := scene.best()) and best.free is not Free.NOTHING:
        price = settings.PRICE * (
            best.tuned + (1 + len(best.kernel.terms)) * best.score.design_effect
        )
        yield replace(best, free=Free.WIDTH, choices=best.choices + price)
