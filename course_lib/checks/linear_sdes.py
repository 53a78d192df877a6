"""Checks for lesson 12. They use covariance functions and quadrature, and never the lesson's recursions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator
from scipy.linalg import expm

from course_lib.checks.compare import arrays, close
from course_lib.checks.edges import expect_any_units
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


def _systems(answer: Answer, effect: Answer, rng: Generator) -> tuple[Trials, dict[str, Any]]:
    """Trials on three states that mix, to the statements' four digits; and the inputs for a single state."""
    G, L = np.triu(rng.uniform(0.5, 1.0, (3, 3))) - np.eye(3, k=-1) / 2, rng.normal(size=(3, 2))
    trial = Trials(answer, "A, Q", partial(_transition, effect), 2e-4, G=G.round(2), L=L.round(2), dt=0.7)
    return trial, {"G": G[:1, :1].round(2), "L": rng.uniform(1.3, 2, (1, 1)).round(2), "dt": 1.5}


def _try_edges(trial: Trials) -> None:
    G, L, edge = trial.usual["G"], np.array([[0.0], [1.5]]), "wrong Q in an edge case"
    trial.until("G is singular", edge, G=np.array([[0.0, -1.0], [0.0, 0.0]]), L=L, dt=2.0)
    trial.until("G is zero", edge, G=0 * G)
    trial.until("the step is very short", edge, L=np.eye(3), dt=1e-4)
    trial.until("the step is long", edge, dt=7.0)
    trial.until("the state grows", edge, G=-G)
    trial.until("the state swings without friction", edge, G=np.array([[0.0, -3.0], [3.0, 0.0]]), L=L, dt=2.0)
    trial.until("G is large, and the step short", edge, G=1e3 * G, dt=1e-3)
    expect_any_units(trial.answer, trial.usual, (0, 2), L=1)


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(18)


def _integral(function: Callable[[Array], Array], length: float) -> Array:
    """From 0 to `length`. The function gets all the nodes at once, shaped to multiply a matrix."""
    u = (_NODES + 1) / 2  # cubed, to crowd the nodes where a stiff system changes
    return np.tensordot(1.5 * length * _WEIGHTS * u**2, function(length * u[:, None, None] ** 3), 1)


def _transition(effect: Answer, G: Array, L: Array, dt: float) -> tuple[Array, Array]:
    """A and Q, given `effect(G, age, dt)`: what a unit kick does to the result if it comes `age` before the end."""

    def spreads(ages: Array) -> Array:
        kicks = np.array([effect(G, age, dt) for age in ages.ravel()]) @ L
        return kicks @ kicks.mT

    return effect(G, dt, dt), _integral(spreads, dt)


@exercise("How far does a pollen grain get?", "derive", marks=2)
def check_displacement_variance(answer: Answer, rng: Generator) -> str:
    t, g, sigma = sp.symbols("t g sigma", positive=True)
    variance = formula(answer(t, g, sigma), t, g, sigma)
    k = sigma**2 / (2 * g) * sp.exp(-g * t)

    def starts(variance: sp.Expr) -> bool:
        return same(variance.subs(t, 0), 0) and same(variance.diff(t).subs(t, 0), 0)

    # The variance is a double integral of k, so two derivatives must bring k back.
    bend = variance.diff(t, 2)
    if same(bend, k):
        hint = "That is half of it. The pairs (s, r) and (r, s) both count."
        raise Mistake("half the square", hint)
    if not same(bend, 2 * k):
        if same(bend, 2 * k.subs(t, 0)):
            raise Mistake("velocity never changes", "Right at first. But the grain forgets its velocity.")
        refuse_slips(
            "Your variance", variance, lambda mended: same(mended.diff(t, 2), 2 * k) and starts(mended)
        )
        hint = "That is not a double integral of v's kernel: its second derivative in t should be 2 k(t), and is not."
        raise Mistake("wrong kernel", hint)
    if not starts(variance):
        hint = "The kernel is right. But at first x ≈ v t, so the variance must start like t². Check your limits."
        raise Mistake("wrong limits", hint)
    return "It grows like t² at first, and like σ² t/g² once t is well past 1/g: Brownian motion, seen from afar."


@exercise("The mean in a gap", "derive", marks=2)
def check_gap_mean(answer: Answer, rng: Generator) -> str:
    (t, T, g), (a, b) = sp.symbols("t T g", positive=True), sp.symbols("a b", real=True)
    mean = formula(answer(t, T, a, b, g), t, T, a, b, g)
    if not mean.has(b):
        hint = "That uses the past alone. What does the reading b say about x(t)?"
        raise Mistake("filter, not smoother", hint)
    for _ in range(8):
        length, rate, ends = rng.uniform(1, 3), rng.uniform(0.5, 1.5), rng.normal(size=2)
        times = np.array([0, length, rng.uniform(0.1, 0.9) * length])
        K = np.exp(-rate * np.abs(times[:, None] - times))
        expected = K[:, :2] @ np.linalg.solve(K[:2, :2], ends)
        point = {T: length, g: rate, a: ends[0], b: ends[1]}
        got = [value_at(mean, point | {t: time}).real for time in times + [1e-7, -1e-7, 0]]
        if not close(got[:2], ends, atol=1e-5):
            hint = f"Your mean should pass through a at time 0 and b at time T. It gives {got[0]:.4g} and {got[1]:.4g}."
            raise Mistake("misses the readings", hint, T=length, g=rate, a=ends[0], b=ends[1])
        if not close(got[2], expected[2]):
            hint = "Right at both ends, off between them."
            raise Mistake(
                "wrong between the readings", hint, t=times[2], T=length, g=rate, a=ends[0], b=ends[1]
            )
    return "That is the conditional mean. It sags towards zero, and becomes a straight line as g vanishes."


@exercise("The exact step", "rebuild", library="models.linear_sde")
def check_exact_transition(answer: Answer, rng: Generator) -> str:
    trial, scalar = _systems(answer, lambda G, age, dt: expm(-G * age), rng)
    if close(trial.results()["A"][0], expm(trial.usual["G"] * trial.usual["dt"]), 1e-3):
        raise trial.mistake("wrong A", "Your A solves dx/dt = +G x. The drift is −G x.")
    trial("wrong A", "A should carry a solution of dx/dt = −G x over the whole step, and does not.", "A")
    trial("wrong Q", "Q is off even for one state. It adds up what is left of every kick.", **scalar)
    hint = "Right for one state, but Q is off for several, where order and transposes count."
    trial("wrong Q for matrices", hint)
    _try_edges(trial)
    news = "one direction decays 50 times as fast as another, which a single block exponential cannot follow"
    trial.until(news, "stiff system", G=np.array([[50.0, 1.0], [1.0, 1.0]]), L=np.eye(2), dt=1.0)
    return "Your A and Q match their integrals, for a singular G too."


@exercise("A sensor that averages", "extend", marks=3)
def check_averaging_transition(answer: Answer, rng: Generator) -> str:
    def effect(G: Array, age: float, dt: float) -> Array:
        return np.vstack([expm(-G * age), _integral(lambda since: expm(-G * since), age) / dt])

    trial, scalar = _systems(answer, effect, rng)
    for inputs in (scalar, trial.usual):
        n, ((A, right_A), (Q, right_Q)) = len(inputs["G"]), trial.results(**inputs).values()
        state = Mistake("wrong state", "The first n rows should be the lesson's exact step.", **inputs)
        expect("A[:n]", A[:n], right_A[:n], state, trial.rtol)
        expect("Q[:n, :n]", Q[:n, :n], right_Q[:n, :n], state, trial.rtol)
        if close(A[n:], inputs["dt"] * right_A[n:], trial.rtol):
            raise Mistake("integral, not average", "The state is right, and so is the integral. Now average.")
        hint = "The state is right, but the average's mean is off."
        expect("A[n:]", A[n:], right_A[n:], Mistake("wrong mean of the average", hint, **inputs), trial.rtol)
        hint = "A is right, but not the covariance of the average."
        spread = Mistake("wrong spread of the average", hint, **inputs)
        expect("Q[n:, n:]", Q[n:, n:], right_Q[n:, n:], spread, trial.rtol)
        hint = "Only the corners of Q are off. The same kicks move both the state and its average."
        trial("wrong cross-covariance", hint, **inputs)
    _try_edges(trial)
    return "The state and its average have the right joint distribution."


def _process(rng: Generator, n: int) -> tuple[Array, Array, Array, Array]:
    """Any G = (D/2 + skew) P⁻¹ keeps P stationary."""
    root, L, twist = rng.normal(size=(3, n, n))
    P, D = root @ root.T / n + np.eye(n), L @ L.T / n + np.eye(n) / 2
    return (D / 2 + twist - twist.T) @ np.linalg.inv(P), D, rng.uniform(0.5, 1.5, (1, n)) * [1, -1, 1][:n], P


def _kernel(G: Array, D: Array, B: Array, P: Array) -> Array:
    return (B @ expm(-G * np.array([0, 0.2, 0.5, 1, 2])[:, None, None]) @ P @ B.T).ravel()


@exercise("Multiplying kernels", "extend", marks=3)
def check_multiply_processes(answer: Answer, rng: Generator) -> str:
    for sizes in ((1, 1), (2, 3), (2, 2), (3, 1)):
        first, second = (_process(rng, size) for size in sizes)
        n = sizes[0] * sizes[1]
        G, D, B, P = arrays(answer(first, second), G=(n, n), D=(n, n), B=(1, n), P=(n, n))
        got, expected = _kernel(G, D, B, P), _kernel(*first) * _kernel(*second)
        if n > 1 and not close(got, expected):
            hint = "Right for one state each, off for more, where G, B and P must number the states alike."
            raise Mistake("factors out of order", hint, sizes=sizes)
        if not close(got[0], expected[0]):
            raise Mistake("wrong variance", "At lag 0, B P Bᵀ should be the product of the two variances.")
        if not close(got, expected):
            hint = "Right at lag 0, off at other lags. When you multiply two exponentials, what do their rates do?"
            raise Mistake("wrong rates", hint, G1=first[0], G2=second[0])
        if not (close(P, P.T) and close(D, G @ P + P @ G.T)):
            hint = "The kernel is right, but P would not stay put: your D does not replace what G drains."
            raise Mistake("not stationary", hint, sizes=sizes)
    inputs, powers = {"first": _process(rng, 2), "second": _process(rng, 2)}, (0, 2, 0, 2)
    expect_any_units(answer, inputs, powers, first=powers)
    return "Your process is stationary, and its kernel is the product."
