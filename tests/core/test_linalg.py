"""The core's dense linear algebra against numpy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
from kernridge._runtime.loader import core
from support import problem

sizes = pytest.mark.parametrize("n", [1, 2, 5, 33, 96, 97, 250, 530])


def matrices(n):
    X = problem(n, 2)[0]
    noise = np.random.default_rng(n).normal(size=(n, n))
    yield noise + noise.T
    waves = np.cos(X[:60] @ noise[[0, -1]])
    yield waves.T @ waves
    yield 1e-200 * (X @ X.T)
    yield from (reference.kernel(X, X, "rbf", gamma) for gamma in (1e-3, 1, 1e5))
    yield from (np.zeros((n, n)), np.eye(n), np.eye(n, k=1) + np.eye(n, k=-1))


@sizes
def test_eigendecomposition(n):
    for A in matrices(n):
        values, vectors = core.eigendecompose_in_place(A.copy())
        expected = np.linalg.eigvalsh(A)
        rounding = 1e-13 * np.abs(expected).max()
        assert_allclose(values, expected, rtol=0, atol=rounding)
        assert_allclose(A @ vectors, vectors * values, rtol=0, atol=rounding)
        assert_allclose(vectors.T @ vectors, np.eye(n), atol=1e-13)


@sizes
@pytest.mark.parametrize("columns", [1, 30])
def test_factor(n, columns):
    X, B, _ = problem(n, targets=columns)
    A = reference.kernel(X, X, "rbf") + np.eye(n)
    factor, inverse = core.factor_dense(A, 0), np.linalg.inv(A)
    assert_allclose(factor.solve(B), inverse @ B, atol=1e-12)
    assert_allclose(np.linalg.cholesky(A) @ factor.whiten(B), B, atol=1e-12)
    assert_allclose(factor.inverse(), inverse, atol=1e-13)
    assert_allclose(factor.inverse_diagonal(), np.diag(inverse), atol=1e-13)
    assert factor.log_determinant() == pytest.approx(np.linalg.slogdet(A)[1])


@pytest.mark.parametrize("entry", [np.nan, -1, 0])
@pytest.mark.parametrize("row", [0, 200])
def test_a_bad_pivot_is_reported(entry, row):
    A = np.eye(300)
    A[row, row] = entry
    assert core.factor_dense(A, 0) is None


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (25, 257, 9), (500, 30, 1000), (3, 0, 2)])
def test_matmul(m, k, n):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(k, m)).T, rng.normal(size=(k, 2 * n))[:, ::2]
    assert_allclose(core.matmul(A, B), A @ B, atol=1e-12)


def test_eigenvectors_do_not_depend_on_the_address_of_the_matrix():
    A = np.random.default_rng(0).normal(size=(45, 45))
    found = []
    for offset in range(4):
        placed = np.empty(A.size + 4)[offset : offset + A.size].reshape(A.shape)
        placed[:] = A + A.T
        found.append(core.eigendecompose_in_place(placed)[1].tobytes())
    assert len(set(found)) == 1
