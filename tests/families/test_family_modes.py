"""Each family against a plain numpy fit, and against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.base import clone

from kernridge import KernelRidge, KernelRidgeCV, NystroemRidge, RandomFeatureRidge, load, save
from kernridge.exceptions import ConvergenceError
from kernridge.families import BoxCox, Gamma, Gaussian, NegativeBinomial, Poisson, StudentT

NAMES = "student_t", "lognormal", "box_cox", "poisson", "negative_binomial", "gamma"
ALPHAS = {"student_t": 0.01, "box_cox": 0.01}  # these have less noise
RBF = {"kernel": "rbf", "gamma": 0.5, "fit_intercept": True}


def sample(name, rows, seed=0):
    """X, y and the mean of y."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 2))
    mean = np.exp(1 + np.sin(X[:, 0]) + 0.3 * X[:, 1])
    y = {
        "student_t": mean + 0.3 * rng.standard_t(3, rows),
        "lognormal": mean * np.exp(0.7 * rng.normal(size=rows) - 0.7**2 / 2),
        "box_cox": (np.sqrt(mean - 0.01) + 0.1 * rng.normal(size=rows)) ** 2,
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.negative_binomial(2, 2 / (2 + mean)),
        "gamma": rng.gamma(3, mean / 3),
    }[name]
    return X, y.astype(float), mean


def link(model, X):
    return model.predict_terms(X).sum(axis=1) + model.intercept_


@pytest.mark.parametrize(
    ("name", "family", "pull", "weight"),
    [
        ("poisson", Poisson(), lambda y, f: y - np.exp(f), lambda y, f: np.exp(f)),
        (
            "negative_binomial",
            NegativeBinomial(0.5),
            lambda y, f: (y - np.exp(f)) / (1 + 0.5 * np.exp(f)),
            lambda y, f: np.exp(f) * (1 + 0.5 * y) / (1 + 0.5 * np.exp(f)) ** 2,
        ),
        ("gamma", Gamma(), lambda y, f: y / np.exp(f) - 1, lambda y, f: y / np.exp(f)),
        (
            "student_t",
            StudentT(4, 0.5),
            lambda y, f: 5 * (y - f) / (4 + 4 * (y - f) ** 2),
            lambda y, f: 5 / (4 + 4 * (y - f) ** 2),
        ),
        ("lognormal", BoxCox(0), lambda y, f: np.log(y) - f, lambda y, f: np.ones(len(y))),
    ],
)
@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_the_mode_is_that_of_a_plain_fit(name, family, pull, weight, solver):
    X, y, _ = sample(name, 80)
    counts = np.arange(80) % 3 * 1.0
    rows, targets = X.repeat(counts.astype(int), axis=0), y.repeat(counts.astype(int))
    K, H = np.exp(-0.5 * cdist(rows, rows, "sqeuclidean")), np.c_[np.ones(len(rows)), rows[:, 1]]
    f = np.log(np.abs(targets) + 0.5)
    for _ in range(300):
        w = weight(targets, f)
        system = np.block([[K + np.diag(0.3 / w), H], [H.T, np.zeros((2, 2))]])
        solved = np.linalg.solve(system, np.r_[f + pull(targets, f) / w, 0, 0])
        f, last = np.c_[K, H] @ solved, f
        if np.abs(f - last).max() < 1e-12:
            break
    model = KernelRidge(0.3, family=family, fixed_effects=[1], solver=solver, **RBF)
    assert_allclose(link(model.fit(X, y, counts), rows), f, atol=1e-8, rtol=0)


@pytest.mark.parametrize(
    ("name", "ours", "theirs", "scale"),
    [
        ("poisson", Poisson(), sm.families.Poisson(), 1.0),
        ("negative_binomial", NegativeBinomial(0.5), sm.families.NegativeBinomial(alpha=0.5), 1.0),
        ("gamma", Gamma(4.0), sm.families.Gamma(sm.families.links.Log()), 0.25),
    ],
)
@pytest.mark.parametrize("estimator", [KernelRidge, NystroemRidge])
def test_without_a_penalty_it_is_a_generalised_linear_model(name, ours, theirs, scale, estimator):
    X, y, _ = sample(name, 200)
    exposure = None if name == "gamma" else np.linspace(0.5, 2, 200)
    glm = sm.GLM(y, sm.add_constant(X), theirs, exposure=exposure).fit(tol=1e-13, scale=scale)
    model = estimator(1e-9, kernel="linear", fit_intercept=True, family=ours, tol=1e-10)
    mean, std = model.fit(X, y, exposure=exposure).predict(X, True, exposure=exposure)
    assert_allclose(mean, glm.fittedvalues, rtol=1e-6)
    H = sm.add_constant(X)
    assert_allclose(std, mean * np.sqrt((H @ glm.cov_params() * H).sum(axis=1)), rtol=1e-4)
    assert_allclose(model.effects_["intercept"], (glm.params[0], glm.bse[0]), rtol=1e-5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "estimator",
    [KernelRidge(0.5, **RBF), NystroemRidge(n_centers=40, random_state=0, **RBF)],
    ids=["exact", "nystroem"],
)
def test_means_and_intervals_are_in_the_units_of_y(name, estimator, tmp_path):
    X, y, mean = sample(name, 2500)
    model = clone(estimator).set_params(family=name)
    if isinstance(model, KernelRidge):
        model.set_params(alpha=ALPHAS.get(name, 0.5))
    model.fit(X[:600], y[:600])
    assert model.predict(X).mean() == pytest.approx(mean.mean(), rel=0.08)
    lower, upper = model.predict_interval(X[600:], 0.9)
    assert np.mean((lower <= y[600:]) & (y[600:] <= upper)) > 0.87
    assert np.mean((lower < y[600:]) & (y[600:] < upper)) < 0.93
    assert name == "student_t" or min(lower.min(), model.sample_y(X[:20], 20).min()) >= 0
    save(model, tmp_path / "model.npz")
    again = load(tmp_path / "model.npz")
    assert again.family_ == model.family_
    assert_array_equal(again.predict_interval(X[:9]), model.predict_interval(X[:9]))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("student_t", {"df": 3, "scale": 0.3}),
        ("lognormal", {"sigma": 0.7}),
        ("box_cox", {"power": 0.5}),
        ("negative_binomial", {"dispersion": 0.5}),
        ("gamma", {"shape": 3}),
    ],
)
def test_parameters_are_tuned_and_can_be_passed_on(name, parameters):
    X, y, _ = sample(name, 700)
    model = KernelRidge(ALPHAS.get(name, 0.5), family=name, **RBF).fit(X, y)
    assert {key: getattr(model.family_, key) for key in parameters} == pytest.approx(
        parameters, rel=0.25
    )
    again = clone(model).set_params(family=model.family_).fit(X, y)
    assert_allclose(again.predict(X), model.predict(X), rtol=1e-7)


@pytest.mark.parametrize("family", ["poisson", "box_cox", Gaussian(nonnegative=True)])
def test_gradients_are_those_of_the_predictions(family):
    X, y, _ = sample("lognormal", 60)
    y = y - 3 * isinstance(family, Gaussian)
    model = KernelRidge(0.5, family=family, fixed_effects=[1], **RBF).fit(X, y)
    ends = [np.array(model.predict(X + step * np.array([0, 1]), True)) for step in (1e-5, -1e-5)]
    of_mean, of_std = (ends[0] - ends[1]) / 2e-5
    assert_allclose(model.predict_gradient(X)[:, 1], of_mean, atol=1e-6)
    assert_allclose(model.predict_std_gradient(X)[:, 1], of_std, atol=1e-5)


def test_the_size_of_a_wild_value_does_not_matter():
    X, y, _ = sample("student_t", 100)
    model = KernelRidge(0.05, family=StudentT(3, 0.3), **RBF)
    without = clone(model).fit(X[1:], y[1:]).predict(X)
    for wild in 1e9, -1e150:
        assert_allclose(model.fit(X, np.r_[wild, y[1:]]).predict(X), without, atol=1e-7)


def test_the_likelihood_of_counts_is_near_its_integral():
    y, levels = np.array([31.0, 44, 38, 29]), np.linspace(-8, 8, 20001)
    model = KernelRidge(0.5, kernel="rbf", family="poisson").fit(np.zeros((4, 1)), y)
    each = stats.poisson.pmf(y[:, None], np.exp(levels)).prod(0) * stats.norm.pdf(levels, 0, 2**0.5)
    assert model.log_likelihood_ == pytest.approx(np.log(each.sum() * 16 / 20000), abs=0.01)


def test_batches_give_the_fit_of_all_rows():
    X, y, _ = sample("poisson", 90)
    exposure = np.linspace(1, 3, 90)
    whole = KernelRidge(family="poisson", fixed_effects=[0], **RBF)
    parts = clone(whole).partial_fit(X[:50], y[:50], exposure=exposure[:50])
    parts.partial_fit(X[50:], y[50:], exposure=exposure[50:])
    assert_allclose(parts.predict(X), whole.fit(X, y, exposure=exposure).predict(X), rtol=1e-8)
    assert not hasattr(NystroemRidge(family="poisson"), "partial_fit")


@pytest.mark.parametrize("estimator", [KernelRidge(), NystroemRidge(), RandomFeatureRidge()])
@pytest.mark.parametrize(
    ("family", "bad", "exposure", "message"),
    [
        ("poisson", -1, None, "cannot be negative.*-1, in row 'c'"),
        ("lognormal", 0, None, "above zero.*in row 'c'"),
        ("gamma", 0, None, "above zero.*in row 'c'"),
        ("poisson", 1, [1, 0, 1, 1], "exposure must be above zero.*row 1"),
        ("poisson", 1, [1, 1], "one for each of the 4 rows"),
        ("gaussian", 1, 2.0, "exposure is for counts"),
        ("binomial", 1, None, "family.*must be one of"),
    ],
)
def test_bad_input_is_named(estimator, family, bad, exposure, message):
    y = pd.Series([1.0, 2, bad, 3], list("abcd"))
    with pytest.raises(ValueError, match=message):
        clone(estimator).set_params(family=family).fit(np.eye(4), y, exposure=exposure)


@pytest.mark.parametrize("family", ["gamma", "poisson", "student_t"])
def test_alpha_zero_needs_a_kernel_with_few_features(family):
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(30, 2)), rng.gamma(4, size=30)
    for model in KernelRidge(0, kernel="matern32"), KernelRidgeCV(alphas=0):
        with pytest.raises(ValueError, match="alpha=0 leaves no room"):
            model.set_params(family=family).fit(X, y)
    lines = [KernelRidge(a, family=family, fit_intercept=True).fit(X, y) for a in (0, 1e-9)]
    assert_allclose(*(own.predict_interval(X + 0.1) for own in lines), rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-5, 1e-3, 0.05, 0.2])
def test_student_t_finds_noiseless_rows_at_any_given_scale(scale):
    X = np.linspace(0, 6, 40)[:, None]
    truth, family = 2 * X[:, 0] + np.sin(X[:, 0]), StudentT(4, scale)
    y = truth + 500 * (np.arange(40) == 17)
    model = KernelRidge(scale**2 / 10, kernel="rbf", gamma=0.1, family=family).fit(X, y)
    assert_allclose(model.predict(X), truth, atol=3 * scale)


def test_a_mode_that_does_not_exist_is_refused():
    X = np.c_[np.arange(8.0), np.arange(8) < 3]
    with pytest.raises(ConvergenceError, match="count zero"):
        KernelRidge(family="poisson", fixed_effects=[1], **RBF).fit(X, [0, 0, 0, 2, 1, 4, 2, 3])


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (Poisson(), stats.poisson),
        (NegativeBinomial(2.0), lambda mean: stats.nbinom(0.5, 0.5 / (0.5 + mean))),
    ],
)
def test_quantiles_of_counts_are_exact_and_end_at_any_mean(family, law):
    shares, means = np.array([[0.001], [0.3], [0.975]]), np.geomspace(1e-4, 1e5, 30)
    assert_array_equal(family._quantile(shares, np.log(means), np.ones(1)), law(means).ppf(shares))
    for own in family, NegativeBinomial(1e-8):
        far = own._quantile(shares, np.array([-900.0, 60.0, 900.0]), np.ones(1))
        assert np.isfinite(far).all()
        assert (np.diff(far, axis=0) >= 0).all()
