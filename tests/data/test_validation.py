"""Bad input gets a clear error, and data as people hold it gives the clean result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from kernridge import KernelRidge
from support import problem

X, y, Z = problem(20)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("alpha", v) for v in (-1, np.nan, np.inf, "1", None, [], [[1.0]], [1, None])],
        *[("gamma", v) for v in (-1, np.nan, "auto", [1, 2])],
        *[("length_scale", v) for v in (0, -1, np.inf, [1, 2], "wide")],
        *[("kernel", v) for v in ("gaussian", None, 3, ["rbf"], "euclidean")],
        ("degree", -1),
        ("coef0", np.nan),
        ("kernel_params", 3),
        ("fit_intercept", "no"),
        ("solver", "svd"),
        ("tol", 0),
        ("max_iter", 0),
        ("max_iter", 1.5),
        ("memory_limit", "4GB"),
        ("verbose", "yes"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        KernelRidge(kernel="rbf").set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "rbf", "gamma": 1, "length_scale": 1}, "only one"),
        ({"kernel": "poly", "length_scale": 1}, "length_scale is only for"),
        ({"kernel": "poly", "gamma": "median"}, "'median' is only for"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": lambda a, b: np.nan}, "NaN"),
        ({"kernel": "poly", "degree": 0.5, "coef0": -9}, "fractional degree"),
    ],
)
def test_arguments_that_do_not_go_together(arguments, message):
    with pytest.raises(ValueError, match=message):
        KernelRidge(**arguments).fit(X, y)


def spoiled(array, value):
    array = array.copy()
    array.flat[4] = value
    return array


@pytest.mark.parametrize(
    ("argument", "value", "message"),
    [
        ("X", spoiled(X, np.nan), "X's column 1 has missing values.*SimpleImputer"),
        ("X", sparse.csr_array(spoiled(X, np.inf)), "infinity, in X's column 1"),
        ("X", FRAME.assign(b=np.nan), "column 'b' has missing values"),
        ("X", FRAME.assign(b=pd.array([None] * 20, "Int64")), "column 'b' has missing values"),
        ("X", FRAME.assign(b=pd.array([pd.NA] * 20, object)), "column 'b' has missing values"),
        ("X", FRAME.assign(c="red"), "column 'c' holds text.*OneHotEncoder"),
        ("X", FRAME.assign(c=pd.Categorical(["x", "y"] * 10)), "column 'c' holds text"),
        ("X", X[:0], "X cannot be used.*0 sample"),
        ("X", X[:, :0], "X cannot be used.*0 feature"),
        ("X", X[:, 0], "X cannot be used.*2D"),
        ("X", X * 1j, "X cannot be used.*Complex"),
        ("X", [[1, 2], [3]], "X must be a table"),
        ("y", spoiled(y, np.nan), "y has missing values"),
        ("y", spoiled(y, -np.inf), "y contains infinity"),
        ("y", y[1:], "X has 20 rows, but y has 19"),
        ("y", X[:, :0], "y cannot be used"),
        ("y", X[:, :, None], "y must have one or two dimensions"),
        ("y", ["a"] * 20, "y holds text"),
        ("sample_weight", spoiled(X[:, 0], np.nan), "sample_weight contains NaN"),
        ("sample_weight", np.ones(3), "sample_weight has 3"),
        ("sample_weight", X, "sample_weight must be"),
        ("sample_weight", 0, "sample_weight is zero"),
    ],
)
def test_bad_data_is_named(argument, value, message):
    with pytest.raises(ValueError, match=message):
        KernelRidge().fit(**{"X": X, "y": y, argument: value})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (spoiled(Z, np.inf), "infinity"),
        (Z[:, :2], "2 features"),
        (Z[:0], "0 sample"),
        (-Z, "Negative"),
    ],
)
def test_bad_rows_to_predict(value, message):
    with pytest.raises(ValueError, match=message):
        KernelRidge(kernel="chi2").fit(X, y).predict(value)


def test_reordered_columns_are_refused():
    with pytest.raises(ValueError, match="same order"):
        KernelRidge().fit(FRAME, y).predict(FRAME[["b", "a", "c"]])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


def split_entries(array):
    """Sparse rows with every entry stored twice, as halves, and out of order."""
    rows, cols = array.shape
    data, indices = np.hstack([array, array])[:, ::-1] / 2, np.tile(np.arange(cols)[::-1], 2 * rows)
    return sparse.csr_matrix((data.ravel(), indices, np.arange(rows + 1) * 2 * cols))


@pytest.mark.parametrize(
    "hold",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.array,
        pd.DataFrame,
        read_only,
        unaligned,
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.repeat(2, axis=1)[:, ::2],
        lambda a: a.astype(">f8"),
        lambda a: a.astype(object),
        lambda a: a.astype(np.longdouble),
        lambda a: pd.DataFrame(a).astype("Float64"),
    ],
)
def test_any_container_and_layout_gives_the_same_bits(hold):
    model = KernelRidge(kernel="rbf")
    expected = model.fit(X, X[:, :2] ** 2).predict(Z)
    assert_array_equal(model.fit(hold(X), hold(X[:, :2] ** 2)).predict(hold(Z)), expected)


def test_untidy_sparse_input_is_read_rightly_and_left_alone():
    untidy = split_entries(X)
    stored = untidy.data.copy()
    model = KernelRidge(kernel="rbf")
    assert_array_equal(model.fit(untidy, y).predict(untidy), model.fit(X, y).predict(X))
    assert_array_equal(untidy.data, stored)


@pytest.mark.parametrize("name", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize("alpha", [0, 1])
def test_inputs_are_never_changed(name, alpha):
    inputs = [X @ X.T if name == "precomputed" else X, y, X[:, 0]]
    passed = [array.copy() for array in inputs]
    KernelRidge(alpha, kernel=name, fit_intercept=True).fit(*passed).predict(passed[0])
    for before, after in zip(inputs, passed, strict=True):
        assert_array_equal(before, after)


def test_a_failed_first_fit_leaves_nothing():
    model = KernelRidge([1, 2])
    with pytest.raises(ValueError, match="alpha"):
        model.fit(FRAME, y)
    assert vars(model) == vars(KernelRidge([1, 2]))
    with pytest.raises(NotFittedError):
        model.predict(Z)


def test_a_failed_refit_keeps_the_old_model():
    model = KernelRidge(kernel="poly").fit(FRAME, y)
    before = model.predict(FRAME)
    with pytest.raises(ValueError, match="overflow"):
        model.fit(X[:, :2] * 1e200, y)
    assert_array_equal(model.predict(FRAME), before)
