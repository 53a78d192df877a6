"""Checks for lesson 03. They run networks forwards only, and measure slopes by nudging."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import EXACT, parts, slopes
from course_lib.checks.edges import ANY, MILD, expect_any_units
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

GRADIENTS = " ".join(  # the library's passes that give an RNN's derivatives
    f"models.rnn.{name}"
    for name in ("cost_and_gradient", "backward", "passes.backward_pass", "passes.sweep_back", "windowed")
)


_GRADIENT = "dC_da, dC_db, dC_dc, dC_dd, dC_de"


class Params(NamedTuple):
    a: Array
    b: Array
    c: Array
    d: Array
    e: Array


def random_params(rng: Generator, n_in: int = 4, n_hidden: int = 3, n_out: int = 2) -> Params:
    shapes: list[Any] = [n_out, (n_out, n_hidden), n_hidden, (n_hidden, n_hidden), (n_hidden, n_in)]
    return Params(*(rng.normal(0, 0.5, shape).round(2) for shape in shapes))


def network(rng: Generator, T: int, n_in: int = 4, n_hidden: int = 3, n_out: int = 2) -> dict[str, Any]:
    x, y = rng.normal(0, 0.7, (T, n_in)).round(2), rng.normal(size=(T, n_out)).round(2)
    return {"params": random_params(rng, n_in, n_hidden, n_out), "x": x, "y": y}


def other_networks(rng: Generator, long: int = 150) -> Iterator[tuple[str, dict[str, Any]]]:
    """What is new, and a network with its data. Each has as many inputs as outputs."""
    yield "there are five units and three outputs", network(rng, 3, 3, 5, 3)
    slow = Params(*map(np.array, ([0.1], [[0.5]], [0.0], [[0.99]], [[0.01]])))
    yield f"one unit with a long memory runs for {long} steps", network(rng, long, 1, 1, 1) | {"params": slow}


def states(d: Array, drive: Array, alpha: Any = 1.0, h0: Any = 0.0, frozen: Array | None = None) -> Array:
    """h_0 to h_T, where drive_t = c + e x_t. With `frozen` states, no nudge passes through d to the next step."""
    h = [h0 + np.zeros(len(d))]
    for t, drive_t in enumerate(drive):
        heard = h[t] if frozen is None else frozen[t]
        h.append((1 - alpha) * h[t] + alpha * np.tanh(drive_t + d @ heard))
    return np.array(h)


def outputs(params: Params, x: Array, *how: Any) -> Array:
    a, b, c, d, e = params
    return a + states(d, c + x @ e.T, *how)[1:] @ b.T


def _cost(params: Params, x: Array, y: Array, *how: Any) -> Any:
    return ((outputs(params, x, *how) - y) ** 2).sum() / 2


def _diagnose(gradient: Answer, rng: Generator, alpha: float = 1.0) -> Trials:
    """Four experiments, each of which adds one thing that can go wrong."""

    def measured(params: Params, x: Array, y: Array, frozen: Array | None = None) -> Params:
        return slopes(lambda theta: _cost(theta, x, y, alpha, 0.0, frozen), params, EXACT)

    trial = Trials(gradient, _GRADIENT, measured, **network(rng, 5))
    params, x, y = trial.usual.values()
    first, forgetful = {"x": x[:1], "y": y[:1]}, params._replace(d=0 * params.d)
    if (off := trial.off(**first)) == ["dC_dd"]:
        hint = "For T = 1 only dC/dd is off. Which state does d multiply at step 1, and what is its value?"
        raise trial.mistake("wrong state in dC/dd", hint, **first)
    if off == ["dC_dc", "dC_de"] and alpha < 1:
        hint = "Off for T = 1 in c and e, whose paths to C share the edge from p_t to h_t. What does it carry now?"
        raise trial.mistake("wrong slope of the leaky tanh", hint, **first)
    trial("wrong for one step", "Already off for T = 1. Follow the path to C, edge by edge.", **first)
    if alpha < 1:
        hint = "Right for T = 1, off for T = 5 with d = 0, where only the leak links h_t to h_(t+1)."
        trial("leak path wrong", hint, params=forgetful)
    hint = "Right for T = 1, off for T = 5 with d = 0, where each step adds a share and nothing flows back."
    trial("steps not summed", hint, params=forgetful)
    if not trial.off():
        return trial
    if not trial.off(partial(measured, frozen=states(params.d, params.c + x @ params.e.T, alpha))):
        hint = "Right for T = 1 and for d = 0, but the recurrent term is missing: h_t gets nothing from p_(t+1). "
        hint += "Either it is not in your sum, or your loop reaches step t before it has dC/dp_(t+1)."
        raise trial.mistake("recurrent term dropped", hint)
    _require_transposed(trial)
    hint = "Right for T = 1 and for d = 0, off once h_t is read by p_(t+1). What comes back along that edge?"
    trial("wrong recurrent term", hint)
    return trial


def _require_transposed(trial: Trials) -> None:
    """For an answer that is off."""
    params = trial.usual["params"]
    if not trial.off(params=params._replace(d=(params.d + params.d.T) / 2)):
        hint = "Right whenever d is symmetric. Going backwards, do you sum along a row of d or down a column?"
        raise trial.mistake("d not transposed", hint)


@exercise("Feeding the output back", "derive", marks=2)
def check_feedback_state_slope(answer: Answer, rng: Generator) -> str:
    symbols = y_hat, y, dC_dp_next, b, d, w = sp.symbols("y_hat y dC_dp_next b d w", real=True)
    got, nudge = formula(answer(*symbols), *symbols), sp.Dummy(real=True)
    moved = y_hat + b * nudge
    true = ((moved - y) ** 2 / 2 + dC_dp_next * (d * nudge + w * moved)).diff(nudge).subs(nudge, 0)
    if same(got, true):
        return "The future now reaches h_t by two roads: through d, and through the output."
    if same(got, true.subs(w, 0)):
        hint = "That is the plain RNN's formula. Who reads ŷ_t now, besides C?"
        raise Mistake("feedback path dropped", hint)
    if same(got, true.subs(d, 0)) or same(got, true.subs(dC_dp_next, 0)):
        hint = "The recurrent term is missing: p_(t+1) still reads h_t through d."
        raise Mistake("recurrent term dropped", hint)
    refuse_slips("Your formula", got, lambda mended: same(mended, true))
    if same(got.subs(w, 0), true.subs(w, 0)):
        hint = "Right for w = 0. The path through w has two edges, h_t → ŷ_t → p_(t+1). What does each carry?"
        raise Mistake("wrong feedback path", hint)
    hint = "Set w = 0. Your formula should then be the lesson's, and is not."
    raise Mistake("wrong without feedback", hint)


@exercise("Back-propagation through time", "rebuild", library=GRADIENTS, exact=True)
def check_bptt_gradient(answer: Answer, rng: Generator) -> str:
    trial = _diagnose(answer, rng)
    trial.vary(params=MILD, x=MILD, y=ANY)
    for news, inputs in other_networks(rng):
        trial.until(news, **inputs)
    expect_any_units(answer, trial.usual, (1, 1, 2, 2, 2), params=(1, 1, 0, 0, 0), y=1)
    return "Your gradient matches the measured slopes, through time too."


def _input_slopes(params: Params, h0: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return slopes(lambda both: _cost(params, both[1], y, 1.0, both[0]), (h0, x), EXACT)


@exercise("Blaming the inputs", "extend", marks=2, exact=True)
def check_input_slopes(answer: Answer, rng: Generator) -> str:
    (params, x, y), h0 = network(rng, 5).values(), rng.uniform(0.3, 0.9, 3).round(1)
    trial = Trials(answer, "dC_dh0, dC_dx", _input_slopes, params=params, h0=h0, x=x, y=y)
    if "dC_dx" not in trial.off(lambda params, h0, x, y: _input_slopes(params, 0 * h0, x, y)):
        raise trial.mistake("h0 ignored", "Those are the slopes for h_0 = 0. Start from the given h0.")
    hint = "dC_dx is off for T = 1, which has no future: follow x_1 → p_1 → h_1 → C."
    trial("wrong input rule", hint, "dC_dx", x=x[:1], y=y[:1])
    if trial.off():
        _require_transposed(trial)
    trial("wrong before the last step", "dC_dx is right for T = 1, off for T = 5.", "dC_dx")
    hint = "dC_dh0 is off. h_0 has one child, p_1: what does the edge between them carry?"
    trial("wrong first state", hint)
    trial.vary(params=MILD, h0=MILD, x=MILD, y=ANY)
    for news, inputs in other_networks(rng, 60):
        trial.until(news, **inputs, h0=np.full_like(inputs["params"].c, 0.1))
    expect_any_units(answer, trial.usual, (2, 2), params=(1, 1, 0, 0, 0), y=1)
    return "Both match the measured slopes. Data and parameters are all alike to the sweep."


@exercise("A leaky cell", "extend", marks=3, exact=True)
def check_leaky_gradient(answer: Answer, rng: Generator) -> str:
    def result(params: Params, alpha: float, x: Array, y: Array) -> tuple[Any, ...]:
        gradient, dC_dalpha = parts(answer(params, alpha, x, y), "gradient", "dC_dalpha")
        return *parts(gradient, *_GRADIENT.split(", ")), dC_dalpha

    def measured(params: Params, alpha: float, x: Array, y: Array) -> tuple[Any, ...]:
        return slopes(lambda theta: _cost(Params(*theta[:5]), x, y, theta[5]), (*params, alpha), EXACT)

    def diagnose(alpha: float) -> None:
        try:
            _diagnose(lambda params, x, y: result(params, alpha, x, y)[:5], rng, alpha)
        except Mistake as mistake:
            mistake.hint = f"With alpha = {alpha:g}: " * bool(mistake.example) + mistake.hint
            raise

    diagnose(1.0)
    diagnose(0.3)
    params, x, y = network(rng, 4).values()
    trial = Trials(result, f"{_GRADIENT}, dC_dalpha", measured, params=params, alpha=0.3, x=x, y=y)
    trial("wrong slope for alpha", "How does each h_t move with alpha, for fixed h_(t-1) and p_t?")
    trial.vary(params=MILD, x=MILD, y=ANY)
    for alpha in (1.0, 0.999, 0.001):
        trial.until(f"alpha is {alpha:g}", alpha=alpha)
    for news, inputs in other_networks(rng):
        trial.until(news, **inputs)
    return "All three children of the state are there, and the network can learn its own time scale."


def _free_outputs(params: Params, x1: Array, T: int) -> Array:
    """x1, and then the outputs of a network that hears them."""
    a, b, c, d, e = params
    h, heard = np.zeros(len(c)), [x1]
    for _ in range(T):
        h = np.tanh(c + d @ h + e @ heard[-1])
        heard.append(a + b @ h)
    return np.array(heard)


def _free_slopes(params: Params, x1: Array, y: Array) -> Params:
    return slopes(lambda theta: ((_free_outputs(theta, x1, len(y))[1:] - y) ** 2).sum() / 2, params, EXACT)


@exercise("Running free", "extend", marks=3, exact=True)
def check_free_run_gradient(answer: Answer, rng: Generator) -> str:
    (params, _, y), x1 = network(rng, 4, n_in=2).values(), rng.uniform(0.3, 1, 2).round(1)
    trial = Trials(answer, _GRADIENT, _free_slopes, params=params, x1=x1, y=y)
    hint = "Off for T = 1, where nothing is fed back yet and the plain equations hold."
    trial("wrong for one step", hint, y=y[:1])

    def as_if_given(x: Array) -> bool:
        return not trial.off(lambda *_: slopes(lambda theta: _cost(theta, x, y), params, EXACT))

    if off := trial.off():
        if as_if_given(_free_outputs(params, x1, 3)):
            hint = "That would hold if the fed-back outputs were fixed data. ŷ_t gets nothing from its second child."
            raise trial.mistake("feedback path dropped", hint)
        if as_if_given(np.vstack([x1, y[:-1]])):
            raise trial.mistake("targets fed back", "The next input is the output ŷ_t, not the target y_t.")
        if set(off) <= {"dC_da", "dC_db"}:
            trial("output gradient not total", "a and b need the total dC/dŷ_t, and ŷ_t has two children.")
        _require_transposed(trial)
        hint = "Right for T = 1, off for T = 4, where p_(t+1) reads both h_t and ŷ_t."
        trial("wrong path through time", hint)
    trial.vary(params=MILD, x1=MILD, y=ANY)
    for news, inputs in other_networks(rng):
        trial.until(news, params=inputs["params"], x1=inputs["x"][0], y=inputs["y"])
    return "The gradient follows the loop through the outputs as well as the one through the state."
