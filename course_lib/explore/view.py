"""An explorer's panels: an axis widens to hold the curves, or an arrowhead shows where they left."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.transforms import IdentityTransform

from course_lib.numerics.validate import Array

_SLACK = 3  # pixels that a curve may overhang
_SIDES = {"<": (0, -1), ">": (0, 1), "v": (1, -1), "^": (1, 1)}  # each arrowhead's axis and direction
_COLLECTIONS = (LineCollection, PolyCollection, PathCollection)
_homes: WeakKeyDictionary[Axes, tuple[float, float]] = WeakKeyDictionary()
_legends: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def follow(*axes: Axes) -> None:
    """Let these panels' present y limits widen, in any frame whose curves need it."""
    for ax in axes:
        _homes[ax] = ax.get_ylim()
        if ax.get_yscale() == "log":  # typesetting new powers as mathematics would take most of a frame
            ax.yaxis.set_major_formatter(lambda y, _: "10" + f"{np.log10(y):z.0f}".translate(_RAISED))


def legend(owner: Axes | Figure, **options: Any) -> None:
    """Call `owner.legend(**options)` once, when the first frame has plotted the curves and their labels."""
    _legends[owner] = options


def artists(figure: Figure) -> list[Any]:
    return [artist for ax in figure.axes for artist in ax.get_children()]


def arrange(figure: Figure) -> None:
    """Make the legends that are due, hold the limits as they are, and widen the panels that follow."""
    for owner in [owner for owner in _legends if owner.figure is figure]:
        owner.legend(**_legends.pop(owner))
    for ax in figure.axes:
        ax.set(xlim=ax.get_xlim(), ylim=_homes.get(ax, ax.get_ylim()))
        if ax in _homes:
            _widen(ax)


def curves(ax: Axes) -> Iterator[tuple[Array, Any]]:
    """The points, in pixels, and the colour of each moving curve, band or set of dots in a panel.

    Scenery is meant to run off the edges, and is left out: opaque ground, a strip, a field of many streaks.
    """
    for artist in ax.get_children():
        if not (ax.axison and artist.get_animated() and artist.get_visible() and artist.get_clip_on()):
            continue
        points: Any
        colour: Any
        transform = artist.get_transform()
        if isinstance(artist, Line2D):
            points, colour = artist.get_xydata(), artist.get_color()
        elif isinstance(artist, Polygon) and artist.get_alpha() and len(artist.get_xy()) > 5:
            points, colour = artist.get_path().vertices, artist.get_facecolor()[:3]
        elif isinstance(artist, _COLLECTIONS) and 0 < len(artist.get_paths()) <= 100:
            colour = [*artist.get_facecolor(), *artist.get_edgecolor(), (0.5,) * 3][0][:3]
            points = np.concatenate([path.vertices for path in artist.get_paths()])
            if artist.get_offset_transform() == ax.transData:
                points, transform = artist.get_offsets(), ax.transData
        else:
            continue
        points = np.clip(np.ma.filled(points, np.nan), -1e200, 1e200)
        points = points[~np.isnan(points).any(axis=1)]
        with np.errstate(all="ignore"):
            pixels = transform.transform(points)
        within = (pixels[:, 0] >= ax.bbox.x0 - _SLACK) & (pixels[:, 0] <= ax.bbox.x1 + _SLACK)
        if within.sum() > 1 and (points[1:, 0] >= points[:-1, 0]).all():
            pixels = pixels[within]  # a panel may be a window on a longer series
        if len(pixels):
            yield pixels, colour


def _widen(ax: Axes) -> None:
    """Fit a panel that follows its curves. It grows in coarse steps, since each one redraws the background."""
    least = 1e-100 if ax.get_yscale() == "log" else -1e100  # zero and infinity are marked instead
    floor, ceiling = ax.transData.transform([(1, least), (1, 1e100)])[:, 1]
    y = np.concatenate([ax.bbox.intervaly, *(pixels[:, 1] for pixels, _ in curves(ax))])
    y = y[(min(floor, ceiling) < y) & (y < max(floor, ceiling))]
    beyond = np.array([ax.bbox.y0 - y.min(), y.max() - ax.bbox.y1]) / ax.bbox.height
    room = np.where(beyond > 0.01, 2 ** (np.ceil(2 * np.log2(np.maximum(1.05 * beyond, 0.25))) / 2), 0)
    if room.any():
        ax.set_ylim(*(ax.transAxes - ax.transData).transform([(0, -room[0]), (0, 1 + room[1])])[:, 1])


def arrowheads(ax: Axes) -> Iterator[Line2D]:
    """For each side by which a curve leaves the panel, a mark on the edge, where the curve is farthest out."""
    low, high = ax.bbox.get_points()
    inset = ax.figure.dpi / 16
    for pixels, colour in curves(ax):
        for marker, (axis, sign) in _SIDES.items():
            beyond = sign * (pixels[:, axis] - (high if sign > 0 else low)[axis])
            if beyond.max() > _SLACK * ax.figure.dpi / 100:
                x, y = np.clip(pixels[beyond.argmax()], low + inset, high - inset)
                mark = Line2D([x], [y], marker=marker, ms=10, color=colour, mec="white")
                mark.set(transform=IdentityTransform(), figure=ax.figure)
                yield mark
