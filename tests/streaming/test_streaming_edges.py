"""The approximate models on mixed units, singular systems and tight memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV

import reference
from kernridge import KernelRidge, NystroemRidge, RandomFeatureRidge
from support import assert_close, linux_only, peak_growth, problem, some_weights


def mixed_units(rows, large, offset=0.0):
    rng = np.random.default_rng(0)
    X = rng.random((rows, 3))
    y = X @ [1, 2, -1] + 0.1 * rng.normal(size=rows)
    return X * [large, 1, 1e-3] + [offset, 0, 0], y


@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize(("large", "offset"), [(1, 0), (1e6, 0), (1e12, 0), (1e3, 1.7e12)])
def test_a_linear_kernel_keeps_small_columns(solver, large, offset):
    X, y = mixed_units(3000, large, offset)
    model = NystroemRidge(kernel="linear", solver=solver, random_state=0).fit(X, y)
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    assert model.solver_ == solver
    assert model.score(X, y) > RidgeCV().fit(standard, y).score(standard, y) - 1e-3


@pytest.mark.parametrize("centres", [2, 30])
def test_given_centres_keep_small_columns(centres):
    X, y = mixed_units(300, 1e8)
    X[:, 2] = X[:, 1] / 2
    model = NystroemRidge(1e-3, centers=X[:centres], kernel="linear").fit(X, y)
    expected = reference.ridge_on_features(X, y, X, 1e-3)
    assert len(model.centers_) == 2
    assert_close(model.predict(X), expected, y, 1e-7)


def test_a_linear_kernel_finds_a_column_that_no_centre_has():
    X, y, _ = problem(20_000)
    X[:, 0], y[-1] = np.arange(20_000) == 19_999, 50
    model = NystroemRidge(1e-6, kernel="linear", n_centers=5, random_state=0).fit(X, y)
    assert model.predict(X[-1:])[0] == pytest.approx(50, abs=1e-3)


@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_alpha_zero_on_dependent_columns_is_least_squares(solver, fit_intercept):
    X, y, Z = problem(2000, 5, targets=2)
    X[:, 3], X[:, 4] = 100 * X[:, 0] - X[:, 1], 0
    arguments = {"kernel": "linear", "fit_intercept": fit_intercept}
    model = NystroemRidge(0, solver=solver, **arguments).fit(X, y, some_weights(2000))
    expected = reference.ridge_on_features(X, y, Z, 0, some_weights(2000), fit_intercept)
    assert_close(model.predict(Z), expected, y, 1e-8)
    assert np.isfinite(model.predict_interval(Z)).all()


def test_alpha_zero_with_more_features_than_rows_interpolates():
    X, y, Z = problem(20)
    model = RandomFeatureRidge(0, n_components=200, gamma=2, random_state=0).fit(X, y)
    train, new = (model.contributions(A) / model.dual_coef_ for A in (X, Z))
    assert_close(model.predict(X), y, y, 1e-9)
    assert_close(model.predict(Z), reference.ridge_on_features(train, y, new, 0), y, 1e-9)


def test_alpha_zero_on_repeated_rows_equals_the_exact_model():
    X, y, Z = problem(40)
    X[20:] = X[:20]
    arguments = {"alpha": 0, "kernel": "rbf", "gamma": 2, "fit_intercept": True}
    model, exact = (cls(**arguments).fit(X, y) for cls in (NystroemRidge, KernelRidge))
    assert_allclose(model.predict(Z), exact.predict(Z), atol=1e-8)


@linux_only
@pytest.mark.parametrize(
    ("arguments", "features", "targets"),
    [
        ("n_centers=500", 8, 1000),
        ("n_centers=300, solver='cg'", 8, 100),
        ("n_centers=800, alpha=0", 8, 1),
        ("n_centers=100, alpha=1", 3000, 1),
    ],
)
def test_the_least_limit_that_is_accepted_is_kept(arguments, features, targets):
    setup = f"""
    X = rng.normal(size=(3000, {features}))
    y = np.sin(X[:, :1]) + rng.normal(size=(3000, {targets}))
    model = NystroemRidge({arguments}, gamma=1 / {features}, random_state=0, memory_limit=1e6)
    def fit():
        while True:
            try:
                return model.fit(X, y)
            except MemoryError as error:
                model.memory_limit = 1.01e6 * float(re.search(r"needs (\\S+) MB", str(error))[1])
    """
    excess = peak_growth(setup, "fit(); before += int(model.memory_limit)")
    assert -100e6 < excess < 0
