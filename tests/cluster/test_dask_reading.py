"""How much of a Dask frame is read, and how often."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback

from kernridge import KernelRidge, NystroemRidge
from support import assert_close

TABLE = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (400, 20))).add_prefix("x")
FEATURES = ["x3", "x1"]


def small_model(**options):
    return NystroemRidge(0.1, n_centers=10, gamma=1.0, random_state=0, **options)


class Reads(Callback):
    """The shape of every frame that a Parquet reader returns."""

    def __init__(self):
        self.shapes = []

    def _posttask(self, key, result, *_):
        if "parquet" in str(key):
            self.shapes.append(result.shape)


@pytest.mark.parametrize("model", [small_model(), KernelRidge()])
def test_only_the_needed_columns_are_read_and_only_once(tmp_path, model):
    dd.from_pandas(TABLE, 4).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    with Reads() as reads:
        model.fit(frame[FEATURES], frame.x7, frame.x8)
    rows, columns = zip(*reads.shapes, strict=True)
    assert sum(rows) == len(TABLE)
    assert set(columns) == {4}


def test_partitions_that_are_too_large_to_keep_are_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr("kernridge._dask.source._memory_to_keep", lambda *_: 4 * 3000)
    # With columns to leave out, Dask would join the two files into one partition.
    needed = TABLE[[*FEATURES, "x7"]]
    needed[:20].to_parquet(tmp_path / "0.parquet")
    needed[20:].to_parquet(tmp_path / "1.parquet")
    with Reads() as reads:
        frame = dd.read_parquet(tmp_path)
        model = small_model().fit(frame[FEATURES], frame.x7)
    assert sorted(rows for rows, _ in reads.shapes) == [20, 380, 380, 380]
    local = small_model().fit(TABLE[FEATURES], TABLE.x7)
    assert_close(model.predict(TABLE[FEATURES]), local.predict(TABLE[FEATURES]), TABLE.x7)


@pytest.mark.parametrize("model", [small_model(), KernelRidge()])
def test_a_float32_frame_with_a_series(model):
    frame = dd.from_pandas(TABLE.astype("float32"), 2)
    predictions = model.fit(frame[FEATURES], frame.x7).predict(frame[FEATURES])
    assert predictions.dtype == predictions.compute().dtype == np.float32


@pytest.mark.parametrize("model", [small_model(), KernelRidge()])
def test_tables_that_are_cut_differently(model):
    expected = model.fit(TABLE[FEATURES], TABLE.x7, TABLE.x8).predict(TABLE[FEATURES])
    X, y = dd.from_pandas(TABLE[FEATURES], 3), dd.from_pandas(TABLE.x7, 7)
    for weights in TABLE.x8, da.from_array(TABLE.x8.to_numpy(), 33), dask.delayed(TABLE.x8):
        assert_close(model.fit(X, y, weights).predict(TABLE[FEATURES]), expected, TABLE.x7)
