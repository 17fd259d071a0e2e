"""Any table becomes the same matrix, whichever library, unit or time zone holds it."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from kernridge import KernelRidge
from kernridge._data.columns import ANY_USE, Column, Columns
from kernridge._data.validation import training_data
from kernridge._files.fields import Reading
from kernridge._files.records import COLUMNS
from kernridge._files.values import Encoder

NAN = np.nan
NOON = dt.datetime(2024, 3, 1, 12, 0, 0, 250_000)
CELLS = {
    "size": [1.5, None, -2.0, 4.0],
    "rooms": [3, 1, None, 2],
    "sold": [True, False, None, True],
    "zip": ["10001", "02134", None, "10001"],
    "when": [NOON, None, dt.datetime(1969, 12, 31), dt.datetime(1970, 1, 2)],
    "day": [dt.date(1970, 1, 3), dt.date(1970, 1, 1), None, dt.date(1971, 1, 1)],
    "wait": [dt.timedelta(minutes=1), None, dt.timedelta(milliseconds=-1500), dt.timedelta(1)],
}
KINDS = ["number"] * 3 + ["category", "date", "date", "duration"]
ENCODED = np.array(
    [
        [1.5, 3, 1, 1, 1709294400.25, 172800, 60],
        [NAN, 1, 0, 0, NAN, 0, NAN],
        [-2, NAN, NAN, NAN, -86400, NAN, -1.5],
        [4, 2, 1, 1, 86400, 365 * 86400, 86400],
    ]
)
FRAME = pd.DataFrame(CELLS)
ROWS = [list(row) for row in zip(*CELLS.values(), strict=True)]
ARROW = pa.table(CELLS)
POLARS = pl.DataFrame(CELLS)
TABLES = {
    "pandas": FRAME,
    "objects": pd.DataFrame(CELLS, dtype=object),
    "nullable": FRAME.convert_dtypes(),
    "arrow in pandas": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "unused levels": FRAME.assign(zip=pd.Categorical(CELLS["zip"], ["9", "10001", "02134"])),
    "nanoseconds": FRAME.astype({"when": "M8[ns]", "wait": "m8[ns]"}),
    "milliseconds": FRAME.astype({"when": "M8[ms]", "wait": "m8[ms]"}),
    "zone": FRAME.assign(when=FRAME.when.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "zoned objects": FRAME.assign(
        when=FRAME.when.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").astype(object)
    ),
    "periods": FRAME.assign(day=pd.to_datetime(FRAME.day).dt.to_period("D")),
    "decimals": FRAME.assign(size=[Decimal("1.5"), None, Decimal(-2), Decimal(4)]),
    "sparse column": FRAME.assign(size=pd.arrays.SparseArray(FRAME["size"])),
    "repeated labels": FRAME.set_axis(["a"] * 7, axis=1),
    "polars": POLARS,
    "lazy polars": POLARS.lazy(),
    "polars types": POLARS.with_columns(
        pl.col("zip").cast(pl.Categorical),
        pl.col("size").cast(pl.Decimal(9, 2)),
        pl.col("when").dt.replace_time_zone("UTC").dt.convert_time_zone("America/Lima"),
    ),
    "polars enum": POLARS.with_columns(pl.col("zip").cast(pl.Enum(["10001", "02134"]))),
    "arrow": ARROW,
    "arrow chunks": pa.concat_tables([ARROW[:1], ARROW[1:]]),
    "arrow dictionary": ARROW.set_column(3, "zip", ARROW["zip"].dictionary_encode()),
    "arrow zone": ARROW.set_column(4, "when", ARROW["when"].cast(pa.timestamp("ms", "Asia/Tokyo"))),
    "arrow batch": ARROW.to_batches()[0],
    "lists": ROWS,
    "array": np.array(ROWS, object),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_holder_gives_the_same_encoding(table):
    columns, matrix = Columns.read(table)
    assert [column.kind for column in columns.items] == KINDS
    assert columns.items[3].levels == ("02134", "10001")
    assert matrix.flags.c_contiguous
    assert_array_equal(matrix, ENCODED, strict=True)
    like = TABLES["zone" if columns.items[4].zoned else "pandas"]
    assert_array_equal(Columns.read(like)[0].encode(table), ENCODED)


@pytest.mark.parametrize(
    ("table", "kind", "expected"),
    [
        (np.array([["b"], ["a"]]), "category", [1, 0]),
        (np.array([[b"b"], [b"a"]]), "category", [1, 0]),
        (np.array([["1970-02"], ["NaT"]], "M8[M]"), "date", [31 * 86400, NAN]),
        (np.array([[2], [3]], "m8[h]"), "duration", [7200, 10800]),
        ([[dt.time(1, 30)], [None]], "duration", [5400, NAN]),
        (np.ma.masked_equal([[1], [2]], 2), "number", [1, NAN]),
        (np.ma.masked_equal([["a"], ["b"]], "a"), "category", [NAN, 0]),
        ([["a"], [NAN]], "category", [0, NAN]),
        (pd.DataFrame({0: pd.cut([5, 1], [0, 2, 9])}), "category", [1, 0]),
        (pd.DataFrame({0: pd.Categorical([2**60 + 1, 2**60])}), "category", [1, 0]),
    ],
)
def test_single_columns(table, kind, expected):
    columns, matrix = Columns.read(table)
    assert (columns.items[0].name, columns.items[0].kind) == (None, kind)
    assert_array_equal(matrix[:, 0], expected)


def test_a_list_keeps_its_numbers_beside_text():
    columns, matrix = Columns.read([[1.5, "a"], [2.5, "b"]])
    assert columns.items == (Column(None, "number"), Column(None, "category", ("a", "b")))
    assert_array_equal(matrix, [[1.5, 0], [2.5, 1]])


def test_unseen_levels_are_told_apart():
    columns = Columns.read([["b"], ["d"]])[0]
    assert_array_equal(columns.encode([["z"], ["d"], ["a"], ["z"]])[:, 0], [3, 1, 2, 3])


def test_levels_that_are_numbers_match_any_numbers():
    columns = Columns.read(pd.DataFrame({"a": pd.Categorical([7, 1])}))[0]
    assert_array_equal(columns.encode(np.array([[1.0], [7], [NAN], [3]]))[:, 0], [0, 1, NAN, 2])


def test_missing_columns_have_any_kind_and_unused_ones_are_not_read():
    columns = Columns.read(FRAME)[0]
    assert np.isnan(
        columns.encode(FRAME.assign(zip=NAN, when=None, size=pd.NaT))[:, [0, 3, 4]]
    ).all()
    used = np.arange(7) > 1
    spoiled = FRAME.assign(size=np.inf, rooms=[{}, 1, "a", None])
    assert_array_equal(columns.encode(spoiled, used), np.where(used, ENCODED, 0))
    plain = np.array([[np.inf, 1.0]])
    assert_array_equal(Columns.read(np.eye(2))[0].encode(plain, used[1:3]), [[0, 1]])
    assert plain[0, 0] == np.inf


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": np.inf, "rooms": -np.inf}, "infinity, in X's columns 'size' and 'rooms'"),
        ({"zip": 2134}, "column 'zip': fit saw text, and these are categories that are numbers"),
        ({"size": "a", "when": 1.0}, "columns 'size' and 'when': fit saw numbers"),
        ({"wait": NOON}, "fit saw durations, and these are dates"),
        ({"size": [1.0, "n/a", 2.0, 3.0]}, "mixed in X's column 'size', such as 'n/a' and 1.0"),
    ],
)
def test_bad_columns_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        Columns.read(FRAME)[0].encode(FRAME.assign(**changes))


def test_decoding_is_undone_by_encoding():
    columns, matrix = Columns.read(FRAME.assign(rooms=pd.Categorical(CELLS["rooms"])))
    matrix[:2, [1, 3]] = [[4, 2], [3, 3]]
    assert_array_equal(columns.encode(columns.decode(matrix)), matrix)


def test_sparse_rows_stay_sparse():
    columns, matrix = Columns.read(sparse.coo_array(np.eye(3, dtype=int)))
    assert columns.all_numbers
    assert_array_equal(matrix.toarray(), np.eye(3), strict=True)


def test_the_file_record_keeps_the_columns():
    columns = Columns.read(FRAME.assign(rooms=pd.Categorical([1, 2.5, 1, "many"])))[0]
    stored = COLUMNS.write(columns, Encoder())
    assert COLUMNS.read(stored, Reading(None), "columns") == columns
    stored["items"][3]["levels"]["tuple"].append("10001")
    with pytest.raises(ValueError, match="levels"):
        COLUMNS.read(stored, Reading(None), "columns")


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pl.Series, pa.array])
def test_raw_training_data_names_the_rows_without_a_target(hold):
    data = training_data(KernelRidge(), ARROW, hold([1.0, 2, 3, 4]), None, uses=ANY_USE)
    assert [column.name for column in data.columns.items] == list(CELLS)
    assert_array_equal(data.X, ENCODED)
    with pytest.raises(ValueError, match="y has missing values, in rows 1 and 3"):
        training_data(KernelRidge(), ARROW, hold([1.0, None, 3, None]), None, uses=ANY_USE)
