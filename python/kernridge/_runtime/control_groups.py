"""The limits that Linux's control groups, of either version, put on a container or a service."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

# A group may be hidden from the container, lack a file, or have the limit "max".
_ABSENT = OSError, ValueError
# Each limit on memory, with the file of its usage and the prefix of its statistics. Above
# memory.high a process is not killed, but it is slowed almost to a halt.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """The folder of each group that holds this process, from its own up to the outermost."""
    with contextlib.suppress(*_ABSENT):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = root / "sys/fs/cgroup" / (controller if controllers else "")
                own = Path(group.lstrip("/"))
                yield from (mount / folder for folder in (own, *own.parents))


def _file_cache(group: Path, prefix: str) -> int:
    """Cached files count as used, but are dropped when the memory is needed."""
    try:
        statistics = dict(row.split() for row in (group / "memory.stat").read_text().splitlines())
        return sum(int(statistics.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
    except _ABSENT:
        return 0


def memory_headroom(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under each limit."""
    for group in _groups("memory", root):
        for limit, usage, prefix in _MEMORY_FILES:
            with contextlib.suppress(*_ABSENT):
                free = int((group / limit).read_text()) - int((group / usage).read_text())
                yield free + _file_cache(group, prefix)


def processor_quotas(root: Path = Path("/")) -> Iterator[float]:
    """How many processors' worth of time each limit allows."""
    for group in _groups("cpu", root):
        for names in ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"):
            with contextlib.suppress(*_ABSENT):
                quota, period = (
                    int(n) for name in names for n in (group / name).read_text().split()
                )
                if quota > 0:
                    yield quota / period
