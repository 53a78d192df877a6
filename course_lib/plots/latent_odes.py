"""Drawings for lesson 10."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, BLUE, FORWARD, GREY, INK, OBSERVED, Picture, arrow, figure


def square(ax: Any, reach: float = 3.0) -> None:
    """Axes for the plane of the observations."""
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), xlabel="$y_1$", ylabel="$y_2$", box_aspect=1)
    ax.locator_params(nbins=4)


def sightings(t: Array, y: Array) -> Picture:
    """A few series in the plane, each point coloured by its time."""
    alt = "Four noisy rings of points coloured by time. Some run clockwise and some anticlockwise."
    fig, axes = figure(alt, ncols=len(t), size=(9.4, 2.5), sharey=True)
    for ax, times, points in zip(axes, t, y):
        ax.plot(*points.T, color=GREY, linewidth=0.5, zorder=1)
        dots = ax.scatter(*points.T, c=times, s=28, cmap="viridis", vmin=0, vmax=1)
        square(ax)
        ax.label_outer()
    fig.colorbar(dots, ax=axes, label="time $t$", shrink=0.75, pad=0.02)
    return fig


def architecture() -> Picture:
    """The encoder's sweep to the left, the draw of z(0), and the ODE's run to the right."""
    alt = "An RNN reads the observations backwards and gives a Gaussian; an ODE runs forwards from a draw of it."
    fig, ax = figure(alt, size=(9, 3.2))
    ax.set(xlim=(-2.6, 11.6), ylim=(-0.35, 3.55))
    ax.axis("off")

    def node(x: float, height: float, text: str, colour: str) -> None:
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": colour, "linewidth": 1.6}
        ax.text(x, height, text, ha="center", va="center", bbox=box, fontsize=12, zorder=3)

    def height(x: Any) -> Any:
        return 3 + 0.25 * np.sin(0.9 * (x + 1.5))

    times, x = (0.8, 2.3, 5.6, 7.6), np.linspace(-1.5, 8.6, 100)
    ax.plot(x, height(x), color=FORWARD, linewidth=2.2)
    arrow(ax, (8.5, height(8.5)), (8.8, height(8.8)), FORWARD, 0)
    for n, (before, time) in enumerate(zip((-1.15, *times), times), 1):
        node(time, 0, f"$h_{n}$", BACKWARD)
        node(time, 1.4, f"$y_{n},\\, t_{n}$", GREY)
        ax.plot(time, height(time), "o", color=FORWARD, markersize=8)
        arrow(ax, (time, 0), (before, 0), BACKWARD, 16)
        arrow(ax, (time, 1.4), (time, 0), GREY, 13)
        arrow(ax, (time, height(time) + 0.25), (time, 1.4), FORWARD, 13)
    node(-1.5, 0, "$m,\\, s$", BACKWARD)
    node(-1.5, 3, "$z(0)$", FORWARD)
    arrow(ax, (-1.5, 0), (-1.5, 3), INK, 16)
    ax.text(-1.65, 1.5, "draw", ha="right", va="center")
    for level, words, colour in (
        (3, "the ODE runs forwards", FORWARD),
        (2.15, "the decoder, plus noise", FORWARD),
        (1.4, "what we see", INK),
        (0, "the encoder reads backwards", BACKWARD),
    ):
        ax.text(9, level, words, color=colour, va="center")
    return fig


class Fan:
    """Sampled paths and the points that they were inferred from: against time, and in the plane."""

    def __init__(self, times: Array, end_of_data: float, y: Array) -> None:
        alt = "A fan of sampled paths passes through the observations and widens beyond them."
        self.figure, axes = figure(alt, ncols=2, size=(9, 3.2), width_ratios=(2.2, 1))
        self.times, (series, phase) = times, axes
        low, high = np.nanmin(y, axis=(0, 1)), np.nanmax(y, axis=(0, 1))
        low, high = low - 0.1 * (high - low), high + 0.1 * (high - low)
        series.axvspan(end_of_data, times[-1], color=GREY, alpha=0.1, linewidth=0)
        series.text(0.75, 0.93, "beyond all the data", ha="center", transform=series.transAxes)
        series.set(
            xlabel="time $t$", ylabel=f"$y_{{{len(low)}}}$", xlim=times[[0, -1]], ylim=(low[-1], high[-1])
        )
        phase.set(
            xlabel="$y_1$", ylabel="$y_2$", xlim=(low[0], high[0]), ylim=(low[-1], high[-1]), box_aspect=1
        )
        phase.set_visible(y.shape[-1] == 2)
        self.panels = [
            (
                ax.add_collection(LineCollection([], color=BLUE, alpha=0.25, linewidth=1, animated=True)),
                ax.plot([], [], color=INK, linewidth=1.4, animated=True)[0],
                ax.plot([], [], **OBSERVED | {"markersize": 7}, markeredgecolor="white", animated=True)[0],
            )
            for ax in (axes if phase.get_visible() else [series])
        ]

    def show(self, t: Array, y: Array, paths: Array, truth: Array | None) -> None:
        def against_time(times: Array, values: Array) -> Array:
            return np.stack(np.broadcast_arrays(times, values[..., -1]), axis=-1)

        for (fan, line, dots), view in zip(self.panels, (against_time, lambda _, values: values)):
            fan.set_segments(view(self.times, paths))
            dots.set_data(*view(t, y).T)
            if truth is not None:
                line.set_data(*view(self.times, truth).T)
