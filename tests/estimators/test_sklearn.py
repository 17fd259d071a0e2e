"""scikit-learn's estimator contract."""

import pickle

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import kernel_ridge
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernridge import (
    SVR,
    KernelPCA,
    KernelRidge,
    KernelRidgeCV,
    NystroemRidge,
    RandomFeatureRidge,
    kernel_matrix,
)
from support import problem


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    [
        KernelRidge(),
        KernelRidgeCV(),
        KernelPCA(),
        KernelPCA(2, kernel="rbf", fit_inverse_transform=True),
        SVR(),
        NystroemRidge(n_centers=100, gamma="median"),
        RandomFeatureRidge(n_components=100, gamma="median"),
        KernelRidge(kernel="rbf", fit_intercept=True),
        KernelRidge(kernel="matern32", gamma="scale", solver="cg"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_parallel_grid_search_scores_as_scikit_learn_does():
    X, y, _ = problem(90)
    grid = {"kernelridge__alpha": [0.01, 1], "kernelridge__gamma": [0.1, 1]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model(kernel="rbf")), grid, n_jobs=jobs)
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for model, jobs in ((KernelRidge, 2), (kernel_ridge.KernelRidge, 1))
    )
    assert_allclose(ours, theirs, atol=1e-9)


def test_cross_validation_cuts_a_precomputed_matrix_both_ways():
    X, y, _ = problem()
    scores = cross_val_score(KernelRidge(kernel="precomputed"), kernel_matrix(X, kernel="rbf"), y)
    assert_allclose(scores, cross_val_score(KernelRidge(kernel="rbf"), X, y), atol=1e-9)


def test_pickles_are_small_and_hold_no_compiled_object():
    X, y, Z = problem(500)
    model = KernelRidge(kernel="rbf", length_scale=[1, 2, 3]).fit(X, y)
    stored = pickle.dumps(model)
    assert len(stored) < 3 * X.nbytes
    assert b"_core_" not in stored
    assert_array_equal(pickle.loads(stored).predict(Z), model.predict(Z))
    assert_array_equal(clone(model).fit(X, y).predict(Z), model.predict(Z))
