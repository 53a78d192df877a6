"""Lesson 02: the two sweeps one node at a time, and what a gradient can and cannot see."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from course_lib import data
from course_lib.explore.base import Explorer, explorer, slider
from course_lib.numerics import tape
from course_lib.numerics.clock import Clock
from course_lib.numerics.validate import as_vector
from course_lib.plots import BACKWARD, FORWARD, INK, OBSERVED, PREDICTION, figure
from course_lib.plots.flow_graphs import laid_out
from course_lib.plots.graphs import Arrows, Labels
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
    fig, drawing = laid_out(graph, alt, (), below=0.35, pitch=1.0)
    ax = fig.axes[0]
    place = drawing.places
    gap = drawing.radius
    arrows = Arrows(ax)
    values = Labels(ax, FORWARD)
    slopes = Labels(ax, BACKWARD)
    board = Labels(ax, INK, 15)
    (halo,) = ax.plot([], [], "o", ms=144 * gap, mfc="none", mew=3.5, animated=True)

    def draw(step: int) -> str:
        computed, swept = forwards[:step], backwards[: max(0, step - len(forwards))]
        values.write(
            {(place[u][0], place[u][1] + gap + 0.07): _number(value[u]) for u in graph.inputs + computed}
        )
        slopes.write({(place[u][0], place[u][1] - gap - 0.2): _number(dC[u]) for u in swept})
        u = (swept or computed or graph.inputs or forwards)[-1]
        if swept:
            curves = [drawing.curves[u, v][::-1] for v in graph.children[u]]
            formula = f"{slope(latex(graph.cost), latex(u))} = {graph.backward_latex(u)}"
            shares = [
                f"{_number(dC[v])} × {_number(graph.local[v, u].xreplace(value))}" for v in graph.children[u]
            ]
            text = f"Backwards: {' + '.join(shares)} = {_number(dC[u])}." if shares else "The backward sweep."
        else:
            curves = [drawing.curves[parent, u] for parent in graph.parents[u]] if step else []
            formula = f"{latex(u)} = {latex(graph.formulas[u])}" if step else ""
            text = f"Forwards: {_number(value[u])}." if step else "Only the inputs are known."
        colour = BACKWARD if swept else FORWARD
        arrows.set(curves, colour, [3] * len(curves))
        halo.set(data=([place[u][0]], [place[u][1]]), mec=colour, visible=step > 0)
        board.write({(4.5, 0.24): "$" + formula.replace(r"\frac", r"\dfrac") + "$"} if formula else {})
        return text

    last = len(forwards) + len(backwards)
    for step in range(last + 1):  # typesets every label now, so that no frame waits for one
        draw(step)
    return Explorer(fig, draw, step=slider("step", len(forwards) + 2, 0, last))


@explorer
def seasons(t: ArrayLike | None = None, y: ArrayLike | None = None) -> Explorer:
    """Shift a yearly wave along y at times t, in years or as dates, or along one dated series. By default, CO₂."""
    if t is None or y is None:
        series: Any = t if y is None else y
        y = series = data.co2().loc["1990":"1993"] if series is None else series
        if not hasattr(series, "reindex") or type(series.index).__name__ == "RangeIndex":
            raise ValueError("Pass both t and y, or one pandas series whose index holds dates or years.")
        t = series.index
    dated = Clock.of(t).origin is not None
    # 1 January is day 1, as in the lesson.
    years = as_vector("t", 1970 + Clock(np.datetime64("1969-12-31")).read("t", t) / 365.2425 if dated else t)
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
    alt = (
        "Left, a yearly wave over the data. Right, the cost against the month of the peak, with its tangent."
    )
    fig, (left, right) = figure(alt, ncols=2, size=(9, 3.2), width_ratios=(3, 2))
    left.plot(years, wiggle, **OBSERVED)
    left.set(xlabel="year", ylabel="data less trend", ylim=(-2 * height, 2 * height))
    left.locator_params(axis="x", integer=True)
    right.plot(months, costs, color=FORWARD)
    right.set(
        xlabel="peak, in months after 1 January", ylabel="cost $C$", xlim=(0, 12), ylim=(0, 1.2 * max(costs))
    )
    (fit,) = left.plot([], [], **PREDICTION, animated=True)
    (tangent,) = right.plot([], [], "o-", markevery=[1], color=BACKWARD, lw=2.5, animated=True)

    def draw(peak: float) -> str:
        C, dC = tape.value_and_gradient(cost, peak)
        reach = np.array([-1.5, 0, 1.5])
        fit.set_data(years, wave(peak))
        tangent.set_data(peak + reach, C + dC * reach)
        return f"Cost {C:.2f}. The tape's slope is {dC:+.2f} a month."

    return Explorer(fig, draw, peak=slider("month of the peak", 6.0, 0.0, 12.0, 0.1))
