"""Error bars do not depend on whether their factor fits in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
from kernridge import KernelRidge
from kernridge._exact import iterated
from kernridge.exceptions import MemoryLimitError
from support import problem, some_weights


@pytest.mark.parametrize(
    ("alpha", "gamma", "fit_intercept"),
    # In the last, no hundred rows say much, but all of them together do.
    [(1e-3, 0.03, False), (1e-3, 0.03, True), (1, 0.3, True), (1e4, 1e-3, False)],
)
def test_they_are_exact_when_memory_is_short(alpha, gamma, fit_intercept):
    X, y, Z = problem(900, 8)
    Z, weights = np.vstack([Z[:8], X[:1], X[:1] + 1e3]), some_weights(900) + 0.1
    arguments = {"kernel": "rbf", "gamma": gamma}
    model = KernelRidge(alpha, fit_intercept=fit_intercept, memory_limit=3e6, **arguments)
    std = model.fit(X, y, weights).predict(Z, return_std=True)[1]
    amplitude, expected = reference.posterior(X, y, Z, alpha, weights, fit_intercept, **arguments)
    assert_allclose(std**2, expected.diagonal(), rtol=1e-4)
    assert model.error_bars_ == "exact"
    lower, upper = model.predict_interval(Z[:2], 0.9)
    reach = 1.6448536269514722 * np.sqrt(std[:2] ** 2 + alpha * amplitude)
    assert_allclose(upper - lower, 2 * reach, rtol=1e-4)


def test_too_many_solves_are_refused_with_the_cures(monkeypatch):
    monkeypatch.setattr(iterated, "_MOST_PAIRS", 2 * 900)
    X, y, Z = problem(900, 8)
    model = KernelRidge(0.01, kernel="rbf", memory_limit=3e6).fit(X, y)
    model.predict(Z[:2], return_std=True)
    with pytest.raises(MemoryLimitError, match=r"at most 2 rows.*error_bars='nearest'"):
        model.predict(Z[:3], return_std=True)
