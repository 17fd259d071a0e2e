"""SVR: the optimality conditions, the duality gap, and scikit-learn's objective."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import linear_kernel

import reference
from kernridge import SVR, save
from support import assert_close, problem, some_weights


def coefficients(model, rows):
    beta = np.zeros(rows)
    beta[model.support_] = model.dual_coef_[0]
    return beta


def check_optimality(model, K, y, weights):
    beta, bounds = coefficients(model, len(y)), model.C * weights
    residual, slack = y - K @ beta - model.intercept_[0], model.tol * 1.001
    assert abs(beta.sum()) < 1e-11 * bounds.sum()
    assert (np.abs(beta) <= bounds * (1 + 1e-15)).all()
    # A row outside the tube is at its bound, and a support vector is not inside it.
    assert (np.abs(residual) <= model.epsilon + slack)[np.abs(beta) < bounds * (1 - 1e-15)].all()
    assert (residual * np.sign(beta) >= model.epsilon - slack)[beta != 0].all()
    primal, dual = reference.svr_objectives(K, y, beta, model.intercept_[0], bounds, model.epsilon)
    assert -1e-9 <= primal - dual <= slack * bounds.sum()
    return dual


@given(
    name=st.sampled_from(reference.KERNELS),
    rows=st.sampled_from([1, 2, 25, 300]),
    features=st.sampled_from([2, 20]),
    C=st.sampled_from([0.01, 1, 30]),
    epsilon=st.sampled_from([0, 0.1, 5]),
    shrinking=st.booleans(),
    cache_size=st.sampled_from([1e-6, 0.05, 200]),
    weighted=st.booleans(),
    duplicates=st.booleans(),
)
def test_the_solution_is_optimal(
    name, rows, features, C, epsilon, shrinking, cache_size, weighted, duplicates
):
    X, y, Z = problem(rows, features)
    if duplicates and rows > 20:
        X[10:20], y[10:15] = X[:10], y[:5]
    weights = some_weights(rows) if weighted else np.ones(rows)
    model = SVR(
        kernel=name,
        gamma="auto",
        coef0=1,
        C=C,
        epsilon=epsilon,
        tol=1e-5,
        shrinking=shrinking,
        cache_size=cache_size,
    )
    check_optimality(model.fit(X, y, weights), reference.kernel(X, X, name), y, weights)
    assert_array_equal(model.support_vectors_, X[model.support_])
    expected = reference.kernel(Z, X, name) @ coefficients(model, rows) + model.intercept_
    assert_allclose(model.predict(Z), expected, atol=1e-9)


@pytest.mark.parametrize("cache_size", [1, 200])
@pytest.mark.parametrize("precomputed", [False, True])
def test_a_problem_long_enough_to_shrink(cache_size, precomputed):
    X, y, _ = problem(2100, 4)
    K, weights = reference.kernel(X, X, "rbf", 1), some_weights(2100)
    model = SVR(
        kernel="precomputed" if precomputed else "rbf", gamma=1, C=10, cache_size=cache_size
    )
    dual = check_optimality(model.fit(K if precomputed else X, y, weights), K, y, weights)
    assert model.n_iter_ > 5000
    kept = weights > 0
    peer = svm.SVR(gamma=1, C=10).fit(X[kept], y[kept], weights[kept])
    peer_dual = reference.svr_objectives(
        K[np.ix_(kept, kept)], y[kept], coefficients(peer, kept.sum()), 0, 0, 0.1
    )[1]
    assert dual == pytest.approx(peer_dual, rel=1e-5)


@pytest.mark.parametrize("name", ["rbf", "linear", "poly", "precomputed"])
def test_defaults_and_attributes_are_scikit_learns(name):
    X, y, Z = problem()
    X, Z = X - 1, Z - 1
    if name == "precomputed":
        X, Z = X @ X.T, Z @ X.T
    ours, theirs = (cls(kernel=name, tol=1e-9).fit(X, y) for cls in (SVR, svm.SVR))
    assert (svm.SVR(verbose=None).get_params().items()) <= SVR().get_params().items()
    # scikit-learn keeps its kernel values in float32.
    assert_close(ours.predict(Z), theirs.predict(Z), y, 1e-4)
    for attribute in (
        "support_",
        "n_support_",
        "dual_coef_",
        "intercept_",
        *(["coef_"] * (name == "linear")),
    ):
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-3)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "linear", "cosine"])
def test_wide_sparse_rows(name):
    X, y = sparse.random_array((200, 300), density=0.03, random_state=0).tocsr(), problem(200)[1]
    model = SVR(kernel=name, tol=1e-9).fit(X, y)
    assert sparse.issparse(model.support_vectors_)
    assert_close(
        model.predict(X), SVR(kernel=name, tol=1e-9).fit(X.toarray(), y).predict(X), y, 1e-6
    )


def test_a_callable_kernel():
    X, y, Z = problem()
    assert_close(
        SVR(kernel=RBF(2), tol=1e-9).fit(X, y).predict(Z),
        SVR(length_scale=2, tol=1e-9).fit(X, y).predict(Z),
        y,
        1e-6,
    )


@pytest.mark.parametrize("arguments", [{"length_scale": 3}, {"kernel": "linear"}])
@pytest.mark.parametrize("features", [1, 20])
def test_timestamps_and_a_large_y(arguments, features):
    X, y, Z = problem(100, features)
    X, Z = np.round(X * 1024) / 1024, np.round(Z * 1024) / 1024
    model = SVR(tol=1e-7, **arguments)
    expected = model.fit(X, y).predict(Z)
    assert_close(model.fit(X + 1.7e9, y + 1e8).predict(Z + 1.7e9) - 1e8, expected, y, 1e-5)


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = SVR(max_iter=3).fit(*problem()[:2])
    assert (model.n_iter_, model.fit_status_) == (3, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"C": 0}, "C must"),
        ({"epsilon": -1}, "epsilon"),
        ({"cache_size": 0}, "cache_size"),
        ({"max_iter": -2}, "max_iter"),
        ({"gamma": 1, "length_scale": 1}, "only one"),
        ({"kernel": "poly", "gamma": 1e6}, "ill-conditioned"),
        ({"kernel": "poly", "gamma": 1e200}, "overflow"),
        ({"tol": 1e-20}, "raise tol"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(ValueError, match=message):
        SVR(**arguments).fit(*problem()[:2])


@pytest.mark.parametrize("function", [lambda a, b: a @ b, lambda A, B: A @ B.T, linear_kernel])
@pytest.mark.parametrize("epsilon", [0.1, 100])
def test_a_function_may_take_rows_or_blocks(function, epsilon):
    X, y, Z = problem(30)
    expected = SVR(kernel="linear", epsilon=epsilon, tol=1e-9).fit(X, y).predict(Z)
    assert_close(
        SVR(kernel=function, epsilon=epsilon, tol=1e-9).fit(X, y).predict(Z), expected, y, 1e-6
    )


def test_the_default_width_survives_awkward_input():
    X, y, Z = problem(200)
    expected = SVR(tol=1e-9).fit(X, y).predict(Z)
    wider = SVR(tol=1e-9).fit(np.insert(X, 0, 1.7e9, axis=1), y)
    assert_close(wider.predict(np.insert(Z, 0, 1.7e9, axis=1)), expected, y, 1e-6)
    assert_close(SVR().fit(X, y, np.append(1e16, np.ones(199))).predict(Z), expected, y, 0.3)


def test_the_size_of_an_outlier_does_not_matter():
    X, y, Z = problem()
    mild, wild = (SVR(tol=1e-9).fit(X, np.append(value, y[1:])).predict(Z) for value in (100, 1e14))
    assert_close(wild, mild, y, 1e-6)


def test_an_infinite_C_holds_every_row_in_the_tube_or_says_that_it_cannot(monkeypatch):
    monkeypatch.setattr("kernridge._estimators.svr._HARD_TUBE_STEPS", 10_000)
    X, y, _ = problem(30)
    model = SVR(C=np.inf, gamma=3).fit(X, y, some_weights(30))
    assert np.abs(model.predict(X) - y)[some_weights(30) > 0].max() <= 0.1 + model.tol
    with pytest.raises(RuntimeError, match="Use a finite C"):
        SVR(C=np.inf, kernel="linear").fit([[0], [1], [2]], [0, 1, 0])
    with pytest.raises((RuntimeError, ValueError), match=r"finite C|lower C"):
        SVR(C=np.inf).fit([[0], [0], [2]], [0, 1, 0])


def test_precomputed_contributions_have_the_columns_of_the_support():
    X, y, Z = problem()
    K, K_new = reference.kernel(X, X, "rbf", 1), reference.kernel(Z, X, "rbf", 1)
    model = SVR(kernel="precomputed").fit(K, y)
    assert len(model.support_) < len(X)
    np.testing.assert_allclose(
        model.contributions(K_new), K_new[:, model.support_] * model.dual_coef_
    )
    assert model.shape_fit_ == K.shape


def test_a_kernel_on_things_that_are_not_rows(tmp_path):
    def shared_letters(left, right):
        return np.array([[len(set(a) & set(b)) for b in right] for a in left])

    words, new = ["kernel", "ridge", "tube", "margin", "vector"], ["bridge", "cube"]
    y = [len(word) for word in words]
    expected = svm.SVR(kernel=shared_letters, tol=1e-9).fit(words, y).predict(new)
    for form in list, lambda items: [list(item) for item in items]:
        model = SVR(kernel=shared_letters, tol=1e-9).fit(form(words), y)
        np.testing.assert_allclose(model.predict(form(new)), expected, rtol=1e-5)
    assert model.shape_fit_ == (5,)
    with pytest.raises(ValueError, match="callable cannot be saved"):
        save(model, tmp_path / "model.npz")
    X, y, Z = problem()
    np.testing.assert_array_equal(
        model.set_params(kernel="rbf").fit(X, y).predict(Z), SVR(tol=1e-9).fit(X, y).predict(Z)
    )
