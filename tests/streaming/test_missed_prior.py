"""The error bars of random features include what those features cannot express."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
from kernridge import RandomFeatureRidge
from support import problem, some_weights


@pytest.mark.parametrize("alpha", [1e-3, 3.0])
def test_it_is_the_error_of_predicting_each_pair_of_waves_from_the_others(alpha):
    (X, y, Z), weights = problem(80, 2), some_weights(80)
    model = RandomFeatureRidge(alpha, n_components=13, length_scale=0.4, random_state=0)
    model.fit(X, y, weights)
    rows = np.vstack([X, Z, Z + 9])
    features = model.contributions(rows) / model.dual_coef_
    features -= np.average(features[:80], axis=0, weights=weights)
    gram = features[:80].T @ (weights[:, None] * features[:80]) + alpha * np.eye(13)
    pushed = features @ np.linalg.inv(gram)
    missed = np.zeros(len(rows))
    for pair in np.arange(12).reshape(6, 2):
        rest = np.setdiff1d(range(13), pair)
        slopes = np.linalg.solve(gram[np.ix_(rest, rest)], gram[np.ix_(rest, pair)])
        errors = features[:, pair] - features[:, rest] @ slopes
        missed += (errors**2 - (alpha * pushed[:, pair]) ** 2).sum(axis=1)
    share = min(1, alpha * np.count_nonzero(weights) / (weights @ missed[:80]))
    assert (share < 1) == (alpha < 1)
    expected = alpha * ((pushed * features).sum(axis=1) + 1 / weights.sum()) + share * missed
    assert_allclose(model.predict(rows, return_std=True)[1] ** 2, model.amplitude_ * expected)


def test_far_from_the_data_the_error_bars_match_the_errors():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.uniform(-2, 2, (600, 4)), rng.uniform(10, 40, (200, 4))])
    K = reference.kernel(X, X, "rbf", 0.5) + 1e-9 * np.eye(800)
    truth = np.linalg.cholesky(K) @ rng.normal(size=(800, 3))
    model = RandomFeatureRidge(0.01, n_components=80, gamma=0.5, random_state=0)
    model.fit(X[:600], truth[:600] + 0.1 * rng.normal(size=(600, 3)))
    mean, std = model.predict(X[600:], return_std=True)
    assert 0.6 < np.std((mean - truth[600:]) / std) < 1.3
