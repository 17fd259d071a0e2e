"""Kernel objects as users hold them: their parameters, their columns, and scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as foreign
from sklearn.model_selection import GridSearchCV

import reference
from kernridge import SVR, KernelPCA, KernelRidge, kernel_matrix, kernels, load, save
from kernridge.kernels import (
    RBF,
    Categorical,
    Days,
    Filled,
    Linear,
    Mapped,
    Matern,
    Missing,
    Periodic,
    Tanimoto,
    Warped,
    WhiteNoise,
)
from kernridge.kernels._arguments import settle_kernel
from reference_expressions import LEAVES, matrix, table
from support import assert_close, problem, some_weights


def fields(rows=60):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "east": rng.uniform(0, 9, rows),
            "soil": rng.choice(["clay", "sand", "02134"], rows),
            "sown": pd.Timestamp("2021-03-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "acid": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
        }
    )
    return frame, np.sin(frame.east.to_numpy()) + (frame.soil == "clay").to_numpy()


ON_FIELDS = (
    Matern([2.0, 3.0], columns=["east", Filled("acid", 0.5)]) * Categorical(0.4, columns=["soil"])
    + 0.2 * Periodic(period=365.0, columns=[Days("sown")])
    + Linear(columns=[Missing("acid")])
)


@pytest.mark.parametrize("kernel", [LEAVES[1] * (LEAVES[9] + 2) + 0.5 * LEAVES[-1], ON_FIELDS])
def test_the_repr_can_be_typed_back_in(kernel):
    assert eval(repr(kernel), vars(kernels)) == kernel


def test_grid_search_reaches_nested_parameters():
    X, y, _ = problem()
    kernel = RBF() + 0.1 * Linear()
    grid = {"kernel__k1__length_scale": [1e-3, 1.0], "kernel__k2__k1__value": [0.01]}
    found = GridSearchCV(KernelRidge(0.1, kernel=kernel), grid).fit(X, y).best_estimator_
    assert found.kernel == RBF(1.0) + 0.01 * Linear()
    assert kernel == RBF() + 0.1 * Linear()


def test_set_params_leaves_other_expressions_and_fitted_models_alone():
    X, y, Z = problem()
    shared = RBF()
    model = KernelRidge(kernel=shared + Linear()).fit(X, y)
    before = model.predict(Z)
    model.set_params(kernel__k1__length_scale=5.0)
    assert shared == RBF()
    assert_array_equal(model.predict(Z), before)


def test_bounds_are_on_the_scale_of_theta():
    kernel = Periodic([1, 2], 3.0, length_scale_bounds=[(0.5, 4), (1, 8)], period_bounds="fixed")
    assert_allclose(np.exp(kernel.bounds), [[0.5, 4], [1, 8]])
    assert_array_equal(kernel.with_theta([9, -9]).length_scale, [4, 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: -1 * RBF(), "factor must be finite and above 0"),
        (lambda: RBF(0), "length_scale must"),
        (lambda: RBF([1, np.nan]), "length_scale must"),
        (lambda: Matern(nu=2), "nu must be one of"),
        (lambda: Categorical(1.5), "from 0 to 1"),
        (lambda: RBF(columns=[]), "columns must list"),
        (lambda: RBF(columns=[True, False]), "flatnonzero"),
        (lambda: RBF(length_scale_bounds=(2, 1)), "length_scale_bounds must"),
        (lambda: RBF(length_scale_bounds="free"), "length_scale_bounds must"),
        (lambda: RBF({"a": 1}, columns=["b"]), "matched to the columns by name"),
        (lambda: RBF().set_params(gamma=1), "Invalid parameter 'gamma'"),
        (lambda: RBF().with_theta([1, 2]), "theta must have 1 values"),
        (lambda: Warped(0, [0, 1], [1, 0]), "heights must not fall"),
        (lambda: RBF([1, 2])(table(3)), "2 values, but there are 4"),
        (lambda: RBF(columns=[4])(table(3)), "reads the column 4"),
        (lambda: RBF(columns=["a"])(table(3)), "4 columns without names"),
        (lambda: Mapped(RBF(), [[1.0]])(table(3)), "has 1 columns"),
        (lambda: (WhiteNoise() * Linear())(table(3)), "sample_weight"),
        (lambda: kernel_matrix(table(3), kernel=RBF(), gamma=1), "only for named"),
        (lambda: RBF(columns=["soil"])(fields()[0]), "'soil' holds text.*Categorical"),
        (lambda: RBF(columns=["sown"])(fields()[0]), r"Days\('sown'\)"),
        (lambda: RBF(columns=[Days("east")])(fields()[0]), "'east' holds plain numbers"),
        (lambda: RBF(columns=["acid"])(fields()[0]), r"Filled\('acid', value\)"),
        (lambda: SVR(kernel=RBF() + WhiteNoise()).fit(*problem()[:2]), "no model of noise"),
    ],
)
def test_bad_kernels(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("estimator", [KernelRidge(0.1), SVR(), KernelPCA(3)])
def test_a_raw_table_equals_its_numbers(estimator, tmp_path):
    frame, y = fields()
    days = (frame.sown - pd.Timestamp("1970-01-01")).dt.days
    X = np.column_stack([frame.east, pd.factorize(frame.soil)[0], days, frame.acid])
    by_position = (
        Matern([2.0, 3.0], columns=[0, Filled(3, 0.5)]) * Categorical(0.4, columns=[1])
        + 0.2 * Periodic(period=365.0, columns=[2])
        + Linear(columns=[Missing(3)])
    )
    method = "transform" if isinstance(estimator, KernelPCA) else "predict"
    K = matrix(by_position, X, X)
    close = {"tol": 1e-10} if isinstance(estimator, SVR) else {}
    expected = getattr(estimator.set_params(kernel="precomputed", **close).fit(K, y), method)(K)
    save(estimator.set_params(kernel=ON_FIELDS).fit(frame, y), tmp_path / "model.npz")
    assert_allclose(getattr(load(tmp_path / "model.npz"), method)(frame), expected, atol=1e-7)


def test_a_new_level_is_less_certain_and_slopes_are_by_the_day():
    frame, y = fields()
    model = KernelRidge(0.1, kernel=ON_FIELDS).fit(frame, y)
    new = model.predict(frame.assign(soil="peat"), return_std=True)[1]
    assert (new > model.predict(frame, return_std=True)[1]).all()
    minute = pd.Timedelta(minutes=1)
    later, earlier = (model.predict(frame.assign(sown=frame.sown + t)) for t in (minute, -minute))
    assert_allclose(model.predict_gradient(frame)[:, 2], (later - earlier) * 720, atol=1e-7)


@pytest.mark.parametrize("labelled", [dict, pd.Series])
def test_length_scales_go_by_name(labelled, tmp_path):
    X, y, _ = problem()
    frame, lengths = pd.DataFrame(X, columns=list("abc")), labelled({"c": 3.0, "a": 1.0, "b": 2.0})
    expected = reference.predict(X, y, X, kernel="rbf", length_scale=[1, 2, 3])
    for model in KernelRidge(kernel="rbf", length_scale=lengths), KernelRidge(kernel=RBF(lengths)):
        save(model.fit(frame, y), tmp_path / "model.npz")
        assert_close(load(tmp_path / "model.npz").fit(frame, y).predict(frame), expected, y)
    with pytest.raises(ValueError, match="by name"):
        KernelRidge(kernel="rbf", length_scale=lengths).fit(frame.rename(columns={"a": "z"}), y)


def test_a_map_keeps_the_digits_of_timestamps():
    X, kernel = table(20)[:, :2].round(3), Mapped(RBF(), [[1 / 3, 0.7], [0.1, -1 / 7]])
    X = np.round(X * 1024) / 1024
    assert_allclose(kernel(X + 1.7e9), matrix(kernel, X, X), atol=1e-14)


@pytest.mark.parametrize("kernel", [Tanimoto() + RBF(3.0), Linear(columns=[3, 70]) * Periodic()])
def test_sparse_rows(kernel):
    X = sparse.random_array((40, 90), density=0.1, random_state=0) + sparse.eye_array(40, 90)
    y, full = np.arange(40.0), X.toarray()
    c, _ = reference.fit(matrix(kernel, full, full), y, 1.0)
    predicted = KernelRidge(kernel=kernel).fit(X, y).predict(X)
    assert_close(predicted, matrix(kernel, full, full) @ c, y)


def test_terms_of_different_widths_share_their_distance():
    settled = settle_kernel(table(3), None, RBF(1.0) + Matern(2.0) * RBF(3.0))
    assert len(settled._program.metrics) == 1


def test_noise_adds_to_alpha_and_has_a_gradient():
    X, y, Z = problem()
    kernel, weights = 2 * (RBF() + WhiteNoise(0.1)) + WhiteNoise(0.05), some_weights(60)
    model = KernelRidge(0.3, kernel=kernel).fit(X, y, weights)
    assert_close(
        model.predict(Z), KernelRidge(0.55, kernel=2 * RBF()).fit(X, y, weights).predict(Z), y
    )
    assert_allclose(settle_kernel(X, None, kernel).noise_derivatives(), [0.2, 0, 0.2, 0.05])


@pytest.mark.parametrize(
    ("kernel", "columns", "translates"),
    [
        (2 * foreign.RBF([1, 2]) + foreign.WhiteKernel(0.01), 2, True),
        (3 * (foreign.Matern(0.5, nu=2.5) + foreign.WhiteKernel(0.02)), 2, True),
        (foreign.ExpSineSquared(1.3, 0.8) * foreign.RationalQuadratic(2, 0.5), 1, True),
        (
            foreign.DotProduct(0.5) ** 2 + foreign.RBF() ** 2 + foreign.DotProduct(0, "fixed"),
            2,
            True,
        ),
        (foreign.Matern(nu=1.0) + foreign.WhiteKernel(0.1), 2, False),
        (foreign.ExpSineSquared(1.0, 30.0) + foreign.WhiteKernel(0.1), 2, False),
    ],
)
def test_scikit_learns_kernels(kernel, columns, translates):
    X, y, Z = problem(40, columns)
    peer = GaussianProcessRegressor(kernel, alpha=1e-3, optimizer=None).fit(X, y)
    assert_close(KernelRidge(1e-3, kernel=kernel).fit(X, y).predict(Z), peer.predict(Z), y, 1e-8)
    assert_allclose(kernel_matrix(X, kernel=kernel), kernel(X), rtol=1e-12)
    assert (settle_kernel(X, None, kernel).function is None) == translates


def test_a_translation_keeps_its_bounds_and_can_be_saved(tmp_path):
    X, y, Z = problem()
    kernel = foreign.ConstantKernel(2.0, "fixed") * foreign.RBF(1.0, (0.5, 3))
    model = KernelRidge(kernel=kernel).fit(X, y)
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert_allclose(loaded.kernel.bounds, kernel.bounds)
    assert_array_equal(loaded.predict(Z), model.predict(Z))
