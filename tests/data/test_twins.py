"""Twins share a label, and nothing else does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from kernridge._data.twins import find_twins


def labels_of(X, y, categorical=()):
    X = np.asarray(X, float).reshape(len(y), -1)
    return find_twins(X, y, np.ones(len(y)), np.isin(np.arange(X.shape[1]), categorical))


def smooth(rng, rows=100, columns=3):
    X = rng.normal(size=(rows, columns))
    return X, np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=rows)


def copied(rng, change=lambda X: X, times=3, **shape):
    X, y = smooth(rng, **shape)
    truth = np.repeat(np.arange(len(y)), times)
    return change(X[truth]), y[truth], truth


def rounded(rng, digits, **shape):
    X, y, truth = copied(rng, **shape)
    X[1::3], X[2::3], y[1::3] = X[1::3].round(digits), X[2::3].round(digits + 1), y[1::3].round(4)
    return X, y, truth


def sites(rng, count=60, readings=5, metres=1.0):
    truth = np.repeat(np.arange(count), readings)
    X = rng.uniform(0, 3000, (count, 2))[truth] + metres * rng.normal(size=(len(truth), 2))
    y = 30 * np.sin(X[:, 0] / 500) + 8 * rng.normal(size=count)[truth]
    return X, y + 0.5 * rng.normal(size=len(y)), truth


def with_column(case, column):
    return np.c_[column, case[0]], *case[1:]


def holed(X):
    return np.where(X > 1.3, np.nan, np.where(X < -1.5, 9999999, X))


TWINS = {
    "exact": copied,
    "one column": lambda rng: copied(rng, columns=1),
    "few rows": lambda rng: copied(rng, rows=6),
    "many copies": lambda rng: copied(rng, rows=30, times=40),
    "some copies": lambda rng: copied(rng, times=1 + (np.arange(100) < 5)),
    "wide": lambda rng: rounded(rng, 1, columns=200),
    "rounded finely": lambda rng: rounded(rng, 4),
    "rounded coarsely": lambda rng: rounded(rng, 2),
    "missing values": lambda rng: copied(rng, holed),
    "copies on a grid": lambda rng: copied(rng, lambda X: np.arange(300) // 3),
    "copies of bits": lambda rng: copied(rng, lambda X: X > 1, columns=100),
    "row number": lambda rng: with_column(copied(rng), np.arange(300)),
    "row number and one column": lambda rng: with_column(copied(rng, columns=1), np.arange(300)),
    "random id": lambda rng: with_column(rounded(rng, 4), rng.random(300)),
    "export number": lambda rng: with_column(copied(rng), np.arange(300) % 3),
    "id, some copies": lambda rng: with_column(
        copied(rng, times=1 + (np.arange(100) < 30)), rng.permutation(130)
    ),
    "sites": sites,
    "pairs": lambda rng: sites(rng, 150, 2),
    "sites at one spot": lambda rng: sites(rng, metres=0),
    "many readings": lambda rng: sites(rng, 20, 50),
    "uneven readings": lambda rng: sites(rng, 40, rng.integers(1, 40, 40)),
    "sites and a row number": lambda rng: with_column(sites(rng), np.arange(300)),
}


def replicated(rng, points, rows=600, noise=1.0):
    chosen = rng.integers(0, len(points), rows)
    return points[chosen], 3 * rng.normal(size=len(points))[chosen] + noise * rng.normal(size=rows)


def grid(*sides):
    return np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, len(sides))


def with_far_rows(rng, columns, share):
    X, y = smooth(rng, 200, columns)
    X[: max(1, int(200 * share)), 0] = 1e7
    return X, y


def through(case, function):
    return case[0], function(case[1])


def series(rng):
    t = np.arange(400)
    X = np.c_[t, np.sin(np.pi * t / 6), np.cos(np.pi * t / 6)]
    return X, X[:, 1] + 0.05 * rng.normal(size=400)


def of_x(X):
    return X, np.sin(X.reshape(len(X), -1) @ np.sqrt(np.arange(X[0].size) + 2))


SINGLES = {
    "scattered": smooth,
    "on a line": lambda rng: smooth(rng, 500, 1),
    "without noise": lambda rng: of_x(rng.normal(size=(300, 2))),
    "heavy tails": lambda rng: of_x(rng.lognormal(0, 3, (300, 2))),
    "two blobs": lambda rng: of_x(rng.normal(size=(100, 2)) + 1e4 * (np.arange(100) % 2)[:, None]),
    "grid": lambda rng: of_x(grid(np.arange(100) / 7, np.arange(4))),
    "series": series,
    "working hours": lambda rng: of_x(grid(np.arange(30) * 24, np.arange(80) / 10).sum(axis=1)),
    "far row": lambda rng: with_far_rows(rng, 1, 0),
    "sentinel": lambda rng: with_far_rows(rng, 3, 0.05),
    "sentinel alone": lambda rng: with_far_rows(rng, 1, 0.05),
    "factorial": lambda rng: replicated(rng, grid([1, 2, 5], [0.1, 1, 10], [0, 1, 2, 3]), 100),
    "doses": lambda rng: replicated(rng, 10 ** np.linspace(-3, 3, 12), 120),
    "whole numbers": lambda rng: replicated(rng, np.arange(200)),
    "one-hot": lambda rng: replicated(rng, np.eye(100)),
    "one-hot without noise": lambda rng: replicated(rng, np.eye(20), noise=0),
    "traits of a few levels": lambda rng: replicated(rng, rng.normal(size=(20, 3))),
    "two classes": lambda rng: through(replicated(rng, np.arange(100)), np.sign),
    "ratings": lambda rng: through(replicated(rng, np.eye(60)), np.round),
    "mostly zero": lambda rng: through(
        replicated(rng, np.arange(50)), lambda y: y * (rng.random(600) < 0.3)
    ),
    "one point": lambda rng: (np.ones(20), rng.normal(size=20)),
}


def share_misplaced(labels, truth):
    """The share of rows whose cluster is not exactly the true one."""
    return np.mean(((labels[:, None] == labels) != (truth[:, None] == truth)).any(axis=1))


@pytest.mark.parametrize("case", TWINS.values(), ids=TWINS)
def test_twins_are_found(case):
    for seed in range(3):
        X, y, truth = case(np.random.default_rng(seed))
        # Two sites can fall so close together that they are one.
        assert share_misplaced(labels_of(X, y), truth) <= 0.05


@pytest.mark.parametrize("case", SINGLES.values(), ids=SINGLES)
def test_other_rows_stay_apart(case):
    for seed in range(3):
        X, y = case(np.random.default_rng(seed))
        assert len(np.unique(labels_of(X, y))) >= 0.98 * len(y)


def test_categories_have_no_order_and_unique_text_is_an_id():
    rng = np.random.default_rng(0)
    X, y = replicated(rng, np.arange(300) ** 3)
    assert len(np.unique(labels_of(X, y, [0]))) == len(y)
    X, y, truth = with_column(copied(rng), rng.permutation(300))
    assert share_misplaced(labels_of(X, np.sign(y), [0]), truth) == 0


@pytest.mark.parametrize("name", ["sites", "random id", "missing values"])
def test_units_and_order_do_not_matter(name):
    rng = np.random.default_rng(0)
    X, y, _ = TWINS[name](rng)
    order, units = rng.permutation(len(y)), 10.0 ** rng.integers(-9, 9, X.shape[1])
    assert_array_equal(labels_of(X[order], y[order]), labels_of(X, y)[order])
    assert share_misplaced(labels_of((X + 100) * units, 5 - 1e6 * y), labels_of(X, y)) == 0


def test_twins_fade_as_readings_spread():
    counts = [
        len(np.unique(labels_of(*sites(np.random.default_rng(0), metres=metres)[:2])))
        for metres in np.geomspace(1, 100, 21)
    ]
    assert counts[0] <= 60
    assert counts[-1] >= 0.98 * 300
    assert np.abs(np.diff(counts)).max() < 80


def test_rows_without_weight_are_not_looked_at():
    X, y, _ = copied(np.random.default_rng(0))
    weights = np.arange(300) % 3 * 0.1
    labels = find_twins(X, y, weights, np.zeros(3, bool))
    assert_array_equal(labels[weights > 0], labels_of(X[weights > 0], y[weights > 0]))
    assert_array_equal(labels[weights == 0], np.arange(100, 200))


def test_sparse_copies():
    X, y, truth = copied(np.random.default_rng(0), lambda X: X * (X > 2), columns=300)
    labels = find_twins(sparse.csr_array(X), y, np.ones(300), np.zeros(300, bool))
    assert share_misplaced(labels, truth) == 0


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_very_few_rows(rows):
    assert sorted(labels_of(*smooth(np.random.default_rng(0), rows))) == list(range(rows))
