"""Each instruction set's build gives the right answers, and only a safe one is loaded."""

import platform
import re
import shutil
import subprocess
from importlib.util import find_spec

import pytest

from kernridge import show_config
from kernridge._runtime.loader import VARIANT, installed_variants, usable_variants
from support import ROOT, WAIT_SECONDS, run_code, run_python

NUMERICAL_TESTS = [
    "core/test_linalg.py",
    "kernels/test_kernels.py",
    "estimators/test_kernel_ridge.py",
    "estimators/test_awkward_inputs.py",
    "exact/test_solvers.py",
]


@pytest.mark.parametrize("variant", [name for name in usable_variants() if name != VARIANT])
def test_the_other_variants_pass_the_numerical_tests(variant):
    shown = run_code("import kernridge; kernridge.show_config()", KERNRIDGE_ISA=variant)
    assert f"variant: {variant}\n" in shown.stdout
    files = [ROOT / "tests" / name for name in NUMERICAL_TESTS]
    run_python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *files, KERNRIDGE_ISA=variant)


def test_show_config(capsys):
    show_config()
    assert f"variant: {VARIANT}\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("variant", "reason"),
    [
        ("sse9", "is not a variant"),
        ("avx2" if VARIANT == "neon" else "neon", "this processor lacks"),
    ],
)
def test_an_impossible_variant_is_refused(variant, reason):
    result = run_code("import kernridge", KERNRIDGE_ISA=variant, check=False)
    assert "ImportError" in result.stderr
    assert reason in result.stderr


def require(variant, tool):
    if platform.machine() != "x86_64" or variant not in installed_variants():
        pytest.skip(f"needs the x86-64 {variant} variant")
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")


@pytest.mark.parametrize(
    ("variant", "too_new"), [("baseline", r"\tv\w+ .*%[xyz]mm"), ("avx2", r"%zmm|%k[0-7]")]
)
def test_a_variant_holds_no_newer_instructions(variant, too_new):
    require(variant, "objdump")
    module = find_spec(f"kernridge._core_{variant}").origin
    listing = subprocess.check_output(["objdump", "-d", module], text=True, timeout=WAIT_SECONDS)
    assert "%xmm" in listing
    assert not re.findall(too_new, listing)


older_processors = pytest.mark.parametrize(
    ("processor", "variant"), [("Nehalem", "baseline"), ("Haswell", "avx2")]
)


@older_processors
def test_an_older_processor_loads_its_variant(processor, variant):
    require(variant, "qemu-x86_64")
    # The loader alone, so that it does not matter whether numpy runs there.
    code = """
        import importlib.util, sys, types
        stand_in = types.SimpleNamespace(LinAlgError=ValueError)
        sys.modules["numpy"] = sys.modules["numpy.linalg"] = stand_in
        sys.modules["kernridge"] = importlib.util.module_from_spec(
            importlib.util.find_spec("kernridge")
        )
        from kernridge._runtime.loader import core
        print(core.__name__)
    """
    printed = run_code(code, launcher=["qemu-x86_64", "-cpu", processor], KERNRIDGE_ISA="").stdout
    assert printed == f"kernridge._core_{variant}\n"


@older_processors
def test_an_older_processor_fits(processor, variant):
    require(variant, "qemu-x86_64")
    emulator = ["qemu-x86_64", "-cpu", processor]
    if run_code("import numpy", launcher=emulator, check=False).returncode:
        pytest.skip(f"numpy itself cannot run on {processor}, as when OPENBLAS_CORETYPE is newer")
    code = """
        import os, numpy as np, kernridge
        X = np.random.default_rng(0).normal(size=(120, 20))
        for solver in "cholesky", "mixed", "cg":
            model = kernridge.KernelRidge(kernel="rbf", solver=solver).fit(X, X[:, 0])
            assert abs(model.predict(X) + model.dual_coef_ - X[:, 0]).max() < 1e-9
        kernridge.show_config()
        os.environ["KERNRIDGE_ISA"] = "avx512"
        try:
            kernridge._runtime.loader._choose_variant()
        except ImportError as error:
            print(error)
    """
    printed = run_code(code, launcher=emulator, KERNRIDGE_ISA="").stdout
    assert f"variant: {variant}\n" in printed
    assert "this processor lacks" in printed
