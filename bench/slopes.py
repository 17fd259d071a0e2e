"""Learning from slopes: ethanol's forces against sGDML, and two simulators with gradients."""

import logging
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy.stats import qmc

from harness import agreement, race, rmse
from kernridge import KernelRidge, KernelRidgeCV
from kernridge.kernels import Matern, Symmetric
from report import duration, size, table, times
from workloads import Floats

# sGDML's kernel and ridge. It sums over the permutations, where Symmetric takes their mean.
_LENGTH, _RIDGE = 20.0, 1e-10
_ATOMS = np.array(
    [
        [0, 1, 2, *pair, *np.roll(methyl, turn), 8]
        for pair, methyl in [((3, 4), (5, 6, 7)), ((4, 3), (5, 7, 6))]
        for turn in range(3)
    ]
)
_I, _J = np.tril_indices(9, -1)
_PLACES = np.zeros((9, 9), int)
_PLACES[_I, _J] = _PLACES[_J, _I] = np.arange(len(_I))
_KERNEL = Symmetric(Matern(_LENGTH, nu=2.5), _PLACES[_ATOMS[:, _I], _ATOMS[:, _J]])
_SIGNS = (np.eye(9)[_I] - np.eye(9)[_J])[..., None]


def _described(positions: Floats) -> tuple[Floats, Floats]:
    """The inverse distances, and their derivatives in the positions."""
    gaps = positions[:, _I] - positions[:, _J]
    inverse = (gaps**2).sum(axis=2) ** -0.5
    pulls = -gaps * inverse[..., None] ** 3
    return inverse, (_SIGNS * pulls[:, :, None]).reshape(len(positions), len(_I), -1)


def _ethanol() -> dict[str, Floats]:
    path = Path(os.environ.get("KERNRIDGE_DATA", ""), "ethanol.npz")
    return dict(np.load(path)) if path.exists() else {}


def _fit(model: Any, data: dict[str, Floats], count: int) -> Any:
    X, jacobian = _described(data["Rtr"][:count])
    return model.fit(X, gradients=-data["Ftr"][:count].reshape(count, -1), jacobian=jacobian)


def _forces(model: Any, positions: Floats) -> Floats:
    X, jacobian = _described(positions)
    return -model.predict_gradient(X, jacobian=jacobian)


def _fit_peer(data: dict[str, Floats], count: int) -> Any:
    # Without torch, sGDML still reads that name as it is imported.
    with mock.patch("builtins.torch", None, create=True):
        from sgdml.predict import GDMLPredict
        from sgdml.train import GDMLTrain

    vars(np).setdefault("in1d", np.isin)  # its name before numpy 2
    logging.disable(logging.WARNING)
    task = dict.fromkeys(["dataset_name", "dataset_theory", "md5_train", "md5_valid"], "")
    task |= {key: data[key[0] + "tr"][:count] for key in ("R_train", "F_train", "E_train")}
    task |= {"z": np.array([6, 6, 8, *[1] * 6]), "perms": _ATOMS, "sig": _LENGTH, "lam": _RIDGE}
    task |= {"idxs_train": np.arange(count), "idxs_valid": np.arange(0)}
    task |= {"use_E": True, "use_E_cstr": False, "use_sym": True}
    processes = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))
    return GDMLPredict(GDMLTrain(max_processes=processes).train(task), max_processes=1)


def _errors(data: dict[str, Floats], forces: Floats, energy: Callable[[Floats], Floats]) -> str:
    """In meV. Forces leave a constant in the energy, which some training geometries give."""
    offset = np.mean(data["Etr"][:200].ravel() - energy(data["Rtr"][:200]))
    misses = (
        forces.ravel() - data["Fte"].ravel(),
        energy(data["Rte"]) + offset - data["Ete"].ravel(),
    )
    return ", ".join(f"{1000 * np.abs(own).mean():.1f}" for own in misses)


def _our_errors(data: dict[str, Floats], model: Any) -> str:
    return _errors(data, _forces(model, data["Rte"]), lambda R: model.predict(_described(R)[0]))


def against_sgdml(count: int) -> Iterator[list[str]]:
    if not (data := _ethanol()):
        return
    model = KernelRidge(_RIDGE / len(_ATOMS), kernel=_KERNEL, tol=1e-8)
    fits = {"peer": partial(_fit_peer, data, count), "ours": partial(_fit, model, data, count)}
    peer, ours = race(fits, 1, 8.0).values()

    def theirs(positions: Floats) -> Any:
        return peer.value.predict(positions.reshape(len(positions), -1))

    forces = theirs(data["Rte"])[1]
    agreement(_forces(model, data["Rte"]), forces, 1e-4, forces.std())
    yield [
        f"fit {count:,} geometries",
        f"{duration(peer.seconds)}, {size(peer.megabytes)}",
        f"{duration(ours.seconds)}, {size(ours.megabytes)}",
        f"**{times(peer.seconds / ours.seconds)}**",
        _errors(data, forces, lambda R: theirs(R)[0]),
        _our_errors(data, model),
    ]
    for new in data["Rte"][:1], data["Rte"]:
        work = {"peer": partial(theirs, new), "ours": partial(_forces, model, new)}
        slow, quick = (own.seconds for own in race(work, 1).values())
        speeds = duration(slow), duration(quick), f"**{times(slow / quick)}**"
        yield [f"forces for {len(new):,}", *speeds, "", ""]


def _tuned(count: int) -> Iterator[list[str]]:
    if data := _ethanol():
        kernel = Symmetric(Matern(np.full(len(_I), _LENGTH), nu=2.5), _KERNEL.permutations)
        work = partial(_fit, KernelRidgeCV(kernel=kernel), data, count)
        (found,) = race({"ours": work}, 1, 0).values()
        errors = _our_errors(data, found.value)
        yield [f"tune on {count} geometries", "", duration(found.seconds), "", "", errors]


def _borehole(x: Any) -> Any:
    rw, r, Tu, Hu, Tl, Hl, L, Kw = x.T
    log = np.log(r / rw)
    return 2 * np.pi * Tu * (Hu - Hl) / log / (1 + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl)


def _wing_weight(x: Any) -> Any:
    Sw, Wfw, A, sweep, q, taper, tc, Nz, Wdg, Wp = x.T
    cos = np.cos(sweep * np.pi / 180)
    shape = (A / cos**2) ** 0.6 * q**0.006 * taper**0.04 * (100 * tc / cos) ** -0.3
    return 0.036 * Sw**0.758 * Wfw**0.0035 * shape * (Nz * Wdg) ** 0.49 + Sw * Wp


_SIMULATORS = {
    "borehole": (
        _borehole,
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
    ),
    "wing weight": (
        _wing_weight,
        [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025],
        [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08],
    ),
}


def _simulators(designs: int = 5) -> Iterator[list[str]]:
    for name, (function, low, high) in _SIMULATORS.items():
        new = np.random.default_rng(0).uniform(low, high, (2000, len(low)))
        truth, errors, seconds = function(new), [], []
        for seed in range(designs):
            X = qmc.scale(qmc.LatinHypercube(len(low), seed=seed).random(20), low, high)
            # A complex step gives a derivative with no cancellation.
            slopes = np.array([function(X + 1e-30j * way).imag for way in np.eye(len(low))]).T
            work = partial(KernelRidgeCV().fit, X, function(X), gradients=1e30 * slopes)
            (found,) = race({"ours": work}, 1, 0).values()
            plain = KernelRidgeCV().fit(X, function(X))
            errors.append([rmse(own.predict(new), truth) for own in (plain, found.value)])
            seconds.append(found.seconds)
        shares = np.array(errors) / truth.std()
        cells = (f"{np.median(own):.2%} ({own.max():.2%})" for own in shares.T)
        yield [name, *cells, duration(float(np.median(seconds)))]


def main() -> None:
    header = ["", "sGDML", "kernridge", "speed-up", "its errors", "ours"]
    table("ethanol", header, (row for rows in (against_sgdml(200), _tuned(200)) for row in rows))
    table("simulators with gradients", ["", "values alone", "with slopes", "time"], _simulators())
