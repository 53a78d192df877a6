"""Collections of series that are each seen at their own times: checks, padding, and units of order one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.clock import Clock
from course_lib.numerics.limits import require_memory
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array, as_array, as_readings, as_vector


class Collection(NamedTuple):
    """Each series has its readings first, in time order. A shorter one ends in NaN, at its last time."""

    t: Array  # (series, N)
    y: Array  # (series, N, N_y)
    clock: Clock
    shape: tuple[int, ...]  # (series,), or () if one series came without that axis


def as_irregular(t: Any, y: Any, n_y: int | None = None, clock: Clock | None = None) -> Collection:
    """Arrays t (series, N) and y (series, N, N_y), or lists with an array for each series. NaN is missing.

    y may lack its last axis if it has t's shape. One series may come as t (N,) with y (N, N_y).
    """
    if isinstance(t, list | tuple) and len(t) and np.ndim(t[0]) == 1:
        clock = clock or Clock.of(np.concatenate([np.asarray(times) for times in t]))
        t, y = _padded([as_vector("t", clock.read("t", times)) for times in t], y)
    else:
        clock = clock or Clock.of(t)
        t = clock.read("t", t)
        y = as_array("y", y, missing=True)
    if t.ndim not in (1, 2) or t.size == 0:
        raise ValueError(f"t must have shape (series, N) or (N,), and not be empty; got {t.shape}.")
    y = y[..., None] if y.shape == t.shape else y
    if y.shape[:-1] != t.shape or y.size == 0 or n_y not in (None, y.shape[-1]):
        raise ValueError(
            f"y must have t's shape {t.shape} and then an axis of {n_y or 'N_y'}; got {y.shape}."
        )
    shape = t.shape[:-1]
    gaps = np.diff(t)
    if clock.origin is None and ((gaps < 0).any(axis=-1) & (gaps > 0).any(axis=-1)).any():
        raise ValueError("t must be in rising order within each series.")
    t = t.reshape(-1, t.shape[-1])
    y = y.reshape(-1, *y.shape[-2:])
    t, y = pick(t, y, np.lexsort((t, ~was_read(y))))
    last = t[np.arange(len(t)), np.maximum(was_read(y).sum(axis=1) - 1, 0)]
    return Collection(np.where(was_read(y), t, last[:, None]), y, clock, shape)


def _padded(t: list[Array], y: Any) -> tuple[Array, Array]:
    if not hasattr(y, "__len__") or len(y) != len(t):
        raise ValueError(f"y must hold an array for each of the {len(t)} series in t.")
    longest = max(map(len, t))
    width = as_readings(y[0], t[0]).shape[1]
    require_memory(4 * len(t) * longest * width, "Padding y", "Cut the longest series into pieces.")
    times = np.empty((len(t), longest))
    rows = np.full((len(t), longest, width), np.nan)
    for k, (t_k, y_k) in enumerate(zip(t, y)):
        rows[k, : len(t_k)] = as_readings(y_k, t_k, width)
        times[k] = np.r_[t_k, np.full(longest - len(t_k), t_k[-1])]
    return times, rows


def was_read(y: Array) -> Any:
    """Whether anything was read at each time."""
    return ~np.isnan(y).all(axis=-1)


def pick(t: Array, y: Array, points: Any) -> tuple[Array, Array]:
    """The points (series, any number) of each series."""
    rows = np.arange(len(t))[:, None]
    return t[rows, points], y[rows, points]


class Window(NamedTuple):
    """The stretch of time that training saw, as 0 to 1, and the units of its readings."""

    clock: Clock
    start: float
    span: float
    shared: bool  # whether the series have one start; if they lie far apart, each starts at its first reading
    units: Units

    @classmethod
    def of(cls, data: Collection) -> "Window":
        if (blank := np.isnan(data.y).all(axis=(0, 1))).any():
            raise ValueError(f"y must have some readings, but column {blank.argmax()} has none.")
        t = data.t[was_read(data.y)[:, 0]]
        longest = np.ptp(t, axis=1).max()
        if longest == 0:
            raise ValueError("t must give some series at least two different times.")
        shared = bool(np.ptp(t) < 2 * longest)
        return cls(data.clock, t.min(), np.ptp(t) if shared else longest, shared, Units.of(data.y))

    def read(self, t: ArrayLike, y: ArrayLike) -> Collection:
        """Series in standard units."""
        data = as_irregular(t, y, len(self.units.scale), self.clock)
        return data._replace(t=(data.t - self.start) / self.span, y=self.units.standardise(data.y))

    def times(self, times: ArrayLike) -> Array:
        """Times to report at, in standard units."""
        when = as_vector("times", self.clock.read("times", times))
        if when.size == 0:
            raise ValueError("times must hold at least one time.")
        return (when - self.start) / self.span
