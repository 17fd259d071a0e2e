"""Times contenders side by side, and records their answers and peak memory."""

import ctypes
import gc
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

# A library's idle threads spin for a while, and would slow whoever runs next.
SETTLE_SECONDS = 0.15
# A turn is consecutive runs of one contender. The first pays for touching fresh memory, which is
# slow on virtual machines, and the later ones do not. Quick work is repeated to fill a turn.
RUNS_IN_A_TURN, SHORTEST_TURN_SECONDS = 3, 0.2
# No run is added to a turn that has lasted this long.
LONGEST_TURN_SECONDS = 20.0


@dataclass
class Result:
    value: Any
    megabytes: float
    times: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return min(self.times)


def status(name: str) -> float:
    match = re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(match[1]) * 1024 / 1e6 if match else math.nan


def measure(work: Callable[[], Any]) -> Result:
    """One cold run. Its memory is the peak resident size above what the process held before."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    time.sleep(SETTLE_SECONDS)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = status("VmRSS"), time.perf_counter()
    value = work()
    seconds = time.perf_counter() - start
    return Result(value, status("VmHWM") - before, [seconds])


def best_of_turn(
    work: Callable[[], Any], runs: int = RUNS_IN_A_TURN, longest: float = LONGEST_TURN_SECONDS
) -> float:
    """The shortest time of several consecutive runs. Infinity if `longest` leaves room for none."""
    best, spent, done = math.inf, 0.0, 0
    while spent < longest and (done < runs or spent < SHORTEST_TURN_SECONDS):
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        best, spent, done = min(best, seconds), spent + seconds, done + 1
    return best


def race(
    contenders: dict[str, Callable[[], Any]], rounds: int = 2, longest: float = LONGEST_TURN_SECONDS
) -> dict[str, Result]:
    """Gives each contender a turn in each round, and keeps its best time. Its very first run also
    gives its value and its memory. `longest=0` makes that run the only one of the first round."""
    results = {}
    for name, work in contenders.items():
        first = results[name] = measure(work)
        first.times.append(best_of_turn(work, RUNS_IN_A_TURN - 1, longest - first.seconds))
    for _ in range(rounds - 1):
        for name, work in contenders.items():
            time.sleep(SETTLE_SECONDS)
            results[name].times.append(best_of_turn(work, longest=longest))
    return results


def agreement(actual: Any, expected: Any, allowed: float, scale: float = 1.0) -> float:
    """The largest difference over `scale`. A benchmark with a wrong answer stops here."""
    error = float(np.abs(actual - expected).max() / scale)
    if not error <= allowed:
        raise SystemExit(f"Wrong answer: the error is {error:.2g}, and {allowed:.2g} is allowed.")
    return error


def rmse(predicted: Any, actual: Any) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))
