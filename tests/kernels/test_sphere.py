"""`Sphere` against the haversine formula, and against coordinates made by hand."""

import numpy as np
import pandas as pd
import pytest

import kernridge as kr
from kernridge.kernels import RBF, Filled, Linear, Mapped, Matern, Periodic, Sphere, Warped
from kernridge.kernels._arguments import settle_kernel
from kernridge.kernels._gaps import with_gaps_filled
from kernridge.kernels._prior import Extents
from kernridge.kernels._products import derivative_products

rng = np.random.default_rng(0)
X = rng.uniform([0, -90, -180], [10, 90, 180], (60, 3))
table = pd.DataFrame(X, columns=["depth", "lat", "lon"])
y = np.sin(np.radians(X[:, 2])) * np.cos(np.radians(X[:, 1])) + X[:, 0] / 10
KERNEL = Matern([4000.0, 8.0], nu=2.5, columns=[Sphere("lon", "lat"), "depth"])
BY_HAND = Matern([4000.0] * 3 + [8.0], nu=2.5)


def by_hand(X):
    lat, lon = np.radians(X[:, 1:]).T
    unit = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return np.column_stack([6371.0088 * unit, X[:, 0]])


def close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def test_the_distance_is_the_chord_in_km_and_has_no_seam():
    lat, lon = np.radians(X[:, 1:]).T[:, :, None]
    haversine = np.sin((lat - lat.T) / 2) ** 2
    haversine += np.cos(lat) * np.cos(lat.T) * np.sin((lon - lon.T) / 2) ** 2
    kernel = Matern(3000.0, nu=0.5, columns=Sphere(2, 1))
    close(kernel(X), np.exp(-2 * 6371.0088 * np.sqrt(haversine) / 3000))
    same = kernel(
        [[0, 10, -180], [0, 90, 12], [0, 0, -1]], [[0, 10, 180], [0, 90, 99], [0, 0, 359]]
    )
    assert (same.diagonal() == 1).all()
    assert Matern({Sphere("lon", "lat"): 4000.0, "depth": 8.0}, nu=2.5) == KERNEL


@pytest.mark.parametrize(
    "make",
    [
        lambda k: kr.KernelRidge(0.01, kernel=k),
        lambda k: kr.KernelRidge(0.01, kernel=k, error_bars="nearest"),
        lambda k: kr.RandomFeatureRidge(0.01, kernel=k, n_components=40, random_state=0),
    ],
)
def test_a_saved_model_is_that_of_the_coordinates(make, tmp_path):
    kr.save(make(KERNEL).fit(table[:50], y[:50]), tmp_path / "model.npz")
    found = kr.load(tmp_path / "model.npz").predict(table[50:], return_std=True)
    expected = make(BY_HAND).fit(by_hand(X[:50]), y[:50])
    close(found, expected.predict(by_hand(X[50:]), return_std=True), 1e-7)


def test_gradients_are_per_degree():
    model = kr.KernelRidge(0.01, kernel=KERNEL).fit(table[:50], y[:50])
    new, steps = table[50:], 1e-4 * np.eye(3)
    moves = [
        np.subtract(*(model.predict(new + s, return_std=True) for s in (h, -h))) for h in steps
    ]
    slopes = np.transpose(moves, (1, 2, 0)) / 2e-4
    close(model.predict_gradient(new), slopes[0], 1e-7)
    close(model.predict_std_gradient(new), slopes[1], 1e-7)


def test_it_has_one_entry_in_theta():
    kernel = RBF([8.0, 4000.0], columns=[0, Sphere(2, 1)])
    settled, K = settle_kernel(X, None, kernel), kernel(X)
    squares = ((by_hand(X)[:, None] - by_hand(X)) / [4000, 4000, 4000, 8]) ** 2
    slopes = np.array([K * squares[..., 3], K * squares[..., :3].sum(axis=-1)])
    points = settled.points("X", X)
    close(derivative_products(settled, X, points, y).T, slopes @ y)
    close(settled.derivatives(X, points, np.outer(y, y), X, 0 * X), slopes @ y @ y)
    sizes = np.array([2.0, 30, 50, 40])
    prior = kernel._prior("length_scale", kernel.theta, Extents(sizes, sizes))
    close(prior.centre, np.log([2, 50]))


def test_it_can_read_its_coordinates_from_a_matrix():
    kernel, places = RBF([8.0, 4000.0], columns=[0, Sphere(2, 1)]), {}
    moved = kernel._reading(lambda column: places.setdefault(column, len(places)))
    values = settle_kernel(X, None, Linear(columns=[*places])).features.of(X)
    close(moved.with_theta([1, 9])(values), kernel.with_theta([1, 9])(X))


def test_gaps():
    holed = table.assign(lat=table.lat.mask(table.index == 0))
    with pytest.raises(ValueError, match="'lat' has missing values"):
        KERNEL(holed)
    filled = Matern([4000.0, 8.0], nu=2.5, columns=[Sphere("lon", Filled("lat", 5.0)), "depth"])
    close(filled(holed), KERNEL(holed.fillna(5.0)))
    kernel = with_gaps_filled(kr.KernelRidge(kernel=KERNEL).fit(table, y)._model.kernel, X)
    close(kernel.expression(holed), KERNEL(holed.fillna(table.lat.median())))


def test_it_is_tuned():
    model = kr.KernelRidgeCV(kernel=KERNEL).fit(table[:50], y[:50])
    assert np.shape(model.kernel_.length_scale) == (2,)
    assert model.score(table[50:], y[50:]) > 0.99


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RBF(columns=[Sphere("lat", "lon")]), "from -90 to 90"),
        (lambda: RBF([1.0] * 3, columns=[Sphere("lon", "lat")]), "3 values, but there are 1"),
        (lambda: Periodic(columns=[Sphere("lon", "lat")]), "no meaning on a Sphere"),
        (lambda: RBF(columns=[Filled(Sphere("lon", "lat"), 0)]), "single columns"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()(table)


def test_long_lists_are_abridged():
    assert repr(RBF([2.0] * 8)) == "RBF([2, 2, 2, 2, 2, 2, 2, 2])"
    short = "[0, 1, 2, ... 9 in all]"
    assert repr(Warped("a", range(9), range(9))) == f"Warped('a', {short}, {short})"
    wide = Mapped(RBF(np.ones(300)), np.ones((300, 1000)), columns=range(1000))
    assert len(repr(wide)) < 200
