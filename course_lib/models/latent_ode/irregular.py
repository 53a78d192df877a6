"""Collections of series that are each seen at their own times: checks, padding, and units of order one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.clock import Clock, as_record
from course_lib.numerics.labels import columns_of, each_by_name
from course_lib.numerics.limits import require_memory
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array, as_array, as_vector


class Collection(NamedTuple):
    """Each series has its readings first, in time order. A shorter one ends in NaN, at its last time."""

    t: Array  # (series, N)
    y: Array  # (series, N, N_y)
    clock: Clock
    shape: tuple[int, ...]  # (series,), or () if one series came without that axis


def as_irregular(t: Any, y: Any, n_y: int | None = None, clock: Clock | None = None) -> Collection:
    """Arrays t (series, N) and y (series, N, N_y), lists with an array for each series, or one series alone."""
    listed = isinstance(t, list | tuple) and len(t) > 0 and np.ndim(t[0]) > 0
    shape = (len(t),) if listed or np.ndim(t) > 1 else ()
    y = each_by_name(y, columns_of(y))
    if not listed:
        t, y = (np.asarray(t), as_array("y", y, missing=True)) if shape else ([t], [y])
    if not (hasattr(y, "__len__") and len(y) == len(t) > 0):
        raise ValueError(f"y must hold an array for each of the {len(t)} series in t, and at least one.")
    n_y = as_record(t[0], y[0], n_y)[2].shape[1]
    records = [as_record(*series, n_y) for series in zip(t, y)]
    dated = [own for own, _, _ in records if own.origin is not None]
    clock = clock or min(dated, default=Clock())
    shifts = [
        0.0 if own.origin is None else clock.read("t", given).min() for (own, _, _), given in zip(records, t)
    ]
    size = len(t), max(len(times) for _, times, _ in records)
    require_memory(4 * size[0] * size[1] * n_y, "Padding y", "Cut the longest series into pieces.")
    t, y = np.empty(size), np.full((*size, n_y), np.nan)
    for k, (_, times, rows) in enumerate(records):
        read = np.flatnonzero(was_read(rows))
        t[k] = times[read.max(initial=0)]
        t[k, : len(read)] = times[read]
        t[k] += shifts[k]
        y[k, : len(read)] = rows[read]
    return Collection(t, y, clock, shape)


def was_read(y: Array) -> Any:
    """Whether anything was read at each time."""
    return ~np.isnan(y).all(axis=-1)


class Window(NamedTuple):
    """The stretch of time that training saw, as 0 to 1, and the units of its readings."""

    clock: Clock
    start: float
    span: float
    shared: bool  # whether the series have one start; if they lie far apart, each starts at its first reading
    units: Units
    columns: list[Any]

    @classmethod
    def of(cls, t: ArrayLike, y: ArrayLike) -> tuple["Window", Array, Array]:
        """The window of some training series; and those that hold a reading, in its units."""
        columns = columns_of(y)
        t, y, clock, _ = as_irregular(t, y)
        if (blank := np.isnan(y).all(axis=(0, 1))).any():
            raise ValueError(f"y must have some readings, but column {blank.argmax()} has none.")
        t, y = (part[was_read(y)[:, 0]] for part in (t, y))
        longest = np.ptp(t, axis=1).max()
        if longest == 0:
            raise ValueError("t must give some series at least two different times.")
        shared = bool(np.ptp(t) < 2 * longest)
        window = cls(clock, t.min(), np.ptp(t) if shared else longest, shared, Units.of(y), columns)
        return window, (t - (t.min() if shared else t[:, :1])) / window.span, window.units.standardise(y)

    def read(self, t: ArrayLike, y: ArrayLike) -> Collection:
        """Series in standard units."""
        data = as_irregular(t, each_by_name(y, self.columns), len(self.units.scale), self.clock)
        return data._replace(t=(data.t - self.start) / self.span, y=self.units.standardise(data.y))

    def times(self, times: ArrayLike) -> Array:
        """Times to report at, in standard units."""
        when = as_vector("times", self.clock.read("times", times))
        if when.size == 0:
            raise ValueError("times must hold at least one time.")
        return (when - self.start) / self.span
