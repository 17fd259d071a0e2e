"""Models of several outputs in one column of y: sums of a covariance among the outputs times a
kernel on the inputs (Álvarez, Rosasco and Lawrence, Kernels for vector-valued functions, 2012)."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.types import Floats, Indices, Mask
from ...kernels import Constant, Coregional, Kernel, Linear, Product, Scored, Sum
from .. import settings
from ..table import Table
from ..trials import Start, Trial
from .base import Move, Scene
from .radial import factors, on_categories, plain, product, same, with_profile

CONTEST = "outputs"


@dataclass(frozen=True, eq=False)
class Outputs:
    column: Any
    levels: list[Any]
    spreads: Floats  # of y in each
    counts: Indices  # of values in each
    bases: Sequence[Trial]  # models of the inputs alone, in whose y each output has a spread of one
    same_row: Kernel | None  # zero but for values that were read together; None if alpha is given
    numbers: list[Any]  # among the inputs

    @property
    def price(self) -> float:
        """Of a further term. Its prior lies about its start, and so does not pay for it."""
        return settings.PRICE_OF_A_SCALE * len(self.levels)

    @property
    def best_bases(self) -> list[Trial]:
        return sorted(self.bases, key=lambda own: own.score.error.mean())[: settings.MOST_BASES]

    def among(self, size: float, bounds: str | None = None) -> Coregional:
        """Independent, with this variance for a spread of one."""
        factor = np.diag(self.spreads * np.sqrt(size))
        return Coregional(factor, levels=self.levels, columns=[self.column], factor_bounds=bounds)

    def means(self, scene: Scene, amplitude: float) -> list[Kernel]:
        weight = Constant(settings.MEANS_VARIANCE / amplitude, value_bounds="fixed")
        return [weight * same([self.column])] if scene.objective.request.fit_intercept else []


Find = Callable[[Scene], Outputs | None]
Shapes = Callable[[Outputs, Kernel, Scene], Iterator[Kernel]]


def summands(kernel: Kernel) -> list[Kernel]:
    return [*kernel.kernels] if isinstance(kernel, Sum) else [kernel]


def total(terms: list[Kernel]) -> Kernel:
    return Sum(*terms) if len(terms) > 1 else terms[0]


def noise_place(kernel: Kernel, same_row: Kernel | None) -> int | None:
    """Which summand is the covariance of the noise."""
    each = enumerate(summands(kernel))
    return next((k for k, own in each if any(same_row == part for part in own._children)), None)


def apart(outputs: Outputs, scene: Scene) -> Iterator[Start]:
    """Each output keeps the model that it has by itself."""
    bases, column = outputs.bases, outputs.column
    sizes = np.array([base.score.amplitude if outputs.same_row else 1 for base in bases])
    terms: list[Kernel] = [
        Product(Linear(columns=[Scored(column, [level], [np.sqrt(size)])]), base.kernel)
        for level, size, base in zip(outputs.levels, sizes, bases, strict=True)
    ]
    noises = sizes * [base.alpha for base in bases]
    alpha = noises.min() / 2
    if outputs.same_row:
        own = replace(outputs, spreads=np.sqrt(noises - alpha)).among(1, "independent")
        terms.append(Product(own, outputs.same_row))
    kernel = total(terms + outputs.means(scene, 1))
    yield Start(kernel, np.array([alpha]), choices=sum(own.choices for own in bases), stays=True)


def _shared(find: Find, scene: Scene) -> Iterator[Start]:
    if (outputs := find(scene)) is None:
        return
    for base in outputs.best_bases:
        terms = [Product(outputs.among(1), base.kernel)]
        kernel = total([*terms, *outputs.means(scene, base.score.amplitude)])
        start = scene.after(base, kernel)
        yield replace(start, alphas=start.alphas * outputs.spreads.min() ** 2)


def _with_noises(find: Find, correlated: bool, scene: Scene) -> Iterator[Start]:
    """Half of alpha becomes a noise for each output, or that noise becomes correlated."""
    if not ((best := scene.best(CONTEST)) and (outputs := find(scene)) and outputs.same_row):
        return
    terms, bounds = summands(best.kernel), None if correlated else "independent"
    if (place := noise_place(best.kernel, outputs.same_row)) is not None:
        if (own := terms[place]._children[0]._arguments())["factor_bounds"] != bounds:
            terms[place] = Product(Coregional(**own | {"factor_bounds": bounds}), outputs.same_row)
            yield Start(total(terms), best.alphas, choices=best.choices + settings.PRICE)
        return
    # A model with one noise may have given it up for the sake of the most exact output.
    signal = scene.objective.typical_alpha(terms[0]) / np.mean(outputs.spreads**2)
    for noise in best.alpha / 2 / outputs.spreads.min() ** 2, settings.FIRST_NOISE * signal:
        added = Product(outputs.among(noise, bounds), outputs.same_row)
        yield Start(total([*terms, added]), best.alphas / 2, choices=best.choices + outputs.price)


def _another_term(find: Find, shapes: Shapes, scene: Scene) -> Iterator[Start]:
    if not ((best := scene.best(CONTEST)) and (outputs := find(scene))):
        return
    terms, size = summands(best.kernel), scene.objective.typical_alpha
    for shape in shapes(outputs, terms[0]._children[1], scene):
        share = settings.ADDED_SHARE * size(terms[0]) / size(outputs.among(1) * shape)
        kernel = total([terms[0], Product(outputs.among(share), shape), *terms[1:]])
        yield Start(kernel, best.alphas, choices=best.choices + outputs.price)


def _other_bases(outputs: Outputs, first: Kernel, _: Scene) -> Iterator[Kernel]:
    yield from (base.kernel for base in outputs.best_bases)


def _longer(_: Outputs, first: Kernel, scene: Scene) -> Iterator[Kernel]:
    """What sets a costly simulator apart from a cheap one is mostly simpler than either."""
    yield with_profile(first._widened(settings.SCAN_RATIO), "rbf", [])


def _line(outputs: Outputs, first: Kernel, scene: Scene) -> Iterator[Kernel]:
    if outputs.numbers:
        yield Linear(columns=scene.table.standardised(outputs.numbers))


def _fidelities(find: Find, shapes: Shapes, flat: bool, scene: Scene) -> Iterator[Start]:
    """Each output is a multiple of the commonest, plus a simple function of its own (Kennedy and
    O'Hagan, Biometrika 87, 2000). A few runs cannot lead a descent there from independence."""
    if scene.size > settings.MOST_RUNS or not (
        (best := scene.best(CONTEST)) and (outputs := find(scene))
    ):
        return
    learnt: Any = summands(best.kernel)[0]._children[0]
    size, count = scene.objective.typical_alpha, len(outputs.levels)
    is_costly = np.arange(count) != outputs.counts.argmax()
    costly = replace(outputs, spreads=outputs.spreads * is_costly)
    for signs, base in itertools.product(
        np.unique([np.ones(count), np.copysign(1, learnt.covariance[0])], axis=0),
        outputs.best_bases,
    ):
        factor = np.outer(signs * outputs.spreads, np.eye(count)[0])
        common = Coregional(**outputs.among(1, "independent")._arguments() | {"factor": factor})
        for width in settings.FIDELITY_WIDTHS:
            smooth = with_profile(summands(base.kernel)[0], "rbf", [])._widened(width)
            first = Product(common, smooth)
            for shape in shapes(outputs, smooth, scene):
                share = settings.ADDED_SHARE * size(first) / size(outputs.among(1) * shape)
                terms: list[Kernel] = [first, Product(costly.among(share, "independent"), shape)]
                terms += outputs.means(scene, scene.objective.typical_weight / size(first))
                alphas = np.array([settings.FIDELITY_NOISE * size(first)])
                choices = base.choices + settings.PRICE_OF_A_MULTIPLE * (count - 1)
                yield Start(total(terms), alphas, choices=choices, flat_prior=flat)


def _smoother(scene: Scene) -> Iterator[Start]:
    """Outputs that tell of each other may show that what looked rough or noisy is not."""
    if best := scene.best(CONTEST):
        first, *others = summands(best.kernel)
        if (smooth := with_profile(first, "rbf", [])) != first:
            yield replace(best, kernel=total([smooth, *others]))


def shared_noise(find: Find) -> Move:
    return Move("correlated noise", partial(_with_noises, find, True), CONTEST)


def moves_of(find: Find, *, one_product: bool = False, as_given: bool = False) -> list[Move]:
    """`one_product` keeps to a kernel that the solver for crossed rows can take, and `as_given` to
    the user's kernels."""
    moves = [
        Move("correlated outputs", partial(_shared, find), CONTEST),
        Move("a noise for each output", partial(_with_noises, find, False), CONTEST),
    ]
    if not one_product:
        moves.append(shared_noise(find))
        shapes: list[Shapes] = [_other_bases] if as_given else [_other_bases, _longer, _line]
        moves += [Move("a second term", partial(_another_term, find, s), CONTEST) for s in shapes]
    if not (one_product or as_given):
        # Without a prior a descent reaches exact fits, but pays more for many parameters.
        kinds = (_longer, False), (_longer, True), (_line, True)
        moves += [Move("fidelities", partial(_fidelities, find, *own), CONTEST) for own in kinds]
    return moves if as_given else [*moves, Move("a smoother kernel", _smoother, CONTEST)]


def with_levels(kernel: Kernel, table: Table) -> Kernel:
    """Each `Coregional` that has no levels gets the table's, each with y's spread there."""
    if not (isinstance(kernel, Coregional) and kernel.levels is None and kernel.columns):
        return kernel._with_children([with_levels(child, table) for child in kernel._children])
    values, settled = (
        table.values(kernel.columns)[:, 0],
        table.settle(Linear(columns=kernel.columns)),
    )
    levels = codes = np.unique(values[~np.isnan(values)]).tolist()
    if not 0 < len(codes) <= settings.MOST_OUTPUTS:
        raise ValueError(
            f"Coregional learns a covariance among 1 to {settings.MOST_OUTPUTS} levels, but the "
            f"column {kernel.columns[0]!r} has {len(codes)}. Read it with Categorical."
        )
    (source,) = settled.features.every
    if table.columns and type(source) is int and table.columns.categorical[source]:
        levels = [table.columns.items[source].levels[int(code)] for code in codes]
    spreads = np.array([table.rows.y[values == code].std() or 1 for code in codes])
    factor = None if kernel.factor_bounds == "fixed" else np.diag(spreads)
    return Coregional(**kernel._arguments() | {"factor": factor, "levels": levels})


def noticed(scene: Scene) -> Outputs | None:
    """A category whose levels are outputs: they have very different scales, or are the fidelities
    of a simulator. Where several change the scale, their effects multiply, which a family suits."""
    table, base = scene.table, plain(scene)
    if base is None or table.columns is None or table.rows.y.shape[1] > 1:
        return None
    # Fidelities may start far behind. On more rows, such a start is given up.
    tried, reach = scene.best(CONTEST), settings.OUT_OF_REACH * scene.size
    if tried and scene.size > settings.MOST_RUNS and tried.merit > scene.ranked()[0].merit + reach:
        return None
    y, weights, found = table.rows.y[:, 0], table.rows.weights, []
    for j in np.flatnonzero(table.columns.categorical).tolist():
        codes = table.rows.X[:, j]
        if len(table.columns.items[j].levels) > settings.MOST_NOTICED or np.isnan(codes).any():
            continue
        each = codes == np.unique(codes)[:, None]
        if len(each) < 2 or each.sum(axis=1).min() < settings.LEAST_VALUES:
            continue
        if _differ_in_scale([y[own] for own in each]) or _are_fidelities(scene, base, each):
            found.append((j, each))
    if len(found) != 1:
        return None
    ((j, each),) = found
    spreads = np.sqrt([np.cov(y[own], aweights=weights[own], ddof=0) for own in each])
    levels = [table.columns.items[j].levels[int(code)] for code in np.unique(table.rows.X[:, j])]
    others = [own for own in table.categories if own != table.name(j)]
    alone = replace(base, kernel=product([factors(base.kernel)[0], on_categories(others)]))
    same_row = same(table.numbers + others)
    return Outputs(table.name(j), levels, spreads, each.sum(1), [alone], same_row, table.numbers)


def _differ_in_scale(values: list[Floats]) -> bool:
    """By their quartiles, so that a few far values or a few rows cannot make it seem so."""
    logs = np.log([np.ptp(np.quantile(own, [0.25, 0.75])) or np.nan for own in values])
    doubts = settings.SIGNIFICANT / np.sqrt([len(own) for own in values])
    return bool((logs - doubts).max() - (logs + doubts).min() > np.log(settings.OTHER_SCALE))


def _are_fidelities(scene: Scene, base: Trial, each: Mask) -> bool:
    """A simulator has few runs, and fewer still are costly. They are predicted closely, or are too
    few to be, or the costly ones repeat the inputs of cheap ones."""
    table, counts = scene.table, each.sum(axis=1)
    if (
        len(table.categories) != 1
        or len(each) > settings.MOST_FIDELITIES
        or scene.size > settings.MOST_RUNS
        or counts.max() < settings.CHEAP_RUNS * counts.min()
        or not all(np.ptp(table.rows.y[own]) for own in each)
    ):
        return False
    places = np.unique(table.values(table.numbers), axis=0, return_inverse=True)[1].ravel()
    is_nested = places.max() + 1 == len(set(places[each[counts.argmax()]])) == counts.max()
    is_few = scene.size < settings.FEW_RUNS * len(base.kernel.theta)
    return bool(is_nested or is_few or base.score.error.mean() < settings.NEARLY_EXACT)
