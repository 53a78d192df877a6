"""Lesson 14's drawings: a dictionary's coefficients, a fitted path, and drifts that share their marginals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp

from course_lib.numerics.validate import Array
from course_lib.plots import BAND, BLUE, INK, MIST, OBSERVED, PARAMETER, PREDICTION, Picture, figure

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


def same_marginals() -> Picture:
    """Three linear drifts under which one Gaussian stands still, with D = I."""
    alt = "One ellipse three times. The arrows swirl clockwise, point inwards, and swirl anticlockwise."
    fig, axes = figure(alt, ncols=3, size=(9, 2.9), sharey=True)
    P, skew = np.array([[1, 0.4], [0.4, 0.6]]), np.array([[0, 1], [-1, 0]])
    angles = np.linspace(0, 2 * np.pi, 97)
    contour = np.linalg.cholesky(P) @ [np.cos(angles), np.sin(angles)]
    points = np.hstack([2 * contour[:, :-1:6], contour[:, :-1:12]])
    for ax, spin, title in zip(axes, (-1, 0, 1), ("a spin one way", "symmetric $G$", "a spin the other way")):
        G = (np.eye(2) / 2 + spin * skew) @ np.linalg.inv(P)
        ax.fill(*2 * contour, **BAND)
        ax.quiver(*points, *-G @ points, color=BLUE, angles="xy", scale_units="xy", scale=4.5, width=0.008)
        ax.set(xlabel="$x_1$", title=title, aspect="equal", xlim=(-2.6, 2.6), ylim=(-2.1, 2.1))
    axes[0].set_ylabel("$x_2$")
    return fig
