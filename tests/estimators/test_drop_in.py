"""scikit-learn's own tests of the estimators that ours replace, run on ours."""

import importlib
import inspect
import itertools
import re

import pytest
import sklearn
from sklearn import svm

import kernridge
from support import ROOT, problem

MODULES = {
    "KernelRidge": "sklearn.tests.test_kernel_ridge",
    "KernelPCA": "sklearn.decomposition.tests.test_kernel_pca",
    "SVR": "sklearn.svm.tests.test_svm",
}
# The cases that fail on purpose, each with words from its row in docs/scikit-learn.md.
DIFFERENCES = {
    "test_precomputed_kernel_not_psd-randomized": '`eigen_solver="randomized"` on an indefinite',
    "test_svr_errors": "a kernel function that returns the wrong shape",
    "test_negative_sample_weights_mask_all_samples": "a negative weight, or weights that are all",
    "test_sparse_fit_support_vectors_empty": "`SVR.dual_coef_` is a dense array",
}


def _parameter_sets(test):
    """Each combination of the test's `parametrize` marks, as keyword arguments."""
    axes = []
    for mark in getattr(test, "pytestmark", []):
        if mark.name == "parametrize":
            names, cases = mark.args
            names = re.split(r",\s*", names) if isinstance(names, str) else names
            rows = [getattr(case, "values", [case] if len(names) == 1 else case) for case in cases]
            axes.append([dict(zip(names, row, strict=True)) for row in rows])
    if "global_random_seed" in inspect.signature(test).parameters:
        axes.append([{"global_random_seed": 42}])
    return [dict(item for axis in mix for item in axis.items()) for mix in itertools.product(*axes)]


def _cases():
    for name, path in MODULES.items():
        module = importlib.import_module(path)
        for title, test in vars(module).items():
            if not title.startswith("test_"):
                continue
            builds_one = name != "SVR" or re.search(r"svm\.SVR\(", inspect.getsource(test))
            for arguments in _parameter_sets(test):
                if builds_one or any(value is svm.SVR for value in arguments.values()):
                    words = [value for value in arguments.values() if isinstance(value, str)]
                    label = "-".join([title, *(word for word in words if " " not in word)])
                    difference = DIFFERENCES.get(label, DIFFERENCES.get(title))
                    marks = [pytest.mark.xfail(reason=difference, strict=True)] * bool(difference)
                    yield pytest.param(name, module, test, arguments, id=label, marks=marks)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "module", "test", "arguments"), list(_cases()))
def test_scikit_learns_test(name, module, test, arguments, monkeypatch):
    theirs, ours = getattr(module, name), getattr(kernridge, name)
    monkeypatch.setattr(module, name, ours)
    monkeypatch.setattr(svm, name, ours, raising=False)
    test(**{key: ours if value is theirs else value for key, value in arguments.items()})


@pytest.mark.parametrize("words", DIFFERENCES.values())
def test_each_difference_is_in_the_manual(words):
    assert words in (ROOT / "docs" / "scikit-learn.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", MODULES)
def test_every_argument_and_fitted_attribute_is_there(name):
    X, y, _ = problem()
    theirs = getattr(importlib.import_module(MODULES[name]), name)(kernel="linear").fit(X, y)
    ours = getattr(kernridge, name)(**theirs.get_params()).fit(X, y)
    fitted = [
        word for word in dir(theirs) if re.fullmatch("[^_].*_", word) and hasattr(theirs, word)
    ]
    assert [word for word in fitted if not hasattr(ours, word)] == []


@pytest.mark.parametrize("name", ["KernelRidge", "KernelRidgeCV", "NystroemRidge", "SVR"])
def test_metadata_requests_are_saved(name, tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = getattr(kernridge, name)().set_fit_request(sample_weight="trust")
        model.set_score_request(sample_weight=False)
    kernridge.save(model.fit(*problem()[:2]), tmp_path / "model.npz")
    routing = kernridge.load(tmp_path / "model.npz").get_metadata_routing()
    assert routing.fit.requests["sample_weight"] == "trust"
    assert routing.score.requests == {"sample_weight": False, "exposure": None}
