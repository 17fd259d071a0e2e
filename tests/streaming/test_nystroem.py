"""NystroemRidge against a direct whitened solve, and against the exact model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import reference
from kernridge import KernelRidge, NystroemRidge
from support import assert_close, problem, some_weights


@given(
    name=st.sampled_from(reference.DEFINITE_KERNELS),
    solver=st.sampled_from(["direct", "cg"]),
    centers=st.sampled_from(["uniform", "pivoted"]),
    n_centers=st.sampled_from([1, 23, 49, 100]),
    features=st.sampled_from([4, 20]),
    targets=st.sampled_from([None, 3]),
    fit_intercept=st.booleans(),
    weighted=st.booleans(),
    alpha=st.sampled_from([1e-5, 0.1, 100]),
)
def test_options_match_the_reference(
    name, solver, centers, n_centers, features, targets, fit_intercept, weighted, alpha
):
    X, y, Z = problem(2500, features, targets)
    weights = some_weights(2500) if weighted else None
    model = NystroemRidge(
        alpha,
        n_centers=n_centers,
        centers=centers,
        kernel=name,
        gamma=None,
        solver=solver,
        fit_intercept=fit_intercept,
        random_state=0,
    )
    model.fit(X, y, weights)
    assert model.solver_ == solver
    expected = reference.nystroem_predict(
        X, y, Z, model.centers_, alpha, weights, fit_intercept, kernel=name
    )
    assert_close(model.predict(Z), expected, y, 1e-6 if solver == "cg" else 1e-8)


@pytest.mark.parametrize("name", reference.DEFINITE_KERNELS)
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_with_every_row_as_a_centre_it_is_exact(name, fit_intercept):
    X, y, Z = problem(150, targets=2)
    arguments = {"alpha": [0.01, 1], "kernel": name, "gamma": 0.5, "fit_intercept": fit_intercept}
    weights = some_weights(150)
    exact, model = (cls(**arguments).fit(X, y, weights) for cls in (KernelRidge, NystroemRidge))
    assert_close(model.predict(Z), exact.predict(Z), y, 1e-8)
    assert_allclose(
        model.predict(Z, return_cov=True)[1], exact.predict(Z, return_cov=True)[1], atol=1e-8
    )


@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_dependent_centres_are_dropped(solver):
    X, y, Z = problem(4000, 1)
    model = NystroemRidge(0.01, centers=np.vstack([X[:200], X[:200]]), gamma=1, solver=solver).fit(
        X, y
    )
    assert len(model.centers_) < 25
    assert model.solver_ == solver
    assert_close(
        model.predict(Z),
        KernelRidge(0.01, kernel="rbf", fit_intercept=True).fit(X, y).predict(Z),
        y,
        1e-6,
    )


def test_pivoting_finds_a_rare_cluster():
    X, y, _ = problem(200, 2)
    X[:2] += 50
    model = NystroemRidge(0.1, n_centers=25, centers="pivoted", gamma=0.1, random_state=0).fit(X, y)
    assert model.centers_.max() > 50


@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_wide_sparse_rows(solver):
    X = sparse.random_array((1500, 200), density=0.05, random_state=0).tocsr()
    y = problem(1500)[1]
    model = NystroemRidge(n_centers=30, gamma=0.1, solver=solver, random_state=0).fit(X, y)
    assert sparse.issparse(model.centers_)
    dense = NystroemRidge(centers=model.centers_.toarray(), gamma=0.1, solver=solver).fit(
        X.toarray(), y
    )
    assert model.alpha_ == dense.alpha_
    assert_close(model.predict(X), dense.predict(X), y, 1e-6)


def test_the_band_widens_away_from_the_centres():
    X, y, _ = problem(2000, 1)
    _, std = NystroemRidge(gamma=2, random_state=0).fit(X, y).predict([[1], [30]], return_std=True)
    assert std[1] > 20 * std[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "sigmoid"}, "positive definite"),
        ({"kernel": "precomputed"}, "positive definite"),
        ({"centers": "kmeans"}, "centers"),
        ({"centers": np.ones((4, 2))}, "centers has 2 columns"),
        ({"centers": np.full((4, 3), np.nan)}, "centers contains NaN"),
        ({"centers": pd.DataFrame(np.eye(3), columns=list("cba"))}, "same order"),
        ({"n_centers": 0}, "n_centers"),
        ({"kernel": "poly", "gamma": 1e200}, "overflow"),
        ({"memory_limit": 1000}, "memory_limit"),
    ],
)
def test_bad_requests(arguments, message):
    X, y, _ = problem()
    with pytest.raises((ValueError, MemoryError), match=message):
        NystroemRidge(**{"gamma": "median"} | arguments).fit(
            pd.DataFrame(X, columns=list("abc")), y
        )
