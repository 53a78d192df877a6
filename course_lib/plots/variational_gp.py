"""Drawings for lesson 13: an exact posterior as grey shading, and a flow graph."""

import itertools
from typing import Any

import numpy as np

from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, GREY, Picture
from course_lib.plots import band as band
from course_lib.plots.graphs import Nodes, blank, draw_graph, overlay

# On grey shading, the usual grey dots need a rim.
READINGS: Any = {"color": "grey", "ls": "none", "marker": "o", "ms": 6, "mec": "white", "zorder": 5}


def shade(ax: Any, t: Array, states: Array, density: Array, **options: Any) -> None:
    """A density (times, states) as an image with even columns, each scaled to its own peak."""
    columns = density[np.searchsorted(t, np.linspace(t[0], t[-1], 400)).clip(max=len(t) - 1)]
    shades = (columns / columns.max(axis=1, keepdims=True)).T ** 0.7  # so that a faint second ribbon shows
    style = {"cmap": "Greys", "vmin": 0, "vmax": 2.0, "aspect": "auto", "origin": "lower"}
    ax.imshow(shades, extent=(t[0], t[-1], states[0], states[-1]), **style, **options)


def moment_graph() -> Picture:
    """Three steps of the free energy, with what flows back into the middle state."""
    alt = "A chain of states. Red arrows return to one from the next state, its bending and its misfit."
    fig, ax = blank(alt, (9, 3.3))
    nodes: Nodes = {"misfit": ((3.4, 0.45), r"\mathrm{misfit}")}
    edges: list[tuple[Any, Any]] = [(("state", 1), "misfit")]
    for k, index in enumerate(("k-1", "k", "k+1")):
        nodes["state", k] = (0.6 + 2.8 * k, 1.65), "m, P"
        ax.text(0.7 + 2.8 * k, 2.25, f"${index}$", color=GREY, ha="center")
    for k in range(2):
        nodes["spring", k] = (2.0 + 2.8 * k, 2.85), "G, u"
        nodes["bending", k] = (2.0 + 2.8 * k, 0.45), r"\bar\ell"
        edges += itertools.product([("state", k), ("spring", k)], [("state", k + 1), ("bending", k)])
    curves = draw_graph(ax, nodes, edges, 0.36, [("spring", 0), ("spring", 1)])
    children = ("state", 2), ("bending", 1), "misfit"
    overlay(ax, [curves[("state", 1), child][::-1] for child in children], BACKWARD)
    for height, role in ((2.85, "springs"), (1.65, "mean and variance"), (0.45, "costs")):
        ax.text(7.1, height, role, color=GREY, va="center", size=12)
    return fig
