"""A Y with gaps or correlated columns, and long tables whose levels are outputs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.model_selection import KFold

from kernridge import KernelRidgeCV, load, save
from kernridge.kernels import RBF, Coregional, WhiteNoise
from kernridge.plot import plot_calibration, plot_fit, plot_validation

NAMES, UNITS, MEANS = ["a", "b", "c"], np.array([1.0, -1e3, 1e-2]), np.array([5.0, 1e5, 0.0])
NOISE = np.array([0.05, 0.3, 0.1])


def truth(x):
    return MEANS + UNITS * np.column_stack([np.sin(x), np.sin(x), np.cos(2.3 * x)])


def table(rows, seed=0, shared=0.0):
    rng = np.random.default_rng(seed)
    x, noise = rng.uniform(0, 12, rows), rng.standard_normal((rows, 3))
    noise = NOISE * noise + shared * rng.standard_normal((rows, 1))
    return pd.DataFrame({"x": x}), pd.DataFrame(truth(x) + UNITS * noise, columns=NAMES)


def errors(model, low=0.5, high=11.5):
    x = np.linspace(low, high, 60)
    missed = (model.predict(pd.DataFrame({"x": x})) - truth(x)) / UNITS
    return np.sqrt(np.mean(missed**2, axis=0))


@pytest.fixture(scope="module")
def gapped():
    X, Y = table(120)
    Y.loc[X.x > 6, "a"] = np.nan
    return X, Y, KernelRidgeCV().fit(X, Y)


@pytest.fixture(scope="module")
def with_shared_noise():
    X, whole = table(100, 1, shared=0.6)
    Y = whole.mask(np.arange(100)[:, None] % 4 == np.arange(3))
    weights = np.random.default_rng(0).uniform(0.8, 1.2, 100)
    return X, Y, whole, weights, KernelRidgeCV(kernel=RBF()).fit(X, Y, weights)


def test_a_negative_correlation_fills_a_gap_and_an_unrelated_output_does_no_harm(gapped):
    X, Y, model = gapped
    apart = KernelRidgeCV(outputs="independent").fit(X, Y)
    assert errors(model, 7)[0] < 0.2 < 0.5 < errors(apart, 7)[0]
    assert errors(model)[2] < 1.2 * errors(apart)[2]
    covariance = model.output_covariance_
    assert covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]) < -0.7
    assert np.count_nonzero(apart.output_covariance_) == 3
    noise = np.sqrt(model.variance_components_["noise"]) / np.abs(UNITS)
    np.testing.assert_allclose(noise, NOISE, rtol=0.3)


def test_everything_equals_a_dense_reference(with_shared_noise):
    X, Y, _, weights, model = with_shared_noise
    units, amplitude = model._fitted.units, model._posterior.amplitude[0]
    rows, outputs = np.nonzero(Y.notna().to_numpy())
    # New rows, and then two training rows, of which the first lacks a and the second lacks b.
    x = np.append([1.0, 1.5, 20.0], X.x[:2])
    own = np.full((5, 3), -1)
    own[3, 0], own[4, 1] = 0, 1
    new, old = (x.repeat(3), np.tile(range(3), 5), own.ravel()), (X.x.values[rows], outputs, rows)

    def K(p, q):
        found = 0
        for term in model.kernel_.terms:
            among = (np.outer(units, units) * term.k1.covariance)[np.ix_(p[1], q[1])]
            if isinstance(term.k2, RBF):
                inputs = np.exp(-((p[0][:, None] - q[0]) ** 2) / 2 / term.k2.length_scale**2)
            else:
                inputs = (p[2][:, None] == q[2]) * (q[2] >= 0) / weights[q[2]]
            found = found + among * inputs
        return found

    H, y = np.eye(3)[outputs], Y.to_numpy()[rows, outputs]
    noise = np.diag(model.alpha_ * units[outputs] ** 2 / weights[rows])
    sizes = np.outer(units[outputs], units[outputs])
    G = np.linalg.inv((K(old, old) + noise) / sizes) / sizes
    doubt = np.linalg.inv(H.T @ G @ H)
    means, cross = doubt @ H.T @ G @ y, K(new, old)
    expected = (means[new[1]] + cross @ G @ (y - H @ means)).reshape(5, 3)
    short = np.eye(3)[new[1]] - cross @ G @ H
    scales = np.abs(np.tile(UNITS, 5))
    joint = amplitude * (K(new, new) - cross @ G @ cross.T + short @ doubt @ short.T)
    joint /= np.outer(scales, scales)

    Z = pd.DataFrame({"x": x})
    mean, covariance = model.predict(Z, return_cov=True)
    np.testing.assert_allclose((mean - expected) / UNITS, 0, atol=1e-8)
    for t in range(3):
        np.testing.assert_allclose(covariance[..., t] / UNITS[t] ** 2, joint[t::3, t::3], atol=1e-8)
    std = model.predict(Z, return_std=True)[1]
    np.testing.assert_allclose(std.ravel() / scales, np.sqrt(joint.diagonal()), atol=1e-8)
    estimates, spreads = model.effects_["intercept"]
    np.testing.assert_allclose((estimates - means) / UNITS, 0, atol=1e-8)
    np.testing.assert_allclose(spreads, np.sqrt(amplitude * doubt.diagonal()))
    draws = model.sample_y(Z, 20_000).reshape(15, -1) / scales[:, None]
    widths = np.sqrt(np.outer(joint.diagonal(), joint.diagonal()))
    np.testing.assert_allclose(np.cov(draws) / widths, joint / widths, atol=0.05)


def test_shared_noise_fills_a_gap_from_its_own_row(with_shared_noise):
    X, Y, whole, _, model = with_shared_noise
    missed = ((model.predict(X) - whole) / UNITS).where(Y.isna())
    assert (np.sqrt((missed**2).mean()) < 0.45).all()  # the function alone misses by over 0.6


def test_intervals_hold_for_each_output_at_new_rows(gapped, with_shared_noise):
    for model, shared in (gapped[-1], 0.0), (with_shared_noise[-1], 0.6):
        X, Y = table(1000, 5, shared)
        lower, upper = model.predict_interval(X, 0.9)
        np.testing.assert_allclose(((lower < Y) & (upper > Y)).mean(), 0.9, atol=0.09)


def test_parts_and_slopes_agree_with_predictions(gapped):
    X, Y, model = gapped
    Z = X[:4] + 0.01
    mean = model.predict(Z)
    terms, spreads = model.predict_terms(Z, return_std=True)
    np.testing.assert_allclose(terms.sum(axis=1) + model.intercept_, mean)
    np.testing.assert_allclose(model.contributions(Z).sum(axis=1) + model.intercept_, mean)
    up, down = (np.array(model.predict(Z + step, return_std=True)) for step in (1e-4, -1e-4))
    slopes, doubts = model.predict_gradient(Z, return_std=True)
    found = np.array([slopes, model.predict_std_gradient(Z)])[:, :, 0]
    np.testing.assert_allclose(found / UNITS, (up - down) / 2e-4 / UNITS, atol=1e-5)
    doubled = model.predict_gradient(Z, return_std=True, jacobian=np.full((4, 1, 1), 2.0))
    np.testing.assert_allclose(doubled, 2 * np.array([slopes, doubts]), rtol=1e-4)
    assert (spreads.shape, doubts.shape) == (terms.shape, slopes.shape)
    np.testing.assert_allclose(-((model.loo_predictions_ - Y) ** 2).mean(), model.target_scores_)
    assert 0.85 < model.score(X, Y) < 1
    assert [*model.length_scale_by_column_] == ["x"]
    assert all(f"\n     {name}  " in model.summary() for name in NAMES)


def test_units_of_an_output_change_nothing(gapped):
    X, Y, model = gapped
    other = KernelRidgeCV().fit(X, Y * [1024, 1, 1])
    np.testing.assert_allclose(other.predict(X) / [1024, 1, 1], model.predict(X), rtol=1e-9)
    lost = (Y.a.count() - 1) * np.log(1024)
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_ - lost)


def test_files_and_plots(gapped, with_shared_noise, tmp_path):
    save(gapped[-1], tmp_path / "unequal counts.npz")
    X, Y, _, _, model = with_shared_noise
    save(model, tmp_path / "model.npz")
    for copy in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict_interval(X), model.predict_interval(X))
        np.testing.assert_array_equal(copy.output_covariance_, model.output_covariance_)
    assert plot_fit(model, X, Y, target="b").collections[0].get_offsets().count() == 2 * Y.b.count()
    assert plot_calibration(model, X, Y, target="c")[0].lines[0].get_ydata()[-1] > 0.9
    plot_validation(model)
    pyplot.close("all")


def test_a_complete_y_is_solved_as_crossed_rows():
    X, Y = table(250)
    Y = Y.assign(d=table(250, 0, 0.3)[1].a, e=table(250, 0, 0.3)[1].b)
    model = KernelRidgeCV(kernel="rbf", outputs="correlated").fit(X, Y)
    assert model.best_estimator_.solver_ == "crossed"
    missed = (model.predict(X)[:, :3] - truth(X.x)) / UNITS
    assert (missed.std(axis=0) < NOISE / 2).all()


@pytest.mark.parametrize(
    "arguments",
    [
        {"kernel": "rbf", "gammas": [0.1, 1.0], "alphas": [0.01, 0.1]},
        {"kernel": RBF(columns=[-1]) + WhiteNoise(0.1), "cv": KFold(3)},
        {"fit_intercept": False, "criterion": "loo", "kernel": "matern52"},
    ],
)
def test_other_arguments_still_apply(arguments):
    X, Y = table(50)
    Y = (Y - MEANS).mask(np.eye(50, 3, dtype=bool))
    found = KernelRidgeCV(**arguments).fit(X.to_numpy(), Y.to_numpy()).predict(X.to_numpy())
    assert np.abs((found + MEANS - truth(X.x)) / UNITS).mean() < 0.12


def test_outputs_with_one_value_or_one_level():
    X, Y = table(30)
    Y = Y.assign(a=[7.0] + [np.nan] * 29, c=2.0)
    model = KernelRidgeCV().fit(X, Y)
    np.testing.assert_allclose(model.predict(X)[:, [0, 2]], np.tile([7, 2], (30, 1)), atol=0.01)
    assert np.isfinite(model.predict_interval(X)).all()


def test_gaps_may_be_masked_or_none_and_copies_do_not_pass_for_exact_values():
    X, Y = table(40)
    Y = Y.mask(np.eye(40, 3, dtype=bool)).to_numpy()
    model = KernelRidgeCV(kernel="rbf")
    expected = model.fit(X, Y).predict(X)
    noise = model.variance_components_["noise"]
    for same in np.ma.masked_invalid(Y), np.where(np.isnan(Y), None, Y).tolist():
        np.testing.assert_array_equal(model.fit(X, same).predict(X), expected)
    model.fit(pd.concat([X, X[:15]]), np.vstack([Y, Y[:15]]))
    np.testing.assert_allclose(model.variance_components_["noise"], noise, rtol=0.3)


def test_errors_name_their_cause():
    X, Y = table(10)
    with pytest.raises(ValueError, match="no values in y's column 'b'"):
        KernelRidgeCV().fit(X, Y.assign(b=np.nan))
    with pytest.raises(ValueError, match="infinity"):
        KernelRidgeCV().fit(X, Y.assign(a=np.inf, b=np.nan))
    with pytest.raises(ValueError, match="outputs must"):
        KernelRidgeCV(outputs="joint").fit(X, Y)
    with pytest.raises(ValueError, match="takes no fixed_effects"):
        KernelRidgeCV(outputs="correlated", fixed_effects=["x"]).fit(X, Y)


def _has_outputs(model):
    return any(isinstance(own, Coregional) for own in model._fitted.kernel.expression._walk())


@pytest.mark.parametrize(("ratio", "is_noticed"), [(100, True), (2, False)])
def test_levels_of_very_different_scales_are_noticed(ratio, is_noticed):
    rng = np.random.default_rng(0)
    x, level = rng.uniform(0, 12, 320), np.tile(["small", "large"], 160)
    y = np.where(level == "small", 1, -ratio) * (np.sin(x) + 0.2 * rng.standard_normal(320))
    model = KernelRidgeCV().fit(pd.DataFrame({"x": x, "level": level}), y)
    assert _has_outputs(model) == is_noticed
    found = model.predict(pd.DataFrame({"x": x + 0.01, "level": "small"}))
    assert np.std(found - np.sin(x)) < 0.1


@pytest.mark.parametrize("is_wide", [True, False])
def test_two_fidelities(is_wide):
    def costly(x):
        return (6 * x - 2) ** 2 * np.sin(12 * x - 4)

    x, z = np.linspace(0, 1, 11), np.linspace(0, 1, 200)
    wide = pd.DataFrame({"x": x, "cheap": costly(x) / 2 + 10 * x - 10, "costly": costly(x)})
    wide.loc[[1, 2, 3, 5, 7, 8, 9], "costly"] = np.nan
    if is_wide:
        model = KernelRidgeCV().fit(wide[["x"]], wide[["cheap", "costly"]])
        found = model.predict(pd.DataFrame({"x": z}))[:, 1]
    else:
        long = wide.melt("x").dropna()
        model = KernelRidgeCV().fit(long[["x", "variable"]], long.value)
        found = model.predict(pd.DataFrame({"x": z, "variable": "costly"}))
    assert np.sqrt(np.mean((found - costly(z)) ** 2)) < 0.02 * costly(z).std()
