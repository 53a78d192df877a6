"""Sampled paths, coloured by where they end, between the landscape that they roll in and their histogram."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap

from course_lib.numerics.validate import Array
from course_lib.plots import BLUE, GREY, INK, MIST, ORANGE, PURPLE, SKY, TRUTH, VERMILION, figure, lines

Drift = Callable[[float, Array], Any]

COLOURS = LinearSegmentedColormap.from_list("ends", ["#08306B", BLUE, SKY, PURPLE, VERMILION, ORANGE])
_BINS = 56
_NARROW, _WIDE = 1.08, 2.1  # of the density's panel, in peaks: without labels, and with them


def _colours(values: Array, ends: Array) -> Any:
    """By rank among the ends, so that a narrow bundle shows every colour too."""
    return COLOURS(np.searchsorted(np.sort(ends), values) / len(ends))


class Fan:
    """A landscape, paths in it and their histogram, which `show` fills."""

    def __init__(self, alt: str, n_shown: int = 48) -> None:
        options: Any = {"sharey": True, "width_ratios": (1, 5.4, 1.1)}
        self.figure, (self.land, self.ax, self.side) = figure(alt, 1, 3, size=(9.4, 3.3), **options)
        self.n_shown = n_shown
        self.land.set(xlim=(-0.15, 1.1), xticks=[], ylabel="position $x$", title="Landscape")
        self.land.locator_params(axis="y", nbins=5, integer=True)
        self.ax.set(xlabel="time $t$", title="Paths")
        self.side.set(xticks=[], title="Density")
        for ax in (self.land, self.side):
            ax.spines["bottom"].set_visible(False)
        for ax in (self.ax, self.side):
            ax.tick_params(left=False)

    def show(
        self, t: Array, x: Array, grid: Array, density: Array, drift: Drift, averages: bool = False
    ) -> None:
        """The first few columns of x as paths, and all of its last row against the `density` on a grid."""
        ends, shown = x[-1], x[:, : self.n_shown]
        colours = _colours(shown[-1], ends)
        paths = np.stack(np.broadcast_arrays(t, shown.T), axis=-1)
        lines(self.ax, paths, color=colours, lw=0.8, alpha=0.75, joinstyle="bevel")
        self.ax.plot(t, x[:, 0], color=INK, lw=1.3, solid_joinstyle="bevel")
        self._show_landscape(lambda x: drift(t[-1], x), shown[-1], colours)
        self._show_histogram(ends, grid, density)
        self.side.set_xlim(0, _WIDE if averages else _NARROW)
        if averages:
            self.side.hlines([ends.mean(), np.median(ends)], 0, _WIDE, color=INK, lw=0.9, linestyle="--")
            self.side.text(_WIDE, ends.mean() + 0.03, "mean", ha="right", va="bottom", size=10)
            self.side.text(_WIDE, np.median(ends) - 0.05, "median", ha="right", va="top", size=10)

    def _show_landscape(self, drift: Callable[[Array], Any], positions: Array, colours: Array) -> None:
        """The ground whose downhill slope is the drift, on its side so that it shares the paths' axis."""
        low, high = self.ax.get_ylim()
        x = np.linspace(low, high, 200)
        with np.errstate(all="ignore"):
            slope = -np.nan_to_num(drift(x) + 0 * x, posinf=0, neginf=0)
        height = slope.cumsum() - slope / 2
        height -= height.min()
        height /= min(height.max(), 3 * np.median(height)) or 1  # steep walls must not flatten the valleys
        self.land.fill(np.r_[-1, height, -1], np.r_[x[0] - 1, x, x[-1] + 1], fc=MIST, ec=GREY, lw=1.2)
        balls = np.c_[np.interp(positions, x, height) + 0.06, positions][::-1]  # the black path's is on top
        self.land.scatter(*balls.T, s=30, color=[*colours[:0:-1], INK], ec="white", lw=0.4, zorder=3)

    def _show_histogram(self, ends: Array, grid: Array, density: Array) -> None:
        low, high = np.clip([ends.min() - 1e-9, ends.max() + 1e-9], *self.ax.get_ylim())
        counts, edges = np.histogram(ends, _BINS, (low, high))
        heights = counts / (len(ends) * np.diff(edges))
        peak = max(heights.max(), density.max())
        across = np.outer(heights / peak, [0, 1, 1, 0])
        up = np.repeat(np.c_[edges[:-1], edges[1:]], 2, axis=1)
        colours = _colours((edges[:-1] + edges[1:]) / 2, ends)
        self.side.add_collection(PolyCollection(list(np.dstack([across, up])), fc=colours, lw=0, alpha=0.9))
        self.side.plot(density / peak, grid, **TRUTH)
