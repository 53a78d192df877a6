"""Sampled paths, coloured by where they end, between the landscape that they roll in and their histogram."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap

from course_lib.numerics.validate import Array
from course_lib.plots import BLUE, GREY, INK, MIST, ORANGE, PURPLE, SKY, TRUTH, VERMILION, figure

Drift = Callable[[float, Array], Any]

COLOURS = LinearSegmentedColormap.from_list("ends", ["#08306B", BLUE, SKY, PURPLE, VERMILION, ORANGE])
_BINS = 56
_NARROW, _WIDE = 1.08, 2.1  # of the density's panel, in peaks: without labels, and with them


def _colours(values: Array, ends: Array) -> Any:
    """By rank among the ends, so that a narrow bundle shows every colour too."""
    return COLOURS(np.searchsorted(np.sort(ends), values) / len(ends))


class Fan:
    """A landscape, paths in it and their histogram, which `show` fills. An explorer makes it `animated`."""

    def __init__(self, alt: str, n_shown: int = 48, animated: bool = False) -> None:
        options: Any = {"sharey": True, "width_ratios": (1, 5.4, 1.1)}
        self.figure, (self.land, self.ax, self.side) = figure(alt, 1, 3, size=(9.4, 3.3), **options)
        self.n_shown = n_shown
        moving: Any = {"animated": animated}
        (self.ground,) = self.land.fill([0], [0], facecolor=MIST, edgecolor=GREY, lw=1.2, **moving)
        self.balls = self.land.scatter([], [], s=30, edgecolors="white", linewidths=0.4, zorder=3, **moving)
        self.lines = LineCollection([], linewidths=0.8, alpha=0.75, joinstyle="bevel", **moving)
        self.ax.add_collection(self.lines)
        (self.first,) = self.ax.plot([], [], color=INK, lw=1.3, solid_joinstyle="bevel", **moving)
        self.bars = self.side.add_collection(PolyCollection([], linewidths=0, alpha=0.9, **moving))
        (self.curve,) = self.side.plot([], [], **moving, **TRUTH)
        (self.levels,) = self.side.plot([], [], color=INK, lw=0.9, linestyle="--", **moving)
        self.names = [
            self.side.text(_WIDE, 0, name, ha="right", va=side, size=10, visible=False, **moving)
            for name, side in (("mean", "bottom"), ("median", "top"))
        ]
        self.land.set(xlim=(-0.15, 1.1), xticks=[], ylabel="position $x$", title="Landscape")
        self.land.locator_params(axis="y", nbins=5, integer=True)
        self.ax.set(xlabel="time $t$", title="Paths")
        self.side.set(xlim=(0, _NARROW), xticks=[], title="Density")
        for ax in (self.land, self.side):
            ax.spines["bottom"].set_visible(False)
        for ax in (self.ax, self.side):
            ax.tick_params(left=False)

    def show(self, t: Array, x: Array, grid: Array, density: Array, drift: Drift) -> None:
        """The first few columns of x as paths, and all of its last row against the `density` on a grid."""
        ends, shown = x[-1], x[:, : self.n_shown]
        colours = _colours(shown[-1], ends)
        self.lines.set_segments(list(np.stack(np.broadcast_arrays(t, shown.T), axis=-1)))
        self.lines.set_color(colours)
        self.first.set_data(t, x[:, 0])
        self._show_landscape(lambda x: drift(t[-1], x), shown[-1], colours)
        self._show_histogram(ends, grid, density)

    def mark_averages(self, ends: Array | None) -> None:
        """Mark the mean and the median on the histogram, or with None remove the marks."""
        mean, median = (0, 0) if ends is None else (ends.mean(), np.median(ends))
        self.side.set_xlim(0, _NARROW if ends is None else _WIDE)
        self.levels.set_data([0, _WIDE, np.nan, 0, _WIDE], [mean, mean, np.nan, median, median])
        for name, level in zip(self.names, (mean + 0.03, median - 0.05)):
            name.set_y(level)
        for artist in (self.levels, *self.names):
            artist.set_visible(ends is not None)

    def _show_landscape(self, drift: Callable[[Array], Any], positions: Array, colours: Array) -> None:
        """The ground whose downhill slope is the drift, on its side so that it shares the paths' axis."""
        low, high = self.ax.get_ylim()
        x = np.linspace(low, high, 200)
        with np.errstate(all="ignore"):
            slope = -np.nan_to_num(drift(x) + 0 * x, posinf=0, neginf=0)
        height = slope.cumsum() - slope / 2
        height -= height.min()
        height /= min(height.max(), 3 * np.median(height)) or 1  # steep walls must not flatten the valleys
        self.ground.set_xy(np.c_[np.r_[-1, height, -1], np.r_[x[0] - 1, x, x[-1] + 1]])
        self.balls.set_offsets(np.c_[np.interp(positions, x, height) + 0.06, positions][::-1])
        self.balls.set_facecolor([*colours[:0:-1], INK])  # the black path's ball comes last, on top

    def _show_histogram(self, ends: Array, grid: Array, density: Array) -> None:
        low, high = np.clip([ends.min() - 1e-9, ends.max() + 1e-9], *self.ax.get_ylim())
        counts, edges = np.histogram(ends, _BINS, (low, high))
        heights = counts / (len(ends) * np.diff(edges))
        peak = max(heights.max(), density.max())
        across = np.outer(heights / peak, [0, 1, 1, 0])
        up = np.repeat(np.c_[edges[:-1], edges[1:]], 2, axis=1)
        self.bars.set_verts(np.stack([across, up], axis=-1))
        self.bars.set_facecolor(_colours((edges[:-1] + edges[1:]) / 2, ends))
        self.curve.set_data(density / peak, grid)
