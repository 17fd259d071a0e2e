"""The prior on log alpha and one kernel's theta, and the directions that a descent may take."""

import numpy as np

from .._runtime.types import Floats, Mask
from ..kernels._prior import Prior
from . import settings
from .objectives.base import Objective
from .trials import TINY, Free, Start


class JointPrior:
    def __init__(self, start: Start, objective: Objective, alphas: tuple[float, float]) -> None:
        """`alphas` are the least and the most."""
        kernel, table = start.kernel, objective.table
        self._rows, self._is_flat = len(table.rows), start.flat_prior
        usual = np.log(settings.USUAL_NOISE * objective.typical_alpha(kernel))
        ends = np.log(np.maximum(alphas, TINY))
        self._parts, size = [(slice(0, 1), Prior(usual, settings.NOISE_WIDTH, *ends))], 1
        for (own, parameter), extents in zip(
            kernel._free_parameters(), table.extents(kernel), strict=True
        ):
            theta = parameter.theta(own)
            place, size = slice(size, size + len(theta)), size + len(theta)
            self._parts.append((place, own._prior(parameter.name, theta, extents)))
        self._low, self._high, self._steps = np.empty((3, size))
        roles = np.empty(size, object)
        for place, prior in self._parts:
            self._low[place], self._high[place] = prior.low, prior.high
            self._steps[place], roles[place] = prior.step, prior.role
        given = kernel.bounds.T
        for limit, own in zip((self._low, self._high), given, strict=True):
            limit[1:] = np.where(np.isfinite(own), own, np.clip(limit[1:], *given))

        # As columns, of which the first is alpha's; or None for all.
        self.directions: Floats | None = None
        self.units = self._steps  # the size of a usual move along each
        self.is_crowded = size > settings.MOST_PARAMETERS and not start.written
        if start.free is Free.WIDTH or self.is_crowded:
            alone = [0, *np.flatnonzero(roles == "weight")]
            together = [roles == "length"] if "length" in roles else []
            self.directions = (
                np.column_stack([*(np.arange(size) == j for j in alone), *together]) * 1.0
            )
            self.units = np.ones(self.directions.shape[1])

    def along(self, values: Floats) -> Floats:
        """A gradient or a curvature, in those directions."""
        if (directions := self.directions) is None:
            return values
        return np.asarray(
            values @ directions if values.ndim == 1 else directions.T @ values @ directions
        )

    def moved(self, place: Floats, move: Floats) -> Floats:
        whole = move if self.directions is None else self.directions @ move
        return np.asarray(np.clip(place + whole, self._low, self._high))

    def may_move(self, place: Floats, gradient: Floats) -> Mask:
        """For each direction. What presses against a bound stays there."""
        room = np.array([place - self._low, self._high - place]) > 1e-9
        down, up = room if self.directions is None else room @ self.directions > 0
        return np.asarray((down & (gradient >= 0)) | (up & (gradient <= 0)))

    def penalty(self, place: Floats) -> tuple[float, Floats, Floats]:
        """-2 log prior, its gradient, and the curvature of a parabola that lies above it."""
        total, slopes = 0.0, np.zeros_like(place)
        curvature = np.diag((settings.VAGUE_WIDTH * self._steps) ** -2.0)
        for own, prior in [] if self._is_flat else self._parts:
            theta, width = place[own], prior.width
            if prior.proportions:
                width /= np.sqrt(1 + len(theta) / (settings.PLENTY * self._rows))
                each = (_about_centre(theta - sizes, width) for sizes in prior.proportions)
                z = min(each, key=lambda z: np.log1p(z**2).sum())
            else:
                z = (theta - prior.centre) / width
            pulls = 4 / (1 + z**2) / width**2
            total, slopes[own] = total + 2 * np.log1p(z**2).sum(), pulls * z * width
            curvature[own, own] += np.diag(pulls)
            if prior.proportions:  # their centre moves with them
                curvature[own, own] -= np.outer(pulls, pulls / pulls.sum())
        return float(total), slopes, curvature


def _about_centre(offsets: Floats, width: float) -> Floats:
    """In widths from their most likely centre, which a few rounds of reweighting find."""
    centre = np.sort(offsets)[[(len(offsets) - 1) // 2, len(offsets) // 2]].sum() / 2
    for _ in range(5):
        pulls = 1 / (width**2 + (offsets - centre) ** 2)
        centre = pulls @ offsets / pulls.sum()
    return np.asarray((offsets - centre) / width)
