"""The features of a polynomial kernel, in coordinates that keep the digits of raw columns.

With x̃ = (√coef0, √gamma·x), the kernel is (x̃·z̃)ᵖ. By the multinomial theorem that is φ(x)·φ(z),
where φ lists each monomial of degree p in x̃, times the root of its multinomial coefficient.
Monomials of a column such as the year are nearly proportional, and float64 cannot tell them apart.
But a rotation of x̃ leaves the kernel as it is. After one that makes the coordinates nearly
orthogonal over the data, the monomials differ mostly in size, which costs a least-squares fit
nothing.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import qr

from .._data.points import dense
from .._runtime.lapack import qr_triangle
from .._runtime.memory import row_slices
from .._runtime.types import Floats, Indices, Points
from .extended import matmul

# Beyond this, float64 cannot tell one monomial from a sum of the others in any coordinates.
MOST_DEGREE = 64
_CACHED_VALUES = 2**14


def monomial_count(coordinates: int, degree: int) -> int:
    return math.comb(coordinates + degree - 1, degree)


@lru_cache(maxsize=4)
def monomial_factors(coordinates: int, degree: int) -> tuple[Indices, Floats]:
    """The coordinates that each monomial multiplies, in order, and its weight."""
    factors = np.array(list(combinations_with_replacement(range(coordinates), degree)))
    coefficients, repeats = np.ones((2, len(factors)))
    for k in range(1, degree):
        repeats = np.where(factors[:, k] == factors[:, k - 1], repeats + 1, 1)
        coefficients *= (k + 1) / repeats
    return factors.T, np.sqrt(coefficients)[:, None]


def _lifted(X: Points) -> Floats:
    return np.hstack([np.ones((X.shape[0], 1)), dense(X)])


@dataclass(frozen=True, eq=False)
class Monomials:
    rotation: Floats  # from (1, x) to the coordinates
    # Where the training columns are dependent, a coordinate below its floor is only rounding.
    floors: Floats
    degree: int
    with_ones: bool  # a last feature of ones, for an intercept that no monomials add up to

    @classmethod
    def of(
        cls, X: Points, gamma: float, coef0: float, degree: int, fit_intercept: bool
    ) -> "Monomials":
        lifted = _lifted(X)
        scales = np.sqrt(np.append(coef0, np.full(X.shape[1], gamma)))
        triangle = qr_triangle(lifted) * scales
        # Stewart's QLP decomposition, which unlike an SVD keeps the digits of small columns.
        pivoted, order = qr(triangle[:, coef0 == 0 :], mode="r", pivoting=True)
        rotation = np.zeros((len(scales), len(order)))
        rotation[order + (coef0 == 0)] = qr(pivoted.T)[0]
        rotation *= scales[:, None]
        noise = 8 * np.finfo(float).eps * np.sqrt(len(lifted))
        floors = noise * (np.abs(lifted).max(axis=0) @ np.abs(rotation))
        floors[np.abs(lifted @ rotation).max(axis=0) > floors] = 0
        return cls(rotation, floors, degree, fit_intercept and coef0 == 0)

    def __len__(self) -> int:
        return monomial_count(len(self.floors), self.degree) + self.with_ones

    def coordinates(self, X: Points) -> Floats:
        # Large offsets cancel in this product.
        values = matmul(_lifted(X), self.rotation).high
        values[np.abs(values) <= self.floors] = 0
        return values

    def at(self, coordinates: Floats) -> Floats:
        """rows × features."""
        factors, weights = monomial_factors(len(self.floors), self.degree)
        columns = np.ascontiguousarray(coordinates.T)
        features = np.empty((len(self), len(coordinates)))
        features[len(weights) :] = 1
        with np.errstate(over="ignore", invalid="ignore"):
            # A few monomials at a time stay in the cache through all their factors.
            step = max(1, _CACHED_VALUES // max(1, len(coordinates)))
            for first in range(0, len(weights), step):
                some = slice(first, min(first + step, len(weights)))
                np.multiply(weights[some], columns[factors[0, some]], out=features[some])
                for factor in factors[1:, some]:
                    features[some] *= columns[factor]
        return features.T

    def values(self, X: Points) -> Floats:
        return self.at(self.coordinates(X))

    def slopes(self, X: Points, directions: Floats) -> Floats:
        """The derivative of each row's features along its direction, by the product rule."""
        factors, values = monomial_factors(len(self.floors), self.degree)
        columns, rates = self.coordinates(X).T, (directions @ self.rotation[1:]).T
        slopes = np.zeros((len(values), 1))
        with np.errstate(over="ignore", invalid="ignore"):
            for factor in factors:
                slopes = slopes * columns[factor] + values * rates[factor]
                values = values * columns[factor]
        return np.pad(slopes, ((0, int(self.with_ones)), (0, 0))).T

    def constant(self) -> Floats:
        """The weights on the features that make the function 1."""
        if self.with_ones:
            return np.append(np.zeros(len(self) - 1), 1.0)
        # The first row of the rotation recovers coef0 from the coordinates.
        first = self.rotation[:1]
        return self.at(first / (first @ first.T)).ravel()


@dataclass(frozen=True, eq=False)
class PolynomialFunction:
    """A whole fitted function, its intercept included."""

    monomials: Monomials
    weights: Floats  # features × targets
    offset: Floats  # the mean that was taken from each target

    def values(self, X: Points) -> Floats:
        coordinates = self.monomials.coordinates(X)
        result = np.empty((len(coordinates), len(self.offset)))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in row_slices(len(result), 2 * len(self.weights)):
                result[rows] = self.monomials.at(coordinates[rows]) @ self.weights + self.offset
        return result

    def gradient(self, X: Points) -> Floats:
        """rows × columns × targets."""
        result = np.empty((*X.shape, len(self.offset)))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in row_slices(len(result), 4 * len(self.weights)):
                for column, direction in enumerate(np.eye(X.shape[1])):
                    slopes = self.monomials.slopes(X[rows], direction[None])
                    result[rows, column] = slopes @ self.weights
        return result
