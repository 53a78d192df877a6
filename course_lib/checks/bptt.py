"""Checks for lesson 03. They run networks forwards only, and measure slopes by nudging."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, numbers, parts, slopes
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


class Params(NamedTuple):
    a: Array
    b: Array
    c: Array
    d: Array
    e: Array


def random_params(rng: Generator, n_in: int = 4, n_hidden: int = 3, n_out: int = 2) -> Params:
    shapes: list[Any] = [n_out, (n_out, n_hidden), n_hidden, (n_hidden, n_hidden), (n_hidden, n_in)]
    return Params(*(rng.normal(0, 0.5, shape).round(2) for shape in shapes))


def as_gradient(result: Any, params: Params) -> Params:
    return Params(*arrays(result, **{f"dC_d{name}": array.shape for name, array in params._asdict().items()}))


def _run(
    params: Params, x: Array, y: Array, alpha: Any = 1.0, h0: Any = 0.0, frozen: Array | None = None
) -> tuple[float, Array]:
    """The cost and the states h_0 to h_T. With `frozen` states, no nudge passes through d to the next step."""
    a, b, c, d, e = params
    h = [h0 + np.zeros(len(c))]
    for t in range(len(x)):
        heard = h[t] if frozen is None else frozen[t]
        h.append((1 - alpha) * h[t] + alpha * np.tanh(c + d @ heard + e @ x[t]))
    states = np.array(h)
    return ((a + states[1:] @ b.T - y) ** 2).sum() / 2, states


def _off(got: Params, expected: Params) -> str:
    return ", ".join(name for name, g, x in zip(Params._fields, got, expected) if not close(g, x))


def _diagnose(gradient: Callable[[Params, Array, Array], Any], rng: Generator, alpha: float = 1.0) -> None:
    """Four experiments, each of which adds one thing that can go wrong."""
    full, x, y = random_params(rng), rng.normal(size=(5, 4)).round(1), rng.normal(size=(5, 2)).round(1)

    def trial(T: int, d: Array) -> tuple[str, Params, dict[str, Any]]:
        params = full._replace(d=d)
        got = as_gradient(gradient(params, x[:T], y[:T]), params)
        off = _off(got, slopes(lambda theta: _run(theta, x[:T], y[:T], alpha)[0], params))
        return off, got, {"x": x[:T], "y": y[:T], **params._asdict()}

    off, _, example = trial(1, full.d)
    if off == "d":
        hint = "For T = 1 only dC/dd is off. Which state does d multiply at step 1, and what is its value?"
        raise Mistake("wrong state in dC/dd", hint, **example)
    if off == "c, e" and alpha < 1:
        hint = "Off for T = 1 in c and e. On the edge from p_t to h_t, is alpha there? And h_t is no longer tanh p_t."
        raise Mistake("wrong slope of the leaky tanh", hint, **example)
    if off:
        hint = (
            f"Already off for T = 1, in the gradient of {off}. Follow the path from there to C, edge by edge."
        )
        raise Mistake("wrong for one step", hint, **example)
    off, _, example = trial(3, 0 * full.d)
    if off and alpha < 1:
        hint = (
            "Right for T = 1, off for T = 3 even with d = 0. The leak gives h_t a child of its own: h_(t+1)."
        )
        raise Mistake("leak path dropped", hint, **example)
    if off:
        hint = f"Right for T = 1, off in {off} for T = 3 even with no memory (d = 0). Does every step add its share?"
        raise Mistake("steps not summed", f"{hint} Should anything flow back when d = 0?", **example)
    off, got, example = trial(5, full.d)
    if not off:
        return
    states = _run(full, x, y, alpha)[1]
    if not _off(got, slopes(lambda theta: _run(theta, x, y, alpha, frozen=states)[0], full)):
        hint = "Right for T = 1 and for d = 0, but the recurrent term is missing: h_t has a second child, p_(t+1)."
        raise Mistake("recurrent term dropped", f"{hint} What does that child send back?", **example)
    if not trial(5, (full.d + full.d.T) / 2)[0]:
        hint = "Right whenever d is symmetric. Going backwards, do you sum along a row of d or down a column?"
        raise Mistake("d not transposed", hint, **example)
    hint = "Right for T = 1 and for d = 0, off once the state carries over. Is it dC/dp or dC/dh of the next step"
    raise Mistake(
        "wrong recurrent term", f"{hint} that returns through d? Does time run backwards?", **example
    )


@exercise("Feeding the output back", "derive", marks=2)
def check_feedback_state_slope(answer: Answer, rng: Generator) -> str:
    symbols = y_hat, y, dC_dp_next, b, d, w = sp.symbols("y_hat y dC_dp_next b d w", real=True)
    got, nudge = formula(answer(*symbols), *symbols), sp.Dummy(real=True)
    moved = y_hat + b * nudge
    true = ((moved - y) ** 2 / 2 + dC_dp_next * (d * nudge + w * moved)).diff(nudge).subs(nudge, 0)
    if same(got, true):
        return "The future now reaches h_t by two roads: through d, and through the output."
    if same(got, true.subs(w, 0)):
        raise Mistake(
            "feedback path dropped", "That is the plain RNN's formula. Who reads ŷ_t now, besides C?"
        )
    if same(got, true.subs(d, 0)) or same(got, true.subs(dC_dp_next, 0)):
        raise Mistake(
            "recurrent term dropped", "The recurrent term is missing: p_(t+1) still reads h_t through d."
        )
    if same(got.subs(w, 0), true.subs(w, 0)):
        hint = "Right for w = 0. The path through w has two edges, h_t → ŷ_t → p_(t+1). What does each carry?"
        raise Mistake("wrong feedback path", hint)
    raise Mistake(
        "wrong without feedback", "Set w = 0. Your formula should then be the lesson's, and is not."
    )


@exercise("Back-propagation through time", "rebuild")
def check_bptt_gradient(answer: Answer, rng: Generator) -> str:
    _diagnose(answer, rng)
    return "Your gradient matches the measured slopes, through time too."


@exercise("Blaming the inputs", "extend", marks=2)
def check_input_slopes(answer: Answer, rng: Generator) -> str:
    params, h0 = random_params(rng), rng.uniform(0.3, 0.9, 3).round(1)
    for T in (1, 5):
        x, y = rng.normal(0, 0.5, (T, 4)).round(1), rng.normal(size=(T, 2)).round(1)
        example = {"h0": h0, "x": x, "y": y, **params._asdict()}
        dC_dh0, dC_dx = arrays(answer(params, h0, x, y), dC_dh0=(3,), dC_dx=x.shape)

        def measured(start: Array, x: Array = x, y: Array = y) -> tuple[Array, Array]:
            return slopes(lambda both: _run(params, both[1], y, h0=both[0])[0], (start, x))

        for_h0, for_x = measured(h0)
        if close(dC_dx, measured(0 * h0)[1]):
            raise Mistake(
                "h0 ignored", "Those are the slopes for h_0 = 0. Start from the given h0.", **example
            )
        if T > 1 and close(dC_dx[::-1], for_x):
            hint = "The rows of dC_dx are right, but in reverse order. The first row belongs to x_1."
            raise Mistake("rows reversed", hint, **example)
        if not close(dC_dx[-1], for_x[-1]):
            hint = "dC_dx is off at the last step, which has no future. Which node reads x_t, through which weights?"
            raise Mistake("wrong input rule", hint, **example)
        if not close(dC_dx, for_x):
            hint = "dC_dx is right at the last step only. Is the recurrent term there, with d the right way round?"
            raise Mistake("wrong before the last step", hint, **example)
        if not close(dC_dh0, for_h0):
            hint = "dC_dx is right, and dC_dh0 is not. No output reads h_0. What is its only child?"
            raise Mistake("wrong first state", hint, **example)
    return "Both match the measured slopes. Data and parameters are all alike to the sweep."


@exercise("A leaky cell", "extend", marks=3)
def check_leaky_gradient(answer: Answer, rng: Generator) -> str:
    def result(params: Params, alpha: float, x: Array, y: Array) -> tuple[Any, ...]:
        return parts(answer(params, alpha, x, y), "gradient", "dC_dalpha")

    for alpha in (1.0, 0.3):
        try:
            _diagnose(lambda params, x, y, alpha=alpha: result(params, alpha, x, y)[0], rng, alpha)  # type: ignore[misc]
        except Mistake as mistake:
            if mistake.example:
                mistake.hint = f"With alpha = {alpha:g}: {mistake.hint}"
            raise
    params, x, y = random_params(rng), rng.normal(size=(3, 4)).round(1), rng.normal(size=(3, 2)).round(1)
    if not close(
        numbers(result(params, 0.3, x, y)[1], what="dC_dalpha"),
        slopes(lambda v: _run(params, x, y, v)[0], 0.3),
    ):
        hint = "All five arrays are right; dC_dalpha is not. Alpha appears twice in h_t, for every step and unit."
        raise Mistake("wrong slope for alpha", hint, alpha=0.3, x=x, y=y, **params._asdict())
    return "All three children of the state are there, and the network can learn its own time scale."


def _free_cost(params: Params, x1: Array, y: Array) -> tuple[float, Array]:
    """The cost of a network that hears its own outputs, and the inputs that it heard."""
    a, b, c, d, e = params
    h, heard = np.zeros(len(c)), [x1]
    for _ in y:
        h = np.tanh(c + d @ h + e @ heard[-1])
        heard.append(a + b @ h)
    return ((np.array(heard[1:]) - y) ** 2).sum() / 2, np.array(heard[:-1])


@exercise("Running free", "extend", marks=3)
def check_free_run_gradient(answer: Answer, rng: Generator) -> str:
    params, x1 = random_params(rng, n_in=2), rng.uniform(0.3, 1, 2).round(1)
    for T in (1, 4):
        y = rng.normal(size=(T, 2)).round(1)
        got, example = as_gradient(answer(params, x1, y), params), {"x1": x1, "y": y, **params._asdict()}

        def as_if_given(x: Array, y: Array = y, got: Params = got) -> bool:
            return not _off(got, slopes(lambda theta: _run(theta, x, y)[0], params))

        if not (off := _off(got, slopes(lambda theta, y=y: _free_cost(theta, x1, y)[0], params))):  # type: ignore[misc]
            continue
        if T == 1:
            hint = f"Off in {off} for T = 1, where nothing is fed back yet and the plain equations hold."
            raise Mistake("wrong for one step", hint, **example)
        if as_if_given(_free_cost(params, x1, y)[1]):
            hint = "You treat the fed-back outputs as fixed data. But ŷ_t now has a second child: which?"
            raise Mistake("feedback path dropped", hint, **example)
        if as_if_given(np.vstack([x1, y[:-1]])):
            raise Mistake(
                "targets fed back", "The next input is the output ŷ_t, not the target y_t.", **example
            )
        if set(off) <= set("ab, "):
            hint = "c, d and e are right. For a and b, dC/dŷ_t must be total: the error, plus what returns through e."
            raise Mistake("output gradient not total", hint, **example)
        hint = f"Right for T = 1, off in {off} for T = 4. Both ŷ_t and h_t are read by p_(t+1): through what?"
        raise Mistake("wrong path through time", hint, **example)
    return "The gradient follows the loop through the outputs as well as the one through the state."
