"""What NystroemRidge and RandomFeatureRidge share, which is all but the choice of features."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from .._data import parameters as check
from .._data.points import column_spreads, stored_like, values_per_row
from .._data.repeats import are_replicates
from .._data.rows import Rows, concatenate
from .._data.source import LocalSource, Source
from .._data.validation import match_features, record_features, require_some_weight
from .._model.expansion import Expansion
from .._model.fitted import FittedModel
from .._model.solution import SolverOptions
from .._runtime.memory import require_memory
from .._runtime.threads import serial_blas
from .._runtime.types import Data, Floats
from .._streaming.basis import Basis, pack
from .._streaming.featurizer import Featurizer
from .._streaming.footprint import sample_bytes
from .._streaming.holdout import fold_count
from .._streaming.posterior import FLAT_PRIOR, FeaturePosterior
from .._streaming.solve import exact_sums, solve, solve_sums
from .._streaming.sums import Fit
from ..kernels._arguments import RADIAL, kernel_name
from .bayesian import BayesianRegressor
from .lazy import source_of

# Fewer rows than this say too little about the width.
_ROWS_FOR_A_WIDTH = 50


def _after(early: Rows | None, later: Rows) -> Rows:
    if early is None:
        return later
    if later.y.shape[1] != early.y.shape[1]:
        raise ValueError(f"y has {later.y.shape[1]} targets, but it had {early.y.shape[1]}.")
    return concatenate([early, replace(later, X=stored_like(later.X, early.X))])


class StreamingRegressor(MultiOutputMixin, BayesianRegressor):  # type: ignore[misc]
    _early_rows: Rows | None  # all rows so far, while they are too few to settle the basis

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model, reading the rows in blocks. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The training rows. A memory-mapped array may be larger than memory.
        y : array-like or Dask collection of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : float, array-like or Dask collection, default=None
            A weight of 2 counts a row twice, and zero drops it.

        Returns
        -------
        self
            This estimator.
        """
        with self._fitting(), serial_blas():
            options = self._solver_options()
            source = source_of(X, y, sample_weight, options.memory_limit)
            record_features(self, source.example)
            featurizer, self._early_rows = self._new_featurizer(source, None), None
            found = solve(source, featurizer, self._alphas(featurizer), options)
            self._finish(featurizer, found, options.fit_intercept, source)
        return self

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add a batch of rows, and solve for all rows so far.

        The width and the centres are settled once there are enough rows for them: 50, and
        `n_centers`. Until then the rows are kept.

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
            if first:
                record_features(self, source.example)
            else:
                match_features(self, source.example)
            early = None if first else self._early_rows
            settled = not first and early is None
            featurizer = self._featurizer if settled else self._new_featurizer(source, early)
            alphas = self._alphas(featurizer)
            features, limit = len(featurizer.basis), options.memory_limit
            if settled:
                assert isinstance(self._posterior, FeaturePosterior)
                sums = self._posterior.sums()
                sums = sums.merged(fold_count(features, sums.rows + source.rows))
                sums += exact_sums(source, featurizer, len(sums.grams), alphas, limit)
                # A file of version 1 may hold no folds to choose on.
                if alphas is None and len(sums.grams) == 1:
                    alphas = self._posterior.alphas
            else:
                folds = fold_count(features, source.rows)
                sums, self._early_rows = exact_sums(source, featurizer, folds, alphas, limit), None
                if early is not None:
                    kept = LocalSource(early.X, early.y, early.weights)
                    sums += exact_sums(kept, featurizer, folds, alphas, limit)
                if sums.rows < self._rows_to_settle():
                    self._early_rows = source.on_sample(
                        np.arange(source.rows), partial(_after, early)
                    )
            found = solve_sums(sums, features, alphas, options.fit_intercept)
            like = source if first else self._fitted
            self._finish(featurizer, found, options.fit_intercept, like)
        return self

    def _sample_size(self) -> int:
        """How many rows `_basis` should be shown."""
        raise NotImplementedError

    def _basis(self, sample: Rows, seed: int) -> Basis:
        raise NotImplementedError

    def _gamma(self) -> Any:
        """The default, "median", gives way to a length scale or to a kernel that has none."""
        is_default = isinstance(self.gamma, str) and self.gamma == "median"
        has_no_use = self.length_scale is not None or kernel_name(self.kernel) not in RADIAL
        return None if is_default and has_no_use else self.gamma

    def _solver_options(self) -> SolverOptions:
        return SolverOptions.of(self, ("auto", "direct", "cg"))

    def _alphas(self, featurizer: Featurizer) -> Floats | None:
        if isinstance(self.alpha, str):
            check.choice("alpha, unless it is a number,", self.alpha, ["auto"])
            return None
        return check.one_or_each(
            "alpha", check.numbers("alpha", self.alpha), featurizer.targets, "target"
        )

    def _rows_to_settle(self) -> int:
        return _ROWS_FOR_A_WIDTH if isinstance(self._gamma(), str) else 0

    def _new_featurizer(self, source: Source, early: Rows | None) -> Featurizer:
        require_some_weight(source.rows)
        rng = check.generator(self.random_state)
        seed = int(rng.integers(2**62))  # first, so that it does not depend on the number of rows
        positions = np.sort(
            rng.choice(source.rows, min(source.rows, self._sample_size()), replace=False)
        )
        needed = sample_bytes(len(positions), values_per_row(source.example), 1)
        cure = "Use fewer columns, or fewer centres or features."
        require_memory(needed, f"A sample of {len(positions)} rows", cure, self.memory_limit)
        # An unfitted copy travels light.
        recipe = type(self)(**self.get_params(deep=False))
        return source.on_sample(positions, partial(recipe._featurizer_on, early=early, seed=seed))

    def _featurizer_on(self, sample: Rows, early: Rows | None, seed: int) -> Featurizer:
        sample = _after(early, sample)
        mean, spread = column_spreads(sample.y, sample.weights)
        size = np.where(spread > 0, spread, np.abs(mean))
        scale = np.ldexp(1.0, np.frexp(size)[1])
        return Featurizer(
            self._basis(sample, seed),
            mean * self.fit_intercept,
            scale,
            are_replicates(sample.X, sample.y),
        )

    def _finish(
        self,
        featurizer: Featurizer,
        found: Fit,
        fit_intercept: bool,
        like: Source | FittedModel,
    ) -> None:
        """Predictions take their shape and type from `like`."""
        if not fit_intercept and featurizer.y_origin.any():
            raise ValueError("fit_intercept cannot change between batches. Call fit to start anew.")
        basis = copy.copy(featurizer.basis)  # which leaves its compiled factor behind
        dual = featurizer.basis.coefficients(found.beta[:-1]) * featurizer.y_scale
        primal = np.asarray(basis.points.T @ dual) if basis.kernel.name == "linear" else None
        intercept = found.beta[-1] * featurizer.y_scale + featurizer.y_origin
        if basis.origin is not None:
            intercept -= basis.origin @ basis.points.T @ dual
        expansion = Expansion(basis.points, dual, intercept, primal)
        self._featurizer = replace(featurizer, basis=basis)
        alphas, sums = np.maximum(found.alphas, FLAT_PRIOR), found.sums
        with np.errstate(over="ignore"):
            amplitude = (
                found.objective * featurizer.y_scale**2 / max(1, sums.rows - fit_intercept) / alphas
            )
        triangles = [pack(gram) for gram in sums.grams]
        posterior = FeaturePosterior(
            alphas, amplitude, basis, triangles, sums.rows, sums.missed_variance, fit_intercept
        )
        self._fitted = FittedModel(basis.kernel, expansion, posterior, like.flat, like.float32)
        self.alpha_ = found.alphas if np.ndim(self.alpha) else float(found.alphas[0])
        self.solver_, self.n_iter_ = found.solver, found.steps
