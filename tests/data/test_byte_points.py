"""Small whole numbers stay bytes, and give the model that the same numbers give in float64."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import kernridge
from kernridge import SVR, KernelPCA, KernelRidge, KernelRidgeClassifier, NystroemRidge
from kernridge._data.byte_points import BytePoints, in_bytes
from kernridge.kernels import RBF, Function, Linear, Tanimoto

RANGES = {"bits": (0, 1), "unsigned": (0, 255), "signed": (-128, 127)}


def whole(rows, width, low, high, seed=0):
    return np.random.default_rng(seed).integers(low, high + 1, (rows, width))


def plain_kernel(name, X, Z, gamma):
    X, Z = X.astype(float), Z.astype(float)
    dots, x, z = X @ Z.T, (X**2).sum(axis=1)[:, None], (Z**2).sum(axis=1)
    return {
        "linear": lambda: dots,
        "cosine": lambda: dots / np.sqrt(x * z),
        "tanimoto": lambda: dots / (x + z - dots),
        "rbf": lambda: np.exp(-gamma * cdist(X, Z, "sqeuclidean")),
        "laplacian": lambda: np.exp(-gamma * cdist(X, Z, "cityblock")),
    }[name]()


@pytest.mark.parametrize("width", [16, 17, 64, 65, 1100])
@pytest.mark.parametrize("values", RANGES)
@pytest.mark.parametrize("name", ["linear", "cosine", "tanimoto", "rbf", "laplacian"])
def test_predictions_are_those_of_float64(name, values, width):
    X = whole(70, width, *RANGES[values])
    y, size = np.sin(np.arange(70)), width * RANGES[values][1]
    gamma = 1 / size / (RANGES[values][1] if name == "rbf" else 1)
    alpha = 0.1 * plain_kernel(name, X, X, gamma)[0, 0]
    arguments = {"kernel": Tanimoto()} if name == "tanimoto" else {"kernel": name, "gamma": gamma}
    model = KernelRidge(alpha, **arguments).fit(X, y)
    dual = np.linalg.solve(plain_kernel(name, X, X, gamma) + alpha * np.eye(70), y)
    others = [whole(9, width, *span, seed=1) for span in RANGES.values()]
    for Z in *others, X[:2], X[:9] + 0.5, X[:1] + 0.5:
        assert_allclose(model.predict(Z), plain_kernel(name, Z, X, gamma) @ dual, atol=1e-9)


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda X, t=t: X.astype(t) for t in ("?", "i1", "u1", "i2", "i4", ">i8", "f2", "f4")),
        lambda X: np.asfortranarray(X, np.uint8),
        lambda X: pd.DataFrame(X.astype(bool)),
        sparse.csr_array,
    ],
)
def test_every_form_of_bits_gives_the_same_model(convert):
    X, y = whole(60, 200, 0, 9) // 9, np.sin(np.arange(60))
    expected = KernelRidge(kernel=Tanimoto()).fit(X.astype(float), y).predict(X)
    model = KernelRidge(kernel=Tanimoto()).fit(convert(X), y)
    assert_array_equal(model.predict(convert(X)), expected)


@pytest.mark.parametrize("odd", [256, -129, 0.5, 1e-300, 2.0**52, 2.0**64, np.nan, np.inf])
def test_one_number_that_is_no_byte_keeps_the_table_in_floats(odd):
    X = whole(3000, 70, 0, 1).astype(float)
    X[-1, -1] = odd
    assert in_bytes(X) is None


def test_bytes_are_signed_or_unsigned_but_not_both():
    X = np.zeros((2, 70))
    for first, second in (0, 255), (-128, 127), (-0.0, 1):
        X[0, 0], X[1, 1] = first, second
        assert_array_equal(in_bytes(X).copy(), X)
    X[0, 0], X[1, 1] = -1, 128
    assert in_bytes(X) is None


def test_arithmetic_on_bytes_does_not_wrap():
    X = whole(1500, 100, -128, 127)
    points, v = in_bytes(X), np.ones((100, 2))
    for work in (
        lambda A: A + A,
        lambda A: np.ptp(A, axis=0),
        lambda A: A.max(axis=0) - A.min(axis=0),
        lambda A: abs(A[3]),
        lambda A: A @ v,
        lambda A: A.T @ A,
        lambda A: np.ones(1500) @ A,
    ):
        assert_array_equal(work(points), work(X), strict=False)


@pytest.mark.parametrize("kernel", ["linear", Linear(), "rbf"])
def test_genotypes_are_never_widened_whole(kernel):
    X, y = whole(200, 30_000, 0, 2).astype(np.int8), np.sin(np.arange(200))
    gamma = "scale" if kernel == "rbf" else None
    tracemalloc.start()
    KernelRidge(kernel=kernel, gamma=gamma, fit_intercept=True).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * X.nbytes


def test_refinement_sums_bytes_exactly():
    # The rows are nearly equal, so the kernel's values agree in their first five digits.
    X, y = whole(40, 300, 254, 255), np.sin(np.arange(40))
    centred = X - X.mean(axis=0)
    dual = np.linalg.solve(centred @ centred.T + 1e-3 * np.eye(40), y - y.mean())
    model = KernelRidge(1e-3, fit_intercept=True, tol=1e-13).fit(X, y)
    assert model.n_iter_ > 1
    assert_allclose(model.coef_, centred.T @ dual, atol=1e-12)


def test_other_methods_agree_with_the_shifted_floats(tmp_path):
    """A distance does not see a shift by a half, which keeps the points from being packed."""
    X, y = whole(80, 70, 0, 255).astype(np.uint8), np.sin(np.arange(80))
    kernel = RBF(900.0)

    def results(A):
        ridge = KernelRidge(0.1, kernel=kernel, fit_intercept=True).fit(A[:60], y[:60])
        kernridge.save(ridge, tmp_path / "model.npz")
        nearest = KernelRidge(0.1, kernel=kernel, solver="sparse", error_bars="nearest").fit(A, y)
        in_python = Function(lambda X, Z: np.exp(-(((X[:, None] - Z) / 900) ** 2).sum(axis=2)))
        return [
            kernridge.load(tmp_path / "model.npz").predict(A),
            pickle.loads(pickle.dumps(ridge)).predict(A, return_std=True),
            ridge.predict_gradient(A[:3]),
            ridge.X_fit_ - A[0],
            ridge.partial_fit(A[60:], y[60:]).predict(A),
            nearest.predict(A[:5], return_std=True),
            KernelRidge(kernel=in_python).fit(A, y).predict(A),
            KernelRidge(kernel="rbf", gamma="median", solver="cg").fit(A, y).predict(A),
            KernelRidgeClassifier(kernel=kernel).fit(A, y > 0).decision_function(A),
            SVR(kernel=kernel, tol=1e-10).fit(A, y).predict(A),
            KernelPCA(2, kernel=kernel).fit(A).transform(A),
            NystroemRidge(0.1, kernel=kernel, n_centers=80).fit(A, y).predict(A),
        ]

    for found, expected in zip(results(X), results(X + 0.5), strict=True):
        assert not isinstance(found, BytePoints)
        assert_allclose(found, expected, atol=1e-7)
