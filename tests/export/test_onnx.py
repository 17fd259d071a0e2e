"""The exported graph, run in onnxruntime, against `predict`."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kernridge as kr
from kernridge import families as f
from kernridge import kernels as k
from reference_expressions import INDEFINITE, LEAVES, SYMMETRIC, table

X, Z = table(40), table(12, 1) * [1.2, 1.2, 1.2, 1]
y = np.exp(np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 3] / 4)

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe": X[:, 0].round(1),
        "prediction": np.where(np.arange(40) % 7, X[:, 1], np.nan),
        "city": np.array([None, "Davis", "", "Élk"], object)[X[:, 3].astype(int)],
        "zone": pd.Categorical(rng.choice([10, 25], 40)),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(X[:, 2] * 300, "D"),
    }
)
AMOUNTS = y + (FRAME.zone == 10) + X[:, 2] + rng.normal(0, 0.1, 40)
NEW = FRAME[:8].astype({"zone": float})
NEW.loc[[1, 5], "größe"] = NEW.loc[2, "zone"] = np.nan
NEW.loc[3, "city"] = NEW.loc[5, "sold"] = None
NEW.loc[6, "city"], NEW.loc[7, "zone"] = "unheard of", 11


def feed(rows):
    if isinstance(rows, np.ndarray):
        return {"X": rows}
    seconds = (rows.sold - pd.Timestamp(0)).dt.total_seconds()
    plain = rows.assign(sold=seconds, city=rows.city.fillna("?")).astype({"zone": float})
    return {name: plain[name].to_numpy() for name in plain}


@pytest.fixture
def run(tmp_path):
    def outputs(model, rows):
        kr.export_onnx(model, tmp_path / "model.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx", options)
        return session.run(None, feed(rows))

    return outputs


def assert_same(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected, rtol=0, atol=1e-10, equal_nan=False)


OTHERS = [
    k.Matern(300.0, columns=[k.Sphere(0, 1)]),
    k.Linear(columns=[k.Between(0, [0.5, 1, 2]), k.Scored(3, [1, 3], [0.3, -2])]),
    0.3 * LEAVES[0] * LEAVES[9] + 1.7 * LEAVES[6] + k.WhiteNoise(0.1),
    *("rbf", "laplacian", "matern12", "linear", "poly", "cosine"),
]


@pytest.mark.parametrize("kernel", [*LEAVES, *INDEFINITE, *OTHERS], ids=lambda own: str(own)[:20])
def test_every_kernel(run, kernel):
    model = kr.KernelRidge(0.3, kernel=kernel, fit_intercept=True).fit(X, np.c_[y, X[:, 2]])
    rows = np.vstack([Z, X[:2], np.zeros(4)])
    assert_same(run(model, rows)[0], model.predict(rows))


@pytest.mark.parametrize(
    "family",
    [
        *("poisson", "negative_binomial", "gamma", "student_t", "lognormal"),
        f.BoxCox(0.6, sigma=1.5, unit=2.0),
        f.BoxCox(1e-9, sigma=0.3),
        f.Gaussian(nonnegative=True),
    ],
    ids=str,
)
def test_every_family_with_a_fixed_effect(run, family):
    model = kr.KernelRidge(kernel="rbf", family=family, fixed_effects=[1], fit_intercept=True)
    rows = np.vstack([Z, Z - [0, 9, 0, 0]])
    assert_same(run(model.fit(X, y), rows)[0], model.predict(rows))


@pytest.mark.parametrize(
    "model",
    [
        kr.SVR(),
        kr.SVR(epsilon=100),
        kr.NystroemRidge(0.1, n_centers=9, length_scale=1.0, random_state=0),
        kr.RandomFeatureRidge(0.1, n_components=20, length_scale=1.0, random_state=0),
        kr.RandomFeatureRidge(0.1, kernel=LEAVES[18] + LEAVES[13], n_components=20, random_state=0),
        kr.KernelRidge(kernel="poly", degree=2, coef0=0, fit_intercept=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_regressor(run, model):
    assert_same(run(model.fit(X, y), Z)[0], model.predict(Z))


@pytest.mark.parametrize("hold", [sparse.csr_array, np.uint8])
def test_rows_that_were_not_stored_as_floats(run, hold):
    bits = 1.0 * (np.random.default_rng(0).random((40, 300)) < 0.1)
    model = kr.KernelRidge(kernel=k.Tanimoto()).fit(hold(bits[:30]), y[:30])
    assert_same(run(model, bits)[0], model.predict(bits))


@pytest.mark.parametrize("model", [kr.KernelRidgeCV(), kr.NystroemRidge(n_centers=20)], ids=str)
def test_a_raw_table_with_gaps_and_new_levels(run, model, tmp_path):
    kr.save(model.fit(FRAME, AMOUNTS), tmp_path / "model.npz")
    assert_same(run(kr.load(tmp_path / "model.npz"), NEW)[0], model.predict(NEW))


def test_random_features_give_nan_for_a_new_level(run):
    kernel = k.Categorical(columns=["city"]) * k.RBF(columns=[k.Filled("größe", 1)])
    model = kr.RandomFeatureRidge(0.1, kernel=kernel, n_components=20, random_state=0)
    found = run(model.fit(FRAME, AMOUNTS), NEW)[0]
    assert_same(np.delete(found, 6), np.delete(model.predict(NEW), 6))
    assert np.isnan(found[6])


def test_a_row_that_predict_refuses_gets_nan(run):
    model = kr.KernelRidge(kernel=k.RBF(columns=["größe"]), fixed_effects=["city", "sold"])
    found, refused = run(model.fit(FRAME, AMOUNTS), NEW)[0], [1, 3, 5, 6]
    assert_array_equal(np.flatnonzero(np.isnan(found)), refused)
    assert_same(np.delete(found, refused), model.predict(NEW.drop(index=refused)))


@pytest.mark.parametrize(
    "labels", [y > 2, np.array([*"abc"])[X[:, 3].astype(int) - 1], 1 * (X[:, :3] > 1)]
)
def test_classifiers(run, labels):
    tuned = kr.KernelRidgeClassifierCV([0.1], kernel="rbf", gammas=0.5).fit(X, labels)
    plain = kr.KernelRidgeClassifier().fit(X, labels)
    for model, method in (tuned, tuned.predict_proba), (plain, plain.decision_function):
        values, chosen = run(model, Z)
        assert_same(values, method(Z))
        assert_array_equal(chosen, model.predict(Z))


def test_what_has_no_form_is_refused_by_name(tmp_path):
    class Root(k.Scaled):
        def values(self, x):
            return np.sqrt(x)

    line = np.linspace(0, 1, 40)[:, None]
    gaps = np.where(np.eye(40, 2), np.nan, np.c_[y, X[:, 0]])
    for model, name in (
        (kr.KernelRidge(kernel=SYMMETRIC[0]).fit(X, y), "Symmetric"),
        (kr.KernelRidge(kernel="rbf").fit(X, y, gradients=X), "slopes"),
        (kr.KernelRidgeCV(effort="quick").fit(X[:12, :1], gaps[:12]), "correlated outputs"),
    ):
        with pytest.raises(ValueError, match=name):
            kr.export_onnx(model, tmp_path / "model.onnx")
    for model, rows, name in (
        (kr.KernelRidge(kernel=lambda a, b: a @ b), X, "Python callable"),
        (kr.KernelRidge(kernel="precomputed"), X @ X.T, "precomputed"),
        (kr.KernelRidge(kernel=k.RBF(columns=[Root(0, 0.0)])), X, "derived column Root"),
        (kr.KernelRidge(1e-13, kernel="rbf"), line, "extended precision"),
    ):
        with pytest.raises(ValueError, match=name):
            kr.export_onnx(model.fit(rows, y), tmp_path / "model.onnx")
    with pytest.raises(TypeError, match="KernelPCA"):
        kr.export_onnx(kr.KernelPCA().fit(X), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("family", ["gaussian", "lognormal"])
def test_a_gap_is_filled_for_the_kernel_and_refused_for_an_effect(run, family):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = np.exp(np.sin(X[:, 0]) + X[:, 1] + 0.1 * np.cos(np.arange(60)))
    model = kr.KernelRidgeCV(family=family, fixed_effects=[1]).fit(X, y)
    new = np.array([[0.1, 0.5], [np.nan, 1.0], [0.2, np.nan]])
    found = run(model, new)[0]
    assert_same(found[:2], model.predict(new[:2]))
    assert np.isnan(found[2])
    with pytest.raises(ValueError, match=r"missing|NaN"):
        model.predict(new)
