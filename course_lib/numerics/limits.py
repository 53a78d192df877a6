"""Checks that the stochastic models of Part III share: ordered times, and room in memory."""

import numpy as np
import psutil
from numpy.typing import ArrayLike

from course_lib.numerics.validate import Array, as_vector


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


def require_memory(n_floats: int, request: str, remedy: str) -> None:
    """Refuse before allocating: the system would grant the array, and kill the process as it filled."""
    needed = 8 * n_floats
    if needed > 2**24 and needed > (free := psutil.virtual_memory().available):
        sizes = f"{needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free"
        raise ValueError(f"{request} would need {sizes}. {remedy}")
