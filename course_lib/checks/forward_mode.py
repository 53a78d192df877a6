"""Checks for lesson 04. Each compares an answer with slopes measured on a plain forward pass."""

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.bptt import GRADIENTS, Params, network, other_networks, outputs, random_params, states
from course_lib.checks.compare import EXACT, close, slopes
from course_lib.checks.edges import ANY, MILD, expect_any_units
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


def _step_costs(params: Params, x: Array, y: Array) -> Array:
    return 0.5 * ((outputs(params, x) - y) ** 2).sum(axis=1)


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
    if same(got, true):
        return "All three paths are right. As the gate shuts, the factor tends to 1."
    refuse_slips("Your formula", written, lambda mended: same(mended.xreplace(cell), true))
    if not same(got.subs({d: 0, d_gate: 0}), true.subs({d: 0, d_gate: 0})):
        hint = "Off even when d = d_gate = 0, where the paths through g and z should both vanish."
        raise Mistake("straight path wrong", hint)
    if not same(got.subs(d_gate, 0), true.subs(d_gate, 0)):
        hint = "Right for d = d_gate = 0, off once d ≠ 0. Look at each term that holds d, or should."
        raise Mistake("path through g wrong", hint)
    hint = "Right for a gate that ignores h, so the path through z is off. How does z move with h, and h_new with z?"
    raise Mistake("path through the gate wrong", hint)


@exercise("Real-time recurrent learning", "rebuild", library=GRADIENTS, exact=True)
def check_rtrl_for_d(answer: Answer, rng: Generator) -> str:
    def measured(params: Params, x: Array, y: Array) -> Array:
        return slopes(lambda d: _step_costs(params._replace(d=d), x, y).sum(), params.d, EXACT)

    trial = Trials(answer, "dC_dd", measured, **network(rng, 5))
    params, x, y = trial.usual.values()
    hint = "For T = 1 the gradient is zero, as d meets only h_0. Which state do you use?"
    trial("wrong state", hint, x=x[:1], y=y[:1])
    hint = "Off even for d = 0, where no influence is carried on and each step adds its direct share."
    trial("direct term wrong", hint, params=params._replace(d=0 * params.d))
    hint = "Right for d = 0. How does the last step's M enter this one's?"
    trial("influence not carried", hint, params=params._replace(d=params.d + params.d.T))
    trial("d transposed", "Right for a symmetric d only. Going forwards, which index of d is summed?")
    trial.vary(params=MILD, x=MILD, y=ANY)
    for news, inputs in other_networks(rng):
        trial.until(news, **inputs)
    return "Your gradient matches the measured slopes."


@exercise("One direction is cheap", "extend", marks=3, library=GRADIENTS, exact=True)
def check_outputs_along(answer: Answer, rng: Generator) -> str:
    def measured(params: Params, direction: Params, x: Array) -> Array:
        return outputs(Params(*(p + EXACT * v for p, v in zip(params, direction))), x).imag / EXACT.imag

    def moving(names: str) -> tuple[Array, ...]:
        return tuple(part * (name in names) for name, part in zip("abcde", anywhere))

    (params, x, _), anywhere = network(rng, 6).values(), random_params(rng)
    trial = Trials(answer, "the result", measured, params=params, direction=moving("abcde"), x=x)
    hint = "Off when only a and b move. Then h stays put: how does ŷ change?"
    trial("output terms wrong", hint, direction=moving("ab"))
    hint = "Right for a and b. For c and e, one step is off: follow p, h and ŷ."
    trial("first step wrong", hint, direction=moving("ce"), x=x[:1])
    hint = "Right for one step, off for six, where the change of h_(t-1) must be carried through d into p_t."
    trial("influence not carried", hint, direction=moving("ce"))
    hint = "Right until d itself moves. Which state does that change multiply?"
    trial("direct term of d wrong", hint, direction=moving("d"))
    trial("shares not added", "Each part is right alone. Their effects should simply add.")
    trial.vary(params=MILD, x=MILD)
    for news, inputs in other_networks(rng):
        direction = tuple(rng.normal(size=part.shape) for part in inputs["params"])
        trial.until(news, params=inputs["params"], direction=direction, x=inputs["x"])
    expect_any_units(answer, trial.usual, 2, direction=(2,) * 5)
    return "Every output moves as you say. Going backwards would take a pass for each entry of the answer."


@exercise("Units that keep to themselves", "extend", marks=2, library=GRADIENTS, exact=True)
def check_diagonal_shares(answer: Answer, rng: Generator) -> str:
    def measured(params: Params, x: Array, y: Array) -> Array:
        nudged = params.d + EXACT * np.eye(len(params.d))
        return np.imag([_step_costs(params._replace(d=np.diag(d)), x, y) for d in nudged]).T / EXACT.imag

    params, x, y = network(rng, 5).values()
    trial = Trials(answer, "the result", measured, params=params._replace(d=rng.uniform(0.4, 1, 3)), x=x, y=y)
    hint = "Off even for d = 0, where nothing is carried on: d_j acts on C_t through h_t alone."
    trial("direct term wrong", hint, params=params._replace(d=np.zeros(3)))
    got, right = trial.results()["the result"]
    if close(got.sum(axis=0), right.sum(axis=0)):
        hint = "The total is right, but row t must hold the slope of C_t, which no later step can affect."
        trial("shares of the backward pass", hint)
    hint = (
        "Right for d = 0, off once a unit hears its own past, which changes both its state and its influence."
    )
    trial("influence not carried", hint)
    trial.vary(params=MILD, x=MILD, y=ANY)
    for news, inputs in other_networks(rng):
        trial.until(news, **inputs | {"params": inputs["params"]._replace(d=inputs["params"].d[0])})
    return "Every row is the measured slope of its own step's cost."


@exercise("The edge of chaos", "extend", marks=2)
def check_lyapunov_exponent(answer: Answer, rng: Generator) -> str:
    def measured(d: Array, drive: Array, v: Array) -> float:
        return np.log(np.linalg.norm(states(d, drive, h0=EXACT * v)[-1].imag / EXACT.imag)) / len(drive)

    d, rotation = rng.normal(0, 0.7, (3, 3)), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    drive = rng.normal(0, 0.5, (4, 3))
    trial = Trials(answer, "the rate", measured, atol=1e-4, d=d, drive=drive, v=rotation[0])
    hint = "Off for one step with no drive, where the result is just the natural log of the Euclidean length of d v."
    trial("one linear step wrong", hint, drive=0 * drive[:1])
    hint = (
        "Right for one step with no drive, off with one, where tanh's slope at h_1 scales each entry of v_1."
    )
    trial("slope of tanh wrong", hint, drive=drive[:1])
    hint = "Right for one step, off for four, where h and v are carried on and each stretch of v must count once."
    trial("steps combined wrongly", hint)
    for radius in (rng.uniform(0.2, 0.4), rng.uniform(2.5, 4)):  # each step stretches every vector alike
        long = {"d": radius * rotation, "drive": np.zeros((1501, 3))}
        if not close(answer(*(trial.usual | long).values()), np.log(radius)):
            hint = "Right for a few steps, but not for 1,501, where the length of v leaves floating point's range."
            raise trial.mistake("overflow or underflow", hint, **long)
    trial.vary(drive=(0,))
    for size in (1e-4, 1e3):
        trial.until(f"each step stretches v by {size:g}", "small stretch", d=size * rotation, drive=0 * drive)
    trial.until("the drive saturates the units", drive=drive + 4)
    trial.until("one unit runs for 205 steps", d=np.eye(1), drive=rng.normal(size=(205, 1)), v=-np.ones(1))
    news = "one unit is deep in saturation"
    trial.until(news, d=np.eye(1) / 1000, drive=np.full((3, 1), 10.0), v=np.ones(1))
    return "Your exponent matches a measured nudge, and survives 1,500 steps."
