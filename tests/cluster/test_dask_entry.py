"""The ways in which rows come from Dask: through any client, or as delayed tables."""

import contextlib

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from sklearn.base import clone

from kernridge import SVR, KernelRidge, KernelRidgeClassifier, NystroemRidge
from support import problem

X, y, Z = problem(60)
LABELS = 1 * (y > np.median(y))
some_models = pytest.mark.parametrize(
    "model",
    [
        KernelRidge(kernel="rbf"),
        KernelRidgeClassifier(),
        NystroemRidge(0.1, n_centers=10, gamma=1.0, random_state=0),
        SVR(),
    ],
    ids=lambda model: type(model).__name__,
)


@some_models
@pytest.mark.parametrize("way", ["persisted", "current", "configured"])
def test_a_client_that_is_not_the_default(cluster, model, way):
    local = clone(model).fit(X, LABELS)
    with Client(cluster, set_as_default=False) as client, contextlib.ExitStack() as stack:
        rows, labels = da.from_array(X, 20) + 0, da.from_array(LABELS, 20) + 0
        if way == "persisted":
            rows, labels = client.persist([rows, labels])
        else:
            chosen = client.as_current() if way == "current" else dask.config.set(scheduler=client)
            stack.enter_context(chosen)
        found = clone(model).fit(rows, labels)
        assert found.score(rows, labels) == pytest.approx(local.score(X, LABELS))
    assert_allclose(found.predict(Z), local.predict(Z), atol=1e-9)
    assert isinstance(found, SVR | NystroemRidge) or found.solver_.endswith("on one worker")


@some_models
def test_delayed_tables(model, any_scheduler):
    rows, labels, new = pd.DataFrame(np.float32(X)), np.float32(LABELS), np.float32(Z)
    local = clone(model).fit(rows, labels)
    for given in dask.delayed(rows), dd.from_pandas(rows, 2), rows:
        found = clone(model).fit(given, dask.delayed(labels), dask.delayed(np.ones(60)))
        assert_allclose(found.predict(dask.delayed(new)).compute(), local.predict(new), atol=1e-5)
        assert found.score(given, dask.delayed(labels)) == pytest.approx(local.score(rows, labels))


def test_delayed_tables_come_from_one_computation():
    both = dask.delayed(lambda: np.random.default_rng().normal(size=(30, 1)))()
    assert_allclose(KernelRidge(1e-9).fit(both, both[:, 0]).coef_, 1)


def test_a_delayed_column_of_a_shuffled_frame_is_refused():
    frame = dd.from_pandas(pd.DataFrame({"a": y, "key": LABELS}), 2).shuffle("key")
    with pytest.raises(ValueError, match="different orders"):
        KernelRidge().fit(frame[["a"]], dask.delayed(frame.a))
