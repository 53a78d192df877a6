"""Reading dates, and laying a dated series on the steps that Parts I and II count. Part III has `clock`.

Rows are put in order, and each date that the index skips gets a row of NaN. The step is the index's `freq`
if it has one. Otherwise it is the usual shortest gap: in months, in business days if no date is on a weekend,
or in hours and the like. Whatever has no dates is returned as it is, and pandas is not even imported.
"""

import datetime
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from course_lib.numerics.labels import alike
from course_lib.numerics.limits import require_memory
from course_lib.numerics.numbered import SLACK, as_clock

RARE = 0.2  # a shortest gap that is this much rarer than the commonest is a stray reading, not the step
MISSING = ("nan", "NaT", "<NA>", "")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
DAY_OR_MONTH = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d\d"
# How the text of a date begins: 2024-03, 2024/3/1, 2024Q1, 2024-W09, 20240301, 1.3.2024 or Mar 1, 2024.
DATE = rf"\d{{4}}(-(0\d|1[0-2])\b|[-/.]\d\d?[-/.]\d|q\d|-w\d\d$)|(19|20)\d{{6}}(t|$)|{DAY_OR_MONTH}|.*\b{MONTH}\W+\d"
RESPELT = {  # 3/2024, 2024M03, 2024-Mar, Q1 2024, 2024-Q1 and 2024W09
    r"^(\d\d?)[-/](\d{4})$": lambda m: f"{m[2]}-{m[1]:0>2}",
    r"^(\d{4})(?:[-/ ]|[- ]?m)(0?[1-9]|1[0-2])$": lambda m: f"{m[1]}-{m[2]:0>2}",
    rf"^(\d{{4}})\W*({MONTH})$": r"\2 \1",
    r"^q(\d)\W*(\d{4})$": r"\2Q\1",
    r"^(\d{4})\W*q(\d)$": r"\1Q\2",
    r"^(\d{4})\W*w(\d\d?)$": lambda m: f"{m[1]}-W{m[2]:0>2}",
}
FIELDS = ["year", "month", "day", "hour", "minute", "second"]


def as_dates(name: str, values: Any) -> Any:
    """A flat array as a pandas index of dates, periods or durations. None if it holds something else."""
    if values.dtype.kind in "fiub":
        return None
    first = next((value for value in values if value is not None and str(value) not in MISSING), None)
    if isinstance(first, float | int):
        return None
    import pandas as pd

    try:
        if isinstance(first, str):
            text = pd.Index(values).str.strip()
            for pattern, spelling in RESPELT.items():
                if re.match(pattern, first.strip(), re.IGNORECASE):
                    text = text.str.replace(pattern, spelling, case=False, regex=True)
            return _parsed(text) if re.match(DATE, text.dropna()[0], re.IGNORECASE) else None
        if isinstance(values, pd.MultiIndex):
            levels = [str(level).lower() for level in values.names]
            if levels == FIELDS[: max(len(levels), 2)] and all(kind.kind in "iu" for kind in values.dtypes):
                return pd.DatetimeIndex(pd.to_datetime({"day": 1} | dict(zip(levels, zip(*values)))))
        if isinstance(first, pd.Period):
            return pd.PeriodIndex(values)
        if values.dtype.kind == "m" or isinstance(first, datetime.timedelta | np.timedelta64):
            return pd.TimedeltaIndex(values)
        if isinstance(values, pd.DatetimeIndex):
            return values
        if values.dtype.kind == "M" or isinstance(first, datetime.date | np.datetime64):
            return pd.to_datetime(values, utc=getattr(first, "tzinfo", None) is not None)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The dates of {name} cannot be read. {error}") from None
    return None


def _parsed(text: Any) -> Any:
    """Dates from their text. We never guess a century, or whether the day or the month comes first."""
    import pandas as pd

    first = text.dropna()[0]
    left, right = text.str.extract(DAY_OR_MONTH).dropna().astype(int).to_numpy().T
    dayfirst = bool((left > 12).any())
    if dayfirst == (right > 12).any() and (left != right).any():
        raise ValueError(
            f"In text such as {first!r}, the day or the month may come first. "
            "Say which, as in pd.to_datetime(…, dayfirst=True)."
        )
    if not re.search(r"\d{4}", first):
        raise ValueError(
            f"{first!r} has no full year. Give the order, as in pd.to_datetime(…, format='%d/%m/%y')."
        )
    if re.fullmatch(r"\d{4}Q\d", first):
        return pd.PeriodIndex(text, freq="Q").to_timestamp()
    if re.fullmatch(r"\d{4}-W\d\d", first):
        return pd.to_datetime(text + "-1", format="%G-W%V-%u")
    if pd.Timestamp(first).tz is None:
        return pd.to_datetime(text, format="mixed", dayfirst=dayfirst)
    # The offset may change with the season. At the greatest, every local midnight stays on its own day.
    examples = [one for one in map(pd.Timestamp, text[~text.str[-5:].duplicated()]) if one.tz]
    offset = max(one.utcoffset() for one in examples)
    return pd.to_datetime(text, format="mixed", dayfirst=dayfirst, utc=True).tz_convert(
        datetime.timezone(offset)
    )


def _index(x: Any, name: str = "x", warn: bool = False) -> Any:
    """The index of x as dates or as numbers that count time, if it is either."""
    if not hasattr(x, "reindex") or len(x) == 0:
        return None
    if (dates := as_dates(name, x.index)) is not None:
        return dates
    clock, sign = as_clock(x.index)
    if sign and warn:
        counted = f" or say {name}.rename_axis('step')" if x.index.dtype.kind in "iuf" else ""
        warnings.warn(
            f"The index of {name} {sign}, but its rows are taken as consecutive steps, oldest first. If it is a "
            f"clock, or dropna() has left gaps, give it dates{counted}. If the rows are right as they are, say "
            f"{name}.reset_index(drop=True).",
            stacklevel=2,
        )
    return clock


def in_order(x: Any, name: str = "x") -> Any:
    """x from its oldest row to its newest, with no rows added."""
    dates = _index(x, name, warn=True)
    if dates is None:
        return x
    if dates.hasnans:
        raise ValueError(f"The index of {name} has a missing date. Drop that row.")
    if dates.has_duplicates:
        raise ValueError(
            f"The index of {name} has the date {dates[dates.duplicated()][0]} more than once. Pass separate "
            f"series separately, average with {name}.groupby(level=0).mean(), or give local times their zone."
        )
    return x.set_axis(dates).sort_index()


def regular(x: Any, name: str = "x") -> Any:
    """x as the models see it, with a row for each step from the first date to the last."""
    return on_one_calendar([x], name)[0] if hasattr(x, "reindex") else x


def on_one_calendar(sequences: Sequence[Any], name: str) -> list[Any]:
    """Each sequence made `regular`, all with one step, since a short or sparse one does not show its own."""
    ordered = [in_order(x, f"{name}[{k}]" if len(sequences) > 1 else name) for k, x in enumerate(sequences)]
    ordered = alike(ordered)
    kinds: dict[Any, list[int]] = {}
    for k, x in enumerate(ordered):
        if _index(x) is not None and len(x) > 1:
            kinds.setdefault((type(x.index), str(getattr(x.index, "tz", None))), []).append(k)
    for members in kinds.values():
        for k, grid in zip(members, _grids([ordered[k] for k in members], name)):
            ordered[k] = ordered[k].reindex(grid)
    return ordered


def step_of(x: Any, row: int) -> int:
    """Where this row of x, counted from the oldest, lies in `regular(x)`."""
    if _index(x) is None:
        return row
    return int(regular(x).index.get_loc(in_order(x).index[row])) if row < len(x) else len(regular(x))


def aligned(x: Any, y: Any) -> tuple[Any, Any]:
    """Inputs and targets on one regular grid, matched by date. If only one has dates, by row."""
    x, y = in_order(_dated_like(x, y), "x"), in_order(_dated_like(y, x), "y")
    if _index(x) is not None and _index(y) is not None:
        if x.index.intersection(y.index).empty:
            raise ValueError(
                f"x and y have no date in common: x starts at {x.index.min()}, and y at {y.index.min()}. "
                "Give both the same kind of index."
            )
        either = x.index.union(y.index)
        x, y = x.reindex(either), y.reindex(either)
    return regular(x, "x"), regular(y, "y")  # a plain one of another length may have been made for the grid


def matched(values: Any, x: Any) -> Any:
    """The values for the rows of `regular(x)`, if both have dates."""
    if _index(values) is None or _index(x) is None:
        return values
    return in_order(values).reindex(regular(x).index)


def first_unshared(x: Any, y: Any) -> Any:
    """If both have dates, the first that only one has."""
    if _index(x) is None or _index(y) is None:
        return None
    return next(iter(x.index.symmetric_difference(y.index)), None)


def _dated_like(x: Any, other: Any) -> Any:
    if _index(other) is None or _index(x) is not None or np.ndim(x) not in (1, 2) or len(x) != len(other):
        return x
    import pandas as pd

    return pd.DataFrame(x).set_axis(other.index)


def _grids(sequences: list[Any], name: str) -> Iterator[Any]:
    """The rising dates of each sequence, with those that it skips put in. Nothing, if pandas knows the step."""
    import pandas as pd

    indexes = [x.to_timestamp().index if isinstance(x.index, pd.PeriodIndex) else x.index for x in sequences]
    dates = indexes[0].append(indexes[1:])
    ends = np.cumsum([len(index) for index in indexes])
    pairs = np.delete(np.arange(len(dates)), ends - 1)  # the dates that have a next one in their sequence
    stated = {getattr(index, "freq", None) for index in indexes}
    if len(stated) == 1 and None not in stated:
        return
    faults = []
    for ticks, to_dates in _calendars(dates, pairs):
        gaps = np.diff(ticks)[pairs]
        usual = np.mean if dates.dtype.kind == "f" else np.median  # 1/12 is written as 0.08 or 0.09
        step = usual(gaps[gaps < 1.45 * gaps.min()]) if gaps.min() > 0 else np.nan
        steps = np.rint(gaps / step)
        wrong = ~(np.abs(gaps / step - steps) <= SLACK)
        if not wrong.any() and np.sum(steps == 1) < RARE * np.unique(steps, return_counts=True)[1].max():
            wrong = steps == 1
        if wrong.any():
            faults.append(pairs[wrong.argmax() if wrong.mean() <= 0.5 else gaps.argmin()])
            continue
        width = sequences[0].size // len(sequences[0])
        require_memory(
            (width + 8) * int(steps.sum()), f"A row of {name} for every step", "Is a date mistyped?"
        )
        for x, index, own in zip(sequences, indexes, np.split(ticks, ends)):
            rows = np.r_[0, np.rint(np.diff(own) / step).cumsum()].astype(int)
            absent = np.interp(np.delete(np.arange(rows[-1] + 1), rows), rows, own)
            absent = absent if dates.dtype.kind == "f" else np.rint(absent).astype(np.int64)
            grid = index.union(to_dates(absent)).rename(index.name) if len(absent) else index
            yield grid.to_period(x.index.freq) if isinstance(x.index, pd.PeriodIndex) else grid
        return
    with warnings.catch_warnings(action="ignore"):  # pandas 3 says that the type of this will change
        inferred = {getattr(index, "inferred_freq", None) for index in indexes}
    if len(inferred) > 1 or None in inferred:  # pandas knows a few more calendars, such as office hours
        cause = "have different steps, or are uneven" if len(indexes) > 1 else "are uneven"
        raise ValueError(
            f"The dates of {name} {cause}: {dates[faults[0]]} is followed by {dates[faults[0] + 1]}, which fits no "
            "regular step. Choose a step, as in x.resample('D').mean(), or use `linear_sde`, which takes any times."
        )


def _calendars(dates: Any, pairs: Any) -> Any:
    """Ways to count these dates, the likeliest first: their ticks, and a function from ticks back to dates."""
    import pandas as pd

    if dates.dtype.kind in "iuf":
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
        until = (months + np.timedelta64(1, "M") - days).astype(int)
        if np.diff(months)[pairs].all() and min(np.ptp(since), np.ptp(until)) < 7:
            end, day = (1, -until.min()) if np.ptp(until) < np.ptp(since) else (0, min(since.min(), 27))
            yield months.astype(float), lambda k: placed((k + end).astype("M8[M]").astype("M8[D]") + day)
            return
        if np.diff(days)[pairs].astype(int).min() == 1 and np.is_busday(days).all():
            hour = wall[0] - days[0]
            yield np.busday_count(days[0], days), lambda k: placed(np.busday_offset(days[0], k) + hour)
            return
        if np.median(np.diff(wall)[pairs]) > np.timedelta64(1, "h"):  # then the local clock usually rules
            yield elapsed(wall), lambda k: placed(wall[0] + pd.to_timedelta(k, "us"))
    yield elapsed(dates), lambda k: dates[0] + pd.to_timedelta(k, "us")
