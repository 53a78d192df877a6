"""Checks for lesson 09. They use equations with known solutions, and measure slopes by nudging."""

import math
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, numbers, parts, slopes
from course_lib.checks.edges import expect_any_units, expect_plain_zeros, right_until
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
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
    raise Mistake(
        "wrong factor",
        "That is not the factor. Take one step from (1, 0). Where does it land, and how far out is that?",
    )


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
    raise Mistake(
        "wrong adjoint",
        f"{name} is off. Write out the Jacobian of (v, -sin x - k v), and go down its columns.",
    )


def _series(M: Array, dt: float, order: int) -> Array:
    """exp(dt M) up to this power of dt."""
    return sum((np.linalg.matrix_power(dt * M, n) / math.factorial(n) for n in range(order + 1)), 0 * M)


def _decay(t: float, y: Array) -> Array:
    return -y


def _test_order(step: Answer, order: int, rng: Generator) -> None:
    """A step of this order is exact for polynomials in t, and follows exp(dt M) for as many terms."""
    M, y, t, dt = rng.normal(size=(2, 2)).round(1) + 2 * np.eye(2), rng.uniform(1, 2, 2).round(1), 0.7, 0.5
    if not close(step(lambda t, y: np.array([1.0, -2.0]), t, y, dt), y + dt * np.array([1, -2])):
        hint = "Already off for the constant field f = (1, -2). Do the weights of your slopes add up to dt?"
        raise Mistake("weights do not add up", hint, y=y, dt=dt)
    if not close(step(lambda t, y: M @ y, t, y, dt), _series(M, dt, order) @ y):
        hint = (
            f"Right for a constant field, but not of order {order} for f = M y. Follow each slope to its use."
        )
        raise Mistake("order too low", hint, M=M, y=y, dt=dt)
    rise = (t + dt) ** order - t**order
    if not close(step(lambda t, y: order * t ** (order - 1) * np.ones(2), t, y, dt), y + rise):
        hint = "Right when f depends on y alone, off when it depends on t. At what time is each slope taken?"
        raise Mistake("time not advanced", hint, t=t, dt=dt)
    if not close(step(lambda t, y: M @ y, t, y, -dt), _series(M, -dt, order) @ y):
        raise Mistake("backward step", "Right for dt > 0, off for dt < 0, with f = M y.", M=M, y=y, dt=-dt)


@exercise("A Runge-Kutta step", "rebuild", library="models.ode")
def check_runge_kutta_step(answer: Answer, rng: Generator) -> str:
    _test_order(lambda *args: numbers(answer(*args), (2,)), 4, rng)
    return "Your step matches the exact solution up to dt⁴, in y and in t."


@exercise("A step that knows its own error", "extend", marks=2)
def check_heun_with_gap(answer: Answer, rng: Generator) -> str:
    def step(*args: Any) -> tuple[Array, ...]:
        return arrays(answer(*args), y_next=(2,), gap=())

    _test_order(lambda *args: step(*args)[0], 2, rng)
    y, t, dt = rng.uniform(1, 2, 2).round(1), 1.0, 0.5
    y_next, gap = step(lambda t, y: t * t * np.array([3.0, -4.0]), t, y, dt)
    if not close(y_next, y + np.trapezoid([t * t, (t + dt) ** 2], dx=dt) * np.array([3, -4])):
        hint = "That has order 2, but it is not Heun's step, which averages the slopes at the two ends."
        raise Mistake("another method", hint)
    hint = "The state is right. The gap is not the Euclidean distance between it and Euler's state."
    mistake = Mistake("wrong gap", hint, f="t² (3, -4)", t=t, y=y, dt=dt)
    expect("the gap", gap, math.dist(y_next, y + dt * np.array([3, -4])), mistake)
    expect_any_units(answer, {"f": _decay, "t": t, "y": y, "dt": dt}, (2, 2), y=2)
    return "Your step has order 2, and its gap measures Euler's error."


@exercise("An adaptive solver", "extend", marks=3)
def check_adaptive_path(answer: Answer, rng: Generator) -> str:
    for tol, ground, unit, news in (
        (1e-2, "bump", 1.0, ""),
        (4e-4, "bump", 1.0, ""),
        (1e-2, "ridges", 1.0, ""),
        (1e-2, "wall", 1.0, "the path turns hard just before T"),
        (1e-2, "ridges", 1e-4, "all the times are 10,000 times shorter"),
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
        return (
            1 + 0.3 * (np.sin(9 * t / unit) > 0)
            if ground == "ridges"
            else 1 + 40 / (1 + ((t / unit - bump) / 0.1) ** 2)
        )

    def step(t: float, y: Array, dt: float) -> tuple[Array, float]:
        """A made-up method, whose steps must be short where the difficulty is high."""
        calls.append(t)
        if len(calls) > 20_000:
            raise RuntimeError("over 20,000 calls of step. Does your loop end, and do the steps grow again?")
        walled = ground == "wall" and t + dt > T - 1e-3
        gap = float(dt / unit * (1e3 if walled else difficulty(t + dt / 2))) ** 2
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
    calls.clear()
    redone = [step(t, y, dt) for t, y, dt in zip(times, states, np.diff(times))]
    if (np.diff(times) < 0).any() or not close([y for y, _ in redone], states[1:]):
        hint = (
            "A state is not what `step` gives from the time and the state before it, over the time between."
        )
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
        hint += (
            f"Half of your gaps are below {np.median([gap for _, gap in redone]) / tol:.2g} of the tolerance."
        )
        raise Mistake("too many steps", hint, **example)


@exercise("What if the clock was wrong?", "extend", marks=2, exact=True)
def check_step_length_slopes(answer: Answer, rng: Generator) -> str:
    y0, dt = rng.uniform(0.5, 1.5, 2).round(1), rng.uniform(0.2, 0.6, 4).round(2)

    def trial(M: Array, bend: float, dt: Array, misconception: str, hint: str) -> None:
        def f(y: Array) -> Array:
            return M @ y + bend * np.sin(2 * y)

        def cost(dt: Array) -> float:
            y = y0
            for length in dt:
                y = y + length * f(y)
            return float(y @ y) / 2

        got = answer(f, lambda y: M + np.diag(2 * bend * np.cos(2 * y)), y0, dt)
        mistake = Mistake(misconception, hint, f=f"M y + {bend} sin 2y", M=M, y0=y0, dt=dt)
        expect("the result", numbers(got, dt.shape), slopes(cost, dt), mistake)

    symmetric, lopsided = np.array([[-0.5, 1], [1, 0.3]]), np.array([[-0.5, 1], [-2, 0.3]])
    for M, bend, steps, misconception, hint in (
        (
            symmetric,
            0,
            1,
            "wrong for one step",
            "Off for one step. dt_0 has the child y_1: which λ, which f?",
        ),
        (
            symmetric,
            0,
            4,
            "adjoint not carried",
            "Right for one step, off for four, where λ must be carried back through each step, with its own length.",
        ),
        (
            lopsided,
            0,
            4,
            "not transposed",
            "Right only when J is symmetric. Going back, which index is summed?",
        ),
        (lopsided, 1, 4, "Jacobian at the wrong state", "Right only for linear f. Where does step n take J?"),
    ):
        trial(M, bend, dt[:steps], misconception, hint)
    inputs = {"f": np.sin, "jacobian": lambda y: np.diag(np.cos(y)), "y0": y0, "dt": dt}
    expect_plain_zeros(answer, inputs, "dt")
    return "Your slopes match the measured ones."
