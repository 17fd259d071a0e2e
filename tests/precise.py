"""The mathematics in decimal arithmetic of many digits, for fits that long double cannot judge."""

import decimal
import math
from decimal import Decimal

import numpy as np

# Enough for a polynomial of degree 5 in timestamps, whose kernel reaches 1e92.
decimal.getcontext().prec = 130

exact = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])

_NAMED = {
    "linear": ("dot", "identity"),
    "poly": ("dot", "polynomial"),
    "sigmoid": ("dot", "sigmoid"),
    "cosine": ("cosine", "identity"),
    "chi2": ("chi2", "exponential"),
    "rbf": ("squared_distance", "exponential"),
    "laplacian": ("manhattan", "exponential"),
}


def _sine_of_turns(turns):
    pi = Decimal("3.14159265358979323846264338327950288419716939937510")
    angle = 2 * pi * (turns - round(turns))
    return angle + sum(
        (-1) ** k * angle ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(1, 28)
    )


sine_of_turns = np.vectorize(_sine_of_turns, otypes=[object])


def _metric(metric, X, Z):
    kind, first, count, scales, periods = metric
    columns = slice(first, None if count < 0 else first + count)
    x, z, s = X[:, None, columns], Z[None, :, columns], 1 if scales is None else exact(scales)
    return {
        "dot": lambda: (x * z).sum(2),
        "cosine": lambda: (x * z).sum(2) / np.sqrt((x * x).sum(2) * (z * z).sum(2)),
        "tanimoto": lambda: (x * z).sum(2) / (x * x + z * z - x * z).sum(2),
        "squared_distance": lambda: ((s * (x - z)) ** 2).sum(2),
        "manhattan": lambda: (s * abs(x - z)).sum(2),
        "mismatch": lambda: (s * exact(x != z)).sum(2),
        "periodic": lambda: ((s * sine_of_turns((x - z) / exact(periods) / 2)) ** 2).sum(2),
        "chi2": lambda: ((x - z) ** 2 / (x + z)).sum(2),
    }[kind]()


def _profile(name, m, *parameters):
    gamma, degree, coef0, shape = (Decimal(float(value)) for value in parameters)
    if name.startswith("matern"):
        # A product of parameters is rounded as in the core, which only moves the length scale.
        r = Decimal(parameters[0] * math.sqrt(int(name[-2]))) * np.sqrt(m)
        return {"1": 1, "3": 1 + r, "5": 1 + r + r * r / 3}[name[-2]] * np.exp(-r)
    return {
        "identity": lambda: m,
        "negation": lambda: -m,
        "exponential": lambda: np.exp(-gamma * m),
        "rational_quadratic": lambda: (1 + Decimal(parameters[0] / parameters[3]) * m) ** -shape,
        "polynomial": lambda: (gamma * m + coef0) ** degree,
        "sigmoid": lambda: 1 - 2 / (np.exp(2 * (gamma * m + coef0)) + 1),
        "wave": lambda: gamma * sine_of_turns(m + Decimal("0.25")),
    }[name]()


def expression(metrics, nodes, X, Z):
    """The matrix of a kernel as the core takes it, between arrays of decimals."""
    stack = []
    with decimal.localcontext(prec=130 if nodes[0][0] in ("polynomial", "identity") else 50):
        values = [_metric(metric, X, Z) for metric in metrics]
        for name, argument, *parameters in nodes:
            if name == "constant":
                stack.append(exact(np.full((len(X), len(Z)), parameters[0])))
            elif name in ("sum", "product"):
                stack[-argument:] = [getattr(np, name[:4])(stack[-argument:], axis=0)]
            else:
                stack.append(_profile(name, values[argument], *parameters))
    return stack[0]


def kernel(X, Z, kernel="linear", gamma=None, degree=3, coef0=1):
    metric, profile = _NAMED.get(kernel, ("squared_distance", kernel))
    node = profile, 0, 1 / X.shape[1] if gamma is None else gamma, degree, coef0, 1
    return expression([(metric, 0, -1, None, None)], [node], X, Z)


def solve(A, B):
    both, size = np.hstack([A, B]), len(A)
    for k in range(size):
        best = k + np.argmax(abs(both[k:, k]))
        both[[k, best]] = both[[best, k]]
        both[k, k:] /= both[k, k]
        both[k + 1 :, k:] -= both[k + 1 :, k, None] * both[k, k:]
    for k in reversed(range(size)):
        both[:k, size:] -= both[:k, k, None] * both[k, size:]
    return both[:, size:]


class Fit:
    """One target's posterior. `matrix` takes two arrays of decimals, and its own arguments."""

    def __init__(self, X, y, alpha=1, weights=None, fit_intercept=False, matrix=kernel, **given):
        self.X, self.border = exact(X), int(fit_intercept)
        self.matrix = lambda rows, cols: matrix(rows, cols, **given)
        A = self.matrix(self.X, self.X)
        A += np.diag(Decimal(alpha) / exact(np.ones(len(X)) if weights is None else weights))
        self.A = np.pad(A, (0, self.border), constant_values=Decimal(1))
        self.A[len(X) :, len(X) :] = Decimal(0)
        y = exact(np.pad(y, (0, self.border)))
        self.solution = solve(self.A, y[:, None])[:, 0]
        self.amplitude = y @ self.solution / (len(X) - self.border)

    def _cross(self, Z):
        return np.pad(
            self.matrix(self.X, Z), ((0, self.border), (0, 0)), constant_values=Decimal(1)
        )

    def _mean(self, Z):
        return self.solution @ self._cross(Z)

    def _covariance(self, Z):
        cross = self._cross(Z)
        return self.amplitude * (self.matrix(Z, Z) - cross.T @ solve(self.A, cross))

    def predict(self, Z):
        return self._mean(exact(Z)).astype(float)

    def std(self, Z):
        return np.sqrt(self._covariance(exact(Z)).diagonal()).astype(float)

    def slopes(self, Z):
        """The slope of the mean, its standard deviation, and the slope of the mean's."""
        step = Decimal("1e-13")
        moves = step * exact(np.eye(Z.shape[1]))
        around = np.vstack(
            [(exact(Z)[:, None] + sign * moves).reshape(Z.size, -1) for sign in (1, -1)]
        )
        mean, covariance = self._mean(around).reshape(2, -1), self._covariance(around)
        variance = covariance.diagonal().reshape(2, -1)
        gap = variance.sum(axis=0) - 2 * covariance.diagonal(Z.size)
        changes = mean[0] - mean[1], np.sqrt(gap), np.sqrt(variance[0]) - np.sqrt(variance[1])
        return [(change / (2 * step)).astype(float).reshape(Z.shape) for change in changes]
