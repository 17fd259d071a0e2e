"""The sparse preconditioner and the fast product change the time of a fit, never its answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

import reference
from kernridge import KernelRidge
from kernridge._runtime import progress
from kernridge._runtime.loader import core
from kernridge.kernels import RBF, Linear, Matern, Periodic
from support import assert_close, some_weights, survey


@settings(max_examples=60)
@given(
    name=st.sampled_from(["matern12", "matern32", "matern52", "rbf", "laplacian"]),
    rows=st.sampled_from([1, 2, 13, 300]),
    columns=st.sampled_from([1, 2, 3, 6]),
    length_scale=st.sampled_from([1e-4, 0.03, 1]),
    alpha=st.sampled_from([1e-4, 0.01, 30]),
    duplicates=st.booleans(),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_it_agrees_with_the_reference(
    name, rows, columns, length_scale, alpha, duplicates, weighted, fit_intercept
):
    X, y, Z = survey(rows, columns)
    y = np.c_[y, 5 - y**2]
    if duplicates:
        X[rows // 2 :] = X[np.arange(rows - rows // 2) % 7]
    weights = some_weights(rows) ** 3 if weighted else None
    kernel = {"kernel": name, "length_scale": length_scale}
    model = KernelRidge(alpha, fit_intercept=fit_intercept, solver="sparse", **kernel)
    expected = reference.predict(X, y, Z, alpha, weights, fit_intercept, **kernel)
    assert_close(model.fit(X, y, weights).predict(Z), expected, survey(300)[1], 1e-8)
    assert model.solver_ == "sparse"


@pytest.mark.parametrize(
    "kernel",
    [
        Matern(0.05, nu=0.5) + 3 * Linear(),
        Matern([0.5, 2.0], nu=1.5) + 0.1 * Matern(0.01, nu=0.5) + 10,
        Periodic(1.0, 0.1, columns=[0]) * RBF(0.3) + Matern(0.02, columns=[1]),
    ],
    ids=["trend", "two scales", "periodic"],
)
def test_expressions(kernel):
    X, y, Z = survey(800)
    model = KernelRidge(0.01, kernel=kernel, fit_intercept=True, solver="sparse").fit(X, y)
    dual, intercept = reference.fit(kernel(X), y, 0.01, fit_intercept=True)
    assert model.solver_ == "sparse"
    assert_close(model.predict(Z), kernel(Z, X) @ dual + intercept, y, 1e-8)


def test_a_tiny_alpha_takes_no_more_steps():
    X, y, Z = survey(600)
    kernel = {"kernel": "matern12", "length_scale": 0.1}
    model = KernelRidge(1e-14, solver="sparse", **kernel).fit(X, y)
    assert model.solver_ == "sparse"
    assert model.n_iter_ < 15
    assert_close(model.predict(Z), reference.predict(X, y, Z, 1e-14, **kernel), y, 1e-8)


@pytest.mark.parametrize(("rows", "columns", "alpha"), [(40_000, 1, 1.0), (9000, 2, 0.003)])
def test_auto_takes_it_in_little_memory_and_the_plain_product_agrees(rows, columns, alpha):
    X, y, _ = survey(rows, columns)
    weights = np.random.default_rng(1).uniform(0.5, 2, rows)
    kernel = {"kernel": "matern12", "length_scale": 0.1}
    model = KernelRidge(alpha, fit_intercept=True, memory_limit=60e6, **kernel)
    model.set_params(solver="auto" if columns > 1 else "sparse").fit(X, y, weights)
    assert model.solver_ == "sparse"
    assert model.n_iter_ < 40
    some, dual = slice(None, None, rows // 100), model.dual_coef_
    fitted = reference.kernel(X[some], X, **kernel) @ dual + model.intercept_
    assert_close(fitted + alpha / weights[some] * dual[some], y[some], y)
    assert abs(dual.sum()) < 1e-10 * np.abs(dual).sum()


def test_a_constant_target_takes_no_more_steps_than_another():
    X, y, _ = survey(30_000, 1)
    model = KernelRidge(0.01, kernel="matern12", length_scale=0.1, solver="sparse")
    assert model.fit(X, np.full(len(X), 0.1)).n_iter_ <= model.fit(X, y).n_iter_ + 1


def test_pooling_keeps_the_steps_few_however_dense_the_noisy_rows():
    for rows in 2000, 50_000:
        X, y, _ = survey(rows, 1)
        model = KernelRidge(1, kernel="matern32", length_scale=0.05, solver="sparse").fit(X, y)
        assert model.n_iter_ < 25


@pytest.mark.parametrize(("rows", "columns"), [(20_000, 1), (2500, 4)])
def test_bits_do_not_depend_on_the_threads(rows, columns):
    X, y, _ = survey(rows, columns)
    model = KernelRidge(0.01, kernel="matern12", solver="sparse", fit_intercept=True)
    results = []
    for threads in 1, 3:
        with threadpool_limits(threads, "openmp"):
            results.append(model.fit(X, y).dual_coef_)
    assert_array_equal(*results)


def test_too_few_steps_fall_back_or_are_an_error():
    X, y, _ = survey(1500, 3)
    model = KernelRidge(1e-3, kernel="matern32", solver="sparse", max_iter=1)
    assert model.fit(X, y).solver_ == "cholesky"
    with pytest.raises(RuntimeError, match="did not converge"):
        model.set_params(memory_limit=2e6).fit(X, y)
    with pytest.raises(MemoryError, match="memory_limit"):
        model.set_params(memory_limit=1e5).fit(X, y)


def test_it_reports_progress_and_can_be_cancelled():
    X, y, _ = survey(300_000, 3)

    def cancel(label, _):
        if label == "preparing the preconditioner":
            raise InterruptedError

    core.set_progress_hook(cancel)
    try:
        with pytest.raises(InterruptedError):
            KernelRidge(1e-3, kernel="matern12", solver="sparse").fit(X, y)
    finally:
        core.set_progress_hook(progress.report)


@pytest.mark.parametrize(("kernel", "stored"), [("poly", np.asarray), ("rbf", sparse.csr_array)])
def test_without_neighbours_it_says_so(kernel, stored):
    X = sparse.random_array((60, 200), density=0.03, random_state=0).toarray()
    with pytest.raises(ValueError, match="needs dense X and a kernel with a length scale"):
        KernelRidge(kernel=kernel, solver="sparse").fit(stored(X), X[:, 0])


def test_the_steps_hardly_grow_with_the_density():
    rng, steps = np.random.default_rng(0), []
    for rows in 1000, 16_000:
        X = rng.normal(size=(rows, 2)) * rng.choice([0.001, 0.01], (rows, 1))
        model = KernelRidge(0.01, kernel="matern32", length_scale=0.03, solver="sparse")
        steps.append(model.fit(X, np.sin(30 * X[:, 0]) + 0.1 * rng.normal(size=rows)).n_iter_)
    assert steps[1] <= 1.5 * steps[0]
