"""Drawings for lesson 10."""

from typing import Any

import numpy as np

from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, FORWARD, GREY, INK, Picture, arrow, figure, sketch, write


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
    fig, ax = sketch(alt, (9, 3.2), xlim=(-2.6, 11.6), ylim=(-0.35, 3.55))

    def node(x: float, height: float, text: str, colour: str) -> None:
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": colour, "linewidth": 1.6}
        write(ax, (x, height), text, size=12, bbox=box)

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
    ax.text(9, 3, "the ODE runs forwards", color=FORWARD, va="center")
    ax.text(9, 2.15, "the decoder, plus noise", color=FORWARD, va="center")
    ax.text(9, 1.4, "what we see", color=INK, va="center")
    ax.text(9, 0, "the encoder reads backwards", color=BACKWARD, va="center")
    return fig
