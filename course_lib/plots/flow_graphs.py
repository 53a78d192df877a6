"""A FlowGraph as a picture."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, FORWARD, Picture, arrow, write
from course_lib.plots.graphs import Nodes, along, blank, columns_of, draw_graph
from course_lib.symbolic.flow_graph import FlowGraph
from course_lib.symbolic.typeset import latex


class Drawing:
    """The bare graph from left to right, its rows `pitch` inches apart, with `below` inches left free under it."""

    def __init__(
        self, graph: FlowGraph, alt: str, parameters: Iterable[Any], below: float, pitch: float = 0.8
    ):
        columns, routes = columns_of(graph.parents)
        gaps = max(max(map(len, columns)) - 1, 1)
        tall = min(pitch * gaps, 5)
        across, down = 7.8 / (len(columns) - 1), tall / gaps
        self.figure, self.ax = blank(alt, (9, 1 + tall + below))
        self.radius = min(0.23, across / 3, down / 2.2)
        self.places = {
            u: (0.6 + n * across, below + (1 + tall) / 2 - (k - (len(slots) - 1) / 2) * down)
            for n, slots in enumerate(columns)
            for k, u in enumerate(slots)
        }
        nodes: Nodes = {u: (at, latex(u) if u in graph.nodes else "") for u, at in self.places.items()}
        self.curves = draw_graph(self.ax, nodes, routes, self.radius, list(parameters))


def draw(graph: FlowGraph, parameters: Iterable[Any] = (), edges: bool = False, alt: str = "") -> Picture:
    """Draw a flow graph, with its parameters in green. `edges` writes each local derivative on its edge."""
    steps = "; ".join(f"{v} = {formula}" for v, formula in graph.formulas.items())
    drawing = Drawing(graph, alt or f"A flow graph with the steps {steps}.", parameters, below=0)
    plate = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
    for (u, v), curve in drawing.curves.items() if edges else ():
        spot = _clear_spot(curve, [other for other in drawing.curves.values() if other is not curve])
        write(drawing.ax, spot, f"${latex(graph.local[v, u])}$", BACKWARD, bbox=plate)
    return drawing.figure


def _clear_spot(curve: Array, others: list[Array]) -> Array:
    """The point nearest the curve's middle that keeps clear of the other curves."""
    spots = along(curve, [0.5, 0.6, 0.4, 0.68, 0.32])
    crowd = np.vstack([[np.inf, np.inf], *(along(other, np.linspace(0, 1, 40)) for other in others)])
    room = np.linalg.norm(spots[:, None] - crowd, axis=2).min(axis=1)
    return spots[np.minimum(room, 0.22).argmax()]


def two_sweeps(graph: FlowGraph, parameters: Iterable[Any]) -> Picture:
    """The graph above two long arrows: values go one way, derivatives the other."""
    alt = "A flow graph from inputs to a cost. A blue arrow says values flow forwards; a red one, slopes backwards."
    drawing = Drawing(graph, alt, parameters, below=0.75)
    for y, colour, style, text in ((0.6, FORWARD, "-|>", "values"), (0.22, BACKWARD, "<|-", "derivatives")):
        arrow(drawing.ax, (0.6, y), (8.4, y), colour, 2, arrowstyle=style, linewidth=2)
        write(drawing.ax, (4.5, y), text, colour, backgroundcolor="white")
    return drawing.figure
