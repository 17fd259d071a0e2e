"""Scores kernels by what a basis of the model's own kind makes of them, on a sample."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from .._data.rows import Rows
from .._data.source import EncodedSource
from .._model.expansion import Expansion
from .._runtime.loader import core
from .._runtime.types import Floats
from ..kernels._settled import SettledKernel
from .basis import BasisRule
from .featurizer import Featurizer, centring
from .gram import Gram
from .holdout import FOLDS, HoldOut, fold_count, held_out_folds
from .passes import exact_pass

# A larger basis is judged by one of this size, since the cost grows with its cube.
MOST_FEATURES = 1000
# With this many rows for each feature, fitting the noise adds about a twentieth to every error.
ROWS_PER_FEATURE = 20
# The ladder of alphas is walked in steps of this many rungs, and then of one.
_STRIDE = 3


@dataclass(frozen=True, eq=False)
class Verdict:
    kernel: SettledKernel
    error: float  # as a share of the variance of y; infinite if nothing could be held out
    alpha: float
    featurizer: Featurizer
    beta: Floats | None  # fitted without one fold

    def residuals(self, rows: Rows) -> Floats:
        assert self.beta is not None
        own, basis = self.featurizer, self.featurizer.basis
        function = Expansion(basis.points, basis.coefficients(self.beta[:-1]), self.beta[-1])
        fitted = function.values(basis.kernel, basis.kernel.points("X", rows.X))
        return (rows.y - own.y_origin) / own.y_scale - fitted


@dataclass(frozen=True, eq=False)
class Judge:
    sample: Rows
    rows: int  # that the sample stands for
    hold_out: HoldOut
    rule: BasisRule
    alphas: Floats | None  # None gives each kernel its best
    fit_intercept: bool
    seed: int

    @property
    def features(self) -> int:
        return min(self.rule.size, MOST_FEATURES)

    @property
    def _folds(self) -> int:
        return fold_count(self.features, ROWS_PER_FEATURE * MOST_FEATURES)

    @property
    def margin(self) -> float:
        """The share by which two errors differ by chance. For r held-out rows, and predictions
        that differ by a share δ of the noise, that is 2δ/√r; δ is taken as a quarter."""
        held = len(self.sample) * len(held_out_folds(self._folds)) / FOLDS
        return 0.5 / float(np.sqrt(held))

    def verdict(self, kernel: SettledKernel) -> Verdict:
        rule = replace(self.rule, size=self.features)  # type: ignore[type-var]
        basis, centred = rule.basis(kernel, self.sample, self.seed), self.fit_intercept
        featurizer = Featurizer(basis, *centring(self.sample, centred), self.hold_out)
        sums, size = exact_pass(EncodedSource(self.sample), featurizer, self._folds), len(basis)
        whole, share = Gram(sums.total(), size, centred), len(self.sample) / self.rows
        pairs = [
            (Gram(sums.total(fold), size, centred), Gram(sums.grams[fold], size, centred))
            for fold in sums.held_folds(size)
        ]

        def with_alphas(alphas: Floats | float) -> Verdict:
            try:
                betas = [rest.solve(alphas) for rest, _ in pairs]
            except core.ConditioningError:
                betas = []
            error = _error(pairs, betas, share) / whole.y_variance() if betas else np.inf
            beta = betas[0] if betas else None
            return Verdict(kernel, float(np.mean(error)), float(np.mean(alphas)), featurizer, beta)

        if self.alphas is not None:
            return with_alphas(self.alphas * share)
        ladder = whole.alpha_ladder(2)
        at, rung = cache(lambda rung: with_alphas(ladder[rung])), len(ladder) // 2
        for step in _STRIDE, -_STRIDE, 1, -1:
            while 0 <= rung + step < len(ladder) and at(rung + step).error < at(rung).error:
                rung += step
        return at(rung)


def _error(pairs: list[tuple[Gram, Gram]], betas: list[Floats], share: float) -> Floats:
    """What the error would be with all rows, if the sample is this share of them.

    Fitting the noise raises the held-out error by as much as it lowers the training error, and by
    an amount that falls as 1/rows (Efron, "The estimation of prediction error", 2004). Without this
    correction a sample would favour a basis that is too smooth for the rest."""
    training, held = (
        sum(gram.squared_error(beta) for gram, beta in zip(side, betas, strict=True))
        / sum(gram.weight for gram in side)
        for side in zip(*pairs, strict=True)
    )
    return np.asarray(held - (1 - share) * (held - training) / 2)
