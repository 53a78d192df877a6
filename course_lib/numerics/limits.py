"""Refuse a request that would not fit in memory, before any work is done."""

import contextlib
from pathlib import Path

import psutil

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")  # v2, v1


def require_memory(n_floats: int, request: str, remedy: str) -> None:
    """Refuse before allocating: the system would grant the array, and kill the process as it filled."""
    needed = 8 * n_floats
    if needed <= 2**24:
        return
    free = psutil.virtual_memory().available
    for name in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or it says "max"
            free = min(free, max(int(Path(name).read_text()) - psutil.Process().memory_info().rss, 0))
    if needed > free:
        sizes = f"{needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free"
        raise ValueError(f"{request} would need {sizes}. {remedy}")
