"""One conformance suite over every kernel, for both primitives."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, pairwise_kernels

import reference
from kernridge import kernel_matrix
from kernridge._runtime.loader import core
from kernridge.kernels._arguments import settle_kernel
from support import problem

EPS = np.finfo(float).eps
every_kernel = pytest.mark.parametrize("name", reference.KERNELS)
distance_kernels = pytest.mark.parametrize("name", reference.DISTANCE_KERNELS)


def assert_same_matrix(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-13 * max(1, np.abs(expected).max()))


@every_kernel
@pytest.mark.parametrize(
    ("rows", "cols", "features"),
    [(1, 1, 1), (23, 25, 2), (24, 97, 16), (49, 33, 17), (241, 193, 9), (5, 50, 249), (30, 7, 600)],
)
def test_blocks_match_the_reference(name, rows, cols, features):
    X, Z = problem(rows, features)[0], problem(cols, features, seed=1)[0]
    assert_same_matrix(kernel_matrix(X, Z, name), reference.kernel(X, Z, name))


@every_kernel
@pytest.mark.parametrize(
    ("rows", "cols", "features", "targets"),
    [(1, 1100, 8, 1), (4, 513, 19, 3), (5, 31, 1, 2), (97, 800, 3, 1), (241, 200, 20, 15)],
)
def test_fused_product_matches_the_reference(name, rows, cols, features, targets):
    X, (Z, v, _) = problem(rows, features)[0], problem(cols, features, targets, seed=1)
    product = settle_kernel(Z, None, name).product(X, Z, v)
    assert_same_matrix(product, reference.kernel(X, Z, name) @ v)


@pytest.mark.parametrize("rows", [1, 95, 97, 290, 1000])
@pytest.mark.parametrize(("features", "targets"), [(2, 1), (30, 4), (2, 20)])
def test_symmetric_product_matches_the_reference(rows, features, targets):
    X, v, _ = problem(rows, features, targets)
    product = core.symmetric_kernel_product(settle_kernel(X, None, "rbf").native, X, v)
    assert_same_matrix(product, reference.kernel(X, X, "rbf") @ v)


@every_kernel
def test_diagonal_matches_the_reference(name):
    X = problem(21)[0]
    X[4] = 0
    diagonal = settle_kernel(X, None, name).diagonal(X)
    assert_same_matrix(diagonal, np.diag(reference.kernel(X, X, name)))


@every_kernel
def test_wide_sparse_points_match_dense_ones(name):
    X = sparse.random_array((500, 300), density=0.03, random_state=0).toarray()
    X[3], X[7] = 0, X[8]
    expected = reference.kernel(X, X[:110], name, gamma=0.3)
    Z = sparse.csc_matrix(X[:110])
    assert_same_matrix(kernel_matrix(sparse.coo_array(X), Z, name, gamma=0.3), expected)
    assert_same_matrix(kernel_matrix(X, Z, name, gamma=0.3), expected)


@pytest.mark.parametrize("name", sorted(PAIRWISE_KERNEL_FUNCTIONS))
def test_names_mean_what_they_mean_in_scikit_learn(name):
    X, _, Z = problem()
    arguments = {"gamma": 0.4, "degree": 2, "coef0": 0.7}
    expected = pairwise_kernels(X, Z, metric=name, filter_params=True, **arguments)
    assert_same_matrix(kernel_matrix(X, Z, name, **arguments), expected)


@pytest.mark.parametrize(
    ("name", "nu"), [("matern12", 0.5), ("matern32", 1.5), ("matern52", 2.5), ("rbf", np.inf)]
)
def test_length_scale_means_what_it_means_for_a_gaussian_process(name, nu):
    X, _, Z = problem()
    lengths = [0.5, 2, 7]
    assert_same_matrix(
        kernel_matrix(X, Z, name, length_scale=lengths), Matern(lengths, nu=nu)(X, Z)
    )


@pytest.mark.parametrize("degree", [0, 1, 2.5, 7, 70])
def test_polynomial_degrees(degree):
    X, _, Z = problem()
    expected = reference.kernel(X, Z, "poly", degree=degree)
    assert_allclose(kernel_matrix(X, Z, "poly", degree=degree), expected, rtol=1e-13)


@distance_kernels
@given(
    features=st.sampled_from([1, 3, 16, 17, 40, 300]),
    offset=st.sampled_from([0, 1e3, 1.7e9]),
    separation=st.sampled_from([0, 5, 1e6]),
    length=st.sampled_from([0.1, 1, 30]),
    per_feature=st.booleans(),
    outlier=st.booleans(),
)
def test_entries_are_accurate_wherever_the_points_lie(
    name, features, offset, separation, length, per_feature, outlier
):
    rng = np.random.default_rng(features)
    X = rng.normal(size=(30, features)) + offset + separation * rng.choice([-1, 1], (30, 1))
    X[1] = X[0] + 1e-6
    X[2] += 1e12 * outlier
    length *= np.sqrt(features) * (rng.uniform(0.5, 2, features) if per_feature else 1)
    precise = X.astype(np.longdouble)
    K = kernel_matrix(X, kernel=name, length_scale=length)
    assert (
        np.abs(K - reference.kernel(precise, precise, name, length_scale=length)).max() <= 22 * EPS
    )
    assert_array_equal(np.diag(K), 1)


def test_a_sparse_timestamp_column_loses_no_digits():
    X = sparse.random_array((40, 200), density=0.02, random_state=0).toarray()
    X[:, 0] = 1.7e9 + np.arange(40)
    K = kernel_matrix(sparse.csr_array(X), kernel="rbf", gamma=0.1)
    assert_same_matrix(K, reference.kernel(X, X, "rbf", gamma=0.1))


def test_the_exponential_is_accurate_over_its_whole_range():
    x = np.concatenate([np.linspace(0, 700, 20001), [800, 1e300]])[:, None]
    values = kernel_matrix(x, [[0.0]], "laplacian", gamma=1)
    # Rounding the argument alone costs x·eps.
    assert (np.abs(values - np.exp(-x))[:-2] <= ((2 + x) * EPS * np.exp(-x))[:-2]).all()
    assert_array_equal(values[-2:], 0)


@distance_kernels
@pytest.mark.parametrize("features", [2, 20])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(name, features, unit):
    X = problem(10, features)[0]
    K = kernel_matrix(X * unit, kernel=name, length_scale=3 * unit)
    assert_same_matrix(K, reference.kernel(X, X, name, length_scale=3))
    assert_array_equal(kernel_matrix(X * 1e200, kernel=name, gamma=1), np.eye(10))


def test_cosine_ignores_magnitude():
    X = problem(10)[0]
    assert_same_matrix(
        kernel_matrix(X * 1e200, X * 1e-200, "cosine"), reference.kernel(X, X, "cosine")
    )


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern32"])
def test_gamma_rules(name, store):
    X = sparse.random_array((20, 100), density=0.1, random_state=0).toarray()
    median = np.median(pdist(X, "cityblock" if name == "laplacian" else "euclidean"))
    by_median = kernel_matrix(store(X), kernel=name, gamma="median")
    assert_same_matrix(by_median, reference.kernel(X, X, name, length_scale=median))
    by_scale = kernel_matrix(store(X), kernel=name, gamma="scale")
    assert_same_matrix(by_scale, reference.kernel(X, X, name, gamma=1 / (100 * X.var())))


@pytest.mark.parametrize("rule", ["scale", "median"])
def test_gamma_rules_survive_constant_data(rule):
    assert_array_equal(kernel_matrix(np.full((5, 2), 0.1), kernel="rbf", gamma=rule), 1)


def test_mismatched_points_are_refused():
    with pytest.raises(ValueError, match="X has 3 columns, but Z calls for 2"):
        kernel_matrix(np.ones((2, 3)), np.ones((2, 2)))
    frame = pd.DataFrame({"a": [1.0], "b": [2.0]})
    with pytest.raises(ValueError, match="same order"):
        kernel_matrix(frame, frame[["b", "a"]])
    with pytest.raises(MemoryError, match="8 TB"):
        kernel_matrix(np.ones((1_000_000, 1)))
