"""Which moves a request calls for, in order. Each starts from what those before it have found."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ...kernels._arguments import kernel_name
from ..request import Request
from ..table import Table
from ..trials import Start
from . import given, outputs, radial, series, structure
from .base import Move

_SCREENING = [
    Move("the columns that show an effect alone", radial.screened, "own"),
    Move("a model with little noise", radial.without_noise, "own"),
    Move("idle columns again", radial.revived, "own"),
]
_LENGTHS = [Move("a length scale for each column", radial.own_lengths, "own"), *_SCREENING]
_SMOOTHNESS = [
    Move("a smoother kernel", partial(radial.next_profile, -1), repeats=2),
    Move("a rougher kernel", partial(radial.next_profile, 1), repeats=2),
]
_METRIC = Move("a learnt metric", radial.metric, "metric")
_SCORES = Move("scores for levels", structure.scored_levels, "scored")
_SIMPLEST = [
    Move("the mean", radial.the_mean, "mean"),
    Move("ridge regression", radial.ridge, "ridge"),
]
_SIMULATOR = Move("a simulator's model", radial.simulator, "simulator")
_SHAPES = [
    Move("fewer columns", radial.fewer_columns, "own"),
    _SIMULATOR,
    Move("a line along the running index", radial.line_along_the_index, "line"),
    Move("without the running index", radial.without_the_index),
    Move("the globe", radial.on_the_globe, "globe"),
    _SCORES,
    Move("cycles", series.cycles, "cycles"),
    Move("warped columns", radial.warps, "warped"),
    Move("the L1 kernel", radial.l1, "l1"),
    _METRIC,
    Move("additive effects", structure.additive, "additive"),
]
_SUMS = [
    Move("the sum of two shapes", structure.pair, "pair"),
    Move("a short length scale", structure.short_scale, "short"),
    Move("a trend", structure.trend, "trend"),
    Move("a model for new levels", structure.for_new_levels, "new levels"),
]
_POLISH = Move("to lower the held-out error", structure.polish, "polished", by_error=True)


@dataclass
class Moves:
    first: list[Move]  # on a sample
    later: list[Move] = field(default_factory=list)  # on more rows
    last: list[Move] = field(default_factory=list)  # on the most
    on_maps: list[Move] = field(default_factory=list)  # instead of those two
    explores: bool = False  # most of the first moves will be given up
    on_grids: bool = False  # some kernels have nothing to descend


def _is_alike(earlier: Start, kernels: list[Any], table: Table, request: Request) -> bool:
    """Whether the user's one expression differs from the last result only in its theta."""
    kernel, theta = given.tunable(kernels[0], table, request), earlier.kernel.theta
    if kernel is None or len(kernels) > 1 or len(theta) != len(kernel.theta):
        return False
    return kernel.with_theta(theta) == earlier.kernel.with_theta(theta)


def moves_for(request: Request, table: Table, earlier: Start | None) -> Moves:
    if isinstance(request.moves, Moves):
        return request.moves
    kernels = request.kernels or (list(radial.PROFILES) if request.gammas else [])
    # The others start from the first, which is best a middling smoothness, and never L1.
    names = [own for own in kernels if request.learns_lengths(own)]
    names.sort(key=lambda name: (name == "laplacian", name not in ("matern32", "matern52")))
    shared = Move(
        "one length scale", partial(radial.shared_length, [*names, "matern32"][0]), "shared"
    )
    moves = Moves([shared, *_LENGTHS] if names else [], explores=bool(names))
    if not kernels:
        moves = Moves([*_SIMPLEST, shared, *_LENGTHS, *_SMOOTHNESS, *_SHAPES], explores=True)
        moves.later = [_SCORES, _METRIC, *_SUMS, *outputs.moves_of(outputs.noticed)]
        scale = Move("another length scale", structure.another_scale, "scales", repeats=2)
        moves.on_maps = [*_SMOOTHNESS, _METRIC, scale, *_SMOOTHNESS]
    for name in names[1:]:
        moves.first.append(
            Move(name, radial.l1 if name == "laplacian" else partial(radial.profile, name), name)
        )
    for place, kernel in enumerate(k for k in kernels if not request.learns_lengths(k)):
        name, contest = kernel_name(kernel), f"given {place}"
        if expression := given.tunable(kernel, table, request):
            moves.first += [
                Move("the kernel as given", partial(given.as_written, expression), contest),
                Move(
                    "the kernel, sized to the data",
                    partial(given.sized_to_data, expression),
                    contest,
                ),
            ]
        else:
            moves.first.append(Move(name, partial(given.on_a_grid, kernel), contest))
            moves.on_grids = True
    if (
        earlier
        and not moves.on_grids
        and (moves.explores or _is_alike(earlier, kernels, table, request))
    ):
        resumed = replace(earlier, resumes=True)
        moves = Moves([Move("the last result", lambda _: [resumed], "earlier")])
    has_sets = table.rows.groups is not None or table.rows.splits is not None
    if request.criterion == "auto" and has_sets:
        moves.last = [_POLISH]
    return moves


def smooth_moves(request: Request, table: Table) -> list[Move]:
    """For values and slopes. Rough kernels have no slopes, and screening reads y alone."""
    smooth = replace(request, kernels=request.kernels or ["matern52", "rbf", "matern32"])
    moves = [own for own in moves_for(smooth, table, None).first if own not in _SCREENING]
    return [*moves, _SIMULATOR] if request.is_default else moves
