"""With the kernel and the basis given, only the rows decide the model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from kernridge import NystroemRidge, RandomFeatureRidge
from kernridge._data.level_keys import keys_of
from kernridge.kernels import RBF, Categorical, Linear
from kernridge.kernels._waves import CODES
from support import assert_close, problem


def test_given_centres_leave_the_seed_nothing_to_choose():
    X, y, Z = problem(300, 1)
    first, *others = (
        NystroemRidge(0.1, centers=X[:30], kernel=RBF(1.0), random_state=seed).fit(X, y)
        for seed in range(4)
    )
    assert len(first.centers_) < 30
    for other in others:
        assert_array_equal(other.centers_, first.centers_)
        assert_close(other.predict(Z), first.predict(Z), y)


@pytest.mark.parametrize("kind", [NystroemRidge, RandomFeatureRidge])
@pytest.mark.parametrize("rows", [300, 60_000])  # within the sample, and beyond it
def test_batches_that_bring_new_levels_equal_one_fit(kind, rows):
    rng = np.random.default_rng(0)
    # With so many columns no rows are near copies, whose folds depend on the sample.
    X = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("uvwxyz"))
    X["shop"] = np.repeat(["c", "b", "a"], rows // 3)
    rare = np.arange(0, rows, rows // 10)
    X.loc[rare, "shop"] = [f"kiosk {row}" for row in rare]
    y = np.sin(X.x) + X.shop.str.len() / 5 + (X.shop == "b") + rng.normal(0, 0.1, rows)
    kernel = RBF(3.0, columns=list("uvwxyz")) * Categorical(columns=["shop"]) + Linear(
        columns=["x"]
    )
    basis = {"centers": X[:: rows // 20]} if kind is NystroemRidge else {"n_components": 40}
    whole = kind(kernel=kernel, solver="direct", random_state=0, **basis).fit(X, y)
    stream = clone(whole)
    for batch in np.split(np.arange(rows), 3):
        stream.partial_fit(X.iloc[batch], y[batch])
    new = pd.concat([X[:: rows // 50], X[:1].assign(shop="never seen")])
    weights = ([gram[-2, -2] for gram in m._posterior.sums().grams] for m in (stream, whole))
    assert_array_equal(*weights)  # of each fold
    assert_close(*(np.array(m.predict(new, return_std=True)) for m in (stream, whole)), y, 1e-7)


def test_levels_whose_keys_collide_stay_apart():
    names = tuple(f"shop {number**3}" for number in range(4000))
    short = keys_of(names) % CODES
    twins = np.flatnonzero(short == np.argmax(np.bincount(short.astype(int))))
    X = [[names[twins[0]]], [names[twins[1]]]]
    model = RandomFeatureRidge(1e-6, n_components=20, kernel=Categorical(0.0), random_state=0)
    assert model.fit(X, [0.0, 1.0]).score(X, [0.0, 1.0]) > 0.99
