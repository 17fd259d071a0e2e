"""A few rows are read cell by cell, and many by the column. Both must give the same."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kernridge import KernelRidgeCV
from kernridge._data.columns import Columns
from kernridge._data.records import by_name

ROWS = 40  # more than are read cell by cell
rng = np.random.default_rng(0)
NANOSECONDS = pd.Series(rng.integers(0, 10**17, ROWS).astype("m8[ns]"))
WHEN = pd.Timestamp("1969-01-01") + NANOSECONDS
TABLE = pd.DataFrame(
    {
        "float": rng.lognormal(size=ROWS),
        "single": rng.normal(size=ROWS).astype(np.float32),
        "whole": pd.array(rng.integers(0, 9, ROWS), "Int64"),
        "flag": pd.array(rng.random(ROWS) < 0.5, "boolean"),
        "text": rng.choice(["a", "b", "é", ""], ROWS),
        "declared": pd.Categorical(rng.choice(["u", "v"], ROWS)),
        "coded": pd.Categorical(rng.choice([3, 10, 2**60, 2**60 + 1], ROWS)),
        "date": WHEN,
        "zoned": WHEN.dt.floor("us").dt.tz_localize("UTC").dt.tz_convert("Asia/Kathmandu"),
        "iso": WHEN.dt.strftime("%Y-%m-%d %H:%M"),
        "duration": NANOSECONDS,
    }
)


def in_polars(table):
    return pl.from_pandas(table.drop(columns="coded", errors="ignore")).with_columns(
        pl.Series(name, [None if own != own else own for own in table[name].tolist()])
        for name in {"coded"} & set(table)
    )[list(table)]


def forms_of(table, row):
    record = {name: table[name].iloc[row] for name in table}
    one = table[row : row + 1]
    return record, [record], pd.Series(record, dtype=object), one, in_polars(one)


@pytest.fixture(scope="module")
def model():
    y = np.log(TABLE.float) + (TABLE.text == "a") + NANOSECONDS.dt.days / 500
    return KernelRidgeCV(effort="quick").fit(TABLE, y)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(list(TABLE))), st.integers(0, ROWS - 1), st.booleans())
def test_one_row_is_predicted_as_it_is_among_many(model, gaps, row, is_new):
    table = TABLE.copy()
    table.loc[row, "text"] = "new" if is_new else "b"
    table.loc[row, list(gaps)] = None
    expected = model.predict(table)[row]
    for X in forms_of(table, row):
        assert_allclose(model.predict(X), [expected], 0, 1e-9)


@pytest.mark.parametrize("name", list(TABLE))
def test_each_kind_of_column_has_the_same_bits(name):
    table = TABLE[[name]].copy()
    table.loc[1, name] = None
    columns, matrix = Columns.read(table)
    assert_array_equal(columns.encode(in_polars(table)), matrix)
    assert_array_equal(columns.encode(table[:32]), matrix[:32])
    for row in range(3):
        for X in forms_of(table, row):
            assert_array_equal(columns.encode(by_name(X, [name], set)), matrix[[row]])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("float", np.inf, "infinity, in X's column 'float'"),
        ("float", "1.5", "fit saw numbers"),
        ("float", WHEN, "fit saw numbers, and these are dates"),
        ("text", 7, "fit saw text"),
        ("coded", "3", "fit saw categories that are numbers"),
        ("date", TABLE.zoned, "these are dates with a time zone"),
        ("zoned", TABLE.iso, "these are dates without a time zone"),
        ("iso", "01/02/2020", "dates as text"),
        ("duration", 3.0, "fit saw durations"),
    ],
)
def test_one_row_is_refused_as_many_are(name, values, message):
    columns, table = Columns.read(TABLE)[0], TABLE.assign(**{name: values})
    for X in table, *forms_of(table, 0):
        with pytest.raises(ValueError, match=message):
            columns.encode(by_name(X, list(TABLE), set))


@pytest.mark.parametrize("rows", [1, ROWS])
def test_numbers_that_are_declared_to_be_categories_are_refused(rows):
    with pytest.raises(ValueError, match="fit saw numbers, and these are categories"):
        Columns.read(TABLE)[0].encode(TABLE.astype({"whole": "category"})[:rows])
