"""Sampled paths, coloured by where they end, beside the histogram of their ends."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap

from course_lib.numerics.validate import Array
from course_lib.plots import BLUE, INK, ORANGE, PURPLE, SKY, TRUTH, VERMILION, figure

COLOURS = LinearSegmentedColormap.from_list("ends", ["#08306B", BLUE, SKY, PURPLE, VERMILION, ORANGE])
_BINS = 56


def _colours(values: Array, ends: Array) -> Any:
    """By rank among the ends, so that a narrow bundle shows every colour too."""
    return COLOURS(np.searchsorted(np.sort(ends), values) / len(ends))


def bundle(ax: Any, t: Array, x: Array, **style: Any) -> Any:
    """Draw the columns of x against t, and return their collection."""
    look: Any = {"linewidths": 0.75, "alpha": 0.75, "joinstyle": "bevel"} | style
    lines = LineCollection(_segments(t, x), colors=_colours(x[-1], x[-1]), **look)
    ax.add_collection(lines)
    ax.set(xlim=(t[0], t[-1]), xlabel="time $t$")
    ax.autoscale_view(scalex=False)
    return lines


def _segments(t: Array, x: Array) -> Any:
    return np.stack(np.broadcast_arrays(t, x.T), axis=-1)


class Fan:
    """A figure of paths and of their histogram, which `show` fills. An explorer makes it `animated`."""

    def __init__(self, alt: str, n_shown: int = 48, animated: bool = False) -> None:
        options: Any = {"sharey": True, "width_ratios": (5, 1)}
        self.figure, (self.ax, self.side) = figure(alt, 1, 2, size=(9, 3.4), **options)
        self.n_shown = n_shown
        self.lines = bundle(self.ax, np.arange(2.0), np.zeros((2, 1)), animated=animated)
        (self.first,) = self.ax.plot([], [], color=INK, lw=1.1, solid_joinstyle="bevel", animated=animated)
        self.bars = self.side.add_collection(PolyCollection([], linewidths=0, alpha=0.8, animated=animated))
        (self.curve,) = self.side.plot([], [], animated=animated, **TRUTH)
        self.ax.set(ylabel="$x(t)$")
        self.side.set(xlim=(0, 1.08), xticks=[], xlabel="density")
        self.side.spines["bottom"].set_visible(False)
        self.side.tick_params(left=False)

    def show(self, t: Array, x: Array, grid: Array, density: Array) -> None:
        """The first few columns of x as paths, and all of its last row against the `density` on a grid."""
        ends, shown = x[-1], x[:, : self.n_shown]
        self.lines.set_segments(_segments(t, shown))
        self.lines.set_color(_colours(shown[-1], ends))
        self.first.set_data(t, x[:, 0])

        low, high = np.clip([ends.min() - 1e-9, ends.max() + 1e-9], *self.ax.get_ylim())
        counts, edges = np.histogram(ends, _BINS, (low, high))
        heights = counts / (len(ends) * np.diff(edges))
        peak = max(heights.max(), density.max())
        across, up = (
            np.outer(heights / peak, [0, 1, 1, 0]),
            np.repeat(np.c_[edges[:-1], edges[1:]], 2, axis=1),
        )
        self.bars.set_verts(np.stack([across, up], axis=-1))
        self.bars.set_facecolor(_colours((edges[:-1] + edges[1:]) / 2, ends))
        self.curve.set_data(density / peak, grid)
