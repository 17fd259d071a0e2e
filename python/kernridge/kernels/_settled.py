"""A kernel settled on a table: how it reads rows, and the two primitives on its points."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data.byte_points import widened
from .._data.columns import Columns, Encoded
from .._data.level_keys import keys_of
from .._data.plan import Plan
from .._data.points import dense, for_core, stored_like
from .._data.records import Records
from .._data.validation import as_points
from .._runtime.loader import core
from .._runtime.memory import require_memory, row_slices
from .._runtime.progress import track
from .._runtime.types import Data, Floats, Indices, Mask, Points, WithCaches
from ._algebra import Constant, Sum, WhiteNoise
from ._base import Kernel
from ._blocks import Blocks, on_blocks
from ._categorical import Categorical
from ._derived import SECONDS_PER_DAY, Level
from ._features import Features
from ._internal import Precomputed
from ._mapped import Mapped
from ._program import Derivatives, Program
from ._smooth import Functionals, Smooth, Unfolded
from ._waves import Waves

# A central difference with this step in theta is right to about eight digits.
_STEP = 1e-4
# Blocks leave room for that many columns. Thinner ones would spend their time copying the rows.
_DEEPEST = 16
_CURES = {
    "category": "holds text or categories. Read it with Categorical, or leave it out of columns",
    "date": "holds dates. List it in columns as Days({0})",
    "duration": "holds durations. List it in columns as Days({0})",
    "number": "holds plain numbers, so Days has no meaning for it. List it in columns as {0}",
}


class MissingValuesError(ValueError):
    pass


def _keeps_table(expression: Kernel) -> bool:
    """Whether some kernel in it reads all of the table's columns as they are."""
    if expression._in_python:
        return expression.columns is None
    if isinstance(expression, Mapped | Categorical):
        return False
    if expression._children:
        return any(map(_keeps_table, expression._children))
    return expression.columns is None and not isinstance(expression, Constant | WhiteNoise)


def by_differences(
    expression: Kernel, measure: Callable[[Kernel], Any], size: float = _STEP
) -> Iterator[Any]:
    """The slope of a measure in each entry of theta. At a bound the difference is one-sided."""
    theta = expression.theta
    for j in range(len(theta)):
        step = size * (np.arange(len(theta)) == j)
        up, down = expression.with_theta(theta + step), expression.with_theta(theta - step)
        yield (measure(up) - measure(down)) / (up.theta[j] - down.theta[j] or 1)


def _noise_slopes(expression: Kernel) -> list[float]:
    """The noise is linear in each factor and noise level, so each slope is what zero would take."""
    if isinstance(expression, Sum):
        return [slope for term in expression.kernels for slope in _noise_slopes(term)]
    if any(kernel._in_python for kernel in expression._walk()):
        return list(by_differences(expression, lambda moved: moved._noise))
    noise, slopes = expression._noise, []
    trial = expression.with_theta(expression.theta) if noise else expression
    for kernel, parameter in trial._free_parameters():
        value, slope = getattr(kernel, parameter.name), 0.0
        if noise and isinstance(kernel, Constant | WhiteNoise):
            setattr(kernel, parameter.name, 0.0)
            slope = noise - trial._noise
            setattr(kernel, parameter.name, value)
        slopes += [slope] * np.size(value)
    return slopes


@dataclass(frozen=True, eq=False)
class SettledKernel(WithCaches):
    """A table is encoded as floats, X, whose features are the points that the primitives take."""

    expression: Kernel
    width: int  # the table's number of columns
    columns: Columns | None = None  # their meaning, if they may hold more than finite numbers
    gamma: float = field(default=1.0, kw_only=True)  # as a named kernel was given it

    def _compiled(self, share: bool) -> Program:
        features = Features(self.width, _keeps_table(self.expression))
        program = Program(features, self.columns, share)
        program.add(self.expression)
        features.keeps_table |= not features.listed  # a constant still needs points
        return program

    @cached_property
    def _program(self) -> Program:
        return self._compiled(share=True)

    @cached_property
    def features(self) -> Features:
        return self._program.features

    @cached_property
    def native(self) -> "core.Kernel":
        return self._program.native()

    @property
    def name(self) -> str:
        """Its shorthand if it has one, "callable", or else "expression"."""
        return self.expression._shorthand

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.expression, Precomputed)

    @cached_property
    def function(self) -> Blocks | None:
        """What evaluates it, if some part is written in Python. It then has no `native`."""
        return on_blocks(self._program) if self._program.in_python else None

    @cached_property
    def smooth(self) -> Smooth:
        """The same kernel among values and slopes. One that has no known gradient is refused."""
        if self.is_precomputed:
            raise ValueError(
                "There is no known gradient for a precomputed kernel. Use the built-in kernels."
            )
        own = self.expression
        dimension = own.coordinates if isinstance(own, Waves) else len(self.features)
        return Smooth(Unfolded.of(self._program, dimension), dimension)

    @property
    def in_python(self) -> Kernel:
        """The first part for which it has a `function`, whether that is a user's code or not."""
        kernel: Kernel = self._program.in_python[0][0]
        return kernel

    @property
    def python_part(self) -> str | None:
        """A user's code in it, for a message that refuses that."""
        code = (kernel for kernel, _ in self._program.in_python if kernel._is_code)
        return next((f"the Python callable {kernel!r}" for kernel in code), None)

    @property
    def noise(self) -> float:
        """What its `WhiteNoise` adds to alpha."""
        return self.expression._noise

    @property
    def is_definite(self) -> bool:
        """A part that is written in Python is taken to be."""
        return (self.function or self.native).is_definite

    @cached_property
    def _readers(self) -> list[tuple[int, Any]]:
        return [pair for feature in self.features.every for pair in self.features.readers(feature)]

    @cached_property
    def used(self) -> Mask:
        """Which of the table's columns it reads."""
        return np.isin(np.arange(self.width), [column for column, _ in self._readers])

    @property
    def ordered(self) -> Mask:
        """Those of them that are not categories."""
        return self.used & ~self.columns.categorical if self.columns else self.used

    def _label(self, column: int) -> str:
        name = self.columns and self.columns.items[column].name
        return repr(column if name is None else name)

    def check_columns(self) -> None:
        """Refuses to read a column as what it is not."""
        self.features  # noqa: B018 - refuses columns that the table lacks
        for column, reader in self._readers if self.columns else []:
            assert self.columns
            kind, label = self.columns.items[column].kind, self._label(column)
            if kind not in (reader.reads if reader else ("number",)):
                raise ValueError(f"X's column {label} {_CURES[kind].format(label)}.")

    def plan(self, used: Mask | None) -> Plan:
        """How to read these columns of new rows."""
        columns = self.columns or Columns.of_numbers([None] * self.width)
        return Plan(columns.items, used, keyed=isinstance(self.expression, Waves))

    @cached_property
    def _plan(self) -> Plan:
        return self.plan(None if self.columns is None else self.used)

    def encode(self, name: str, table: Data) -> Points:
        if type(table) is Encoded:
            return table.matrix
        if self.columns is not None:
            return self._plan.encode(table, packed=True)
        matrix = self._plan.by_cell(table) if type(table) is Records else None
        if matrix is not None and core.all_finite(matrix):
            return matrix
        return as_points(name, table, packed=not self.is_precomputed)

    def points(self, name: str, X: Points) -> Points:
        """From the rows of an encoded table."""
        points = self.features.of(widened(X) if self.function else X)
        if not isinstance(points, np.ndarray) and not self.takes_sparse:
            points = dense(points)
        if self.columns and isinstance(points, np.ndarray) and not core.all_finite(points):
            raise self._not_finite(name, X, points)
        self.check_domain(name, points)
        return points

    @property
    def takes_sparse(self) -> bool:
        return all(
            count == self.width and kind not in ("mismatch", "periodic")
            for kind, _, count, _, _ in self._program.metrics
        )

    def _not_finite(self, name: str, X: Points, points: Floats) -> Exception:
        every, spoilt = self.features.every, np.flatnonzero(~np.isfinite(points).all(axis=0))
        beneath = sorted({j for place in spoilt for j, _ in self.features.readers(every[place])})
        gaps = [self._label(j) for j in beneath if np.isnan(dense(X[:, [j]])).any()]
        if not gaps:
            return core.KernelOverflowError(f"The kernel's derived columns overflow on {name}.")
        return MissingValuesError(
            f"Input {name} contains NaN: its column {', '.join(gaps)} has missing values, which "
            f"this kernel has no meaning for. List it in columns as Filled({gaps[0]}, value), fill "
            "it with SimpleImputer, or drop those rows."
        )

    def check_domain(self, name: str, points: Points) -> None:
        for kind, first, count, _, _ in self._program.metrics:
            if kind == "chi2" and points[:, first : first + count].min() < 0:
                raise ValueError(
                    f"Negative values in data passed as {name}: the chi2 kernels are for counts "
                    "and histograms. Rescale with MinMaxScaler, or use another kernel."
                )

    @cached_property
    def _known_levels(self) -> dict[int, Floats | None]:
        """For each feature that `Categorical` compares: its levels' keys, or None for numbers."""
        items = self.columns.items if self.columns else ()
        keys = {j: keys_of(column.levels) for j, column in enumerate(items) if column.levels}
        compared = [(i, f) for i, f in enumerate(self.features.every) if isinstance(f, Level)]
        return {place: keys.get(feature.column) for place, feature in compared}

    def prepare(self, rows: Points, cols: Points) -> Points:
        """The rows in the form that the core pairs with these columns."""
        if isinstance(self.expression, Waves):
            return self.expression.lifted(rows, self._known_levels)
        return stored_like(rows, cols)

    def _blocks(self, rows: Points, cols: Points) -> list[slice]:
        """A kernel in numpy often holds the difference in every column for every pair."""
        depth = (
            1
            if self.name == "callable"
            else max(run.stop - run.start for _, run in self._program.in_python)
        )
        return row_slices(rows.shape[0], (3 + min(depth, _DEEPEST)) * cols.shape[0])

    def matrix(self, rows: Points, cols: Points) -> Floats:
        if self.function is None:
            rows = self.prepare(rows, cols)
            return core.kernel_matrix(self.native, for_core(rows), for_core(cols))
        matrix = np.empty((rows.shape[0], cols.shape[0]))
        if rows is cols and self.name == "callable":
            matrix[:] = self.function.matrix(rows, rows)  # which evaluates only one triangle
        else:
            for block in track(self._blocks(rows, cols), "calling the kernel"):
                matrix[block] = self.function.matrix(rows[block], cols)
        return matrix

    def product(self, rows: Points, cols: Points, vectors: Floats) -> Floats:
        """k(rows, cols) @ vectors, without storing the matrix."""
        if self.function is None:
            rows = self.prepare(rows, cols)
            return core.kernel_product(self.native, for_core(rows), for_core(cols), vectors)
        matrices = (self.function.matrix(rows[block], cols) for block in self._blocks(rows, cols))
        return np.concatenate([matrix @ vectors for matrix in matrices])

    def diagonal(self, points: Points) -> Floats:
        if self.function is None:
            return core.kernel_diagonal(self.native, for_core(points))
        return self.function.diagonal(points)

    def column_scales(self, points: Points) -> Floats:
        """For each coordinate, one over the distance at which the kernel has fallen to 1/e."""
        if self.function:
            return self.function.column_scales(points)
        return core.column_scales(self.native, points)

    def gradient(self, rows: Points, cols: Floats, coefficients: Floats) -> Floats:
        """The gradient of k(x, cols) @ coefficients at each row x."""
        rows = self.prepare(rows, cols)
        if self.function:
            terms = Functionals.of_values(cols).combined(coefficients)
            return self.smooth.sum_at(rows, terms, True)[:, 1:]
        if self.name == "cosine" and not rows.any(axis=1).all():
            raise ValueError("The cosine kernel has no gradient at a row of zeros in X.")
        slopes = core.kernel_gradient(self.native, rows, cols, coefficients.copy())
        return self.expression.lowered(slopes) if isinstance(self.expression, Waves) else slopes

    def for_solver(
        self, points: Points, memory_limit: float | None
    ) -> tuple["SettledKernel", Points]:
        """The same matrix in terms that the core can evaluate."""
        if self.function is None:
            return self, points
        rows = points.shape[0]
        what = f"The whole matrix of {rows} rows, since {self.in_python} is evaluated in Python,"
        require_memory(12 * rows**2, what, "Use a compiled kernel, or fewer rows.", memory_limit)
        return PRECOMPUTED, symmetric(self.matrix(points, points), "The callable kernel's matrix")

    def subset(self, points: Points, rows: Any) -> Points:
        """The training points at these rows."""
        return points[np.ix_(rows, rows)] if self.is_precomputed else points[rows]

    def derivatives(
        self,
        X: Points,
        points: Points,
        dense: "Floats | core.SymmetricMatrix",
        left: Floats,
        right: Floats,
    ) -> Floats:
        """The gradient in theta of Σ M ∘ K on these rows, for M = dense + left·rightᵀ."""
        if self.function:
            return self._derivatives_in_python(X, dense, left, right)
        native, with_inputs = self.for_derivatives()
        found = core.contract_derivatives(native, for_core(points), dense, left, right, with_inputs)
        return self.in_theta(X, found)

    def summands(self) -> list["SettledKernel"]:
        """Kernels that add up to it, and whose thetas make up its own."""
        is_sum = type(self.expression) is Sum
        return [replace(self, expression=own) for own in self.expression._children if is_sum]

    def _derivatives_in_python(self, X: Points, dense: Any, left: Floats, right: Floats) -> Floats:
        if parts := self.summands():
            each = (own.derivatives(X, own.features.of(X), dense, left, right) for own in parts)
            return np.concatenate(list(each))
        weights = (dense if isinstance(dense, np.ndarray) else dense.dense()) + left @ right.T

        def matrix(expression: Kernel) -> Floats:
            moved = replace(self, expression=expression)
            return moved.matrix(points := moved.features.of(X), points)

        slopes = by_differences(self.expression, matrix)
        return np.array([np.einsum("ij,ij", weights, slope) for slope in slopes])

    @cached_property
    def _unshared(self) -> Program:
        return self._compiled(share=False) if self._program.shares_scales else self._program

    def for_derivatives(self) -> tuple["core.Kernel", bool]:
        """What the core differentiates, and whether theta moves the points too."""
        native = self.native if self._unshared is self._program else self._unshared.native()
        free = self.expression._free_parameters() if self.features.maps else ()
        return native, any(kernel._has_map for kernel, _ in free)

    def in_theta(self, X: Points, derivatives: "core._Derivatives") -> Floats:
        """The core's derivatives of that kernel on these rows, as a gradient in theta."""
        by_node, by_scale, by_period, by_point = derivatives
        by_map = [] if by_point is None else self.features.pull_back(X, by_point)[1]
        by_map = [matrix.ravel() for matrix in by_map]
        found = Derivatives(
            by_node[:, 0], by_node[:, 2], by_node[:, 3], by_scale, by_period, by_map
        )
        return np.hstack([[], *(slope(found) for slope in self._unshared.slopes)])

    def by_column(self, X: Points, by_feature: Floats) -> Floats:
        """Derivatives in each row's features, as those in its columns: by the day for times."""
        return self._by_the_day(self.features.pull_back(X, by_feature)[0])

    def by_feature(self, X: Points, rows: Indices, moves: Floats) -> Floats:
        """Moves in the columns at these rows, in days for times, as those in their features."""
        return self.features.push_forward(X, rows, self._by_the_day(moves))

    def _by_the_day(self, slopes: Floats) -> Floats:
        if self.columns is None or self.columns.all_numbers:
            return slopes
        is_time = [column.kind in ("date", "duration") for column in self.columns.items]
        return slopes * np.where(is_time, SECONDS_PER_DAY, 1)

    def rows_beside_points(self, X: Points) -> Points | None:
        """The encoded rows, unless their points are the same thing."""
        return None if self.features.is_table else X

    def noise_derivatives(self) -> Floats | float:
        """The gradient of `noise` in theta."""
        return np.array(_noise_slopes(self.expression)) if self.noise else 0.0

    @property
    def parameter_runs(self) -> list[Any]:
        """For each free parameter, the features that its kernel reads."""
        return self._program.runs

    @property
    def size(self) -> int:
        return len(self._program.nodes)

    def of_terms(self) -> list["SettledKernel"]:
        """A kernel for each additive term, on the same table."""
        return [SettledKernel(term, self.width, self.columns) for term in self.expression.terms]


PRECOMPUTED = SettledKernel(Precomputed(), 0)


def symmetric(matrix: Floats, what: str) -> Floats:
    """The matrix, or its mean with its transpose if rounding in it could matter."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{what} must be a square matrix, but its shape is {matrix.shape}.")
    size = max(matrix.max(), -matrix.min())
    strips = [slice(start, start + 128) for start in range(0, len(matrix), 128)]
    gap = max(np.abs(matrix[s, : s.stop] - matrix[: s.stop, s].T).max() for s in strips)
    if gap <= 1e-14 * size:
        return matrix
    with np.errstate(over="ignore"):
        from_float32 = (matrix[0].astype(np.float32) == matrix[0]).all()
    if gap > (1e-5 if from_float32 else 1e-9) * size:
        raise ValueError(
            f"{what} is not symmetric: mirror entries differ by {gap:.3g}. Pass k(X, X) for the "
            "training rows, or (K + K.T) / 2 if the difference is noise."
        )
    require_memory(matrix.nbytes, f"{what}, made symmetric,", "Pass (K + K.T) / 2.")
    mean = matrix + matrix.T
    mean /= 2
    return np.ascontiguousarray(mean)


def require_finite(values: Floats) -> Floats:
    if not core.all_finite(values):
        raise core.KernelOverflowError(
            "The result is not finite on X: the kernel's values overflow, or a fractional degree "
            "meets a negative number. Put X on the scale of the training data, or lower gamma or "
            "degree."
        )
    return values
