"""The one record that a fit produces, and all that can be read from it at new rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from .._data.byte_points import BytePoints, widened
from .._data.columns import Columns, Encoded
from .._data.plan import Plan
from .._data.points import values_per_row
from .._data.records import Records
from .._data.rows import Rows
from .._data.stand_ins import StandIns
from .._data.validation import is_float32, take_rows
from .._runtime.loader import core
from .._runtime.memory import BLOCK_BYTES, require_memory, row_slices
from .._runtime.progress import track
from .._runtime.types import Data, Floats, Indices, Mask, Points, WithCaches
from ..families import Family, Gaussian
from ..families._arguments import Observed
from ..kernels._settled import SettledKernel, require_finite
from ..kernels._waves import Waves
from .effects import Effects
from .expansion import Expansion
from .posterior import Covariance, Posterior
from .queries import Values, inner

T = TypeVar("T", bound="np.ndarray[Any, Any]")

# A triangular solve on fewer rows at a time would spend its time reading the factor.
_LEAST_ROWS_WITH_SCRATCH = 384
# Bumps that miss the prediction by less than this share still add up to it in any plot.
_LARGEST_DISAGREEMENT = 1e-4
# The fast product passes over the training rows once for each block. Blocks this large have at
# least as many rows as the model where it applies, on up to three columns.
_BLOCK_VALUES_PER_COEFFICIENT = 4


@dataclass(frozen=True, eq=False)
class FittedModel(WithCaches):
    """Its methods take tables whose columns have been matched to the training ones, and their
    results have the targets on the last axis. They are on the scale of the family's link."""

    kernel: SettledKernel
    expansion: Expansion
    posterior: Posterior | None = None
    flat: bool = False  # y was one-dimensional
    float32: bool = False  # X and y were both float32
    rows: Points | None = None  # the encoded rows of the expansion's points, if they differ
    stand_ins: StandIns | None = None  # for gaps that the kernel gives no meaning to
    family: Family = field(default_factory=Gaussian)
    effects: Effects | None = None
    observed: Observed | None = None  # an exact model's y, where the kernel fitted something else

    @cached_property
    def targets(self) -> int:
        return len(self.expansion.intercept)

    @property
    def intercept(self) -> Floats:
        return self.expansion.intercept

    def of_each_target(
        self, read: Callable[["FittedModel", Data], Floats], table: Data, *, power: int = 1
    ) -> Floats:
        """For a function of the model's own fields, whose result is in this power of y's units."""
        return read(self, table)

    def drawn(self, draw: Callable[["FittedModel", Data], Floats], table: Data) -> Floats:
        """The same for one that gives rows × targets × samples."""
        return draw(self, table)

    def like_y(self, values: T) -> T:
        """Drops the last axis, that of the targets, if y had none."""
        return values[..., 0] if self.flat else values  # type: ignore[return-value]

    def output_dtype(self, table: Data) -> type:
        if type(table) is Encoded:
            return table.dtype
        return np.float32 if self.float32 and is_float32(table) else np.float64

    @cached_property
    def reader(self) -> SettledKernel:
        """What encodes a table. With stand-ins, it lets gaps through."""
        if self.stand_ins is None or self.kernel.columns is not None:
            return self.kernel
        return replace(self.kernel, columns=Columns.of_numbers([None] * self.kernel.width))

    @property
    def used(self) -> Mask:
        """The table's columns that its predictions depend on."""
        used = self.reader.used
        return used | self.effects.basis.reader.used[: len(used)] if self.effects else used

    @cached_property
    def _plans(self) -> dict[bytes | None, Plan]:
        return {}

    def encode(self, table: Data, also: Mask | None = None) -> Points:
        """The columns that it uses, and `also` these."""
        if type(table) is Encoded or self.reader.columns is None:
            return self.reader.encode("X", table)
        if (plan := self._plans.get(key := None if also is None else also.tobytes())) is None:
            plan = self._plans[key] = self.reader.plan(self.used | (also is not None and also))
        return plan.encode(table, packed=True)

    def read(self, table: Data, also: Mask | None = None) -> Data:
        """What spares its methods reading this table again. A large or sparse one stays as it is,
        to be read a block at a time."""
        if type(table) is np.ndarray and self.reader.columns is None:
            return table
        is_sparse = type(table) is not Records and sparse.issparse(table)
        if is_sparse or 8 * table.shape[0] * table.shape[1] > BLOCK_BYTES:
            return table
        matrix = self.encode(table, also)
        return Encoded(matrix, self.output_dtype(table), complete=core.all_finite(matrix))

    def _over_gaps(self, function: Callable[[Points], Floats], table: Data) -> Floats:
        if self.stand_ins is None or (type(table) is Encoded and table.complete):
            return function(self.kernel.encode("X", table))
        return self.stand_ins.mean(function, self.reader.encode("X", table))

    def points(self, table: Data) -> Points:
        return self.kernel.points("X", self.filled(table))

    def filled(self, table: Data) -> Points:
        """Its encoded rows, with the mean of the stand-ins in each gap."""
        return self._over_gaps(lambda X: X, table)

    @property
    def linked_rows(self) -> Rows:
        """An exact model's training rows, with y on the scale on which errors are calibrated."""
        if self.observed is None:
            own: Any = self.posterior
            return Rows(self.encoded_rows, own.y, own.weights)
        return Rows(self.encoded_rows, self.family._linked(self.observed.y), self.observed.weights)

    @property
    def encoded_rows(self) -> Points:
        return self.expansion.points if self.rows is None else self.rows

    @property
    def training_rows(self) -> Data:
        """The rows of the table at which the expansion has its points."""
        rows = widened(self.encoded_rows)
        return rows if self.kernel.columns is None else self.kernel.columns.decode(rows)

    def map_rows(
        self,
        table: Data,
        function: Callable[[Points], Floats],
        width: int,
        *,
        scratch: int = 0,
        least_rows: int = 1,
        dtype: type = np.float64,
        encoded: bool = False,
    ) -> Any:
        """Applies `function`, which gives `width` values a row and holds `scratch` more, to blocks
        of rows, so that memory does not grow with their number. It is given their points, or with
        `encoded` the rows themselves."""

        on_rows = function if encoded else lambda X: function(self.kernel.points("X", X))
        rows, features = table.shape
        if isinstance(self.expansion.points, BytePoints):
            features /= 8  # new rows are likely to be bytes too
        if 8 * rows * (features + width + scratch) <= BLOCK_BYTES:
            return _narrowed(self._over_gaps(on_rows, table), dtype)
        stays_sparse = self.expansion.primal is not None or sparse.issparse(self.expansion.points)
        held = table.matrix if type(table) is Encoded else table
        stored = values_per_row(held) if stays_sparse else features
        result: Any = np.empty((rows, width), dtype)
        least = max(least_rows, _LEAST_ROWS_WITH_SCRATCH if scratch else 1)
        for block in track(row_slices(rows, stored + width + scratch, least), "predicting"):
            result[block] = _narrowed(self._over_gaps(on_rows, take_rows(table, block)), dtype)
        return result

    def values(self, X: Points) -> Floats:
        """Without the fixed effects, which points do not show."""
        return self.expansion.values(self.kernel, X)

    def _rows_for_a_product(self, table: Data) -> int:
        dual = self.expansion.dual
        return int(_BLOCK_VALUES_PER_COEFFICIENT * dual.size // (table.shape[1] + dual.shape[1]))

    def predict(self, table: Data, dtype: type = np.float64) -> Any:
        least = self._rows_for_a_product(table)
        values = self.map_rows(table, self.values, self.targets, least_rows=least, dtype=dtype)
        if self.effects:
            values += self._of_effects(table, self.effects.values)
        return values

    def mean(self, table: Data) -> Floats:
        """Of y, in its own units."""
        return self.family._mean(self.predict(table))

    def _of_effects(self, table: Data, read: Callable[[Data], Floats]) -> Floats:
        assert self.effects
        blocks = row_slices(table.shape[0], table.shape[1] + len(self.effects.basis))
        return require_finite(np.concatenate([read(take_rows(table, block)) for block in blocks]))

    def shortfall(self, alpha: float) -> tuple["FittedModel", Floats]:
        """What the kernel predicts of the effects' columns, less those columns. Its values times
        the matrix are a root of the covariance that the effects' uncertainty adds."""
        assert self.effects
        assert self.posterior
        kriged = self.effects.kriged[np.unique(self.posterior.alphas).tolist().index(alpha)]
        effects = replace(self.effects, coefficients=-kriged.whitening)
        return replace(self, expansion=kriged.expansion, effects=effects), kriged.root

    def require_gradient(self) -> None:
        if self.kernel.is_precomputed or self.kernel.function:
            self.kernel.smooth  # noqa: B018 - refuses a kernel that has none

    def gradient(self, table: Data) -> Floats:
        """rows × features × targets."""
        fitted, (rows, features) = self.expansion, table.shape
        self.require_gradient()
        made_dense = fitted.points.shape[0] * sparse.issparse(fitted.points)
        needed = 8 * features * (rows * self.targets + made_dense)
        require_memory(needed, "This gradient", "Pass fewer rows at a time.")

        def gradient(X: Points) -> Floats:
            slopes = fitted.gradient(self.kernel, self.kernel.points("X", X))
            if self.kernel.columns is None and self.kernel.features.is_table:
                return np.array(slopes, order="C").reshape(X.shape[0], -1)
            by_column = [self.kernel.by_column(X, each) for each in np.moveaxis(slopes, -1, 0)]
            return np.ascontiguousarray(np.stack(by_column, axis=-1)).reshape(X.shape[0], -1)

        flat: Floats = self.map_rows(table, gradient, features * self.targets, encoded=True)
        slopes = flat.reshape(rows, features, self.targets)
        return slopes + self.effects.gradient(table) if self.effects else slopes

    def terms(self, table: Data) -> Floats:
        """rows × the kernel's additive terms × targets. Any fixed effects are one more term."""
        if self.effects:
            last = self._of_effects(table, self.effects.values)[:, None]
            return np.hstack([replace(self, effects=None).terms(table), last])
        fitted, kernels = self.expansion, self.kernel.of_terms()
        if isinstance(waves := self.kernel.expression, Waves) and waves.counts:
            return self._terms_by_points(table, waves.counts)
        if len(kernels) < 2:
            return (self.predict(table) - fitted.intercept)[:, None]  # type: ignore[no-any-return]
        own = fitted.points if self.rows is None else self.rows
        expansions = [fitted.under(kernel, own) for kernel in kernels]

        def each(X: Points) -> Floats:
            pairs = zip(kernels, expansions, strict=True)
            return np.hstack([e.values(k, k.points("X", X)) - e.intercept for k, e in pairs])

        flat: Floats = self.map_rows(table, each, len(kernels) * self.targets, encoded=True)
        return flat.reshape(len(flat), len(kernels), self.targets)

    def _terms_by_points(self, table: Data, counts: list[int]) -> Floats:
        """Where each term has its own run of so many points."""
        fitted, owners = self.expansion, np.eye(len(counts)).repeat(counts, axis=0)
        dual = (owners[:, :, None] * fitted.dual[:, None]).reshape(len(owners), -1)
        apart = Expansion(fitted.points, dual, np.zeros(dual.shape[1]))
        flat: Floats = replace(self, expansion=apart).predict(table)
        return flat.reshape(len(flat), len(counts), self.targets)

    def contributions(self, table: Data) -> Floats:
        """rows × points × targets."""
        fitted, cure = self.expansion, "Pass fewer rows at a time."
        require_memory(8 * table.shape[0] * fitted.dual.size, "This table of contributions", cure)

        def bumps(block: Points) -> Floats:
            values = fitted.contributions(self.kernel, block)
            if not fitted.is_plain_sum:
                _require_agreement(values.sum(axis=1) + fitted.intercept, self.values(block))
            return values.reshape(len(values), fitted.dual.size)

        flat: Floats = self.map_rows(table, bumps, fitted.dual.size)
        return flat.reshape(len(flat), *fitted.dual.shape)

    @property
    def finite_posterior(self) -> Posterior:
        assert self.posterior is not None
        if not np.isfinite(self.posterior.amplitude).all():
            raise core.KernelOverflowError("The variance of y overflows. Give y in larger units.")
        return self.posterior

    def unit_covariance(
        self, table: Data, full: bool, *, with_gaps: bool = True, tight: bool = False
    ) -> Floats:
        """The function's variance at each row, or with `full` its covariance between them, for an
        amplitude of one. `with_gaps` includes `variance_of_gaps`. Unless it must be `tight`, a
        variance may be a loose upper bound, which serves errors that are calibrated on it."""
        posterior, rows = self.finite_posterior, table.shape[0]
        if full:
            needed = 8 * rows * (2 * rows * (1 + self.targets) + 2 * posterior.size)
            require_memory(needed, f"The covariance of {rows} rows", "Use return_std instead.")

        def for_alpha(alpha: float) -> Any:
            if not full and (bound := posterior.variance_bound(alpha)):
                if tight and posterior.is_bound_loose(alpha):
                    bound = posterior.variance_without_factor(alpha, rows)
                least = self._rows_for_a_product(table)
                return self.map_rows(table, lambda X: bound(X)[:, None], 1, least_rows=least)
            covariance = posterior.covariance(alpha)
            if full:
                matrix = self._between_rows(covariance, table)
                return ((matrix + matrix.T) / 2)[..., None]
            return self.map_rows(
                table,
                lambda X: covariance(Values(X, False))[:, None],
                1,
                scratch=2 * posterior.size,
            )

        result = np.empty((rows, rows, self.targets) if full else (rows, self.targets))
        for alpha in sorted(set(posterior.alphas.tolist())):
            own = for_alpha(alpha)
            if self.effects:
                shortfall, root = self.shortfall(alpha)
                roots = core.matmul(root.T, shortfall.predict(table).T)
                own = own + inner(roots, roots, full)[..., None]
            result[..., posterior.alphas == alpha] = own
        # Rounding can leave a variance just below zero.
        diagonal = np.diag_indices(rows) if full else ...
        result[diagonal] = np.maximum(result[diagonal], 0)
        if with_gaps:
            amplitude = np.where(posterior.amplitude > 0, posterior.amplitude, np.inf)
            result[diagonal] += self.variance_of_gaps(table) / amplitude
        return result

    def unit_variance_of_readings(self, table: Data, *, tight: bool) -> Floats:
        """What the variance of a new observation holds, besides alpha and any gaps."""
        return self.unit_covariance(table, False, with_gaps=False, tight=tight)

    def _between_rows(self, covariance: Covariance, table: Data) -> Floats:
        def matrix(X: Points) -> Floats:
            return covariance(Values(self.kernel.points("X", X), True))

        X, stand_ins = self.reader.encode("X", table), self.stand_ins
        has_gaps = stand_ins is not None and len(stand_ins.with_gaps(X))
        if stand_ins and has_gaps:
            return stand_ins.moments(matrix, X, by_row=False)[0]
        return matrix(X)

    def variance_of_gaps(self, table: Data) -> Floats:
        """By how much the prediction varies with the values that a row lacks."""
        result = np.zeros((table.shape[0], self.targets))
        for rows, _, variance in self._completed(
            lambda model, X: replace(model, effects=None).predict(X), table
        ):
            result[rows] = variance
        return result

    def through_link(self, read: Callable[["FittedModel", Data], Floats], table: Data) -> Floats:
        """For what is not linear in the function. A row with gaps gets the mean of its completions'
        results, which is not the result at their mean."""
        result = read(self, table)
        for rows, mean, _ in self._completed(read, table) if self.family._has_link else ():
            result[rows] = mean
        return result

    def _completed(
        self, read: Callable[["FittedModel", Data], Floats], table: Data
    ) -> Iterator[tuple[Indices, Floats, Floats]]:
        """Blocks of rows with gaps, and the mean and the variance over their completions."""
        if (stand_ins := self.stand_ins) is None or (type(table) is Encoded and table.complete):
            return
        plain = replace(self, stand_ins=None)
        for block in row_slices(table.shape[0], 3 * (table.shape[1] + self.targets)):
            X = self.reader.encode("X", take_rows(table, block))
            if len(rows := stand_ins.with_gaps(X)):
                moments = stand_ins.moments(lambda own: read(plain, Encoded(own)), X[rows])
                yield block.start + rows, *moments


def _narrowed(values: Floats, dtype: type) -> Any:
    if dtype is np.float64:
        return require_finite(values)
    with np.errstate(over="ignore"):
        narrow: Any = values.astype(dtype)
    require_finite(narrow.astype(np.float64))
    return narrow


def _require_agreement(summed: Floats, predicted: Floats) -> None:
    """A model may predict by a route that stays accurate when the sum of its bumps does not."""
    allowed = _LARGEST_DISAGREEMENT * np.abs(predicted).max(axis=0) + 1e-12
    if (np.abs(summed - predicted).max(axis=0) > allowed).any():
        raise core.ConditioningError(
            "The contributions are too ill-conditioned for float64: they cancel, and would not sum "
            "to the prediction. Standardise X (StandardScaler), or raise alpha."
        )
