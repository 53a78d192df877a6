"""Drawing flow graphs: nodes as discs, edges as arrows, and labels that can change cheaply."""

import functools
import itertools
import random
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.patches import Circle
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from course_lib.numerics.validate import Array
from course_lib.plots import GREY, INK, PARAMETER, Picture, lines, sketch, write

Point = tuple[float, float]
Nodes = dict[Any, tuple[Point, str]]  # each node's place and label
Curves = dict[tuple[Any, Any], Array]  # the line from each parent to each of its children
Columns = list[list[Hashable]]
MAX_NODES = 60


def blank(alt: str, size: tuple[float, float]) -> tuple[Picture, Axes]:
    """A figure with nothing on it, whose coordinates are inches."""
    fig, ax = sketch(alt, size, position=(0, 0, 1, 1), xlim=(0, size[0]), ylim=(0, size[1]))
    fig.set_layout_engine("none")
    return fig, ax


def columns_of(parents: Mapping[Any, Sequence[Any]]) -> tuple[Columns, list[list[Any]]]:
    """Nodes by depth, and each edge's route. An edge that skips a column gets a slot of its own there."""
    depth: dict[Any, int] = {}
    for v, us in parents.items():
        depth[v] = 1 + max((depth.get(u, 0) for u in us), default=0)
    for u in dict.fromkeys(u for us in parents.values() for u in us if u not in parents):
        depth[u] = min(depth[v] for v, us in parents.items() if u in us) - 1  # just before it is needed
    if len(depth) > MAX_NODES:
        raise ValueError(f"A graph of {len(depth)} nodes is too large to draw; the limit is {MAX_NODES}.")
    columns: Columns = [[] for _ in range(max(depth.values()) + 1)]
    for u, column in depth.items():
        columns[column].append(u)
    edges = [(u, v) for v, us in parents.items() for u in us]
    routes = [[u, *[(u, v, k) for k in range(depth[u] + 1, depth[v])], v] for u, v in edges]
    for route in routes:
        for slot in route[1:-1]:
            columns[slot[2]].append(slot)
    links = [link for route in routes for link in itertools.pairwise(route)]
    shuffle = random.Random(0).sample
    starts = [columns, *([shuffle(slots, len(slots)) for slots in columns] for _ in range(8))]
    orders = [_untangled(start, links) for start in starts]
    return min(orders, key=lambda order: _crossings(order, links)), routes


def _untangled(columns: Columns, links: list[tuple[Any, Any]]) -> Columns:
    """Move each slot towards the mean height of its neighbours, passing to and fro."""
    before, after = defaultdict(list), defaultdict(list)
    for left, right in links:
        before[right].append(left)
        after[left].append(right)
    height = {u: k - len(slots) / 2 for slots in columns for k, u in enumerate(slots)}
    for neighbours, order in [(before, columns), (after, columns[::-1])] * 2:
        for slots in order:
            slots.sort(key={u: fmean(height[n] for n in neighbours[u] or [u]) for u in slots}.__getitem__)
            height |= {u: k - len(slots) / 2 for k, u in enumerate(slots)}
    return columns


def _crossings(columns: Columns, links: list[tuple[Any, Any]]) -> int:
    place = {u: (n, k) for n, slots in enumerate(columns) for k, u in enumerate(slots)}
    n, left, right = np.array([(*place[u], place[v][1]) for u, v in links]).reshape(-1, 3).T
    return int(np.sum((n == n[:, None]) & (left < left[:, None]) & (right > right[:, None])))


def draw_graph(
    ax: Axes, nodes: Nodes, routes: Iterable[Sequence[Any]], radius: float, parameters: Iterable[Any] = ()
) -> Curves:
    """Discs and arrows on `blank` axes. A route leads from a parent to its child, by any nodes without a label."""
    curves = {(stops[0], stops[-1]): _curve([nodes[u][0] for u in stops], radius) for stops in routes}
    lines(ax, curves.values(), colors=GREY, linewidths=1.1)
    ax.add_collection(PolyCollection([_arrowhead(curve) for curve in curves.values()], color=GREY))
    for u, (place, label) in nodes.items():
        if label:
            colour = PARAMETER if u in parameters else INK
            ax.add_patch(Circle(place, radius, facecolor="white", edgecolor=colour, lw=1.4, zorder=3))
            write(ax, place, f"${label}$", colour, min(15, 66 * radius))
    return curves


def along(curve: Array, shares: Any) -> Array:
    """The points at these shares of the way, by count, through a curve's points."""
    return np.column_stack([np.interp(shares, np.linspace(0, 1, len(curve)), axis) for axis in curve.T])


def _curve(stops: Sequence[Point], radius: float) -> Array:
    knots = np.array(stops)
    line = along(knots, np.linspace(0, 1, 200))
    for _ in range(150 * (len(knots) > 2)):  # round the corners
        line[1:-1] = (line[:-2] + line[1:-1] + line[2:]) / 3
    line = line[np.linalg.norm(line[:, None] - knots[[0, -1]], axis=2).min(axis=1) > radius + 0.02]
    return line[np.linspace(0, len(line) - 1, 2 if len(knots) == 2 else 24).astype(int)]


def _arrowhead(curve: Array, length: float = 0.1) -> Array:
    """A triangle at the end of the curve."""
    ahead = (curve[-1] - curve[-2]) / np.linalg.norm(curve[-1] - curve[-2]) * length
    across = 0.4 * np.array([-ahead[1], ahead[0]])
    return np.array([curve[-1], curve[-1] - ahead + across, curve[-1] - ahead - across])


def overlay(ax: Axes, curves: Sequence[Array], colour: str, width: Any = 3.5) -> None:
    """Coloured arrows in the place of some of the grey ones. `width` is one for all, or one for each."""
    widths = np.broadcast_to(width, len(curves))
    heads = [_arrowhead(curve, 0.09 + 0.025 * w) for curve, w in zip(curves, widths)]
    shafts = [
        [*curve[np.linalg.norm(curve - head[0], axis=1) > 0.15], head[1:].mean(axis=0)]
        for curve, head in zip(curves, heads)
    ]
    lines(ax, curves, colors="white", linewidths=7, capstyle="butt", zorder=2.1)
    lines(ax, shafts, colors=colour, linewidths=width, zorder=2.2)
    ax.add_collection(PolyCollection(heads, color=colour, linewidth=0, zorder=2.2), autolim=False)


@functools.lru_cache(maxsize=1024)
def _outline(at: Point, text: str, size: float) -> Path:
    path = TextPath((0, 0), text, size=size / 72 * 100)  # drawn large, since small glyphs are hinted
    x = np.asarray(path.vertices)[np.asarray(path.codes) != Path.CLOSEPOLY, 0]
    return path.transformed(Affine2D().translate(-(x.min() + x.max()) / 2, 0).scale(0.01).translate(*at))


def stamp(ax: Axes, texts: Mapping[Point, str], colour: str, size: float = 12) -> None:
    """Centred texts for an explorer's frame. Cached outlines cost far less than Text artists."""
    paths = [_outline(at, text, size) for at, text in texts.items()]
    ax.add_collection(PathCollection(paths, facecolors=colour, lw=0, zorder=4, snap=False), autolim=False)
