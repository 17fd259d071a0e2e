"""Intervals where the spread of the errors is hard to learn."""

import numpy as np
import pytest

from kernridge import NystroemRidge, RandomFeatureRidge


@pytest.mark.parametrize("model", [NystroemRidge, RandomFeatureRidge])
@pytest.mark.parametrize("rows", [15, 30, 60])
@pytest.mark.parametrize("size", [1e-6, 1.0])
def test_one_rare_event_widens_an_interval_by_about_its_size(model, rows, size):
    X, y = np.random.default_rng(rows).normal(size=(rows + 50, 2)), size * (np.arange(rows) == 0)
    fitted = model(0.5, length_scale=30.0, random_state=0)
    fitted.set_params(**{"n_centers" if model is NystroemRidge else "n_components": 20})
    lower, upper = fitted.fit(X[:rows], y).predict_interval(X[rows:])
    assert np.median(upper - lower) < 3 * size
    assert np.mean((lower <= 0) & (upper >= 0)) > 0.9


def test_each_of_many_targets_follows_its_own_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    noise = 0.2 * np.exp(X[:, np.arange(20) % 2])
    y = X @ rng.normal(size=(2, 20)) + noise * rng.normal(size=noise.shape)
    model = NystroemRidge(n_centers=10, length_scale=9.0, random_state=0).fit(X[:1000], y[:1000])
    widths = np.ptp(model.predict_interval(X[1000:]), axis=0)
    for width, own in zip(widths.T, noise[1000:].T, strict=True):
        assert np.corrcoef(np.log(width), np.log(own))[0, 1] > 0.8


@pytest.mark.parametrize("seed", [1, 2, 4])
def test_wild_targets_that_share_a_fold(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1700, 2))
    y = X[:, 0] + 0.3 * rng.normal(size=1700)
    y[[5, 50]] += 1e5
    model = NystroemRidge(n_centers=50, length_scale=1.0, random_state=0).fit(X[:1200], y[:1200])
    lower, upper = model.predict_interval(X[1200:])
    assert np.mean((lower <= y[1200:]) & (y[1200:] <= upper)) > 0.9
