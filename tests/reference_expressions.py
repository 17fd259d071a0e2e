"""Kernel objects evaluated in plain numpy from their public attributes, and random ones."""

import functools
import operator

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.linalg import block_diag
from scipy.stats import gmean

import reference
from kernridge import kernels as k


def column(X, spec):
    if isinstance(spec, int):
        return X[:, spec]
    x = column(X, spec.column)
    if isinstance(spec, k.Scaled):
        return (x - spec.origin) / spec.spread
    if isinstance(spec, k.Filled):
        return np.where(np.isnan(x), spec.value, x)
    if isinstance(spec, k.Missing):
        return 1.0 * np.isnan(x)
    knots, heights = np.array(spec.knots), np.array(spec.heights)
    low, high = (np.polyval(np.polyfit(knots[s], heights[s], 1), x) for s in np.s_[:2, -2:])
    inside = PchipInterpolator(knots, heights)(x)
    return np.where(x < knots[0], low, np.where(x > knots[-1], high, inside))


def matrix(kernel, X, Z):
    if isinstance(kernel, k.Sum | k.Product):
        join = operator.add if isinstance(kernel, k.Sum) else operator.mul
        return functools.reduce(join, (matrix(own, X, Z) for own in kernel.kernels))
    if kernel.columns is not None:
        X, Z = (np.column_stack([column(A, c) for c in kernel.columns]) for A in (X, Z))
    differences = X[:, None] - Z
    match kernel:
        case k.Constant():
            return np.full((len(X), len(Z)), kernel.value)
        case k.WhiteNoise():
            return np.zeros((len(X), len(Z)))
        case k.Mapped():
            origin = 0 if kernel.origin is None else np.asarray(kernel.origin)
            return matrix(
                kernel.kernel, *((A - origin) @ np.transpose(kernel.matrix) for A in (X, Z))
            )
        case k.Symmetric():
            orders = kernel.permutations
            return np.mean(
                [matrix(kernel.kernel, X[:, p], Z[:, q]) for p in orders for q in orders], 0
            )
        case k.RationalQuadratic():
            squares = ((differences / kernel.length_scale) ** 2).sum(axis=2)
            return (1 + squares / (2 * kernel.alpha)) ** -kernel.alpha
        case k.RBF() | k.Laplacian() | k.Matern():
            nu = getattr(kernel, "nu", np.inf)
            name = "rbf" if nu == np.inf else f"matern{int(2 * nu)}2"
            name = "laplacian" if isinstance(kernel, k.Laplacian) else name
            return reference.kernel(X, Z, name, length_scale=kernel.length_scale)
        case k.Periodic():
            sines = np.sin(np.pi * differences / kernel.period) / kernel.length_scale
            return np.exp(-2 * (sines**2).sum(axis=2))
        case k.Categorical():
            return np.where(differences == 0, 1, kernel.correlation).prod(axis=2)
        case k.Coregional():
            root = np.asarray(kernel.factor)
            table = block_diag(root @ root.T, gmean((root**2).sum(axis=1)))
            places = {level: place for place, level in enumerate(kernel.levels)}
            return table[np.ix_(*([places.get(v, -1) for v in A[:, 0]] for A in (X, Z)))]
        case k.Tanimoto():
            return X @ Z.T / ((X**2).sum(axis=1)[:, None] + (Z**2).sum(axis=1) - X @ Z.T)
        case k.Polynomial():
            return (kernel.gamma * X @ Z.T + kernel.coef0) ** kernel.degree
        case k.Sigmoid():
            return np.tanh(kernel.gamma * X @ Z.T + kernel.coef0)
        case k.Chi2():
            return reference.kernel(X, Z, "chi2", kernel.gamma)
    names = {k.Linear: "linear", k.Cosine: "cosine", k.AdditiveChi2: "additive_chi2"}
    return reference.kernel(X, Z, names[type(kernel)])


WARP = k.Warped(1, [0.3, 0.8, 1.0, 1.7], [0, 1, 1.1, 3])
# On the three positive columns of `table`, and its fourth, which holds codes.
LEAVES = [
    k.RBF(0.9),
    k.RBF([0.7, 2.0], columns=[2, 0]),
    k.Matern(1.3, nu=0.5, columns=[0, 1]),
    k.Matern([1.0, 2.0, 3.0, 4.0]),
    k.Matern(0.8, nu=2.5, columns=[WARP, 0]),
    k.Matern(1.1, nu=np.inf, columns=[1]),
    k.Laplacian([2.0, 1.5], columns=[1, 2]),
    k.RationalQuadratic(1.2, alpha=0.7, columns=[0, 1, 2]),
    k.RationalQuadratic([1.2, 0.6], alpha=3.0, columns=[0, 1], length_scale_bounds="fixed"),
    k.Periodic(1.4, period=0.9, columns=[0]),
    k.Periodic([1.4, 2.0], period=[0.9, 1.7], columns=[0, 2]),
    k.Periodic(2.0, period=1.1, columns=[1, 2]),
    k.Linear(),
    k.Linear(columns=[k.Scaled(0, 1.0, 0.5), 2]),
    k.Polynomial(2, gamma=0.3, coef0=0.8, columns=[0, 1]),
    k.Cosine(columns=[0, 1, 2]),
    k.Tanimoto(columns=[0, 1, 2]),
    k.Chi2(0.6, columns=[0, 2]),
    k.Categorical(0.3, columns=[3]),
    k.Categorical([0.3, 0.9], columns=[3, -1]),
    k.Coregional([[1.2, 0, 0], [-0.5, 0.6, 0], [0.3, 0.4, 0.2]], levels=[2, 3, 1], columns=[3]),
    k.Coregional([[0.7, 0], [0.9, 0.4]], levels=[3, 1], columns=[3]),
    k.Constant(0.4),
    k.Mapped(k.Matern(1.0, nu=2.5), [[1.0, -0.4, 0.2], [0.3, 0.8, 0]], columns=[0, WARP, 2]),
    k.Mapped(k.Linear(columns=[1]) + k.RBF(), np.eye(2) + 0.2, columns=[0, 2], origin=[1.0, 0.5]),
]
SYMMETRIC = [
    k.Symmetric(k.Matern(1.2, nu=2.5), [[0, 1], [1, 0]], columns=[0, WARP]),
    k.Symmetric(k.RBF([0.8, 1.9], columns=[0, 1]), [[0, 1, 2, 3], [2, 1, 0, 3]]),
]
INDEFINITE = [k.Sigmoid(0.2, coef0=0.3), k.AdditiveChi2(columns=[0, 1])]


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.uniform(0.1, 2, (rows, 3)), rng.integers(1, 4, rows)])


def random_expression(rng, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return LEAVES[rng.integers(len(LEAVES))]
    left, right = (random_expression(rng, depth - 1) for _ in range(2))
    return left * right if rng.random() < 0.5 else left + rng.uniform(0.2, 3) * right
