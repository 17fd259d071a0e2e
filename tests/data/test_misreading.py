"""A table is read as it was meant, or refused by the name of its column."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernridge import SVR, KernelPCA, KernelRidge, KernelRidgeClassifier, NystroemRidge, load, save
from kernridge._data.columns import Columns
from kernridge.kernels import RBF, Categorical, Days, Linear, Scored

RNG = np.random.default_rng(0)
SIZES, Y = RNG.uniform(1e3, 9e4, 60), RNG.normal(size=60)
TIMES = pd.Series(pd.date_range("2020-01-01", periods=60, freq="MS"))
ESTIMATORS = [KernelRidge, SVR, KernelPCA, NystroemRidge]


def read(values):
    return Columns.read(pd.DataFrame({"a": values}))


def answers(model, X):
    return model.transform(X) if isinstance(model, KernelPCA) else model.predict(X)


@pytest.mark.parametrize("form", ["%Y-%m", "%Y-%m-%d", " %Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f"])
def test_iso_text_is_dates(form):
    columns, matrix = read([*TIMES.dt.strftime(form), "", None])
    assert columns == read(TIMES)[0]
    assert_array_equal(matrix[:, 0], [*(t.timestamp() for t in TIMES), np.nan, np.nan])
    assert_array_equal(columns.encode(TIMES.to_frame()), matrix[:60])


def test_offsets_in_text_are_applied():
    columns, matrix = read(["1970-01-01T09:00+09:00", "1970-01-01T00:01Z"])
    assert columns.items[0].zoned
    assert_array_equal(matrix[:, 0], [0, 60])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        *(([format(v, form) for v in SIZES], "numbers") for form in (".0f", ",.2f", ".2e", ".1%")),
        ([f"{v:.2f}" for v in SIZES] + ["?"], "numbers"),
        ([f"{v:.1f} km/h" for v in SIZES], "numbers"),
        ([f"${v:,.0f}" for v in SIZES], "numbers"),
        ([f"{v // 10},{v % 10}" for v in range(21)] * 9, "numbers"),
        ([*map(str, range(90, 130)), "?"] * 9, "numbers"),
        *((TIMES.dt.strftime(form), "dates") for form in ("%d.%m.%Y", "%m/%d/%y %I:%M %p")),
        *((TIMES.dt.strftime(form), "dates") for form in ("%d %b %Y", "%B %d, %Y", "%Y/%m/%d")),
        (["01/02/2020", "01/03/2020"] * 30, "dates"),
        ([f"Jan-{year}" for year in range(1990, 2020)] * 3, "dates"),
        ([*TIMES.astype(str), "?"], "dates"),
        (["2020-01-01T10:00", "2020-01-01T10:00Z"], "dates"),
        ([f"10:{minute:02}" for minute in range(60)], "times"),
    ],
)
def test_other_numbers_and_dates_in_text_are_refused(cells, kind):
    with pytest.raises(ValueError, match=rf"column 'a' holds {kind} as text, such as '.*Convert"):
        read(cells)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{v // 10},{v % 10}" for v in range(20)] * 9,
        [*map(str, range(1, 130))] * 2,
        [*map(str, range(10001, 10100)), "unknown"] * 2,
        [f"{v:05}" for v in range(60)],
        [str(98000 + v % 50) for v in range(70)],
        [*(f"250.{v}" for v in range(30)), "V45"] * 2,
        [f"order {v}" for v in range(60)],
        [f"{row}{seat}" for row in range(1, 30) for seat in "AB"] * 2,
        ["Jan", "Feb", "May"] * 2,
        ["Jan-2018", "Feb-2018", "Mar-2018"] * 9,
        ["1.2.3", "1.10.2", "0-18", "19-40"] * 2,
        pd.Categorical(TIMES.astype(str)),
    ],
)
def test_codes_stay_categories(cells):
    assert read(cells)[0].categorical.all()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_given_kernel_says_what_text_means(estimator):
    X = pd.DataFrame({"day": TIMES, "code": np.arange(60), "unread": SIZES})
    kernel = RBF(300.0, columns=[Days("day")]) * Categorical(columns=["code"])
    seed = {"random_state": 0} if estimator is NystroemRidge else {}
    found = [
        answers(estimator(kernel=kernel, **seed).fit(own, Y), own) for own in (X, X.astype(str))
    ]
    assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("hold", [lambda t: t, lambda t: t.astype(object), lambda t: t.astype(str)])
def test_a_time_zone_neither_comes_nor_goes(hold):
    zoned = TIMES.dt.tz_localize("Asia/Tokyo")
    for fitted, given in (zoned, TIMES), (TIMES, zoned):
        columns, matrix = read(fitted)
        with pytest.raises(ValueError, match=r"column 'a'.*time zone.*tz_localize"):
            columns.encode(hold(given).to_frame("a"))
        assert_array_equal(columns.encode(columns.decode(matrix)), matrix)


def test_nanoseconds_survive_decoding():
    columns, matrix = read(pd.to_timedelta([1, 999, 5000, -1_000_000_001], "ns"))
    assert_array_equal(columns.encode(columns.decode(matrix)), matrix)


@pytest.mark.parametrize("gap_at_fit", [False, True])
def test_a_gap_renames_no_interval(gap_at_fit):
    def bands(gap):
        ages = pd.Series([10, 30, 50, np.nan if gap else 10])
        return pd.DataFrame({"band": pd.cut(ages, [0, 18, 40, 65])})

    scored = Linear(columns=[Scored("band", ["(0, 18]", "(40, 65]"], [1, 2])])
    model = KernelRidge(0.1, kernel=Categorical() + scored).fit(bands(gap_at_fit), Y[:4])
    assert_array_equal(model.predict(bands(True))[:3], model.predict(bands(False))[:3])
    assert_array_equal(scored(bands(gap_at_fit)).diagonal()[:3], [1, 0, 4])
    columns = model._model.kernel.columns
    assert columns.extended(bands(not gap_at_fit)) == columns


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, pa.table, lambda t: t["id"][:, None]])
def test_large_ids_stay_apart(hold):
    ids = 2**60 + np.array([0, 1, 10**6, 10**9])
    found = Categorical(0.0)(hold({"id": ids}), hold({"id": ids[[0, 2, 3]]}))
    assert_allclose(found, np.eye(4)[:, [0, 2, 3]], atol=1e-300)


def test_large_numbers_are_ids_only_if_floats_would_lose_them():
    assert read(2**60 + np.arange(3).repeat(5))[0].categorical.all()
    assert read(2**60 + np.array([0, 1, 10**6, 10**9]))[0].all_numbers
    assert read(2**60 + 10**9 * np.arange(3).repeat(5))[0].all_numbers


@pytest.mark.parametrize("kernel", ["rbf", RBF(columns=["x"])])
@pytest.mark.parametrize("cell", [[1.0, 2.0], np.ones(2), {"a": 1.0, "b": 2.0}])
def test_nested_columns_are_refused(kernel, cell):
    nested = np.tile(cell, (60, 1)) if isinstance(cell, np.ndarray) else [cell] * 60
    with pytest.raises(TypeError, match="column 'pair'"):
        KernelRidge(kernel=kernel).fit(pl.DataFrame({"pair": nested, "x": Y}), Y)


@pytest.mark.parametrize("kernel", ["linear", Linear(columns=["n"])])
def test_128_bit_integers_are_numbers(kernel):
    X = pl.DataFrame({"n": pl.Series(range(5), dtype=pl.Int128)})
    assert_allclose(KernelRidge(1e-9, kernel=kernel).fit(X, X["n"]).predict(X), range(5), atol=1e-6)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_views_of_text_can_be_sampled(dtype):
    frame = pl.DataFrame({"shop": pl.Series(["a", "b"] * 30, dtype=dtype)})
    model = NystroemRidge(1e-6, kernel=Categorical()).fit(pa.table(frame), [0, 1] * 30)
    assert_allclose(model.predict(frame[:2]), [0, 1], atol=1e-6)


@pytest.mark.parametrize("estimator", [KernelRidge, SVR, NystroemRidge, KernelRidgeClassifier])
def test_lazy_frames_are_never_paired(estimator):
    X, y = pl.DataFrame({"x": Y}), pl.DataFrame({"y": Y > 0})
    model = estimator(kernel=RBF()).fit(X, y["y"])
    assert_array_equal(model.predict(X.lazy()), model.predict(X))
    for method in model.fit, model.score:
        for tables in (X.lazy(), y), (X, y.lazy()):
            with pytest.raises(TypeError, match=r"LazyFrame.*collect\(\) once"):
                method(*tables)


@pytest.mark.parametrize(
    "arguments", [lambda s: {"kernel": "rbf", "length_scale": s}, lambda s: {"kernel": RBF(s)}]
)
def test_lengths_go_by_integer_labels(arguments):
    X = pd.DataFrame(RNG.normal(size=(60, 3)) * [1, 100, 0.01], columns=[2, 0, 1])
    expected = KernelRidge(kernel="rbf", length_scale=X.std().to_numpy()).fit(X, Y).predict(X)
    for lengths in X.std(), X.std().sort_index():
        model = KernelRidge(**arguments(lengths)).fit(X[:50], Y[:50]).partial_fit(X[50:], Y[50:])
        assert_allclose(model.predict(X), expected, atol=1e-9)


def test_labels_and_zones_are_saved(tmp_path):
    X = pd.DataFrame({1: SIZES, 0: Y})
    save(KernelRidge(kernel="rbf", length_scale=X.std()).fit(X, Y), tmp_path / "m.npz")
    assert len(load(tmp_path / "m.npz").partial_fit(X, Y).dual_coef_) == 120
    model = KernelRidge(kernel=RBF(columns=[Days(0)])).fit(TIMES.to_frame(), Y)
    save(model, tmp_path / "m.npz")
    with pytest.raises(ValueError, match="time zone"):
        load(tmp_path / "m.npz").predict(TIMES.dt.tz_localize("UTC").to_frame())


def test_a_frame_that_lends_its_memory_is_not_written_to():
    class Lending(pd.DataFrame):
        """As pandas 2.2 does, whatever numpy asks for."""

        def __array__(self, dtype=None, copy=None):
            return values

    values = np.ones((3, 2))
    matrix = Columns.read(values)[0].encode(Lending(values), np.array([True, False]))
    assert_array_equal(matrix, [[1, 0]] * 3)
    assert values.all()
