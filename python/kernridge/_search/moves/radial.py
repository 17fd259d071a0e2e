"""The plain models: one radial kernel on the numbers, times one on the categories."""

import copy
import functools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from ..._runtime.types import Floats
from ...kernels import Categorical, Constant, Kernel, Laplacian, Linear, Mapped, Product, Scaled
from ...kernels._arguments import RADIAL
from ...kernels._derived import has_joint, parts_of, per_part
from ...kernels._internal import Distance
from ...kernels._settled import SettledKernel
from ...kernels._stationary import Radial
from .. import settings
from ..descent import Descent, usual_gain
from ..ladder import geometric
from ..trials import Free, Start, Trial
from .base import Scene
from .screening import marginal_effects

# From smooth to rough, with the lengths at which they fit about alike.
PROFILES = {"rbf": 1.0, "matern52": 1.6, "matern32": 2.4, "matern12": 6.0}
PLAIN = "shared", "own", "globe", "scored", "warped"


def product(kernels: Iterable[Kernel | None]) -> Kernel:
    return functools.reduce(
        operator.mul, [k for k in kernels if k is not None] or [Constant(value_bounds="fixed")]
    )


def factors(kernel: Kernel) -> tuple[Any, Any]:
    """The kernel on numbers and the one on categories, of a plain model. Either may be None."""
    both = kernel.kernels if isinstance(kernel, Product) else (kernel,)
    numbers = next((k for k in both if isinstance(k, Radial | Mapped)), None)
    return numbers, next((k for k in both if isinstance(k, Categorical)), None)


def same(columns: list[Any]) -> Categorical:
    """One between rows that agree in all these columns, and otherwise zero."""
    return Categorical(0.0, columns=columns, correlation_bounds="fixed")


def on_categories(categories: list[Any]) -> Categorical | None:
    """At first they may all differ and still leave some correlation."""
    if not categories:
        return None
    correlation = np.exp(-min(0.2, 1 / len(categories)))
    return Categorical(np.full(len(categories), correlation), columns=categories)


def with_lengths(kernel: Kernel, lengths: dict[Any, float]) -> Kernel:
    """The plain model on these numbers."""
    radial, categorical = factors(kernel)
    radial = copy.copy(radial)
    radial.columns, radial.length_scale = [*lengths], np.array([*lengths.values()])
    return product([radial, categorical])


def lengths_of(scene: Scene, trial: Trial) -> tuple[list[Any], Floats, Floats]:
    """A plain model's numbers, their spreads, and its lengths in those spreads."""
    radial = factors(trial.kernel)[0]
    spreads = scene.table.spreads(radial.columns)
    return radial.columns, spreads, radial.length_scale / spreads


def lengths_by_number(scene: Scene, trial: Trial) -> dict[Any, float]:
    """A plain model's lengths, as `with_lengths` takes them."""
    columns, spreads, lengths = lengths_of(scene, trial)
    return dict(zip(columns, lengths * spreads, strict=True))


def plain(scene: Scene) -> Trial | None:
    """The plain model on numbers to build on. Own lengths say more of the columns than a shared one
    does, so they are preferred while they are within reach."""
    best, own = scene.best(*PLAIN), scene.best(*PLAIN[1:])
    if best is None or not scene.table.numbers:
        return None
    return own if own and own.merit < best.merit + settings.OUT_OF_REACH * scene.size else best


def named(
    name: str, lengths: Floats | float, columns: list[Any] | None, shape: list[float]
) -> Radial:
    held = {"alpha_bounds": "fixed"} if name == "rational_quadratic" else {}
    return RADIAL[name](lengths, *(shape if held else []), columns=columns, **held)


def with_profile(kernel: Kernel, name: str, shape: list[float]) -> Kernel:
    """With its first Euclidean kernel replaced by the named one."""
    if isinstance(kernel, Radial) and kernel._metric != "manhattan":
        ratio = PROFILES.get(name, 1) / PROFILES.get(kernel._shorthand, 1)
        return named(name, kernel.length_scale * ratio, kernel.columns, shape)
    first = _euclidean(kernel)
    return kernel._with_children(
        [
            with_profile(k, name, shape) if first and _euclidean(k) is first else k
            for k in kernel._children
        ]
    )


def _euclidean(kernel: Kernel) -> Radial | None:
    return next(
        (k for k in kernel._walk() if isinstance(k, Radial) and k._metric != "manhattan"), None
    )


def the_mean(scene: Scene) -> Iterator[Start]:
    yield scene.start(product([]), 1.0)


def ridge(scene: Scene) -> Iterator[Start]:
    """A slope for each number, and an effect for each level."""
    table = scene.table
    if table.numbers:
        line = Linear(columns=table.standardised(table.numbers))
        yield scene.start(product([line, on_categories(table.categories)]), 1.0)


def shared_length(name: str, scene: Scene) -> Iterator[Start]:
    """One length for all numbers, in their spreads or in their ranges. It is scanned from the rows'
    spacing to their extent."""
    table, shape = scene.table, scene.objective.request.shape
    categorical = on_categories(table.categories)
    if not table.numbers:
        yield scene.start(product([categorical]), settings.FIRST_NOISE)
        return
    columns = table.numbers + table.places
    values = table.values(
        [own for column in columns for own in parts_of(column)], scene.objective.blocks[0]
    )
    metric = SettledKernel(Distance(RADIAL[name]()._metric), values.shape[1])
    _, *geometries = table.sizes(columns)
    differ = np.ptp(np.log(geometries[0] / geometries[1])) > np.log(2)
    for sizes in geometries[: 1 + differ]:
        points = np.ascontiguousarray((values - values[0]) / per_part("sizes", sizes, columns))
        distances = metric.matrix(points[:: len(points) // settings.PROBED_ROWS + 1].copy(), points)
        typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        nearest = float(np.median(np.where(distances > 0, distances, typical).min(axis=1)))
        for length in geometric(min(2 * nearest, typical), 2 * typical, settings.SCAN_RATIO):
            kernel = product([named(name, length * sizes, columns, shape), categorical])
            yield scene.start(kernel, settings.FIRST_NOISE, Free.WIDTH)


def own_lengths(scene: Scene) -> Iterator[Start]:
    """From the shared length, or from what each column shows by itself."""
    table, shared = scene.table, scene.best("shared")
    if (
        shared is None
        or not table.numbers
        or len(table.numbers + table.places + table.categories) == 1
    ):
        return
    if len(table.numbers) <= settings.MOST_LENGTHS:
        # From a model that calls y noise, no slope leads to columns that matter only together.
        start = scene.after(shared, shared.kernel)
        most = settings.MOST_NOISE * scene.objective.typical_alpha(shared.kernel)
        yield replace(start, alphas=np.minimum(start.alphas, most))


def screened(scene: Scene) -> Iterator[Start]:
    table, shared = scene.table, scene.best("shared")
    if shared is None or len(table.numbers) < 2 or table.places:
        return
    rates, fast = _screened(scene)
    if rates.any() and len(rates) > 1:
        kept = np.sort(np.argsort(-rates, kind="stable")[: settings.MOST_LENGTHS])
        kept = kept if len(kept) == len(rates) else kept[rates[kept] > 0]
        price = price_of_choosing(len(kept), len(rates))
        rates = np.sqrt(rates / rates.sum() + 0.02 / len(rates))
        for stretch in 1, 3:
            lengths = np.minimum(stretch * table.spreads(table.numbers) / rates, fast)
            own = {table.numbers[k]: lengths[k] for k in kept}
            yield scene.start(with_lengths(shared.kernel, own), settings.FIRST_NOISE, choices=price)


def _screened(scene: Scene) -> tuple[Floats, Floats]:
    """The share of y that each number explains by itself, and its length if that is short."""
    table = scene.table
    chosen = slice(None, None, len(table.rows) // settings.SCREENED_ROWS + 1)
    centres, spreads, _ = table.sizes(table.numbers)
    effects = marginal_effects(
        (table.values(table.numbers, chosen) - centres) / spreads, table.rows.y[chosen]
    )
    return effects.shares, effects.lengths * spreads


def price_of_choosing(kept: int, among: int) -> float:
    return float(2 * (gammaln(among + 1) - gammaln(kept + 1) - gammaln(among - kept + 1)))


def next_profile(way: int, scene: Scene) -> Iterator[Start]:
    """One step rougher, or smoother, than the best model that has a smoothness."""
    ladder = [*PROFILES]
    base = next((own for own in scene.ranked() if _euclidean(own.kernel)), None)
    radial = base and _euclidean(base.kernel)
    if base and radial and radial._shorthand in ladder:
        place = ladder.index(radial._shorthand) + way
        if 0 <= place < len(ladder):
            yield replace(base, kernel=with_profile(base.kernel, ladder[place], []))


def profile(name: str, scene: Scene) -> Iterator[Start]:
    """The named kernel, from the best lengths so far."""
    if base := plain(scene) and scene.best(*PLAIN):
        shape = scene.objective.request.shape
        yield replace(base, kernel=with_profile(base.kernel, name, shape))


def warps(scene: Scene) -> Iterator[Start]:
    """Each column's warp joins it with a length of its own, so that either may take over."""
    if (base := plain(scene)) is None:
        return
    (columns, _, lengths), own = lengths_of(scene, base), lengths_by_number(scene, base)
    kept = np.argsort(lengths, kind="stable")[: settings.MOST_WARPS]
    for k in kept:
        if columns[k] in scene.table.numbers and (warp := scene.table.warp(columns[k])):
            # One that was idle may matter once it is warped.
            length = min(lengths[k], 10 * lengths.min()) * scene.table.spreads([warp])[0]
            own[warp], own[columns[k]] = length * np.sqrt(2), own[columns[k]] * np.sqrt(2)
    if len(own) > len(columns):
        price = price_of_choosing(len(kept), len(columns))
        yield scene.after(base, with_lengths(base.kernel, own), price)


def l1(scene: Scene) -> Iterator[Start]:
    """The L1 kernel, which like a tree follows steps along single columns."""
    if (base := plain(scene)) is None:
        return
    columns, spreads, lengths = lengths_of(scene, base)
    # Under L1 a weak column counts in proportion, where before it counted by its square.
    rates = 1 / lengths
    lengths = spreads * rates.sum() / np.linalg.norm(rates) / (rates * np.sqrt(rates / rates.max()))
    for stretch in 1, settings.SCAN_RATIO:
        kernel = product([Laplacian(stretch * lengths, columns=columns), factors(base.kernel)[1]])
        noise = base.score.error.mean() / 2 / stretch
        yield replace(scene.start(kernel, noise, choices=base.choices), free=base.free)


def metric(scene: Scene) -> Iterator[Start]:
    """A full linear map of the columns that matter most, starting as their length scales."""
    if (base := plain(scene)) is None or scene.best("metric"):
        return
    columns, spreads, lengths = lengths_of(scene, base)
    kept = np.sort(np.argsort(lengths, kind="stable")[: settings.MOST_MAPPED])
    price = price_of_choosing(len(kept), len(columns))
    kept = kept[lengths[kept] < settings.IDLE * lengths.min()]
    if (
        has_joint(columns)
        or len(kept) < 2
        or (lengths[kept] ** -2).sum() < 0.9 * (lengths**-2).sum()
    ):
        return
    # Weak columns start a little stronger, so that the map can still find a use for them.
    common = 2 * float(lengths.min())
    sizes = (np.minimum(lengths / common, np.sqrt(settings.IDLE)) * spreads).tolist()
    centres = scene.table.sizes(columns)[0].tolist()
    scaled = [Scaled(columns[k], centres[k], sizes[k]) for k in kept]
    radial, categorical = factors(base.kernel)
    inner = named(radial._shorthand, common, None, [])
    kernel = product([Mapped(inner, np.eye(len(kept)), columns=scaled), categorical])
    # The lengths that scale its columns were tuned too.
    yield scene.after(base, kernel, price + settings.PRICE * base.tuned)


def fewer_columns(scene: Scene) -> Iterator[Start]:
    """Without those that hardly matter. The prior would never let their lengths reach infinity."""
    if (base := scene.best("own")) is None or not scene.table.numbers:
        return
    columns, spreads, lengths = lengths_of(scene, base)
    kept = np.flatnonzero(lengths < settings.NEGLIGIBLE * max(lengths.min(), 1))
    if len(kept) < len(columns):
        own = {columns[k]: lengths[k] * spreads[k] for k in kept}
        price = price_of_choosing(len(kept), len(columns))
        yield scene.after(base, with_lengths(base.kernel, own), price)


def without_noise(scene: Scene) -> Iterator[Start]:
    """Columns that matter only together show nothing by themselves. A model that may not call y
    noise has to explain it, and finds them."""
    table, base = scene.table, scene.best(*PLAIN)
    if base is None or base.score.error.mean() < settings.NOTHING_EXPLAINED:
        return
    if 2 < len(table.numbers) <= settings.MOST_LENGTHS and not table.places:
        lengths = np.sqrt(len(table.numbers)) * table.spreads(table.numbers)
        kernel = with_lengths(base.kernel, dict(zip(table.numbers, lengths, strict=True)))
        start = scene.start(kernel, settings.FIRST_NOISE)
        alpha = float(np.clip(start.alpha, *scene.objective.alpha_limits(kernel)))
        forced = Descent(scene.objective.with_alpha(alpha), start)
        if forced.begin() < np.inf:
            found = forced.run(settings.STEPS, usual_gain(scene.size))
            # It has picked about as many columns as it has tuned numbers.
            picked = min(round(found.tuned), len(lengths) // 2)
            yield replace(found, choices=price_of_choosing(picked, len(lengths)))


def revived(scene: Scene) -> Iterator[Start]:
    """A column that was given up before the signal was found has no slope to come back by."""
    if base := scene.best("own"):
        columns, spreads, lengths = lengths_of(scene, base)
        longest = settings.REVIVED_LENGTH * np.sqrt(len(columns)) * max(lengths.min() / 2, 1)
        if lengths.max() > 3 * longest:
            own = dict(zip(columns, np.minimum(lengths, longest) * spreads, strict=True))
            yield replace(base, kernel=with_lengths(base.kernel, own))


def simulator(scene: Scene) -> Iterator[Start]:
    """Without noise, a few rows tell lengths apart that the prior would hold together. This is the
    usual model of a computer experiment (Sacks, Welch, Mitchell and Wynn, 1989)."""
    base = scene.best("own")
    if (
        base
        and base.score.error.mean() < settings.NEARLY_EXACT
        and scene.size < settings.FEW_RUNS * len(base.kernel.theta)
    ):
        kernel = with_profile(base.kernel, "rbf", [])
        yield replace(
            base, kernel=kernel, alphas=base.alphas * settings.LEAST_NOISE, flat_prior=True
        )


def without_the_index(scene: Scene) -> Iterator[Start]:
    """New rows lie beyond a running index, where even a faint effect of it is extrapolated."""
    table, base = scene.table, plain(scene)
    if base and table.index_readers(base.kernel):
        own = {c: v for c, v in lengths_by_number(scene, base).items() if c != table.index}
        if own:
            yield replace(base, kernel=with_lengths(base.kernel, own))


def line_along_the_index(scene: Scene) -> Iterator[Start]:
    """A real trend along it goes on, where a curve would bend back."""
    for start in without_the_index(scene):
        line = Linear(columns=scene.table.standardised([scene.table.index]))
        yield replace(start, kernel=start.kernel + 0.3 * line)


def on_the_globe(scene: Scene) -> Iterator[Start]:
    """A region's longitude and latitude as one place, with true distances."""
    table, base = scene.table, plain(scene)
    if base and (sphere := table.sphere) and not table.places:
        columns, _, lengths = lengths_of(scene, base)
        pair = np.array([column in sphere.inputs for column in columns])
        own = {c: v for c, v in lengths_by_number(scene, base).items() if c not in sphere.inputs}
        if pair.any():
            own[sphere] = np.exp(np.log(lengths[pair]).mean()) * table.spreads([sphere])[0]
            yield replace(base, kernel=with_lengths(base.kernel, own), free=Free.ALL)


def numbers_of(scene: Scene, base: Trial) -> list[Any]:
    """The table's numbers, less a running index that this model does without."""
    table = scene.table
    has_index = bool(table.index_readers(base.kernel)) or len(table.numbers) == 1
    return [column for column in table.numbers if has_index or column != table.index]
