"""An approximate model shares nothing with its caller."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from kernridge import NystroemRidge, RandomFeatureRidge, load, save
from kernridge.kernels import RBF
from support import problem

both_models = pytest.mark.parametrize(
    "model",
    [
        NystroemRidge(n_centers=10, length_scale=1.0, random_state=0),
        RandomFeatureRidge(n_components=10, length_scale=1.0, random_state=0),
    ],
)


@both_models
@pytest.mark.parametrize("hold", [np.array, pd.DataFrame])
def test_a_batch_can_be_refilled(model, hold):
    X, y, Z = problem(60, 1)
    batch = hold(X.copy()), hold(y.copy()), (pd.Series if hold is pd.DataFrame else hold)(1 + y**2)
    expected = clone(model).partial_fit(X, np.array(batch[1]), 1 + y**2).predict_interval(Z)
    stream = clone(model).partial_fit(*batch)
    for table in batch:
        getattr(table, "iloc", table)[:] = np.array(table)[::-1]
    assert_array_equal(stream.predict_interval(Z), expected)


@both_models
def test_changing_what_went_in_or_came_out_leaves_the_model_alone(model, tmp_path):
    X, y, Z = problem(60, 2)
    kernel = RBF(np.ones(2))
    model = clone(model).set_params(kernel=kernel, length_scale=None).partial_fit(X, y)
    expected = model.predict(Z)
    NystroemRidge(kernel=model.kernel_).set_params(kernel__length_scale=0.05)
    kernel.length_scale[:] = 7
    getattr(model, "centers_", np.ones(1))[:] = 0
    save(model, tmp_path / "model.npz")
    assert_array_equal(load(tmp_path / "model.npz").predict(Z), expected)
