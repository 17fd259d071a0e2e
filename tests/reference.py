"""The mathematics in plain numpy, sharing no code with the package.

Every function works in the precision of its input, so long double gives a sharper oracle.
"""

import numpy as np

DISTANCE_KERNELS = ["rbf", "laplacian", "matern12", "matern32", "matern52", "rational_quadratic"]
DEFINITE_KERNELS = [*DISTANCE_KERNELS, "linear", "poly", "cosine", "chi2"]
KERNELS = [*DEFINITE_KERNELS, "sigmoid", "additive_chi2"]


def kernel(X, Z, kernel="linear", gamma=None, length_scale=None, degree=3, coef0=1):
    if kernel in ("linear", "poly", "sigmoid", "cosine"):
        return _dot_kernel(X, Z, kernel, 1 / X.shape[1] if gamma is None else gamma, degree, coef0)
    if length_scale is not None:
        gamma = 0.5 if kernel in ("rbf", "rational_quadratic") else 1
    elif gamma is None:
        gamma = 1 / X.shape[1]
    lengths = np.broadcast_to(1 if length_scale is None else length_scale, X.shape[1])
    total = np.zeros((len(X), len(Z)), X.dtype)
    for x, z, length in zip(X.T, Z.T, lengths, strict=True):
        difference = (x[:, None] - z) / length
        if "chi2" in kernel:
            both = x[:, None] + z
            total += difference**2 / np.where(both == 0, 1, both)
        else:
            total += np.abs(difference) if kernel == "laplacian" else difference**2
    if kernel == "additive_chi2":
        return -total
    if kernel == "rational_quadratic":
        return 1 / (1 + gamma * total)
    if not kernel.startswith("matern"):
        return np.exp(-gamma * total)
    r = gamma * np.sqrt(int(kernel[-2]) * total)
    return {"matern12": 1, "matern32": 1 + r, "matern52": 1 + r + r**2 / 3}[kernel] * np.exp(-r)


def _dot_kernel(X, Z, name, gamma, degree, coef0):
    dots = X @ Z.T
    if name == "cosine":
        norms = np.sqrt(np.outer((X**2).sum(axis=1), (Z**2).sum(axis=1)))
        return dots / np.where(norms == 0, 1, norms)
    if name == "poly":
        return (gamma * dots + coef0) ** degree
    return np.tanh(gamma * dots + coef0) if name == "sigmoid" else dots


def solve(A, B):
    """A⁻¹B. Long double, which LAPACK lacks, is reached by refinement."""
    rounded = A.astype(float)
    X = np.linalg.solve(rounded, B.astype(float)).astype(A.dtype)
    for _ in range(0 if A.dtype == float else 4):
        X += np.linalg.solve(rounded, (B - A @ X).astype(float))
    return X


def fit(K, y, alpha, weights=None, fit_intercept=False):
    """The coefficients and intercept that minimise Σ wᵢ(yᵢ - fᵢ)² + α·cᵀKc."""
    if np.ndim(alpha):
        fits = [fit(K, y[:, t], a, weights, fit_intercept) for t, a in enumerate(alpha)]
        return np.column_stack([c for c, _ in fits]), np.array([b for _, b in fits])
    n = len(K)
    w = np.ones(n) if weights is None else np.broadcast_to(weights, n)
    A = w[:, None] * K + alpha * np.eye(n)
    right = (w * y.T).T
    if not fit_intercept:
        return solve(A, right), 0.0
    bordered = np.block([[A, w[:, None]], [np.ones((1, n)), np.zeros((1, 1))]])
    both = solve(bordered, np.concatenate([right, np.zeros_like(right[:1])]))
    return both[:-1], both[-1]


def predict(X, y, Z, alpha=1, weights=None, fit_intercept=False, **kernel_arguments):
    c, b = fit(kernel(X, X, **kernel_arguments), y, alpha, weights, fit_intercept)
    return kernel(Z, X, **kernel_arguments) @ c + b


def precise_predict(X, y, Z, **arguments):
    return predict(*(np.asarray(a, np.longdouble) for a in (X, y, Z)), **arguments).astype(float)


def posterior(X, y, Z, alpha, weights, fit_intercept, **kernel_arguments):
    """The amplitude, and the covariance of the function at Z, by kriging."""
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    A = kernel(X, X, **kernel_arguments) + np.diag(alpha / weights)
    cross = kernel(X, Z, **kernel_arguments)
    if fit_intercept:
        A = np.pad(A, (0, 1), constant_values=1)
        A[-1, -1] = 0
        cross, y = np.vstack([cross, np.ones(len(Z))]), np.append(y, 0)
    amplitude = y @ solve(A, y) / (len(X) - fit_intercept)
    return amplitude, amplitude * (kernel(Z, Z, **kernel_arguments) - cross.T @ solve(A, cross))


def left_out_predictions(X, y, labels, weights=None, **arguments):
    """Refits without each label's rows."""
    predictions = np.empty_like(y)
    for label in np.unique(labels):
        out = labels == label
        kept_weights = None if weights is None else weights[~out]
        predictions[out] = predict(X[~out], y[~out], X[out], weights=kept_weights, **arguments)
    return predictions


def finite_differences(function, point, step=1e-5):
    """Central differences along the last axis of `point`, which becomes the first of the result."""
    moves = step * np.eye(point.shape[-1])
    return np.array([(function(point + m) - function(point - m)) / (2 * step) for m in moves])


def ridge_on_features(features, y, new_features, alpha, weights=None, fit_intercept=True):
    """Predictions of weighted ridge regression, by least squares on the stacked system."""
    w = np.ones(len(y)) if weights is None else weights
    x0, y0 = (np.average(a, axis=0, weights=w) * fit_intercept for a in (features, y))
    count = features.shape[1]
    stacked = np.vstack([np.sqrt(w)[:, None] * (features - x0), np.sqrt(alpha) * np.eye(count)])
    right = np.concatenate([(np.sqrt(w) * (y - y0).T).T, np.zeros((count, *y.shape[1:]))])
    return (new_features - x0) @ np.linalg.lstsq(stacked, right, rcond=None)[0] + y0


def nystroem_predict(X, y, Z, centres, alpha, weights=None, fit_intercept=True, **arguments):
    factor = np.linalg.cholesky(kernel(centres, centres, **arguments))
    train, new = (np.linalg.solve(factor, kernel(centres, A, **arguments)).T for A in (X, Z))
    return ridge_on_features(train, y, new, alpha, weights, fit_intercept)


def kernel_pca(X, Z, count, **arguments):
    """The leading eigenvalues, and Z's components."""
    K, cross = kernel(X, X, **arguments), kernel(Z, X, **arguments)
    K, cross = (A - K.mean(axis=0) for A in (K, cross))
    K, cross = ((A - A.mean(axis=1, keepdims=True)).astype(float) for A in (K, cross))
    values, vectors = np.linalg.eigh(K)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
    return values, cross @ vectors / np.sqrt(values)


def svr_objectives(K, y, beta, intercept, bounds, epsilon):
    """The primal and the dual objective, which meet at the optimum."""
    energy = beta @ K @ beta / 2
    excess = np.maximum(np.abs(y - K @ beta - intercept) - epsilon, 0)
    return energy + (bounds * excess).sum(), y @ beta - energy - epsilon * np.abs(beta).sum()
