"""Checks for lesson 09. They use equations with known solutions, and measure slopes by nudging."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import EXACT, close, numbers, parts, slopes
from course_lib.checks.edges import ANY, expect_any_units, right_until
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import refuse_slips
from course_lib.checks.trials import Trials, stand_in
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


@exercise("When does Euler spiral outwards?", "derive", marks=1)
def check_euler_growth(answer: Answer, rng: Generator) -> str:
    a, w, dt = sp.symbols("a w dt", positive=True)
    got = formula(answer(a, w, dt), a, w, dt)
    y = sp.Matrix([3, 4])
    moved = y + dt * sp.Matrix([[-a, -w], [w, -a]]) * y
    ratio = moved.dot(moved) / y.dot(y)
    if same(got, ratio):
        return "The turning adds a term in dt². For a = 0.1 and w = 2, steps longer than about 0.05 spiral outwards."
    if same(got**2, ratio):
        raise Mistake("radius not squared", "That is the factor of the radius. What of the squared radius?")
    if not got.has(w):
        hint = "Your factor ignores w. The true path's does, but Euler leaves along the tangent. Try a = 0."
        raise Mistake("turning ignored", hint)
    refuse_slips("Your factor", got, lambda mended: same(mended, ratio))
    hint = "That is not the factor. Take one step from (1, 0). Where does it land, and how far out is that?"
    raise Mistake("wrong factor", hint)


@exercise("The adjoint of a pendulum", "derive", marks=2)
def check_pendulum_adjoint(answer: Answer, rng: Generator) -> str:
    x, v, lam_x, lam_v, k = symbols = sp.symbols("x v lam_x lam_v k", real=True)
    got = sp.Matrix([formula(part, *symbols) for part in parts(answer(*symbols), "dλ_x/dt", "dλ_v/dt")])
    J, lam = sp.Matrix([v, -sp.sin(x) - k * v]).jacobian([x, v]), sp.Matrix([lam_x, lam_v])

    def conserves(rate: sp.Matrix, J: sp.Matrix) -> bool:
        """A nudge δ moves by dδ/dt = J δ, and its effect on the cost, λ·δ, must not change on the way."""
        nudge = sp.Matrix(sp.symbols("delta_x delta_v", real=True))
        return same(rate.dot(nudge), -lam.dot(J * nudge))

    if conserves(got, J):
        return "With your equations, a nudge has the same effect on C wherever along its way we measure it."
    if conserves(-got, J):
        hint = "Both signs are reversed. BPTT gives λ_n - λ_(n+1), but d/dt compares later with earlier."
        raise Mistake("sign of time", hint)
    if conserves(got, J.T) or conserves(-got, J.T):
        hint = "The Jacobian is not transposed. x is read by the equation of v, so which λ does it collect?"
        raise Mistake("not transposed", hint)
    k0 = int(same(got[0], -lam.dot(J[:, 0])))
    name = ("dλ_x/dt", "dλ_v/dt")[k0]
    refuse_slips(name, got[k0], lambda mended: same(mended, -lam.dot(J[:, k0])))
    hint = f"{name} is off. Write out the Jacobian of (v, -sin x - k v), and go down its columns."
    raise Mistake("wrong adjoint", hint)


def _field(M: Array, bend: float, push: Array, power: int, t: float, y: Array) -> Array:
    return M @ y + bend * np.sin(2 * y + t) + push * t**power


def _by_tableau(
    stages: list[list[float]], weights: list[float], f: Answer, t: float, y: Array, dt: float
) -> Array:
    """Any explicit Runge-Kutta step, from its Butcher tableau."""
    found: list[Array] = []
    for row in stages:
        found.append(f(t + sum(row) * dt, y + dt * sum(share * k for share, k in zip(row, found))))
    return y + dt * np.dot(weights, found)


def _try_steps(answer: Answer, names: str, referee: Answer, order: int, rng: Generator) -> Trials:
    """A step of this order is exact for polynomials in t, and follows exp(dt M) for as many terms."""
    M, y = rng.normal(size=(2, 2)).round(1) + 2 * np.eye(2), rng.uniform(1, 2, 2).round(1)
    push, only = np.array([1.0, -2.0]), names.partition(", ")[0]
    f = stand_in(f"{M.tolist()} y + sin(2y + t)", _field, M, 1, 0 * push, 0)
    trial = Trials(answer, names, referee, f=f, t=0.7, y=y, dt=0.5)
    hint = "Already off for a constant field. Do the weights of your slopes add up to dt?"
    trial("weights do not add up", hint, only, f=stand_in("(1, -2)", _field, 0 * M, 0, push, 0))
    hint = f"Right for a constant field, but not of order {order} for f = M y. Follow each slope to its use."
    trial("order too low", hint, only, f=stand_in(f"{M.tolist()} y", _field, M, 0, 0 * push, 0))
    hint = "Right when f depends on y alone, off when it depends on t. At what time is each slope taken?"
    trial(
        "time not advanced",
        hint,
        only,
        f=stand_in(f"(1, -2) t^{order - 1}", _field, 0 * M, 0, push, order - 1),
    )
    hint = "Right for linear fields and for powers of t, but off for this curved field, which reads both y and t."
    trial("another method", f"{hint} Other methods of order {order} exist, and yours may be one.", only)
    trial("wrong gap", "The gap is not the Euclidean distance between your state and Euler's.")
    trial.vary(t=ANY, y=ANY, dt=(0.01, 10))
    trial.until("dt is negative", "backward step", dt=-0.5)
    for n in (1, 5):
        news = f"y has shape ({n},)"
        trial.until(news, f=stand_in("t - y", _field, -np.eye(n), 0, 1, 1), y=rng.normal(size=n))
    return trial


@exercise("A Runge-Kutta step", "rebuild", library="models.ode")
def check_runge_kutta_step(answer: Answer, rng: Generator) -> str:
    classical = partial(_by_tableau, [[], [0.5], [0, 0.5], [0, 0, 1]], [1 / 6, 1 / 3, 1 / 3, 1 / 6])
    _try_steps(answer, "the new state", classical, 4, rng)
    return "Your step matches the exact solution up to dt⁴, in y and in t."


@exercise("A step that knows its own error", "extend", marks=2)
def check_heun_with_gap(answer: Answer, rng: Generator) -> str:
    def referee(*step: Any) -> tuple[Array, float]:
        heun = _by_tableau([[], [1]], [0.5, 0.5], *step)
        return heun, math.dist(heun, _by_tableau([[]], [1], *step))

    trial = _try_steps(answer, "y_next, gap", referee, 2, rng)
    expect_any_units(answer, trial.usual | {"f": lambda t, y: -y}, (2, 2), y=2)
    return "Your step has order 2, and its gap measures Euler's error."


@exercise("An adaptive solver", "extend", marks=3)
def check_adaptive_path(answer: Answer, rng: Generator) -> str:
    for tol, ground, unit, news in (
        (1e-2, "bump", 1.0, ""),
        (4e-4, "bump", 1.0, ""),
        (1e-2, "ridges", 1.0, ""),
        (1e-2, "wall", 1.0, "the path turns hard just before T"),
        (1e-2, "ridges", 1e-4, "all the times are 10,000 times shorter"),
        (1e-2, "bump", 1e3, "all the times are 1,000 times longer"),
        (1e-2, "flat", 1.0, "the first steps have a gap of exactly 0"),
        (2e-5, "ridges", 1.0, "the path needs over 1,000 steps"),
    ):
        with right_until(news):
            _try_path(answer, tol, ground, unit, rng)
    return "Every step is within the tolerance, few are wasted, and the last ends at T."


def _try_path(answer: Answer, tol: float, ground: str, unit: float, rng: Generator) -> None:
    T = unit * round(rng.uniform(4, 6), 1)
    bump = rng.uniform(0.8, 1.2)
    y0, turn = np.array([1.0, 0.0]), np.array([[0.0, -1.0], [1.0, 0.0]])

    def difficulty(t: Any) -> Any:
        """A bump; or ridges, low enough that a step which meets one fails only narrowly."""
        if ground == "ridges":
            return 1 + 0.3 * (np.sin(9 * t / unit) > 0)
        return 1 + 40 / (1 + ((t / unit - bump) / 0.1) ** 2)

    def step(t: float, y: Array, dt: float) -> tuple[Array, float]:
        """A made-up method, whose steps must be short where the difficulty is high."""
        calls.append(t)
        if len(calls) > 20_000:
            raise RuntimeError("over 20,000 calls of step. Does your loop end, and do the steps grow again?")
        walled = ground == "wall" and t + dt > T - 1e-3
        gap = np.square(dt / unit * (1e3 if walled else difficulty(t + dt / 2)))
        gap *= ground != "flat" or t + dt > 0.6 * T
        return y + dt / unit * (turn @ y + math.cos(t / unit)), gap

    calls: list[float] = []
    example = {"T": T, "tol": tol}
    times, states = parts(answer(step, y0, T, tol), "times", "states")
    times = numbers(times, (np.size(times),), "times")
    states = numbers(states, (len(times), 2), "states")
    if len(times) < 2 or times[0] != 0 or not close(states[0], y0):
        raise Mistake("start left out", "The first row should be the start: time 0 and y0.", **example)
    if not close(times[-1], T, rtol=1e-9):
        hint = f"Your last time is {times[-1]:.6g}. Cut the last step so that it ends at T."
        raise Mistake("misses the end", hint, **example)
    if (np.diff(times) <= 0).any():
        hint = "Each time should be later than the one before, and one is not."
        raise Mistake("time repeated", hint, **example)
    calls.clear()
    redone = [step(t, y, dt) for t, y, dt in zip(times, states, np.diff(times))]
    if not close([y for y, _ in redone], states[1:]):
        hint = "A state is not what `step` gives from the row before it, over the time between the two."
        if close([step(t + dt, y, dt)[0] for t, y, dt in zip(times, states, np.diff(times))], states[1:]):
            hint = "You hand `step` the time at which a step ends. It needs the time at which it starts."
        elif close([step(0, y, dt)[0] for y, dt in zip(states, np.diff(times))], states[1:]):
            hint = "You hand `step` the time 0 at every step. It needs the time at which each step starts."
        raise Mistake("times and states disagree", hint, **example)
    if (worst := max(gap for _, gap in redone)) > tol * (1 + 1e-6):
        hint = f"You kept a step whose gap is {worst:.3g}. That is above the tolerance."
        raise Mistake("failed step kept", hint, **example)
    needed = T / unit * difficulty(np.linspace(0, T, 2000)).mean() / math.sqrt(tol)
    if len(times) - 1 > 2 * needed and ground == "bump":
        hint = f"You take {len(times) - 1} steps where {needed:.0f} would do. "
        typical = np.median([gap for _, gap in redone]) / tol
        hint += f"Half of your gaps are below {typical:.2g} of the tolerance."
        raise Mistake("too many steps", hint, **example)


@exercise("What if the clock was wrong?", "extend", marks=2, exact=True)
def check_step_length_slopes(answer: Answer, rng: Generator) -> str:
    def measured(f: Answer, jacobian: Answer, y0: Array, dt: Array) -> Array:
        return slopes(lambda dt: np.sum(reduce(lambda y, step: y + step * f(y), dt, y0) ** 2) / 2, dt, EXACT)

    def field(M: Array, bend: float) -> dict[str, Any]:
        f = stand_in(f"{M.tolist()} y + {bend} sin 2y", lambda y: M @ y + bend * np.sin(2 * y))
        return {"f": f, "jacobian": stand_in("that of f", lambda y: M + np.diag(2 * bend * np.cos(2 * y)))}

    y0, dt = rng.uniform(0.5, 1.5, 2).round(1), rng.uniform(0.2, 0.6, 4).round(2)
    symmetric, lopsided = np.array([[-0.5, 1], [1, 0.3]]), np.array([[-0.5, 1], [-2, 0.3]])
    trial = Trials(answer, "the result", measured, **field(lopsided, 1), y0=y0, dt=dt)
    hint = "Off for one step. dt_0 has the child y_1: which λ, which f?"
    trial("wrong for one step", hint, **field(symmetric, 0), dt=dt[:1])
    hint = "Right for one step, off for four, where λ must be carried back through each step, with its own length."
    trial("adjoint not carried", hint, **field(symmetric, 0))
    hint = "Right only when J is symmetric. Going back, which index is summed?"
    trial("not transposed", hint, **field(lopsided, 0))
    trial("Jacobian at the wrong state", "Right only for linear f. Where does step n take J?")
    trial.vary(y0=ANY, dt=(0, 1e-3, 3))
    trial.until("one state takes 60 steps", **field(-np.eye(1), 0.3), y0=y0[:1], dt=np.tile(dt, 15) / 20)
    return "Your slopes match the measured ones."
