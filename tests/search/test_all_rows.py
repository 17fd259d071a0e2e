"""The sparse likelihood, and the search that it steers on maps and long series."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from objectives_of import both_gradients, evaluated, table_of
from threadpoolctl import threadpool_limits

import reference
from kernridge import KernelRidge, KernelRidgeCV
from kernridge._runtime.loader import core
from kernridge._search.objectives.exact import Exact
from kernridge._search.objectives.series import Series
from kernridge._search.objectives.sparse import Sparse
from kernridge._search.request import Request
from kernridge.kernels import Linear, Mapped, Matern, Periodic, WhiteNoise
from support import survey

KERNELS = [
    Matern([0.2, 0.1], nu=0.5) + 0.3 * Linear() + WhiteNoise(0.01),
    Mapped(Matern(0.3), [[1.0, 0.3], [-0.2, 2.0]]) + 0.2 * Matern(0.02),
    Periodic(1.0, 0.4, columns=[0]) * Matern(0.5),
]


def table(count):
    X, y, _ = survey(count)
    weights = np.random.default_rng(1).uniform(0.5, 2, count)
    return table_of(X, np.c_[y, 1 + y**2], weights)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("count", "tolerance"), [(8, 1e-10), (600, 0.01)])
def test_the_likelihood_is_near_the_exact_one(fit_intercept, count, tolerance):
    rows, kernel, request = table(count), KERNELS[0], Request(fit_intercept=fit_intercept)
    exact = evaluated(Exact(rows, [np.arange(count)], request), kernel, 0.02)
    found = evaluated(Sparse(rows, request, kernel, count), kernel, 0.02)
    assert_allclose(found.score.deviance, exact.score.deviance, atol=tolerance)


@pytest.mark.parametrize("kernel", KERNELS, ids=["trend", "metric", "cycle"])
@pytest.mark.parametrize(("fit_intercept", "most_rows"), [(False, 500), (True, 250)])
def test_the_gradient(kernel, fit_intercept, most_rows):
    objective = Sparse(table(500), Request(fit_intercept=fit_intercept), kernel, most_rows)
    assert (objective.count == 500) == (most_rows == 500)
    assert_allclose(*both_gradients(objective, kernel, 0.02, False), atol=1e-6)


def test_bits_do_not_depend_on_the_threads():
    rows, found = table(3000), []
    for threads in 1, 3:
        with threadpool_limits(threads, "openmp"):
            objective = Sparse(rows, Request(), KERNELS[1], 3000)
            found.append(evaluated(objective, KERNELS[1], 0.02).gradient(False))
    assert_array_equal(*found)


def test_a_hole_leaves_out_the_rows_in_it():
    X, y, Z = survey(100)
    metric = ("squared_distance", 0, -1, None, None)
    kernel = core.Kernel([metric], [("matern12", 0, 3.0, 3.0, 1.0, 1.0)])
    rows = core.NearestRows(kernel, X, np.full(100, 0.01))
    for query, hole in (X[:1], 0.0), (Z[:1], 0.5):
        distances = np.linalg.norm(X - query, axis=1)
        kept = distances > hole * np.sort(distances)[rows.nearest - 1]
        expected = reference.predict(X[kept], y[kept], query, 0.01, kernel="matern12", gamma=3)
        assert_allclose(rows.leave_out(query, np.array([hole]), y[:, None])[0][0], expected)


@pytest.fixture(scope="module")
def series():
    """Slow and fast waves, 100 times apart in length, with a fifth of the time missing."""
    rng = np.random.default_rng(0)
    time = np.arange(18_000.0)[:, None]

    def waves(length):
        spectrum = (3 + (2 * np.pi * np.fft.fftfreq(len(time)) * length) ** 2) ** -2  # Matérn 3/2
        field = np.fft.fft(np.sqrt(spectrum / spectrum.sum()) * rng.normal(size=len(time)))
        return field.real + field.imag

    y = 3 * waves(500) + waves(5) + 0.1 * rng.normal(size=len(time))
    return time, y, time[:, 0] % 300 >= 60


def test_the_default_search_sees_both_scales_and_covers_the_gaps(series):
    X, y, seen = series
    model = KernelRidgeCV(effort="quick").fit(X[seen], y[seen])
    assert model.cv_results_["n_rows"].max() == 12_960  # all but the tenth that is held back
    assert model.error_bars_ == "exact"
    # In a gap only the slow waves can be known, and the fast ones have a deviation of one.
    assert np.std(model.predict(X[~seen]) - y[~seen]) < 1.15
    lower, upper = model.predict_interval(X[~seen])
    assert 0.92 < np.mean((lower < y[~seen]) & (y[~seen] < upper)) < 0.98


def test_a_written_kernel_is_tuned_on_all_rows(series):
    X, y, seen = series
    model = KernelRidgeCV(kernel=Matern(100.0) + 0.3 * Matern(10.0)).fit(X[seen], y[seen])
    lengths = [own.length_scale for own in model.kernel_._walk() if isinstance(own, Matern)]
    assert_allclose(sorted(lengths), [5, 500], rtol=0.3)
    assert model.cv_results_["n_rows"].max() == 12_960  # all but the tenth that is held back


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_series_is_scored_exactly(fit_intercept):
    X, y, _ = survey(200, 1)
    rows = table_of(X, np.c_[y, 1 + y**2], np.random.default_rng(1).uniform(0.5, 2, 200))
    kernel = Periodic(2.0, 0.4) * Matern(0.5) + 0.3 * Matern(0.02, nu=0.5) + WhiteNoise(0.01)
    request = Request(fit_intercept=fit_intercept)
    objective = Series(rows, request, kernel, np.inf)
    exact = evaluated(Exact(rows, [np.arange(200)], request), kernel, 0.02)
    found = evaluated(objective, kernel, 0.02)
    assert_allclose(found.score.deviance, exact.score.deviance, atol=1e-10)
    assert_allclose(*both_gradients(objective, kernel, 0.02, False), atol=1e-6)
    own, dense = found.cross_fit(), exact.cross_fit()
    assert_allclose(own.residuals, dense.residuals[own.rows], atol=1e-10)
    assert_allclose(own.variance, dense.variance[own.rows], atol=1e-10)
    assert evaluated(objective, Matern(0.5, nu=np.inf), 0.02) is None
    one = table_of(X, y[:, None], rows.rows.weights)
    both = Series(one, request, kernel, np.inf), Exact(one, [np.arange(200)], request)
    own, dense = (evaluated(each, kernel, 0.02).information(None) for each in both)
    assert_allclose(own, dense, atol=1e-5 * dense.max())


def test_a_given_kernel_is_tuned_on_all_of_a_series():
    rng = np.random.default_rng(0)
    X, truth = rng.uniform(0, 2000, (4000, 1)), KernelRidge(kernel=Matern(7.0))
    y = np.sin(X[:, 0] / 5) + np.sin(X[:, 0] / 2.1) + 0.2 * rng.normal(size=4000)
    model = KernelRidgeCV(kernel=Matern(1.0)).fit(X, y)

    def likelihood(alpha, length):
        truth.set_params(alpha=alpha, kernel=Matern(length), fit_intercept=True)
        return truth.fit(X, y).log_likelihood_

    best = np.array([model.alpha_, model.kernel_.length_scale])
    nearby = (best * np.exp(step) for step in 0.3 * np.vstack([np.eye(2), -np.eye(2)]))
    assert all(likelihood(*best) > likelihood(*other) for other in nearby)
