"""Data and checks that many test files use."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
# The longest wait for a thread, a worker or a task. It only ends a hang.
WAIT_SECONDS = 120

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's accounts of memory")


def problem(rows=60, features=3, targets=None, seed=0):
    """Positive X, which every kernel takes, a noisy smooth y, and rows to predict."""
    rng = np.random.default_rng(seed)
    X, Z = rng.uniform(0.1, 2, (rows, features)), rng.uniform(0.1, 2, (25, features))
    y = np.sin(X @ rng.normal(size=(features, targets or 1)) * 2 / np.sqrt(features))
    y += 0.5 + 0.1 * rng.normal(size=y.shape)
    return X, y if targets else y[:, 0], Z


def survey(rows, columns=2, seed=0):
    """Points in clusters of many sizes, a noisy field on them, and points in and between those."""
    rng = np.random.default_rng(seed)
    centres, radii = rng.random((12, columns)), np.geomspace(0.003, 0.2, 12)[:, None]
    cluster = rng.integers(0, 12, rows + 20)
    X = centres[cluster] + radii[cluster] * rng.normal(size=(rows + 20, columns))
    y = np.sin(9 * X[:rows, 0]) * np.cos(5 * X[:rows, -1]) + 0.1 * rng.normal(size=rows)
    return X[:rows], y, np.vstack([X[rows:], rng.random((20, columns))])


def some_weights(rows, seed=0):
    """Uneven, with every seventh row dropped."""
    weights = np.random.default_rng(seed).uniform(0.2, 3, rows)
    weights[3::7] = 0
    return weights


def assert_close(actual, expected, y, tolerance=1e-9):
    """The largest error, as a share of std(y), is within the tolerance."""
    assert np.shape(actual) == np.shape(expected)
    error = np.max(np.abs(actual - expected) / np.std(y, axis=0))
    assert error <= tolerance


def data_file(name):
    folder = os.environ.get("KERNRIDGE_DATA")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"needs {name} in the folder that KERNRIDGE_DATA names")
    return Path(folder) / name


def run_python(*arguments, launcher=(), cwd=None, check=True, **environment):
    result = subprocess.run(
        [*launcher, sys.executable, *map(str, arguments)],
        env={**os.environ, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def run_code(code, **options):
    return run_python("-c", textwrap.dedent(code), **options)


PEAK = """
    import numpy as np, re
    from kernridge import *
    def status(field):
        return 1024 * int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
    rng = np.random.default_rng(0)
    {setup}
    open("/proc/self/clear_refs", "w").write("5")
    before = status("VmRSS")
    {work}
    print(status("VmHWM") - before)
"""


def peak_growth(setup, work):
    return int(run_code(PEAK.format(setup=setup, work=work), OMP_NUM_THREADS="2").stdout)
