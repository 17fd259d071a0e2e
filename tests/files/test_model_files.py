"""Saved models come back whole, and damaged files are refused."""

import io
import json
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit

from kernridge import (
    SVR,
    KernelPCA,
    KernelRidge,
    KernelRidgeCV,
    NystroemRidge,
    RandomFeatureRidge,
    load,
    save,
)
from kernridge._report.surface import validation_surface
from kernridge.exceptions import ModelFileError
from support import ROOT, problem, run_code, some_weights

FIXTURES = ROOT / "tests" / "fixtures" / "version1"
X, y, Z = problem(30)
NAMES = ["höhe", 'a "b"', "$c\n"]
MODELS = [
    KernelRidge(0.1, kernel="matern32", length_scale=[1, 2, 3], fit_intercept=True),
    KernelRidgeCV([0.01, 1], kernel="rbf", cv=KFold(3)),
    NystroemRidge(n_centers=8, gamma="median", random_state=0),
    RandomFeatureRidge(0.1, n_components=10, gamma="median", random_state=0),
    KernelPCA(2, kernel="rbf", fit_inverse_transform=True),
    SVR(),
]
every_estimator = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def everything(model, rows, learning=True):
    """All that a fitted model can say about these rows, by name."""
    if isinstance(model, KernelPCA):
        scores = model.transform(rows)
        return {"transform": scores} | (
            {"inverse": model.inverse_transform(scores)} if model.fit_inverse_transform else {}
        )
    said = {"predict": model.predict(rows), "contributions": model.contributions(rows)}
    if model.kernel != "precomputed":
        said["gradient"] = model.predict_gradient(rows)
    if hasattr(model, "predict_interval") and model.kernel != "precomputed":
        said |= {
            "std": model.predict(rows, return_std=True)[1],
            "interval": model.predict_interval(rows),
        }
    if isinstance(model, KernelRidgeCV):
        said["surface"] = validation_surface(model).errors
    if learning and hasattr(model, "partial_fit"):
        more = pickle.loads(pickle.dumps(model))
        said["partial_fit"] = more.partial_fit(rows, 1 + said["predict"]).predict(rows)
    return said


def round_trip(model, rows, folder):
    save(model, folder / "model")
    loaded = load(folder / "model")
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert_equal(everything(loaded, rows), everything(model, rows))
    for name, value in vars(model).items():
        if name.endswith("_") and name != "best_estimator_":
            assert_equal(getattr(loaded, name), value)
    return loaded


@every_estimator
@pytest.mark.parametrize("storage", ["frame", "float32", "sparse", "two targets"])
def test_a_loaded_model_gives_the_same_bits(model, storage, tmp_path):
    model, rows, targets = clone(model), X, y
    if storage == "frame":
        rows = pd.DataFrame(X, columns=NAMES)
    elif storage == "float32":
        rows, targets = X.astype(np.float32), y.astype(np.float32)
    elif storage == "sparse":
        rows = sparse.random_array((30, 100), density=0.1, random_state=0).tocsr()
        model.set_params(**({"length_scale": 2} if isinstance(model, KernelRidge) else {}))
    elif not isinstance(model, SVR):
        targets = X[:, :2] ** 2
    loaded = round_trip(model.fit(rows, targets), rows[:7], tmp_path)
    assert repr(loaded) == repr(model)


@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(),
        KernelRidge(np.array([2]), kernel="precomputed"),
        KernelRidgeCV(),
        KernelRidgeCV(
            np.logspace(-3, 0, 3), kernel=("poly", "rbf"), gammas=range(1, 3), degree=[2, 3]
        ),
        KernelRidgeCV(kernel="linear", cv=TimeSeriesSplit(3, gap=1)),
        KernelRidgeCV(kernel="rbf", cv=RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)),
        NystroemRidge(centers=pd.DataFrame(Z), kernel="linear"),
        SVR(kernel="precomputed"),
        SVR(kernel="linear", epsilon=100),
    ],
)
def test_other_settings(model, tmp_path):
    rows = X @ X.T if model.kernel == "precomputed" else X
    round_trip(model.fit(rows, y, some_weights(30)), rows[:7], tmp_path)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_random_generator_goes_on_where_it_was(make, tmp_path):
    model = RandomFeatureRidge(1, n_components=10, gamma="median", random_state=make(0)).fit(X, y)
    loaded = round_trip(model, Z, tmp_path)
    assert_array_equal(loaded.fit(X, y).predict(Z), model.fit(X, y).predict(Z))


def test_a_stream_that_is_saved_after_few_rows_gains_centres_later(tmp_path):
    model = NystroemRidge(n_centers=20, gamma="median", random_state=0).partial_fit(X[:5], y[:5])
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.predict_interval(Z), model.predict_interval(Z))
    assert len(loaded.partial_fit(X[5:], y[5:]).centers_) == 20


def test_the_output_container_is_kept(tmp_path):
    model = KernelPCA(2).set_output(transform="pandas").fit(X)
    save(model, tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").transform(Z).equals(model.transform(Z))


@every_estimator
def test_version_1_files_still_load(model):
    name = type(model).__name__
    with np.load(FIXTURES / f"{name}.expected.npz") as expected:
        said = everything(
            load(FIXTURES / f"{name}.npz"), pd.DataFrame(expected["rows"], columns=NAMES)
        )
        for key in set(expected.files) - {"rows"}:
            assert_allclose(said[key], expected[key], rtol=1e-8, atol=1e-10)


def test_what_cannot_be_saved(tmp_path):
    path = tmp_path / "model.npz"
    with pytest.raises(ValueError, match=r"Python callable.*run code"):
        save(KernelRidge(kernel=np.dot).fit(X, y), path)
    with pytest.raises(NotFittedError):
        save(KernelRidge(), path)
    with pytest.raises(TypeError, match="model must be one of"):
        save(path, KernelRidge())
    with pytest.raises(TypeError, match=r"set_params\(cv=None\)"):
        save(KernelRidgeCV(kernel="linear", cv=KFold(3).split(X)).fit(X, y), path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        save(KernelRidge().fit(X, y), tmp_path / "nowhere" / "model.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
@pytest.mark.parametrize("killed", [False, True])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, killed):
    path = tmp_path / "model.npz"
    save(KernelRidge().fit(X, y), path)
    before = path.read_bytes()
    code = f"""
        import resource, signal, numpy as np, kernridge
        model = kernridge.KernelRidge().fit(np.ones((50_000, 2)), np.ones(50_000))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        kernridge.save(model, {str(path)!r})
    """
    result = run_code(code, check=False)
    assert path.read_bytes() == before
    if killed:
        assert result.returncode < 0
    else:
        assert "Could not save the model" in result.stderr
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_again_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "model.npz", tmp_path / "current"
    path.touch(0o600)
    link.symlink_to(path)
    save(KernelRidge().fit(X, y), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert isinstance(load(path), KernelRidge)


def contents(name):
    with np.load(FIXTURES / f"{name}.npz", allow_pickle=False) as stored:
        arrays = dict(stored)
    return json.loads(arrays.pop("header").tobytes()), arrays


def write(path, header, arrays):
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return path


def test_foreign_and_newer_files(tmp_path):
    path = tmp_path / "model.npz"
    header, arrays = contents("KernelRidge")
    with pytest.raises(ModelFileError, match=r"version 5.*Upgrade"):
        load(write(path, header | {"version": 5}, arrays))
    with pytest.raises(ModelFileError, match="does not hold numbers"):
        load(write(path, header, arrays | {"a0": np.array([print], dtype=object)}))
    np.savez(path, X=X)
    for foreign in path.read_bytes(), b"", b"x,y\n1,2\n", pickle.dumps(KernelRidge()):
        path.write_bytes(foreign)
        with pytest.raises(ModelFileError, match="not a kernridge model"):
            load(path)


@pytest.mark.parametrize("lying_directory", [False, True])
def test_an_absurd_size_is_refused_before_allocation(tmp_path, lying_directory):
    header, arrays = contents("KernelRidge")
    del arrays["a0"]
    path, declared = write(tmp_path / "model.npz", header, arrays), io.BytesIO()
    np.lib.format.write_array_header_1_0(
        declared, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("a0.npy", declared.getvalue())
        archive.getinfo("a0.npy").file_size += 8 * 10**13 * lying_directory
    with pytest.raises(
        (ModelFileError, MemoryError), match="needs 80 TB" if lying_directory else "not that size"
    ):
        load(path)


@every_estimator
def test_shapes_that_disagree(model, tmp_path):
    header, arrays = contents(type(model).__name__)
    state = header["model"]["state"]
    for field in "points", "dual", "intercept":
        name = state["expansion"][field]["array"]
        for changed in (
            np.concatenate([arrays[name]] * 2),
            arrays[name][None],
            arrays[name] * np.nan,
        ):
            with pytest.raises(ModelFileError, match=r"shapes disagree|wrong type or value"):
                load(write(tmp_path / "model.npz", header, arrays | {name: changed}))


@every_estimator
def test_random_damage_is_refused_or_harmless(model, tmp_path):
    source, path = FIXTURES / f"{type(model).__name__}.npz", tmp_path / "model.npz"
    whole, rng, rows = source.read_bytes(), np.random.default_rng(0), pd.DataFrame(Z, columns=NAMES)
    expected, refused = everything(load(source), rows), 0
    for trial in range(150):
        damaged = bytearray(whole)
        if trial % 3:
            damaged[rng.integers(len(whole))] ^= rng.integers(1, 256)
        else:
            start = rng.integers(len(whole))
            del damaged[start : None if trial % 2 else start + 50]
        path.write_bytes(damaged)
        try:
            loaded = load(path)
        except (ModelFileError, MemoryError):
            refused += 1
        else:
            assert_equal(everything(loaded, rows), expected)
    assert refused > 100


def answers(model, rows):
    if is_classifier(model):
        method = getattr(model, "predict_proba", model.decision_function)
        return {"scores": method(rows)}
    # Later releases may learn from more rows in another way.
    return everything(model, rows, learning=False)


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES.parent.glob("version[234]/*.expected.npz")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_later_files_still_load(path):
    model = load(path.with_name(path.name.replace(".expected", "")))
    with np.load(path) as expected:
        rows = pd.DataFrame({name: expected[f"column {name}"] for name in model.feature_names_in_})
        said = answers(model, rows)
        for key in (key for key in expected.files if not key.startswith("column")):
            assert_allclose(said[key], expected[key], rtol=1e-7, atol=1e-9)
