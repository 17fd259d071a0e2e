"""Random Fourier features estimate their kernel, and the ridge on them is exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
from kernridge import RandomFeatureRidge
from support import assert_close, problem, some_weights


def features_of(model, X):
    """From the stored frequencies, with numpy's cosine."""
    waves = model._model.expansion.points
    turns = (X - model._model.kernel.expression.origin) @ waves[:, :-1].T + waves[:, -1]
    return np.sqrt(2 / len(waves)) * np.cos(2 * np.pi * turns)


@pytest.mark.parametrize("name", reference.DISTANCE_KERNELS)
@pytest.mark.parametrize("width", [{"gamma": 0.7}, {"length_scale": [0.5, 1, 3]}])
def test_the_kernel_error_falls_as_the_root_of_the_features(name, width):
    X, y, _ = problem(40)
    K = reference.kernel(X, X, name, **width)

    def error(count, seed):
        model = RandomFeatureRidge(1, n_components=count, kernel=name, random_state=seed, **width)
        features = features_of(model.partial_fit(X, y), X)  # which does not calibrate
        return np.mean((features @ features.T - K) ** 2)

    few, many = (
        np.sqrt(np.mean([error(count, seed) for seed in range(50)])) for count in (40, 640)
    )
    assert few / many == pytest.approx(4, rel=0.25)
    assert many < 1.1 / np.sqrt(640)


@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("count", "features"), [(51, 3), (100, 30)])
def test_it_is_ridge_on_its_features(solver, fit_intercept, count, features):
    X, y, Z = problem(3000, features, targets=2)
    weights = some_weights(3000)
    model = RandomFeatureRidge(
        0.01,
        n_components=count,
        gamma="median",
        solver=solver,
        fit_intercept=fit_intercept,
        random_state=0,
    )
    model.fit(X, y, weights)
    assert model.solver_ == solver
    expected = reference.ridge_on_features(
        features_of(model, X), y, features_of(model, Z), 0.01, weights, fit_intercept
    )
    assert_close(model.predict(Z), expected, y, 1e-6 if solver == "cg" else 1e-9)


def test_the_cosine_is_accurate_over_many_turns():
    x = np.linspace(-1e3, 1e3, 5001)[:, None]
    model = RandomFeatureRidge(1, n_components=8, gamma=0.01, random_state=0).fit(
        x, np.sin(x[:, 0])
    )
    assert_allclose(
        model.contributions(x) / model.dual_coef_, features_of(model, x), rtol=0, atol=2e-13
    )
