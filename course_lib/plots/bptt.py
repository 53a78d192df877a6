"""The RNN, unrolled through time."""

import numpy as np
from matplotlib.axes import Axes

from course_lib.plots import BACKWARD, GREY, PARAMETER, Picture
from course_lib.plots.graphs import Curves, Nodes, blank, draw_graph, overlay

ROWS = np.linspace(0.28, 2.9, 4)  # the heights of x, p, h and ŷ


def unroll(ax: Axes, T: int, left: float, right: float) -> Curves:
    """Nodes ("x", t), ("p", t), ("h", t) and ("y", t) for t = 1 to T, and ("h", 0)."""
    nodes: Nodes = {("h", 0): ((left, ROWS[2]), "h_0")}
    edges = []
    for t in range(1, T + 1):
        for name, symbol, height in zip("xphy", ("x", "p", "h", r"\hat{y}"), ROWS):
            nodes[name, t] = (left + t * (right - left) / T, height), f"{symbol}_{t}"
        edges += [(("x", t), ("p", t)), (("h", t - 1), ("p", t)), (("p", t), ("h", t)), (("h", t), ("y", t))]
    return draw_graph(ax, nodes, edges, radius=0.21)


def unrolled(children_of: int | None = None) -> Picture:
    """Four steps with the weights on the edges. `children_of=t` shows what flows back into h_t."""
    alt = "A recurrent network unrolled over four steps, with the same weights e, d and b at each step."
    if children_of:
        alt = f"Two red arrows return to the state at step {children_of}: from its output, and from the next step."
    fig, ax = blank(alt, (9, 3.2))
    curves = unroll(ax, 4, 0.5, 7.1)
    for ((parent, _), (child, _)), curve in curves.items():
        weight = {"xp": "$e$", "hp": "$d$", "hy": "$b$", "ph": "tanh"}[parent + child]
        x, y = curve.mean(axis=0) + ((0.03, 0.15) if parent + child == "hp" else (0.1, -0.03))
        colour, size = (GREY, 10) if weight == "tanh" else (PARAMETER, 14)
        ax.text(x, y, weight, color=colour, size=size, va="center")
    for height, role in zip(ROWS, ("input", "pre-activation", "hidden state", "output")):
        ax.text(7.6, height, role, color=GREY, va="center", size=12)
    if t := children_of:
        overlay(ax, [curves[("h", t), child][::-1] for child in (("y", t), ("p", t + 1))], BACKWARD)
    return fig
