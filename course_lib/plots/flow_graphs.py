"""A FlowGraph as a picture."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, FORWARD, Picture, arrow
from course_lib.plots.graphs import GraphDrawing, blank, columns_of
from course_lib.symbolic.flow_graph import FlowGraph
from course_lib.symbolic.typeset import latex


def laid_out(
    graph: FlowGraph, alt: str, parameters: Iterable[Any], below: float = 0, pitch: float = 0.8
) -> tuple[Picture, GraphDrawing]:
    """The bare graph, its rows `pitch` inches apart, with `below` inches left free under it."""
    rows = max(map(len, columns_of(graph.parents)[0]))
    height = min(1 + pitch * max(rows - 1, 1), 6) + below
    fig, ax = blank(alt, (9, height))
    labels = {u: latex(u) for u in graph.nodes}
    box = 0.6, 8.4, below + 0.5, height - 0.5
    return fig, GraphDrawing.arranged(ax, labels, graph.parents, box, list(parameters))


def draw(graph: FlowGraph, parameters: Iterable[Any] = (), edges: bool = False, alt: str = "") -> Picture:
    """Draw a flow graph, with its parameters in green. `edges` writes each local derivative on its edge."""
    steps = "; ".join(f"{v} = {formula}" for v, formula in graph.formulas.items())
    fig, drawing = laid_out(graph, alt or f"A flow graph with the steps {steps}.", parameters)
    plate = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
    for (u, v), curve in drawing.curves.items() if edges else ():
        text = f"${latex(graph.local[v, u])}$"
        x, y = _clear_spot(curve, [other for other in drawing.curves.values() if other is not curve])
        fig.axes[0].text(x, y, text, color=BACKWARD, size=13, ha="center", va="center", bbox=plate)
    return fig


def _clear_spot(curve: Array, others: list[Array]) -> Array:
    """The point nearest the curve's middle that keeps clear of the other curves."""

    def along(line: Array, shares: Any) -> Array:
        return np.column_stack([np.interp(shares, np.linspace(0, 1, len(line)), axis) for axis in line.T])

    spots = along(curve, [0.5, 0.6, 0.4, 0.68, 0.32])
    crowd = np.vstack([[np.inf, np.inf], *(along(other, np.linspace(0, 1, 40)) for other in others)])
    room = np.linalg.norm(spots[:, None] - crowd, axis=2).min(axis=1)
    return spots[np.minimum(room, 0.22).argmax()]


def two_sweeps(graph: FlowGraph, parameters: Iterable[Any]) -> Picture:
    """The graph above two long arrows: values go one way, derivatives the other."""
    alt = "A flow graph from inputs to a cost. A blue arrow says values flow forwards; a red one, slopes backwards."
    fig, _ = laid_out(graph, alt, parameters, below=0.75)
    for y, colour, style, text in ((0.6, FORWARD, "-|>", "values"), (0.22, BACKWARD, "<|-", "derivatives")):
        arrow(fig.axes[0], (0.6, y), (8.4, y), colour, 2, arrowstyle=style, linewidth=2)
        fig.axes[0].text(
            4.5, y, text, color=colour, size=13, ha="center", va="center", backgroundcolor="white"
        )
    return fig
