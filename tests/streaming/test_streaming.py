"""What NystroemRidge and RandomFeatureRidge share."""

import pickle
import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import reference
from kernridge import NystroemRidge, RandomFeatureRidge
from support import assert_close, problem, some_weights

CENTRES = problem(40, seed=5)[0]


@pytest.fixture(params=["centres", "features"])
def model(request):
    if request.param == "centres":
        return NystroemRidge(0.1, centers=CENTRES, gamma=0.5, random_state=0)
    return RandomFeatureRidge(0.1, n_components=80, gamma=0.5, random_state=0)


@pytest.mark.parametrize("alpha", [0.1, [0.01, 3], "auto"])
@pytest.mark.parametrize("start", ["partial_fit", "fit"])
def test_batches_end_at_the_model_that_fit_gives(model, alpha, start):
    X, y, Z = problem(900, targets=2)
    weights = some_weights(900)
    getattr(model.set_params(alpha=alpha), start)(X[:100], y[:100], weights[:100])
    whole = clone(model).fit(X, y, weights)
    for batch in np.split(np.arange(100, 900), [1, 2, 500]):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[batch], y[batch], weights[batch])
    assert_array_equal(model.alpha_, whole.alpha_)
    assert_close(
        np.array(model.predict(Z, return_std=True)),
        np.array(whole.predict(Z, return_std=True)),
        y,
        1e-8,
    )
    # The others have let rows go, and calibrate on the later ones.
    if start == "partial_fit" and isinstance(model, NystroemRidge):
        assert_close(
            np.array(model.predict_interval(Z)), np.array(whole.predict_interval(Z)), y, 1e-8
        )


def test_a_bad_batch_loses_nothing(model):
    X, y, Z = problem(200)
    model.partial_fit(X[:100], y[:100])
    for batch, message in (
        ((X * np.nan, y), "NaN"),
        ((X[:, :2], y), "features"),
        ((X, X), "targets"),
    ):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*batch)
    model.partial_fit(X[100:], y[100:])
    assert_close(model.predict(Z), clone(model).fit(X, y).predict(Z), y)


@pytest.mark.parametrize("alpha", [0.1, "auto"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_partial_fit_follows_a_fit_by_iteration(model, alpha, fit_intercept):
    X, y, Z = problem(9000, targets=2)
    model.set_params(alpha=alpha, solver="cg", fit_intercept=fit_intercept).fit(X[:6000], y[:6000])
    assert model.solver_ == "cg"
    before, amplitude = model.predict(Z), model.amplitude_
    # A row with no say leaves the model as it was.
    still = deepcopy(model).set_params(alpha=model.alpha_).partial_fit(X[:1], y[:1], 1e-12)
    assert_close(still.predict(Z), before, y, 1e-6)
    assert_allclose(still.amplitude_, amplitude, rtol=1e-3)
    model.partial_fit(X[6000:], y[6000:])
    whole = clone(model).set_params(alpha=model.alpha_, solver="direct").fit(X, y).predict(Z)
    assert np.std(model.predict(Z) - whole) < 0.4 * np.std(before - whole)


@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize("noise", [1e-3, 0.1, 10])
def test_auto_alpha_is_close_to_the_best(model, solver, noise):
    rng = np.random.default_rng(0)
    X, Z = problem(3000)[0], problem(2000, seed=1)[0]
    y, new = (np.sin(A.sum(axis=1)) + noise * rng.normal(size=len(A)) for A in (X, Z))
    errors = [
        np.mean((model.set_params(alpha=alpha, solver=solver).fit(X, y).predict(Z) - new) ** 2)
        for alpha in [*np.logspace(-8, 4, 7), "auto"]
    ]
    assert model.solver_ == solver
    assert errors[-1] < 1.05 * min(errors)


def test_too_few_steps_fall_back_to_the_direct_solve(model):
    X, y, Z = problem(3000)
    expected = model.fit(X, y).predict(Z)
    assert_array_equal(model.set_params(solver="cg", max_iter=2).fit(X, y).predict(Z), expected)
    assert model.solver_ == "direct"


def test_many_rows_and_centres_choose_iteration():
    X, y, _ = problem(40_000, 8)
    assert NystroemRidge(0.1, gamma="median", random_state=0).fit(X, y).solver_ == "cg"


@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_timestamps_and_the_units_of_y(model, solver):
    X, y, Z = problem(2000)
    X, Z, centres = (np.round(a * 1024) for a in (X, Z, CENTRES))
    model.set_params(gamma=None, length_scale=1024, solver=solver, alpha=0.1)
    predictions = []
    for shift, unit, level in (0, 1, 0), (1.7e9, 1e-12, 0), (1.7e12, 1, 1e8):
        if isinstance(model, NystroemRidge):
            model.set_params(centers=centres + shift)
        predictions.append(
            (model.fit(X + shift, unit * y + level).predict(Z + shift) - level) / unit
        )
    assert_close(predictions[1], predictions[0], y, 1e-6)
    assert_close(predictions[2], predictions[0], y, 1e-6)


@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_constant_y(model, solver):
    X, _, Z = problem(2000)
    model.set_params(alpha="auto", solver=solver).fit(X, np.full(2000, 0.1))
    assert_array_equal(model.predict_interval(Z), 0.1)


@pytest.mark.parametrize("solver", ["direct", "cg"])
def test_intervals_cover(model, solver):
    X, y, _ = problem(9000)
    lower, upper = (
        model.set_params(alpha="auto", solver=solver)
        .fit(X[:5000], y[:5000])
        .predict_interval(X[5000:])
    )
    assert 0.93 < np.mean((lower < y[5000:]) & (y[5000:] < upper)) < 0.98


def test_gradients_and_contributions(model):
    X, y, Z = problem(300)
    model.fit(X, y)
    assert_allclose(
        model.predict_gradient(Z), reference.finite_differences(model.predict, Z).T, atol=1e-6
    )
    assert_allclose(model.contributions(Z).sum(axis=1) + model.intercept_, model.predict(Z))


def test_a_memory_map_is_never_read_whole(model, tmp_path):
    X, y, _ = problem(1_500_000)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    np.save(tmp_path / "y.npy", y.astype(np.float32))
    mapped = [np.load(tmp_path / name, mmap_mode="r") for name in ("X.npy", "y.npy")]
    tracemalloc.start()
    model.set_params(alpha="auto").fit(*mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    fewer = clone(model).fit(X[:30_000], y[:30_000])
    assert len(pickle.dumps(model)) < 1.01 * len(pickle.dumps(fewer))
    assert np.std(model.predict(X[:999]) - y[:999]) < 0.11


@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize("cls", [NystroemRidge, RandomFeatureRidge])
def test_a_seed_gives_the_same_bits_on_any_threads(cls, solver):
    X, y, Z = problem(4000, 5)
    size = {"n_centers" if cls is NystroemRidge else "n_components": 200, "gamma": "median"}
    results = []
    for threads, seed in (1, 0), (7, 0), (2, 1):
        with threadpool_limits(threads, "openmp"):
            results.append(cls(solver=solver, random_state=seed, **size).fit(X, y).predict(Z))
    assert_array_equal(results[0], results[1])
    assert (results[0] != results[2]).all()


@pytest.mark.parametrize("cls", [NystroemRidge, RandomFeatureRidge])
def test_auto_alpha_on_replicated_categories(cls):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 7, 5000)
    truth = np.array([0.1, 0.9, 0.2, 0.2, 0.8, 0.1, 0.6])[level]
    model = cls(random_state=0).fit(np.eye(7)[level], rng.random(5000) < truth)
    assert np.abs(model.predict(np.eye(7)[level]) - truth).max() < 0.07


def test_auto_alpha_on_near_copies(model):
    X, y, _ = problem(100)
    alpha = model.set_params(alpha="auto").fit(np.vstack([X, X]), np.tile(y, 2)).alpha_
    assert model.fit(np.vstack([X, X.astype(np.float32)]), np.tile(y, 2)).alpha_ == alpha


@pytest.mark.parametrize(
    "model",
    [
        NystroemRidge(0.01, n_centers=60, gamma="median", random_state=0),
        RandomFeatureRidge(0.01, n_components=100, gamma="median", random_state=0),
    ],
)
def test_tiny_first_batches_do_not_cripple_the_basis(model):
    X, y, Z = problem(400)
    for batch in np.split(np.arange(400), [1, 2, 10, 40]):
        model.partial_fit(1000 * X[batch], y[batch])
    assert_close(model.predict(1000 * Z), clone(model).fit(1000 * X, y).predict(1000 * Z), y, 1e-7)
