"""Times contenders side by side, and records their answers and peak memory."""

import ctypes
import gc
import math
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

# A library's idle threads spin for a while, and would slow whoever runs next.
SETTLE_SECONDS = 0.15
SHORTEST_BATCH_SECONDS = 0.1


@dataclass
class Result:
    value: Any
    megabytes: float
    times: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


def status(name: str) -> float:
    match = re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(match[1]) * 1024 / 1e6 if match else math.nan


def measure(work: Callable[[], Any]) -> Result:
    """One run. Its memory is the peak resident size above what the process held before."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    time.sleep(SETTLE_SECONDS)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = status("VmRSS"), time.perf_counter()
    value = work()
    seconds = time.perf_counter() - start
    return Result(value, status("VmHWM") - before, [seconds])


def race(contenders: dict[str, Callable[[], Any]], rounds: int = 5) -> dict[str, Result]:
    """Runs the contenders in turn, `rounds` times. Quick ones are timed in batches, after a first
    run that only measures memory."""
    results = {name: measure(work) for name, work in contenders.items()}
    batches = {name: math.ceil(SHORTEST_BATCH_SECONDS / r.seconds) for name, r in results.items()}
    if max(result.seconds for result in results.values()) < 2:
        for result in results.values():
            result.times.clear()
    while any(len(result.times) < rounds for result in results.values()):
        for name, work in contenders.items():
            time.sleep(SETTLE_SECONDS)
            batch = []
            for _ in range(batches[name]):
                start = time.perf_counter()
                work()
                batch.append(time.perf_counter() - start)
            results[name].times.append(statistics.median(batch))
    return results


def agreement(actual: Any, expected: Any, allowed: float, scale: float = 1.0) -> float:
    """The largest difference over `scale`. A benchmark with a wrong answer stops here."""
    error = float(np.abs(actual - expected).max() / scale)
    if not error <= allowed:
        raise SystemExit(f"Wrong answer: the error is {error:.2g}, and {allowed:.2g} is allowed.")
    return error


def rmse(predicted: Any, actual: Any) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))
