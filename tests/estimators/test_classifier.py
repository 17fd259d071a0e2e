"""KernelRidgeClassifier against the reference and RidgeClassifier."""

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import reference
from kernridge import KernelRidgeClassifier, load, save
from kernridge.kernels import RBF, Categorical
from support import problem, some_weights

X, y, Z = problem(90, targets=3)
NAMES = np.array(["oak", "007", "ash"])
LABELS = {
    "two": NAMES[(y[:, 0] > 0.5) * 1],
    "three": np.digitize(y[:, 1], np.quantile(y[:, 1], [0.2, 0.6])) * 5,
    "several": (y > 0.5) * 1,
}


@pytest.mark.filterwarnings("default")
@parametrize_with_checks([KernelRidgeClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_linear_kernel_is_ridge_classifier(kind, class_weight):
    ours, theirs = (
        model.fit(X, LABELS[kind], some_weights(90))
        for model in (
            KernelRidgeClassifier(kernel="linear", class_weight=class_weight),
            RidgeClassifier(class_weight=class_weight),
        )
    )
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_allclose(ours.decision_function(Z), theirs.decision_function(Z), atol=1e-10)
    assert_array_equal(ours.predict(Z), theirs.predict(Z))
    assert_allclose(ours.coef_, np.atleast_2d(theirs.coef_), atol=1e-10)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "gamma"), [({}, 1 / (3 * X.var())), ({"length_scale": 2}, 1 / 8)]
)
def test_the_default_is_rbf_with_svcs_width(arguments, gamma):
    indicators = 2.0 * (LABELS["three"][:, None] == [0, 5, 10]) - 1
    bordered = np.block(
        [[reference.kernel(X, X, "rbf", gamma) + np.eye(90), np.ones((90, 1))], [np.ones(90), 0]]
    )
    solved = np.linalg.solve(bordered, np.vstack([indicators, np.zeros(3)]))
    expected = reference.kernel(Z, X, "rbf", gamma) @ solved[:-1] + solved[-1]
    model = KernelRidgeClassifier(**arguments).fit(X, LABELS["three"])
    assert_allclose(model.decision_function(Z), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        ("two", list),
        ("two", lambda y: pd.Series(y, dtype="category")),
        ("two", lambda y: pd.Series(y, dtype="string")),
        ("two", pl.Series),
        ("two", pa.array),
        ("three", lambda y: pd.Series(y, dtype="Int64")),
        ("three", lambda y: y.astype(object)),
        ("three", lambda y: y.astype(float)),
        ("three", dask.array.from_array),
        ("several", sparse.csr_array),
        ("several", lambda y: pd.DataFrame(y, dtype="boolean")),
    ],
)
def test_labels_as_people_hold_them(kind, form, tmp_path):
    clean, model = (KernelRidgeClassifier().fit(X, y) for y in (LABELS[kind], form(LABELS[kind])))
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(Z), clean.predict(Z))
    assert_array_equal(loaded.decision_function(Z), clean.decision_function(Z))
    assert loaded.predict(Z).dtype == model.predict(Z).dtype
    assert model.score(X, form(LABELS[kind]), 2) == np.mean(
        (clean.predict(X) == LABELS[kind]).reshape(90, -1).all(axis=1)
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", None, "b"], "None in row 1"),
        (pd.Series(["a", "b", None], dtype="category"), "nan in row 2"),
        (np.ma.masked_equal([1, 2, 9], 9), "None in row 2"),
        (np.array([1, "NaT", 2], "m8[D]"), "row 1"),
        ([1, np.nan, 2], "in row 1"),
        (pd.Series(["a", 1, "b"]), "mixes text and numbers"),
        ([0.5, 1.2, 3.3], "continuous"),
        ([[0, 2], [1, 3], [2, 2]], "MultiOutputClassifier"),
    ],
)
def test_unusable_labels_leave_the_model_as_it_was(labels, message):
    model = KernelRidgeClassifier().fit(X, LABELS["two"])
    before = model.predict(Z)
    with pytest.raises(ValueError, match=message):
        model.fit(X[:3], labels)
    assert_array_equal(model.predict(Z), before)


@pytest.mark.parametrize("dtype", ["M8[D]", "m8[s]", *["T"] * (np.__version__ >= "2")])
def test_dates_and_numpys_text_are_labels(dtype, tmp_path):
    labels = LABELS["three"].astype(dtype)
    save(KernelRidgeClassifier(1e-9, gamma=50).fit(X, labels), tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").predict(X).tolist() == labels.tolist()


def test_class_weights_go_by_label_and_a_class_may_have_one_row():
    labels = np.append(LABELS["two"][:-1], "elm")
    weighted = KernelRidgeClassifier(class_weight={"elm": 50}).fit(X, labels)
    by_row = KernelRidgeClassifier().fit(X, labels, np.where(labels == "elm", 50, 1))
    assert_array_equal(weighted.decision_function(Z), by_row.decision_function(Z))
    assert weighted.predict(X[-1:]) == ["elm"]
    with pytest.raises(ValueError, match="class_weight must be finite"):
        weighted.set_params(class_weight={"elm": -1}).fit(X, labels)


def test_a_kernel_object_on_a_frame_with_text():
    frame = pd.DataFrame({"depth": X[:, 0], "soil": NAMES[np.arange(90) % 3]})
    labels = (frame.soil == "ash") ^ (frame.depth > 1)
    kernel = RBF(0.3, columns=["depth"]) * Categorical(columns=["soil"])
    model = KernelRidgeClassifier(0.01, kernel=kernel).fit(frame, labels)
    assert model.score(frame, labels) > 0.95
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["soil", "depth"]])


@pytest.mark.parametrize("kind", LABELS)
def test_dask_rows_are_classified_lazily(kind):
    frame = pd.DataFrame(X, columns=list("abc"))
    for rows, lazy in (
        (X, dask.array.from_array(X, (40, 3))),
        (frame, dask.dataframe.from_pandas(frame, 2)),
    ):
        model = KernelRidgeClassifier().fit(rows, LABELS[kind])
        assert_array_equal(model.predict(lazy).compute(), model.predict(rows))
        assert_allclose(model.decision_function(lazy).compute(), model.decision_function(rows))
