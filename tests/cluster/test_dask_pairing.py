"""A fit on Dask collections pairs the rows of X and y rightly, or refuses."""

import threading

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import wait
from numpy.testing import assert_allclose

from kernridge import SVR, KernelRidge, KernelRidgeCV, NystroemRidge
from support import WAIT_SECONDS

ROWS, FEATURES = 120, ["a", "b"]
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(ROWS, 2)), columns=FEATURES)
TABLE = TABLE.assign(y=TABLE.a, w=1.0, key=rng.permutation(ROWS), tie=rng.integers(0, 5, ROWS))
OTHER = pd.DataFrame({"key": np.arange(ROWS), "c": 0.0})
FITTED = KernelRidge(1e-9).fit(TABLE[FEATURES], TABLE.y)
REFUSAL = r"different orders.*frame = frame\.persist\(\)"


def plain():
    return dd.from_pandas(TABLE, 3)


def merged(**options):
    return plain().merge(dd.from_pandas(OTHER, 2), on="key", **options)


SHUFFLED = {
    "merge": merged,
    "merge by tasks": lambda: merged(shuffle_method="tasks"),
    "broadcast": lambda: merged(broadcast=True),
    "shuffle": lambda: plain().shuffle("tie").reset_index(drop=True),
    "set_index": lambda: plain().set_index("tie", divisions=[0, 2, 4]),
}
TOGETHER = {
    "lazy": lambda frame: (frame[FEATURES], frame.y),
    "derived": lambda frame: (frame[frame.b < 1][FEATURES] * 1, frame.query("b < 1").y + 0),
    "persisted whole": lambda frame: ((kept := frame.persist())[FEATURES], kept.y),
    "then values": lambda frame: ((kept := frame.persist())[FEATURES], kept.y.values),
    "then computed": lambda frame: ((kept := frame.persist())[FEATURES], kept.y.compute().values),
    "one array": lambda frame: ((both := frame[["a", "b", "y"]].values)[:, :2], both[:, 2]),
}
APART = {
    "persisted": lambda frame: (frame[FEATURES].persist(), frame.y.persist()),
    "X persisted": lambda frame: (frame[FEATURES].persist(), frame.y),
    "y values": lambda frame: (frame[FEATURES], frame.y.values),
    "both values": lambda frame: (frame[FEATURES].values, frame.y.values),
    "values persisted": lambda frame: (frame[FEATURES].values.persist(), frame.y.values.persist()),
    "y computed": lambda frame: (frame[FEATURES], frame.y.compute()),
    "X computed": lambda frame: (frame[FEATURES].compute(), frame.y),
    "one of each": lambda frame: (frame[FEATURES].persist(), frame.y.compute().values),
}


def assert_paired(X, y):
    """y is the first column of X, so any wrong pair shows in the coefficients."""
    for model in KernelRidge(1e-9), NystroemRidge(1e-9, kernel="linear", centers=np.eye(2)):
        assert_allclose(model.fit(X, y).coef_, [1, 0], atol=1e-6)


def assert_refused(X, y):
    for model in KernelRidge(), NystroemRidge(1.0, kernel="linear", centers=np.eye(2)):
        with pytest.raises(ValueError, match=REFUSAL):
            model.fit(X, y)


@pytest.mark.parametrize("way", TOGETHER)
def test_columns_of_one_merge_are_paired(way):
    assert_paired(*TOGETHER[way](merged()))


@pytest.mark.parametrize("way", APART)
def test_columns_that_were_merged_apart_are_refused(way):
    assert_refused(*APART[way](merged()))


@pytest.mark.parametrize("kind", list(SHUFFLED)[1:])
def test_every_kind_of_shuffle(kind):
    assert_refused(*APART["persisted"](SHUFFLED[kind]()))
    assert_refused(*APART["y values"](SHUFFLED[kind]()))


def test_the_shuffles_of_a_cluster(client):
    assert_paired(*TOGETHER["then values"](merged()))
    assert_refused(*APART["values persisted"](merged()))
    assert_refused(*APART["y values"](SHUFFLED["shuffle"]()))


def test_a_scheduler_that_hears_late_of_persisted_rows(client, monkeypatch):
    send = client._send_to_scheduler
    with monkeypatch.context() as patch:
        patch.setattr(client, "_send_to_scheduler", (held_up := []).append)
        columns = APART["values persisted"](merged())
    postman = threading.Timer(0.3, lambda: list(map(send, held_up)))
    postman.start()
    assert_refused(*columns)
    postman.join(WAIT_SECONDS)


def test_one_shuffle_that_may_have_run_twice_is_refused(client):
    both = merged()[["a", "b", "y"]].values
    X = both[:, :2].persist(optimize_graph=False)
    wait(X, WAIT_SECONDS)
    assert_refused(X, both[:, 2].persist(optimize_graph=False))


def test_columns_may_be_persisted_from_a_frame_that_still_is(client):
    kept = merged().persist()
    assert_paired(*APART["values persisted"](kept))
    assert_paired(kept[FEATURES].values.persist(), kept.y)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(TABLE, 2).to_parquet(path, write_index=False)
    return path


@pytest.mark.parametrize("way", APART)
def test_rows_that_were_never_shuffled_pair_in_any_way(tmp_path, way):
    assert_paired(*APART[way](plain()))
    # One file, since Dask cannot compute a persisted selection for which it has joined several.
    TABLE.to_parquet(tmp_path / "rows.parquet", index=False)
    assert_paired(*APART[way](dd.read_parquet(tmp_path / "rows.parquet")))


def test_a_cluster_knows_that_persisted_rows_were_never_shuffled(client, folder):
    frame = dd.read_parquet(folder).dropna().repartition(npartitions=2)
    assert_paired(*APART["values persisted"](frame))


def test_an_index_that_labels_the_rows_is_proof(folder):
    assert_paired(*APART["persisted"](merged().set_index("key")))
    assert_paired(*APART["persisted"](dd.read_parquet(folder).query("b < 1").dropna() * 1))


def test_a_function_that_reorders_rows_shows_in_the_index():
    frame = plain().map_partitions(lambda part: part.sample(frac=1))
    assert_paired(*TOGETHER["lazy"](frame))
    assert_refused(*APART["persisted"](frame))


@pytest.mark.parametrize(
    "call",
    [
        SVR(kernel="linear").fit,
        KernelRidgeCV(kernel="linear").fit,
        NystroemRidge(1.0, kernel="linear", centers=np.eye(2)).partial_fit,
        FITTED.score,
    ],
)
def test_every_method_pairs_y_and_the_weights(call):
    frame = merged()
    result = call(frame[FEATURES], frame.y, frame.w)
    assert (result if call == FITTED.score else result.score(TABLE[FEATURES], TABLE.y)) > 0.99
    with pytest.raises(ValueError, match=REFUSAL):
        call(frame[FEATURES].persist(), frame.y.persist())
    with pytest.raises(ValueError, match=REFUSAL):
        call(frame[FEATURES], frame.y, frame.w.values)


def test_groups_are_paired():
    frame, model = merged(), KernelRidgeCV(kernel="rbf", gammas=[0.5], alphas=[0.1])
    expected = model.fit(TABLE[FEATURES], TABLE.y, groups=TABLE.tie).best_score_
    assert model.fit(frame[FEATURES], frame.y, groups=frame.tie).best_score_ == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match=REFUSAL):
        model.fit(frame[FEATURES], frame.y, groups=frame.tie.values)


def test_predictions_stay_with_their_rows(any_scheduler):
    frame = merged()
    predictions = FITTED.predict(frame[FEATURES])
    assert_allclose(*dask.compute(predictions, frame.y), atol=1e-6)
    lower, upper = FITTED.predict_interval(frame[FEATURES])
    result = frame.assign(middle=(lower + upper) / 2, fit=predictions)[["y", "fit", "middle"]]
    assert np.ptp(result.compute().to_numpy(), axis=1).max() < 1e-6


def test_predictions_of_several_targets_are_a_frame():
    table = TABLE.set_index("key").sort_index()
    model = KernelRidge(kernel="rbf").fit(table[FEATURES], table[["y", "b"]])
    found = dask.compute(*model.predict(dd.from_pandas(table, 3)[FEATURES], return_std=True))
    for frame, expected in zip(found, model.predict(table[FEATURES], return_std=True), strict=True):
        pd.testing.assert_frame_equal(frame, pd.DataFrame(expected, table.index))
