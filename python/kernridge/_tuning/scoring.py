"""Held-out error and marginal likelihood in closed form, with their gradients.

With G = A⁻¹, u = G·1 and P = G - u·uᵀ/Σu (or P = G without an intercept), the coefficients are
c = P·y, and a group that is left out has the residuals (P_gg)⁻¹·c_g. The gradient of any score is
Σ M ∘ dA for some matrix M, which the core sums against the kernel's derivative a block at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._model.posterior import inner
from .._runtime.lapack import decompose
from .._runtime.loader import core
from .._runtime.memory import row_slices
from .._runtime.types import Floats, Indices
from ..kernels._settled import Kernel
from .inverses import Inverse, Inverses
from .rows import Split, TuningRows

_TINY = 1e-300
_NO_MATRIX = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Score:
    """Arrays hold one value for each target."""

    error: Floats  # the weighted mean of the squared held-out residuals
    deviance: Floats  # minus twice the log likelihood for each row, less a constant
    # Of the objective, in log alpha and then in the logarithm of each feature's scale.
    gradient: Floats | None = None

    def objective(self, by_likelihood: bool) -> float:
        """On either scale, a change of 2/n is worth one parameter."""
        return float(self.deviance.mean() if by_likelihood else np.log(self.error.mean() + _TINY))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What was predicted for rows that the model had not seen."""

    rows: Indices
    predictions: Floats  # rows × targets
    variance: Floats  # likewise, of the function there, for an amplitude of one


class _Fit:
    """One solve. `targets` is y, with a column of ones at the end if there is an intercept."""

    def __init__(self, inverse: Inverse, targets: Floats, fit_intercept: bool) -> None:
        self.inverse, solved = inverse, inverse.solve(targets)
        self.y, self.dual = targets, solved
        self.u, self.total = np.zeros((len(solved), 1)), 1.0
        if fit_intercept:
            self.y, self.dual, self.u = targets[:, :-1], solved[:, :-1], solved[:, -1:]
            self.total = float(self.u.sum())
        self.intercept = self.dual.sum(axis=0) / self.total * fit_intercept
        self.dual = self.dual - self.u * self.intercept
        self.freedom = max(1, len(solved) - fit_intercept)

    def rounding(self, diagonal: Floats) -> float:
        """About how far the predictions would round, as a share of y."""
        terms = (diagonal @ self.dual**2).max() * diagonal.mean()
        return float(np.finfo(float).eps * np.sqrt(terms))

    @cached_property
    def misfit(self) -> Floats:
        return np.maximum(inner(self.y, self.dual, False), _TINY)

    def deviance(self) -> Floats:
        volume = self.inverse.log_determinant() + np.log(abs(self.total))
        return np.log(self.misfit / self.freedom) + volume / self.freedom  # type: ignore[no-any-return]

    def project(self, columns: Floats) -> Floats:
        """P·columns."""
        return self.inverse.solve(columns) - self.u * (self.u.T @ columns) / self.total


class Scorer:
    """Scores kernels and alphas on one set of rows, whose y has been standardised."""

    def __init__(self, rows: TuningRows, fit_intercept: bool, most_rounding: float = 1e-5) -> None:
        self.rows, self._fit_intercept, self._most_rounding = rows, fit_intercept, most_rounding
        self._targets = np.hstack([rows.y, np.ones((len(rows), int(fit_intercept)))])
        self._of_all_rows = Inverses(rows.X, rows.weights)

    def sweep(self, kernel: Kernel, alphas: Sequence[float]) -> list[Score | None]:
        """None stands for a fit that rounding would spoil."""
        if self.rows.splits is not None:
            return self._by_splits(kernel, alphas, self.rows.splits, False)
        return [
            Score(self._error(self._leave_out(fit)[0]), fit.deviance()) if fit else None
            for fit in self._fits(kernel, alphas)
        ]

    def with_gradient(self, kernel: Kernel, alpha: float, by_likelihood: bool) -> Score | None:
        if self.rows.splits is not None:
            return self._by_splits(kernel, [alpha], self.rows.splits, True)[0]
        (fit,) = self._fits(kernel, [alpha])
        if fit is None:
            return None
        G = fit.inverse.inverse()
        residuals, _, blocks = self._leave_out(fit, G)
        score = Score(self._error(residuals), fit.deviance())
        if by_likelihood:
            right = np.hstack([fit.u, fit.dual])
            factors = np.append(1 / fit.total, fit.freedom / fit.misfit / len(fit.misfit))
            gradient = self._gradient(kernel, alpha, G.T, -factors * right, right) / fit.freedom
            return replace(score, gradient=gradient)

        P = G
        P -= fit.u / fit.total * fit.u.T
        pulls = np.empty_like(residuals)
        weighted = self.rows.weights[:, None] * residuals
        BP = np.empty_like(P)
        for members, block in blocks:
            pulls[members] = block @ weighted[members]
            BP[members] = pulls[members] @ residuals[members].transpose(0, 2, 1) @ P[members]
        gradient = self._gradient(
            kernel, alpha, core.matmul(P, BP), -core.matmul(P, pulls), fit.dual
        )
        return replace(score, gradient=2 * gradient / (np.vdot(weighted, residuals) + _TINY))

    def held_out(self, kernel: Kernel, alphas: Floats) -> HeldOut:
        """With one alpha for each target, all of which have been scored."""
        rows, distinct, parts = self.rows, np.unique(alphas).tolist(), []
        for train, test in rows.splits or [(np.arange(len(rows)), np.arange(len(rows)))]:
            predictions, variance = np.empty((2, len(test), len(alphas)))
            found = self._inverses(train).each(kernel, distinct, 1)
            for alpha, inverse in zip(distinct, found, strict=True):
                if inverse is None:
                    raise core.ConditioningError("The system is too ill-conditioned. Raise alphas.")
                own = alphas == alpha
                columns = self._targets[:, np.append(own, True) if self._fit_intercept else own]
                fit = _Fit(inverse, columns[train], self._fit_intercept)
                if rows.splits is None:
                    residuals, spread, _ = self._leave_out(fit)
                    mean, spread = fit.y - residuals, spread - alpha / rows.weights
                else:
                    mean, spread = self._predict(kernel, fit, rows.X[train], rows.X[test])
                predictions[:, own], variance[:, own] = mean, spread[:, None]
            parts.append((test, predictions, variance))
        return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))

    def _predict(
        self, kernel: Kernel, fit: _Fit, train: Floats, test: Floats
    ) -> tuple[Floats, Floats]:
        variance = kernel.diagonal(test)
        for block in row_slices(len(test), len(train), least=384):
            cross = kernel.matrix(test[block], train).T
            variance[block] -= inner(cross, fit.inverse.solve(cross), False)
            variance[block] += self._fit_intercept * (1 - fit.u[:, 0] @ cross) ** 2 / fit.total
        return kernel.product(test, train, fit.dual) + fit.intercept, variance

    def _inverses(self, train: Indices | slice) -> Inverses:
        if self.rows.splits is None:
            return self._of_all_rows
        return Inverses(self.rows.X[train], self.rows.weights[train])

    def _fits(
        self, kernel: Kernel, alphas: Sequence[float], train: Indices | slice = slice(None)
    ) -> Iterator[_Fit | None]:
        X, targets = self.rows.X[train], self._targets[train]
        diagonal = np.abs(kernel.diagonal(X))
        for inverse in self._inverses(train).each(kernel, alphas, targets.shape[1]):
            fit = inverse and _Fit(inverse, targets, self._fit_intercept)
            yield fit if fit and fit.rounding(diagonal) <= self._most_rounding else None

    def _error(self, residuals: Floats) -> Floats:
        weights = self.rows.weights
        return np.asarray(weights @ residuals**2 / weights.sum())

    @cached_property
    def _members(self) -> list[Indices]:
        """For each size of group, an array of groups × their rows."""
        if self.rows.groups is None:
            return [np.arange(len(self.rows))[:, None]]
        _, labels, sizes = np.unique(self.rows.groups, return_inverse=True, return_counts=True)
        order = np.argsort(labels, kind="stable")
        return [order[sizes[labels[order]] == size].reshape(-1, size) for size in np.unique(sizes)]

    def _leave_out(
        self, fit: _Fit, G: Floats | None = None
    ) -> tuple[Floats, Floats, list[tuple[Indices, Floats]]]:
        """Each row's residual and its variance when its group is left out, and each (P_gg)⁻¹."""
        if self.rows.groups is None:
            diagonal = fit.inverse.inverse_diagonal() if G is None else G.diagonal()
            variance = 1 / (diagonal - fit.u[:, 0] ** 2 / fit.total)
            return (
                fit.dual * variance[:, None],
                variance,
                [(self._members[0], variance[:, None, None])],
            )
        G = fit.inverse.inverse() if G is None else G
        residuals, variance = np.empty_like(fit.dual), np.empty(len(G))
        blocks: list[tuple[Indices, Floats]] = []
        for members in self._members:
            u = fit.u[members]
            P = G[members[:, :, None], members[:, None, :]] - u * u.transpose(0, 2, 1) / fit.total
            block = np.asarray(decompose(np.linalg.inv, P), np.float64)
            residuals[members] = block @ fit.dual[members]
            variance[members] = block.diagonal(axis1=1, axis2=2)
            blocks.append((members, block))
        return residuals, variance, blocks

    def _by_splits(
        self, kernel: Kernel, alphas: Sequence[float], splits: list[Split], with_gradient: bool
    ) -> list[Score | None]:
        X, y, weights = self.rows.X, self.rows.y, self.rows.weights
        squares = np.zeros((len(alphas), y.shape[1]))
        gradient = np.zeros(1 + X.shape[1])
        for train, test in splits:
            for total, alpha, fit in zip(
                squares, alphas, self._fits(kernel, alphas, train), strict=True
            ):
                if fit is None:
                    total += np.nan
                    continue
                misses = kernel.product(X[test], X[train], fit.dual) + fit.intercept - y[test]
                weighted = weights[test, None] * misses
                total += inner(weighted, misses, False)
                if with_gradient:
                    left, right = np.zeros_like(y), np.zeros_like(y)
                    right[train] = fit.dual
                    left[train] = -fit.project(kernel.product(X[train], X[test], weighted))
                    left[train] -= fit.u * weighted.sum(axis=0) / fit.total
                    on_ridge = np.vdot(left, right * (alpha / weights)[:, None])
                    left[test] += weighted
                    gradient += np.append(
                        on_ridge, self._gradient(kernel, alpha, _NO_MATRIX, left, right)[1:]
                    )
        counted = sum(weights[test].sum() for _, test in splits)
        no_deviance = np.full(y.shape[1], np.nan)
        return [
            None
            if np.isnan(total).any()
            else Score(total / counted, no_deviance, 2 * gradient / (total.sum() + _TINY))
            for total in squares
        ]

    def _gradient(
        self, kernel: Kernel, alpha: float, dense: Floats, left: Floats, right: Floats
    ) -> Floats:
        """For M = dense + left·rightᵀ."""
        diagonal = inner(left.T, right.T, False) + (dense.diagonal() if dense.size else 0)
        on_scales = -kernel.derivatives(self.rows.X, self.rows.X, dense, left, right)
        on_scales = on_scales[: self.rows.X.shape[1]]
        return np.append(diagonal @ (alpha / self.rows.weights), on_scales)
