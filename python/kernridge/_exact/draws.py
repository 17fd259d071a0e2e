"""Draws of the function from a posterior: exactly, or at any size from nearest neighbours.

The second way draws f from the prior at the training rows and the new ones together, adds noise to
the first, and fits the model to that. What the fit misses of f at the new rows is a draw of the
posterior's deviation (Matheron's rule). Only the prior's draw is approximate, and the fit is exact.
On a series, that draw is exact too.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._data.points import dense
from .._model.fitted import FittedModel
from .._model.posterior import Posterior
from .._model.uncertainty import exact_deviations, standard_normals
from .._runtime.loader import core
from .._runtime.memory import fits_in_memory, require_memory
from .._runtime.types import Data, Floats
from .posterior import ExactPosterior
from .routing import counted_rows
from .series import SeriesRoot, series_cost

# The covariance of this many rows is factored in under a second.
_CHEAP_ROWS = 5000
# The neighbours of each point and the rank of the exact part, in the order that they are tried.
# Each is about eight times the work of the last.
_EFFORTS = (30, 48), (60, 192), (120, 576)
# The covariance is checked at this many rows, and at the nearest other row to each.
_CHECKED_ROWS = 8
# It may miss by this share of the two standard deviations' product. A sample covariance would take
# some thousands of draws to show that.
_TOLERANCE = 0.05
# A variance below this share of the prior's is lost in the rounding of the prior's draw.
_ROUNDING = 1e-10


def _can_use_neighbours(model: FittedModel) -> bool:
    posterior, kernel = model.posterior, model.kernel
    return (
        isinstance(posterior, ExactPosterior)
        and isinstance(posterior.points, np.ndarray)
        and not (kernel.function or kernel.is_precomputed)
        and kernel.is_definite
    )


def most_exact_rows(model: FittedModel) -> float:
    posterior = model.finite_posterior
    if not _can_use_neighbours(model):
        return math.inf
    assert isinstance(posterior, ExactPosterior)
    if posterior.options.error_bars == "exact" or _is_a_series(model):
        return math.inf
    return _most_factored_rows(posterior)


def _most_factored_rows(posterior: Posterior) -> int:
    return 0 if any(map(posterior.variance_bound, set(posterior.alphas.tolist()))) else _CHEAP_ROWS


def _is_a_series(model: FittedModel) -> bool:
    points = model.expansion.points
    return _can_use_neighbours(model) and series_cost(model.kernel, points, 1, 1) is not None


def draws(
    model: FittedModel, table: Data, count: int, rng: np.random.Generator, method: str
) -> Floats:
    """rows × targets × count."""
    if method == "nearest" and not _can_use_neighbours(model):
        raise ValueError(
            "method='nearest' needs an exact model of dense X, with a built-in kernel that is "
            "positive definite. Use method='auto'."
        )
    result = None
    if method == "nearest" or (method == "auto" and table.shape[0] > most_exact_rows(model)):
        result = _NearestDraws(model, table).deviations(count, rng, insist=method == "nearest")
    elif _is_a_series(model) and table.shape[0] > _most_factored_rows(model.finite_posterior):
        result = _NearestDraws(model, table).deviations_of_a_series(count, rng)
    if result is None:
        result = exact_deviations(model, table, count, rng)
    result *= np.sqrt(model.finite_posterior.amplitude)[:, None]
    result += model.predict(table)[..., None]
    return result


class _NearestDraws:
    def __init__(self, model: FittedModel, table: Data) -> None:
        posterior = model.finite_posterior
        assert isinstance(posterior, ExactPosterior)
        self._model, self._posterior, self._table = model, posterior, table
        counted = counted_rows(posterior.weights, posterior.alphas)
        self._counted = np.arange(len(posterior.weights)) if counted is None else counted
        self._X = dense(model.points(table))
        self._points = np.vstack([posterior.points[self._counted], self._X])

    def deviations(self, count: int, rng: np.random.Generator, insist: bool) -> Floats | None:
        """For an amplitude of one. None if exact draws are to be made after all."""
        needed = self._require_memory(count, 1)
        if (found := self._best_root(needed, insist)) is None:
            return None
        return self._deviations(found[0].times, len(self._points) + found[1], count, rng)

    def deviations_of_a_series(self, count: int, rng: np.random.Generator) -> Floats:
        """Its prior is drawn exactly."""
        root = SeriesRoot(self._model.kernel, self._points)
        self._require_memory(count, root.states)
        return self._deviations(root.times, len(self._points) * root.states, count, rng)

    def _require_memory(self, count: int, normals_per_row: int) -> float:
        what = f"Drawing {count} samples at {len(self._X)} rows"
        needed = (
            8 * len(self._points) * count * ((1 + 2 * normals_per_row) * self._model.targets + 5)
        )
        require_memory(needed, what, "Use fewer rows or samples.")
        return needed

    def _deviations(
        self, root: Callable[[Floats], Floats], size: int, count: int, rng: np.random.Generator
    ) -> Floats:
        """`root` turns columns of `size` normal numbers into draws of the prior."""
        model, alphas, (rows, known) = self._model, self._posterior.alphas, self._sizes
        effects = len(model.effects.coefficients) if model.effects else 0
        ends = np.cumsum([size, known, rows, effects])
        normals = standard_normals(rng, int(ends[-1]), model.targets, count)
        result = np.empty((rows, model.targets, count))
        for alpha in np.unique(alphas).tolist():
            targets = alphas == alpha
            own = normals[:, targets].reshape(len(normals), -1)
            of_prior, of_noise, _, of_effects = np.split(own, ends[:-1])
            prior, y = root(of_prior), np.zeros((len(self._posterior.weights), own.shape[1]))
            y[self._counted] = prior[:known] + np.sqrt(self._ridge(alpha)) * of_noise
            fit = self._posterior.solved(alpha, y).expansion(self._posterior.points)
            missed = prior[known:] - fit.values(model.kernel, self._X)
            if model.effects:
                shortfall, factor = model.shortfall(alpha)
                missed += shortfall.predict(self._table) @ factor @ of_effects[: factor.shape[1]]
            result[:, targets] = missed.reshape(rows, -1, count)
        amplitude = np.where(self._posterior.amplitude > 0, self._posterior.amplitude, np.inf)
        gaps = np.sqrt(model.variance_of_gaps(self._table) / amplitude)
        return result + gaps[..., None] * normals[ends[1] : ends[2]]

    @property
    def _sizes(self) -> tuple[int, int]:
        return len(self._X), len(self._counted)

    def _ridge(self, alpha: float) -> Floats:
        return alpha / self._posterior.weights[self._counted, None]

    def _best_root(self, held: float, insist: bool) -> tuple["core.PriorRoot", int] | None:
        rows, known = self._sizes
        exact_flops = (rows + known) ** 3 / 3
        can_be_exact = fits_in_memory(40 * rows**2 + core.factor_bytes(known), None)
        checks, limit = list(self._checks()), self._posterior.options.memory_limit
        found = None
        for neighbours, rank in _EFFORTS:
            needed = core.PriorRoot.bytes(rows + known, self._X.shape[1], neighbours, rank)
            # Small factors run at about a third of the speed of a large one.
            is_dearer = 3 * (rows + known) * neighbours**2 * (neighbours + rank) > exact_flops
            if found and (
                not fits_in_memory(needed + held, limit)
                or (is_dearer and can_be_exact and not insist)
            ):
                break
            require_memory(needed, f"Drawing at {rows} rows", "Use fewer rows.", limit)
            found = core.PriorRoot(self._model.kernel.native, self._points, neighbours, rank), rank
            miss = max(check.miss(found[0]) for check in checks)
            if miss <= _TOLERANCE:
                return found
        if not (insist or can_be_exact):
            raise core.MemoryLimitError(
                f"Exact draws at {rows} rows do not fit in memory, and the covariance of those "
                f"from nearest neighbours is off by {miss:.0%}. Use fewer rows, or accept that "
                "with method='nearest'."
            )
        return found if insist else None

    def _checks(self) -> Iterator["_Check"]:
        kernel, X, (rows, known) = self._model.kernel, self._X, self._sizes
        spread = np.linspace(0, rows - 1, _CHECKED_ROWS).astype(np.intp)
        scales = kernel.column_scales(X)
        distances = ((((X - X[row]) * scales) ** 2).sum(axis=1) for row in spread)
        probes = np.unique([*spread, *(np.where(d > 0, d, np.inf).argmin() for d in distances)])
        cross = np.zeros((len(self._posterior.weights), len(probes)))
        cross[self._counted] = kernel.matrix(self._points[:known], X[probes])
        for alpha in np.unique(self._posterior.alphas).tolist():
            weights = self._posterior.solved(alpha, cross).dual[self._counted]
            sums = np.zeros((known + rows, len(probes)))
            sums[:known], sums[known + probes, np.arange(len(probes))] = -weights, 1
            used = np.append(np.arange(known), known + probes)
            own = self._points[used]
            exact = sums[used].T @ kernel.product(own, own, sums[used])
            noise = (self._ridge(alpha) * weights**2).sum(axis=0)
            floor = _ROUNDING * kernel.diagonal(X[probes]) + np.finfo(float).tiny
            yield _Check(sums, exact, np.sqrt(np.abs(exact.diagonal()) + noise + floor))


@dataclass(frozen=True, eq=False)
class _Check:
    """The errors of some predictions, as sums of the function's values."""

    sums: Floats  # points × predictions
    exact: Floats  # their covariance under the prior
    spreads: Floats  # their standard deviations, with the noise's share

    def miss(self, root: "core.PriorRoot") -> float:
        roots = root.transposed_times(self.sums)
        gaps = np.abs(roots.T @ roots - self.exact) / self.spreads / self.spreads[:, None]
        return float(np.nan_to_num(gaps, nan=np.inf).max())
