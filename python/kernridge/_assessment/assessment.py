"""How well a tuned model will do on new rows: its score, and the calibration of its intervals."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._data.columns import Encoded
from .._intervals.calibration import Calibration
from .._intervals.held_out import ErrorModel, HeldOutRows
from .._model.fitted import FittedModel
from .._runtime.loader import core
from .._runtime.threads import serial_blas
from .._runtime.types import Floats, Indices
from ..kernels._settled import SettledKernel
from .held_back import HeldBack
from .holes import across_gaps
from .sample import sufficient_sample, with_error_bars_from


def has_variance(kernel: SettledKernel) -> bool:
    """A precomputed kernel lacks k(x, x) at new rows, and an indefinite one is no covariance."""
    return kernel.name != "precomputed" and (kernel.function is not None or kernel.is_definite)


@dataclass(frozen=True, eq=False)
class Scores:
    mean: float
    each: Floats  # one for each target
    left_out: Floats | None  # every row's prediction when it is left out, in the shape of y


@dataclass(eq=False)
class Assessment:
    """Works out each part on its first use. Two threads that both do so get the same result."""

    source: HeldBack | None  # None if the held-out rows, or else both parts, are known
    known_scores: Scores | None = None
    known_errors: ErrorModel | None = None
    # If each row is left out in turn: the predictions for rows without weight, and NaN for others.
    unweighted: Floats | None = None
    held: HeldOutRows | None = None  # on the family's scale, for an amplitude of one
    rows: Indices | None = None  # their places in the table
    # The root mean square error on each kind of far row, under the words that end "a new row".
    far: dict[str, float] = field(default_factory=dict)
    # The training rows on whose error bars the intervals are calibrated, unless it is all of them.
    sample: Indices | None = None
    _sampled: FittedModel | None = field(default=None, repr=False)

    @property
    def has_nothing_to_calibrate(self) -> bool:
        """As when only slopes were held out."""
        return self.source is None and self.held is None and self.known_errors is None

    def scores(self, model: FittedModel) -> Scores:
        if self.known_scores is None:
            held, left_out, family = self.held_out(model), None, model.family
            eta = held.predictions
            if model.observed is not None:
                eta = eta + model.observed.offsets[self.source.rows if self.source else self.rows]
            y = held.y if not family._has_link else family._unlinked(held.y)
            held = replace(held, y=y, predictions=family._mean(eta))
            if self.unweighted is not None:
                left_out = self.unweighted.copy()
                left_out[np.isnan(left_out[:, 0])] = held.predictions
                left_out = model.like_y(left_out)
            each = -held.mean_squared_errors()
            self.known_scores = Scores(float(each.mean()), each, left_out)
        return self.known_scores

    def errors(self, model: FittedModel) -> ErrorModel | None:
        """None for counts, whose family gives their quantiles."""
        if self.known_errors is None and not model.family._counts:
            self.known_errors = Calibration.fit(self._with_variances(model))
        return self.known_errors

    def as_calibrated(self, model: FittedModel) -> FittedModel:
        """The model whose variances `errors` expects."""
        if self.sample is not None and self._sampled is None:
            self._sampled = with_error_bars_from(model, self.sample)
        return self._sampled or model

    def for_a_file(self, model: FittedModel) -> "Assessment":
        """A file holds the results, and not the rows that they were made from."""
        if self.source is None and self.held is not None:
            calibrates = (
                model.posterior is not None and np.isfinite(model.posterior.amplitude).all()
            )
            scores, errors = self.scores(model), self.errors(model) if calibrates else None
            return replace(self, known_scores=scores, known_errors=errors)
        return self

    def held_out(self, model: FittedModel) -> HeldOutRows:
        if self.held is None:
            assert self.source is not None
            with serial_blas():
                self.held = self.source.held_out(model)
        return self.held

    def _with_variances(self, model: FittedModel) -> HeldOutRows:
        assert model.posterior is not None
        amplitude = model.posterior.amplitude
        if not np.isfinite(amplitude).all():
            raise core.KernelOverflowError("The errors of y overflow. Give y in larger units.")
        source = self.source
        if source and (gaps := across_gaps(model, source.rows, source.units)):
            return replace(gaps, variance=gaps.variance * amplitude, noise=gaps.noise * amplitude)
        held = self.held_out(model)
        if not has_variance(model.kernel):
            noise = held.mean_squared_errors() * held.weights.mean()
            return replace(held, variance=np.zeros_like(held.y), noise=noise)
        variance = held.variance
        if source:
            self.sample = sufficient_sample(model, source.rows)
            rest = source.without_them(model) if self.sample is None else self.as_calibrated(model)
            variance = rest.unit_covariance(Encoded(held.X), False)
        return replace(held, variance=variance * amplitude, noise=held.noise * amplitude)
