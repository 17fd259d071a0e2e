"""A fitted model shares nothing that others can change, and its file always loads."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kernridge import (
    KernelRidge,
    KernelRidgeClassifier,
    KernelRidgeCV,
    NystroemRidge,
    RandomFeatureRidge,
    load,
    save,
)
from kernridge.exceptions import ModelFileError
from kernridge.kernels import RBF, Linear

X = np.random.default_rng(0).normal(size=(40, 3))
y = np.sin(X[:, 0]) + 0.1 * np.random.default_rng(1).normal(size=40)


@pytest.mark.parametrize("estimator", [KernelRidgeCV, NystroemRidge, RandomFeatureRidge])
def test_kernel_is_a_copy(estimator):
    model = estimator(kernel=RBF(1.0)).fit(X, y)
    before = model.kernel_.length_scale
    KernelRidge(kernel=model.kernel_).set_params(kernel__length_scale=0.05)
    assert model.kernel_.length_scale == before


def test_the_best_estimator_may_go_its_own_way(tmp_path):
    table = X.copy()
    model = KernelRidgeCV(kernel=RBF(1.0)).fit(table, y)
    before, table[:] = model.predict(X), 0
    model.best_estimator_.partial_fit(X + 1, y)
    save(model, tmp_path / "m.npz")
    loaded = load(tmp_path / "m.npz")
    assert_array_equal(loaded.predict(X), before)
    assert_array_equal(loaded.best_estimator_.predict(X), model.best_estimator_.predict(X))


def test_what_would_not_load_is_not_saved(tmp_path):
    model = KernelRidgeClassifier().fit(X, y > 0)
    model.regressor_.fit(X[:, :2], y)
    with pytest.raises(ValueError, match="would not load"):
        save(model, tmp_path / "m.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("index", [99, -1, 0.5])
def test_a_file_cannot_name_a_feature_that_it_lacks(index, tmp_path):
    model = RandomFeatureRidge(n_components=8, kernel=RBF() + Linear()).fit(X, y)
    save(model, path := tmp_path / "m.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["header"].tobytes())
    waves = header["model"]["state"]["fitted"]["kernel"]["expression"]["kernel"][1]["dict"]
    waves["linear"][0] = index
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(ModelFileError, match="feature that it lacks"):
        load(path)


def test_a_warm_start_on_other_columns_searches_afresh():
    warm = KernelRidgeCV(kernel="rbf", effort="quick", warm_start=True).fit(X, y)
    cold = KernelRidgeCV(kernel="rbf", effort="quick").fit(X[:, :2], y)
    assert_array_equal(warm.fit(X[:, :2], y).predict(X[:, :2]), cold.predict(X[:, :2]))


def test_the_summary_says_why_a_column_was_left_out():
    ids = [f"row {i}" for i in range(40)]
    table = pd.DataFrame({"x": X[:, 0], "unit": 1.0, "id": ids, "empty": np.nan})
    summary = KernelRidgeCV(effort="quick").fit(table, y).summary()
    for line in "unit (one value", "id (a different label in every row", "empty (no values":
        assert f"Left out: {line}" in summary
    assert "Left out: unit" in KernelRidgeCV(effort="quick").fit(table[["x", "unit"]], y).summary()
