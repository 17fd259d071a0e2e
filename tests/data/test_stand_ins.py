"""The models that tune themselves predict rows with gaps where training had none."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernridge import (
    KernelRidgeClassifierCV,
    KernelRidgeCV,
    NystroemRidge,
    RandomFeatureRidge,
    load,
    save,
)
from kernridge._data.stand_ins import StandIns


def sample(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + 0.1 * rng.normal(size=rows)


def without(X, column):
    return np.where(np.arange(X.shape[1]) == column, np.nan, X)


X, y = sample(200, 0)
Z, truth = sample(400, 1)
MODELS = [
    KernelRidgeCV(effort="quick"),
    NystroemRidge(n_centers=40, random_state=0),
    RandomFeatureRidge(n_components=80, random_state=0),
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return request.param.fit(X, y)


def test_a_gap_is_averaged_over(model):
    # The mean of the missing term is 1/2, where its value at the median is 0.
    error = model.predict(without(Z, 1)) - (np.sin(2 * Z[:, 0]) + 0.5)
    assert np.sqrt(np.mean(error**2)) < 0.25


def test_a_gap_widens_the_interval_as_far_as_needed(model):
    lower, upper = model.predict_interval(without(Z, 0))
    assert np.mean((lower < truth) & (truth < upper)) > 0.9
    # The missing term has a standard deviation of 0.7, and the noise one of 0.1.
    assert 2 < np.median(upper - lower) < 4.5
    assert np.median(np.ptp(model.predict_interval(Z), axis=0)) < 1


def test_every_answer_agrees_on_a_gap(model, tmp_path):
    rows = np.vstack([without(Z[:2], 0), Z[2:4], [[np.nan, np.nan]]])
    mean, std = model.predict(rows, return_std=True)
    assert_allclose(mean, [model.predict([row])[0] for row in rows], atol=1e-8)
    assert_allclose(model.predict(rows, return_cov=True)[1].diagonal(), std**2, atol=1e-8)
    assert_allclose(model.predict_terms(rows).sum(axis=1) + model.intercept_, mean, atol=1e-8)
    gradient, spread = model.predict_gradient(rows, return_std=True)
    assert np.isfinite(gradient).all()
    assert not np.isnan(spread).any()  # it is infinite if the search chose a rough kernel
    save(model, tmp_path / "m.npz")
    assert_array_equal(load(tmp_path / "m.npz").predict(rows), mean)


def test_stand_ins_come_from_like_rows_that_have_weight():
    line = np.arange(200.0)
    rows = np.column_stack([line, 2 * line])
    rows[100, 1] = 1e9
    stand_ins = StandIns.among(rows, line != 100, np.ones(2, bool))
    mean, variance = stand_ins.moments(lambda X: X, np.array([[100, np.nan]]))
    assert_allclose(mean, [[100, 200]])
    assert_allclose(variance, [[0, 4 * np.delete(np.arange(33), 16).var(ddof=1)]])


def test_a_classifier_is_less_sure_of_a_row_with_a_gap():
    frame = pd.DataFrame({"x": X[:, 0], "shop": ["a", "b"] * 100})
    model = KernelRidgeClassifierCV(effort="quick").fit(frame, X[:, 0] + 0.2 * X[:, 1] > 0)
    sure, unsure = model.predict_proba(pd.DataFrame({"x": [2.0, None], "shop": "a"}))[:, 1]
    assert 0.02 < unsure < 0.98 < sure
