"""Prints results, and writes them between their markers in the docs."""

import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import sklearn
from matplotlib.figure import Figure
from threadpoolctl import threadpool_info

from kernridge._runtime.loader import VARIANT, core

DOCS = Path(__file__).parents[1] / "docs"


@dataclass
class Selection:
    only: str | None = None  # the one table or plot to make
    write: bool = True


SELECTION = Selection()


def wanted(name: str) -> bool:
    return SELECTION.only in (None, name)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def size(megabytes: float) -> str:
    return f"{megabytes / 1000:.2f} GB" if megabytes >= 1000 else f"{max(megabytes, 0):.0f} MB"


def times(ratio: float) -> str:
    return f"{ratio:.0f}×" if ratio >= 20 else f"{ratio:.1f}×" if ratio >= 2 else f"{ratio:.2f}×"


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    blas = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    return (
        f"{model[1] if model else platform.machine()}, {core.max_threads()} threads, {VARIANT}; "
        f"scikit-learn {sklearn.__version__} on OpenBLAS's {', '.join(sorted(blas))} kernels."
    )


def table(name: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if not wanted(name):
        return
    lines = []
    for cells in (header, ["---"] * len(header)):
        lines.append("| " + " | ".join(cells) + " |")
    print("", *lines, sep="\n")
    for cells in rows:
        lines.append("| " + " | ".join(cells) + " |")
        print(lines[-1], flush=True)
    print(_machine())
    start, end = f"<!-- {name} -->\n", f"<!-- end of {name} -->\n"
    body = "\n" + "\n".join(lines) + f"\n\n*{_machine()}*\n\n"
    for page in DOCS.glob("*.md") if SELECTION.write else ():
        before, found, rest = page.read_text().partition(start)
        if found:
            page.write_text(before + start + body + end + rest.partition(end)[2])


def save(figure: Figure, name: str) -> None:
    if SELECTION.write:
        figure.savefig(DOCS / "images" / f"{name}.png", dpi=110)
