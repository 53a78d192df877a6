"""Drawings for lesson 06."""

from typing import Any

import numpy as np

from course_lib.plots import FORWARD, GREY, MIST, ORANGE, PARAMETER, Picture, arrow, node, sketch, write


def unit_circle(ax: Any) -> None:
    turn = np.linspace(0, 2 * np.pi, 200)
    ax.fill(np.cos(turn), np.sin(turn), facecolor="#F4F4F4", edgecolor=GREY, linewidth=1)
    ax.set(xlim=(-1.15, 1.15), ylim=(-1.15, 1.15), xticks=[-1, 0, 1], yticks=[-1, 0, 1], aspect="equal")
    ax.set(xlabel="real part", ylabel="imaginary part")


def chain() -> Picture:
    """Three steps of ARMA(1, 1): hidden shocks, hidden states, and the observations that they add up to."""
    alt = "A chain: each state and each shock add up to an observation, which with the shock makes the next state."
    fig, ax = sketch(alt, (9, 2.5), xlim=(-0.5, 9.5), ylim=(-1.4, 1.4), aspect="equal")
    for t in range(4):
        node(ax, (3 * t, 0), f"$S_{t + 1}$", FORWARD)
    for t in range(3):
        state, shock, seen, after = (3 * t, 0), (3 * t + 1.5, 1), (3 * t + 1.5, -1), (3 * t + 3, 0)
        node(ax, shock, rf"$\varepsilon_{t + 1}$", ORANGE)
        node(ax, seen, f"$X_{t + 1}$", GREY, mfc=MIST)
        for tail, head in ((state, seen), (shock, seen), (shock, after), (seen, after)):
            arrow(ax, tail, head, linewidth=1)
        write(ax, (3 * t + 2.35, 0.72), "$b$", PARAMETER, 14)
        write(ax, (3 * t + 2.35, -0.72), "$a$", PARAMETER, 14)
    return fig
