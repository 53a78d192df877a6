"""Drawings for lesson 04."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from course_lib.plots import BACKWARD, FORWARD, GREY, INK, MIST, Picture, arrow, figure, sketch, write


def two_modes() -> Picture:
    """What each method holds in memory, and which way its derivatives travel."""
    alt = (
        "Two chains of six states. BPTT keeps all six and passes derivatives from right to left. Forward "
        "mode has forgotten the first three, and holds only the fourth with its influence."
    )
    fig, ax = sketch(alt, (9, 3), xlim=(-0.9, 6.4), ylim=(-0.55, 1.75))
    for t in range(1, 7):
        for y, held in ((1.4, True), (0.2, t == 4)):
            ring = {"boxstyle": "circle", "facecolor": "white", "edgecolor": FORWARD if held else MIST}
            write(ax, (t, y), f"$h_{t}$", INK if held else GREY, bbox=ring | {"linewidth": 2})
            if t < 6:
                arrow(ax, (t, y), (t + 1, y), FORWARD if held else MIST)
        write(ax, (t, 0.95), rf"$\lambda_{t}$", BACKWARD)
        write(ax, (t, -0.25), f"$M_{t}$", FORWARD if t == 4 else GREY)
        if t < 6:
            arrow(ax, (t + 1, 0.95), (t, 0.95), BACKWARD)
            arrow(ax, (t, -0.25), (t + 1, -0.25), FORWARD if t == 4 else MIST)
    notes = {"BPTT": "keep all,\nthen go back", "Forward mode": "keep only\nthe present"}
    for y, (name, note) in zip((1.3, 0.1), notes.items()):
        ax.text(-0.85, y, name, fontsize=13, fontweight="bold")
        ax.text(-0.85, y - 0.1, note, va="top", color=GREY)
    return fig


def growth(label: str, sizes: Sequence[int], curves: Mapping[str, ArrayLike]) -> Picture:
    """Multiplications, time and memory against a size. Each method has a row of the three for each size."""
    fig, axes = figure(
        f"Multiplications, time and memory of BPTT and RTRL against the {label.split(' $')[0]}, on log axes. "
        "Each legend gives the slope at the right-hand end.",
        ncols=3,
    )
    for k, (ax, what) in enumerate(zip(axes, ("multiplications", "time, ms", "numbers kept"))):
        for (name, rows), colour, marker in zip(curves.items(), (BACKWARD, FORWARD), "so"):
            values = np.asarray(rows)[:, k]
            slope = np.log(values[-1] / values[-2]) / np.log(sizes[-1] / sizes[-2])
            ax.loglog(sizes, values, marker=marker, ms=4, color=colour, label=f"{name}, slope {slope:.1f}")
        low, high = ax.get_ylim()
        ax.set(xlabel=label, ylabel=what, ylim=(low, high * (high / low) ** 0.3))
        ax.set_xticks(sizes[::2], [f"{size:,}" for size in sizes[::2]])
        ax.set_xticks([], minor=True)
        ax.legend(loc="upper left")
    return fig
