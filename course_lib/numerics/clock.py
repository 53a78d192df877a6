"""Times for the models of Part III: numbers as they are, and dates as days since the first of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from course_lib.numerics.dates import as_dates
from course_lib.numerics.validate import Array, as_array, as_positive, as_readings, as_vector


class Clock(NamedTuple):
    """Reads times as numbers. A fit keeps its clock, so that it can be asked about later dates."""

    origin: Any = None  # the date that is time 0, in UTC; None if the record's times were numbers
    zoned: bool = False  # whether its dates had a time zone

    @classmethod
    def of(cls, t: ArrayLike) -> "Clock":
        times, zoned = _as_times("t", t)
        return (
            cls(times.min(), zoned) if times is not None and times.dtype.kind == "M" and times.size else cls()
        )

    def read(self, name: str, t: ArrayLike) -> Array:
        """Times of any shape as numbers. Durations become days, and numbers stay as they are."""
        times, zoned = _as_times(name, t)
        if times is None:
            return as_array(name, t)
        if np.isnat(times).any():
            raise ValueError(f"{name} has a missing date (NaT). Drop that row.")
        if times.dtype.kind == "M" and self.origin is None:
            raise ValueError(
                f"{name} holds dates, but the record's times are numbers. Use one kind for both."
            )
        if times.dtype.kind == "M" and zoned != self.zoned:
            has, lacks = (name, "the record") if zoned else ("the record", name)
            raise ValueError(
                f"The dates of {has} have a time zone, and those of {lacks} have none. Say which is meant, as in "
                "pd.to_datetime(…).tz_localize('Europe/Paris')."
            )
        return np.asarray(
            (times - self.origin if times.dtype.kind == "M" else times) / np.timedelta64(1, "D")
        )


def _as_times(name: str, t: Any) -> tuple[Any, bool]:
    """An array of datetime64 in UTC or of timedelta64, or None if t holds neither; and whether it had a zone."""
    raw = np.asarray(t, dtype=None if hasattr(t, "dtype") else object)
    times = as_dates(name, raw.ravel())
    if times is None:
        return None, False
    if hasattr(times, "to_timestamp"):
        times = times.to_timestamp()
    if zoned := getattr(times, "tz", None) is not None:
        times = times.tz_convert(None)
    return times.to_numpy().reshape(raw.shape), zoned


def as_record(t: ArrayLike, y: ArrayLike, width: int | None = None) -> tuple[Clock, Array, Array]:
    """A clock, rising times (N,) and their readings (N, width). NaN is missing.

    Dates may come in any order. Numbers must rise, or else all fall: a clock that starts again is another run.
    """
    clock = Clock.of(t)
    times = as_vector("t", clock.read("t", t))
    rows, gaps = as_readings(y, times, width), np.diff(times)
    if clock.origin is None and (gaps > 0).any() and (gaps < 0).any():
        k = np.flatnonzero(gaps < 0)[0]
        raise ValueError(
            f"t must not decrease, but t[{k}] = {times[k]:g} is followed by {times[k + 1]:g}. "
            "Sort the rows by time; or, if these are several runs, pass them separately."
        )
    order = np.argsort(times, kind="stable")
    return clock, times[order], rows[order]


def subdivide(t: Array, dt: float | Array | None, max_steps: int) -> tuple[Array, NDArray[np.intp]]:
    """A grid that cuts each gap of t into equal steps no longer than dt, and where in it the times t are.

    dt may be an array with an entry for each gap. At most `max_steps` times are added.
    """
    if t.size == 0:
        raise ValueError("t must hold at least one time.")
    longest = np.inf if dt is None else dt if np.ndim(dt) else as_positive("dt", dt)
    counts = np.maximum(np.ceil(np.abs(np.diff(t)) / longest - 1e-6), 1)
    if (counts - 1).sum() > max_steps:
        raise ValueError(
            f"t needs {counts.sum():.3g} steps of dt = {np.min(longest):.3g}; max_steps is {max_steps}."
        )
    asked = np.concatenate([[0], counts.cumsum()]).astype(np.intp)
    return np.interp(np.arange(asked[-1] + 1), asked, t), asked
