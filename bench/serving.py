"""Requests to the default model of 5,000 diamonds, beside CatBoost."""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnxruntime
import polars as pl
from catboost import CatBoostRegressor

import kernridge
import tables
from harness import agreement, race
from kernridge import KernelRidgeCV, export_onnx
from report import duration, size, table, times

_LIST_MODULES = "import sys; print(*(m for m in sys.modules if m.startswith('sklearn')))"


def _line(request: str, ours, other_name: str, other, rounds: int = 2) -> list[str]:
    own, peer = race({"ours": ours, "other": other}, rounds, 1.0).values()
    cost = duration(own.seconds), size(own.megabytes)
    beside = f"{other_name}: {duration(peer.seconds)}"
    return [request, *cost, beside, times(own.seconds / peer.seconds)]


def _python(code: str) -> str:
    return subprocess.check_output([sys.executable, "-c", code], text=True)


def _rows(rows: int = 5000) -> Iterator[list[str]]:
    data, (every, y) = tables.split("diamonds", 0, rows), tables.whole("diamonds")
    model, text = KernelRidgeCV().fit(data.X, data.y), ["cut", "color", "clarity"]
    threads = int(os.environ.get("OMP_NUM_THREADS", -1))
    peer = CatBoostRegressor(verbose=False, allow_writing_files=False, thread_count=threads)
    boosted = partial(peer.fit(data.X, data.y, cat_features=text).predict, thread_count=threads)
    one, expected = every[:1], model.predict(every)
    record, polars_row = one.iloc[0].to_dict(), pl.from_pandas(one)
    for request, X, theirs in (
        ("one row of a pandas frame", one, one),
        ("one row of a polars frame", polars_row, polars_row),
        ("one dict", record, list(record.values())),
        (f"all {len(every):,} rows", every, every),
    ):
        found = model.predict(X)
        agreement(found, expected[: len(found)], 1e-8, y.std())
        yield _line(request, partial(model.predict, X), "CatBoost", partial(boosted, theirs))
    lower, upper = model.predict_interval(data.X_test)
    agreement(((lower <= data.y_test) & (data.y_test <= upper)).mean(), 0.95, 0.02)
    for request, X in ("one pandas row", one), ("one dict", record), ("20,000 rows", every[:20000]):
        interval, predict = partial(model.predict_interval, X), partial(model.predict, X)
        yield _line(f"intervals for {request}", interval, "`predict`", predict, 1)
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, Path(folder) / "model.onnx")
        session = onnxruntime.InferenceSession(Path(folder) / "model.onnx")
    feed = {name: every[name].to_numpy(object if name in text else float)[:1000] for name in every}
    error = agreement(session.run(None, feed)[0], expected[:1000], 1e-8, y.std())
    run = partial(session.run, None, {name: values[:1] for name, values in feed.items()})
    request = f"one row in onnxruntime, within {error:.0e} of std(y)"
    yield _line(request, run, "`predict`", partial(model.predict, record), 1)
    compileall.compile_dir(kernridge.__path__[0], quiet=1)  # as pip does when it installs
    for code in "import kernridge", "from kernridge import KernelRidgeCV":
        loaded = _python(f"{code}; {_LIST_MODULES}").split()
        modules = ", ".join(name for name in loaded if "._" not in name)
        ours, theirs = partial(_python, code), partial(_python, f"import {modules}")
        line = _line(f"`{code}`", ours, "scikit-learn", theirs, 4)
        yield [*line[:2], "", *line[3:]]  # its memory is another process's


def main() -> None:
    table("serving", ["request", "time", "memory", "beside", "ratio"], _rows())
