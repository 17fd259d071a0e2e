"""Every public class has an example that runs, and the manual names all that is public."""

import doctest
import inspect

import pytest

import kernridge
from kernridge import exceptions, families, kernels, plot
from support import ROOT

PUBLIC = {
    name: getattr(module, name)
    for module in (kernridge, families, kernels, plot)
    for name in module.__all__
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    assert test.examples or not inspect.isclass(PUBLIC[name])
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


def test_the_reference_names_everything_before_it_is_rendered():
    page = (ROOT / "docs" / "api.md").read_text("utf-8").partition(":::")[0]
    methods = [
        name
        for estimator in map(PUBLIC.get, kernridge.__all__)
        if inspect.isclass(estimator)
        for name, method in inspect.getmembers(estimator, inspect.isfunction)
        if method.__module__.startswith("kernridge") and not name.startswith(("_", "set_"))
    ]
    assert {name for name in [*PUBLIC, *exceptions.__all__, *methods] if name not in page} == set()
