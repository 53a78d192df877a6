"""A pandas index of dates, for the models that count time in steps. Part III has `clock` instead.

Rows are put in order, and each date that the index skips gets a row of NaN. The step is the index's `freq`
if it has one. Otherwise it is the usual shortest gap: in months, in business days if no date is on a weekend,
or in hours and the like. Whatever has no dates is returned as it is.
"""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from course_lib.numerics.limits import require_memory

SLACK = 0.2  # of a step, by which a gap may miss a whole number of steps: a holiday moves a weekly reading
RARE = 0.2  # a shortest gap that is this much rarer than the commonest is a stray reading, not the step


def regular(x: Any, name: str = "x") -> Any:
    """x as the models see it, with a row for each step from the first date to the last."""
    if _dates(x) is None:
        return x
    x = in_order(x, name)
    grid = _grid(x.index, name, x.size // max(len(x), 1))
    return x if len(grid) == len(x) else x.reindex(grid)


def in_order(x: Any, name: str = "x") -> Any:
    """x from its oldest row to its newest, with no rows added."""
    dates = _dates(x)
    if dates is None:
        return x
    if dates.hasnans:
        raise ValueError(f"The index of {name} has a missing date. Drop that row.")
    if dates.has_duplicates:
        raise ValueError(
            f"The index of {name} has the date {dates[dates.duplicated()][0]} more than once. Pass separate "
            f"series separately, average with {name}.groupby(level=0).mean(), or give local times their zone."
        )
    x = x if dates is x.index else x.set_axis(dates)
    return x if dates.is_monotonic_increasing else x.sort_index()


def on_one_calendar(sequences: Sequence[Any]) -> list[Any]:
    """Several sequences with one step, since a short or sparse one does not show its own."""
    ordered = [in_order(x, f"sequences[{k}]") for k, x in enumerate(sequences)]
    dated = [x.index for x in ordered if _dates(x) is not None and len(x) > 1]
    if len(dated) < 2 or len({(index.dtype.kind, str(getattr(index, "tz", None))) for index in dated}) > 1:
        return ordered
    if dated[0].dtype.kind == "M" and all(index.freq and index.freq == dated[0].freq for index in dated):
        return ordered
    stamps = [index.to_timestamp() if hasattr(index, "to_timestamp") else index for index in dated]
    shortest = [(index[1:] - index[:-1]).min() for index in stamps]
    alike = max(shortest) / min(shortest) < 1.45
    if alike and (stamps[0].dtype.kind != "M" or min(shortest) != np.timedelta64(1, "D")):
        return ordered  # with a step of one day, they must still agree on weekends
    with contextlib.suppress(TypeError, ValueError):
        grid = _grid(dated[0].append(dated[1:]).unique().sort_values(), "the sequences", 1)
        if any((np.diff(grid.get_indexer(index)) == 1).any() for index in dated):
            spans = [
                grid[grid.slice_indexer(*x.index[[0, -1]])] if _dates(x) is not None else None
                for x in ordered
            ]
            return [x if span is None else x.reindex(span).to_numpy() for x, span in zip(ordered, spans)]
    if alike:
        return ordered
    raise ValueError(
        f"The sequences have different steps, from {min(shortest)} to {max(shortest)}. Give each the same one, "
        "as in x.resample('D').mean()."
    )


def step_of(x: Any, row: int) -> int:
    """Where this row of x, counted from the oldest, lies in `regular(x)`."""
    if _dates(x) is None or row >= len(x):
        return row if _dates(x) is None else len(regular(x))
    return int(regular(x).index.get_loc(in_order(x).index[row]))


def aligned(x: Any, y: Any) -> tuple[Any, Any]:
    """Inputs and targets on one regular grid, matched by date. If only one has dates, by row."""
    if _dates(x) is None and _dates(y) is None:
        return x, y
    x, y = in_order(_dated_like(x, y), "x"), in_order(_dated_like(y, x), "y")
    if _dates(x) is None or _dates(y) is None:  # the plain one may have been made from the regular grid
        return regular(x, "x"), regular(y, "y")
    if x.index.intersection(y.index).empty:
        raise ValueError(
            f"x and y have no date in common: x starts at {x.index.min()}, and y at {y.index.min()}. "
            "Give both the same kind of index."
        )
    grid = _grid(x.index.union(y.index), "x and y", x.size // len(x) + y.size // len(y))
    return x.reindex(grid), y.reindex(grid)


def matched(values: Any, x: Any) -> Any:
    """The values for the rows of `regular(x)`, if both have dates."""
    return (
        values if _dates(values) is None or _dates(x) is None else in_order(values).reindex(regular(x).index)
    )


def _dated_like(x: Any, other: Any) -> Any:
    if _dates(x) is not None or np.ndim(x) not in (1, 2) or len(x) != len(other):
        return x
    import pandas as pd

    return pd.DataFrame(x).set_axis(other.index)


def _dates(x: Any) -> Any:
    """The index of x if it holds dates, periods, durations, ISO text or whole numbers named "year"."""
    if not hasattr(x, "reindex") or len(x) == 0:
        return None
    import pandas as pd

    index = x.index
    first = x.index[0]
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index
    if index.dtype.kind in "iu":
        return index if str(index.name).lower() == "year" else None
    if re.match(r"\d\d?([-/.])\d\d?\1\d\d", str(first)):
        raise ValueError(
            f"The index holds dates as text, such as {first!r}, where the day or the month may come first. "
            "Say which, as in x.index = pd.to_datetime(x.index, dayfirst=True)."
        )
    if index.inferred_type in ("date", "datetime") or re.match(
        r"\d{4}(-(0\d|1[0-2])\b|/\d\d?/\d)", str(first)
    ):
        zoned = pd.Timestamp(first).tz is not None  # the offset may change with the season
        return pd.to_datetime(index, format="ISO8601", utc=zoned)
    return None


def _grid(dates: Any, name: str, width: int) -> Any:
    """Rising dates, with those that they skip put in."""
    import pandas as pd

    if isinstance(dates, pd.PeriodIndex):
        return _grid(dates.to_timestamp(), name, width).to_period(dates.freq)
    if len(dates) < 2 or getattr(dates, "freq", None) is not None:
        return dates
    faults = []
    for ticks, to_dates in _calendars(dates):
        gaps = np.diff(ticks)
        step = np.median(gaps[gaps < 1.45 * gaps.min()]) if gaps.min() > 0 else np.nan
        steps = np.rint(gaps / step)
        wrong = ~(np.abs(gaps / step - steps) <= SLACK)
        if not wrong.any() and np.sum(steps == 1) < RARE * np.unique(steps, return_counts=True)[1].max():
            wrong = steps == 1
        if wrong.any():
            faults.append(wrong.argmax())
            continue
        rows = np.r_[0, steps.cumsum()].astype(np.int64)
        if rows[-1] < len(dates):
            return dates
        require_memory((width + 8) * int(rows[-1]), f"A row of {name} for every step", "Is a date mistyped?")
        absent = np.setdiff1d(np.arange(rows[-1]), rows, assume_unique=True)
        return dates.union(to_dates(np.rint(np.interp(absent, rows, ticks)).astype(np.int64))).rename(
            dates.name
        )
    if dates.dtype.kind == "M" and len(dates) > 2 and pd.infer_freq(dates):  # office hours, for one
        return dates
    raise ValueError(
        f"The dates of {name} are uneven: {dates[faults[0]]} is followed by {dates[faults[0] + 1]}, which fits no "
        f"regular step. Choose a step, as in {name}.resample('D').mean(), or use `linear_sde`, which takes any times."
    )


def _calendars(dates: Any) -> Any:
    """Ways to count these dates, the likeliest first: their ticks, and a function from ticks back to dates."""
    import pandas as pd

    if dates.dtype.kind in "iu":
        yield dates.to_numpy(float), pd.Index
        return

    def elapsed(times: Any) -> Any:
        return np.asarray((times - times[0]) / pd.Timedelta(1, "us"))

    def placed(times: Any) -> Any:  # what the local clock showed, in the dates' own zone
        summer = np.ones(len(times), bool)
        return pd.DatetimeIndex(times).tz_localize(dates.tz, ambiguous=summer, nonexistent="shift_forward")

    if dates.dtype.kind == "M":
        wall = dates.tz_localize(None)
        days = wall.to_numpy().astype("M8[D]")
        months = days.astype("M8[M]")
        since = (days - months).astype(int)
        until = ((months + 1) - days).astype(int)
        if np.diff(months).all() and min(np.ptp(since), np.ptp(until)) < 7:
            end, day = (1, -until.min()) if np.ptp(until) < np.ptp(since) else (0, min(since.min(), 27))
            yield months.astype(float), lambda k: placed((k + end).astype("M8[M]").astype("M8[D]") + day)
            return
        if np.diff(days).astype(int).min() == 1 and np.is_busday(days).all():
            yield (
                np.busday_count(days[0], days),
                lambda k: placed(np.busday_offset(days[0], k) + (wall[0] - days[0])),
            )
            return
        if np.median(np.diff(wall)) > np.timedelta64(1, "h"):  # a longer step usually follows the local clock
            yield elapsed(wall), lambda k: placed(wall[0] + pd.to_timedelta(k, "us"))
    yield elapsed(dates), lambda k: dates[0] + pd.to_timedelta(k, "us")
