"""Checks for lesson 03. They run networks forwards only, and measure slopes by nudging."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, numbers, parts, slopes
from course_lib.checks.edges import expect_any_units, expect_plain_zeros
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

GRADIENTS = " ".join(  # the library's passes that give an RNN's derivatives
    f"models.rnn.{name}"
    for name in ("cost_and_gradient", "backward", "passes.backward_pass", "passes.sweep_back", "windowed")
)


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


def _expect_gradient(got: Params, right: Params, misconception: str, hint: str, **example: Any) -> None:
    if off := _off(got, right):
        name = off[0]
        mistake = Mistake(misconception, hint.format(off=off), **example)
        expect(f"dC_d{name}", getattr(got, name), getattr(right, name), mistake)


def _diagnose(gradient: Callable[[Params, Array, Array], Any], rng: Generator, alpha: float = 1.0) -> None:
    """Four experiments, each of which adds one thing that can go wrong."""
    full, x, y = random_params(rng), rng.normal(size=(5, 4)).round(1), rng.normal(size=(5, 2)).round(1)

    def trial(T: int, d: Array) -> tuple[Params, Params, dict[str, Any]]:
        params = full._replace(d=d)
        got = as_gradient(gradient(params, x[:T], y[:T]), params)
        right = slopes(lambda theta: _run(theta, x[:T], y[:T], alpha)[0], params)
        return got, right, {"x": x[:T], "y": y[:T], **params._asdict()}

    got, right, example = trial(1, full.d)
    if _off(got, right) == "d":
        hint = "For T = 1 only dC/dd is off. Which state does d multiply at step 1, and what is its value?"
        raise Mistake("wrong state in dC/dd", hint, **example)
    if _off(got, right) == "c, e" and alpha < 1:
        hint = "Off for T = 1 in c and e, whose paths to C share the edge from p_t to h_t. What does it carry now?"
        raise Mistake("wrong slope of the leaky tanh", hint, **example)
    hint = "Already off for T = 1, in the gradient of {off}. Follow the path from there to C, edge by edge."
    _expect_gradient(got, right, "wrong for one step", hint, **example)
    got, right, example = trial(3, 0 * full.d)
    if alpha < 1:
        hint = "Right for T = 1, off in {off} for T = 3 with d = 0, where only the leak links h_t to h_(t+1)."
        _expect_gradient(got, right, "leak path wrong", hint, **example)
    hint = "Right for T = 1, off in {off} for T = 3 with d = 0, where each step adds a share and nothing flows back."
    _expect_gradient(got, right, "steps not summed", hint, **example)
    got, right, example = trial(5, full.d)
    if not _off(got, right):
        return
    states = _run(full, x, y, alpha)[1]
    if not _off(got, slopes(lambda theta: _run(theta, x, y, alpha, frozen=states)[0], full)):
        hint = (
            "Right for T = 1 and for d = 0, but the recurrent term is missing: h_t gets nothing from p_(t+1)."
        )
        advice = "Either it is not in your sum, or your loop reaches step t before it has dC/dp_(t+1)."
        raise Mistake("recurrent term dropped", f"{hint} {advice}", **example)
    if not _off(*trial(5, (full.d + full.d.T) / 2)[:2]):
        hint = "Right whenever d is symmetric. Going backwards, do you sum along a row of d or down a column?"
        raise Mistake("d not transposed", hint, **example)
    hint = "Right for T = 1 and for d = 0, off in {off} once h_t is read by p_(t+1). What comes back along that edge?"
    _expect_gradient(got, right, "wrong recurrent term", hint, **example)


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
    refuse_slips("Your formula", got, lambda mended: same(mended, true))
    if same(got.subs(w, 0), true.subs(w, 0)):
        hint = "Right for w = 0. The path through w has two edges, h_t → ŷ_t → p_(t+1). What does each carry?"
        raise Mistake("wrong feedback path", hint)
    raise Mistake(
        "wrong without feedback", "Set w = 0. Your formula should then be the lesson's, and is not."
    )


@exercise("Back-propagation through time", "rebuild", library=GRADIENTS, exact=True)
def check_bptt_gradient(answer: Answer, rng: Generator) -> str:
    _diagnose(answer, rng)
    inputs = {"params": random_params(rng), "x": rng.normal(size=(4, 4)), "y": rng.normal(size=(4, 2))}
    expect_plain_zeros(answer, inputs, "x", "y")
    expect_any_units(answer, inputs, (1, 1, 2, 2, 2), params=(1, 1, 0, 0, 0), y=1)
    return "Your gradient matches the measured slopes, through time too."


@exercise("Blaming the inputs", "extend", marks=2, exact=True)
def check_input_slopes(answer: Answer, rng: Generator) -> str:
    params, h0 = random_params(rng), rng.uniform(0.3, 0.9, 3).round(1)
    for T in (1, 5):
        x, y = rng.normal(0, 0.5, (T, 4)).round(1), rng.normal(size=(T, 2)).round(1)
        example = {"h0": h0, "x": x, "y": y, **params._asdict()}
        dC_dh0, dC_dx = arrays(answer(params, h0, x, y), dC_dh0=(3,), dC_dx=x.shape)

        def measured(start: Array, x: Array = x, y: Array = y) -> tuple[Array, Array]:
            return slopes(lambda both: _run(params, both[1], y, h0=both[0])[0], (start, x))

        for_h0, for_x = measured(h0)
        if not close(dC_dx, for_x) and close(dC_dx, measured(0 * h0)[1]):
            raise Mistake(
                "h0 ignored", "Those are the slopes for h_0 = 0. Start from the given h0.", **example
            )
        if close(dC_dx[-1], for_x[-1]):
            fault = (
                "wrong before the last step",
                "dC_dx is right at the last step, but not where there is a future.",
            )
        else:
            fault = (
                "wrong input rule",
                "dC_dx is off at the last step, which has no future: follow x_T → p_T → h_T → C.",
            )
        expect("dC_dx", dC_dx, for_x, Mistake(*fault, **example))
        if not close(dC_dh0, for_h0) and close(params.d.T @ np.linalg.pinv(params.d) @ dC_dh0, for_h0):
            hint = "dC_dx is right. dC_dh0 comes back through d where it should come through d's transpose."
            raise Mistake("d not transposed", hint, **example)
        hint = "dC_dx is right, and dC_dh0 is not. h_0 has one child, p_1: what does the edge between them carry?"
        expect("dC_dh0", dC_dh0, for_h0, Mistake("wrong first state", hint, **example))
    inputs = {"params": params, "h0": h0, "x": x, "y": y}
    expect_plain_zeros(answer, inputs, "h0", "x", "y")
    expect_any_units(answer, inputs, (2, 2), params=(1, 1, 0, 0, 0), y=1)
    return "Both match the measured slopes. Data and parameters are all alike to the sweep."


@exercise("A leaky cell", "extend", marks=3, exact=True)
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
    hint = "All five arrays are right; dC_dalpha is not. How does each h_t move with alpha, for fixed h_(t-1) and p_t?"
    for alpha in (0.3, 1.0):
        got = numbers(result(params, alpha, x, y)[1], what="dC_dalpha")
        otherwise = Mistake("wrong slope for alpha", hint, alpha=alpha, x=x, y=y, **params._asdict())
        expect("dC_dalpha", got, slopes(lambda v: _run(params, x, y, v)[0], alpha), otherwise)
    expect_plain_zeros(answer, {"params": params, "alpha": 0.3, "x": x, "y": y}, "x", "y")
    return "All three children of the state are there, and the network can learn its own time scale."


def _free_cost(params: Params, x1: Array, y: Array) -> tuple[float, Array]:
    """The cost of a network that hears its own outputs, and the inputs that it heard."""
    a, b, c, d, e = params
    h, heard = np.zeros(len(c)), [x1]
    for _ in y:
        h = np.tanh(c + d @ h + e @ heard[-1])
        heard.append(a + b @ h)
    return ((np.array(heard[1:]) - y) ** 2).sum() / 2, np.array(heard[:-1])


@exercise("Running free", "extend", marks=3, exact=True)
def check_free_run_gradient(answer: Answer, rng: Generator) -> str:
    params, x1 = random_params(rng, n_in=2), rng.uniform(0.3, 1, 2).round(1)
    for T in (1, 4):
        y = rng.normal(size=(T, 2)).round(1)
        got, example = as_gradient(answer(params, x1, y), params), {"x1": x1, "y": y, **params._asdict()}

        def as_if_given(x: Array, y: Array = y, got: Params = got) -> bool:
            return not _off(got, slopes(lambda theta: _run(theta, x, y)[0], params))

        right = slopes(lambda theta, y=y: _free_cost(theta, x1, y)[0], params)  # type: ignore[misc]
        if not (off := _off(got, right)):
            continue
        if T == 1:
            hint = "Off in {off} for T = 1, where nothing is fed back yet and the plain equations hold."
            _expect_gradient(got, right, "wrong for one step", hint, **example)
        if as_if_given(_free_cost(params, x1, y)[1]):
            hint = "That would hold if the fed-back outputs were fixed data. ŷ_t gets nothing from its second child."
            raise Mistake("feedback path dropped", hint, **example)
        if as_if_given(np.vstack([x1, y[:-1]])):
            raise Mistake(
                "targets fed back", "The next input is the output ŷ_t, not the target y_t.", **example
            )
        if set(off) <= set("ab, "):
            hint = (
                "c, d and e are right; not so {off}. They need the total dC/dŷ_t, and ŷ_t has two children."
            )
            _expect_gradient(got, right, "output gradient not total", hint, **example)
        symmetric = params._replace(d=(params.d + params.d.T) / 2)
        for_symmetric = slopes(lambda theta, y=y: _free_cost(theta, x1, y)[0], symmetric)  # type: ignore[misc]
        if not _off(as_gradient(answer(symmetric, x1, y), params), for_symmetric):
            raise Mistake("d not transposed", "Right whenever d is symmetric, and only then.", **example)
        hint = "Right for T = 1, off in {off} for T = 4, where p_(t+1) reads both h_t and ŷ_t."
        _expect_gradient(got, right, "wrong path through time", hint, **example)
    expect_plain_zeros(answer, {"params": params, "x1": x1, "y": y}, "x1", "y")
    return "The gradient follows the loop through the outputs as well as the one through the state."
