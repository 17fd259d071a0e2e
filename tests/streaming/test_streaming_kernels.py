"""The approximate models with kernel expressions, callables and raw tables."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.gaussian_process import kernels as theirs

import reference
import reference_expressions as expressions
from kernridge import KernelRidge, NystroemRidge, RandomFeatureRidge, load, save
from kernridge import kernels as k
from support import assert_close, problem, some_weights

WITH_SPECTRUM = [
    k.Periodic(0.7, period=0.9, columns=[0]),
    k.Periodic([1.4, 2.0], period=[0.9, 1.7], columns=[0, 2]),
    k.Categorical(0.3, columns=[3]),
    k.Categorical([0.0, 0.9], columns=[3, k.Scaled(3, 0.3, 7)]),
    3 * k.Matern(0.8, nu=2.5, columns=[expressions.WARP, 0]) * k.Laplacian(2.0, columns=[1]),
    k.RBF(0.5, columns=[0]) + 0.2 * k.RationalQuadratic(1.0, 0.7, columns=[1, 2]) + 0.4,
    (k.RBF(columns=[0]) + 2 * k.Categorical(0.1, columns=[3])) * (1 + k.RBF(columns=[0, 1])),
    0.5 * k.Linear(columns=[2, 0]) + k.RBF() + k.WhiteNoise(0.1),
    (0.5 + k.Linear(columns=[0, 1])) * k.Periodic(columns=[1]),
    expressions.LEAVES[-1],
    k.Linear(),
]
SOIL = 0.1 * k.Linear(columns=["rain"]) + k.Matern(
    [1.0, 200.0], columns=[k.Filled("depth", 1.0), k.Days("day")]
) * k.Categorical(0.3, columns=["soil"])


def fields(rows, seed=0, soils=("clay", "loam", "sand", None)):
    rng = np.random.default_rng(seed)
    soil = rng.integers(len(soils), size=rows)
    table = pd.DataFrame(
        {
            "note": [f"plot {i}" for i in range(rows)],
            "rain": rng.normal(size=rows),
            "depth": np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(0, 2, rows)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(365, size=rows), "D"),
            "soil": np.array(soils, object)[soil],
        }
    )
    effect = np.array([ord((name or "e")[0]) % 5 for name in soils])[soil]
    y = table.rain + effect * np.sin(table.depth.fillna(1)) + 0.1 * rng.normal(size=rows)
    return table, y.to_numpy()


def features_of(model, X):
    return model._model.kernel.matrix(model._model.points(X), model._model.expansion.points)


@pytest.mark.parametrize("seed", range(8))
def test_an_expression_on_centres_matches_the_reference(seed):
    kernel = expressions.random_expression(np.random.default_rng(seed)) + k.Laplacian()
    X, Z, y = expressions.table(1500), expressions.table(20, 1), problem(1500)[1]
    solver, weights = ["direct", "cg"][seed % 2], some_weights(1500)
    model = NystroemRidge(0.1, n_centers=30, kernel=kernel, solver=solver, random_state=0)
    centres = model.fit(X, y, weights).centers_
    factor = np.linalg.cholesky(expressions.matrix(kernel, centres, centres))
    train, new = (np.linalg.solve(factor, expressions.matrix(kernel, centres, A)).T for A in (X, Z))
    assert_close(
        model.predict(Z), reference.ridge_on_features(train, y, new, 0.1, weights), y, 1e-6
    )
    assert_allclose(model.predict_terms(Z).sum(axis=1) + model.intercept_, model.predict(Z))


@pytest.mark.parametrize("kernel", WITH_SPECTRUM, ids=repr)
def test_random_features_estimate_an_expression(kernel):
    X, y = expressions.table(25), problem(25)[1]
    K, estimates = expressions.matrix(kernel, X, X), []
    for seed in range(30):
        model = RandomFeatureRidge(1, n_components=120, kernel=kernel, random_state=seed).fit(X, y)
        estimates.append(features_of(model, X) @ features_of(model, X).T)
    # The mean of the estimates is within its own standard errors of the kernel, which are small.
    errors = np.std(estimates, axis=0) / np.sqrt(30)
    assert (np.abs(np.mean(estimates, axis=0) - K) <= 5 * errors + 1e-8).all()
    assert errors.max() < 0.05 * K.max()

    terms = model.predict_terms(X)
    assert terms.shape == (25, len(kernel.terms))
    assert_allclose(terms.sum(axis=1) + model.intercept_, model.predict(X))
    if "Scaled(3" not in repr(kernel):  # where a step in the column is a change of level
        slopes = reference.finite_differences(lambda A: model.predict(np.c_[A, X[:, 3]]), X[:, :3])
        assert_allclose(model.predict_gradient(X)[:, :3], slopes.T, atol=1e-5)


def test_a_linear_term_is_exact_and_goes_on_beyond_the_rows():
    X, _, _ = problem(500, 2)
    kernel = k.Linear(columns=[0]) + 1e-3 * k.RBF(columns=[1])
    model = RandomFeatureRidge(1e-6, n_components=41, kernel=kernel, random_state=0)
    model.fit(X, 3 * X[:, 0] + np.sin(X[:, 1]))
    assert model.predict([[1000, 1]])[0] == pytest.approx(3000 + np.sin(1), abs=0.01)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("poly", "Polynomial.* has no spectrum.*NystroemRidge"),
        (k.RBF() + k.Tanimoto(), r"Tanimoto\(\) has no spectrum"),
        (k.Linear() * (1 + k.Linear()), "multiplies one Linear kernel by another"),
        (np.dot, r"callable Function\(dot\) has no known spectrum"),
        (k.RBF() + k.RBF(2.0) + k.RBF(3.0), "n_components=2 cannot serve"),
    ],
)
def test_kernels_without_random_features_are_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        RandomFeatureRidge(n_components=2, kernel=kernel).fit(*problem()[:2])


def test_a_raw_table_with_every_row_as_a_centre_is_exact():
    (table, y), new = fields(150), fields(30, 1, ("clay", "peat"))[0]
    arguments = {"alpha": 0.1, "kernel": SOIL + k.WhiteNoise(0.2), "fit_intercept": True}
    model, exact = (cls(**arguments).fit(table, y) for cls in (NystroemRidge, KernelRidge))
    assert_close(model.predict(new), exact.predict(new), y, 1e-8)
    assert_allclose(model.predict_terms(new), exact.predict_terms(new), atol=1e-7)
    again = NystroemRidge(centers=model.centers_, **arguments).fit(table, y)
    assert_close(again.predict(new), exact.predict(new), y, 1e-8)


@pytest.mark.parametrize(
    "model",
    [NystroemRidge(n_centers=80, kernel=SOIL), RandomFeatureRidge(n_components=150, kernel=SOIL)],
    ids=["centres", "features"],
)
def test_raw_tables_from_dask_batches_and_files(model, tmp_path):
    (table, y), (new, truth) = fields(8000), fields(300, 1)
    model = clone(model).set_params(random_state=0).fit(table, y)
    assert model.score(new, truth) > 0.97

    lazy = dd.from_pandas(table.assign(y=y).astype({"soil": "category"}), npartitions=3)
    assert_close(
        clone(model).fit(lazy[list(table)], lazy.y).predict(new), model.predict(new), y, 1e-7
    )

    # Later batches bring soils that sort before, between and after the first ones.
    (more, later), (unseen, its) = (fields(n, n, ("ash", "marl", "tuff")) for n in (6000, 300))
    alone = np.concatenate([model.predict(unseen[i : i + 1]) for i in range(5)])
    assert_allclose(alone, model.predict(unseen[:5]))
    assert model.score(unseen, its) < 0.8
    model.partial_fit(more, later)
    assert min(model.score(unseen, its), model.score(new, truth)) > 0.95

    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert loaded.kernel_ == SOIL
    assert_array_equal(loaded.predict_interval(unseen), model.predict_interval(unseen))


@pytest.mark.parametrize("centers", ["uniform", "pivoted"])
@pytest.mark.parametrize(
    "kernel",
    [
        lambda x, z: np.exp(-np.abs(x - z).sum() / 3),
        theirs.PairwiseKernel(1 / 3, metric="laplacian"),
    ],
)
def test_a_callable_kernel(kernel, centers):
    X, y, Z = problem(150)
    model = NystroemRidge(0.1, n_centers=15, centers=centers, kernel=kernel, solver="cg").fit(X, y)
    named = NystroemRidge(0.1, centers=model.centers_, kernel="laplacian", gamma=1 / 3).fit(X, y)
    for actual, expected in zip(model.predict(Z, True), named.predict(Z, True), strict=True):
        assert_close(actual, expected, y, 1e-8)


def test_a_callable_of_low_rank_and_one_that_is_indefinite():
    X, y, Z = problem(60)
    model = NystroemRidge(0.1, n_centers=20, kernel=np.dot).fit(X, y)
    assert len(model.centers_) == 3
    assert_close(model.predict(Z), reference.ridge_on_features(X, y, Z, 0.1), y, 1e-8)
    with pytest.raises(ValueError, match="positive definite"):
        NystroemRidge(kernel=lambda x, z: np.abs(x - z).sum()).fit(X, y)


def test_the_error_bar_of_a_slope_through_a_linear_term():
    X, y, Z = problem(300)
    kernel = k.Linear(columns=[0]) + (1 + k.Linear(columns=[1])) * k.RBF(columns=[0, 2])
    model = RandomFeatureRidge(0.1, n_components=40, kernel=kernel, random_state=0).fit(X, y)
    for column, step in enumerate(1e-3 * np.eye(3)):
        covariance = model.predict([Z[0] + step, Z[0] - step], return_cov=True)[1]
        expected = np.sqrt(np.array([1, -1]) @ covariance @ [1, -1]) / 2e-3
        std = model.predict_gradient(Z[:1], return_std=True)[1]
        assert std[0, column] == pytest.approx(expected, rel=1e-3)
