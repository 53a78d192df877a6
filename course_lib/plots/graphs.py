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
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.patches import Circle
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from course_lib.numerics.validate import Array
from course_lib.plots import GREY, INK, PARAMETER, Picture, figure

Point = tuple[float, float]
Parents = Mapping[Any, Sequence[Any]]
MAX_NODES = 60


def blank(alt: str, size: tuple[float, float]) -> tuple[Picture, Axes]:
    """A figure with nothing on it, whose coordinates are inches."""
    fig, ax = figure(alt, size=size)
    fig.set_layout_engine("none")
    ax.set(position=(0, 0, 1, 1), xlim=(0, size[0]), ylim=(0, size[1]))
    ax.set_axis_off()
    return fig, ax


def columns_of(parents: Parents) -> tuple[list[list[Hashable]], dict[tuple[Any, Any], list[Hashable]]]:
    """Nodes by depth, and each edge's route. An edge that skips a column gets a slot of its own there."""
    depth: dict[Any, int] = {}
    for v, us in parents.items():
        depth[v] = 1 + max((depth.get(u, 0) for u in us), default=0)
    for u in dict.fromkeys(u for us in parents.values() for u in us if u not in parents):
        depth[u] = min(depth[v] for v, us in parents.items() if u in us) - 1  # just before it is needed
    if len(depth) > MAX_NODES:
        raise ValueError(f"A graph of {len(depth)} nodes is too large to draw; the limit is {MAX_NODES}.")
    columns: list[list[Hashable]] = [[] for _ in range(max(depth.values()) + 1)]
    for u, column in depth.items():
        columns[column].append(u)
    routes = {}
    for v, us in parents.items():
        for u in us:
            routes[u, v] = route = [u, *[(u, v, k) for k in range(depth[u] + 1, depth[v])], v]
            for slot in route[1:-1]:
                columns[slot[2]].append(slot)
    links = [link for route in routes.values() for link in itertools.pairwise(route)]
    shuffle = random.Random(0).sample
    starts = [columns, *([shuffle(slots, len(slots)) for slots in columns] for _ in range(8))]
    return min(
        (_untangled(start, links) for start in starts), key=lambda order: _crossings(order, links)
    ), routes


def _untangled(columns: list[list[Hashable]], links: list[tuple[Any, Any]]) -> list[list[Hashable]]:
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


def _crossings(columns: list[list[Hashable]], links: list[tuple[Any, Any]]) -> int:
    place = {u: (n, k) for n, slots in enumerate(columns) for k, u in enumerate(slots)}
    n, left, right = np.array([(*place[u], place[v][1]) for u, v in links]).reshape(-1, 3).T
    return int(np.sum((n == n[:, None]) & (left < left[:, None]) & (right > right[:, None])))


class GraphDrawing:
    """Discs and arrows on `blank` axes. `curves[u, v]` is the line from parent u to child v."""

    def __init__(
        self,
        ax: Axes,
        labels: Mapping[Any, str],
        places: Mapping[Any, Point],
        routes: Mapping[tuple[Any, Any], Sequence[Any]],
        parameters: Iterable[Any] = (),
        radius: float = 0.23,
    ) -> None:
        self.places, self.radius = places, radius
        self.curves = {edge: self._curve([places[stop] for stop in route]) for edge, route in routes.items()}
        ax.add_collection(LineCollection(list(self.curves.values()), colors=GREY, linewidths=1.1))
        ax.add_collection(PolyCollection([arrowhead(c) for c in self.curves.values()], color=GREY))
        for u, label in labels.items():
            colour = PARAMETER if u in parameters else INK
            ax.add_patch(Circle(places[u], radius, facecolor="white", edgecolor=colour, lw=1.4, zorder=3))
            ax.text(
                *places[u], f"${label}$", ha="center", va="center", size=min(15, 66 * radius), color=colour
            )

    @classmethod
    def arranged(
        cls,
        ax: Axes,
        labels: Mapping[Any, str],
        parents: Parents,
        box: tuple[float, float, float, float],
        parameters: Iterable[Any] = (),
    ) -> "GraphDrawing":
        """Lay the graph out from left to right. Centres lie within box = (left, right, bottom, top)."""
        columns, routes = columns_of(parents)
        left, right, bottom, top = box
        across = (right - left) / (len(columns) - 1)
        down = min(1.3, (top - bottom) / max(1, max(map(len, columns)) - 1))
        places = {
            u: (left + n * across, (top + bottom) / 2 - (k - (len(slots) - 1) / 2) * down)
            for n, slots in enumerate(columns)
            for k, u in enumerate(slots)
        }
        return cls(ax, labels, places, routes, parameters, radius=min(0.23, across / 3, down / 2.2))

    def _curve(self, stops: Sequence[Point]) -> Array:
        knots = np.array(stops)
        line = np.column_stack(
            [np.interp(np.linspace(0, len(knots) - 1, 200), range(len(knots)), k) for k in knots.T]
        )
        for _ in range(150 * (len(knots) > 2)):  # round the corners
            line[1:-1] = (line[:-2] + line[1:-1] + line[2:]) / 3
        clear = np.linalg.norm(line[:, None] - knots[[0, -1]], axis=2).min(axis=1) > self.radius + 0.02
        line = line[clear]
        return line[np.linspace(0, len(line) - 1, 2 if len(knots) == 2 else 24).astype(int)]


def arrowhead(curve: Array, length: float = 0.1) -> Array:
    """A triangle at the end of the curve."""
    along = (curve[-1] - curve[-2]) / np.linalg.norm(curve[-1] - curve[-2]) * length
    across = 0.4 * np.array([-along[1], along[0]])
    return np.array([curve[-1], curve[-1] - along + across, curve[-1] - along - across])


class Arrows:
    """Coloured arrows that an explorer lays over some of the edges."""

    def __init__(self, ax: Axes, animated: bool = True) -> None:
        self.covers = LineCollection([], colors="white", linewidths=7, capstyle="butt", zorder=2.1)
        self.lines, self.heads = LineCollection([], zorder=2.2), PolyCollection([], zorder=2.2)
        for collection in (self.covers, self.lines, self.heads):
            ax.add_collection(collection).set_animated(animated)

    def set(self, curves: Sequence[Array], colour: str, widths: Sequence[float]) -> None:
        heads = [arrowhead(curve, 0.09 + 0.025 * width) for curve, width in zip(curves, widths)]
        shafts = [
            [*curve[np.linalg.norm(curve - head[0], axis=1) > 0.15], head[1:].mean(axis=0)]
            for curve, head in zip(curves, heads)
        ]
        self.covers.set_segments(list(curves))  # hides the grey arrow underneath
        self.lines.set(segments=shafts, color=colour, linewidth=widths or 1)
        self.heads.set(verts=heads, color=colour, linewidth=0)


@functools.lru_cache(maxsize=1024)
def _outline(text: str, size: float) -> Path:
    path = TextPath((0, 0), text, size=size / 72 * 100)  # drawn large, since small glyphs are hinted
    vertices = np.asarray(path.vertices)[np.asarray(path.codes) != Path.CLOSEPOLY]
    return path.transformed(
        Affine2D().translate(-(vertices[:, 0].min() + vertices[:, 0].max()) / 2, 0).scale(0.01)
    )


class Labels(PathCollection):
    """Centred texts that change from frame to frame. Cached outlines cost far less than Text artists."""

    def __init__(self, ax: Axes, colour: str, size: float = 12) -> None:
        super().__init__([], facecolors=colour, linewidths=0, animated=True, zorder=4, snap=False)
        self.size = size
        ax.add_collection(self, autolim=False)

    def write(self, texts: Mapping[Point, str]) -> None:
        moved = [
            _outline(text, self.size).transformed(Affine2D().translate(*at)) for at, text in texts.items()
        ]
        self.set_paths(moved)
