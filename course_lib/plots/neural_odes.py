"""Drawings for lesson 09: a path in time and in the plane, and a vector field as streaks in the wind."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap

from course_lib.numerics.validate import Array
from course_lib.plots import ABOVE, BLUE, GREY, ORANGE, PREDICTION, SKY, TRUTH, Picture, figure, lines

Field = Callable[[Array], Array]  # rows of states -> rows of velocities

NAVY = "#0B3C70"
TIMES = LinearSegmentedColormap.from_list("times", [NAVY, "#5B3F9E", "#B8407F", "#DD5F32", ORANGE])
SPEEDS = LinearSegmentedColormap.from_list("speeds", ["#A9D8F3", SKY, BLUE, NAVY, NAVY])
TARGET = TRUTH | {"linewidth": 1.0}
_PIECES, _STREAKS = 150, 330


class Streaks:
    """Short streamlines that fill the axes. Each swells to its head, and is darker where it is faster."""

    def __init__(self, ax: Any, typical_speed: float) -> None:
        self.ax = ax
        self.typical_speed = typical_speed

    def show(self, field: Field) -> None:
        corner, far = self.ax.viewLim.get_points()
        size = far - corner

        def heading(points: Array) -> tuple[Array, Array]:
            """In units of the axes' width and height."""
            velocity = field(corner + size * points) / size
            speed = np.hypot(*velocity.T)[:, None] + 1e-300
            return velocity / speed, speed

        # A golden-ratio lattice covers the square evenly, without a grid's stripes.
        k = np.arange(_STREAKS) + 0.5
        seeds = np.column_stack([k / _STREAKS, k * (np.sqrt(5) - 1) / 2 % 1])
        direction, speed = heading(seeds)
        brisk = 1 / (1 + (self.typical_speed / size.mean() / speed) ** 0.6)  # from 0 to 1
        step = 0.008 + 0.026 * brisk
        spine, sides = [seeds - 2 * step * direction], []
        for width in (0.0, 0.3, 0.65, 1.0):
            direction = heading(spine[-1] + step / 2 * direction)[0]
            sides.append(width * (0.003 + 0.005 * brisk) * direction[:, ::-1] * [-1, 1])
            spine.append(spine[-1] + step * direction)
        body, side = np.array(spine[:-1]), np.array(sides)
        nose = body[-1] + 0.3 * step * direction
        outline = np.concatenate([body + side, [nose], (body - side)[::-1]]).swapaxes(0, 1)
        streaks = PolyCollection(corner + size * outline, closed=False, fc=SPEEDS(brisk[:, 0]), lw=0)
        self.ax.add_collection(streaks, autolim=False)


def plane(ax: Any, y: Array, title: str = "") -> None:
    """Square axes around a path of two coordinates."""
    centre, reach = (y.max(0) + y.min(0)) / 2, 0.58 * np.where(np.ptp(y, axis=0) > 0, np.ptp(y, axis=0), 1)
    ax.set(xlim=centre[0] + reach[0] * np.array([-1, 1]), ylim=centre[1] + reach[1] * np.array([-1, 1]))
    ax.set(xlabel="$y_1$", ylabel="$y_2$", title=title, box_aspect=1)
    ax.xaxis.labelpad = ax.yaxis.labelpad = 0
    ax.locator_params(nbins=4)


class Portrait:
    """A path against time and in the plane, coloured by time, beside a field. `show` adds a prediction."""

    def __init__(self, alt: str, t: Array, y: Array, field_title: str, training: bool = False) -> None:
        self.t = t
        whole = np.isfinite(y).all(axis=1) & np.r_[True, np.diff(t) > 0]
        t, y = t[whole], y[whole]  # the track bridges a gap
        self.figure, whole_figure = figure(alt, size=(9.8, 3.2))
        whole_figure.remove()
        first, phase, wind, second = self.figure.subplot_mosaic("1pw;2pw", width_ratios=(1.45, 1, 1)).values()
        self.axes = first, second, phase
        for k, ax in enumerate((first, second)):
            margin = 0.14 * (np.ptp(y[:, k]) or 1)
            ax.set(xlim=t[[0, -1]], ylim=(y[:, k].min() - margin, y[:, k].max() + margin))
            ax.set_ylabel(f"$y_{k + 1}$", labelpad=0)
        self.figure.align_ylabels([first, second])
        first.set(title="Against time", xticklabels=[])
        second.set_xlabel("time $t$", labelpad=0)
        plane(phase, y, "In the plane")
        plane(wind, y, field_title)
        wind.set(ylabel="", yticklabels=[])
        strides = np.hypot(*np.diff(y, axis=0).T)
        self.streaks = Streaks(wind, np.quantile(strides / np.diff(t), 0.9) or 1.0)

        # Pieces of equal length along the true path. A piece has the same times and colour in every panel.
        travelled = np.append(0, strides.cumsum()) + 1e-9 * np.arange(len(t))
        shares = (np.arange(_PIECES)[:, None] + np.linspace(0, 1, 7)) / _PIECES
        self.times = np.interp(shares * travelled[-1], travelled, t)
        self.colours = TIMES(shares[:, 0])[:, :3]
        # Under a prediction the truth is a pale, broad track, so that dashes which follow it stay visible.
        colours, width = (0.3 * self.colours + 0.7, 5.5) if training else (self.colours, 2.2)
        for ax, pieces in zip(self.axes, self._views(t, y)):
            lines(ax, pieces, capstyle="round", colors=colours, lw=width)
        phase.plot(*y[0], "o", color=NAVY, markersize=7, zorder=3)
        if training:
            phase.plot(*y[-1], "o", color="white", markeredgecolor=NAVY, markersize=10, zorder=3)
            first.plot([], [], color=NAVY, lw=5.5, alpha=0.3, label="true")
            first.plot([], [], color=NAVY, lw=2, dashes=(2.5, 1.2), label="learned")
            top_right: Any = ABOVE | {"loc": "lower right", "bbox_to_anchor": (1, 1)}
            first.legend(columnspacing=1, borderpad=0.2, **top_right)

    def _views(self, t: Array, path: Array) -> list[Any]:
        first, second = (np.interp(self.times, t, entry) for entry in path.T)
        return [np.dstack(pair) for pair in ((self.times, first), (self.times, second), (first, second))]

    def show(self, path: Array) -> None:
        for ax, pieces in zip(self.axes, self._views(self.t, path)):
            lines(ax, pieces[:, :5], colors=self.colours, lw=2)  # the rest of each piece is the gap
        self.axes[2].plot(*path[-1], "o", color=ORANGE, mec=NAVY, mew=0.8, zorder=3)


def path_and_field(t: Array, y: Array, field: Field) -> Picture:
    """A path, and the law that made it."""
    alt = "A damped oscillation against time, the same path as a square spiral, and the field behind it."
    portrait = Portrait(alt, t, y, "The law behind it")
    portrait.streaks.show(field)
    return portrait.figure


def one_step() -> Picture:
    """The slopes that Euler and RK4 look at in one step of length 1 on dy/dt = -y."""
    alt = "Euler follows one slope and lands far below the curve. RK4 tries four and lands almost on it."
    fig, (euler, rk4) = figure(alt, ncols=2, size=(9, 3.1), sharey=True)
    t = np.linspace(0, 1.12, 50)
    k = 0.0
    slopes = []
    nearby = np.array([-0.1, 0.1])
    for number, offset in enumerate((0, 0.5, 0.5, 1), 1):
        point = 1 + offset * k
        k = -point
        slopes.append(k)
        for ax in (euler, rk4) if number == 1 else (rk4,):
            ax.plot([0, offset], [1, point], ":", color=GREY, linewidth=1)
            ax.plot(offset + nearby, point + k * nearby, color=ORANGE, linewidth=3, solid_capstyle="round")
            ax.plot(offset, point, "o", color=ORANGE)
            ax.text(offset + 0.03, point + (0.05 if number % 2 else -0.14), f"$k_{number}$", fontsize=12)
    for ax, name, weights in ((euler, "Euler", (1, 0, 0, 0)), (rk4, "RK4", (1, 2, 2, 1))):
        end = 1 + np.average(slopes, weights=weights)
        ax.plot(t, np.exp(-t), **TRUTH, label="true path", zorder=1)
        ax.plot([0, 1], [1, end], **PREDICTION, marker="o", markevery=[1], label="the step")
        ax.set(xlabel="time $t$", title=f"{name} misses by {abs(end - np.exp(-1)):.3f}", ylim=(-0.08, 1.2))
    euler.set(ylabel="$y$")
    euler.legend()
    return fig
