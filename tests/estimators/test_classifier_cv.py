"""KernelRidgeClassifierCV's probabilities against those that made the labels."""

import pickle

import dask.array
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.calibration import CalibrationDisplay
from sklearn.datasets import load_wine
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay, log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernridge import KernelRidgeClassifier, KernelRidgeClassifierCV, kernel_matrix, load, save
from kernridge._intervals.probabilities import Link


def drawn(rows, classes=3, seed=0):
    """X, labels, and the probabilities that they were drawn with."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 2))
    logits = 2 * np.column_stack([np.sin(2 * X[:, 0]), X[:, 1], -X[:, 1]])[:, :classes]
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), softmax(logits, axis=1)


def quick(**arguments):
    return KernelRidgeClassifierCV(**{"kernel": "rbf", "gammas": [0.1, 1]} | arguments)


@pytest.mark.filterwarnings("default")
@parametrize_with_checks([quick(alphas=[0.1, 1])])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_near_the_true_ones(classes):
    (X, y, _), (Z, labels, truth) = drawn(400, classes), drawn(2000, classes, seed=1)
    model = KernelRidgeClassifierCV(effort="quick").fit(X, y)
    found = model.predict_proba(Z)
    assert np.abs(found - truth).mean() < 0.06
    assert_allclose(found.sum(axis=1), 1)
    assert_array_equal(model.predict(Z), found.argmax(axis=1))
    assert model.best_score_ == pytest.approx(model.score(Z, labels), abs=0.06)


def test_labels_that_are_noise_give_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1060, 8)), rng.integers(2, size=60)
    found = KernelRidgeClassifierCV().fit(X[:60], y).predict_proba(X[60:])
    assert -np.log(found).mean() < 1.1 * np.log(2)


def test_classes_that_are_well_apart_are_not_overfitted():
    X, y = load_wine(return_X_y=True)
    X, Z, y, labels = train_test_split(X, y, train_size=0.6, stratify=y, random_state=0)
    found = KernelRidgeClassifierCV().fit(X, y).predict_proba(Z)
    plain = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y).predict_proba(Z)
    assert log_loss(labels, found) < 1.5 * log_loss(labels, plain)


def test_a_link_recovers_a_logistic_curve():
    rng = np.random.default_rng(0)
    scores = rng.uniform(-1.5, 1.5, (5000, 1))
    truth = expit(4 * scores - 0.5)
    link = Link.fit(scores, np.where(rng.random((5000, 1)) < truth, 1.0, -1.0), np.ones(5000))
    assert_allclose(softmax(link.logits(scores), axis=1)[:, 1:], truth, atol=0.03)


def test_a_raw_table_with_a_class_of_one_row(tmp_path):
    X, y, _ = drawn(80, 2)
    soil = np.where(X[:, 1] > 0, "clay", "sand")
    frame = pd.DataFrame({"depth": X[:, 0], "soil": soil, "day": pd.date_range("2020", periods=80)})
    frame.loc[::9, "depth"] = np.nan
    model = KernelRidgeClassifierCV().fit(frame, [*np.where(y[:-1], "ash", "oak"), "elm"])
    found = model.predict_proba(frame.assign(soil=[*soil[1:], "loam"]))
    assert list(model.classes_) == ["ash", "elm", "oak"]
    assert 0.002 < found[:, 1].mean() < 0.05
    save(model, tmp_path / "model.npz")
    for copy in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert vars(copy).keys() == vars(model).keys()
        assert_array_equal(copy.predict_proba(frame), model.predict_proba(frame))
        assert_array_equal(copy.predict(frame), model.predict(frame))


@pytest.mark.parametrize("seed", range(3))
def test_classes_of_one_row_do_not_steer_the_search(seed):
    (X, y, _), new = drawn(150, 3, seed), drawn(500, 3, 9)[0]
    plain, rare = (
        KernelRidgeClassifierCV(kernel="rbf").fit(X, labels).regressor_.predict(new)[:, :3]
        for labels in (y, np.append(y[:-8], 3 + np.arange(8)))
    )
    # Long lengths trade against alpha, so the scores are compared. Eight changed labels move them
    # by a tenth. If each class had an equal say, they would move by 0.15 to 0.5.
    assert np.std(rare - plain) < 0.13 * plain.std()


def test_a_tight_class_is_not_held_out_as_twins_but_copies_are():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 20
    X = rng.normal(size=(20, 3))[y] + 1e-3 * rng.normal(size=(120, 3))
    model = quick(gammas=[1, 10]).fit(X, y)
    assert model.best_score_ == 1
    assert model.predict_proba(X).max(axis=1).min() > 0.9
    X, y = rng.normal(size=(60, 3)), rng.integers(2, size=60)
    assert quick(gammas=[1, 10]).fit(np.tile(X, (2, 1)), np.tile(y, 2)).best_score_ < 0.7


def test_several_labels_for_each_row():
    X, _, _ = drawn(100)
    model = quick().fit(X, X > 0)
    found = model.predict_proba(X)
    assert_array_equal(model.predict(X), found > 0.5)
    assert model.score(X, X > 0) > 0.9
    assert_allclose(model.predict_proba(dask.array.from_array(X, 30)).compute(), found)


def test_balanced_weights_move_the_probabilities_and_their_unit_does_not():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 2)), np.arange(100) < 10
    assert quick().fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(0.1, abs=0.03)
    balanced = quick(class_weight="balanced").fit(X, y).predict_proba(X)
    assert balanced[:, 1].mean() > 0.3
    y = X[:, 0] > 0
    assert_allclose(*(quick().fit(X, y, w).predict_proba(X) for w in (1, 1e6)), atol=1e-3)


@pytest.mark.parametrize(("cv", "grouped"), [(3, False), (GroupKFold(3), True), (None, True)])
def test_splits_and_groups_of_sorted_labels(cv, grouped):
    X, y, truth = drawn(120)
    order = np.argsort(y)
    model = quick(cv=cv).fit(X[order], y[order], groups=np.arange(120) % 10 if grouped else None)
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.12


def test_a_precomputed_kernel_gives_the_same_probabilities():
    X, y, _ = drawn(60)
    K = kernel_matrix(X, kernel="rbf", gamma=0.5)
    by_matrix = KernelRidgeClassifierCV([0.1, 1], kernel="precomputed").fit(K, y)
    by_name = quick(alphas=[0.1, 1], gammas=0.5).fit(X, y)
    assert by_matrix.alpha_ == by_name.alpha_
    assert_allclose(by_matrix.predict_proba(K), by_name.predict_proba(X), atol=0.05)


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="only one class, 'oak'"):
        quick().fit(np.eye(3), ["oak"] * 3)


@pytest.mark.parametrize("model", [KernelRidgeClassifier(), quick()])
def test_scikit_learns_displays(model):
    X, y, _ = drawn(60, 2)
    model.fit(X, y)
    axes = Figure().subplots(4)
    area = RocCurveDisplay.from_estimator(model, X, y, ax=axes[0]).roc_auc
    assert area == pytest.approx(roc_auc_score(y, model.decision_function(X)))
    counts = ConfusionMatrixDisplay.from_estimator(model, X, y, ax=axes[1]).confusion_matrix
    assert counts.trace() / 60 == model.score(X, y)
    boundary = DecisionBoundaryDisplay.from_estimator(model, X, grid_resolution=5, ax=axes[2])
    assert boundary.response.shape == (5, 5)
    if hasattr(model, "predict_proba"):
        shown = CalibrationDisplay.from_estimator(model, X, y, ax=axes[3]).y_prob
        assert_allclose(shown, model.predict_proba(X)[:, 1])
