import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from slope_reference import posterior

import reference
from kernridge import KernelRidgeCV, load, save
from kernridge import kernels as k
from kernridge._model.observations import Observations
from kernridge._search.objectives.slopes import SlopeNoise, WithSlopes
from kernridge._search.request import Request
from kernridge._search.rows import TuningRows
from kernridge._search.table import Table
from kernridge.plot import plot_validation

rng = np.random.default_rng(0)
X, Z = rng.uniform(-2, 2, (30, 2)), rng.uniform(-2, 2, (200, 2))


def truth(X):
    slopes = np.column_stack([2 * np.cos(2 * X[:, 0]) + X[:, 1], X[:, 0]])
    return 3 + np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1], slopes


y, G = truth(X)


def test_the_objective_holds_a_row_out_with_its_slopes_and_knows_its_gradient():
    ones, every = np.ones(len(X)), np.arange(len(X))
    table = Table(TuningRows(X, y[:, None], ones, None, None, every), None)
    objective = WithSlopes(table, every, Request(), Observations.of(y, G, None, ones, ones[:2]))
    kernel = k.Matern([1.0, 2.0], nu=2.5)
    read = objective.reader(k.Sum(kernel, SlopeNoise(0.1)))
    found = objective.evaluate(read(None), 0.01)

    others = np.column_stack([y, G])[1:], np.tile([0.01, 0.1, 0.1], (len(X) - 1, 1))
    mean, spread, _ = posterior(kernel, X[1:], None, *others, True, X[:1], None)
    assert_allclose(found.cross_fit().residuals[0], y[0] - mean[0, 0], rtol=1e-8)
    assert_allclose(found.cross_fit().variance[0], spread[0, 0], rtol=1e-8)

    def height(place):
        return objective.evaluate(read(place[1:]), np.exp(place[0])).height(False)

    expected = reference.finite_differences(height, np.log([0.01, 1, 2, 0.1]), 1e-5)
    assert_allclose(found.gradient(False), expected, rtol=1e-4)


@pytest.mark.parametrize("noises", [(0.3, 0.01), (0.01, 0.3)])
def test_values_and_slopes_each_get_their_own_noise(noises):
    rng = np.random.default_rng(1)
    noisy = y + rng.normal(0, noises[0], y.shape), G + rng.normal(0, noises[1], G.shape)
    best = KernelRidgeCV().fit(X, noisy[0], gradients=noisy[1]).best_estimator_
    found = np.sqrt(best.amplitude_ * np.array([best.alpha, best.gradient_alpha.mean()]))
    assert_allclose(np.log(found), np.log(noises), atol=1.2)


def test_the_default_is_accurate_in_any_units_and_can_be_saved(tmp_path):
    units = np.array([1e-3, 1e4])
    model = KernelRidgeCV().fit(X * units, 50 * y, gradients=50 * G / units)
    new = Z * units
    assert np.std(model.predict(new) / 50 - truth(Z)[0]) < 1e-3
    again = clone(model.best_estimator_).fit(X * units, 50 * y, gradients=50 * G / units)
    assert_array_equal(again.predict(new), model.predict(new))
    assert_allclose(model.loo_predictions_, 50 * y, atol=0.5)
    assert "gradients" in model.summary()
    save(model, tmp_path / "model.npz")
    assert_array_equal(
        load(tmp_path / "model.npz").predict_interval(new), model.predict_interval(new)
    )
    with pytest.raises(ValueError, match="gradients"):
        plot_validation(model)


@pytest.mark.parametrize("known", [0, 1, 5])
def test_few_values_or_none(known, tmp_path):
    values = np.where(np.arange(len(y)) < known, y, np.nan) if known else None
    model = KernelRidgeCV(kernel="rbf").fit(X, values, gradients=G)
    misses = model.predict(Z) - truth(Z)[0]
    assert np.abs(misses - (not known) * misses.mean()).mean() < 0.01
    assert -0.01 < model.best_score_ < 0
    save(model, tmp_path / "model.npz")
    assert_array_equal(load(tmp_path / "model.npz").predict_interval(Z), model.predict_interval(Z))


@pytest.mark.parametrize(
    "arguments",
    [
        {"alphas": [1e-6, 1e-2], "kernel": "rbf"},
        {"alphas": 0, "kernel": "matern52"},
        {"gammas": [0.3, 1.0], "kernel": "rbf"},
        {"kernel": k.RBF() + k.Linear(), "criterion": "likelihood"},
    ],
)
def test_the_users_choices_are_kept(arguments):
    model = KernelRidgeCV(**arguments).fit(X, y, gradients=G)
    assert model.score(Z, truth(Z)[0]) > 0.999
    assert model.alpha_ in np.ravel(arguments.get("alphas", model.alpha_))
    assert model.gamma_ in arguments.get("gammas", [None])


@pytest.mark.parametrize(
    ("arguments", "words"), [({"cv": 3}, "cv"), ({"kernel": "matern12"}, "rough")]
)
def test_what_the_search_refuses(arguments, words):
    with pytest.raises(ValueError, match=words):
        KernelRidgeCV(**arguments).fit(X, y, gradients=G)
