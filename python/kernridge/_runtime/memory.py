"""How much memory a computation may use, and the refusal when that is too little."""

import contextlib
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from .loader import core

# The rest is left for the caller's data, the interpreter and other programs.
_SAFE_SHARE = 0.85
# Asking the system would take longer than a computation this small.
_NEGLIGIBLE_BYTES = 16e6
# Large inputs are worked through in blocks of about this size.
BLOCK_BYTES = 8e6


def _container_headroom(root: Path = Path("/")) -> Iterator[int]:
    """Bytes left under each control group, of either version, that holds this process."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, limit, usage, prefix = "", "memory.max", "memory.current", ""
        elif "memory" in controllers.split(","):
            mount, prefix = "memory", "total_"
            limit, usage = "memory.limit_in_bytes", "memory.usage_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / mount / level
            # A level may be hidden from the container, or have the limit "max".
            with contextlib.suppress(OSError, ValueError):
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = dict(
                    row.split() for row in (folder / "memory.stat").read_text().splitlines()
                )
                cache = sum(
                    int(stat.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive")
                )
                yield free + cache


def _address_space_headroom() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms


def available_bytes() -> float:
    free = psutil.virtual_memory().available
    return max(0, min([free, *_container_headroom(), *_address_space_headroom()]))


def working_limit(memory_limit: float | None, most_needed: float = math.inf) -> float:
    """The bytes that a computation may use, given that it could never want more than so many."""
    limit = math.inf if memory_limit is None else memory_limit
    if most_needed <= _NEGLIGIBLE_BYTES:
        return limit
    return min(limit, _SAFE_SHARE * available_bytes())


def fits_in_memory(needed: float, memory_limit: float | None) -> bool:
    return needed <= working_limit(memory_limit, needed)


def _in_units(size: float) -> str:
    scale, unit = (1e12, "TB") if size >= 1e12 else (1e9, "GB") if size >= 1e9 else (1e6, "MB")
    return f"{size / scale:.3g} {unit}"


def require_memory(needed: float, what: str, cure: str, memory_limit: float | None = None) -> None:
    limit = working_limit(memory_limit, needed)
    if needed > limit:
        source = "allowed by memory_limit" if limit == memory_limit else "available"
        raise core.MemoryLimitError(
            f"{what} needs {_in_units(needed)} of memory, but only {_in_units(limit)} is "
            f"{source}. {cure}"
        )


def row_slices(rows: int, values_per_row: float, least: int = 1) -> list[slice]:
    """Cuts rows into blocks whose float64 values take about BLOCK_BYTES."""
    step = max(least, int(BLOCK_BYTES / (8 * max(values_per_row, 1))))
    return [slice(start, min(rows, start + step)) for start in range(0, rows, step)]
