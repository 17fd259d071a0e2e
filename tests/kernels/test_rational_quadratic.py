"""The kernel with a shape parameter, in every estimator. The shared suites cover shape 1."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RationalQuadratic

import reference
from kernridge import (
    SVR,
    KernelPCA,
    KernelRidge,
    KernelRidgeCV,
    NystroemRidge,
    RandomFeatureRidge,
    kernel_matrix,
    load,
    save,
)
from support import assert_close, problem

X, y, Z = problem()
NAMED = {"kernel": "rational_quadratic", "kernel_params": {"alpha": 0.3}}
PEER = RationalQuadratic(0.5, 0.3, "fixed", "fixed")


@pytest.mark.parametrize("shape", [0.01, 2.5, 100])
def test_it_is_scikit_learns(shape):
    K = kernel_matrix(X, Z, "rational_quadratic", length_scale=0.5, kernel_params={"alpha": shape})
    assert_allclose(K, RationalQuadratic(0.5, shape)(X, Z), atol=1e-13)


@pytest.mark.parametrize("model", [KernelRidge(), SVR(tol=1e-10), KernelPCA(3), KernelRidgeCV()])
def test_the_shape_reaches_the_estimator_and_its_file(model, tmp_path):
    method = "transform" if isinstance(model, KernelPCA) else "predict"
    width = {"gammas": 2} if isinstance(model, KernelRidgeCV) else {"gamma": 2}
    expected = getattr(clone(model).set_params(kernel=PEER).fit(X, y), method)(Z)
    save(clone(model).set_params(**NAMED, **width).fit(X, y), tmp_path / "model.npz")
    assert_close(getattr(load(tmp_path / "model.npz"), method)(Z), expected, y, 1e-8)


def test_the_approximations_and_the_gradient():
    arguments = {"alpha": 1, "length_scale": 0.5, "fit_intercept": True, **NAMED}
    exact = KernelRidge(**arguments).fit(X, y)
    assert_close(NystroemRidge(**arguments).fit(X, y).predict(Z), exact.predict(Z), y)
    errors = []
    for seed in range(30):
        model = RandomFeatureRidge(n_components=400, random_state=seed, **arguments).fit(X, y)
        features = model.contributions(X) / model.dual_coef_
        errors.append(np.mean((features @ features.T - PEER(X)) ** 2))
    assert np.sqrt(np.mean(errors)) < 1.1 / np.sqrt(400)
    assert_allclose(
        exact.predict_gradient(Z), reference.finite_differences(exact.predict, Z).T, atol=1e-8
    )


@pytest.mark.parametrize("params", [{"alpha": 0}, {"alpha": "1"}, {"shape": 1}])
def test_bad_shapes(params):
    with pytest.raises((ValueError, TypeError), match=r"kernel_params.*'alpha'"):
        KernelRidge(kernel="rational_quadratic", kernel_params=params).fit(X, y)
