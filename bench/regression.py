"""This build against another release, each in a process of its own, taking turns."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from harness import SETTLE_SECONDS
from regression_cases import CASES
from report import duration, table

ALLOWED_SLOWDOWN = 1.05
# A case takes turns for this long, and for up to three times as long while it seems slower. More
# turns can only bring each best time closer to the true one.
CASE_SECONDS = 4.0


class Release:
    """A process that runs the cases on the package in `folder`, or on the installed one."""

    def __init__(self, folder: Path | None) -> None:
        path = {"PYTHONPATH": str(folder.resolve())} if folder else {}
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("regression_cases.py")],
            env=os.environ | path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.about = self._reply()
        if folder and not Path(self.about["file"]).is_relative_to(folder.resolve()):
            raise SystemExit(f"kernridge came from {self.about['file']}, and not from {folder}.")

    def turn(self, case: str) -> dict[str, Any]:
        time.sleep(SETTLE_SECONDS)
        print(json.dumps(case), file=self.process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> dict[str, Any]:
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise SystemExit("A release stopped, for the reason above.")


def _rows(releases: list[Release], slower: list[str]) -> Iterator[list[str]]:
    for case in CASES:
        start, best, turns = time.perf_counter(), np.full(2, np.inf), 0
        patience = CASE_SECONDS
        while turns < 2 or time.perf_counter() - start < patience:
            replies = [release.turn(case) for release in releases]
            best, turns = np.minimum(best, [reply["seconds"] for reply in replies]), turns + 1
            ratio = best[1] / best[0]
            patience = CASE_SECONDS * (3 if ratio > ALLOWED_SLOWDOWN else 1)
        if ratio > ALLOWED_SLOWDOWN:
            slower.append(case)
        before, now = (np.array(reply["answer"]) for reply in replies)
        change = np.abs(now - before).max() / before.std()
        yield [case, *map(duration, best), f"{ratio:.2f}", f"{change:.0e}"]


def main(previous: Path) -> None:
    releases, slower = [Release(previous), Release(None)], []
    header = ["", releases[0].about["version"], "this release", "ratio", "change in the answer"]
    table("regression", header, _rows(releases, slower))
    for release in releases:
        release.process.communicate()
    if slower:
        print(f"Over {ALLOWED_SLOWDOWN - 1:.0%} slower: {'; '.join(slower)}.")
        raise SystemExit(1)
