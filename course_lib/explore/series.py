"""The one series that an explorer fits: the student's, or else the lesson's."""

from typing import Any

import numpy as np
import pandas as pd

from course_lib.numerics.dates import regular
from course_lib.numerics.validate import Array, as_steps


def own_or(yearly: pd.Series, name: str, own: Any, fewest: int = 3) -> tuple[Array, Array, dict[str, str]]:
    """Times, values and axis labels. The times are the series' own rising numbers, or else its steps."""
    series = regular(yearly if own is None else own, "series")
    x = as_steps("series", series, 1)[:, 0]
    if len(x) < fewest or np.count_nonzero(~np.isnan(x)) < 3:
        raise ValueError(f"series has too few observations: at least {fewest} are needed.")
    if np.nanmin(x) == np.nanmax(x):
        raise ValueError("series is constant, so there is nothing to fit.")
    labels = {"xlabel": "year", "ylabel": name} if own is None else {"xlabel": "time", "ylabel": "value"}
    numbered = isinstance(series, pd.Series) and series.index.dtype.kind in "iuf"
    if numbered and series.index.is_monotonic_increasing:
        return series.index.to_numpy(float), x, labels
    return np.arange(1.0, len(x) + 1), x, labels | {"xlabel": "step"}


def timed(t: Any, y: Any) -> tuple[Any, Any]:
    """Times and values, from both or from one series or table whose index holds its times. Neither stays neither."""
    if (t is None) == (y is None):
        return t, y
    series = t if y is None else y
    if not isinstance(series, pd.Series | pd.DataFrame) or isinstance(series.index, pd.RangeIndex):
        raise ValueError("Pass both t and y, or one pandas series whose index holds its dates or times.")
    return series.index, series
