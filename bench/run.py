"""Runs benchmark suites, and rewrites their tables and plots in the docs. Needs Linux."""

import argparse
import importlib

SUITES = ["exact", "solvers", "tuning", "accuracy", "approximate", "scale", "relatives"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {SUITES}; default all")
    chosen = parser.parse_args().suites or SUITES
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"unknown suite {sorted(unknown)}; choose from {SUITES}")
    for suite in chosen:
        importlib.import_module(suite).main()
