"""The product that is faster than n², against long double and against the plain product."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import solve
from threadpoolctl import threadpool_limits

from kernridge import KernelRidge
from kernridge._runtime import progress
from kernridge._runtime.loader import core

EPSILON = np.finfo(float).eps
PI = 4 * np.arctan(np.longdouble(1))
PROFILES = {
    "exponential": lambda m: np.exp(-m),
    "matern12": lambda m: np.exp(-np.sqrt(m)),
    "matern32": lambda m: (1 + np.sqrt(3 * m)) * np.exp(-np.sqrt(3 * m)),
    "matern52": lambda m: (1 + np.sqrt(5 * m) + 5 * m / 3) * np.exp(-np.sqrt(5 * m)),
    "rational_quadratic": lambda m: 1 / (1 + m),
    "identity": lambda m: m,
}


@dataclass
class Leaf:
    profile: str
    scales: list
    metric: str = "squared_distance"
    first: int = 0
    period: float = 1.0

    def write(self, metrics, nodes):
        scales = None if self.metric == "dot" else np.array(self.scales, float)
        periods = np.full(len(self.scales), self.period) if self.metric == "periodic" else None
        nodes.append((self.profile, len(metrics), 1.0, 3.0, 1.0, 1.0))
        metrics.append((self.metric, self.first, len(self.scales), scales, periods))

    def __call__(self, X, Z):
        total = np.zeros((len(X), len(Z)), np.longdouble)
        for column, scale in enumerate(self.scales, self.first):
            x, z = X[:, column, None].astype(np.longdouble), Z[:, column]
            if self.metric == "squared_distance":
                total += (scale * (x - z)) ** 2
            elif self.metric == "manhattan":
                total += scale * np.abs(x - z)
            elif self.metric == "periodic":
                total += (scale * np.sin(PI * np.fmod(x - z, self.period) / self.period)) ** 2
            else:
                total += x * z if self.metric == "dot" else scale * (x != z)
        return PROFILES[self.profile](total)


class Tree:
    def __init__(self, operation, *operands):
        self.operation, self.operands = operation, operands

    def write(self, metrics, nodes):
        for operand in self.operands:
            if isinstance(operand, float):
                nodes.append(("constant", 0, operand, 3.0, 1.0, 1.0))
            else:
                operand.write(metrics, nodes)
        nodes.append((self.operation, len(self.operands), 1.0, 3.0, 1.0, 1.0))

    def __call__(self, X, Z):
        values = [each if isinstance(each, float) else each(X, Z) for each in self.operands]
        return reduce(np.add if self.operation == "sum" else np.multiply, values)


def native(kernel):
    metrics, nodes = [], []
    kernel.write(metrics, nodes)
    return core.Kernel(metrics, nodes)


def planned(kernel, X, Z=None, columns=1, memory_limit=np.inf):
    return core.FastProduct(native(kernel), X, X if Z is None else Z, columns, 50, memory_limit)


def clustered(rows, features, seed=0):
    """Clusters whose sizes span three orders of magnitude."""
    rng = np.random.default_rng(seed)
    which = rng.integers(12, size=rows)
    centres, sizes = rng.uniform(size=(12, features)), np.geomspace(2e-4, 0.2, 12)
    return centres[which] + sizes[which, None] * rng.normal(size=(rows, features))


def assert_entries_exact(kernel, X, Z=None, roundings=16, product=None):
    """Reads whole columns of the matrix through the product."""
    product, Z = product or planned(kernel, X, Z), X if Z is None else Z
    assert not product.is_plain
    chosen = [*np.linspace(0, len(Z) - 1, 4, dtype=int), Z[:, 0].argmin(), Z[:, -1].argmax()]
    units = np.zeros((len(Z), len(chosen)))
    units[chosen, range(len(chosen))] = 1
    error = np.abs(product.apply(units) - kernel(X, Z[chosen])).max()
    assert error <= roundings * EPSILON * kernel(Z[chosen], Z[chosen]).max()


@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize("profile", list(PROFILES)[:-1])
def test_every_entry_is_right_to_rounding(profile, features):
    assert_entries_exact(Leaf(profile, [9, 23][:features]), clustered(12_000, features))


@settings(max_examples=12)
@given(
    profile=st.sampled_from(list(PROFILES)[:-1]),
    log_scales=st.lists(st.floats(-3, 6), min_size=1, max_size=2),
    offset=st.sampled_from([0, -1e4, 1.7e9]),
    seed=st.integers(0, 100),
)
def test_any_scales_and_offset_on_other_rows(profile, log_scales, offset, seed):
    kernel, features = Leaf(profile, [10**log for log in log_scales]), len(log_scales)
    X, Z = clustered(9000, features, seed) + offset, clustered(11_000, features, seed + 1) + offset
    assert_entries_exact(kernel, X, Z)


SHORT, LONG = Leaf("matern32", [40, 40]), Leaf("exponential", [1, 3])
YEARLY = Leaf("exponential", [1.5], "periodic", period=0.11)
EXPRESSIONS = {
    "sum": Tree("sum", SHORT, Tree("product", 30.0, LONG)),
    "product": Tree("product", SHORT, LONG),
    "product of a sum": Tree("product", Tree("sum", SHORT, 0.5), LONG),
    "trend": Tree("product", 0.3, Tree("sum", 2.0, SHORT, Leaf("identity", [1, 1], "dot", 1))),
    "additive": Tree("sum", *(Leaf("matern12", [5], first=column) for column in range(4))),
    "later columns": Leaf("matern52", [7, 7], first=2),
    "ignored columns": Leaf("matern12", [0, 5, 0, 8]),
    "creased": Leaf("exponential", [4, 9], "manhattan"),
    "creased product": Tree("product", Leaf("matern32", [9]), Leaf("matern12", [5], first=1)),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expressions(name):
    assert_entries_exact(EXPRESSIONS[name], clustered(20_000, 4))


@pytest.mark.parametrize(
    ("kernel", "span"),
    [
        (YEARLY, 30),
        (Tree("product", YEARLY, Leaf("matern32", [3])), 30),
        # Its peaks are so narrow that samples on a wide box would all be zero.
        (Leaf("exponential", [100], "periodic", period=0.37), 1),
    ],
)
def test_periodic_kernels_keep_their_phase(kernel, span):
    # Like timestamps, these have exact differences.
    X = 1000 + span * np.random.default_rng(0).uniform(size=(30_000, 1))
    assert_entries_exact(kernel, X)


def awkward_points(name):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(10_000, 2))
    return {
        "repeats": X[rng.integers(300, size=len(X))],
        "one point": np.full_like(X, 0.3),
        "near repeats": X[rng.integers(5, size=len(X))] * (1 + 1e-15 * rng.normal(size=X.shape)),
        "grid": np.indices((128, 128)).reshape(2, -1).T.copy() / 128,
        "line": X[:, [0, 0]].copy(),
        "constant column": X * [1, 0] + [0, 1e18],
        "outlier": np.vstack([X, [-1e30, 1e12]]),
        "overflowing range": np.vstack([X * 50, [-1e308, 0], [1e308, 0]]),
    }[name]


@pytest.mark.parametrize(
    "name",
    [
        *("repeats", "one point", "near repeats", "grid", "line", "constant column"),
        *("outlier", "overflowing range"),
    ],
)
def test_awkward_points(name):
    scale = 300 if name == "constant column" else 8
    assert_entries_exact(Leaf("matern12", [scale, scale]), awkward_points(name))


@pytest.mark.parametrize("span", [1e7, 1e15])
def test_timestamps_in_nanoseconds_keep_their_digits(span):
    X = 1.7e18 + span * np.random.default_rng(0).uniform(size=(10_000, 1))
    assert_entries_exact(Leaf("matern32", [500 / span]), X)


def test_three_columns():
    X = clustered(150_000, 3)
    assert_entries_exact(Leaf("exponential", [0.1, 0.2, 0.05]), X)


@pytest.mark.parametrize("features", [3, 6])
@pytest.mark.parametrize("other_rows", [False, True])
def test_negligible_blocks_are_skipped_in_any_dimension(features, other_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, features))[rng.integers(100, size=8000)] * 20
    X += rng.normal(size=X.shape)
    kernel = Leaf("exponential", [0.7] * features)
    assert_entries_exact(kernel, X[::2] + 0.5 if other_rows else X, X)


def test_categories_are_merged_and_never_interpolated():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(size=10_000), rng.integers(40, size=10_000)])
    category = Leaf("exponential", [0.7], "mismatch", first=1)
    assert_entries_exact(Tree("sum", Leaf("matern32", [9]), category), X)
    assert_entries_exact(Tree("product", Leaf("matern32", [900]), category), X)


@pytest.mark.parametrize(
    ("profile", "alpha"), [("matern12", 1e-8), ("matern52", 1e-10), ("exponential", 1e-10)]
)
def test_coefficients_that_cancel_lose_no_more_than_in_the_plain_product(profile, alpha):
    kernel, Z = Leaf(profile, [3, 3]), clustered(1000, 2)
    y = np.random.default_rng(0).normal(size=(len(Z), 2))
    dual = solve(core.kernel_matrix(native(kernel), Z, Z) + alpha * np.eye(len(Z)), y)
    X = np.vstack([Z[:150], clustered(60_000, 2)])
    product = planned(kernel, X, Z)
    assert not product.is_plain
    exact = kernel(X[:300], Z) @ dual
    assert np.abs(dual).max() > 1e3 * np.abs(exact[:150]).max()
    plain = core.kernel_matrix(native(kernel), X[:300], Z) @ dual
    assert np.abs(product.apply(dual)[:300] - exact).max() <= 4 * np.abs(plain - exact).max()


@pytest.mark.parametrize("order", ["C", "F"])
def test_many_columns_match_the_plain_product_on_every_row(order):
    X, kernel = clustered(9000, 2), Leaf("matern32", [20, 20])
    v = np.random.default_rng(0).uniform(size=(len(X), 11)).copy(order)
    product = planned(kernel, X)
    assert not product.is_plain
    plain = core.symmetric_kernel_product(native(kernel), X, v)
    np.testing.assert_allclose(product.apply(v), plain, rtol=0, atol=32 * EPSILON * plain.max())
    with pytest.raises(ValueError, match="do not match"):
        product.apply(v[1:])


@pytest.mark.parametrize(
    ("kernel", "rows"),
    [
        (SHORT, 200),
        (Leaf("matern32", [1, 1, 1, 1]), 5000),
        (Tree("product", SHORT, Leaf("identity", [1], "dot")), 5000),
        (Leaf("exponential", [1, 1], "periodic", period=1e-5), 5000),
    ],
)
def test_it_is_the_plain_product_where_nothing_else_applies_or_pays(kernel, rows):
    X = np.random.default_rng(0).uniform(size=(rows, 4))
    product = planned(kernel, X)
    assert product.is_plain
    assert product.bytes == 0
    exact = kernel(X[:5], X) @ X
    np.testing.assert_allclose(product.apply(X)[:5], exact.astype(float), rtol=1e-10)


@pytest.mark.parametrize("features", [1, 2])
def test_cost_and_memory_grow_about_as_the_rows(features):
    kernel = Leaf("matern32", [30] * features)
    small, large = (planned(kernel, clustered(rows, features)) for rows in (50_000, 400_000))
    assert large.flops < 12 * small.flops
    assert large.bytes < 9 * small.bytes


def test_less_memory_costs_time_and_never_accuracy():
    X = clustered(30_000, 2)
    free = planned(SHORT, X)
    tight = planned(SHORT, X, memory_limit=free.bytes / 3)
    assert tight.bytes <= free.bytes / 3
    assert tight.flops > free.flops
    assert_entries_exact(SHORT, X, product=tight)
    assert planned(SHORT, X, memory_limit=X.nbytes).is_plain


@pytest.mark.parametrize("scales", [[300], [30, 30], [3000] * 4])
def test_bits_do_not_depend_on_the_threads(scales):
    kernel, X = Leaf("matern32", scales), np.random.default_rng(0).random((20_000, len(scales)))
    results = []
    for threads in 1, 2, 5:
        with threadpool_limits(threads, "openmp"):
            product = planned(kernel, X)
            results.append(product.apply(X - 0.5))
        assert not product.is_plain
        np.testing.assert_array_equal(results[-1], results[0])


def test_a_product_reports_its_progress_and_can_be_cancelled():
    X = clustered(100_000, 2)
    product, seen = planned(SHORT, X), []

    def cancel(label, fraction):
        seen.append((label, fraction))
        raise InterruptedError

    core.set_progress_hook(cancel)
    try:
        with pytest.raises(InterruptedError):
            product.apply(np.broadcast_to(1.0, (len(X), 100)))
    finally:
        core.set_progress_hook(progress.report)
    [(label, fraction)] = seen
    assert label == "multiplying"
    assert 0 <= fraction < 1


def test_predict_draws_a_map_with_the_fast_product():
    X = 10 * clustered(2000, 2)
    model = KernelRidge(1e-4, kernel="matern32", length_scale=1).fit(X, np.sin(X[:, 0]))
    cells = np.indices((400, 400)).reshape(2, -1).T / 40
    kernel, whole = Leaf("matern32", [1, 1]), model.predict(cells)
    fast = core.FastProduct(native(kernel), cells.copy(), X, 1, 1, np.inf)
    assert not fast.is_plain
    dual = model.dual_coef_[:, None]
    np.testing.assert_array_equal(whole, fast.apply(dual)[:, 0] + model.intercept_)
    exact = kernel(cells[::801], X) @ dual[:, 0] + model.intercept_
    np.testing.assert_allclose(whole[::801], exact.astype(float), rtol=0, atol=1e-12)
