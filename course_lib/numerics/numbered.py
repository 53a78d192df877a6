"""Whether an index of numbers is a clock. It may as well hold ids, or the row numbers of a longer table."""

import re
from typing import Any

import numpy as np

SLACK = 0.2  # of a step, by which a gap may miss a whole number of steps: a holiday moves a weekly reading
YEARS, SERIAL_DAYS, UNIX_SECONDS = (1700, 2100), (20_000, 60_000), (1e8, 4e9)
UNIT = "t|date|(date)?time(stamp)?|step|period|(year|quarter|month|week|day|hour|minute|second)s?"
NAMED = rf"((decimal|serial|unix|time)[ _]?)?({UNIT})( ?\(\w+\))?"


def as_clock(index: Any) -> tuple[Any, str]:
    """The index as dates, or as numbers that count time. Otherwise None, and any sign that it is a clock."""
    import pandas as pd

    try:
        values = np.asarray(index, float)
    except (TypeError, ValueError):
        named = any(re.fullmatch(NAMED, str(name).strip().lower()) for name in index.names)
        timelike = named or re.search(r"\d:\d\d|\b(19|20)\d\d\b", str(index[0]))
        return None, f"holds {index[0]!r}, which cannot be read as a date" if timelike else ""
    name, known = str(index.name).strip().lower(), values[np.isfinite(values)]
    named, gaps = bool(re.fullmatch(NAMED, name)), np.diff(known)
    if len(known) == 0 or (not named and (gaps == 1).all()):
        return None, ""
    whole, span = (known % 1 == 0).all(), (known.min(), known.max())

    def within(limits: tuple[float, float], scale: float = 1) -> bool:
        return limits[0] * scale <= span[0] and span[1] < limits[1] * scale

    clock = pd.Index(values.astype(int) if whole and len(known) == len(values) else values)
    dated = within(YEARS)
    for fields in range(1, 6):  # 202403, 20240301, and so on down to the second
        if whole and within(YEARS, 100**fields):
            form = "%Y%m%d%H%M%S"[: 2 + 2 * fields]
            dates = pd.to_datetime(np.char.mod("%.0f", values), format=form, errors="coerce")
            if dates.notna().sum() == len(known):
                return dates.rename(index.name), ""
    if within(SERIAL_DAYS):
        clock, dated = pd.to_datetime(values, unit="D", origin="1899-12-30").round("s"), True
    for scale in (1, 1e3, 1e6, 1e9):
        if within(UNIX_SECONDS, scale):
            clock, dated = pd.to_datetime(values / scale, unit="s").round("us"), True
    clock = clock.rename(index.name if named else "time")

    rising, falling = (gaps > 0).all(), (gaps < 0).all()
    if (named or dated) and _is_code(np.unique(known)):
        return None, "jumps like a code, such as 202452 for a week or 1259 for a minute"
    if name == "year" or (named and (dated or rising or falling)):
        return clock, ""
    if not (rising or falling):
        return None, "is out of order" if (named or dated) and index.is_unique else ""
    steps = np.abs(gaps) / np.quantile(np.abs(gaps), 0.5, method="lower")
    fits, skips = (np.abs(steps - np.rint(steps).clip(1)) <= SLACK).all(), steps.max() > 1 + SLACK
    may_be_rows = whole and span[1] < UNIX_SECONDS[0]  # which fall once a newest-first table has been sorted
    if dated and fits and (skips if rising else not may_be_rows):
        return clock, ""
    # After dropna(), the shortest gap is the commonest. Among the rows of several series, it is a stray.
    if skips and (dated or fits or np.unique(np.abs(gaps), return_counts=True)[1].argmax() == 0):
        return None, f"skips from {known[steps.argmax()]:.12g} to {known[steps.argmax() + 1]:.12g}"
    return None, "runs backwards" if dated and falling else ""


def _is_code(rising: Any) -> bool:
    """Whether the last digits start again from 0 or 1, long before they have run out."""
    gaps = np.diff(rising)
    for base in (1, 10, 100, 1000):
        carries = np.diff(rising // base) > 0
        if carries.any() and (step := np.median(gaps)) < 0.4 * base:
            again = (gaps > 0.4 * base) & (rising[1:] % base < 1.1 * step)
            if again[carries].mean() > 0.5:
                return True
    return False
