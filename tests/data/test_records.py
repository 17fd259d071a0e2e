"""New rows as dicts, as one row of a frame, and with their columns in any order."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernridge as kr
from kernridge.kernels import Categorical

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": rng.uniform(1, 3, 40),
        "city": rng.choice(["Davis", "Elk"], 40),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 40), "D"),
    }
)
y = FRAME["size"] + (FRAME.city == "Elk") + FRAME.sold.dt.year - 2020 + rng.normal(0, 0.1, 40)
NEW = FRAME[:3].assign(size=[2.0, np.nan, 1.5], city=["Elk", "Galt", None])
WIDER = NEW.assign(note="x")[["sold", "note", "city", "size"]]
NUMBERS = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"])


@pytest.fixture(scope="module")
def model():
    return kr.KernelRidgeCV().fit(FRAME, y)


@pytest.mark.parametrize(
    ("X", "rows"),
    [
        (WIDER, 3),
        (WIDER.rename(columns={"note": 7}), 3),
        (pl.from_pandas(WIDER), 3),
        (pa.table(WIDER), 3),
        (WIDER.to_dict("records"), 3),
        (WIDER.to_dict("list") | {"note": "x"}, 3),
        ({name: WIDER[name].to_numpy() for name in WIDER}, 3),
        (WIDER.to_dict(), 3),
        (WIDER.to_dict("series"), 3),
        (dict(zip(WIDER, pa.table(WIDER).columns, strict=True)), 3),
        (list(WIDER.itertuples()), 3),
        ([row for _, row in WIDER.iterrows()], 3),
        ({name: np.array(cell) for name, cell in WIDER.iloc[0].items()}, 1),
        (WIDER.iloc[0], 1),
        (WIDER.iloc[0].to_dict() | {"sold": str(NEW.sold[0])}, 1),
    ],
)
def test_every_form_gives_the_same_answers(model, X, rows):
    assert_array_equal(model.predict(X, return_std=True), model.predict(NEW[:rows], True))
    for method in model.predict_interval, model.predict_gradient, model.predict_terms:
        assert_array_equal(method(X), method(NEW[:rows]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (WIDER.drop(columns="city"), "X lacks the column 'city'"),
        (NEW.iloc[0].drop("size"), "X lacks the column 'size'"),
        ({"size": 1}, "lacks the columns 'city' and 'sold'"),
        ([NEW.iloc[0].to_dict(), {"size": 1, "city": "Elk"}], "row 1 lacks the column 'sold'"),
        (WIDER.rename(columns={"note": "city"}), "several columns named 'city'"),
        (NEW.to_dict("list") | {"size": [1, 2]}, "have 2 and 3 values"),
        (NEW.to_dict("series") | {"size": NEW["size"][::-1]}, "label their rows differently"),
        (NEW.iloc[0].to_dict() | {"size": "big"}, "column 'size'"),
    ],
)
def test_errors_name_the_column(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.predict(X)


@pytest.mark.parametrize("form", ["records", "list"])
def test_fitting_needs_a_frame(form):
    for fit in kr.KernelRidgeCV().fit, kr.NystroemRidge().partial_fit:
        with pytest.raises(TypeError, match=r"Pass pd.DataFrame\(X\)"):
            fit(FRAME.to_dict(form), y)


def test_a_set_is_no_column(model):
    with pytest.raises(TypeError, match="a set for 'size'"):
        model.predict(NEW.to_dict("list") | {"size": {3.0, 1.0, 2.0}})


@pytest.mark.parametrize("gap", ["", " ", np.ma.masked])
def test_a_missing_date_by_itself(model, gap):
    row = NEW.iloc[0].to_dict()
    assert model.predict(row | {"sold": gap}) == model.predict(row | {"sold": None})


def test_a_drop_in_refuses_a_further_key_in_any_row():
    model = kr.KernelRidge().fit(NUMBERS, y)
    with pytest.raises(ValueError, match="unseen at fit time:\n- c"):
        model.predict([{"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3}])


@pytest.mark.parametrize(
    "estimator",
    [
        kr.KernelRidgeCV(effort="quick"),
        kr.KernelRidgeClassifierCV(effort="quick"),
        kr.NystroemRidge(10, random_state=0),
        kr.RandomFeatureRidge(10, random_state=0),
    ],
    ids=lambda own: type(own).__name__,
)
def test_only_text_that_is_not_read_may_be_left_out(estimator):
    table = FRAME[["city", "size"]].assign(id=[f"home {k}" for k in range(40)], floors=1)
    model = estimator.fit(table, y > 3)
    new = table[:3].drop(columns="id")
    for name in "predict", "predict_proba", "predict_interval", "predict_terms", "sample_y":
        if method := getattr(model, name, None):
            forms = new, pl.from_pandas(new), pa.table(new), new.to_dict("records")
            for X in *forms, new.to_dict("list"):
                assert_array_equal(method(X), method(table[:3]))
            for column in "city", "floors":
                with pytest.raises(ValueError, match=f"lacks the column '{column}'"):
                    method(new.drop(columns=column))


def test_the_plan_follows_the_fit_and_is_not_pickled():
    model = kr.KernelRidge(kernel=Categorical(0.0, columns=["city"])).fit(FRAME[["city"]], y)
    unread = pickle.dumps(model)
    assert model.predict({"city": "Galt"}) == 0
    assert len(pickle.dumps(model)) == len(unread)
    model.partial_fit(pd.DataFrame({"city": ["Galt"]}), [4.0])
    for own in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(own.predict({"city": "Galt"}), 2)


def test_the_tuned_classifier_selects_too():
    model = kr.KernelRidgeClassifierCV(kernel="rbf", gammas=1.0).fit(NUMBERS, y > 3)
    assert_array_equal(model.predict_proba(NUMBERS[["b", "a"]]), model.predict_proba(NUMBERS))


@pytest.mark.parametrize("kind", [kr.KernelRidge, kr.SVR])
def test_a_drop_in_takes_a_row_with_just_its_columns(kind):
    model, (a, b) = kind().fit(NUMBERS, y), NUMBERS.iloc[0]
    for row in NUMBERS.iloc[0], {"b": b, "a": a}:
        assert_allclose(model.predict(row), model.predict(NUMBERS)[:1])
    with pytest.raises(ValueError, match="unseen at fit time:\n- c"):
        model.predict({"a": a, "b": b, "c": 0})
    with pytest.raises(ValueError, match="column 'b'"):
        model.predict({"a": a, "b": None})
    with pytest.raises(ValueError, match="column 'b'"):
        model.predict({"a": a, "b": "3"})
    with pytest.raises(ValueError, match="without names"):
        kind().fit(NUMBERS.to_numpy(), y).predict({"a": a, "b": b})
