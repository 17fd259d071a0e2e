"""Fixed effects and the bands of terms, against universal kriging in plain numpy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernridge import KernelRidge, NystroemRidge, kernel_matrix, load, save
from kernridge.kernels import RBF, Linear, Matern, Polynomial, Scaled

SUM = 2 * RBF(1.0, columns=["a"]) + Matern(2.0, nu=1.5, columns=["b"])


def field(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "dose"])
    X["dose"] += 100
    X["soil"] = np.resize(["clay", "loam", "sand"], rows)
    y = np.sin(X.a) + 0.5 * X.dose + (X.soil == "sand") + 0.3 * rng.normal(size=rows)
    return X, y.to_numpy()


def design(X):
    return np.c_[np.ones(len(X)), X.dose, X.soil == "loam", X.soil == "sand"]


class Reference:
    def __init__(self, kernel, X, y, ridge):
        self.H, A = design(X), kernel_matrix(X, kernel=kernel) + np.diag(ridge)
        self.inverse = np.linalg.inv(np.block([[A, self.H], [self.H.T, np.zeros((4, 4))]]))
        self.solved = self.inverse @ np.r_[y, np.zeros(4)]
        freedom = len(y) - 4
        self.amplitude = y @ self.solved[:-4] / freedom
        volume = (
            np.linalg.slogdet(A)[1] + np.linalg.slogdet(self.H.T @ np.linalg.solve(A, self.H))[1]
        )
        self.likelihood = -(freedom * (np.log(2 * np.pi * self.amplitude) + 1) + volume) / 2

    def __call__(self, cross, H, prior):
        both = np.c_[cross, H]
        return both @ self.solved, self.amplitude * (prior - both @ self.inverse @ both.T)


@pytest.mark.parametrize(
    ("kernel", "estimator", "arguments"),
    [
        (SUM, KernelRidge, {}),
        (SUM, KernelRidge, {"solver": "cg"}),
        (Linear(columns=["a", "b"]), KernelRidge, {}),
        (Polynomial(2, columns=["a", "b"]), KernelRidge, {}),
        (Matern(1.0, nu=0.5, columns=["a", "b"]), NystroemRidge, {"centers": "uniform"}),
    ],
)
def test_it_is_universal_kriging(kernel, estimator, arguments, tmp_path):
    (X, y), new, weights = field(60), field(7, 1)[0], np.linspace(0.5, 2, 60)
    model = estimator(
        0.2, kernel=kernel, fit_intercept=True, fixed_effects=["dose", "soil"], **arguments
    )
    save(model.fit(X, y, weights), tmp_path / "model.npz")
    model, exact = load(tmp_path / "model.npz"), Reference(kernel, X, y, 0.2 / weights)
    mean, covariance = exact(
        kernel_matrix(new, X, kernel), design(new), kernel_matrix(new, kernel=kernel)
    )
    assert_allclose(model.predict(new), mean, atol=1e-7)
    assert list(model.effects_) == ["intercept", "dose", "soil[loam]", "soil[sand]"]
    errors = np.sqrt(-exact.amplitude * exact.inverse.diagonal()[-4:])
    assert_allclose(list(model.effects_.values()), np.c_[exact.solved[-4:], errors], rtol=1e-6)
    assert_allclose(model.predict(new, return_cov=True)[1], covariance, atol=1e-7)
    assert_allclose(model.predict(new, return_std=True)[1] ** 2, covariance.diagonal(), atol=1e-7)
    assert estimator is NystroemRidge or model.log_likelihood_ == pytest.approx(exact.likelihood)

    terms, stds = model.predict_terms(new, return_std=True)
    each = [
        exact(kernel_matrix(new, X, term), 0 * design(new), kernel_matrix(new, kernel=term))
        for term in kernel.terms
    ]
    each.append(exact(np.zeros((7, 60)), design(new) * [0, 1, 1, 1], 0))
    assert_allclose(terms.T, [own for own, _ in each], atol=1e-6)
    assert_allclose(stds.T**2, [own.diagonal() for _, own in each], rtol=1e-5, atol=1e-7)


def test_each_target_may_have_its_own_alpha():
    X, y = field(40)
    arguments = {"kernel": SUM, "fixed_effects": [Scaled("dose", 100.0), "soil"]}
    both = KernelRidge([1.0, 0.1], **arguments).fit(X, np.c_[y, y**2])
    alone = KernelRidge(0.1, **arguments).fit(X, y**2)
    assert_allclose(np.array(both.predict(X, True))[..., 1], alone.predict(X, True))
    assert_allclose(np.array(both.effects_["soil[clay]"])[:, 1], alone.effects_["soil[clay]"])


def test_a_slope_has_the_error_of_its_effect():
    X, y = field(40)
    model = KernelRidge(0.2, kernel=SUM, fit_intercept=True, fixed_effects="dose").fit(X, y)
    slopes = np.array(model.predict_gradient(X[:1], return_std=True))
    assert_allclose(slopes[:, 0, 2], model.effects_["dose"])
    variance = model.amplitude_
    expected = {"rbf of a": 2 * variance, "matern32 of b": variance, "noise": 0.2 * variance}
    assert model.variance_components_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        (["a", "dose", "twice"], "'twice' follows from 'dose' and the intercept"),
        (["one"], "'one' does not vary"),
        (["soil", "is_sand"], r"'is_sand' follows from 'soil\[sand\]'"),
        (["depth"], "fixed_effects cannot be used.*depth"),
    ],
)
def test_effects_that_cannot_be_estimated_are_named(effects, message):
    X, y = field(30)
    X = X.assign(twice=2 * X.dose + 1, one=0.1, is_sand=1.0 * (X.soil == "sand"))
    with pytest.raises(ValueError, match=message):
        KernelRidge(kernel=SUM, fit_intercept=True, fixed_effects=effects).fit(X, y)


def test_a_new_level_has_no_fixed_effect():
    X, y = field(30)
    model = KernelRidge(kernel=SUM, fixed_effects=["soil"]).fit(X, y)
    with pytest.raises(ValueError, match="'soil' has a level that the fit did not see"):
        model.predict(X.assign(soil="peat"))


@pytest.mark.parametrize("intercept", [False, True])
def test_a_precomputed_kernel_has_error_bars_given_its_diagonal(intercept, tmp_path):
    (X, y), new = field(40), field(6, 1)[0]
    K, cross = kernel_matrix(X, kernel=SUM), kernel_matrix(new, X, SUM)
    named = KernelRidge(0.2, kernel=SUM, fit_intercept=intercept).fit(X, y)
    model = KernelRidge(0.2, kernel="precomputed", fit_intercept=intercept)
    with pytest.raises(ValueError, match="error_bars='exact'"):
        model.fit(K, y).predict(cross, return_std=True, diagonal=3.0)
    save(model.set_params(error_bars="exact").fit(K, y), tmp_path / "model.npz")
    found = load(tmp_path / "model.npz").predict(cross, return_std=True, diagonal=np.full(6, 3.0))
    assert_allclose(found, named.predict(new, return_std=True))
    assert_allclose(model.predict_interval(cross, diagonal=3.0), named.predict_interval(new))
    assert_array_equal(found[0], model.predict(cross))
