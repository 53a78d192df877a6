"""Lesson 02: the two sweeps one node at a time, and what a gradient can and cannot see."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from course_lib import data
from course_lib.explore import Explorer, explorer, panels, slider
from course_lib.explore.series import timed
from course_lib.numerics import tape
from course_lib.numerics.clock import Clock
from course_lib.numerics.validate import as_vector
from course_lib.plots import BACKWARD, FORWARD, INK, OBSERVED, PREDICTION
from course_lib.plots.flow_graphs import Drawing
from course_lib.plots.graphs import overlay, stamp
from course_lib.symbolic import FlowGraph
from course_lib.symbolic.typeset import latex, slope


def _number(value: sp.Expr) -> str:
    return f"{float(value):.3g}".replace("-", "−") if value.is_real else "undefined"


@explorer
def sweep(graph: FlowGraph | None = None, inputs: Mapping[sp.Symbol, Any] | None = None) -> Explorer:
    """Step through a graph, by default the lesson's neuron. An input with no value is set to 1."""
    if graph is None:
        w, x, b, y, p, h, y_hat, C = sp.symbols("w x b y p h y_hat C")
        graph = FlowGraph({p: w * x, h: sp.tanh(p), y_hat: p + b * h, C: (y_hat - y) ** 2 / 2})
        inputs = {w: 0.5, x: 2, b: 3, y: 2} | dict(inputs or {})
    inputs = dict.fromkeys(graph.inputs, 1) | dict(inputs or {})
    value = graph.forward(inputs)
    dC = graph.backward(inputs)
    forwards = list(graph.formulas)
    backwards = graph.nodes[::-1]
    alt = "A flow graph. Values appear above the nodes from left to right, then derivatives below, from right to left."
    drawing = Drawing(graph, alt, (), below=0.35, pitch=1.0)
    ax, place, gap = drawing.ax, drawing.places, drawing.radius

    def numbers(of: Mapping[Any, sp.Expr], nodes: list[Any], rise: float) -> dict[Any, str]:
        return {(place[u][0], place[u][1] + rise): _number(of[u]) for u in nodes}

    def draw(step: int) -> str:
        computed, swept = forwards[:step], backwards[: max(0, step - len(forwards))]
        stamp(ax, numbers(value, graph.inputs + computed, gap + 0.07), FORWARD)
        stamp(ax, numbers(dC, swept, -gap - 0.2), BACKWARD)
        if step == 0:
            return "Only the inputs are known."
        u, colour = (swept[-1], BACKWARD) if swept else (computed[-1], FORWARD)
        if swept:
            children = graph.children[u]
            curves = [drawing.curves[u, v][::-1] for v in children]
            formula = f"{slope(latex(graph.cost), latex(u))} = {graph.backward_latex(u)}"
            shares = [f"{_number(dC[v])} × {_number(graph.local[v, u].xreplace(value))}" for v in children]
            text = f"Backwards: {' + '.join(shares)} = {_number(dC[u])}." if shares else "The backward sweep."
        else:
            curves = [drawing.curves[parent, u] for parent in graph.parents[u]]
            formula = f"{latex(u)} = {latex(graph.formulas[u])}"
            text = f"Forwards: {_number(value[u])}."
        ax.plot(*place[u], "o", ms=144 * gap, mfc="none", mec=colour, mew=3.5)
        overlay(ax, curves, colour, 3)
        stamp(ax, {(4.5, 0.24): "$" + formula.replace(r"\frac", r"\dfrac") + "$"}, INK, 15)
        return text

    last = len(forwards) + len(backwards)
    stepper = Explorer(drawing.figure, draw, step=slider("step", len(forwards) + 2, 0, last))
    for step in range(last + 1):  # typesets every label now, so that no frame waits for one
        stepper.draw(step=step)
    stepper.refresh()
    return stepper


@explorer
def seasons(t: ArrayLike | None = None, y: ArrayLike | None = None) -> Explorer:
    """Shift a yearly wave along y at times t, in years or as dates, or along one dated series. By default, CO₂."""
    t, y = timed(data.co2().loc["1990":"1993"] if t is None and y is None else t, y)
    clock = Clock.of(t)
    # 1 January is day 1, as in the lesson.
    epoch = clock._replace(origin=np.datetime64("1969-12-31"))
    years = as_vector("t", t if clock.origin is None else 1970 + epoch.read("t", t) / 365.2425)
    level = as_vector("y", y, len(years), missing=True)
    rows = np.argsort(years)
    rows = rows[np.isfinite(level[rows])]
    years, level = years[rows], level[rows]
    if len(np.unique(years)) < 3 or np.ptp(level) == 0:
        raise ValueError("y must vary, and have values at three times at least.")
    wiggle = level - np.polynomial.Polynomial.fit(years, level, 1)(years)
    height = np.sqrt(2) * wiggle.std()

    def wave(peak: Any) -> Any:
        return height * tape.cos(2 * np.pi * (years - peak / 12))

    def cost(peak: Any) -> Any:
        return ((wave(peak) - wiggle) ** 2).mean() / 2

    months = np.linspace(0, 12, 121)
    costs = [cost(peak) for peak in months]
    alt = "Left, a yearly wave over the data. Right, the cost against the peak's month, with its tangent."
    fig, (left, right) = panels(alt, 3, 2)
    left.plot(years, wiggle, **OBSERVED)
    left.set(xlabel="year", ylabel="data less trend", ylim=(-2 * height, 2 * height))
    left.locator_params(axis="x", integer=True)
    right.plot(months, costs, color=FORWARD)
    right.set(xlabel="peak, in months after 1 January", xlim=(0, 12))
    right.set(ylabel="cost $C$", ylim=(0, 1.2 * max(costs)))

    def draw(peak: float) -> str:
        C, dC = tape.value_and_gradient(cost, peak)
        reach = np.array([-1.5, 0, 1.5])
        left.plot(years, wave(peak), **PREDICTION)
        right.plot(peak + reach, C + dC * reach, "o-", markevery=[1], color=BACKWARD, lw=2.5)
        return f"Cost {C:.2f}. The tape's slope is {dC:+.2f} a month."

    return Explorer(fig, draw, peak=slider("month of the peak", 6.0, 0.0, 12.0, 0.1))
