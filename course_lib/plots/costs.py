"""Drawings for lesson 05."""

from typing import Any

from matplotlib.axes import Axes

from course_lib.plots import BACKWARD, FORWARD, GREY, INK, MIST, Picture, arrow, sketch, write


def one_socket() -> Picture:
    """The network and its backward pass, with four costs that can each close the loop."""
    alt = (
        "The network sends its outputs to one of four costs, and gets back the slope of that cost. The "
        "forward and the backward pass are the same for all four."
    )
    fig, ax = sketch(alt, (9, 2.8), xlim=(0, 10), ylim=(0, 4))
    forwards = (2.9, FORWARD, "forward pass", "$x_t$", r"$\hat y_t$", "-|>")
    slopes = (r"$\partial C/\partial\theta$", r"$\partial C/\partial\hat y_t$")
    for y, colour, name, end, link, way in (forwards, (1.1, BACKWARD, "backward pass", *slopes, "<|-")):
        box = {"boxstyle": "round,pad=0.8", "facecolor": "white", "edgecolor": colour, "linewidth": 2}
        write(ax, (3.1, y), name, bbox=box)
        write(ax, (0.5, y), end, colour)
        write(ax, (5.35, y + 0.4), link, colour)
        for start, stop in ((1.0, 2.0), (4.2, 6.5)):
            arrow(ax, (start, y), (stop, y), colour, 2, arrowstyle=way, linewidth=2)
    ax.fill_between([6.6, 9.9], 0.2, 3.8, color=MIST, linewidth=0)
    rows = "a number: squared error", "an event: Bernoulli", "a density: Gaussian", "a decision: Sharpe ratio"
    for k, row in enumerate(rows):
        ax.text(6.85, 3.2 - 0.8 * k, row, va="center", fontsize=13, color=INK)
    return fig


def mark_split(ax: Axes, start: Any, split: Any, end: Any) -> None:
    """Shade the training period, and name both periods above the axes."""
    ax.axvspan(start, split, color=MIST, alpha=0.6, linewidth=0)
    ax.set_xlim(start, end)
    for left, right, name in ((start, split, "training (in sample)"), (split, end, "test (out of sample)")):
        middle = left + (right - left) / 2  # dates cannot be added
        ax.text(middle, 1.02, name, transform=ax.get_xaxis_transform(), ha="center", color=GREY)
