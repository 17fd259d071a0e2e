"""Fixed effects: further columns of the mean, whose coefficients have flat priors.

No solver knows of them. Their columns E are solved for as further targets, which gives P·E for the
P of `_exact/system.py`. Then β = (EᵀPE)⁻¹·EᵀP·y, and the kernel fits y - E·β. What the kernel fails
to predict of E at a new row is what β's uncertainty adds there (Rasmussen and Williams, 2.7).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from .._data.columns import Columns
from .._data.frames import listed
from .._data.points import dense
from .._runtime.loader import core
from .._runtime.memory import require_memory
from .._runtime.types import Data, Floats, Indices, Points
from ..kernels import Days, Linear, Missing, Scored
from ..kernels._derived import Derived, column_list, parts_of
from ..kernels._settled import SettledKernel
from .expansion import Expansion

# A column that the earlier ones give to within this share of its size is one of their sums, up to
# the rounding of data that were once float32.
_COLLINEAR = 1e-7


@dataclass(frozen=True, eq=False)
class MeanBasis:
    """The columns of the mean, other than the intercept."""

    reader: SettledKernel  # its points are those columns
    names: list[str]
    # The table's columns that are read as categories, each with the codes that fit saw.
    seen: list[tuple[int, list[float]]]

    @classmethod
    def of(
        cls, asked: Any, X: Points, weights: Floats, columns: Columns, intercept: bool
    ) -> "MeanBasis | None":
        """X is encoded by `columns`. A category gets a column for each level that has rows, but for
        the first if the constant is there already."""
        if asked is None or (
            isinstance(asked, Sequence) and not isinstance(asked, str) and not asked
        ):
            return None
        try:
            items = column_list(asked) or []
            SettledKernel(Linear(columns=items), len(columns), columns).features  # noqa: B018
        except ValueError as error:
            raise ValueError(f"fixed_effects cannot be used. {error}") from None
        found, seen = list[tuple[str, Any]](), list[tuple[int, list[float]]]()
        for item in items:
            if isinstance(item, Derived):
                found += [(repr(part), part) for part in parts_of(item)]
                continue
            place = (
                [own.name for own in columns.items].index(item) if isinstance(item, str) else item
            )
            place, own = place % len(columns), columns.items[place]
            name = f"x{place}" if own.name is None else own.name
            if own.kind != "category":
                found.append((name, place if own.kind == "number" else Days(place)))
                continue
            codes = np.unique(np.nan_to_num(X[weights > 0, place], nan=-1))
            levels = [own.levels[int(code)] for code in codes if code >= 0]
            each: list[tuple[str, Any]] = [
                (f"{name}[{v}]", Scored(place, [v], [1.0])) for v in levels
            ]
            each += [(f"{name}[missing]", Missing(place))] * bool(codes[0] < 0)
            found += each[intercept or bool(seen) :]
            seen.append((place, codes.tolist()))
        if not found:
            return None
        needed = 8 * 6 * X.shape[0] * len(found)
        require_memory(
            needed, f"{len(found)} fixed effects", "Read large categories with Categorical."
        )
        reader = SettledKernel(Linear(columns=[own for _, own in found]), len(columns), columns)
        reader.check_columns()
        return cls(reader, [name for name, _ in found], seen)

    def __len__(self) -> int:
        return len(self.names)

    def at(self, X: Points) -> Floats:
        """At encoded rows. A level that fit did not see counts as the first."""
        return dense(self.reader.points("X", X))

    def encode(self, table: Data) -> Points:
        X, columns = self.reader.encode("X", table), self.reader.columns
        assert columns is not None
        for place, codes in self.seen:
            if not (known := np.isin(np.nan_to_num(X[:, place], nan=-1), codes)).all():
                raise ValueError(
                    f"X's column {columns.items[place].name or place!r} has a level that the fit "
                    f"did not see, in {np.count_nonzero(~known)} rows, and a fixed effect says "
                    "nothing of it. Read that column with the kernel Categorical, or drop the rows."
                )
        return X

    def whitening(self, values: Floats, intercept: bool) -> Floats:
        """The matrix that makes these columns uncorrelated and of one size."""
        centred = values - values.mean(axis=0) * intercept
        sizes = np.linalg.norm(centred, axis=0)
        # What is left of a constant column is rounding.
        sizes[sizes <= 4 * np.finfo(float).eps * np.linalg.norm(values, axis=0)] = np.inf
        square = np.zeros((len(self), len(self)))
        square[: len(values)] = np.linalg.qr(centred / sizes, "r")
        if len(spoilt := np.flatnonzero(np.abs(square.diagonal()) < _COLLINEAR)):
            last = int(spoilt[0])
            shares = solve_triangular(square[:last, :last], square[:last, last]) if last else []
            others = [self.names[j] for j in np.flatnonzero(np.abs(shares) > _COLLINEAR**0.5)]
            fault = f"follows from {listed(others)}" if others else "does not vary"
            raise ValueError(
                f"The fixed effects are collinear: {self.names[last]!r} {fault}"
                f"{' and the intercept' * bool(others and intercept)}, so their shares cannot be "
                "told apart. Leave one out of fixed_effects."
            )
        return np.asarray(
            solve_triangular(square, np.eye(len(self))) / sizes[:, None] * len(values) ** 0.5
        )


@dataclass(frozen=True, eq=False)
class Kriged:
    """The kernel's fit to the columns E·whitening, with one alpha."""

    expansion: Expansion
    whitening: Floats
    root: (
        Floats  # times its transpose, the covariance of their coefficients for an amplitude of one
    )


def _root_of(information: Floats) -> Floats:
    """From EᵀPE."""
    try:
        lower = np.linalg.cholesky((information + information.T) / 2)
    except np.linalg.LinAlgError:
        raise core.ConditioningError(
            "The fixed effects cannot be told apart from the kernel's function. They need a "
            "positive definite kernel. Raise alpha, or leave their columns out of the kernel."
        ) from None
    return np.asarray(solve_triangular(lower, np.eye(len(lower)), lower=True).T)


def with_columns(y: Floats, white: Floats, alphas: Floats) -> tuple[Floats, Floats]:
    """The targets and then the whitened columns once for each distinct alpha, and their alphas."""
    distinct = np.unique(alphas)
    every = np.hstack([y, np.tile(white, len(distinct))])
    return every, np.append(alphas, distinct.repeat(white.shape[1]))


@dataclass(frozen=True, eq=False)
class Effects:
    basis: MeanBasis
    coefficients: Floats  # columns × targets
    kriged: list[Kriged]  # for each distinct alpha, ascending

    @classmethod
    def estimate(
        cls,
        basis: MeanBasis,
        whitening: Floats,
        alphas: Floats,
        products: Floats,
        fit_of: Callable[[Indices], Expansion],
    ) -> tuple["Effects", Floats]:
        """From a solve for the targets of `with_columns`, of which `fit_of` picks some. `products`
        is the whitened EᵀP times them all. Also returns the matrix that takes them to y - E·β."""
        targets, count = len(alphas), len(basis)
        mix, coefficients, kriged = (
            np.eye(products.shape[1], targets),
            np.empty((count, targets)),
            [],
        )
        for place, alpha in enumerate(np.unique(alphas)):
            own, chosen = (
                targets + place * count + np.arange(count),
                np.flatnonzero(alphas == alpha),
            )
            root = _root_of(products[:, own])
            shares = root @ (root.T @ products[:, chosen])
            mix[np.ix_(own, chosen)], coefficients[:, chosen] = -shares, whitening @ shares
            kriged.append(Kriged(fit_of(own), whitening, root))
        return cls(basis, coefficients, kriged), mix

    def at(self, X: Points) -> Floats:
        return core.matmul(self.basis.at(X), self.coefficients)

    def values(self, table: Data) -> Floats:
        return self.at(self.basis.encode(table))

    def gradient(self, table: Data) -> Floats:
        """rows × features × targets."""
        X = dense(self.basis.encode(table))
        each = [np.tile(own, (len(X), 1)) for own in self.coefficients.T]
        return np.stack([self.basis.reader.by_column(X, own) for own in each], axis=-1)
