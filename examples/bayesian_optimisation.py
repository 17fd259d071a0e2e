"""Finds the least value of a costly function in 30 trials, by expected improvement (Jones,
Schonlau and Welch, 1998). Usage: bayesian_optimisation.py"""

import numpy as np
from scipy.optimize import minimize
from scipy.stats import norm, qmc

from kernridge import KernelRidgeCV


def experiment(x):
    """Branin's function on the unit square. Its least value is 0.398."""
    a, b = 15 * x[0] - 5, 15 * x[1]
    valley = b - 5.1 * (a / 2 / np.pi) ** 2 + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / 8 / np.pi) * np.cos(a) + 10


def loss(x, model, best):
    """Minus the expected improvement at x, and its gradient."""
    (mean,), (std,) = model.predict([x], return_std=True)
    z = (best - mean) / std
    below, density = norm.cdf(z), norm.pdf(z)
    slope = below * model.predict_gradient([x]) - density * model.predict_std_gradient([x])
    return -std * (z * below + density), slope[0]


points = qmc.Halton(2, seed=0)
X = points.random(6)
y = [experiment(x) for x in X]
model = KernelRidgeCV(kernel="matern52", criterion="likelihood", warm_start=True)
while len(y) < 30:
    model.fit(X, y)
    candidates = points.random(500)
    mean, std = model.predict(candidates, return_std=True)
    start = candidates[np.argmin(mean - 2 * std)]
    x = minimize(loss, start, (model, min(y)), jac=True, bounds=[(0, 1)] * 2).x
    X, y = np.vstack([X, x]), [*y, experiment(x)]
print(f"The least value found is {min(y):.3f}, at {X[np.argmin(y)].round(3)}.")
