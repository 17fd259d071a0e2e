"""Each instruction set's build gives the right answers, and only a safe one is loaded."""

import platform
import shutil

import pytest

from kernridge import show_config
from kernridge._loader import VARIANT, installed_variants, usable_variants
from support import ROOT, run_code, run_python

NUMERICAL_TESTS = ["linalg", "kernels", "kernel_ridge", "awkward_inputs", "solvers"]


@pytest.mark.parametrize("variant", [name for name in usable_variants() if name != VARIANT])
def test_the_other_variants_pass_the_numerical_tests(variant):
    shown = run_code("import kernridge; kernridge.show_config()", KERNRIDGE_ISA=variant)
    assert f"variant: {variant}\n" in shown.stdout
    files = [ROOT / "tests" / f"test_{name}.py" for name in NUMERICAL_TESTS]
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


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs qemu-x86_64 (Debian's qemu-user) on x86-64",
)
@pytest.mark.parametrize(("processor", "variant"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_an_older_processor(processor, variant):
    if variant not in installed_variants():
        pytest.skip(f"the {variant} variant was not built")
    code = """
        import os, numpy as np, kernridge
        X = np.random.default_rng(0).normal(size=(120, 20))
        for solver in "cholesky", "mixed", "cg":
            model = kernridge.KernelRidge(kernel="rbf", solver=solver).fit(X, X[:, 0])
            assert abs(model.predict(X) + model.dual_coef_ - X[:, 0]).max() < 1e-9
        kernridge.show_config()
        os.environ["KERNRIDGE_ISA"] = "avx512"
        try:
            kernridge._loader._choose_variant()
        except ImportError as error:
            print(error)
    """
    emulator = ["qemu-x86_64", "-cpu", processor]
    printed = run_code(code, launcher=emulator, KERNRIDGE_ISA="").stdout
    assert f"variant: {variant}\n" in printed
    assert "this processor lacks" in printed
