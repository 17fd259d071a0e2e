"""An approximate model of any family and with any fixed effects, by passes over working targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._data.rows import Rows
from .._data.source import LocalSource, Source
from .._model.effects import Effects, MeanBasis, with_columns
from .._model.expansion import Expansion
from .._model.fitted import FittedModel
from .._model.solution import SolverOptions
from .._runtime.loader import core
from .._runtime.types import Floats, Indices
from ..families import BoxCox, Family
from ..families._arguments import Observed
from ..families._mode import Step
from .featurizer import Featurizer, centring
from .model import fitted_model
from .solve import solve
from .sums import Fit

T = TypeVar("T")
Change = Callable[[Rows], Rows]


def observed_rows(rows: Rows, family: Family) -> Observed:
    """For counts, y comes with the logarithm of its exposure beside it."""
    y, offsets = np.split(rows.y, [-1], 1) if family._counts else (rows.y, np.zeros((len(rows), 1)))
    return Observed(y, rows.weights, offsets).checked(family, whole=False)


@dataclass(frozen=True, eq=False)
class Working:
    """Gives rows the working targets of a family near a model's function, or its first ones."""

    family: Family
    model: FittedModel | None = None
    less_effects: bool = False

    def __call__(self, rows: Rows) -> Rows:
        if not rows.weights.any():
            return replace(rows, y=rows.y[:, : rows.y.shape[1] - self.family._counts])
        model = self.model
        eta = model.predict(rows.X) if model and self.family._is_iterated else None
        y, weights = observed_rows(rows, self.family).working(self.family, eta)
        if self.less_effects and model and model.effects:
            y = y - model.effects.values(rows.X)
        # A row must go on counting, since its place decides its fold.
        return Rows(rows.X, y, np.maximum(weights, np.finfo(float).tiny * (rows.weights > 0)))


@dataclass(frozen=True, eq=False)
class _Several:
    """The targets of each of these side by side, and then the columns of any effects."""

    each: list[Working]
    alphas: Floats
    white: Effects | None

    def __call__(self, rows: Rows) -> Rows:
        changed = [own(rows) for own in self.each]
        y = np.hstack([own.y for own in changed])
        if self.white:
            y = with_columns(y, self.white.values(rows.X), self.alphas)[0]
        return replace(changed[0], y=y)


def _on_changed(part: LocalSource, shared: Any, change: Change, function: Any, *others: Any) -> Any:
    return function(part.through(change), shared, *others)


def _on_changed_sample(change: Change, function: Callable[[Rows], T], rows: Rows) -> T:
    return function(change(rows))


class ChangedSource:
    """The same rows, with other targets and weights."""

    def __init__(self, source: Source, change: Change, targets: int) -> None:
        self._source, self._change, self.targets = source, change, targets
        self.example, self.flat, self.float32 = source.example, source.flat, source.float32
        self.cheap_to_reread = source.cheap_to_reread

    @property
    def rows(self) -> int:
        return self._source.rows

    def on_sample(self, positions: Indices, function: Callable[[Rows], T]) -> T:
        return self._source.on_sample(
            positions, partial(_on_changed_sample, self._change, function)
        )

    def total(self, function: Callable[..., T], shared: Any, *arguments: Any) -> T:
        return self._source.total(_on_changed, shared, self._change, function, *arguments)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class StreamedFit:
    """Its state is the coefficients of the points, the intercept and the effects, stacked."""

    source: Source
    sample: Rows  # as the source gives them
    observed: Observed  # the same rows
    featurizer: Featurizer
    white: Effects | None  # the effects' columns, whitened
    alphas: Floats
    options: SolverOptions

    def model(self, state: Floats) -> FittedModel:
        basis, count = self.featurizer.basis, len(self.featurizer.basis)
        dual, intercept, coefficients = state[:count], state[count], state[count + 1 :]
        primal = np.asarray(basis.points.T @ dual) if basis.kernel.name == "linear" else None
        effects = self.white and replace(self.white, coefficients=coefficients)
        expansion = Expansion(basis.points, dual, intercept, primal)
        return FittedModel(basis.kernel, expansion, effects=effects)

    def state_of(self, fitted: FittedModel, earlier: FittedModel | None) -> Floats:
        """From a fit on this basis to what the `earlier` model's effects left of the targets."""
        effects = np.zeros((len(self.white.basis) if self.white else 0, fitted.targets))
        if earlier and earlier.effects and earlier.effects.coefficients.shape == effects.shape:
            effects = earlier.effects.coefficients
        return np.vstack([fitted.expansion.dual, fitted.expansion.intercept, effects])

    def eta(self, state: Floats) -> Floats:
        return np.asarray(self.model(state).predict(self.sample.X))

    def _solved(self, each: list[Working]) -> tuple[Floats, Floats, Effects | None, float]:
        """The state, the objective, the effects and the first target's penalty."""
        alphas = np.resize(self.alphas, len(each) * self.observed.y.shape[1])
        change, white = _Several(each, alphas, self.white), self.white
        rows, intercept = change(self.sample), self.options.fit_intercept
        origin, scale = centring(rows, intercept)
        featurizer = replace(self.featurizer, y_origin=origin, y_scale=scale)
        every = with_columns(rows.y, rows.y[:, : len(white.basis)], alphas)[1] if white else alphas
        # Iteration would not give the products of one target with another.
        options = replace(self.options, solver="direct") if white else self.options
        found = solve(ChangedSource(self.source, change, len(scale)), featurizer, every, options)
        fit = fitted_model(featurizer, found, intercept).expansion
        state, beta = np.vstack([fit.dual, fit.intercept]), found.beta[:-1] * scale
        if white is None:
            penalty = alphas[0] * beta[:, 0] @ beta[:, 0]
            return state, found.objective * scale**2, None, float(penalty)
        if not alphas.all():
            raise ValueError("Fixed effects need alpha > 0 in an approximate model.")

        def fit_of(own: Indices) -> Expansion:
            primal = None if fit.primal is None else fit.primal[:, own]
            return Expansion(fit.points, fit.dual[:, own], fit.intercept[own], primal)

        misfits = _misfit_products(found, len(featurizer.basis)) * scale * scale[:, None]
        products = misfits[len(alphas) :][: len(white.basis)] / every
        effects, mix = Effects.estimate(white.basis, white.coefficients, alphas, products, fit_of)
        beta, objective = core.matmul(beta, mix), (mix * (misfits @ mix)).sum(axis=0)
        state = np.vstack([core.matmul(state, mix), effects.coefficients])
        return state, objective, effects, float(alphas[0] * beta[:, 0] @ beta[:, 0])

    def solve(self, family: Family, state: Floats | None, tol: float) -> Step[Effects | None]:
        working = Working(family, None if state is None else self.model(state))
        state, _, effects, penalty = self._solved([working])
        free = len(state) - len(self.featurizer.basis) - (not self.options.fit_intercept)
        rows, error = self.source.rows, self.options.tol * float(self.eta(state).std())
        return Step(effects, state, penalty / rows, free / rows, error)

    def energies(self, families: list[BoxCox]) -> Floats:
        return self._solved([Working(family) for family in families])[1]


def _misfit_products(found: Fit, features: int) -> Floats:
    """Σ w·y·(y' - its prediction) for each pair of targets, which is alpha times yᵀP·y'."""
    total = found.sums.total()
    right = total[: features + 1, features + 1 :]
    return np.asarray(total[features + 1 :, features + 1 :] - core.matmul(right.T, found.beta))


def whitened(basis: MeanBasis | None, sample: Rows, intercept: bool) -> Effects | None:
    """The sample's X is encoded."""
    if basis is None:
        return None
    return Effects(basis, basis.whitening(basis.at(sample.X), intercept), [])
