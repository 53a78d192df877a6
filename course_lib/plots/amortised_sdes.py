"""Drawings for lesson 15."""

from typing import NamedTuple

import numpy as np

from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, BAND, BLUE, FORWARD, GREY, OBSERVED, ORANGE, Picture, arrow, figure

COLOURS = {"amortised": BLUE, "simulated": ORANGE}


def two_routes() -> Picture:
    """One Gaussian process, visited along a simulated path and at independent points."""
    rng, t, D, s = np.random.default_rng(1), np.linspace(0, 1, 21), 0.5, 0.2
    m, dt = np.sin(4 * t), t[1]
    x = [m[0] + s * rng.normal()]
    for k in range(20):
        pull = -D / (2 * s * s) * (x[k] - m[k])
        x.append(x[k] + m[k + 1] - m[k] + pull * dt + (D * dt) ** 0.5 * rng.normal())
    times = (np.arange(10) + rng.random(10)) / 10
    alt = "Left, twenty points in a band are chained by arrows. Right, ten points in the band stand alone."
    fig, (left, right) = figure(alt, ncols=2, size=(9, 3), sharey=True)
    for ax in (left, right):
        ax.fill_between(t, m - 2 * s, m + 2 * s, **BAND, label="$q$: mean ± 2 sd")
    left.set(xlabel="time $t$", ylabel="state $x$", title="Simulate: each point waits for the last")
    right.set(xlabel="time $t$", title="Sample: all points at once")
    for k in range(20):
        arrow(left, (t[k], x[k]), (t[k + 1], x[k + 1]), ORANGE, 2, linewidth=1, mutation_scale=9)
    left.plot(t, x, "o", color=ORANGE, markersize=5)
    right.plot(times, np.sin(4 * times) + s * rng.normal(size=10), "o", color=BLUE, markersize=6)
    right.legend(loc="lower left")
    return fig


class Pass(NamedTuple):
    title: str
    t: Array
    state: Array
    lam: Array
    symbol: str  # of the state
    carried: str  # what the backward pass hands to the step before
    discrete: bool


def backward_passes(passes: list[Pass], times: Array, readings: Array) -> Picture:
    """One column a method: its state above, and below it the derivative that it carries back."""
    alt = (
        "Four methods side by side. In each, a blue state runs forwards past two readings, and a vermilion "
        "derivative runs backwards, jumping at each reading and fading into the past."
    )
    fig, (tops, bottoms) = figure(alt, 2, len(passes), size=(10, 4.4), sharex=True)
    for top, bottom, one in zip(tops, bottoms, passes):
        style = {"marker": "o", "markersize": 3.5, "linewidth": 0.8} if one.discrete else {}
        top.plot(one.t, one.state, color=FORWARD, **style)
        top.plot(times, readings, **(OBSERVED | {"markersize": 7}))
        top.set(title=one.title, ylim=(-1.3, 1.6), yticks=[-1, 0, 1] if top is tops[0] else [])
        top.text(0.04, 0.06, f"${one.symbol}$  ⟶", color=FORWARD, size=13, transform=top.transAxes)
        bottom.axhline(0, color=GREY, linewidth=0.6)
        bottom.plot(one.t, one.lam / np.abs(one.lam).max(), color=BACKWARD, **style)
        bottom.set(xlabel="time", ylim=(-1.15, 1.6), yticks=[-1, 0, 1] if bottom is bottoms[0] else [])
        bottom.text(0.04, 0.87, f"⟵  ${one.carried}$", color=BACKWARD, size=12, transform=bottom.transAxes)
    tops[0].set_ylabel("forwards: the state", color=FORWARD)
    bottoms[0].set_ylabel(r"backwards: $\lambda$, scaled", color=BACKWARD)
    return fig
