"""Lesson 03: the gradient flowing back through time, and a network learning to forecast."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib import data
from course_lib.explore import Explorer, Trainer, choice, explorer, follow, legend, panels, slider, switch
from course_lib.explore.series import own_or
from course_lib.models import rnn
from course_lib.numerics import optimise
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array
from course_lib.plots import BACKWARD, BLUE, GREY, INK, MIST, PREDICTION, TRUTH
from course_lib.plots.bptt import unroll
from course_lib.plots.graphs import blank, overlay


@explorer
def flow_back() -> Explorer:
    """One unit hears a pulse at step 1. Its only error is at step 6, where ŷ is 1 too high."""
    T = 6
    alt = "An unrolled network with red arrows carrying the last error back, and bars of dC/dh at each step."
    fig, ax = blank(alt, (9, 3.2))
    curves = unroll(ax, T, 0.3, 5.3)
    chart = fig.add_axes((0.725, 0.16, 0.265, 0.8), xlim=(0.4, T + 0.6), ylim=(-1.4, 1.15))
    chart.set(xlabel="step $t$", ylabel=r"$\partial C/\partial h_t$", xticks=range(1, T + 1))
    chart.axhline(0, color=MIST)
    legend(chart, loc="lower center", handletextpad=0)
    x = 0.2 * np.eye(T, 1)
    error = np.eye(T)[:, -1:]

    def draw(back: int, d: float, cut: bool) -> str:
        params = rnn.as_params((0, 1, 0, d, 1))
        h = rnn.forward(params, x).h[:, 0]
        dC_dh = (error if cut else rnn.backward(params, x, error).dC_dh)[:, 0]
        dC_dp = dC_dh * (1 - h**2)
        reached = range(T - back, T + 1)
        flows = {(("h", T), ("y", T)): 1.0} | {(("p", t), ("h", t)): dC_dp[t - 1] for t in reached}
        flows |= {(("h", t), ("p", t + 1)): dC_dh[t - 1] for t in reached[:-1]}
        live = {edge: min(abs(flow), 1.5) for edge, flow in flows.items() if abs(flow) > 1e-3}
        overlay(ax, [curves[edge][::-1] for edge in live], BACKWARD, [0.4 + 3.5 * w for w in live.values()])
        chart.vlines(reached, 0, dC_dh[T - 1 - back :], color=BACKWARD, lw=14)

        def last_state(t: int, state: float) -> float:  # which is also the last output
            return rnn.forward(params, x[t:], [state]).h[-1, 0] if t < T else state

        slopes = [(last_state(t, h[t - 1] + 1e-6) - h[-1]) / 1e-6 for t in reached]
        chart.plot(reached, slopes, "o", color=INK, label="measured by nudging")
        measured = (last_state(1, np.tanh((1 + 1e-6) * x[0, 0])) - h[-1]) / 1e-6
        swept = dC_dp[T - 1 - back :] @ x[T - 1 - back :, 0]
        return f"∂C/∂e from the steps swept so far: {swept:.3f}. Measured by nudging e: {measured:.3f}."

    controls = {"back": slider("steps back", 5, 0, T - 1), "d": slider("weight d", 0.9, -1.5, 1.5, 0.05)}
    return Explorer(fig, draw, **controls, cut=switch("cut the recurrent term"))


@explorer
def forecaster(series: ArrayLike | None = None, gradient: Callable[..., Any] | None = None) -> Trainer:
    """Train one-step forecasts on the first 70% of a series, by default the sunspots.

    `gradient(params, x, y)`, if given, is used in place of the library's.
    """
    times, values, labels = own_or(data.sunspots(), "sunspots", series, fewest=15)
    split = int(0.7 * len(values))
    known = np.isfinite(values)
    if known[:split].sum() < 10 or not known[split:].any() or np.nanstd(values[:split]) == 0:
        raise ValueError("series must have at least 10 values that vary in its first 70%, and some after.")
    scaling = Units.of(values[:split, None])
    spread = scaling.scale.item()
    targets = scaling.standardise(values[:, None])
    latest = np.maximum.accumulate(known * np.arange(len(values)))  # a gap repeats the last value
    z = np.nan_to_num(targets[latest])
    x = z[: split - 1]
    steps = 600
    shown = slice(max(1, split - 40), split + 95)

    alt = "Left, a series and the network's one-step forecasts. Right, training and held-out error by step."
    fig, (left, right) = panels(alt, 5, 2, size=(9, 3.1))
    left.axvspan(times[shown][0], times[split], color=MIST, alpha=0.6, linewidth=0)
    left.plot(times[shown], values[shown], **TRUTH, label="observed")
    left.set(xlabel=f"{labels['xlabel']} (shaded: training)", xlim=times[shown][[0, -1]])
    left.set(ylabel=labels["ylabel"], ylim=np.add(left.get_ylim(), (-0.3 * spread, spread)))
    right.set(xlabel="step", ylabel="RMS error", xlim=(0, steps), ylim=(0, 1.6 * spread))
    legend(left, loc="upper left", ncols=2)
    legend(right, loc="upper right")
    follow(left, right)

    def run(units: int) -> Iterator[tuple[Array, float, float]]:
        def objective(params: rnn.Params) -> tuple[float, Any]:
            y = np.where(known[1:split, None], targets[1:split], rnn.predict(params, x))  # no error in a gap
            cost, ours = rnn.cost_and_gradient(params, x, y)
            return cost, ours if gradient is None else gradient(params, x, y)

        for step in optimise.adam(objective, rnn.init(1, units, 1), steps):
            predicted = np.r_[np.nan, scaling.restore(rnn.predict(step.params, z[:-1]))[:, 0]]
            squares = (predicted - values) ** 2
            training, held_out = (np.nanmean(part) ** 0.5 for part in np.split(squares, [split]))
            yield predicted[shown].copy(), training, held_out

    def draw(history: list[tuple[Array, float, float]]) -> str:
        predicted, training, held_out = zip(*history)
        left.plot(times[shown], predicted[-1], **PREDICTION, label="forecast")
        right.plot(training, color=GREY, label="training")
        right.plot(held_out, color=BLUE, label="held out")
        return f"Error {training[-1]:.3g} on the training data, {held_out[-1]:.3g} held out."

    return Trainer(fig, run, draw, pace=150, units=choice("hidden units", [1, 2, 4, 8, 32], 4))
