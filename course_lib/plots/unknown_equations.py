"""Lesson 14's drawings: a dictionary's coefficients, a fitted path, and drifts that share their marginals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from course_lib.numerics.validate import Array
from course_lib.paths import PACKAGE
from course_lib.plots import BAND, BLUE, GREY, INK, MIST, OBSERVED, ORANGE, PARAMETER, Picture, band, figure

ESTIMATE: dict[str, Any] = {"color": PARAMETER, "linestyle": "none", "marker": "o", "markersize": 5}
RING = ESTIMATE | {"color": INK, "markersize": 10, "fillstyle": "none"}
RECORDED = PACKAGE / "data" / "discovery_benchmark.csv"  # by benchmarks/discovery.py
# Terms missed or invented, and the relative error, from running the authors' released code on one draw.
AUTHORS = {
    ("linear", "sparse"): (1, 0.05),
    ("cubic", "sparse"): (1, 0.04),
    ("Lorenz", "sparse"): (10, 0.87),
    ("Hopf", "sparse"): (3, 0.61),
    ("Selkov", "sparse"): (1, 0.09),
    ("Duffing", "sparse"): (0, 0.03),
    ("linear", "noisy"): (1, 0.04),
    ("cubic", "noisy"): (2, 0.11),
    ("Lorenz", "noisy"): (9, 0.98),
    ("Hopf", "noisy"): (5, 0.76),
    ("Selkov", "noisy"): (3, 0.65),
    ("Duffing", "noisy"): (0, 0.16),
}


def term_axis(ax: Any, terms: Sequence[sp.Expr], symbol: sp.Symbol, truth: Array | None = None) -> None:
    """One tick for each term of one equation, with a ring at each true coefficient that is not zero."""
    ax.axhline(0, color=MIST, zorder=0)
    ax.set_xticks(range(len(terms)), [f"${sp.latex(term)}$" for term in terms])
    ax.set(ylabel=f"in $d{sp.latex(symbol)}/dt$", xlim=(-0.6, len(terms) - 0.4))
    if truth is not None:
        ax.plot(np.flatnonzero(truth), truth[truth != 0], **RING, label="truth")


def fitted_path(ax: Any, t: Any, y: Any, times: Array, m: Array, s: Array) -> None:
    """Readings of one coordinate, with m ± 2s."""
    ax.plot(t, y, **OBSERVED, label="readings")
    band(ax, times, m, s, r"$m \pm 2s$")


def recorded_benchmark() -> Picture:
    """The median error of each method in each case, read from the benchmark's file. Nothing is fitted."""
    errors = pd.read_csv(RECORDED).groupby(["method", "kind", "system"]).error.median()
    alt = "Recorded errors on seven systems. Ours are mostly the lowest, and all are large on noisy Hopf."
    fig, axes = figure(alt, ncols=2, size=(9, 3.3), sharey=True)
    names = ["linear", "cubic", "Lorenz", "Hopf", "Selkov", "Duffing", "coupled"]
    titles = {"sparse": "16 to 64 readings, 1% noise", "noisy": "2,048 readings, 25% noise"}
    for ax, (kind, title) in zip(axes, titles.items()):
        ours = errors.xs(("svise", kind), level=(0, 1))[names]
        ax.plot(names, ours, **ESTIMATE | {"markersize": 7}, label="svise.fit")
        theirs = [AUTHORS.get((name, kind), (0, np.nan))[1] for name in names]
        ax.plot(names, theirs, **RING, label="the paper's code")
        for method, marker, colour in (("pysindy", "x", GREY), ("pysindy weak", "+", ORANGE)):
            ax.plot(names, errors.xs((method, kind), level=(0, 1))[names], marker, color=colour, label=method)
        ax.set(yscale="log", title=title, xlabel="system")
        ax.tick_params(axis="x", labelsize=9)
    axes[0].set_ylabel("relative error of θ (recorded)")
    fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return fig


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
