"""Checks that the stochastic models of Part III share: times, noise levels, and room in memory."""

import contextlib
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import ArrayLike

from course_lib.numerics.validate import Array, as_series, as_vector

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")  # v2, v1


def as_ordered_times(name: str, value: ArrayLike) -> Array:
    """At least one time, and none earlier than the one before it."""
    t = as_vector(name, value)
    if len(t) == 0:
        raise ValueError(f"{name} is empty: expected at least one time.")
    backwards = np.flatnonzero(t[1:] < t[:-1])
    if len(backwards):
        k = backwards[0]
        raise ValueError(f"{name} must not decrease, but {name}[{k}] = {t[k]:g} is followed by {t[k + 1]:g}.")
    return t


def as_rising_times(name: str, value: ArrayLike, size: int | None = None) -> Array:
    """The times of a path: at least two, and no repeats."""
    t = as_vector(name, value, size)
    if len(t) < 2 or (np.diff(t) <= 0).any():
        raise ValueError(f"{name} must hold at least two times, each later than the last.")
    return t


def as_readings(y: ArrayLike, t: Array, width: int | None = None) -> Array:
    """y with a row for each time. NaN is missing."""
    rows = as_series("y", y, width, missing=True)
    if len(rows) != len(t):
        raise ValueError(f"y must have one row for each of the {len(t)} times in t, got {len(rows)}.")
    return rows


def as_noise(sigma: ArrayLike, columns: int) -> Array:
    """Standard deviations for the columns of y."""
    values = as_vector("sigma", sigma)
    if len(values) not in (1, columns) or (values <= 0).any():
        raise ValueError(f"sigma must be one positive number, or one for each of the {columns} columns of y.")
    return values


def free_memory() -> int:
    """The bytes that the machine has free, or fewer if we run in a container with a limit."""
    free = psutil.virtual_memory().available
    for name in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or it says "max"
            free = min(free, max(int(Path(name).read_text()) - psutil.Process().memory_info().rss, 0))
    return free


def require_memory(n_floats: int, request: str, remedy: str) -> None:
    """Refuse before allocating: the system would grant the array, and kill the process as it filled."""
    needed = 8 * n_floats
    if needed > 2**24 and needed > (free := free_memory()):
        sizes = f"{needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free"
        raise ValueError(f"{request} would need {sizes}. {remedy}")
