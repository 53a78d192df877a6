"""Times for the models of Part III: numbers as they are, and dates as days since the first of them."""

import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from course_lib.numerics.validate import Array, as_array, as_positive, as_readings, as_vector


class Clock(NamedTuple):
    """Reads times as numbers. A fit keeps its clock, so that it can be asked about later dates."""

    origin: Any = None  # the date that is time 0, in UTC; None if the record's times were numbers

    @classmethod
    def of(cls, t: ArrayLike) -> "Clock":
        dates = _as_dates(t)
        return cls(None if dates is None or dates.size == 0 else dates.min())

    def read(self, name: str, t: ArrayLike) -> Array:
        """Times of any shape as numbers. Durations become days, and numbers stay as they are."""
        dates = _as_dates(t)
        if dates is None:
            raw = np.asarray(t) if hasattr(t, "dtype") else None
            return as_array(
                name, raw / np.timedelta64(1, "D") if raw is not None and raw.dtype.kind == "m" else t
            )
        if self.origin is None:
            raise ValueError(
                f"{name} holds dates, but the record's times are numbers. Use one kind for both."
            )
        if np.isnat(dates).any():
            raise ValueError(f"{name} has a missing date (NaT). Drop that row.")
        return np.asarray((dates - self.origin) / np.timedelta64(1, "D"))


def _as_dates(t: Any) -> Any:
    """An array of datetime64 if t holds dates, periods or the text of ISO dates; otherwise None."""
    if isinstance(t, np.ndarray) and t.dtype.kind in "fiu":
        return None
    raw = np.asarray(t, dtype=None if hasattr(t, "dtype") else object)
    first = raw.flat[0] if raw.size else None
    if hasattr(first, "to_timestamp"):
        raw = np.reshape([period.to_timestamp() for period in raw.flat], raw.shape)
    elif not isinstance(first, datetime.date | np.datetime64) and not (
        isinstance(first, str) and "-" in first[4:5]
    ):
        return None
    import pandas as pd

    return (
        pd.to_datetime(raw.ravel(), utc=True, format="ISO8601")
        .tz_localize(None)
        .to_numpy()
        .reshape(raw.shape)
    )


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
