"""The core's kernel expressions and their derivatives, against plain numpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kernridge._data.points import for_core
from kernridge._runtime.loader import core

INNER_PRODUCTS = ["dot", "cosine", "tanimoto"]
SCALED = ["squared_distance", "manhattan", "mismatch", "periodic"]
OF_DISTANCE = ["exponential", "matern12", "matern32", "matern52", "rational_quadratic", "negation"]
OF_PRODUCT = ["identity", "polynomial", "sigmoid", "wave"]
NO_MATRIX = np.empty((0, 0))


def plain_metric(metric, X, Z):
    kind, first, count, scales, periods = metric
    columns = slice(first, None if count < 0 else first + count)
    x, z, s = X[:, None, columns], Z[None, :, columns], 1 if scales is None else scales
    dot, xx, zz = (x * z).sum(2), (x * x).sum(2), (z * z).sum(2)
    return {
        "dot": lambda: dot,
        "cosine": lambda: dot / np.sqrt(xx * zz),
        "tanimoto": lambda: dot / (xx + zz - dot),
        "squared_distance": lambda: ((s * (x - z)) ** 2).sum(2),
        "manhattan": lambda: (s * abs(x - z)).sum(2),
        "mismatch": lambda: (s * (x != z)).sum(2),
        "periodic": lambda: ((s * np.sin(np.pi * (x - z) / periods)) ** 2).sum(2),
        "chi2": lambda: ((x - z) ** 2 / (x + z)).sum(2),
    }[kind]()


def plain_profile(name, m, gamma, degree, coef0, shape):
    r = gamma * np.sqrt(abs(m))
    return {
        "identity": lambda: m,
        "negation": lambda: -m,
        "exponential": lambda: np.exp(-gamma * m),
        "matern12": lambda: np.exp(-r),
        "matern32": lambda: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
        "matern52": lambda: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
        "rational_quadratic": lambda: (1 + gamma * m / shape) ** -shape,
        "polynomial": lambda: (gamma * m + coef0) ** degree,
        "sigmoid": lambda: np.tanh(gamma * m + coef0),
        "wave": lambda: gamma * np.cos(2 * np.pi * m),
    }[name]()


def plain_matrix(metrics, nodes, X, Z):
    values, stack = [plain_metric(metric, X, Z) for metric in metrics], []
    for name, argument, *parameters in nodes:
        if name == "constant":
            stack.append(np.full((len(X), len(Z)), parameters[0]))
        elif name in ("sum", "product"):
            stack[-argument:] = [(np.sum if name == "sum" else np.prod)(stack[-argument:], axis=0)]
        else:
            stack.append(plain_profile(name, values[argument], *parameters))
    return stack[0]


def random_expression(rng, columns):
    metrics = []
    for kind in rng.choice([*INNER_PRODUCTS, *SCALED, "squared_distance", "chi2"], 3):
        first = int(rng.integers(columns // 3 + 1))
        count = int(rng.integers(1, columns - first + 1))
        scaled = kind in SCALED and rng.random() < 0.7
        scales = rng.uniform(0.5, 1.5, count) / np.sqrt(count) if scaled else None
        periods = rng.uniform(0.3, 2, count) if kind == "periodic" else None
        metrics.append((str(kind), first, count, scales, periods))

    def tree(depth):
        gamma, coef0, shape = rng.uniform(0.3, 1.2, 3)
        if depth > 0 and rng.random() < 0.75:
            operands = int(rng.integers(1, 4))
            below = [node for _ in range(operands) for node in tree(depth - 1)]
            return [*below, (str(rng.choice(["sum", "product"])), operands, 1, 1, 1, 1)]
        if rng.random() < 0.35:
            return [("constant", 0, gamma, 1, 1, 1)]
        metric = int(rng.integers(len(metrics)))
        name = rng.choice(OF_PRODUCT if metrics[metric][0] in INNER_PRODUCTS else OF_DISTANCE)
        return [(str(name), metric, gamma, 2, coef0, shape)]

    return metrics, tree(3)


def close(found, expected, share):
    assert_allclose(found, expected, rtol=0, atol=share * (1 + np.abs(expected).max(initial=0)))


@pytest.mark.parametrize("seed", range(60))
def test_every_way_to_evaluate_an_expression(seed):
    rng = np.random.default_rng(seed)
    columns = rng.choice([1, 4, 40])
    metrics, nodes = random_expression(rng, columns)
    X = rng.integers(1, 9, (rng.choice([5, 53, 110]), columns)) / 8
    Z, v = X[rng.integers(len(X), size=37)], rng.normal(size=(len(X), 2))
    kernel, K = core.Kernel(metrics, nodes), plain_matrix(metrics, nodes, X, X)
    close(core.kernel_matrix(kernel, X, Z), plain_matrix(metrics, nodes, X, Z), 1e-12)
    close(core.kernel_diagonal(kernel, X), K.diagonal(), 1e-12)
    close(core.kernel_product(kernel, X[:2], X, v), K[:2] @ v, 1e-11)
    close(core.symmetric_kernel_product(kernel, X, v), K @ v, 1e-11)
    close(core.misfit_product(kernel, X, X, v, v, np.ones(len(X)))[:-2], K @ (K @ v + v), 1e-10)
    if kernel.is_definite:
        assert np.linalg.eigvalsh(K)[0] > -1e-11 * K.max()


def moved(metrics, nodes, steps, size):
    """The expression a step away, in the coordinates of contract_derivatives."""
    on_nodes, on_scales, on_periods = steps

    def stretch(values, step):
        return None if values is None else values * np.exp(size * step)

    return [
        (*metric[:3], stretch(metric[3], a), stretch(metric[4], b))
        for metric, a, b in zip(metrics, on_scales, on_periods, strict=True)
    ], [
        (*node[:2], stretch(node[2], a), node[3], node[4] + size * b, stretch(node[5], c))
        for node, (a, _, b, c) in zip(nodes, on_nodes, strict=True)
    ]


@pytest.mark.parametrize("seed", range(60))
def test_derivatives_match_differences(seed):
    rng = np.random.default_rng(seed)
    columns, n, h = rng.choice([1, 4, 24]), rng.choice([7, 53, 100]), 1e-8
    metrics, nodes = random_expression(rng, columns)
    X, Z = rng.uniform(0.2, 1, (2, n, columns))
    dense = rng.normal(size=(n, n)) if seed % 3 else NO_MATRIX
    left, right = rng.normal(size=(2, n, 0 if seed % 3 == 1 else 2))
    M, kernel = left @ right.T + (dense if dense.size else 0), core.Kernel(metrics, nodes)

    *found, no_inputs = core.contract_derivatives(kernel, X, dense, left, right, False)
    *again, by_input = core.contract_derivatives(kernel, X, dense, left, right, True)
    assert no_inputs is None
    flat = np.concatenate([part for group in found for part in group])
    close(np.concatenate([part for group in again for part in group]), flat, 1e-11)

    def slope(matrix_at):
        change = (matrix_at(h) - matrix_at(-h)) / (2 * h)
        return change, 1e-6 * n * (np.abs(change).max() + np.abs(matrix_at(0)).max())

    steps = [[rng.normal(size=part.shape) for part in group] for group in found]
    change, allowed = slope(lambda t: plain_matrix(*moved(metrics, nodes, steps, t), X, X))
    step = np.concatenate([part for group in steps for part in group])
    assert flat @ step == pytest.approx((M * change).sum(), abs=allowed)

    D, c = rng.normal(size=X.shape), rng.normal(size=n)
    change, allowed = slope(lambda t: plain_matrix(metrics, nodes, X + t * D, X + t * D))
    assert (by_input * D).sum() == pytest.approx((M * change).sum(), abs=allowed)
    change, allowed = slope(lambda t: plain_matrix(metrics, nodes, X + t * D, Z))
    assert_allclose((core.kernel_gradient(kernel, X, Z, c) * D).sum(1), change @ c, atol=allowed)


def leaf(kind, profile="identity", scales=None, periods=None):
    return core.Kernel([(kind, 0, -1, scales, periods)], [(profile, 0, 1, 1, 1, 1)])


def test_near_twins_far_from_the_centre_keep_their_derivatives():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 20)) + 1e4 * (np.arange(60) % 3)[:, None]
    X[30:] = X[:30] + 1e-9 * rng.normal(size=(30, 20))
    M, scales = rng.normal(size=(60, 60)), rng.uniform(0.1, 0.3, 20)
    kernel = leaf("squared_distance", "matern12", scales)
    _, by_scale, _, by_input = core.contract_derivatives(kernel, X, M, M[:, :0], M[:, :0], True)
    difference = scales * (X[:, None] - X)
    r = np.linalg.norm(difference, axis=2) + np.eye(60)
    W = -M * np.exp(-r) / r
    close(by_scale[0], np.einsum("ij,ijk->k", W, difference**2), 1e-11)
    close(by_input, np.einsum("ij,ijk->ik", W + W.T, scales * difference), 1e-11)


def test_a_periodic_metric_keeps_the_digits_of_small_differences():
    X = 1e6 + np.array([[0.0], [2.0**-30]])
    found = core.kernel_matrix(leaf("periodic", periods=np.array([0.7])), X, X)
    assert_allclose(found, (1 - np.eye(2)) * np.sin(np.pi * 2.0**-30 / 0.7) ** 2, rtol=1e-14)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_tanimoto_of_two_empty_rows_is_one(stored):
    X = for_core(stored(np.array([[0.0, 0, 0], [1, 1, 0], [0, 1, 1]])))
    expected = np.array([[3, 0, 0], [0, 3, 1], [0, 1, 3]]) / 3
    assert_allclose(core.kernel_matrix(leaf("tanimoto"), X, X), expected)
    assert_allclose(core.kernel_product(leaf("tanimoto"), X, X, np.eye(3)), expected)


@pytest.mark.parametrize(
    ("metrics", "nodes", "message"),
    [
        ([], [], "one tree"),
        ([], [("constant", 0), ("sum", 2)], "lacks operands"),
        ([], [("identity", 0)], "missing metric"),
        ([("dot", 1, 2, None, None)], [("identity", 0)], "columns"),
        ([("periodic", 0, 2, None, None)], [("identity", 0)], "one period"),
        ([("manhattan", 0, 2, np.ones(1), None)], [("identity", 0)], "one scale"),
    ],
)
def test_malformed_expressions_are_refused(metrics, nodes, message):
    with pytest.raises(ValueError, match=message):
        core.kernel_diagonal(core.Kernel(metrics, [(*n, 1, 1, 1, 1) for n in nodes]), np.eye(2))
