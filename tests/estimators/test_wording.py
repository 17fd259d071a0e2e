"""Summaries and errors name the right thing."""

import numpy as np
import pytest

from kernridge import KernelRidge, KernelRidgeCV
from kernridge.kernels import RBF, Constant, Symmetric
from support import problem

X, y, _ = problem(30, 3)
SWAPPED = Symmetric(RBF(), [[0, 1, 2], [1, 0, 2]])


def test_the_summary_of_a_precomputed_kernel():
    summary = KernelRidgeCV(kernel="precomputed").fit(X @ X.T, y).summary()
    assert summary.startswith("Model: precomputed,")


def test_the_summary_of_terms_without_names_under_a_link():
    first, second = (Constant() + RBF(columns=[j]) for j in range(2))
    model = KernelRidgeCV(kernel=first * second + RBF(columns=[2]), family="lognormal")
    summary = model.fit(X, np.exp(np.sin(X).sum(axis=1))).summary()
    assert "(a constant + rbf of x0) × (a constant + rbf of x1)" in summary
    assert " in x2" in summary
    assert "\nx2 " in summary
    assert "effect on the link" in summary


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": SWAPPED}, "Symmetric.* is evaluated in Python"),
        ({"kernel": "sigmoid"}, "positive definite, but Sigmoid"),
        ({"kernel": "rbf", "alpha": 0}, "alpha > 0, but alpha is 0"),
    ],
)
def test_why_a_solver_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        KernelRidge(solver="cg", **options).fit(X, y)


def test_why_a_whole_matrix_is_needed():
    with pytest.raises(MemoryError, match=r"Symmetric.* is evaluated in Python"):
        KernelRidge(kernel=SWAPPED, memory_limit=5000).fit(X, y)


@pytest.mark.parametrize("family", ["box_cox", "lognormal", "gamma"])
def test_the_cure_for_negative_amounts_takes_them(family):
    with pytest.raises(ValueError, match="use family='gaussian'"):
        KernelRidge(family=family).fit(X, -np.abs(y))
