"""Checks for lesson 04. Each compares an answer with slopes measured on a plain forward pass."""

from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.bptt import GRADIENTS
from course_lib.checks.compare import close, numbers, slopes
from course_lib.checks.edges import expect_any_units, expect_plain_zeros
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

Network = tuple[Array, ...]


def _network(rng: Generator) -> Network:
    return tuple(rng.normal(0, 0.6, shape) for shape in ((2,), (2, 3), (3,), (3, 3), (3, 4)))


def _data(rng: Generator, T: int) -> tuple[Array, Array]:
    return rng.normal(0, 0.5, (T, 4)), rng.normal(size=(T, 2))


def _states(d: Array, drive: Array, h0: Array) -> Array:
    h = [h0]
    for u_t in drive:
        h.append(np.tanh(d @ h[-1] + u_t))
    return np.array(h[1:])


def _outputs(params: Network, x: Array) -> Array:
    a, b, c, d, e = params
    return a + _states(d, c + x @ e.T, 0 * c) @ b.T


def _step_costs(params: Network, x: Array, y: Array) -> Array:
    return 0.5 * ((_outputs(params, x) - y) ** 2).sum(axis=1)


def _with_d(params: Network, d: Array) -> Network:
    return (*params[:3], d, params[4])


@exercise("The influence of an input weight", "derive", marks=1)
def check_input_weight_influence(answer: Answer, rng: Generator) -> str:
    m, h, x, d = symbols = sp.symbols("m_before h x d", real=True)
    c, e = sp.symbols("c e", real=True)
    got = formula(answer(*symbols), *symbols)
    state = sp.tanh(c + d * m * e + e * x)  # an earlier state of m·e has the influence m
    written, got, true = got, got.subs(h, state), state.diff(e)
    if not same(got, true):
        refuse_slips("Your formula", written, lambda mended: same(mended.subs(h, state), true))
    if not same(got.subs(m, 0), true.subs(m, 0)):
        hint = "Already off when m_before = 0. What multiplies e in p_t, and what lies between p_t and h_t?"
        raise Mistake("direct route wrong", hint)
    if not same(got, true):
        hint = "Right when m_before = 0. The earlier state moves too: what does that meet on its way to h_t?"
        raise Mistake("route through the past wrong", hint)
    return "Both routes are there: the direct one, and the one through the earlier state."


@exercise("One step back through a gate", "derive", marks=2)
def check_gate_factor(answer: Answer, rng: Generator) -> str:
    h, z, g, d, d_gate = symbols = sp.symbols("h z g d d_gate", real=True)
    c, c_gate = sp.symbols("c c_gate", real=True)
    cell = {z: 1 / (1 + sp.exp(-c_gate - d_gate * h)), g: sp.tanh(c + d * h)}
    written = formula(answer(*symbols), *symbols)
    got, true = written.xreplace(cell), ((1 - z) * h + z * g).xreplace(cell).diff(h)
    if not same(got, true):
        refuse_slips("Your formula", written, lambda mended: same(mended.xreplace(cell), true))
    experiments: list[tuple[dict[Any, int], str, str]] = [
        (
            {d: 0, d_gate: 0},
            "straight path wrong",
            "Off even when d = d_gate = 0. How much of h is simply kept?",
        ),
        (
            {d_gate: 0},
            "path through g wrong",
            "Right for d = d_gate = 0, off once d ≠ 0. Only the path through g should hold d.",
        ),
        (
            {},
            "path through the gate wrong",
            "Right for a gate that ignores h, so the path through z is off. How does z move with h, and h_new with z?",
        ),
    ]
    for cut, misconception, hint in experiments:
        if not same(got.subs(cut), true.subs(cut)):
            raise Mistake(misconception, hint)
    return "All three paths are right. As the gate shuts, the factor tends to 1."


@exercise("Real-time recurrent learning", "rebuild", library=GRADIENTS, exact=True)
def check_rtrl_for_d(answer: Answer, rng: Generator) -> str:
    params = _network(rng)
    d = params[3]
    for T, matrix, misconception, hint in (
        (1, d, "wrong state", "For T = 1 the gradient is zero, as d meets only h_0. Which state do you use?"),
        (
            5,
            0 * d,
            "direct term wrong",
            "Off even for d = 0, where no influence is carried on and each step adds its direct share.",
        ),
        (
            5,
            d + d.T,
            "influence not carried",
            "Right for d = 0. How does the last step's M enter this one's?",
        ),
        (5, d, "d transposed", "Right for a symmetric d only. Going forwards, which index of d is summed?"),
    ):
        x, y = _data(rng, T)
        case = _with_d(params, matrix)
        measured = slopes(lambda d, x=x, y=y: _step_costs(_with_d(params, d), x, y).sum(), matrix)  # type: ignore[misc]
        mistake = Mistake(misconception, hint, params=case, x=x, y=y)
        expect("dC_dd", numbers(answer(case, x, y), (3, 3)), measured, mistake, atol=1e-7)
    expect_plain_zeros(answer, {"params": params, "x": x, "y": y}, "x", "y")
    return "Your gradient matches the measured slopes."


@exercise("One direction is cheap", "extend", marks=3, library=GRADIENTS, exact=True)
def check_outputs_along(answer: Answer, rng: Generator) -> str:
    params, anywhere = _network(rng), _network(rng)
    for T, moved, misconception, hint in (
        (4, "ab", "output terms wrong", "Off when only a and b move. Then h stays put: how does ŷ change?"),
        (1, "ce", "first step wrong", "Right for a and b. For c and e, one step is off: follow p, h and ŷ."),
        (
            6,
            "ce",
            "influence not carried",
            "Right for one step, off for six, where the change of h_(t-1) must be carried through d into p_t.",
        ),
        (
            6,
            "d",
            "direct term of d wrong",
            "Right until d itself moves. Which state does that change multiply?",
        ),
        (9, "abcde", "shares not added", "Each part is right alone. Their effects should simply add."),
    ):
        x = _data(rng, T)[0]
        direction = tuple(part * (name in moved) for name, part in zip("abcde", anywhere))
        nudged = tuple(p + 1e-20j * v for p, v in zip(params, direction))
        got, measured = numbers(answer(params, direction, x), (T, 2)), _outputs(nudged, x).imag / 1e-20
        mistake = Mistake(misconception, hint, params=params, direction=direction, x=x)
        expect("the result", got, measured, mistake, rtol=1e-9, atol=1e-12)
    inputs = {"params": params, "direction": direction, "x": x}
    expect_plain_zeros(answer, inputs, "x")
    expect_any_units(answer, inputs, 2, direction=(2,) * 5)
    return "Every output moves as you say. Going backwards would take a pass for each entry of the answer."


@exercise("Units that keep to themselves", "extend", marks=2, library=GRADIENTS, exact=True)
def check_diagonal_shares(answer: Answer, rng: Generator) -> str:
    params, (x, y) = _network(rng), _data(rng, 5)
    for d, misconception, hint in (
        (
            np.zeros(3),
            "direct term wrong",
            "Off even for d = 0, where nothing is carried on: d_j acts on C_t through h_t alone.",
        ),
        (
            rng.uniform(0.4, 1, 3),
            "influence not carried",
            "Right for d = 0, off once a unit hears its own past, so that d_j has also shaped h_(t-1).",
        ),
    ):
        case = _with_d(params, d)
        got = numbers(answer(case, x, y), (5, 3))
        costs = [
            [_step_costs(_with_d(params, np.diag(d + step * unit)), x, y) for unit in np.eye(3)]
            for step in (1e-5, -1e-5)
        ]
        measured = (np.array(costs[0]) - costs[1]).T / 2e-5
        if close(got.sum(axis=0), measured.sum(axis=0), atol=1e-7) and not close(
            got[::-1], measured, atol=1e-7
        ):
            misconception = "shares of the backward pass"
            hint = "The total is right, but row t must hold the slope of C_t, which no later step can affect."
        expect("the result", got, measured, Mistake(misconception, hint, params=case, x=x, y=y), atol=1e-7)
    expect_plain_zeros(answer, {"params": case, "x": x, "y": y}, "x", "y")
    return "Every row is the measured slope of its own step's cost."


@exercise("The edge of chaos", "extend", marks=2)
def check_lyapunov_exponent(answer: Answer, rng: Generator) -> str:
    d, rotation = rng.normal(0, 0.7, (3, 3)), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    v = rotation[0]
    for T, scale, misconception, hint in (
        (
            1,
            0.0,
            "one linear step wrong",
            "Off for one step with no drive, where the result is just the natural log of the Euclidean length of d v.",
        ),
        (
            1,
            0.7,
            "slope of tanh wrong",
            "Right for one step with no drive, off with one, where tanh's slope at h_1 scales each entry of v_1.",
        ),
        (
            4,
            0.4,
            "steps combined wrongly",
            "Right for one step, off for four, where h and v are carried on and each stretch of v must count once.",
        ),
    ):
        drive = rng.normal(0, scale, (T, 3))
        moved = _states(d, drive, 1e-20j * v)[-1].imag / 1e-20
        mistake = Mistake(misconception, hint, d=d, drive=drive, v=v)
        expect(
            "the rate", numbers(answer(d, drive, v)), np.log(np.linalg.norm(moved)) / T, mistake, atol=1e-4
        )
    for radius in (rng.uniform(0.2, 0.4), rng.uniform(2.5, 4)):  # each step stretches every vector alike
        got = answer(radius * rotation, np.zeros((1500, 3)), v)
        if not close(got, np.log(radius)):
            hint = "Right for a few steps, but not for 1,500, where the length of v leaves floating point's range."
            raise Mistake("overflow or underflow", hint, d=radius * rotation, T=1500)
    example = {"d": 1e-4 * rotation, "drive": np.zeros((3, 3)), "v": v}
    mistake = Mistake("small stretch", "Right until each step shrinks v by a factor of 10,000.", **example)
    expect("the rate", numbers(answer(*example.values())), np.log(1e-4), mistake, atol=1e-3)
    return "Your exponent matches a measured nudge, and survives 1,500 steps."
