"""Estimators that take only numbers keep names from any library, and explain what they refuse."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import kernridge as kr
from support import problem

X, y, _ = problem(30)
CELLS = dict(zip("abc", X.T, strict=True))
SWAPPED = {name: CELLS[name] for name in "cba"}
FRAME = pd.DataFrame(CELLS)
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]


@pytest.mark.parametrize("hold", LIBRARIES)
@pytest.mark.parametrize(
    "model",
    [
        kr.KernelRidge(kernel="rbf"),
        kr.KernelRidgeCV(1.0, kernel="rbf", gammas=1.0),
        kr.NystroemRidge(0.1, n_centers=8, length_scale=1.0, random_state=0),
        kr.RandomFeatureRidge(0.1, length_scale=1.0, random_state=0),
        kr.KernelPCA(2),
        kr.SVR(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_names_are_kept_and_enforced(model, hold):
    named, plain = clone(model).fit(hold(CELLS), y), clone(model).fit(X, y)
    method = "predict" if hasattr(model, "predict") else "transform"
    assert list(named.feature_names_in_) == ["a", "b", "c"]
    assert_array_equal(getattr(named, method)(hold(CELLS)), getattr(plain, method)(X))
    if isinstance(model, kr.KernelRidgeCV | kr.NystroemRidge | kr.RandomFeatureRidge):
        assert_array_equal(named.predict(hold(SWAPPED)), plain.predict(X))
    else:
        with pytest.raises(ValueError, match="same order"):
            getattr(named, method)(hold(SWAPPED))


@pytest.mark.parametrize("hold", LIBRARIES)
def test_kernel_matrix_enforces_names(hold):
    assert_array_equal(kr.kernel_matrix(FRAME, hold(CELLS)), kr.kernel_matrix(X, X))
    with pytest.raises(ValueError, match="same order"):
        kr.kernel_matrix(FRAME, hold(SWAPPED))


@pytest.mark.parametrize("hold", LIBRARIES)
def test_digits_as_text_are_not_numbers(hold):
    with pytest.raises(ValueError, match="column 'zip' holds text, such as '02134'"):
        kr.KernelRidge().fit(hold(CELLS | {"zip": ["02134", "10001"] * 15}), y)


def test_a_categorical_type_holds_numbers_or_codes():
    counts = np.arange(30) % 3
    expected = kr.KernelRidge().fit(FRAME.assign(c=counts), y).dual_coef_
    assert_array_equal(
        kr.KernelRidge().fit(FRAME.assign(c=pd.Categorical(counts)), y).dual_coef_, expected
    )
    with pytest.raises(ValueError, match="column 'c' holds text"):
        kr.KernelRidge().fit(FRAME.assign(c=pd.Categorical(counts.astype(str))), y)


@pytest.mark.parametrize("hold", LIBRARIES)
def test_every_bad_column_is_named(hold):
    days = np.arange(30).astype("M8[D]").astype("M8[ms]")
    with pytest.raises(ValueError, match=r"'p' and 'q' hold text.*'t' holds datetime"):
        kr.KernelRidge().fit(hold(CELLS | {"p": ["x"] * 30, "t": days, "q": ["x"] * 30}), y)
    bad = {"a": np.full(30, np.nan), "b": np.full(30, np.inf), "c": [None] + [1] * 29}
    with pytest.raises(ValueError, match=r"'a' and 'c' have missing.*infinity, in X's column 'b'"):
        kr.KernelRidge().fit(hold(bad), y)


DATES = pd.Series(pd.to_datetime([0, 60, 86400], unit="s"))


@pytest.mark.parametrize(
    "t",
    [
        DATES,
        DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        DATES.to_numpy(),
        DATES.astype(object),
        DATES - DATES[0],
        (DATES - DATES[0]).to_numpy(),
    ],
)
def test_the_suggested_conversion_of_times_works(t):
    with pytest.raises(ValueError, match="Convert them") as caught:
        kr.KernelRidge().fit(pd.DataFrame({"t": t}), [1, 2, 3])
    cure = re.search(r"predict: (.*)\.$", str(caught.value))[1]
    assert_array_equal(eval(cure, {"pd": pd, "t": t}), [0, 60, 86400])


@pytest.mark.parametrize("hold", [np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize(
    "model", [kr.KernelRidge, kr.NystroemRidge, kr.RandomFeatureRidge, kr.KernelRidgeClassifier]
)
def test_every_row_without_a_target_is_named(model, hold):
    with pytest.raises(ValueError, match=r"rows? 3\b.* 17\b"):
        model().fit(X, hold(np.where(np.isin(np.arange(30), [3, 17]), np.nan, y > 0.5)))
