"""Lesson 14's drawings: a dictionary's coefficients, and a fitted path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp

from course_lib.numerics.validate import Array
from course_lib.plots import BAND, INK, MIST, OBSERVED, PARAMETER, PREDICTION

ESTIMATE: dict[str, Any] = {"color": PARAMETER, "linestyle": "none", "marker": "o", "markersize": 5}
RING: dict[str, Any] = {
    "color": INK,
    "linestyle": "none",
    "marker": "o",
    "markersize": 10,
    "fillstyle": "none",
}


def term_axis(ax: Any, terms: Sequence[sp.Expr], symbol: sp.Symbol, truth: Array | None = None) -> None:
    """One tick for each term of one equation, with a ring at each true coefficient that is not zero."""
    ax.axhline(0, color=MIST, zorder=0)
    ax.set_xticks(range(len(terms)), [f"${sp.latex(term)}$" for term in terms])
    ax.set(ylabel=f"in $d{sp.latex(symbol)}/dt$", xlim=(-0.6, len(terms) - 0.4))
    if truth is not None:
        ax.plot(np.flatnonzero(truth), truth[truth != 0], **RING, label="truth")


def whiskers(values: Array, bars: Array) -> tuple[Array, Array]:
    """A single broken line through values ± bars, for the values that are not zero."""
    (kept,) = np.nonzero(values)
    return np.repeat(kept, 3).astype(float), (values[kept, None] + bars[kept, None] * [-1, 1, np.nan]).ravel()


def fitted_path(ax: Any, t: Any, y: Any, times: Array, m: Array, s: Array) -> None:
    """Readings of one coordinate, with m ± 2s."""
    ax.plot(t, y, **OBSERVED, label="readings")
    ax.fill_between(times, m - 2 * s, m + 2 * s, **BAND)
    ax.plot(times, m, **PREDICTION, label="$m \\pm 2s$")
