"""Likelihood and held-out error in closed form, with their slopes.

With A = K + diag(alpha / weights), G = A⁻¹, u = G·1 and P = G - u·uᵀ/Σu (or P = G without an
intercept), the coefficients are c = P·y, and a set S of rows that is left out has the residuals
(P_SS)⁻¹·c_S (Rasmussen and Williams, 2006, section 5.4). The gradient of any score is Σ M ∘ dA for
some matrix M, which the core sums against the kernel's derivatives a block at a time.

With V = (∂A/∂θ)·c, the likelihood's curvature is about VᵀPV: the average information of Gilmour,
Thompson and Cullis (Biometrics 51, 1995).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._exact.rounding import EPS
from ..._exact.system import FactoredSystem, left_out_covariance
from ..._model.queries import inner
from ..._runtime.loader import core
from ..._runtime.types import Floats, Indices, Points
from ...kernels import Kernel, Linear
from ...kernels._products import derivative_products
from ...kernels._settled import SettledKernel
from .. import settings
from ..request import Request
from ..rows import LeftOutSets, TuningRows, design_effect
from ..table import Table
from ..trials import TINY, CrossFit, Score
from .base import Evaluation, Objective, Reading, semidefinite
from .effects import SystemWithEffects, effects_of
from .inverses import SpectralInverse, Spectrum, TiledInverse, spectrum_pays


@dataclass(eq=False)
class _Block:
    """One solve."""

    rows: TuningRows
    X: Floats
    points: Points
    system: FactoredSystem[Any]

    def __post_init__(self) -> None:
        self.dual, self.intercept = self.system.solve(self.rows.y)

    @cached_property
    def projection(self) -> Floats:
        return self.system.projection()

    @cached_property
    def left_out(self) -> list[tuple[LeftOutSets, Floats, Floats]]:
        """For each size of set: the sets, the covariances of their residuals, and the residuals."""
        found = []
        for sets in self.rows.left_out_sets:
            if sets.rows.shape[1] == 1:
                covariance = self.system.left_out_variance()[sets.rows, None]
                residuals = covariance * self.dual[sets.rows]
            else:
                covariance = left_out_covariance(self._precision_of(sets.rows))
                residuals = covariance @ self.dual[sets.rows]
            found.append((sets, covariance, residuals))
        return found

    def _precision_of(self, sets: Indices) -> Floats:
        """P's block for each set. A spectrum makes P only for sets that overlap, as splits may."""
        system = self.system
        if not isinstance(system.factor, SpectralInverse) or self.rows.splits is not None:
            return self.projection[sets[:, :, None], sets[:, None, :]]
        u = system.solved_ones[sets]
        return (
            system.factor.inverse_blocks(sets) - u * u.swapaxes(1, 2) / system.intercept_precision
        )

    def likelihood_weights(self, shares: Floats) -> tuple[Any, Floats, Floats]:
        """M = P - Σ c·cᵀ / amplitude, as a matrix plus left·rightᵀ."""
        if isinstance(self.system, SystemWithEffects):
            return self.projection, -shares * self.dual, self.dual
        right = np.hstack([self.system.solved_ones, self.dual])
        factors = np.append(1 / self.system.intercept_precision, shares)
        return self.system.factor.tiles, -factors * right, right

    def error_weights(self) -> tuple[Any, Floats, Floats]:
        """M = P·B·P - P·pulls·cᵀ, where pulls = (P_SS)⁻¹·W·residuals and B = pulls·residualsᵀ on
        each set."""
        count, factor = len(self.dual), self.system.factor
        is_diagonal = all(sets.rows.shape[1] == 1 for sets in self.rows.left_out_sets)
        is_diagonal &= not isinstance(self.system, SystemWithEffects)
        pulls, B = np.zeros_like(self.dual), np.zeros(count if is_diagonal else (count, count))
        for sets, covariance, residuals in self.left_out:
            own = covariance @ ((self.rows.weights[sets.rows] * sets.tested)[..., None] * residuals)
            np.add.at(pulls, sets.rows, own)
            places = sets.rows[:, :, None], sets.rows[:, None, :]
            np.add.at(B, places[: B.ndim], own @ residuals.transpose(0, 2, 1))
        pulled = -self.system.solve(pulls)[0]
        if not is_diagonal:
            return core.matmul(self.projection, core.matmul(B, self.projection)), pulled, self.dual
        # The intercept's share of P·B·P has rank two.
        u = self.system.solved_ones
        share = B[:, None] * u / self.system.intercept_precision
        by_intercept = u * np.vdot(u, share) / self.system.intercept_precision
        left = np.hstack([by_intercept - 2 * factor.solve(share), pulled])
        return factor.tiles.sandwich(B), left, np.hstack([u, self.dual])


class ExactEvaluation(Evaluation):
    def __init__(
        self, objective: "Exact", kernel: SettledKernel, alpha: float, blocks: list[_Block]
    ) -> None:
        self._objective, self._kernel, self._alpha, self._blocks = objective, kernel, alpha, blocks
        self._freedom = sum(block.system.freedom for block in blocks)
        misfit = np.maximum(sum(inner(b.rows.y, b.dual, False) for b in blocks), TINY)
        # Class indicators share one scale, so that a rare class has a small say.
        misfit = np.full_like(misfit, misfit.mean()) if objective.request.labels else misfit
        self._ridge = alpha + kernel.noise
        self._amplitudes, self._held = objective.amplitudes(misfit / self._freedom, self._ridge)
        volume = sum(block.system.log_determinant() for block in blocks)
        self._deviance = np.log(self._amplitudes) + self._held + volume / self._freedom

    @cached_property
    def score(self) -> Score:  # type: ignore[override]
        error = self._objective.tested_weights @ self._residuals**2
        effect = self._objective.design_effect
        count, amplitude = self._objective.count, float(self._amplitudes.mean())
        least = self._objective.request.least_noise / self._objective.tested_weight
        least *= len(self._residuals)
        return Score(count, self._freedom, error, self._deviance, amplitude, effect, least)

    def height(self, by_error: bool) -> float:
        return self.score.height(True) if by_error else self._freedom * float(self._deviance.sum())

    @cached_property
    def _residuals(self) -> Floats:
        return np.vstack([r[sets.tested] for b in self._blocks for sets, _, r in b.left_out])

    def kurtosis(self) -> float:
        residuals = np.vstack(
            [b.dual * b.system.left_out_variance()[:, None] for b in self._blocks]
        )
        squares = np.vstack([b.dual for b in self._blocks]) * residuals
        shares = squares.sum(axis=1) / (squares.sum() + TINY)
        return float(len(shares) * shares @ shares * (1 + self._held.mean()) ** 2)

    def gradient(self, by_error: bool) -> Floats:
        kernel, targets = self._kernel, len(self._amplitudes)
        total = np.zeros(1 + len(kernel.expression.theta))
        for block in self._blocks:
            shares = 1 / self._amplitudes / targets
            dense, left, right = (
                block.error_weights() if by_error else block.likelihood_weights(shares)
            )
            on_ridge = (inner(left.T, right.T, False) + dense.diagonal()) @ (1 / block.rows.weights)
            if self._held.any() and not by_error:
                on_ridge += block.system.freedom * self._held.mean() / self._ridge
            total[0] += self._alpha * on_ridge
            if len(total) > 1:
                total[1:] += kernel.derivatives(block.X, block.points, dense, left, right)
                total[1:] += on_ridge * kernel.noise_derivatives()
        if by_error:
            squares = max(self.score.error.sum(), self.score.least_error)
            squares *= self._objective.tested_weight
            total *= 2 * self._freedom / (squares + TINY)
        return targets * total

    @cached_property
    def _probe(self) -> Floats:
        """Weights that make one target of all, with an amplitude of one. It stands for each."""
        mix = np.random.default_rng(0).standard_normal(len(self._amplitudes))
        mix = mix / np.sqrt(self._amplitudes)
        misfit = sum((b.rows.y @ mix) @ (b.dual @ mix) for b in self._blocks)
        return np.asarray(mix * np.sqrt(self._freedom / max(misfit, TINY)))

    def information(self, directions: Floats | None) -> Floats:
        kernel, blocks = self._kernel, self._blocks[: settings.INFORMED_BLOCKS]
        by_ridge = np.append(
            self._alpha, np.zeros_like(kernel.expression.theta) + kernel.noise_derivatives()
        )
        duals, products = [block.dual @ self._probe for block in blocks], []
        for block, c in zip(blocks, duals, strict=True):
            V = np.outer(c / block.rows.weights, by_ridge)
            if len(by_ridge) > 1:
                V[:, 1:] += derivative_products(kernel, block.X, block.points, c)
            products.append(V if directions is None else core.matmul(V, directions))
        # The amplitude is profiled out. Its own V is y, and P·y = c.
        targets = [block.rows.y @ self._probe for block in blocks]
        along = sum(map(np.matmul, duals, products)) / (sum(map(np.dot, duals, targets)) + TINY)
        if self._held.any():  # one that is held falls as the ridge grows
            along = (by_ridge if directions is None else by_ridge @ directions) / self._ridge
        total = np.zeros((products[0].shape[1],) * 2)
        for block, V, y in zip(blocks, products, targets, strict=True):
            V -= np.outer(y, along)
            total += core.matmul(V.T, block.system.solve(V)[0])
        share = sum(block.system.freedom for block in blocks) / self._freedom
        return semidefinite((1 + self._held).sum() / share * (total + total.T) / 2)

    def cross_fit(self) -> CrossFit:
        objective = self._objective
        variance = [
            covariance.diagonal(axis1=1, axis2=2)[sets.tested]
            for block in self._blocks
            for sets, covariance, _ in block.left_out
        ]
        ridge = (self._alpha + self._kernel.noise) / objective.table.rows.weights[objective.tested]
        each = np.broadcast_to((np.concatenate(variance) - ridge)[:, None], self._residuals.shape)
        return CrossFit(objective.tested, objective.tested_sets, self._residuals, each)


class Exact(Objective):
    has_curvature = True

    def __init__(self, table: Table, blocks: list[Indices], request: Request) -> None:
        super().__init__(table, blocks, request)
        self._rows = [table.rows.take(block) for block in blocks]
        self._effects = [effects_of(own, request) for own in self._rows]
        pairs = zip(blocks, self._rows, strict=True)
        self.tested = np.concatenate(
            [block[sets.rows[sets.tested]] for block, own in pairs for sets in own.left_out_sets]
        )
        sizes = [sets.tested.sum(axis=1) for own in self._rows for sets in own.left_out_sets]
        self.tested_sets = np.repeat(np.arange(sum(map(len, sizes))), np.concatenate(sizes))
        self.design_effect = design_effect(table.rows.y[self.tested, 0], self.tested_sets)
        self.tested_weight = float(table.rows.weights[self.tested].sum())
        self.tested_weights = table.rows.weights[self.tested] / self.tested_weight
        self._spectra: tuple[Reading, list[Spectrum]] | None = None
        self._too_fine: tuple[Any, float] = None, 0.0  # for float32: a kernel's blocks, and alpha

    def evaluate(
        self, reading: Reading, alpha: float, rough: bool = False
    ) -> ExactEvaluation | None:
        return self._evaluate(reading, alpha, None, rough)

    def sweep(self, reading: Reading, alphas: Sequence[float]) -> Iterator[ExactEvaluation | None]:
        """The last kernel's spectra are kept, since its alphas are swept more than once."""
        kernel, (count, targets) = reading.kernel, self._rows[0].y.shape
        if self._spectra is None or self._spectra[0] is not reading:
            self._spectra = None
            if spectrum_pays(kernel, count, len(alphas), targets):
                self._spectra = reading, self._spectra_of(reading)
        spectra = self._spectra and self._spectra[1]
        return (self._evaluate(reading, alpha, spectra, False) for alpha in alphas)

    def _spectra_of(self, reading: Reading) -> list[Spectrum]:
        kernel, intercept = reading.kernel, self.request.fit_intercept
        pairs = zip(reading.blocks, self._rows, strict=True)
        return [Spectrum(kernel, kernel.features.of(X), own.weights, intercept) for X, own in pairs]

    def alpha_limits(self, kernel: Kernel) -> tuple[float, float]:
        low, high = super().alpha_limits(kernel)
        if kernel == Linear() and self.request.alphas is None:
            # Its spectrum keeps the digits of small columns beside large ones.
            values = self._spectra_of(self.reader(kernel)(None))[0].values
            low = min(low, settings.LINEAR_FLOOR * values[values > 0].min(initial=np.inf))
        return low, high

    def _evaluate(
        self, reading: Reading, alpha: float, spectra: list[Spectrum] | None, rough: bool
    ) -> ExactEvaluation | None:
        kernel, blocks, ridge = reading.kernel, [], alpha + reading.kernel.noise
        for place, (X, own) in enumerate(zip(reading.blocks, self._rows, strict=True)):
            points, effects = kernel.features.of(X), self._effects[place]
            first = np.hstack([own.y, np.ones((len(own), int(self.request.fit_intercept)))])
            factor = (
                spectra[place].inverse(ridge)
                if spectra
                else self._inverse(reading, own, points, np.hstack([first, effects]), ridge, rough)
            )
            if factor is None:
                return None
            system: FactoredSystem[Any] = FactoredSystem(
                factor, len(own), self.request.fit_intercept
            )
            if effects.size:
                system = SystemWithEffects(factor, first, effects, self.request.fit_intercept)
            blocks.append(_Block(own, X, points, system))
            by_svd = spectra and kernel.name == "linear"
            if not (by_svd or self._is_sound(kernel, blocks[-1], ridge)):
                return None
        return ExactEvaluation(self, kernel, alpha, blocks)

    def _inverse(
        self,
        reading: Reading,
        own: TuningRows,
        points: Points,
        columns: Floats,
        ridge: float,
        rough: bool,
    ) -> TiledInverse | None:
        kernel, points = reading.kernel.for_solver(points, self.request.memory_limit)
        # The inverse of a part of P would magnify float32's rounding.
        single = rough and own.groups is None and own.splits is None and self.request.basis is None
        single &= len(own) >= settings.SINGLE_PRECISION_ROWS
        single &= self._too_fine[0] is not reading.blocks or ridge > 3 * self._too_fine[1]
        for in_float32 in (True, False) if single else (False,):
            found = core.steering_inverse(
                kernel.native, points, ridge / own.weights, columns, in_float32
            )
            if found:
                return TiledInverse(*found)
            self._too_fine = reading.blocks, ridge
        return None

    def _is_sound(self, kernel: SettledKernel, block: _Block, ridge: float) -> bool:
        """Whether predictions would round by less than the allowed share of y."""
        variance = kernel.expression._variance
        diagonal = (
            np.abs(kernel.diagonal(block.points))
            if variance is None
            else variance + np.zeros(len(block.dual))
        )
        if ridge == 0:
            least_pivot = 1 / block.system.factor.inverse_diagonal().max()
            if least_pivot < settings.INTERPOLATION_MARGIN * EPS * diagonal.sum():
                return False
        terms = (diagonal @ block.dual**2).max() * diagonal.mean()
        return bool(EPS * np.sqrt(terms) <= self.request.most_rounding)

    def predict(self, kernel: Kernel, alpha: float, X: Floats) -> Floats | None:
        """At encoded rows, from the last block and less the intercept."""
        if (found := self.evaluate(self.reader(kernel)(None), alpha, rough=True)) is None:
            return None
        settled = self.table.settle(kernel)
        points = settled.features.of(self._rows[-1].X)
        return settled.product(settled.features.of(X), points, found._blocks[-1].dual)
