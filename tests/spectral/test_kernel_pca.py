"""KernelPCA against the reference and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import decomposition
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process.kernels import RBF

import reference
from kernridge import KernelPCA
from kernridge.exceptions import ConditioningError
from support import problem

both_solvers = pytest.mark.parametrize("solver", ["dense", "krylov"])


def check(model, X, Z, **arguments):
    precise = (np.asarray(a, np.longdouble) for a in (X, Z))
    values, scores = reference.kernel_pca(*precise, model.n_components, **arguments)
    assert_allclose(model.eigenvalues_, values, rtol=1e-10)
    assert_allclose(model.transform(Z), scores, rtol=0, atol=1e-8 * np.abs(scores).max())


@both_solvers
@pytest.mark.parametrize("name", reference.KERNELS)
@pytest.mark.parametrize("features", [4, 150])
def test_every_kernel(solver, name, features):
    X, _, Z = problem(130, features)
    model = KernelPCA(3, kernel=name, eigen_solver=solver)
    assert_allclose(model.fit_transform(X), model.transform(X), atol=1e-9)
    check(model, X, Z, kernel=name)


@both_solvers
def test_sparse_precomputed_and_callable(solver):
    X = sparse.random_array((130, 100), density=0.1, random_state=0).tocsr()
    dense = X.toarray()
    for name in "rbf", "linear":
        check(KernelPCA(3, kernel=name, eigen_solver=solver).fit(X), dense, dense[:9], kernel=name)
    expected = KernelPCA(3, kernel="rbf", length_scale=2).fit_transform(dense)
    for kernel, data in ("precomputed", RBF(2)(dense)), (RBF(2), dense):
        assert_allclose(
            KernelPCA(3, kernel=kernel, eigen_solver=solver).fit(data).transform(data),
            expected,
            atol=1e-8,
        )


@pytest.mark.parametrize("name", ["linear", "rbf", "poly"])
@pytest.mark.parametrize(
    ("count", "remove"), [(2, False), (None, False), (25, False), (25, True), (99, False)]
)
def test_it_gives_scikit_learns_numbers(name, count, remove):
    X, _, Z = problem(30)
    arguments = {
        "kernel": name,
        "gamma": 2,
        "remove_zero_eig": remove,
        "fit_inverse_transform": True,
        "alpha": 0.3,
    }
    ours, theirs = (
        KernelPCA(count, **arguments).fit(X),
        decomposition.KernelPCA(count, **arguments).fit(X),
    )
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-8)
    found = ours.eigenvalues_ > 0
    assert_allclose(ours.eigenvectors_[:, found], theirs.eigenvectors_[:, found], atol=1e-8)
    assert_allclose(ours.transform(Z), theirs.transform(Z), atol=1e-7)
    K, K_new = (
        reference.kernel(s, theirs.transform(X), name, 2) for s in map(theirs.transform, (X, Z))
    )
    bordered = np.block([[K + 0.3 * np.eye(30), np.ones((30, 1))], [np.ones(30), 0]])
    solved = np.linalg.solve(bordered, np.vstack([X, np.zeros(3)]))
    assert_allclose(
        ours.inverse_transform(ours.transform(Z)), K_new @ solved[:-1] + solved[-1], atol=1e-4
    )
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@both_solvers
@pytest.mark.parametrize("features", [1, 20])
@pytest.mark.parametrize(
    "arguments", [{"kernel": "rbf", "length_scale": 60}, {"kernel": "matern12", "length_scale": 60}]
)
def test_timestamps(solver, features, arguments):
    X, _, Z = problem(150, features)
    X, Z = 1.7e9 + 60 * X, 1.7e9 + 60 * Z
    check(KernelPCA(3, eigen_solver=solver, **arguments).fit(X), X, Z, **arguments)


def test_a_timestamp_column_with_the_linear_kernel():
    X = problem(100)[0] * [1e7, 1, 0.1]
    model = KernelPCA().fit(X + np.array([1.7e9, 0, 0]))
    assert_allclose(model.eigenvalues_, np.linalg.svd(X - X.mean(axis=0))[1] ** 2, rtol=1e-8)


def test_repeated_eigenvalues_are_all_found():
    X = np.stack(np.meshgrid(*[[0.0, 1.0]] * 9), axis=-1).reshape(-1, 9)
    values = KernelPCA(9, kernel="rbf", gamma=0.3).fit(X).eigenvalues_
    assert_allclose(values, reference.kernel_pca(X, X, 9, kernel="rbf", gamma=0.3)[0], rtol=1e-10)
    assert_allclose(values, values[0])


@both_solvers
def test_fewer_dimensions_than_components(solver):
    X = problem(300, 1)[0]
    model = KernelPCA(6, kernel="poly", degree=2, eigen_solver=solver).fit(X)
    assert np.count_nonzero(model.eigenvalues_) == 2
    assert_array_equal(model.transform(X)[:, 2:], 0)
    assert_array_equal(model.set_params(kernel="rbf").fit_transform(np.ones_like(X)), 0)


def test_slow_convergence_restarts_falls_back_or_says_why():
    X, _, Z = problem(700, 8)
    arguments = {"kernel": "laplacian", "gamma": 2}
    limited = KernelPCA(4, memory_limit=4e6, **arguments)
    check(limited.fit(X), X, Z, **arguments)
    assert_array_equal(limited.eigenvectors_, KernelPCA(4, **arguments).fit(X).eigenvectors_)
    check(KernelPCA(4, max_iter=2, **arguments).fit(X), X, Z, **arguments)
    with pytest.raises(RuntimeError, match="did not converge in 2 steps"):
        limited.set_params(max_iter=2).fit(X)


def test_frames_in_and_out():
    frame = pd.DataFrame(problem()[0], columns=list("abc"), index=range(100, 160))
    model = KernelPCA(2, kernel="rbf", fit_inverse_transform=True).set_output(transform="pandas")
    scores = model.fit_transform(frame)
    assert list(scores.columns) == ["kernelpca0", "kernelpca1"]
    assert scores.index.equals(frame.index)
    assert model.inverse_transform(scores).shape == frame.shape


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_components": 0}, "n_components"),
        ({"eigen_solver": "lobpcg"}, "eigen_solver"),
        ({"kernel": "sigmoid", "gamma": 1, "coef0": -3}, "negative eigenvalues"),
        ({"kernel": "rbf", "gamma": 1e-14}, "ill-conditioned"),
        ({"kernel": "poly", "gamma": 1e200}, "overflow"),
        ({"kernel": "chi2", "fit_inverse_transform": True}, "no negative values"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(ValueError, match=message):
        KernelPCA(**arguments).fit(problem()[0])


def test_limits():
    with pytest.raises(MemoryError, match="n_components"):
        KernelPCA(kernel="rbf").fit(np.arange(1e6)[:, None])
    with pytest.raises(NotFittedError, match="fit_inverse_transform=True"):
        KernelPCA().fit(np.eye(3)).inverse_transform(np.eye(2))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_wide_linear_kernel_with_a_large_constant_column(store):
    X = sparse.random_array((450, 420), density=0.05, random_state=0).toarray()
    values, scores = reference.kernel_pca(X, X, 3)
    wider = store(np.insert(X, 0, 1.7e9, axis=1))
    model = KernelPCA(3).fit(wider)
    assert_allclose(model.eigenvalues_, values, rtol=1e-10)
    assert_allclose(model.transform(wider), scores, atol=1e-7)


def test_both_spellings_of_a_length_scale_give_one_inverse():
    X = problem()[0]
    one, each = (
        KernelPCA(3, kernel="rbf", length_scale=s, fit_inverse_transform=True).fit(X)
        for s in (5, [5] * 3)
    )
    assert_allclose(
        one.inverse_transform(one.transform(X)), each.inverse_transform(each.transform(X))
    )


@both_solvers
@pytest.mark.parametrize("kernel", ["rbf", "poly", "cosine"])
def test_identical_rows_have_no_components(solver, kernel):
    for rows in range(5, 500, 7):
        model = KernelPCA(3, kernel=kernel, eigen_solver=solver).fit(np.full((rows, 2), 0.7))
        assert_array_equal(model.eigenvalues_, 0)


@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("form", ["float32", "widened", "asymmetric", "callable", "rows"])
def test_float32_rounding_is_no_component(form, offset):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(200, 3)) @ rng.normal(size=(3, 8)) + offset).astype(np.float32)
    K = X @ X.T
    kernel, data = {
        "float32": ("precomputed", K),
        "widened": ("precomputed", K.astype(float)),
        "asymmetric": ("precomputed", (X / np.float32(3)) @ (3 * X).T),
        "callable": (lambda a, b: np.float32(a @ b), X[:60]),
        "rows": ("linear", X),
    }[form]
    expected = np.linalg.svd(X[: len(data)] - X[: len(data)].mean(axis=0, dtype=float))[1] ** 2
    assert_allclose(KernelPCA(kernel=kernel).fit(data).eigenvalues_, expected[:3], rtol=1e-3)
    assert np.count_nonzero(KernelPCA(6, kernel=kernel).fit(data).eigenvalues_) == 3


def test_small_components_that_float32_holds_exactly_are_kept():
    counts = np.random.default_rng(0).integers(0, 2, (300, 2)) + np.array([1500, 0])
    counts[1:, 1] = 0
    counts[0, 1] = 1
    exact = (counts @ counts.T).astype(np.float32)
    assert len(KernelPCA(kernel="precomputed").fit(exact).eigenvalues_) == 2
    mixed_units = (problem(100)[0] * [1e7, 1, 1e-2]).astype(np.float32)
    assert len(KernelPCA().fit(mixed_units).eigenvalues_) == 3


def test_a_float32_matrix_that_is_all_rounding_is_refused():
    X = (problem()[0] + 1e4).astype(np.float32)
    with pytest.raises(ConditioningError, match="Compute it in float64"):
        KernelPCA(kernel="precomputed").fit(X @ X.T)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_inverse_moves_with_the_rows(kernel):
    X, _, Z = problem()
    near, far = (KernelPCA(3, kernel=kernel, fit_inverse_transform=True) for _ in range(2))
    assert_allclose(far.inverse_transform(far.fit_transform(X + 100)).mean(0), X.mean(0) + 100)
    assert_allclose(
        far.inverse_transform(far.transform(Z + 100)),
        near.fit(X).inverse_transform(near.transform(Z)) + 100,
    )


def test_a_matrix_centred_on_one_side_is_taken_and_any_other_asymmetry_is_not():
    X, _, Z = problem()
    K, K_new = RBF()(X), RBF()(Z, X)
    expected = KernelPCA(3, kernel="precomputed").fit(K).transform(K_new)
    for axis, new in (1, K_new - K_new.mean(1, keepdims=True)), (0, K_new - K.mean(0)):
        model = KernelPCA(3, kernel="precomputed").fit(K - K.mean(axis, keepdims=True))
        assert_allclose(model.transform(new), expected, atol=1e-9)
    with pytest.raises(ValueError, match="not symmetric"):
        model.fit(RBF()(X, X[::-1] + 0.3))


@pytest.mark.parametrize("copy", [True, False])
def test_scikit_learns_arguments(copy):
    X = problem()[0]
    arguments = decomposition.KernelPCA(2, kernel="rbf", copy_X=copy, n_jobs=-1).get_params()
    assert np.shares_memory(KernelPCA(**arguments).fit(X).X_fit_, X) != copy
