"""What NystroemRidge and RandomFeatureRidge share, which is all but the choice of features."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils.metaestimators import available_if

from .._data import parameters as check
from .._data.points import dense
from .._data.source import Source
from .._data.stand_ins import StandIns
from .._data.validation import match_features, record_features
from .._intervals.calibration import Calibration
from .._intervals.gaussian import GaussianErrors
from .._intervals.held_out import ErrorModel
from .._intervals.streamed import held_out_rows
from .._model.fitted import FittedModel
from .._model.posterior import FLAT_PRIOR
from .._model.solution import SolverOptions
from .._runtime.threads import serial_blas
from .._runtime.types import Data, Floats
from .._search.basis.kernel import SearchedKernel, tuning_optimism
from .._streaming.basis import BasisRule
from .._streaming.featurizer import Featurizer
from .._streaming.following import Stream, add_batch
from .._streaming.holdout import fold_count
from .._streaming.kernel_rule import GivenKernel
from .._streaming.model import fitted_model
from .._streaming.posterior import FeaturePosterior
from .._streaming.recipe import Recipe, choose_basis
from .._streaming.reservoir import Reservoir
from .._streaming.reweighting import ChangedSource, StreamedFit, Working, observed_rows, whitened
from .._streaming.solve import exact_sums, solve, solve_sums
from .._streaming.sums import Fit
from ..families import BoxCox, Gaussian
from ..families._arguments import family_of
from ..families._mode import find_mode, first_guess, with_power, with_sigma
from ..kernels import Kernel
from ..kernels._arguments import RADIAL, kernel_name
from ..kernels._settled import MissingValuesError
from ..kernels._spectrum import estimated_kernel
from .intervals import IntervalRegressor
from .lazy import source_of
from .observing import basis_of, source_for

T = TypeVar("T")

# The first mode only steers the choice of the kernel and alpha, so a hundredth is near enough.
_ROUGH = 1e-3
# An exact solver's tol promises a hundred times as much error as an approximate one's.
_STRICTER = 10


def _fits_y_itself(estimator: Any) -> bool:
    family = estimator.family
    return (
        isinstance(family, Gaussian) or _is(family, "gaussian")
    ) and estimator.fixed_effects is None


def _can_add_rows(estimator: Any) -> bool:
    if not _fits_y_itself(estimator):
        raise AttributeError(
            "partial_fit keeps only sums of the earlier rows, which another family or fixed "
            "effects would have to weigh anew. Call fit, which takes rows larger than memory."
        )
    return True


def _is(argument: Any, *words: str) -> bool:
    return isinstance(argument, str) and argument in words


class StreamingRegressor(MultiOutputMixin, IntervalRegressor):  # type: ignore[misc]
    _featurizer: Featurizer
    _reservoir: Reservoir | None
    _calibration: Calibration | None

    _selects_columns = True

    def fit(self, X: Data, y: Data, sample_weight: Data = None, exposure: Data = None) -> Self:
        """Fit the model, reading the rows in blocks. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The training rows. A memory-mapped array may be larger than memory.
        y : array-like or Dask collection of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : float, array-like or Dask collection, default=None
            A weight of 2 counts a row twice, and zero drops it.
        exposure : float, array-like or Dask collection, default=None
            For counts: the time, area or size over which each is taken. None is 1.

        Returns
        -------
        self
            This estimator.
        """
        with self._fitting(), serial_blas():
            options = self._solver_options()
            family = family_of(self.family)
            if _fits_y_itself(self) and exposure is None:
                self._fit_source(source_of(X, y, sample_weight, options.memory_limit), options)
            else:
                self._fit_working(
                    *source_for(family, X, y, sample_weight, exposure, options), options
                )
            self._calibration = None
            for name, value in self._without_sample().items():
                setattr(self, name, value)
        return self

    def _fit_source(self, source: Source, options: SolverOptions, least_noise: float = 0) -> None:
        featurizer, reservoir = self._start(source, options, least_noise)
        alphas = self._alphas(featurizer)
        featurizer, found = self._taking_gaps(
            lambda own: (own, solve(source, own, alphas, options)), featurizer, reservoir
        )
        self._finish(featurizer, reservoir, found, options, source)

    def _fit_working(self, source: Source, flat: bool, options: SolverOptions) -> None:
        """The kernel, the basis and alpha are settled twice: on the family's first working targets,
        and on those near the mode that they lead to."""
        asked, recipe = family_of(self.family), self._recipe(options)
        rng = np.random.default_rng(0)
        sample = source.on_sample(recipe.draw(source, recipe.kept_rows(source), rng), replace)
        observed = observed_rows(sample, asked)
        family, model, targets = first_guess(asked, observed), None, observed.y.shape[1]
        least_noise = observed.least_noise(asked) if self._given_alphas() is None else 0
        for tol in max(options.tol, _ROUGH), options.tol / _STRICTER:
            working = ChangedSource(source, Working(family, model, True), targets)
            self._fit_source(working, options, least_noise)
            assert self._reservoir is not None
            kept, columns = self._reservoir.sample, self._fitted.kernel.columns
            white = whitened(basis_of(self, kept, columns), kept, options.fit_intercept)
            alphas = np.where(self._posterior.alphas > FLAT_PRIOR, self._posterior.alphas, 0)
            if least_noise and (amplitude := self._posterior.amplitude).all():
                alphas = np.maximum(alphas, least_noise / amplitude)
            fit = StreamedFit(source, sample, observed, self._featurizer, white, alphas, options)
            earlier, state = model, fit.state_of(self._fitted, model)
            if isinstance(asked, BoxCox):
                asked = with_power(asked, observed, fit.energies)
            family, step = find_mode(fit, asked, tol, state)
            model = replace(fit.model(step.state), effects=step.result)
        assert model is not None
        working = ChangedSource(source, Working(family, model, True), targets)
        found, reservoir = solve(working, self._featurizer, alphas, options), self._reservoir
        if model.effects and earlier and earlier.effects:
            y = kept.y + earlier.effects.at(kept.X) - model.effects.at(kept.X)
            reservoir = replace(reservoir, sample=replace(kept, y=y))
        self._finish(self._featurizer, reservoir, found, options, source)
        if white:
            freedom = max(1, source.rows - options.fit_intercept)
            self._posterior.amplitude *= freedom / max(1, freedom - len(white.basis))
        if least_noise:
            self._posterior.amplitude = np.maximum(self._posterior.amplitude, least_noise / alphas)
        elif (dispersion := family._dispersion) is not None:
            self._posterior.amplitude = dispersion / self._posterior.alphas
        family = with_sigma(family, self._posterior.noise_at(sample.weights))
        self._fitted = replace(self._fitted, flat=flat, family=family, effects=model.effects)

    @available_if(_can_add_rows)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add a batch of rows, and solve for all rows so far. It can follow `fit`.

        The model follows the data: a batch on ground that the centres do not cover brings new
        ones, and a kernel that was not given is tuned again each time the rows have doubled. With
        a given kernel and alpha, and given centres or random features, it equals `fit`.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
            This estimator.
        """
        first = not self.__sklearn_is_fitted__()
        with self._fitting(afresh=first), serial_blas():
            options = self._solver_options()
            source = source_of(X, y, sample_weight, options.memory_limit)
            stream = self._first_batch(source, options) if first else self._next(source, options)
            featurizer, alphas = stream.featurizer, self._alphas(stream.featurizer)
            if alphas is None and len(stream.sums.grams) == 1:
                alphas = self._posterior.alphas  # a file of version 1 may hold no folds
            found = solve_sums(stream.sums, len(featurizer.basis), alphas, options.fit_intercept)
            like = source if first else self._fitted
            self._finish(featurizer, stream.reservoir, found, options, like)
            if first or (stream.reservoir and stream.reservoir.speaks_for_all(stream.sums.rows)):
                self._calibration = None
        return self

    @property
    def kernel_(self) -> Kernel:
        """The kernel that was used, as a new object of `kernridge.kernels`."""
        kernel = estimated_kernel(self._model.kernel)
        if kernel.name == "fourier":
            raise AttributeError("A file of version 1 does not hold the features' kernel_.")
        return self.kernel if kernel.name == "callable" else deepcopy(kernel.expression)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._tunes_kernel
        return tags

    def _errors(self) -> ErrorModel | None:
        """Calibrated on first use, or before the sample is let go."""
        if self._model.family._is_iterated:
            return None
        posterior = self._posterior
        assert isinstance(posterior, FeaturePosterior)
        if self._calibration is None:
            with serial_blas():
                held = held_out_rows(self._featurizer, posterior, self._reservoir)
                if held and self._reservoir and self._tunes_kernel:
                    kernel, alpha = self._featurizer.basis.kernel, float(posterior.alphas.mean())
                    factor = tuning_optimism(kernel, self._reservoir.sample, posterior.rows, alpha)
                    held = replace(held, predictions=held.y - factor * (held.y - held.predictions))
            if held is None:
                return GaussianErrors(posterior.amplitude * posterior.alphas)
            if effects := self._model.effects:
                means = effects.at(held.X)
                held = replace(held, y=held.y + means, predictions=held.predictions + means)
            self._calibration = Calibration.fit(held)
        return self._calibration

    def _without_sample(self) -> dict[str, Any]:
        """The attributes that take the place of the sampled rows."""
        posterior, reservoir = self._posterior, self._reservoir
        assert isinstance(posterior, FeaturePosterior)
        if reservoir is None or not len(reservoir.sample):
            return {}
        if np.isfinite(posterior.amplitude).all():
            self._errors()
            self._featurizer.basis.drop_factor()
        return {"_reservoir": reservoir.emptied(posterior.rows), "_calibration": self._calibration}

    def _rule(self, options: SolverOptions) -> BasisRule:
        raise NotImplementedError

    def _solver_options(self) -> SolverOptions:
        return SolverOptions.of(self, ("auto", "direct", "cg"))

    @property
    def _tunes_kernel(self) -> bool:
        has_width = self.length_scale is not None or not _is(self.gamma, "tuned")
        return not has_width and (self.kernel is None or _is(self.kernel, *RADIAL))

    def _recipe(self, options: SolverOptions, least_noise: float = 0) -> Recipe:
        rule, centred, limit = self._rule(options), options.fit_intercept, options.memory_limit
        if not self._tunes_kernel:
            return Recipe(rule, self._given_kernel(), centred, limit)
        alphas = self._given_alphas()
        searched = SearchedKernel(
            self.kernel, self.kernel_params, alphas, rule, centred, limit, least_noise
        )
        return Recipe(rule, searched, centred, limit)

    def _given_kernel(self) -> GivenKernel:
        keys = "gamma", "length_scale", "degree", "coef0", "kernel_params"
        arguments = {key: value for key, value in self.get_params(False).items() if key in keys}
        kernel = "rbf" if self.kernel is None else self.kernel
        if isinstance(self.gamma, str):
            rules = "tuned", "scale", "median"
            check.choice("gamma, unless it is a number or None,", self.gamma, rules)
        # These give way to a length scale, or to a kernel that has none.
        has_no_use = self.length_scale is not None or kernel_name(kernel) not in RADIAL
        if has_no_use and _is(self.gamma, "tuned", "median"):
            arguments["gamma"] = None
        names, labels = vars(self).get("feature_names_in_"), self._integer_labels
        return GivenKernel(arguments | {"kernel": kernel, "names": names, "labels": labels})

    def _given_alphas(self) -> Floats | None:
        if isinstance(self.alpha, str):
            check.choice("alpha, unless it is a number,", self.alpha, ["auto"])
            return None
        return check.numbers("alpha", self.alpha)

    def _alphas(self, featurizer: Featurizer) -> Floats | None:
        if (alphas := self._given_alphas()) is None:
            return None
        noise = estimated_kernel(featurizer.basis.kernel).noise
        return check.one_or_each("alpha", alphas, featurizer.targets, "target") + noise

    def _start(
        self, source: Source, options: SolverOptions, least_noise: float = 0
    ) -> tuple[Featurizer, Reservoir]:
        record_features(self, source.example)
        seed = int(check.generator(self.random_state).integers(2**62))
        return choose_basis(source, self._recipe(options, least_noise), seed)

    def _first_batch(self, source: Source, options: SolverOptions) -> Stream:
        featurizer, reservoir = self._start(source, options)
        folds, alphas = fold_count(len(featurizer.basis), source.rows), self._alphas(featurizer)

        def summed(own: Featurizer) -> Stream:
            sums = exact_sums(source, own, folds, alphas, options.memory_limit)
            return Stream(own, sums, reservoir)

        return self._taking_gaps(summed, featurizer, reservoir)

    def _next(self, source: Source, options: SolverOptions) -> Stream:
        match_features(self, source.example)
        posterior = self._posterior
        assert isinstance(posterior, FeaturePosterior)
        if posterior.fit_intercept and not options.fit_intercept:
            raise ValueError("fit_intercept cannot change between batches. Call fit to start anew.")
        recipe, alphas = self._recipe(options), self._alphas(self._featurizer)

        def added(own: Featurizer) -> Stream:
            return add_batch(Stream(own, posterior.sums(), self._reservoir), source, recipe, alphas)

        return self._taking_gaps(added, self._featurizer, self._reservoir)

    def _taking_gaps(
        self, read: Callable[[Featurizer], T], featurizer: Featurizer, reservoir: Reservoir | None
    ) -> T:
        """A kernel that was tuned on a sample without missing values may meet some in the rows."""
        try:
            return read(featurizer)
        except MissingValuesError:
            if not self._tunes_kernel or reservoir is None:
                raise
        return read(featurizer.with_gaps_filled(reservoir.usual_rows))

    def _finish(
        self,
        featurizer: Featurizer,
        reservoir: Reservoir | None,
        found: Fit,
        options: SolverOptions,
        like: Source | FittedModel,
    ) -> None:
        """Predictions take their shape and type from `like`."""
        model = fitted_model(featurizer, found, options.fit_intercept)
        featurizer.basis.drop_factor()
        self._featurizer, self._reservoir = featurizer, reservoir
        assert isinstance(model.posterior, FeaturePosterior)
        stand_ins = like.stand_ins if isinstance(like, FittedModel) else None
        if self._tunes_kernel and reservoir and reservoir.speaks_for_all(model.posterior.rows):
            stand_ins = StandIns.summarising(dense(reservoir.sample.X), model.kernel.ordered)
        self._fitted = replace(model, flat=like.flat, float32=like.float32, stand_ins=stand_ins)
        if _fits_y_itself(self):
            self._fitted = replace(self._fitted, family=family_of(self.family))
        self.alpha_ = found.alphas.copy() if np.ndim(self.alpha) else float(found.alphas[0])
        self.solver_, self.n_iter_ = found.solver, found.steps
