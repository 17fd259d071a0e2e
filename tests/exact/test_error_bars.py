"""The posterior, against scikit-learn's Gaussian process and the reference."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import reference
from kernridge import KernelRidge
from kernridge._runtime import memory
from kernridge._runtime.loader import core
from support import problem, some_weights


@pytest.mark.parametrize(
    "kernel", [{"kernel": "matern32", "length_scale": 0.8}, {"kernel": Matern(0.8)}]
)
def test_it_equals_a_gaussian_process(kernel):
    X, y, Z = problem()
    model = KernelRidge(0.05, **kernel).fit(X, y)

    def process(amplitude):
        prior = ConstantKernel(amplitude) * Matern(0.8)
        return GaussianProcessRegressor(prior, alpha=0.05 * amplitude, optimizer=None).fit(X, y)

    peer = process(model.amplitude_)
    assert_allclose(model.predict(Z, return_std=True), peer.predict(Z, return_std=True), atol=1e-10)
    assert_allclose(
        model.predict(Z, return_cov=True)[1], peer.predict(Z, return_cov=True)[1], atol=1e-12
    )
    for factor in 0.99, 1.01:
        assert (
            process(factor * model.amplitude_).log_marginal_likelihood()
            < peer.log_marginal_likelihood()
        )


@pytest.mark.parametrize("name", ["rbf", "linear", "poly", "cosine", "chi2"])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("features", [3, 80])
def test_options_match_the_reference(name, fit_intercept, weighted, features):
    X, y, Z = problem(60, features, targets=3)
    weights, alphas = some_weights(60) if weighted else np.ones(60), [0.1, 2, 0.1]
    model = KernelRidge(alphas, kernel=name, fit_intercept=fit_intercept).fit(X, y, weights)
    _, std = model.predict(Z, return_std=True)
    _, cov = model.predict(Z, return_cov=True)
    lower, upper = model.predict_interval(Z, 0.9)
    for t, alpha in enumerate(alphas):
        amplitude, expected = reference.posterior(
            X, y[:, t], Z, alpha, weights, fit_intercept, kernel=name
        )
        assert model.amplitude_[t] == pytest.approx(amplitude)
        assert_allclose(cov[..., t], expected, atol=1e-9)
        assert_allclose(std[:, t] ** 2, np.diag(expected), atol=1e-9)
        reach = 1.6448536269514722 * np.sqrt(np.diag(expected) + alpha * amplitude)
        assert_allclose(upper[:, t] - lower[:, t], 2 * reach)
    assert_allclose((lower + upper) / 2, model.predict(Z))


def test_the_factor_is_made_once_on_first_use_and_not_pickled(monkeypatch):
    calls, factor = [], core.factor_kernel
    monkeypatch.setattr(core, "factor_kernel", lambda *a: calls.append(1) or factor(*a))
    X, y, Z = problem(300)
    model = KernelRidge(kernel="rbf").fit(X, y)
    model.predict(Z)
    stored = pickle.dumps(model)
    assert not calls
    interval = model.predict_interval(Z)
    model.predict(Z, return_std=True)
    assert len(calls) == 1
    assert pickle.dumps(model) == stored
    assert_array_equal(pickle.loads(stored).predict_interval(Z), interval)


def test_a_refit_forgets_the_old_factor():
    X, y, Z = problem()
    model = KernelRidge(kernel="rbf").fit(X, y)
    model.predict_interval(Z)
    expected = KernelRidge(kernel="rbf").fit(X[:30], y[:30]).predict_interval(Z)
    assert_array_equal(model.fit(X[:30], y[:30]).predict_interval(Z), expected)


def test_interpolation_is_certain_at_the_data():
    X, y, _ = problem(30)
    _, std = KernelRidge(0, kernel="matern32").fit(X, y).predict(X, return_std=True)
    assert (std >= 0).all()
    assert std.max() < 1e-6


def test_a_factor_that_cannot_fit_names_the_alternative(monkeypatch):
    X, y, Z = problem(3000)
    model = KernelRidge(kernel="rbf", error_bars="exact").fit(X, y)
    monkeypatch.setattr(memory, "available_bytes", lambda: 1e7)
    with pytest.raises(MemoryError, match=r"3\d\.\d MB.*NystroemRidge"):
        model.predict(Z, return_std=True)


def test_impossible_requests():
    X, y, Z = problem()
    with pytest.raises(ValueError, match="positive definite"):
        KernelRidge(kernel="sigmoid").fit(X, y).predict_interval(Z)
    with pytest.raises(ValueError, match="precomputed"):
        KernelRidge(kernel="precomputed").fit(X @ X.T, y).predict_interval(Z @ X.T)
    model = KernelRidge().fit(X, y)
    with pytest.raises(ValueError, match="not both"):
        model.predict(Z, return_std=True, return_cov=True)
    for level in 0, 1, 95:
        with pytest.raises(ValueError, match="level"):
            model.predict_interval(Z, level)
