"""Drawings for lesson 06."""

from typing import Any

import numpy as np

from course_lib.plots import FORWARD, GREY, MIST, ORANGE, PARAMETER, Picture, arrow, figure


def unit_circle(ax: Any) -> None:
    turn = np.linspace(0, 2 * np.pi, 200)
    ax.fill(np.cos(turn), np.sin(turn), facecolor="#F4F4F4", edgecolor=GREY, linewidth=1)
    ax.set(xlim=(-1.15, 1.15), ylim=(-1.15, 1.15), xticks=[-1, 0, 1], yticks=[-1, 0, 1], aspect="equal")
    ax.set(xlabel="real part", ylabel="imaginary part")


def chain() -> Picture:
    """Three steps of ARMA(1, 1): hidden shocks, hidden states, and the observations that they add up to."""
    alt = "A chain: each state and each shock add up to an observation, which with the shock makes the next state."
    fig, ax = figure(alt, size=(9, 2.5))
    ax.set(xlim=(-0.5, 9.5), ylim=(-1.4, 1.4), aspect="equal")
    ax.axis("off")

    def node(at: tuple[float, float], label: str, edge: str, face: str = "white") -> None:
        ax.plot(*at, "o", markersize=38, markerfacecolor=face, markeredgecolor=edge, markeredgewidth=1.8)
        ax.text(*at, label, ha="center", va="center", size=14)

    def edge(tail: tuple[float, float], head: tuple[float, float], weight: str = "") -> None:
        arrow(ax, tail, head, linewidth=1)
        middle = (tail[0] + head[0]) / 2 + 0.1, 0.72 * tail[1]
        ax.text(*middle, weight, color=PARAMETER, size=14, ha="center", va="center")

    for t in range(4):
        node((3 * t, 0), f"$S_{t + 1}$", FORWARD)
    for t in range(3):
        state, shock, seen, after = (3 * t, 0), (3 * t + 1.5, 1), (3 * t + 1.5, -1), (3 * t + 3, 0)
        node(shock, rf"$\varepsilon_{t + 1}$", ORANGE)
        node(seen, f"$X_{t + 1}$", GREY, MIST)
        edge(state, seen)
        edge(shock, seen)
        edge(shock, after, "$b$")
        edge(seen, after, "$a$")
    return fig
