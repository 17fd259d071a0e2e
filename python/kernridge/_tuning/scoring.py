"""Held-out error and marginal likelihood in closed form, with their gradients.

With G = A⁻¹, u = G·1 and P = G - u·uᵀ/Σu (or P = G without an intercept), the coefficients are
c = P·y, and a group that is left out has the residuals (P_gg)⁻¹·c_g (Rasmussen and Williams, 2006,
section 5.4). The gradient of any score is Σ M ∘ dA for some matrix M, which the core sums against
the kernel's derivatives a block at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data.columns import Columns
from .._exact.system import FactoredSystem, LeftOut, group_members
from .._model.queries import inner
from .._runtime.loader import core
from .._runtime.memory import row_slices
from .._runtime.types import Floats, Indices, Points
from ..kernels import Kernel
from ..kernels._settled import SettledKernel
from .inverses import Spectrum, TiledInverse, spectrum_pays
from .rows import TuningRows

_TINY = 1e-300
_EPS = float(np.finfo(float).eps)
_NO_MATRIX = np.empty((0, 0))
# On fewer rows float32 saves nothing worth its rounding.
_SINGLE_PRECISION_ROWS = 400
# Interpolation is chosen only where every pivot is this many roundings of the trace clear of zero.
_INTERPOLATION_MARGIN = 100
# What Python costs for one evaluation, and for each kernel in its expression, in the core's flops.
_CALL_WORK, _NODE_WORK = 4e7, 2.5e6


@dataclass(frozen=True, eq=False)
class Score:
    """Arrays hold one value for each target."""

    error: Floats  # the weighted mean of the squared held-out residuals
    deviance: Floats  # minus twice the log likelihood for each row, less a constant
    gradient: Floats | None = None  # of the objective, in log alpha and then in theta
    # Each scored row's share of the error, which is summed over the targets.
    squares: Floats = field(default_factory=lambda: np.ones(1))
    amplitude: float = 1.0  # the kernel's most likely factor

    @cached_property
    def kurtosis(self) -> float:
        """Of the residuals: 3 for Gaussian ones, and more where a few rows make the error."""
        shares = self.squares / (self.squares.sum() + _TINY)
        return float(len(shares) * shares @ shares)

    def objective(self, by_likelihood: bool) -> float:
        """On either scale, a change of 2/n is worth one parameter."""
        return float(self.deviance.mean() if by_likelihood else np.log(self.error.mean() + _TINY))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What was predicted for rows that the model had not seen."""

    rows: Indices
    predictions: Floats  # rows × targets
    variance: Floats  # likewise, of the function there, for an amplitude of one


@dataclass(frozen=True, eq=False)
class _Tested:
    """One split's weighted squared misses, and half of the gradient of their sum."""

    squares: Floats
    amplitude: float
    gradient: Floats | None


@dataclass(eq=False)
class _Fit:
    """One solve, on one block or one split's training rows."""

    rows: TuningRows
    points: Points
    factor: Any
    system: FactoredSystem[Any]
    members: list[Indices] | None

    def __post_init__(self) -> None:
        self.dual, self.intercept = self.system.solve(self.rows.y)

    @cached_property
    def projection(self) -> Floats:
        return self.system.projection()

    @cached_property
    def left_out(self) -> LeftOut:
        projection = None if self.members is None else self.projection
        return self.system.leave_out(self.dual, self.members, projection)


class Scorer:
    """Scores kernels and alphas on one set of rows, whose y has been standardised.

    With `blocks`, each block of rows is fitted by itself and their likelihoods are multiplied, so
    that the work grows with the rows and not with their cube.
    """

    def __init__(
        self,
        rows: TuningRows,
        fit_intercept: bool,
        most_rounding: float = 1e-5,
        *,
        columns: Columns | None = None,
        blocks: list[Indices] | None = None,
        one_amplitude: bool = False,
    ) -> None:
        self.rows, self._fit_intercept, self._most_rounding = rows, fit_intercept, most_rounding
        self._columns, self._one_amplitude = columns, one_amplitude
        if rows.splits is not None:
            blocks = [train for train, _ in rows.splits]
        plain = replace(rows, splits=None)
        self._blocks = [plain] if blocks is None else [plain.take(block) for block in blocks]
        self._members = [
            None if own.groups is None or rows.splits else group_members(own.groups)
            for own in self._blocks
        ]
        self._spectrum: tuple[Kernel, Spectrum] | None = None
        # Float32 is tried until it first fails. A descent sets this again.
        self.try_single = False
        self.work = 0.0

    @property
    def count(self) -> int:
        """How many rows the scores are a mean over."""
        if self.rows.splits is not None:
            return len(np.unique(np.concatenate([test for _, test in self.rows.splits])))
        return sum(map(len, self._blocks))

    @property
    def scored_ids(self) -> Indices:
        """The row behind each of a score's `squares`."""
        if self.rows.splits is not None:
            return np.concatenate([self.rows.ids[test] for _, test in self.rows.splits])
        return np.concatenate([own.ids for own in self._blocks])

    @property
    def has_likelihood(self) -> bool:
        return self.rows.splits is None

    def settle(self, expression: Kernel) -> SettledKernel:
        return SettledKernel(expression, self.rows.X.shape[1], self._columns)

    def sweep(self, expression: Kernel, alphas: Sequence[float]) -> list[Score | None]:
        """None stands for a fit that rounding would spoil."""
        kernel = self.settle(expression)
        each = [self._fits(kernel, block, alphas, False) for block in range(len(self._blocks))]
        if self.rows.splits is not None:
            # Split by split, so that one factor is alive at a time.
            tested = [
                [self._on_split(kernel, fit, test, None) for fit in fits]
                for fits, (_, test) in zip(each, self.rows.splits, strict=True)
            ]
            return [self._split_score(splits) for splits in zip(*tested, strict=True)]
        return [self._score(fits) if all(fits) else None for fits in zip(*each, strict=True)]

    def with_gradient(self, expression: Kernel, alpha: float, by_likelihood: bool) -> Score | None:
        kernel, blocks = self.settle(expression), range(len(self._blocks))
        if self.rows.splits is not None:
            sums = [
                self._on_split(kernel, next(self._fits(kernel, block, [alpha], False)), test, alpha)
                for block, (_, test) in zip(blocks, self.rows.splits, strict=True)
            ]
            return self._split_score(sums)
        fits: list[Any] = [next(self._fits(kernel, block, [alpha], True)) for block in blocks]
        if not all(fits):
            return None
        score = self._score(fits)
        if by_likelihood:
            freedom = sum(fit.system.freedom for fit in fits)
            shares = freedom / self._misfit(fits) / len(score.error)
            each = [self._likelihood_weights(fit, shares) for fit in fits]
            factor = 1 / freedom
        else:
            each = [self._error_weights(fit) for fit in fits]
            factor = 2 / (score.error.sum() * sum(fit.rows.weights.sum() for fit in fits) + _TINY)
        gradient = sum(
            self._gradient(kernel, alpha, fit.rows, fit.points, *matrix)
            for fit, matrix in zip(fits, each, strict=True)
        )
        return replace(score, gradient=factor * np.asarray(gradient))

    def held_out(self, expression: Kernel, alphas: Floats) -> HeldOut:
        """With one alpha for each target, all of which have been scored."""
        kernel, distinct, parts = self.settle(expression), np.unique(alphas).tolist(), []
        self.try_single = False
        for block, own in enumerate(self._blocks):
            test = self.rows.splits[block][1] if self.rows.splits else None
            place = np.flatnonzero(np.isin(self.rows.ids, own.ids)) if test is None else test
            predictions, variance = np.empty((2, len(place), len(alphas)))
            fits = self._fits(kernel, block, distinct, False, checked=False)
            for alpha, fit in zip(distinct, fits, strict=True):
                if fit is None:
                    raise core.ConditioningError("The system is too ill-conditioned. Raise alphas.")
                if test is None:
                    mean = own.y - fit.left_out.residuals
                    spread = fit.left_out.variance - (alpha + kernel.noise) / own.weights
                else:
                    mean, spread = self._predict(kernel, fit, test)
                predictions[:, alphas == alpha] = mean[:, alphas == alpha]
                variance[:, alphas == alpha] = spread[:, None]
            parts.append((place, predictions, variance))
        return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))

    def predictor(self, expression: Kernel, alpha: float) -> Callable[[Floats], Floats] | None:
        """The function that the last block of rows gives."""
        kernel, self.try_single = self.settle(expression), False
        fit = next(self._fits(kernel, len(self._blocks) - 1, [alpha], False))
        return (lambda X: self._mean(kernel, fit, kernel.features.of(X))) if fit else None

    def spectrum(self, kernel: SettledKernel, block: int = 0) -> Spectrum:
        """The last is kept, because calibration will ask for it again."""
        alone = len(self._blocks) == 1
        if not (alone and self._spectrum and self._spectrum[0] is kernel.expression):
            own, self._spectrum = self._blocks[block], None
            points = kernel.features.of(own.X)
            found = Spectrum(kernel, points, own.weights, self._fit_intercept)
            self._spectrum = kernel.expression, found
            self.work += 14 * len(own) * len(found.values) ** 2
        return self._spectrum[1]

    def _fits(
        self,
        kernel: SettledKernel,
        block: int,
        alphas: Sequence[float],
        whole: bool,
        checked: bool = True,
    ) -> Iterator[_Fit | None]:
        """With `whole`, each fit has all of the inverse."""
        own = self._blocks[block]
        points, count = kernel.features.of(own.X), len(own)
        known = self._spectrum is not None and self._spectrum[0] is kernel.expression
        by_spectrum = not whole and (
            known or spectrum_pays(kernel, count, len(alphas), own.y.shape[1])
        )
        spectrum = self.spectrum(kernel, block) if by_spectrum else None
        diagonal = np.abs(kernel.diagonal(points))
        for alpha in alphas:
            ridge = alpha + kernel.noise
            factor = (
                spectrum.inverse(ridge)
                if spectrum
                else self._factor(kernel, own, points, ridge, whole)
            )
            if factor is None:
                yield None
                continue
            system = FactoredSystem(factor, count, self._fit_intercept)
            fit = _Fit(own, points, factor, system, self._members[block])
            by_svd = spectrum and kernel.name == "linear"
            yield fit if not checked or by_svd or self._is_sound(fit, diagonal, ridge) else None

    def _factor(
        self, kernel: SettledKernel, own: TuningRows, points: Points, ridge: float, whole: bool
    ) -> Any:
        count, ridges = len(own), ridge / own.weights
        self.work += _CALL_WORK + _NODE_WORK * kernel.size
        building = count**2 * (kernel.native.flops_per_entry(points) / 2 + 4 * own.y.shape[1])
        if self.rows.splits is None:
            columns = np.hstack([own.y, np.ones((count, int(self._fit_intercept)))])
            for single in [True] * (self.try_single and count >= _SINGLE_PRECISION_ROWS) + [
                False
            ] * whole:
                self.work += building + count**3 * (0.7 if single else 1.3)
                if found := core.steering_inverse(kernel.native, points, ridges, columns, single):
                    return TiledInverse(*found)
                self.try_single = False
            if whole:
                return None
        self.work += building + count**3 * (0.9 if self.rows.splits is None else 0.35)
        return core.factor_kernel(kernel.native, points, ridges)

    def _is_sound(self, fit: _Fit, diagonal: Floats, ridge: float) -> bool:
        """Whether predictions would round by less than the allowed share of y."""
        if ridge == 0:
            least_pivot = 1 / fit.factor.inverse_diagonal().max()
            if least_pivot < _INTERPOLATION_MARGIN * _EPS * diagonal.sum():
                return False
        terms = (diagonal @ fit.dual**2).max() * diagonal.mean()
        return bool(_EPS * np.sqrt(terms) <= self._most_rounding)

    def _misfit(self, fits: Sequence[_Fit]) -> Floats:
        each = np.maximum(sum(inner(fit.rows.y, fit.dual, False) for fit in fits), _TINY)
        return np.full_like(each, each.mean()) if self._one_amplitude else each

    def _score(self, fits: Sequence[Any]) -> Score:
        weights = np.concatenate([fit.rows.weights for fit in fits])
        squares = np.vstack([fit.left_out.residuals for fit in fits]) ** 2
        squares *= (weights / weights.sum())[:, None]
        freedom = sum(fit.system.freedom for fit in fits)
        volume = sum(fit.system.log_determinant() for fit in fits)
        amplitudes = self._misfit(fits) / freedom
        deviance = np.log(amplitudes) + volume / freedom
        return Score(squares.sum(axis=0), deviance, None, squares.mean(axis=1), amplitudes.mean())

    def _likelihood_weights(self, fit: _Fit, shares: Floats) -> tuple[Any, Floats, Floats]:
        """M = P - Σ c·cᵀ / amplitude."""
        right = np.hstack([fit.system.solved_ones, fit.dual])
        factors = np.append(1 / fit.system.intercept_precision, shares)
        return fit.factor.tiles, -factors * right, right

    def _error_weights(self, fit: _Fit) -> tuple[Any, Floats, Floats]:
        """M = P·B·P - P·pulls·cᵀ, where pulls = (P_gg)⁻¹·W·residuals and B = pulls·residualsᵀ on
        each group."""
        residuals, pulls = fit.left_out.residuals, np.empty_like(fit.dual)
        for members, block in fit.left_out.blocks:
            pulls[members] = block @ (fit.rows.weights[:, None] * residuals)[members]
        pulled = -fit.system.solve(pulls)[0]
        self.work += len(pulls) ** 3 * (1 if fit.members is None else 2.5)
        if fit.members is not None:
            P, BP = fit.projection, np.empty_like(fit.projection)
            for members, _ in fit.left_out.blocks:
                BP[members] = pulls[members] @ residuals[members].transpose(0, 2, 1) @ P[members]
            return core.matmul(P, BP), pulled, fit.dual
        # B is diagonal, and the intercept's share of P·B·P has rank two.
        B, u = (pulls * residuals).sum(axis=1), fit.system.solved_ones
        share = u / fit.system.intercept_precision
        by_intercept = share * np.vdot(u, B[:, None] * share) - 2 * fit.factor.solve(
            B[:, None] * share
        )
        left, right = np.hstack([by_intercept, pulled]), np.hstack([u, fit.dual])
        return fit.factor.tiles.sandwich(B), left, right

    def _gradient(
        self,
        kernel: SettledKernel,
        alpha: float,
        own: TuningRows,
        points: Points,
        dense: Any,
        left: Floats,
        right: Floats,
        on_ridge: float | None = None,
    ) -> Floats:
        """For M = dense + left·rightᵀ."""
        if on_ridge is None:
            on_ridge = float((inner(left.T, right.T, False) + dense.diagonal()) @ (1 / own.weights))
        entry = kernel.native.flops_per_entry(points)
        self.work += len(own) ** 2 * (1.5 * entry + 2 * left.shape[1])
        by_theta = kernel.derivatives(own.X, points, dense, left, right)
        return np.append(alpha * on_ridge, by_theta + on_ridge * kernel.noise_derivatives())

    def _predict(self, kernel: SettledKernel, fit: _Fit, test: Indices) -> tuple[Floats, Floats]:
        points = kernel.features.of(self.rows.X[test])
        variance, ones = kernel.diagonal(points), fit.system.solved_ones[:, 0]
        for block in row_slices(len(test), len(fit.rows), least=384):
            cross = kernel.matrix(points[block], fit.points).T
            if hasattr(fit.factor, "whiten"):
                variance[block] = fit.system.covariance(cross, variance[block], False)
                continue
            variance[block] -= inner(cross, fit.factor.solve(cross), False)
            shortfall = self._fit_intercept * (1 - ones @ cross)
            variance[block] += shortfall**2 / fit.system.intercept_precision
        return self._mean(kernel, fit, points), variance

    def _mean(self, kernel: SettledKernel, fit: _Fit, points: Points) -> Floats:
        if kernel.name != "linear":
            return kernel.product(points, fit.points, fit.dual) + fit.intercept
        # Its spectrum is that of the points about their mean.
        origin = np.average(fit.points, axis=0, weights=fit.rows.weights) * self._fit_intercept
        return (points - origin) @ fit.factor.weights(fit.rows.y) + fit.intercept  # type: ignore[no-any-return]

    def _on_split(
        self, kernel: SettledKernel, fit: _Fit | None, test: Indices, alpha: float | None
    ) -> _Tested | None:
        if fit is None:
            return None
        held = replace(self.rows, splits=None).take(test)
        points = kernel.features.of(held.X)
        misses = self._mean(kernel, fit, points) - held.y
        weighted = held.weights[:, None] * misses
        amplitude = float(self._misfit([fit]).mean()) / len(fit.rows)
        if alpha is None:
            return _Tested(weighted * misses, amplitude, None)
        pulled = -fit.system.solve(kernel.product(fit.points, points, weighted))[0]
        pulled -= fit.system.solved_ones * weighted.sum(axis=0) / fit.system.intercept_precision
        both = replace(
            held,
            X=np.vstack([fit.rows.X, held.X]),
            weights=np.append(fit.rows.weights, held.weights),
        )
        gradient = self._gradient(
            kernel,
            alpha,
            both,
            np.vstack([fit.points, points]),
            _NO_MATRIX,
            np.vstack([pulled, weighted]),
            np.vstack([fit.dual, np.zeros_like(weighted)]),
            float(np.vdot(pulled, fit.dual / fit.rows.weights[:, None])),
        )
        return _Tested(weighted * misses, amplitude, gradient)

    def _split_score(self, splits: Sequence[Any]) -> Score | None:
        if not all(splits):
            return None
        counted = sum(self.rows.weights[test].sum() for _, test in self.rows.splits or [])
        squares, gradient = np.vstack([split.squares for split in splits]), None
        if splits[0].gradient is not None:
            gradient = 2 * sum(split.gradient for split in splits) / (squares.sum() + _TINY)
        error, amplitude = squares.sum(axis=0) / counted, splits[-1].amplitude
        return Score(error, error * np.nan, gradient, squares.mean(axis=1) / counted, amplitude)
