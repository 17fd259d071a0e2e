"""Regression on values and slopes in plain numpy, from the kernels' closed forms."""

import numpy as np

from kernridge import kernels as k


def blocks(kernel, X, Z):
    """The covariance of (f, ∇f) at each row of X with that at each of Z: n × m × (1+d) × (1+d)."""
    d = X.shape[1]
    if isinstance(kernel, k.Sum):
        return sum(blocks(own, X, Z) for own in kernel.kernels)
    if isinstance(kernel, k.Product):
        a, b = (blocks(own, X, Z) for own in kernel.kernels)
        result = a * b[..., :1, :1] + b * a[..., :1, :1]
        result[..., 0, 0] /= 2
        result[..., 1:, 1:] += a[..., 1:, :1] * b[..., :1, 1:] + b[..., 1:, :1] * a[..., :1, 1:]
        return result
    if isinstance(kernel, k.Symmetric):
        orders = np.asarray(kernel.permutations)
        back = [np.append(0, 1 + np.argsort(order)) for order in orders]
        pairs = [(p, q) for p in range(len(orders)) for q in range(len(orders))]
        return sum(
            blocks(kernel.kernel, X[:, orders[p]], Z[:, orders[q]])[:, :, back[p]][..., back[q]]
            for p, q in pairs
        ) / len(pairs)
    result = np.zeros((len(X), len(Z), 1 + d, 1 + d))
    if isinstance(kernel, k.Constant):
        result[..., 0, 0] = kernel.value
        return result
    if isinstance(kernel, k.Linear):
        result[..., 0, 0], result[..., 1:, 1:] = X @ Z.T, np.eye(d)
        result[..., 1:, 0], result[..., 0, 1:] = Z[None], X[:, None]
        return result
    rates = np.ones(d) / np.asarray(kernel.length_scale) ** 2
    gaps = (X[:, None] - Z) * rates
    r = np.sqrt(((X[:, None] - Z) * gaps).sum(axis=2))
    # k(r), then -k'(r)/r, and then the same operation on that.
    match getattr(kernel, "nu", np.inf):
        case 1.5:
            s = np.sqrt(3) * r
            each = np.array([1 + s, 3 + 0 * s, 9 / np.where(s > 0, s, np.inf)]) * np.exp(-s)
        case 2.5:
            s = np.sqrt(5) * r
            each = np.array([1 + s + s**2 / 3, 5 / 3 * (1 + s), 25 / 3 + 0 * s]) * np.exp(-s)
        case _:
            each = np.array([np.exp(-(r**2) / 2)] * 3)
    result[..., 0, 0], first, second = each[0], each[1, ..., None], each[2, ..., None, None]
    result[..., 1:, 0], result[..., 0, 1:] = -first * gaps, first * gaps
    outer = gaps[..., None] * gaps[..., None, :]
    result[..., 1:, 1:] = first[..., None] * np.diag(rates) - second * outer
    return result


def covariance(kernel, X, J, Z, K):
    """Between each row's value and then its slopes, along the directions J and K."""

    def with_value(rows, directions):
        directions = np.eye(rows.shape[1]) if directions is None else directions
        each = np.zeros((len(rows), 1 + rows.shape[1], 1 + directions.shape[-1]))
        each[:, 0, 0], each[:, 1:, 1:] = 1, directions
        return each

    left, right = with_value(X, J), with_value(Z, K)
    found = np.einsum("iap,ijab,jbq->ipjq", left, blocks(kernel, X, Z), right, optimize=True)
    return found.reshape(len(X) * left.shape[2], -1)


def posterior(kernel, X, J, observed, ridge, intercept, Z, K):
    """`observed` and `ridge` are rows × (1 + slopes). Gives the mean at Z in that form, the whole
    covariance for an amplitude of one, and the amplitude."""
    known = ~np.isnan(observed.ravel())
    A = (covariance(kernel, X, J, X, J) + np.diag(ridge.ravel()))[np.ix_(known, known)]
    cross, y = covariance(kernel, X, J, Z, K)[known], observed.ravel()[known]
    if intercept:
        h = (np.arange(observed.size) % observed.shape[1] == 0)[known] * 1.0
        A, y = np.block([[A, h[:, None]], [h, 0]]), np.append(y, 0)
        cross = np.vstack([cross, np.arange(cross.shape[1]) % (cross.shape[1] // len(Z)) == 0])
    c = np.linalg.solve(A, y)
    spread = covariance(kernel, Z, K, Z, K) - cross.T @ np.linalg.solve(A, cross)
    return (c @ cross).reshape(len(Z), -1), spread, y @ c / (known.sum() - intercept)
