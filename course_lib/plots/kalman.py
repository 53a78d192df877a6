"""Gaussian beliefs as ellipses and bands, and the flow graph of the filter's means (lessons 07 and 08)."""

from typing import Any

import numpy as np

from course_lib import plots
from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, BAND, FORWARD, GREY, INK, OBSERVED, PREDICTION, TRUTH, Picture


def ribbon(t: Array, means: Array, covs: Array) -> Array:
    """The outline of the band two standard deviations either side of the first coordinate."""
    m, reach = means[:, 0], 2 * np.sqrt(covs[:, 0, 0])
    return np.c_[np.r_[t, t[::-1]], np.r_[m + reach, (m - reach)[::-1]]]


def draw_voyage(ax: Any, track: Array, fixes: Array) -> None:
    """The boat's true track and its position fixes, on axes of equal scale."""
    ax.plot(*track.T, **TRUTH, label="true track")
    ax.plot(*fixes.T, **OBSERVED, label="position fixes")
    ax.set(xlabel="east (m)", ylabel="north (m)")
    ax.set_aspect("equal", adjustable="datalim")


def chart(alt: str, track: Array, fixes: Array) -> tuple[Picture, Any]:
    """A whole figure for one voyage."""
    fig, ax = plots.figure(alt, size=(9, 3.5))
    draw_voyage(ax, track, fixes)
    return fig, ax


def trace(ax: Any, means: Array, covs: Array, colour: str, label: str) -> None:
    """An estimated track, with an ellipse at every third step."""
    ax.plot(*means[:, :2].T, **PREDICTION | {"color": colour}, label=label)
    for m, P in zip(means[::3], covs[::3]):
        ax.fill(*plots.ellipse(m, P).T, **BAND | {"color": colour, "alpha": 0.13})
        ax.plot(*plots.ellipse(m, P).T, color=colour, linewidth=0.5, alpha=0.6)


def mean_graph() -> Picture:
    """One step of the filter as a flow graph, each edge labelled with its local derivative."""
    alt = "The predicted mean feeds the innovation and the filtered mean, which feeds the next prediction."
    fig, ax = plots.sketch(alt, (9, 2.7), xlim=(-0.8, 8.6), ylim=(-0.75, 1.7))
    nodes = {"$m_t^-$": (0, 0), "$v_t$": (2, 1.3), "$m_t$": (4, 0), "$m_{t+1}^-$": (7, 0), "$C$": (7, 1.3)}
    places = list(nodes.values())
    edges = ((0, 1, "$-B$"), (0, 2, "$I$"), (1, 2, "$K_t$"), (1, 4, r"$v_t^\top V_t^{-1}$"), (2, 3, "$A$"))
    for start, end, label in edges:
        plots.arrow(ax, places[start], places[end], FORWARD, 24)
        plots.write(ax, np.add(places[start], places[end]) / 2, label, size=14, backgroundcolor="white")
    plots.arrow(ax, places[3], places[4], GREY, 24, linestyle=":")
    ax.text(7.15, 0.65, "all later steps", color=GREY, va="center")
    for label, place in nodes.items():
        plots.node(ax, place, label, INK, ms=42, mew=1)
    for x, slope in ((0, r"$\lambda_t$"), (4, r"$A^\top \lambda_{t+1}$"), (7, r"$\lambda_{t+1}$")):
        plots.write(ax, (x, -0.55), slope, BACKWARD, 14)
    return fig
