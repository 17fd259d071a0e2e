"""Runs benchmarks, and rewrites their tables and plots in the docs. Needs Linux.

A suite is any module in this folder with a function `main`, which calls `report.table` for each of
its tables. The rows are generators, so a table that was not asked for costs nothing.
"""

import argparse
import importlib
import re
import time
from pathlib import Path

import report


def suites() -> dict[str, list[str]]:
    """Each suite's tables and plots, read from its source so that no peer has to be installed."""
    sources = {path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("*.py"))}
    return {
        name: re.findall(r'\b(?:table|wanted)\(\s*"([^"]+)"', source)
        for name, source in sources.items()
        if re.search(r"^def main\(", source, re.MULTILINE)
    }


def run() -> None:
    known = suites()
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name}: {', '.join(tables)}" for name, tables in known.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="SUITE[:TABLE]", help="default: all suites")
    parser.add_argument("--previous", type=Path, help="for regression: another release's folder")
    parser.add_argument("--dry-run", action="store_true", help="print, and leave the docs alone")
    options = parser.parse_args()
    names = options.names or [name for name in known if name != "regression" or options.previous]
    chosen = [name.partition(":")[::2] for name in names]
    for suite, table in chosen:
        if suite not in known or (table and table not in known[suite]):
            parser.error(f"there is no {suite} {table}".strip() + "; --help lists what there is")
        if suite == "regression" and not options.previous:
            parser.error("regression needs --previous, a folder that holds the package kernridge")
    for suite, table in chosen:
        report.SELECTION.only, report.SELECTION.write = table or None, not options.dry_run
        start = time.perf_counter()
        importlib.import_module(suite).main(*[options.previous] * (suite == "regression"))
        print(f"{suite} took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    run()
